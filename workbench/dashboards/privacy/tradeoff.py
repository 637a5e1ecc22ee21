"""The first tab's numbers: what each ε costs, and which settings need the least noise."""

import itertools
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logit
from sklearn.model_selection import train_test_split

import workbench as wb
from workbench.arrays.threads import run_in_threads
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Values, decades
from workbench.dashboards.privacy import shared
from workbench.dashboards.privacy.advice import notice
from workbench.dashboards.privacy.curves import Curves
from workbench.dashboards.privacy.dataset import (
    class_counts,
    classes_of,
    counted,
    dataset_of,
    misfits,
    rarest,
)
from workbench.dashboards.privacy.shared import EPSILONS, LAMBDAS, METRICS, RATES
from workbench.data import Dataset
from workbench.studies.metrics import evaluate

RIVAL_EPSILONS = decades(-2, 2)
RIVALS = {"noisy_gradient": "NoisyGradientClassifier", "whitened": "WhitenedClassifier"}
RIVAL_DELTA = 1e-5  # They have no form for δ = 0.
MOST_TEST_ROWS = 6000
MOST_WORK = 1e8  # In visits to a weight, for one model. That is some ten seconds for the map's 132.
# How the printed code scores the rival, whatever the number of classes.
MEAN_RECALL = """guess = rival.predict(X_test)
    score = metrics.recall_score(y_test, guess, labels=np.unique(y_test), average="macro")"""
SCORERS = {
    "accuracy": "score = rival.score(X_test, y_test)",
    "balanced_accuracy": MEAN_RECALL,
    "recall": MEAN_RECALL,
    "auc": """z = rival.decision_function(X_test)
    odds = {k: z[:, k] - np.logaddexp.reduce(np.delete(z, k, 1), 1) for k in np.unique(y_test)}
    score = np.mean([metrics.roc_auc_score(y_test == k, odds[k]) for k in odds])""",
}


def uses(v: Values) -> set[str]:
    used = {"data", "metric", "epsilon", "delta", "wanted", "shade"} | shared.TRAINING
    if shared.has_threshold(v) and v.metric != "auc":
        used.add("threshold")
    if v.metric == "recall" and len(classes_of(v.data)) == 2:
        used.add("recall_of")
    return used


