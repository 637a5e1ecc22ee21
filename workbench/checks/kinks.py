"""At a kink, entries cannot be judged one at a time.

Where max(x, y) has a tie, each slope alone may be anything from 0 to 1. But moving x and y together
has the slope 1, so the two must sum to 1. A subgradient lies between the one-sided slopes along
every direction, and so some likely directions are tried.

It cuts the other way too. Where three entries tie, no one of them moves their median, yet each has
the slope 1 at points as close as you like. So those points get a say before a gradient is blamed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from workbench.checks.differences import scales_of
from workbench.checks.probing import EVERY_ENTRY_UP_TO, Leaf, along
from workbench.checks.report import Entry, Finding, gravest

CLOSE_POINTS = 24
# A few points do not meet every piece of f, so their range of slopes gets as much room again.
ROOM = 1
# Of each kind: groups of equal entries, and random signs.
DIRECTIONS = 6


def reviewed(
    findings: dict[str, Finding],
    shapes: Sequence[tuple[int, ...]],
    whole: Leaf,
    rng: np.random.Generator,
) -> dict[str, Finding]:
    """The findings, after a look at all arrays together. ``whole`` has their entries in order."""
    starts = np.cumsum([0, *(math.prod(shape) for shape in shapes)])
    findings = dict(findings)
    kinked: dict[int, Entry] = {}
    for (name, finding), shape, start in zip(findings.items(), shapes, starts, strict=False):
        entries = {
            start + np.ravel_multi_index(e.index, shape): e
            for e in finding.entries
            if e.index is not None
        }
        kinked |= {i: e for i, e in entries.items() if e.verdict == "kink"}
        blamed = {i: e for i, e in entries.items() if e.verdict == "wrong"}
        outside = 0.0
        if blamed and all(
            (e.kink or whole.point[i] == 0 or np.sum(whole.point == whole.point[i]) > 1)
            and (outside := max(outside, _outside(whole, np.array([i]), np.ones(1), e, rng)))
            <= ROOM
            for i, e in blamed.items()
        ):
            settled = outside == 0 and math.prod(shape) <= EVERY_ENTRY_UP_TO
            findings[name] = _acquitted(finding, settled=settled)
            kinked |= blamed
        # Three equal entries can hide a kink from each one of them.
        kinked |= {
            i: e
            for i, e in entries.items()
            if e.analytic == 0 and np.sum(whole.point == whole.point[i]) > 2
        }

    if not kinked or gravest(findings.values()).verdict == "wrong":
        return findings
    for moved, direction in _directions(whole, kinked, rng):
        # Tied entries have equal slopes, whose roundings add up instead of cancelling.
        forgiving = replace(whole, allowance=whole.allowance * np.sqrt(len(moved)))
        entry = along(forgiving, moved, direction).entries[0]
        if entry.verdict == "wrong" and _outside(whole, moved, direction, entry, rng) > ROOM:
            named = [kinked[i] for i in moved if i in kinked]
            owner = named[0].argument
            findings[owner] = gravest([findings[owner], _no_subgradient(entry, named, direction)])
            break
    return findings


def _directions(
    whole: Leaf, kinked: dict[int, Entry], rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Entries to move together, and how far each."""
    at = np.array(list(kinked))
    # From the middle of each entry's range towards the gradient is the likeliest way out.
    offsets = np.array([e.analytic - e.numeric for e in kinked.values()])
    offsets = np.round(1024 * offsets / (np.abs(offsets).max() or 1)) / 1024
    ties = [np.flatnonzero(whole.point == x) for x in np.unique(whole.point[at])[:DIRECTIONS]]
    tries = [(tie, np.ones(len(tie))) for tie in ties]
    tries += [(at, np.ones(len(at))), (at, np.sign(offsets)), (at, offsets)]
    tries += [(at, rng.choice([-1.0, 1.0], len(at))) for _ in range(DIRECTIONS)]
    for moved, direction in tries:
        if np.count_nonzero(direction) > 1:
            yield moved[direction != 0], direction[direction != 0]


def _outside(
    whole: Leaf, moved: np.ndarray, direction: np.ndarray, entry: Entry, rng: np.random.Generator
) -> float:
    """How far the claimed slope is outside the range of those at very close points, in its widths.

    It is infinite if those reach no further than the two one-sided slopes.
    """
    scales, radius = scales_of(whole.point), 2.0 ** np.round(0.4 * np.log2(whole.resolution))
    step = np.zeros_like(whole.point)
    step[moved] = direction * (size := radius**1.3 * scales[moved].max())
    low, high = entry.numeric - entry.kink, entry.numeric + entry.kink
    slopes, rounding = [low, high], 0.0
    # Of n equal entries, each is the median at only one close point in n.
    tied = np.sum(whole.point == whole.point[moved[0]])
    for _ in range(max(CLOSE_POINTS, 12 * tied) if tied <= 32 else CLOSE_POINTS):
        close = whole.point + radius * scales * rng.normal(size=len(scales))
        (before, lost), (after, _) = whole.change(close), whole.change(close + step)
        if np.isfinite(after - before):
            slopes.append((after - before) / size)
            rounding = max(rounding, lost / size)
    # Curvature alone spreads the slopes by about the radius, times their size further out.
    further = abs(whole.change(whole.point + step / radius**1.3 / 16)[0]) * 16 / scales[moved].max()
    spread = np.ptp(slopes)
    beyond = spread - (high - low)
    blur = 10 * rounding + entry.tolerance + 100 * radius * np.fmax(further, np.abs(slopes).max())
    gap = np.max([min(slopes) - entry.analytic, entry.analytic - max(slopes)]) - blur
    return float(max(gap, 0) / spread) if beyond > blur and np.isfinite(gap) else np.inf


def _acquitted(finding: Finding, *, settled: bool) -> Finding:
    entries = tuple(
        replace(e, verdict="kink") if e.verdict == "wrong" else e for e in finding.entries
    )
    words = f"Several kinks meet at {finding.worst}, and the gradient fits the slopes around them."
    if settled and all(e.verdict != "inconclusive" for e in entries):
        return replace(finding, verdict="kink", diagnosis=words, entries=entries)
    words = f"Several kinks meet at {finding.worst}, too many to settle. Check at a nearby random point."
    return replace(finding, verdict="inconclusive", diagnosis=words, entries=entries)


def _no_subgradient(entry: Entry, named: Sequence[Entry], direction: np.ndarray) -> Finding:
    names = ", ".join(map(str, named[:3])) + (", …" if len(direction) > len(named[:3]) else "")
    steps = ", ".join(f"{d:.3g}" for d in direction[:3]) + (", …" if len(direction) > 3 else "")
    entry = replace(entry, argument=named[0].argument, direction=f"({names}) along ({steps})")
    low, high = entry.numeric - entry.kink, entry.numeric + entry.kink
    truth = f"between {low:.6g} and {high:.6g}" if entry.kink else f"{entry.numeric:.6g}"
    words = (
        f"The gradient is no subgradient at this kink, though each entry alone could be. Moving "
        f"{entry}, it gives the slope {entry.analytic:.6g}, but the slope is {truth}."
    )
    return Finding("wrong", words, entry, entry.error, entries=(entry,))
