"""How many digits of an array are right.

Each entry is held to its own size, since a probability of 1e-9 that comes out as 0 is wrong. But among
the thousands of sums in a matrix product, some land near zero by chance, and no formula could save their
digits. Chance has a signature: about one entry in ten loses one digit, and one in a hundred two. Errors
that keep to it, in a step whose results have both signs, are held to the size of the whole array.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np

from workbench.checks.precision.wider import Reference
from workbench.tracing.transforms.witness import Operation

# The digits that count as accurate: half of a half type's, and all but three or four of the others'.
ENOUGH = {"bfloat16": 1.2, "float16": 1.6, "float32": 4.2, "float64": 12.0}
BLOCK = 10_000  # Entries that are measured at once, so that they stay in the cache.


def possible_in(dtype: np.dtype) -> float:
    """The digits that are right after one rounding.

    >>> round(possible_in(np.dtype("float32")), 1)
    7.2
    """
    return -math.log10(float(ml_dtypes.finfo(dtype).eps) / 2)


def digits_of(error: float, possible: float) -> float:
    return possible if error == 0 else min(max(0.0, -math.log10(error)), possible)


def relative(exact: np.ndarray, error: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Errors over sizes, where 1 means that no digit is right. A size counts as at least the floor."""
    return np.minimum(_ratios(np.abs(error), np.maximum(np.abs(exact), floor)), 1)


class Worst(NamedTuple):
    error: float = 0.0
    place: int = 0


@dataclass(frozen=True)
class Errors:
    """Those of one array."""

    own: Worst  # With each entry held to its own size,
    overall: Worst  # and to at least the typical size of the entries around it.
    beyond_chance: float  # The worst, once each is allowed for its rank.
    doubtful: np.ndarray  # The places of those that are over the tolerance.
    count: int  # How many of them are no true zeros.
    typical: float  # The root of the mean square,
    spread: float  # and that of the errors.


def measured(
    step: Operation, reference: Reference, floor: float, tolerance: float, noise: float = 0
) -> Errors:
    """An entry of at most ``noise`` times the errors is a true zero, with no digits to lose."""
    own = overall = Worst()
    lengths, over, places = [], [np.empty(0)], [np.empty(0, int)]
    for start, exact, error in _blocks(step, reference):
        size, error = np.abs(exact), np.abs(error, out=error)
        lengths.append((length := _length(size), _length(error)))
        errors = _ratios(error, np.maximum(size, floor))
        # Much hardware flushes a number below the normal range to 0. Only float16 needs those.
        if size[errors.argmax()] < floor < 1e-30:
            errors[(size < floor) & (error < floor)] = 0
        if (worst := _worst_of(errors, start)).error > overall.error:
            beside = np.fmin(errors, error * (len(size) ** 0.5 / max(length, 1e-300)))
            overall = max(overall, _worst_of(beside, start), key=lambda x: x.error)
        own = max(own, worst, key=lambda x: x.error)
        if worst.error > tolerance:
            at = np.flatnonzero(errors > tolerance)
            places.append(start + at)
            over.append(errors[at][~(size[at] <= noise * _length(error[at]) / len(at) ** 0.5)])
    count, ranked = max(step.size, 1), np.sort(np.minimum(np.concatenate(over), 1))[::-1]
    ranks = np.arange(1.0, len(ranked) + 1)
    # The worst few vary most from one input to the next, so they are allowed a little more.
    beyond_chance = float((ranked * ranks * ranks / (ranks + 4)).max(initial=0)) / count
    typical, spread = (math.hypot(*(x[k] for x in lengths)) / count**0.5 for k in (0, 1))
    return Errors(own, overall, beyond_chance, np.concatenate(places), len(ranked), typical, spread)


def _worst_of(errors: np.ndarray, start: int) -> Worst:
    return Worst(min(float(errors[k := int(errors.argmax())]), 1), start + k)


def _ratios(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    found = errors / sizes
    return np.where(errors == 0, 0, np.fmin(found, 1)) if np.isnan(found.max(initial=0)) else found


def _blocks(step: Operation, reference: Reference) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    ends = np.linspace(0, step.size, 1 - (-step.size // BLOCK), dtype=int).tolist()
    for start, stop in itertools.pairwise(ends):
        yield start, *reference.at(step, slice(start, stop))


def _length(x: np.ndarray) -> float:
    if 1e-150 < (length := math.sqrt(x @ x)) < 1e150:
        return length
    x = x[np.isfinite(x)]
    largest = float(np.abs(x).max(initial=0))
    return largest and largest * float(np.linalg.norm(x / largest))


def keeps_to_chance(
    step: Operation, errors: Errors, reference: Reference, tolerance: float
) -> bool:
    """Whether the worst errors are as few and as small as the usual one foretells.

    Those of x − sin x are not: there one entry in a thousand loses six digits.
    """
    if not errors.beyond_chance:
        return True
    sample = relative(*reference.at(step, np.arange(0, step.size, 1 + step.size // 2000)))
    usual = max(
        float(np.median(sample[sample > 0])) if sample.any() else 0, errors.spread / errors.typical
    )
    expected = step.size * usual / tolerance
    return errors.beyond_chance <= 400 * usual and errors.count <= 6 + 4 * expected


def has_both_signs(step: Operation, reference: Reference) -> bool:
    below = above = False
    for _, exact, _ in _blocks(step, reference):
        below, above = below or bool((exact < 0).any()), above or bool((exact > 0).any())
        if below and above:
            return True
    return False


def floor_of(dtype: np.dtype) -> float:
    """Below this size a dtype holds fewer digits, so no formula could give more."""
    return float(ml_dtypes.finfo(dtype).smallest_normal)
