"""Choose where to look in one array: at every entry if it is small, or else along random directions.

A slope along a random direction is a weighted sum of all the entries, so one wrong entry spoils it.
Halving the set of entries that move then finds the culprit in a logarithmic number of tries.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.checks.differences import RELATIVE_STEPS, Samples
from workbench.checks.report import Entry, Finding, Verdict, gravest
from workbench.checks.verdicts import judge

EVERY_ENTRY_UP_TO = 64
MOST_HALVINGS = 200


@dataclass(frozen=True)
class Leaf:
    """One array under check. All three arrays are flat, and in float64."""

    name: str
    shape: tuple[int, ...]
    point: np.ndarray
    analytic: np.ndarray
    allowance: np.ndarray  # The rounding that the analytic gradient is forgiven.
    # Takes another point, and gives how much f differs there and the rounding in that difference.
    change: Callable[[np.ndarray], tuple[float, float]]


def probe(leaf: Leaf, rng: np.random.Generator) -> Finding:
    """The verdict on one array."""
    size = leaf.point.size
    if size <= EVERY_ENTRY_UP_TO:
        return gravest(_at_entry(leaf, i) for i in range(size))
    findings, suspects = [], [np.arange(size)]
    for _ in range(MOST_HALVINGS):
        entries = suspects.pop()
        if len(entries) == 1:
            findings.append(_at_entry(leaf, int(entries[0])))
        elif (finding := _along_directions(leaf, entries, rng)).verdict == "right":
            findings.append(finding)
        else:
            suspects += np.array_split(entries, 2)[::-1]
        if not suspects or (findings and findings[-1].verdict == "wrong"):
            return gravest(findings)
    unsettled = f"Too many entries of {leaf.name} are at a kink or lost in rounding to settle all."
    return gravest([*findings, Finding("inconclusive", np.inf, None, unsettled)])


def _scales(x: np.ndarray) -> np.ndarray:
    """The power of two just below each |x|, or 1 where x offers no scale."""
    usable = np.isfinite(x) & (np.abs(x) > 1e-290)
    return np.where(usable, np.ldexp(0.5, np.frexp(np.where(usable, x, 1))[1]), 1)


def _sample(leaf: Leaf, entries: np.ndarray, direction: np.ndarray, steps: np.ndarray) -> Samples:
    x = leaf.point[entries]
    magnitude = np.abs(np.where(np.isfinite(x), x, 0))
    steps = steps[steps >= 16 * np.max(np.spacing(magnitude) / np.abs(direction))]
    results = np.empty((len(steps), 2, 2))
    for k, step in enumerate(steps):
        for side, sign in enumerate((1, -1)):
            moved = leaf.point.copy()
            moved[entries] = x + sign * step * direction
            results[k, side] = leaf.change(moved)
    return Samples(steps, results[:, 0, 0], results[:, 1, 0], results[:, :, 1].max(axis=1))


def _at_entry(leaf: Leaf, i: int) -> Finding:
    # f may vary on the scale of the entry, as log does, or on the scale of 1, as sin does.
    scale, entries = _scales(leaf.point[i]), np.array([i])
    scale = 4.0 ** np.floor(np.log2(scale) / 2)
    steps = np.union1d(scale * RELATIVE_STEPS, RELATIVE_STEPS)[::-1]
    analytic = float(leaf.analytic[i])
    verdict, slope = judge(_sample(leaf, entries, np.ones(1), steps), analytic, leaf.allowance[i])
    index = tuple(map(int, np.unravel_index(i, leaf.shape)))
    return _finding(verdict, Entry(leaf.name, index, analytic, slope.value), slope.kink)


def _along_directions(leaf: Leaf, entries: np.ndarray, rng: np.random.Generator) -> Finding:
    """Two tries: one moves each entry by its own scale, and one moves small entries as far as 1."""
    scales, findings = _scales(leaf.point[entries]), []
    for reach in (scales, np.maximum(scales, 1)):
        # Unequal weights of few bits: errors cannot cancel by symmetry, and x + h·d stays exact.
        weights = rng.integers(512, 1024, len(entries)) * rng.choice([-1, 1], len(entries)) / 1024
        direction = reach * weights
        with np.errstate(all="ignore"):
            analytic = float(leaf.analytic[entries] @ direction)
        allowance = float(np.linalg.norm(leaf.allowance[entries] * direction))
        samples = _sample(leaf, entries, direction, RELATIVE_STEPS)
        verdict, slope = judge(samples, analytic, allowance)
        findings.append(
            _finding(verdict, Entry(leaf.name, None, analytic, slope.value), slope.kink)
        )
    if findings[0].verdict == "right" and findings[1].verdict == "inconclusive":
        return findings[0]  # The longer reach left f's domain.
    return gravest(findings)


def _finding(verdict: Verdict, entry: Entry, kink: float) -> Finding:
    gap = abs(entry.analytic - entry.numeric)
    both = f"the gradient says {entry.analytic:.9g}, and finite differences say {entry.numeric:.9g}"
    sides = f"{entry.numeric - kink:.6g} on one side and {entry.numeric + kink:.6g} on the other"
    if verdict == "right":
        diagnosis = "The gradient agrees with finite differences."
    elif verdict == "kink":
        diagnosis = f"At {entry} the slope is {sides}. The gradient lies between them."
    elif verdict == "wrong" and kink:
        diagnosis = f"At {entry} the gradient says {entry.analytic:.9g}, but the slope is {sides}."
    elif verdict == "wrong":
        diagnosis = f"At {entry} {both}."
    elif np.isnan(entry.numeric):
        diagnosis = f"The function is not finite on both sides of {entry}. Check further inside."
    else:
        diagnosis = f"At {entry} a jump, or the function's own rounding, hides the slope."
    return Finding(verdict, np.inf if np.isnan(gap) else gap, entry, diagnosis)
