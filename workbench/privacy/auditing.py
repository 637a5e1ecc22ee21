"""An audit attacks a mechanism: given one output, which of two neighbouring tables made it?

(ε, δ)-privacy says that no test can have TPR > e^ε·FPR + δ. So any test gives ε ≥ ln((TPR − δ)/FPR).
Half of the draws design the test, and the other half measure it, with both rates taken at the
unfavourable end of their Clopper-Pearson intervals. An audit can refute a guarantee, never prove one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import betaincinv

from workbench.arrays.arguments import check_count, check_number
from workbench.arrays.devices import to_host


@dataclass(frozen=True, eq=False)
class Audit:
    """The test named one table ``hits`` times rightly and ``false_alarms`` times wrongly, of ``trials``.

    ``scores`` has shape (2, trials): a row for the data and one for the neighbour. The test asks
    on which side of ``threshold`` a score falls.
    """

    epsilon_lower_bound: float
    hits: int
    false_alarms: int
    trials: int
    threshold: float = field(repr=False)
    scores: np.ndarray = field(repr=False)


def audit(
    mechanism: Callable[[Any, int, np.random.Generator], Any],
    data: Any,
    neighbour: Any,
    *,
    draws: int,
    delta: float = 0.0,
    rng: int | np.random.Generator | None = 0,
) -> Audit:
    """A lower bound on the true ε, at 95% confidence. Above the claimed ε, it refutes the claim.

    ``mechanism(data, draws, rng)`` returns independent outputs of shape (draws, d).

    >>> def laplace(total, draws, rng):
    ...     return total + rng.laplace(scale=1.0, size=(draws, 1))
    >>> 0.9 < audit(laplace, 10, 11, draws=100_000).epsilon_lower_bound < 1
    True
    """
    half = check_count("draws", draws, at_least=4) // 2
    delta = check_number("delta", delta, at_least=0, below=1)
    streams = np.random.default_rng(rng).spawn(2)
    sides = [
        to_host(mechanism(x, draws, r)) for x, r in zip((data, neighbour), streams, strict=True)
    ]
    shapes = [side.shape for side in sides]
    if shapes[0] != shapes[1] or shapes[0][:1] != (draws,) or not sides[0].size:
        raise ValueError(f"mechanism must return shape ({draws}, d) for both tables, not {shapes}.")
    outputs = np.array(sides, float).reshape(2, draws, -1)
    if not np.isfinite(outputs).all():
        raise ValueError(
            "mechanism returned NaN, a masked entry or an infinity. An audit needs finite outputs."
        )

    scores = _scores(outputs, half)
    # A test may name the neighbour above a threshold, or the data below one.
    views = {1: scores, -1: -scores[::-1]}
    tests = {sign: _best_threshold(view[:, :half], delta) for sign, view in views.items()}
    sign = max(tests, key=lambda sign: tests[sign])
    threshold, trials = tests[sign][1], draws - half
    false_alarms, hits = (views[sign][:, half:] > threshold).sum(axis=1).tolist()
    bound = float(lower_bound(hits, false_alarms, trials, delta))
    return Audit(bound, hits, false_alarms, trials, sign * threshold, scores[:, half:])


def lower_bound(hits: Any, false_alarms: Any, trials: int, delta: float, risk: float = 0.05) -> Any:
    """ln((TPR_low − δ)/FPR_high), or 0 if that is less. Each limit takes half of the risk.

    >>> round(float(lower_bound(500, 184, 1000, 0.0)), 5)
    0.80523
    """

    def lowest_rate(count: Any) -> Any:
        return np.where(
            count > 0, betaincinv(np.maximum(count, 1), trials - count + 1, risk / 2), 0
        )

    return np.log(
        np.maximum(1, (lowest_rate(hits) - delta) / (1 - lowest_rate(trials - false_alarms)))
    )


def _scores(outputs: np.ndarray, half: int) -> np.ndarray:
    """Each output along the direction that parts the two clouds best, learnt from the first half.

    Whitening finds a weight that has been given too little noise, however small its move is.
    """
    spread = np.ptp(outputs[:, :half], axis=(0, 1))
    outputs = (outputs - outputs[0, 0]) / np.where(spread > 0, spread, 1)
    means = outputs[:, :half].mean(axis=1)
    within = (outputs[:, :half] - means[:, None]).reshape(2 * half, -1)
    covariance = within.T @ within / len(within) + 1e-12 * np.eye(within.shape[1])
    direction = np.linalg.solve(covariance, means[1] - means[0])
    scores = (outputs - means.mean(axis=0)) @ direction
    return scores / (scores[:, :half].std() or 1)


def _best_threshold(scores: np.ndarray, delta: float) -> tuple[float, float]:
    """The best bound and its threshold. A stricter confidence keeps a lucky tail from winning."""
    ordered, count = np.sort(scores, axis=1), scores.shape[1]
    places = count - np.unique(np.geomspace(1, count, 200).astype(int))
    gap = (ordered[0, -1] + ordered[1, 0]) / 2  # The best there is, if the clouds do not touch.
    candidates = np.append(gap, ordered[0, places])
    false_alarms, hits = (count - np.searchsorted(side, candidates, "right") for side in ordered)
    bounds = lower_bound(hits, false_alarms, count, delta, risk=1e-3)
    return float(bounds.max()), float(candidates[bounds.argmax()])
