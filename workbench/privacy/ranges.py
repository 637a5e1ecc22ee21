"""A column's typical range, from noisy histograms: first on powers of two, and then inside those.

Only `powers_of` and `narrowed` see cells. All else works on counts that have their noise already.
"""

import math
from typing import NamedTuple

import numpy as np

from workbench.privacy.gaussians import Allowance
from workbench.privacy.histograms import MOVE, weighed

# Bin FARTHEST·2 + 1 holds zero. The others are of [2ᵏ⁻¹, 2ᵏ) and its negative, for |k| ≤ FARTHEST.
FARTHEST = 500
_SIZES = 2.0 ** np.arange(-FARTHEST, FARTHEST + 1)
LOWER = np.concatenate([-_SIZES[::-1], [0], _SIZES / 2])
UPPER = np.concatenate([-_SIZES[::-1] / 2, [0], _SIZES])
ZERO, BINS = len(_SIZES), len(LOWER)
# In σ. A bin far from 1 needs more, since there are so many that noise alone might lift one.
_BAR = np.where(np.abs(np.log2(np.maximum(np.maximum(UPPER, -LOWER), 2.0**-600))) <= 24, 4.7, 5.8)
_BAR[ZERO] = 3
TAIL = 0.005  # The share of rows that may be cut off at each end.


class Spread(NamedTuple):
    """What is known of a column of numbers."""

    low: float
    high: float
    mean: float
    deviation: float
    is_coarse: bool = (
        False  # Whether its rows took so few points of the grid that a finer one would help.
    )


def powers_of(x: np.ndarray) -> np.ndarray:
    """Each number's bin, or −1 for a NaN or an infinity."""
    steps = np.clip(np.frexp(np.where(np.isfinite(x), x, 0))[1], -FARTHEST, FARTHEST) + FARTHEST + 1
    return np.where(np.isfinite(x), ZERO + np.where(x < 0, -steps, steps * (x > 0)), -1)


def standing_out(counts: np.ndarray, sigma: float) -> np.ndarray:
    """The bins that noise does not explain, alone or with their neighbours."""
    bar = np.maximum(_BAR * sigma, 0.5)
    found = counts > bar
    others = np.where(found, 0, counts)
    for width in (2, 4):
        is_high = np.convolve(others, np.ones(width))[: len(counts)] > bar * width**0.5
        found |= (np.convolve(is_high, np.ones(width))[width - 1 :] > 0) & (counts > sigma)
    for _ in range(3):  # Zero has no neighbours: the bins beside it are of 1e-151.
        beside = np.convolve(found & (LOWER != UPPER), [1, 0, 1], "same") > 0
        found |= beside & (counts > max(2 * sigma, 0.5))
    return found


def rough(counts: np.ndarray, found: np.ndarray) -> Spread:
    """The range of the bins that were found, less its tails."""
    total = np.cumsum(np.where(found, counts, 0))
    first, last = np.searchsorted(total, [TAIL / 2 * total[-1], (1 - TAIL / 2) * total[-1]])
    low, high = (LOWER[first], UPPER[last]) if (first, last) != (ZERO, ZERO) else (0.0, 1.0)
    return Spread(float(low), float(high), (low + high) / 2, (high - low) / 4, is_coarse=True)


def narrowed(x: np.ndarray, before: Spread, allowance: Allowance) -> Spread:
    """The range after a histogram inside it. A tail goes unless it has twice its own noise."""
    sigma = allowance.sigma(MOVE)
    cells = 2 ** int(np.clip(math.log2(len(x) / max(16 * sigma, 1)), 2, 6))
    grid = np.linspace(before.low, before.high, cells + 1)
    weights = weighed(x, grid, allowance)
    bar = np.maximum(TAIL * max(weights.sum(), 1), 2 * sigma * np.sqrt(np.arange(1, cells + 2)))
    # The sum must stay above the bar. A spike of noise at the far end passes it only for a while.
    first, last = (
        min(int(np.flatnonzero([True, *(np.cumsum(side) <= bar)])[-1]), cells)
        for side in (weights, weights[::-1])
    )
    last = cells - last
    if last <= first:
        middle = (first + last) // 2
        first, last = max(middle - 1, 0), min(middle + 1, cells)
    # What was cut off counts at the ends, as it will be clipped to them.
    inside = weights[first : last + 1].copy()
    inside[[0, -1]] += weights[:first].sum(), weights[last + 1 :].sum()
    inside, points = np.maximum(inside, 1e-9), grid[first : last + 1]
    width = points[-1] - points[0]
    mean = float(np.average(points, weights=inside))
    deviation = width * float(np.average(((points - mean) / width) ** 2, weights=inside)) ** 0.5
    return Spread(float(points[0]), float(points[-1]), mean, deviation, last - first <= 3)
