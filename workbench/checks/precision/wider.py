"""A second run in float64, for inputs that are too large for arbitrary precision.

That proves nothing about steps that were in float64 already, or that lose their digits there too, as
log(1 + 1e-20) does. So there is a third run, in which each rounded result is nudged at random. What
rounding can do to the answer, the nudges do too, and their effect can be seen (Parker, 1997).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.dtypes import is_float
from workbench.checks.precision.entries import CHOICES, FLAT, MOVES, SUMS, data_of, kind_of
from workbench.tracing.transforms.witness import Operation, on_host

Places: TypeAlias = np.ndarray | slice
LARGEST, SMALLEST = float(np.finfo(float).max), float(np.finfo(float).smallest_subnormal)
# A nudge is up to this many times a rounding, so that two are seldom alike. Its effect is scaled back.
LOUDER = 4096
_NUDGES = 1 + np.random.default_rng(0).uniform(-LOUDER, LOUDER, 10_007) * 2.0**-53
_EXACT = MOVES | CHOICES | {"astype"}
_MAGNIFYING = SUMS | {"arccos", "arccosh", "einsum", "log", "log10", "log2", "matmul", "power"}


class Reference:
    """A second run. ``method`` says how it was made, as it would follow "compared with"."""

    method: str
    is_estimate = False
    noise = (
        1e-6  # A value of its own that is this far below the first run's error may be a true zero.
    )

    def at(
        self, step: Operation, places: Places, given: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The exact values at these places, and the errors of the first run's, or of those given."""
        raise NotImplementedError


def flat(x: Any, places: Places) -> np.ndarray:
    x = np.asarray(x)
    return x.reshape(-1)[places] if x.flags.c_contiguous else x.flat[places]


def gap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a − b, which is 0 between equal infinities and infinite beside a NaN."""
    difference = np.subtract(a, b, dtype=float)
    if np.isnan(difference.sum()):
        return np.where(a == b, 0, np.where(np.isnan(difference), np.inf, difference))
    return difference


@dataclass
class Wide(Reference):
    values: Mapping[Operation, Any]
    left_its_range: bool
    method = "float64, as the work is too much for mpmath"

    def may_share_a_loss(self) -> bool:
        """Whether float64 may be as wrong as a narrower run. It has nine more digits, so a part must
        have been lost whole. That leaves an exact 0 in a difference or a logarithm, or a 1 in a power.
        """
        rounded: set[Operation] = set()
        for step, value in self.values.items():
            follows_rounding = not rounded.isdisjoint(data := data_of(step))
            if follows_rounding or (data and step.op not in _EXACT):
                rounded.add(step)
            magnifies = step.op in _MAGNIFYING and (
                follows_rounding or kind_of(step) != "entrywise"
            )
            if magnifies and (np.asarray(value) == (step.op == "power")).any():
                return True
        return self.left_its_range

    def at(
        self, step: Operation, places: Places, given: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        exact = flat(self.values[step], places).astype(float, copy=False)
        return exact, gap(flat(on_host(step), places) if given is None else given, exact)


@dataclass
class Nudged(Reference):
    wide: Wide
    values: Mapping[Operation, Any]
    method = "float64 runs whose roundings were nudged, so the digits are an estimate"
    is_estimate = True

    def at(
        self, step: Operation, places: Places, given: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        base, error = self.wide.at(step, places, given)
        nudged = flat(self.values[step], places).astype(float, copy=False)
        doubt = gap(base, nudged) / LOUDER
        exact = base - doubt
        return exact if np.isfinite(doubt.sum()) else np.where(
            np.isinf(doubt), nudged, exact
        ), error + doubt


def widely(steps: Sequence[Operation]) -> Wide:
    values: dict[Operation, Any] = {}
    flags = set[str]()
    for step in steps:
        is_same = all(values[x] is x.value for x in step.operands) and step.op != "result"
        if (
            step.dtype == np.float64
            and is_same
            and isinstance(step.value, np.ndarray | np.generic | float)
        ):
            values[step] = step.value
        else:
            with np.errstate(over="call", under="call", call=lambda kind, _: flags.add(kind)):
                values[step] = _again(step, operands_for(step, values))
    return Wide(values, bool(flags))


def nudged(steps: Sequence[Operation], wide: Wide) -> Nudged:
    values: dict[Operation, Any] = {}
    rng, flags = np.random.default_rng(0), set[str]()
    pool = np.resize(_NUDGES, max(step.size for step in steps) + len(_NUDGES))
    starts = iter(rng.integers(len(_NUDGES), size=sum(len(x.operands) + 1 for x in steps)).tolist())

    def nudges(x: Any) -> np.ndarray:
        return pool[(start := next(starts)) : start + np.size(x)].reshape(np.shape(x))

    for step in steps:
        operands = operands_for(step, values)
        if not (step.primitive and data_of(step)):
            values[step] = wide.values[step]
        elif step.op in _EXACT or not is_float(step.dtype):
            values[step] = _again(step, operands)
        else:
            # A sum or a solve rounds many times within, which is as if its operands had been rounded.
            is_opaque = kind_of(step) != "entrywise" and step.primitive.formula is None
            if (is_opaque or step.op in ("mean", "convolution")) and step.dtype == np.float64:
                for k in range(len(data_of(step))):
                    operands[k] = operands[k] * nudges(operands[k])
            flags.clear()
            with np.errstate(over="call", under="call", call=lambda kind, _: flags.add(kind)):
                found = np.asarray(_again(step, operands))
            is_own = found.flags.owndata and not any(found is x for x in operands)
            found = np.multiply(found, nudges(found), out=found if is_own else None)
            values[step] = _inside_the_range(step, found, operands) if flags else found
    return Nudged(wide, values)


def _inside_the_range(step: Operation, found: np.ndarray, operands: Sequence[Any]) -> np.ndarray:
    """What left float64's range is put at its edge. It then shows in the answer, if it matters there."""
    is_new: Any = True
    if kind_of(step) == "entrywise":
        for x in operands[: len(data_of(step))]:
            is_new = is_new & np.isfinite(x) & (x != 0)
    inside = np.copysign(np.clip(np.abs(found), 4 * LOUDER * SMALLEST, LARGEST / 2), found)
    return np.where(is_new, inside, found)


def operands_for(step: Operation, values: Mapping[Operation, Any]) -> list[Any]:
    """Those of a second run. An index stays the first run's, so that every shape does."""
    is_free = not step.operands or kind_of(step) == "entrywise"
    return [values[x] if is_free or is_float(x.dtype) else on_host(x) for x in step.operands]


def _again(step: Operation, operands: Sequence[Any]) -> Any:
    if step.primitive is None or step.op in FLAT:
        return on_host(step).astype(float) if is_float(step.dtype) else on_host(step)
    if not is_float(step.dtype):
        return decided(step, lambda: step.primitive.value(*operands, **step.options))
    if step.op == "astype":
        return np.asarray(operands[0], float)
    return step.primitive.value(*operands, **step.options)


def decided(step: Operation, anew: Any) -> np.ndarray:
    """The first run's decision, except where that run had no number to decide on."""
    if kind_of(step) != "entrywise":
        return on_host(step)
    stands: Any = True
    for x in step.operands:
        stands = (
            stands & np.isfinite(on_host(x))
            if is_float(x.dtype)
            else stands & (x.primitive is None)
        )
    return np.where(stands, on_host(step), anew())
