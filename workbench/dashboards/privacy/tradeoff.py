"""The first tab's numbers and words: what each ε costs, and which settings need the least noise."""

import time
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.model_selection import train_test_split

import workbench as wb
from workbench.arrays.threads import run_in_threads
from workbench.dashboards.parts.dashboard import Values
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.settings import decades
from workbench.dashboards.privacy import shared
from workbench.dashboards.privacy.shared import EPSILONS, LAMBDAS, METRICS, RATES, PrivacyResult
from workbench.data import Dataset
from workbench.studies.metrics import evaluate

RIVAL_EPSILONS = decades(-2, 2)
RIVAL_DELTA = 1e-5  # Noisy gradients have no form for δ = 0.
MOST_TEST_ROWS = 6000
MOST_WORK = 1e8  # In visits to a weight, for one model. That is some ten seconds for the map's 132.


def uses(v: Values) -> set[str]:
    always = {"data", "metric", "epsilon", "delta", "wanted", "shade"} | shared.TRAINING
    return always | ({"threshold"} if shared.has_threshold(v) and v.metric != "auc" else set())


def compute(v: Values) -> PrivacyResult:
    schema, labelled = shared.dataset_of(v.data).schema, int(shared.class_counts(v.data)[:-1].sum())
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

    # One study covers every stop of three sliders, so moving them only looks up its results.
    axes = [
        tuple(sorted({*stops, float(value)}))
        for stops, value in [
            (EPSILONS, v.epsilon),
            (LAMBDAS, v.reg_lambda),
            (RATES, v.max_learning_rate),
        ]
    ]
    options = (v.delta, v.loss, v.epochs, v.batch_size, threshold, v.metric)
    study, seconds = _study(v.data, test_rows, *axes, *options)
    rival = _rival(v.data, test_rows, v.delta or RIVAL_DELTA, threshold, seeds)[v.metric]
    plan = {name: getattr(v, name) for name in ("batch_size", "epochs", "max_learning_rate")}
    steps = wb.privacy.step_sizes(
        shared.make_loss(v.loss, v.reg_lambda, classes), n_samples=rows, **plan
    )
    return PrivacyResult(
        values=v,
        shown=(study, rival, steps),
        notice=_notice(study, v),
        check=check,
        ran=f"{study.sensitivity.size} models trained on {rows:,} rows in {seconds:.1f} s.",
        footnote=(
            f"{study.note} {shared.in_plain_words(v.epsilon, v.delta)} The rival, noisy gradients, has "
            f"its default settings and δ = {v.delta or RIVAL_DELTA:g}, and is the mean of {seeds} "
            f"run{'s' * (seeds > 1)}.{shared.credit(v.data)}"
        ),
        code=code,
    )


def table(result: PrivacyResult) -> pd.DataFrame:
    study, metric = result.shown[0], result.values.metric
    summary = study.mean("draw", skipna=False).assign(
        {f"{metric}_sd": study[metric].std("draw", skipna=False)}
    )
    return summary.to_dataframe().reset_index().assign(note="simulation")


@remember
def _split(data: str | Dataset, test_rows: int) -> list[np.ndarray]:
    X, y = shared.dataset_of(data).schema.encode(shared.dataset_of(data).frame)
    X, y = X[y >= 0], y[y >= 0]
    strata = y if _can_stratify(data, test_rows) else None
    return train_test_split(X, y, test_size=test_rows, stratify=strata, random_state=0)


def _can_stratify(data: str | Dataset, test_rows: int) -> bool:
    counts = shared.class_counts(data)[:-1]
    return 1 not in counts and len(counts) <= test_rows


@remember
def _study(data: str | Dataset, test_rows: int, *settings: Any) -> tuple[xr.Dataset, float]:
    X, X_test, y, y_test = _split(data, test_rows)
    names = "epsilon reg_lambda max_learning_rate delta loss epochs batch_size threshold metrics"
    options = dict(zip(names.split(), settings, strict=True))
    classes, began = range(len(shared.dataset_of(data).schema.classes)), time.perf_counter()
    study = wb.privacy_tradeoff(X, y, X_test, y_test, **options, classes=classes, backend="fused")
    return study, time.perf_counter() - began


