"""Noisy histograms. A row puts a weight of 1 in all into each, so replacing it moves one by at most √2."""

import math

import numpy as np

from workbench.privacy.gaussians import Allowance

MOVE = math.sqrt(2)


def counted(bins: np.ndarray, size: int, allowance: Allowance) -> np.ndarray:
    """The noisy number of rows in each bin. A row with the bin −1 is in none."""
    return allowance.noised(np.bincount(bins[bins >= 0], minlength=size), MOVE)


def weighed(x: np.ndarray, grid: np.ndarray, allowance: Allowance) -> np.ndarray:
    """The noisy weight at each point of a rising grid. A NaN has none, and other numbers are clipped.

    A number shares its weight between the points on either side, so that the histogram keeps the mean.
    """
    place = np.interp(x[~np.isnan(x)], grid, np.arange(len(grid)))
    below = np.minimum(place.astype(int), len(grid) - 2)
    above = np.clip(place - below, 0, 1)
    weights = np.bincount(below, 1 - above, len(grid)) + np.bincount(below + 1, above, len(grid))
    return allowance.noised(weights, MOVE)
