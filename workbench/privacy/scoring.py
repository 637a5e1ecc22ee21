"""Private scores from rows that were held out. Each function looks at them through histograms alone.

A score is computed from the noisy counts as they are, negative ones too, since cutting those off
would bias it. Its interval comes from doing the same on simulated counts, with fresh rows and fresh noise.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.privacy.gaussians import Allowance
from workbench.privacy.histograms import MOVE, counted, weighed

SIMULATIONS, CONFIDENCE = 1000, 0.95
RARE = 0.2  # Below this share of the rows, a class would hardly ever be the likelier one.
FAR = 4  # In units of a target's reach.
ENDS = ["estimate", "low", "high"]


class Scored(NamedTuple):
    scores: pd.DataFrame  # A column for each score, and the rows of ENDS.
    beats_guessing: bool
    cut: float = 0.0  # The second of two classes is predicted where the score is above this.
    unnamed: tuple[int, ...] = ()  # Those of many classes that are hardly ever predicted.


def of_two_classes(
    z: np.ndarray,
    labels: np.ndarray,
    around: tuple[float, float],
    shares: np.ndarray,
    blur: float,
    allowance: Allowance,
) -> Scored:
    """From the scores ``z``, by class. ``around`` is a guess at their mean and deviation, to place the bins.

    ``shares`` are the classes' shares of all rows, known to within ``blur``.
    """
    sigma, n, rng = allowance.sigma(MOVE), len(z), allowance.rng
    known = np.maximum(shares, 0.002)
    share = known[1] / known.sum()
    rare = min(share, 1 - share)
    count = int(np.clip(1.5 * np.sqrt(n * rare / max(sigma, 1)), 6, 48))
    # The bins lean towards the rarer class, and one edge is at even odds.
    edges = around[0] + around[1] * (
        np.linspace(-1.8, 1.8, count + 1)[1:-1] + 0.6 * (1 - 2 * share)
    )
    edges = np.sort([0, *edges[np.abs(edges) > around[1] / count]])
    bins = np.where(labels < 0, -1, labels * (len(edges) + 1) + np.searchsorted(edges, z))
    noisy = counted(bins, 2 * (len(edges) + 1), allowance).reshape(2, -1)
    counts = _pooled(noisy, sigma, n * known, n * blur)

    # Where even odds would hardly ever name the rarer class, it is named a little more often than it occurs.
    below = np.cumsum(counts.sum(axis=0))[:-1] / _some(counts.sum())
    named, k = 1 - below if share < 0.5 else below, int(np.flatnonzero(edges == 0)[0])
    if rare < RARE or named[k] < rare / 3:
        k = int(np.abs(np.log(np.maximum(named, 1e-4) / (1.25 * rare))).argmin())

    def scores(counts: np.ndarray) -> dict[str, np.ndarray]:
        no, yes = np.moveaxis(counts, -2, 0)
        hits, alarms = yes[..., k + 1 :].sum(-1), no[..., k + 1 :].sum(-1)
        negatives, positives = _some(no.sum(-1)), _some(yes.sum(-1))
        # Pairs in the right order, less those in the wrong one.
        margins = yes * (2 * np.cumsum(no, -1) - no - no.sum(-1, keepdims=True))
        return {
            "auc": 0.5 + margins.sum(-1) / (2 * negatives * positives),
            "accuracy": (hits + negatives - alarms) / (negatives + positives),
            "precision": hits / _some(hits + alarms),
            "recall": hits / positives,
            "f1": 2 * hits / _some(hits + alarms + positives),
        }

    totals = counts.sum(-1) + n * blur * rng.standard_normal((SIMULATIONS, 2))
    table = _table(
        scores(counts), scores(_pooled(_simulated(counts, sigma, rng), sigma, totals, n * blur))
    )
    return Scored(table, bool(table.auc.low > 0.5), float(edges[k]))


def _pooled(counts: np.ndarray, sigma: float, totals: np.ndarray, blur: float) -> np.ndarray:
    """Each class's row of counts, moved towards the total that all rows foretell, as far as that is surer."""
    own, other = sigma**2 * counts.shape[-1], blur**2 + np.abs(totals) + 1
    return counts + (own / (own + other) * (totals - counts.sum(-1)) / counts.shape[-1])[..., None]


