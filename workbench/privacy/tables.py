"""From a raw table to a model, its threshold and its scores, all under one (ε, δ).

The schema is learnt from all rows. Then a fifth are held out by lot. The others train the model,
and those score it. A replaced row is on only one side, so both may spend all that is left.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from workbench.arrays.arguments import check_number
from workbench.data.matching import column_named, finder, positions
from workbench.data.schema import Schema, columns_of, numbers_in
from workbench.privacy import scoring, whitening
from workbench.privacy.budget import Budget, PrivacyWarning, check_budget
from workbench.privacy.cells import check_holds
from workbench.privacy.gaussians import Allowance, Draw
from workbench.privacy.linear import SEEDED
from workbench.privacy.models import Model
from workbench.privacy.noise import gaussian_sigma, generator
from workbench.privacy.outlining import Outline, name_of, outlined, usable
from workbench.privacy.remarks import remarks_on

SCHEMA = 0.2  # Its share of μ².
HELD_OUT = 0.2  # The share of the rows.
NAMES = 0.1  # The share of δ that pays for the bar on categories.
FEWEST_ROWS, MOST_COLUMNS, MOST_CLASSES = 20, 2000, 100
ROWS = {"schema": "all", "whitening": "training", "descent": "training", "scores": "held out"}


def release_table(
    frame: pd.DataFrame,
    target: str,
    *,
    classes: Sequence[Any] | None = None,
    epsilon: float = 1.0,
    delta: float = 1e-6,
    budget: Budget | None = None,
    rng: int | np.random.Generator | None = None,
) -> Model:
    """A model of one column from the others, with private ``scores``, for ε > 0 and 0 < δ < 1.

    Give the ``classes`` to classify, or none for regression. They, the row count, and the columns' names
    and dtypes are public. Everything else is paid for, and no cell can make the call raise or warn. A
    budget is charged before any cell is read. An ``rng`` is for experiments, and voids the privacy.

    >>> from workbench.data import load
    >>> model = release_table(load("health").frame, "more_than_one_visit", classes=["no", "yes"])
    >>> model.private, bool(model.scores.auc.estimate > 0.9)
    (True, True)
    """
    allowance, risk = _begun(frame, target, classes, epsilon, delta, budget, rng, "release_table")
    of_schema, of_model = allowance.split(schema=SCHEMA, model=1 - SCHEMA)
    of_scores = of_model.for_other_rows("scores")
    order, held = allowance.rng.permutation(len(frame)), int(HELD_OUT * len(frame))
    with np.errstate(all="ignore"):
        outline = outlined(frame, target, classes, of_schema, risk)
        schema, (centre, scale) = outline.schema, _standards(outline)
        fills = {name: outline.spreads[name].mean for name in schema.numbers}
        rows = frame.iloc[order]
        X = np.column_stack([columns_of(rows, schema, finder, fills), np.ones(len(rows))])
        X -= centre
        X *= scale
        learn = _regressed if classes is None else _classified
        w, offset, scored = learn(X, column_named(rows, target), held, outline, of_model, of_scores)

    w = w * scale[:, None]
    settings = {"method": "table", "epsilon": float(epsilon), "delta": float(delta), "fills": fills}
    if classes is not None:
        settings["threshold"] = float(np.clip(expit(scored.cut), 1e-12, 1 - 1e-12))
    return Model(
        schema,
        w[:-1].T,
        w[-1] - centre @ w + offset,
        settings,
        [] if rng is None else [SEEDED],
        scored.scores,
        _spending(allowance.draws, _whole(epsilon, delta, risk), risk),
        remarks_on(frame, outline, scored),
    )


def private_schema(
    frame: pd.DataFrame,
    target: str,
    *,
    classes: Sequence[Any] | None = None,
    epsilon: float = 1.0,
    delta: float = 1e-6,
    budget: Budget | None = None,
    rng: int | np.random.Generator | None = None,
) -> Schema:
    """The first step of `release_table` alone, with all of (ε, δ). With an ``rng`` it is a draft.

    >>> from workbench.data import load
    >>> schema = private_schema(load("health").frame, "more_than_one_visit", classes=["no", "yes"])
    >>> schema.categories
    {'self_rated_health': ['excellent', 'fair', 'good', 'poor']}
    """
    allowance, risk = _begun(frame, target, classes, epsilon, delta, budget, rng, "private_schema")
    with np.errstate(all="ignore"):
        schema = outlined(frame, target, classes, allowance, risk).schema
    vars(schema)["draft"] = rng is not None
    return schema


def _begun(
    frame: pd.DataFrame,
    target: str,
    classes: Any,
    epsilon: float,
    delta: float,
    budget: Budget | None,
    rng: Any,
    call: str,
) -> tuple[Allowance, float]:
    """Check all that is public, and charge the budget. It gives the Gaussian steps' part, and the bar's δ."""
    check_number("epsilon", epsilon, at_least=1e-6, at_most=1e6)
    check_number("delta", delta, at_least=1e-100, below=1)
    check_budget(budget)
    label, columns = column_named(frame, target), usable(frame, target)
    if len(frame) < FEWEST_ROWS or not 0 < len(columns) <= MOST_COLUMNS:
        raise ValueError(
            f"The table has {len(frame):,} rows, and {len(columns):,} columns of numbers or text beside "
            f"the target. It needs {FEWEST_ROWS} rows, and from 1 to {MOST_COLUMNS:,} such columns."
        )
    if classes is None and label.dtype.kind not in "iuf":
        raise ValueError(
            f"{target!r} has the dtype {label.dtype}. To classify, give its classes, as in classes="
            "['no', 'yes']. For regression, make it numbers with pd.to_numeric(…, errors='coerce')."
        )
    # The widest schema that could come of it. A clash among the names or the classes is raised now.
    limits = dict.fromkeys(columns, (0, 1))
    kind = {"target_range": (0, 1)} if classes is None else {"classes": classes}
    widest = Schema(target=name_of(label.name), numbers=limits, **kind)
    if classes is not None:
        if len(classes) > MOST_CLASSES:
            raise ValueError(
                f"There are {len(classes):,} classes. Group them into {MOST_CLASSES} at most."
            )
        check_holds(label.dtype, widest.classes, repr(target))
    if delta * len(frame) > 10:
        words = f"δ = {delta:g} allows some of {len(frame):,} rows to be given away. Take it below 1/rows."
        warnings.warn(words, PrivacyWarning, stacklevel=3)
    risk = min(NAMES * delta, epsilon / 100)
    allowance = Allowance(_whole(epsilon, delta, risk), generator(rng))
    if budget is not None:
        budget.spend(epsilon, delta, what=f"{call} of {label.name!r}")
    return allowance, risk


def _whole(epsilon: float, delta: float, risk: float) -> float:
    """The μ² that is left beside the bar. That costs its risk in δ, and −ln(1 − risk) in ε."""
    return gaussian_sigma(epsilon + math.log1p(-risk), delta - risk) ** -2


def _standards(outline: Outline) -> tuple[np.ndarray, np.ndarray]:
    """What to take from each feature and the intercept's 1, and then multiply by, for rows of norm near 1.

    Whitening would find both itself, but its noise is the same however much of the norm they waste.
    """
    centres, scales, variance = [], [], 0.0
    for name, (low, high) in outline.schema.numbers.items():
        spread, half = outline.spreads[name], (high - low) / 2
        centres.append((spread.mean - low) / half - 1)
        scales.append(0.65 / max(spread.deviation / half, 0.3))
        variance += (scales[-1] * spread.deviation / half) ** 2
    for name in outline.schema.categories:
        shares = outline.shares.get(name, np.zeros(0)).clip(0, 1)
        centres += shares.tolist()
        scales += [1.0] * len(shares)
        variance += float(shares @ (1 - shares))
    one = 0.5 * max(variance**0.5, 1)
    return np.array([*centres, 0]), np.array([*scales, one]) * 0.8 / math.sqrt(variance + one**2)


def _regressed(
    X: np.ndarray,
    column: pd.Series,
    held: int,
    outline: Outline,
    of_model: Allowance,
    of_scores: Allowance,
) -> tuple[np.ndarray, float, scoring.Scored]:
    """The weights, what to add to their score, and the scores. The first rows are held out."""
    target, limits = outline.schema.target, outline.schema.target_range or ()
    low, high, mean, deviation, _ = outline.spreads[target]
    given, unit = numbers_in(column), max(deviation, (high - low) / 50)
    task = whitening.regression((np.clip(given[held:], *limits) - mean) / unit)
    w = unit * whitening.fitted(X[held:], task, of_model).weights
    errors = np.clip(X[:held] @ w[:, 0] + mean, *limits) - given[:held]
    reach, is_long = max(high - mean, mean - low), outline.covered[target] < 0.8
    return w, mean, scoring.of_numbers(errors, given[:held] - mean, reach, is_long, of_scores)


def _classified(
    X: np.ndarray,
    column: pd.Series,
    held: int,
    outline: Outline,
    of_model: Allowance,
    of_scores: Allowance,
) -> tuple[np.ndarray, float, scoring.Scored]:
    y, shares = positions(column, outline.schema.classes), outline.shares[outline.schema.target]
    w, moments = whitening.fitted(
        X[held:], whitening.classification(y[held:], len(shares)), of_model
    )
    z = X[:held] @ w
    if len(shares) > 2:
        return (
            w,
            0,
            scoring.of_many_classes(z.argmax(axis=1), y[:held], shares, outline.sigma, of_scores),
        )
    # The features are centred, and the last is the same constant in every row.
    values, vectors = np.linalg.eigh(moments[:-1, :-1])
    around = w[-1, 0] * X[0, -1], math.sqrt(np.maximum(values, 0) @ (w[:-1, 0] @ vectors) ** 2) or 1
    return w, 0, scoring.of_two_classes(z[:, 0], y[:held], around, shares, outline.sigma, of_scores)


def _spending(draws: Sequence[Draw], whole: float, risk: float) -> pd.DataFrame:
    """From the noise that was really drawn."""
    used = [
        math.fsum((x.sensitivity / x.sigma) ** 2 for x in draws if x.name == step) for step in ROWS
    ]
    columns = {"rows": ROWS.values(), "share": np.divide(used, whole), "mu": np.sqrt(used)}
    return pd.DataFrame(columns | {"delta": [risk, 0, 0, 0]}, pd.Index(ROWS, name="step"))