def compute(v: Values) -> Result:
    schema, labelled = dataset_of(v.data).schema, int(class_counts(v.data).sum())
    classes, test_rows = len(schema.classes), min(-(-labelled // 4), MOST_TEST_ROWS)
    rows, threshold = labelled - test_rows, v.threshold if "threshold" in uses(v) else 0.5
    # A row costs about as much as 20 more weights, and more classes cost more to score as well.
    cost = (schema.width + 20) * (classes if classes > 2 else 1)
    seeds = int(np.clip(2e6 // max(1, rows * cost), 1, 8))
    check, check_code = shared.check_on(v.data, v.loss, v.reg_lambda)
    code = _code(v, test_rows, threshold, seeds, check_code)
    if rows * cost * max(v.epochs, 5) + test_rows * (classes - 2) * 5000 > MOST_WORK:
        raise ValueError(
            f"A sweep over {rows:,} rows of {schema.width:,} features and {classes} classes is too "
            f"large to serve. Use fewer epochs or rows, or run this in Python:\n\n{code}\n\n"
        )
    if labelled < 20:
        raise ValueError(
            f"Only {labelled} rows have one of the schema's classes. A study needs 20."
        )
    if not np.ptp(_split(v.data, test_rows)[3]):
        k = rarest(counts := class_counts(v.data))
        raise ValueError(
            f"The test rows are all of one class, since “{schema.classes[k]}” has only "
            f"{counted(counts[k], 'row')}. Any score would mislead. Use a table with more of them."
        )

    # One study covers every stop of three sliders, so moving them only looks up its results.
    axes = [
        tuple(sorted({*stops, float(value)}))
        for stops, value in [
            (EPSILONS, v.epsilon),
            (LAMBDAS, v.reg_lambda),
            (RATES, v.max_learning_rate),
        ]
    ]
    options = (v.delta, v.loss, v.epochs, v.batch_size, threshold, _metrics(v))
    study, seconds = _study(v.data, test_rows, *axes, *options)
    rival = _rival(v.data, test_rows, v.delta or RIVAL_DELTA, threshold, seeds)
    if shared.recalled(v) == 0:
        study, rival = _with_other_recall(study), _with_other_recall(rival)
    plan = {name: getattr(v, name) for name in ("batch_size", "epochs", "max_learning_rate")}
    steps = wb.privacy.step_sizes(
        shared.make_loss(v.loss, v.reg_lambda, classes), n_samples=rows, **plan
    )
    notes = [notice(study, v), *misfits(v.data)]
    if unlabelled := len(dataset_of(v.data).frame) - labelled:
        notes.append(f"The scores leave out {counted(unlabelled, 'row')} of no class.")
    remarks = [
        study.note,
        shared.in_plain_words(v.epsilon, v.delta),
        "On the map, grey is where Δ overflows.",
    ]
    if "threshold" in uses(v):
        remarks.append(f"The threshold is on the probability of “{schema.classes[1]}”.")
    return Result(
        body=[Curves.of(v, study, rival[v.metric], steps)],
        table=partial(_table, study, v),
        notice=" ".join(notes),
        check=check,
        checked=shared.CHECKED,
        ran=f"{study.sensitivity.size} models trained on {rows:,} rows in {seconds:.1f} s.",
        footnote=(
            f"{' '.join(remarks)} The two rivals have their default settings and δ = "
            f"{v.delta or RIVAL_DELTA:g}, and each is the mean of {counted(seeds, 'run')}."
            f"{shared.credit(v.data)}"
        ),
        code=code,
    )


def _table(study: xr.Dataset, v: Values) -> pd.DataFrame:
    metric = v.metric
    summary = study.mean("draw", skipna=False).assign(
        {f"{metric}_sd": study[metric].std("draw", skipna=False)}
    )
    score = shared.score_name(v)
    return summary.to_dataframe().reset_index().assign(score=score, note="simulation")


def _metrics(v: Values) -> tuple[str, ...]:
    return (v.metric,) if shared.recalled(v) is None else ("recall", "balanced_accuracy")


def _with_other_recall(study: xr.Dataset) -> xr.Dataset:
    """A study's recall is the second class's. Balanced accuracy is the mean of that and the first's."""
    kinds = [str(name).removesuffix("recall") for name in study if str(name).endswith("recall")]
    others = {
        f"{kind}recall": 2 * study[f"{kind}balanced_accuracy"] - study[f"{kind}recall"]
        for kind in kinds
    }
    return study.assign({name: abs(values.round(12)) for name, values in others.items()})


@remember
def _split(data: str | Dataset, test_rows: int) -> list[np.ndarray]:
    X, y = dataset_of(data).schema.encode(dataset_of(data).frame)
    X, y = X[y >= 0], y[y >= 0]
    strata = y if _can_stratify(data, test_rows) else None
    return train_test_split(X, y, test_size=test_rows, stratify=strata, random_state=0)


def _can_stratify(data: str | Dataset, test_rows: int) -> bool:
    counts = class_counts(data)
    return 1 not in counts and len(counts) <= test_rows


@remember
def _study(data: str | Dataset, test_rows: int, *settings: Any) -> tuple[xr.Dataset, float]:
    X, X_test, y, y_test = _split(data, test_rows)
    names = "epsilon reg_lambda max_learning_rate delta loss epochs batch_size threshold metrics"
    options = dict(zip(names.split(), settings, strict=True))
    classes, began = range(len(classes_of(data))), time.perf_counter()
    study = wb.privacy_tradeoff(X, y, X_test, y_test, **options, classes=classes, backend="fused")
    return study, time.perf_counter() - began


@remember
def _rival(
    data: str | Dataset, test_rows: int, delta: float, threshold: float, seeds: int
) -> xr.Dataset:
    X, X_test, y, y_test = _split(data, test_rows)
    classes, scores = range(len(classes_of(data))), {}

    def fit(point: tuple[str, float, int]) -> None:
        kind = getattr(wb.privacy, RIVALS[point[0]])
        model = kind(epsilon=point[1], delta=delta, classes=classes, random_state=point[2])
        scores[point] = model.fit(X, y).decision_function(X_test) - logit(threshold)

    run_in_threads(fit, points := list(itertools.product(RIVALS, RIVAL_EPSILONS, range(seeds))))
    found = evaluate(np.array([scores[point] for point in points]), y_test, list(METRICS))
    dims, shape = ("method", "epsilon", "seed"), (len(RIVALS), -1, seeds)
    variables = {name: (dims, found[name].reshape(shape)) for name in METRICS}
    return xr.Dataset(variables, {"method": list(RIVALS), "epsilon": list(RIVAL_EPSILONS)})


def _code(v: Values, test_rows: int, threshold: float, seeds: int, check_code: str) -> str:
    strata = "y" if _can_stratify(v.data, test_rows) else None
    scores, scorer = f"study.{v.metric}", SCORERS[v.metric]
    if (k := shared.recalled(v)) is not None:
        scores = "study.recall" if k else "2 * study.balanced_accuracy - study.recall"
        scores += f"  # The recall of {classes_of(v.data)[k]!r}."
        scorer = f"score = metrics.recall_score(y_test, rival.predict(X_test), pos_label={k})"
    elif v.metric == "auc" and len(classes_of(v.data)) == 2:
        scorer = "score = metrics.roc_auc_score(y_test, rival.decision_function(X_test))"
    return f"""from itertools import product

from sklearn import metrics
from sklearn.model_selection import train_test_split
{shared.IMPORTS}

{shared.loading(v.data)}
{check_code}
X, y = X[y >= 0], y[y >= 0]
X, X_test, y, y_test = train_test_split(X, y, test_size={test_rows}, stratify={strata}, random_state=0)
common = dict(classes=range(len(schema.classes)), threshold={threshold})
study = wb.privacy_tradeoff(  # Lists of ε, λ and rates give the curve and the map.
    X, y, X_test, y_test, epsilon={v.epsilon}, delta={v.delta}, metrics={list(_metrics(v))}, **common,
    {shared.keywords(shared.training(v))},
)
scores = {scores}
rival_scores, whitened_scores = [], []
kinds = [wb.privacy.NoisyGradientClassifier, wb.privacy.WhitenedClassifier]
for (kind, found), seed in product(zip(kinds, [rival_scores, whitened_scores]), range({seeds})):
    rival = kind(epsilon={v.epsilon}, delta={v.delta or RIVAL_DELTA}, random_state=seed, **common).fit(X, y)
    {scorer}
    found.append(score)
print(scores.mean().item(), study.sensitivity.item(), *map(np.mean, [rival_scores, whitened_scores]))
print(check)"""