def of_many_classes(
    chosen: np.ndarray, labels: np.ndarray, shares: np.ndarray, blur: float, allowance: Allowance
) -> Scored:
    """From how often each class is named, rightly and wrongly. Precision, recall and F1 are their means."""
    sigma, classes, n, rng = allowance.sigma(MOVE), len(shares), len(labels), allowance.rng
    bins = np.where(labels < 0, -1, (labels == chosen) * classes + chosen)
    counts, totals = counted(bins, 2 * classes, allowance).reshape(2, classes), n * shares

    def scores(counts: np.ndarray, totals: np.ndarray, least: float) -> dict[str, np.ndarray]:
        alarms, hits = np.moveaxis(counts, -2, 0)
        accuracy = hits.sum(-1) / _some(counts.sum((-2, -1)))
        hits = np.where(hits > least, hits, 0)
        named, true = _some(hits + np.maximum(alarms, 0)), _some(np.maximum(totals, hits))
        parts = {"precision": hits / named, "recall": hits / true, "f1": 2 * hits / (true + named)}
        return {"accuracy": accuracy} | {name: x.mean(-1) for name, x in parts.items()}

    # A ratio of noise to noise is about ½. So hits that noise could explain count only for the interval.
    others, least = _simulated(totals, n * blur, rng), sigma * (1.5 * np.log(classes)) ** 0.5
    table = _table(scores(counts, totals, least), scores(_simulated(counts, sigma, rng), others, 0))
    beats = bool(table.accuracy.low > shares.max() / max(shares.sum(), 1e-9))
    unnamed = counts.sum(0) + 2 * sigma * 2**0.5 < (totals - 2 * n * blur) / 3
    return Scored(table, beats, unnamed=tuple(np.flatnonzero(unnamed)))


def of_numbers(
    errors: np.ndarray, gaps: np.ndarray, reach: float, is_long: bool, allowance: Allowance
) -> Scored:
    """``gaps`` are the targets less a guess at their mean. Most of them are within ``reach``.

    One further point counts the rest. Where errors are seen there, or the tail ``is_long`` by other
    evidence, nothing bounds their mean.
    """
    sizes = np.array([0, *2 ** np.arange(-9, 0.1, 0.5), FAR])
    sides = np.concatenate([-sizes[:0:-1], sizes])
    first, second = allowance.evenly(2)
    sigma, n = first.sigma(MOVE), len(errors)
    noisy = weighed(np.abs(errors) / reach, sizes, first), weighed(gaps / reach, sides, second)
    # The two totals estimate one count, which is n unless labels are missing.
    rows = (2 * noisy[0].sum() + noisy[1].sum()) / 3
    rows = n if rows > n - 3 * sigma * (2 * len(sizes) / 3) ** 0.5 else max(rows, 1)
    # Squares magnify the far points' noise, so there they count as far only if they stand out.
    is_far = max(noisy[0][-1], *noisy[1][[0, -1]]) > 2.5 * sigma
    near, around = (x if is_far else x.clip(-1, 1) for x in (sizes, sides))

    def scores(of_errors: np.ndarray, of_gaps: np.ndarray) -> dict[str, np.ndarray]:
        variance = of_gaps @ around**2 / rows - (of_gaps @ around / rows) ** 2
        return {
            "r2": 1 - of_errors @ near**2 / rows / np.maximum(variance, 1e-9),
            "mae": reach * (of_errors @ sizes) / rows,
        }

    table = _table(scores(*noisy), scores(*(_simulated(x, sigma, allowance.rng) for x in noisy)))
    if is_long or noisy[0][-1] > 2 * sigma + n / 50:
        table.loc["high", "mae"] = np.inf
    return Scored(table, bool(table.r2.low > 0))


def _some(count: np.ndarray) -> np.ndarray:
    return np.maximum(count, 1)


def _simulated(counts: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """The counts with other noise. Chance counts twice: in these rows, and in those that will test it."""
    return counts + np.sqrt(2 * _some(counts) + sigma**2) * rng.standard_normal(
        (SIMULATIONS, *counts.shape)
    )


def _table(estimates: Mapping[str, np.ndarray], draws: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Each estimate, with the distance from it that holds most of the draws. An R² stops at −1."""
    columns = {}
    for name, estimate in estimates.items():
        limits = {"r2": (-1, 1), "mae": (0, np.inf)}.get(name, (0, 1))
        middle = float(np.clip(estimate, *limits))
        reach = np.quantile(np.abs(draws[name] - estimate), CONFIDENCE)
        columns[name] = [
            float(f"{x:.4g}") for x in np.clip([middle, middle - reach, middle + reach], *limits)
        ]
    return pd.DataFrame(columns, ENDS)