@remember
def _rival(
    data: str | Dataset, test_rows: int, delta: float, threshold: float, seeds: int
) -> xr.Dataset:
    X, X_test, y, y_test = _split(data, test_rows)
    classes, scores = range(len(shared.dataset_of(data).schema.classes)), {}

    def fit(point: tuple[float, int]) -> None:
        model = wb.privacy.NoisyGradientClassifier(
            epsilon=point[0], delta=delta, classes=classes, random_state=point[1]
        )
        scores[point] = model.fit(X, y).decision_function(X_test) - np.log(
            threshold / (1 - threshold)
        )

    run_in_threads(
        fit, points := [(epsilon, seed) for epsilon in RIVAL_EPSILONS for seed in range(seeds)]
    )
    metrics = list(METRICS) if np.ptp(y_test) else ["accuracy"]
    found = evaluate(np.array([scores[point] for point in points]), y_test, metrics)
    variables = {name: (("epsilon", "seed"), found[name].reshape(-1, seeds)) for name in metrics}
    return xr.Dataset(variables, {"epsilon": list(RIVAL_EPSILONS)})


def _notice(study: xr.Dataset, v: Values) -> str:
    here = study.sel(reg_lambda=v.reg_lambda, max_learning_rate=v.max_learning_rate)
    epsilons, means = study.epsilon.values, here[v.metric].values.mean(axis=1)
    edge, bound = 2 / float(here.beta), float(here.sensitivity)
    clean, majority = float(here[f"clean_{v.metric}"]), float(here[f"baseline_{v.metric}"])
    if np.isnan(score := means[epsilons == v.epsilon].item()):
        return (
            f"No private model exists here: steps of {v.max_learning_rate:g} are so far past "
            f"2/β = {edge:.3g} that Δ overflows. Lower the learning-rate bound, or raise λ."
        )
    if rare := shared.rare_share(v.data):
        counts = shared.class_counts(v.data)[:-1]
        advice = (
            f"Accuracy misleads here: one class has just {rare:.1%} of the rows, so a model that learns "
            f"nothing is {counts.max() / counts.sum():.1%} accurate. Judge by AUC or recall."
        )
    elif min(v.max_learning_rate, 1 / v.reg_lambda) > edge and clean - score > 0.01:
        advice = (
            f"Steps past 2/β = {edge:.3g} drive neighbours apart, and Δ has grown to {bound:.3g}."
        )
    elif clean - majority < 0.01:
        advice = "Even with no noise it learns next to nothing. Try longer steps or a smaller λ."
    elif clean - score > (clean - majority) / 3:
        advice = (
            f"The noise drowns the model. Smaller steps or a larger λ shrink Δ from {bound:.3g}."
        )
    elif clean - score > (clean - majority) / 10:
        advice = f"One row can move the weights by Δ = {bound:.3g}, and hiding that has a price."
    else:
        advice = f"One row can move the weights by only Δ = {bound:.3g}, so little noise hides it."
    anywhere = (study[v.metric].values.mean(axis=-1) >= v.wanted).any(axis=(1, 2))
    yours, best = (
        f"ε = {epsilons[ok][0]:g}" if ok.any() else "" for ok in (means >= v.wanted, anywhere)
    )
    needed = (
        f"A mean of {v.wanted:.0%} takes {yours or 'other settings'}"
        + f", or {best} at the map's best spot" * (best != yours and bool(yours))
        + f", and then {best}" * (not yours)
        if best
        else f"No setting reaches {v.wanted:.0%}"
    )
    return (
        f"At ε = {v.epsilon:g} the private model's {METRICS[v.metric]} is {score:.1%}, against "
        f"{clean:.1%} with no noise and {majority:.1%} for the majority class. {advice} {needed}."
    )


def _code(v: Values, test_rows: int, threshold: float, seeds: int, check_code: str) -> str:
    strata = "y" if _can_stratify(v.data, test_rows) else None
    return f"""from sklearn.model_selection import train_test_split
{shared.IMPORTS}

{shared.loading(v.data)}
{check_code}
X, y = X[y >= 0], y[y >= 0]
X, X_test, y, y_test = train_test_split(X, y, test_size={test_rows}, stratify={strata}, random_state=0)
common = dict(classes=range(len(schema.classes)), threshold={threshold})
study = wb.privacy_tradeoff(  # Lists of ε, λ and rates give the curve and the map.
    X, y, X_test, y_test, epsilon={v.epsilon}, delta={v.delta}, metrics=[{v.metric!r}], **common,
    {shared.keywords(shared.training(v))},
)
rival = wb.privacy.NoisyGradientClassifier(epsilon={v.epsilon}, delta={v.delta or RIVAL_DELTA}, **common)
accuracies = [rival.set_params(random_state=k).fit(X, y).score(X_test, y_test) for k in range({seeds})]
print(study.{v.metric}.mean().item(), study.sensitivity.item(), np.mean(accuracies), check)"""
