"""Choose where to look in one array: at every entry if it is small, or else along random directions.

A slope along a random direction is a weighted sum of all the entries, so one wrong entry spoils it.
Halving the set of entries that move then finds the culprit in a logarithmic number of tries. An
array is called wrong only once a single entry, checked alone, is wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from workbench.checks.differences import RELATIVE_STEPS, Samples, Slope, scales_of
from workbench.checks.report import Entry, Finding, gravest
from workbench.checks.rounding import stair
from workbench.checks.verdicts import Claim, judge

EVERY_ENTRY_UP_TO = 64
FEW = 4  # The search in a large array ends at one more wrong entry than this.
SAMPLED = 8  # Entries of a large, wrong array that are checked alone, to look for a pattern.


@dataclass(frozen=True)
class Leaf:
    """One array under check. All three arrays are flat, and in float64."""

    name: str
    shape: tuple[int, ...]
    point: np.ndarray
    analytic: np.ndarray
    allowance: np.ndarray  # The rounding that the analytic gradient is forgiven.
    # Times √curvature, the rounding of the terms that cancel in the gradient at a minimum.
    cancelling: float
    resolution: float  # That of the dtype in which f gets the point.
    negligible: float  # A slope that counts as none, beside the steepest of any array.
    # Takes another point, and gives how much f differs there and the rounding in that difference.
    change: Callable[[np.ndarray], tuple[float, float]]


def probe(leaf: Leaf, rng: np.random.Generator) -> Finding:
    """The verdict on one array."""
    size = leaf.point.size
    if size <= EVERY_ENTRY_UP_TO:
        return gravest(at_entry(leaf, i) for i in range(size))
    findings: list[Finding] = []
    # Kinks are mostly at 0. With those entries last, they cannot use up the search for the others.
    suspects, wrong = [np.argsort(leaf.point == 0, stable=True)], 0
    for _ in range(int(np.clip(5e6 // size, 6, 200))):
        entries = suspects.pop()
        if len(entries) == 1:
            found = at_entry(leaf, entries[0])
        else:
            found, culprit = _along_directions(leaf, entries, rng)
            if culprit is not None and (alone := at_entry(leaf, culprit)).verdict == "wrong":
                found = alone
                suspects.append(entries[entries != culprit])
            elif found.verdict != "right":
                suspects += np.array_split(entries, 2)[::-1]
                doubt = found
                continue
        findings.append(found)
        if found.verdict == "wrong" and (wrong := wrong + 1) == 1:
            others = np.setdiff1d(rng.integers(size, size=SAMPLED), _flat(leaf, found))
            findings += [at_entry(leaf, i, near=found) for i in others]
            suspects = [rest for part in suspects if len(rest := part[~np.isin(part, others)])]
            wrong = sum(f.verdict == "wrong" for f in findings)
        if not suspects or wrong > FEW:
            break
    if not suspects:
        return gravest(findings)
    if wrong:
        return replace(gravest(findings), detectable=np.inf)
    words = (
        f"Too many entries of {leaf.name} are at a kink or a jump, or lost in rounding, to settle "
        "them all. Check at a nearby random point."
    )
    return gravest([*findings, Finding("inconclusive", words, doubt.worst, doubt.max_error)])


def _flat(leaf: Leaf, finding: Finding) -> int:
    return int(np.ravel_multi_index(finding.entries[0].index or (), leaf.shape))


def _line(
    leaf: Leaf, entries: np.ndarray, direction: np.ndarray
) -> Callable[[float], tuple[float, float]]:
    """`Leaf.change`, for a step along this direction."""
    everywhere = np.zeros_like(leaf.point)
    everywhere[entries] = direction
    return lambda step: leaf.change(leaf.point + step * everywhere)


def _sample(leaf: Leaf, entries: np.ndarray, direction: np.ndarray, steps: np.ndarray) -> Samples:
    x = leaf.point[entries]
    spacing = leaf.resolution * np.where(x == 0, 0, scales := scales_of(x))
    steps = steps[steps >= (16 if len(x) > 1 else 2) * np.max(spacing / np.abs(direction))]
    change = _line(leaf, entries, direction)
    results = np.array([[change(step), change(-step)] for step in steps]).reshape(-1, 2, 2)
    scale = float(np.max(scales / np.abs(direction)))
    return Samples(steps, results[:, 0, 0], results[:, 1, 0], results[:, :, 1].max(axis=1), scale)


def _steps(x: np.ndarray) -> np.ndarray:
    """f may vary on the scale of its argument, as log does, or on the scale of 1, as sin does."""
    scale = 4.0 ** np.floor(np.log2(scales_of(x).max()) / 2)
    return np.union1d(scale * RELATIVE_STEPS, RELATIVE_STEPS)[::-1]


def at_entry(leaf: Leaf, i: int, near: Finding | None = None) -> Finding:
    """Check one entry. ``near`` is another, whose best steps may save a long sweep."""
    steps = _steps(leaf.point[i])
    if near is not None and leaf.point.size > 100_000:
        steps = steps[1:8]
    index = tuple(map(int, np.unravel_index(i, leaf.shape)))
    return _finding(leaf, index, np.array([i]), np.ones(1), steps)[0]


def along(
    leaf: Leaf, entries: np.ndarray, direction: np.ndarray, steps: np.ndarray | None = None
) -> Finding:
    """Check the slope that comes of moving these entries together."""
    if steps is None:
        steps = _steps(leaf.point[entries])
    return _finding(leaf, None, entries, direction, steps)[0]


def _along_directions(
    leaf: Leaf, entries: np.ndarray, rng: np.random.Generator
) -> tuple[Finding, int | None]:
    """Two tries: one moves each entry by its own scale, and one moves small entries as far as 1.

    If a try finds a wrong slope, the entry that is most likely at fault comes back too.
    """
    if not (finite := np.isfinite(leaf.analytic[entries])).all():
        return Finding("inconclusive", "The gradient is not finite."), entries[~finite][0]
    scales, findings = scales_of(leaf.point[entries]), []
    for reach in (scales, np.maximum(scales, 1)):
        # Unequal weights of few bits: errors cannot cancel by symmetry, and x + h·d stays exact.
        top = 1024 if leaf.resolution < 1e-10 else 16
        weights = (
            rng.integers(top // 2, top, len(entries)) * rng.choice([-1, 1], len(entries)) / top
        )
        direction = reach * weights
        finding, slope = _finding(leaf, None, entries, direction, RELATIVE_STEPS)
        if finding.verdict == "wrong":
            return finding, _narrow_down(leaf, entries, direction, slope.step)
        findings.append(replace(finding, detectable=finding.detectable / np.abs(direction).min()))
    if findings[0].verdict == "right" and findings[1].verdict == "inconclusive":
        return findings[0], None  # The longer reach left f's domain.
    return replace(gravest(findings), detectable=min(f.detectable for f in findings)), None


def _narrow_down(leaf: Leaf, entries: np.ndarray, direction: np.ndarray, step: float) -> int:
    """Follow the half that holds more of the gap. Gaps add up, so only one half needs measuring."""

    def gap(part: slice) -> float:
        slopes = _sample(leaf, entries[part], direction[part], np.array([step])).central
        return float(leaf.analytic[entries[part]] @ direction[part] - slopes.sum())

    total = gap(slice(None))
    while len(entries) > 1:
        first = gap(half := slice(len(entries) // 2))
        if abs(first) < abs(total - first):
            half, first = slice(half.stop, None), total - first
        entries, direction, total = entries[half], direction[half], first
    return int(entries[0])


def _finding(
    leaf: Leaf,
    index: tuple[int, ...] | None,
    entries: np.ndarray,
    direction: np.ndarray,
    steps: np.ndarray,
) -> tuple[Finding, Slope]:
    samples = _sample(leaf, entries, direction, steps)
    analytic = float(leaf.analytic[entries] @ direction)
    allowance = float(np.hypot.reduce(leaf.allowance[entries] * np.abs(direction)))
    claim = Claim(analytic, allowance, leaf.cancelling, leaf.negligible)
    verdict, slope, tolerance = judge(samples, claim)
    if verdict in ("wrong", "inconclusive"):
        change = _line(leaf, entries, direction)
        if height := stair(lambda step: change(step)[0], samples, leaf.resolution):
            coarser = replace(samples, rounding=np.maximum(samples.rounding, height))
            verdict, slope, tolerance = judge(coarser, claim)
    curve = np.column_stack([samples.steps, np.abs(samples.central - analytic)])
    entry = Entry(leaf.name, index, analytic, slope.value, verdict, tolerance, slope.kink, curve)
    low, high = slope.value - slope.kink, slope.value + slope.kink
    sides = f"{low:.6g} on one side and {high:.6g} on the other"
    if verdict == "right":
        words = "The gradient agrees with finite differences."
    elif verdict == "kink":
        words = f"At {entry} the slope is {sides}. The gradient lies between them."
    elif verdict == "wrong":
        # As many digits as it takes to show the gap.
        digits = int(np.clip(3 - np.log10(entry.error / (abs(slope.value) or 1e-300)), 6, 15))
        truth = (
            f"the slope is {sides}"
            if slope.kink
            else f"finite differences say {slope.value:.{digits}g}"
        )
        words = f"At {entry} the gradient says {analytic:.{digits}g}, but {truth}."
    elif np.isnan(slope.value):
        words = f"The function fails or is not finite on one side of {entry}. Check further inside."
    else:
        words = f"At {entry} a jump, or the function's own rounding, hides the slope."
    # An error must be larger than the tolerance plus the gap that is already there.
    detectable = 2 * (tolerance + slope.kink)
    return Finding(verdict, words, entry, entry.error, detectable, (entry,)), slope
