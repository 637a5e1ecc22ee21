"""`release_table` on raw tables, for ``accuracy.py``: its true scores, its intervals, and its time."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.datasets
from sklearn import metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import workbench as wb
from benchmarks import timing

RELEASES = 40
NAMES = {"auc": "AUC", "accuracy": "accuracy", "r2": "R²", "f1": "F1"}


def true_scores(model: Any, test: pd.DataFrame, target: str, classes: Any) -> dict[str, float]:
    truth, found = test[target], model.predict(test)
    if classes is None:
        return {"r2": metrics.r2_score(truth, found), "mae": np.abs(truth - found).mean()}
    how = (
        {"average": "macro"} if len(classes) > 2 else {"average": "binary", "pos_label": classes[1]}
    )
    parts = metrics.precision_recall_fscore_support(truth, found, zero_division=0, **how)
    scores = dict(zip(("precision", "recall", "f1"), parts, strict=False))
    if len(classes) == 2:
        scores["auc"] = metrics.roc_auc_score(truth == classes[1], model.predict_proba(test)[:, 1])
    return scores | {"accuracy": np.mean(truth == found)}


def not_private(train: pd.DataFrame, target: str, classes: Any) -> Any:
    X = train.drop(columns=target)
    features = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    last = LinearRegression() if classes is None else LogisticRegression(max_iter=1000)
    return make_pipeline(features, last).fit(X, train[target])


def row(
    name: str,
    table: Any,
    target: str,
    classes: Any,
    epsilon: float,
    shown: list[str],
    goal: str = "",
) -> None:
    """A table that comes whole is split afresh for each release."""
    found, plain, covered = [], [], []
    for seed in range(RELEASES):
        train, test = (
            table if isinstance(table, list) else train_test_split(table, random_state=seed)
        )
        model = wb.privacy.release_table(train, target, classes=classes, epsilon=epsilon, rng=seed)
        found.append(scores := true_scores(model, test, target, classes))
        covered.append(
            [model.scores[k].low <= x <= model.scores[k].high for k, x in scores.items()]
        )
        if not (seed and isinstance(table, list)):
            plain.append(true_scores(not_private(train, target, classes), test, target, classes))
    means = (
        ", ".join(f"{100 * pd.DataFrame(x)[k].mean():.1f}" for k in shown) for x in (plain, found)
    )
    least = f"{np.mean(covered):.0%}, {np.mean(covered, axis=0).min():.0%}"
    timing.row(
        [
            f"{name}: {', '.join(map(NAMES.get, shown))}",
            f"{len(train):,}",
            f"{epsilon:g}",
            *means,
            goal,
            least,
        ]
    )


def report(adult: list[pd.DataFrame], bank: pd.DataFrame) -> None:
    warnings.filterwarnings("ignore", "Cells that")  # Rare categories are unknown by design.
    age, income = adult[0].columns[[0, -1]]
    adult = [x.assign(**{income: x[income].str.rstrip(".")}) for x in adult]
    rich, yes = ["<=50K", ">50K"], ["no", "yes"]
    health = wb.data.load("health").frame
    fair, votes = (getattr(statsmodels.datasets, x).load_pandas().data for x in ("fair", "anes96"))
    timing.heading("Table and score", "Rows", "ε", "Not private", "Released", "Target", "Covered")
    row("Adult", adult, income, rich, 1, ["accuracy"], "84.7")
    row("Adult", adult, income, rich, 0.1, ["accuracy"], "82.5")
    row("Adult's ages", adult, age, None, 1, ["r2"], "40")
    row("Bank", bank, "y", yes, 1, ["auc", "f1"], "82, 30")
    row("Health", health.drop(columns="visits"), "more_than_one_visit", yes, 1, ["auc"])
    row("Health's visits", health.drop(columns="more_than_one_visit"), "visits", None, 1, ["r2"])
    row("Cancer", wb.data.load("cancer").frame, "diagnosis", ["benign", "malignant"], 1, ["auc"])
    row("*Affairs*", fair.assign(affairs=1 * (fair.affairs > 0)), "affairs", [0, 1], 1, ["auc"])
    row("*Years married*", fair, "yrs_married", None, 1, ["r2"])
    row("*Votes*", votes, "vote", [0, 1], 1, ["auc"])
    row("*Digits*", wb.data.load("digits").frame, "digit", list(range(10)), 3, ["accuracy"])

    sizes = {len(x): x for x in (adult[0], pd.concat([adult[0]] * 10))}
    runs = {
        n: lambda x=x: wb.privacy.release_table(x, income, classes=rich) for n, x in sizes.items()
    }
    times = timing.medians(runs, rounds=3, calls=1)
    print(
        "\n" + "; ".join(f"{n:,} rows take {seconds:.2f} s" for n, seconds in times.items()) + ".\n"
    )
