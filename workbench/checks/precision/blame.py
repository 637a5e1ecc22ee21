"""Walk back from one bad entry, always to the operand that its error came from.

A NaN or an infinity is blamed on the first step of that walk to make one. Lost digits are blamed on
the line that magnifies its operands' error most, with all the turns of a loop counted together.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from workbench.arrays.dtypes import is_float
from workbench.checks.precision.digits import floor_of, relative
from workbench.checks.precision.entries import CHOICES, SUMS, data_of, kind_of, ops, sources_of_one
from workbench.checks.precision.wider import Reference, flat
from workbench.tracing.transforms.witness import Operation, on_host

Cause: TypeAlias = Literal["cancellation", "absorption", "overflow", "underflow", "invalid"]
_CANCELLING = SUMS | {"matmul", "einsum", "convolution"}
SOLVING = ops("cholesky cofactors det eigh inv lstsq pinv qr slogdet solve svd")
# An infinity from one of these is a pole, and no overflow.
_POLES = ops(
    """arctanh erfcinv erfinv log log10 log1p log2 logit ndtri psi slogdet xlog1py xlogy rel_entr
    kl_div entr"""
)


class Entry(NamedTuple):
    """One number of one step."""

    step: Operation
    place: int

    @property
    def value(self) -> float:
        return float(flat(on_host(self.step), np.array([self.place]))[0])

    def reads(self) -> list[tuple[Operation, np.ndarray]]:
        """The operands that it is made from, with their places. A branch not taken is left out."""
        pairs = list(zip(data_of(self.step), sources_of_one(self.step, self.place), strict=True))
        if self.step.op == "where":
            del pairs[2 if flat(on_host(pairs[0][0]), pairs[0][1])[0] else 1]
        return [(x, places) for x, places in pairs if len(places)]


@dataclass(frozen=True)
class Fault:
    entry: Entry
    cause: Cause
    path: dict[Operation, float]  # The steps of the walk, with the error that each hands on.
    earlier: "Fault | None" = None  # What spoiled the operand of a step that is not finite.
    later: Entry | None = None  # The step that an underflow then left with no finite answer.


def origin(entry: Entry, reference: Reference, rounding: float) -> Fault:
    """Where an entry stopped being finite. That may be an argument or a constant."""
    walk = [entry]
    while (source := _non_finite_source(walk[-1], reference)) is not None:
        walk.append(source)
    path = {x.step: 1.0 for x in walk}
    # An infinity may be given on purpose, as a mask. The fault is then in what makes a NaN of it.
    nans = [x for x in walk if math.isnan(x.value)]
    first = nans[-1] if nans and _is_given(walk[-1]) else walk[-1]
    operands = [flat(on_host(x), places).astype(float) for x, places in first.reads()]
    is_zero = first.step.op in ("divide", "power", "reciprocal") and any(0 in x for x in operands)
    is_overflow = math.isinf(first.value) and first.step.op not in _POLES and not is_zero
    if is_overflow or _overflows_within(first, operands):
        return Fault(first, "overflow", path)
    source, error = _erring_source(first, reference)
    if source is None or not error or not (error > 0.5 or _is_finite(first, reference)):
        return Fault(first, "invalid", path)
    earlier = magnifier(source, reference, rounding)
    if earlier.cause in ("underflow", "overflow"):  # That step was the first to leave the range.
        return replace(earlier, path=path | earlier.path, later=first)
    return Fault(first, "invalid", path | earlier.path, earlier)


def _is_given(entry: Entry) -> bool:
    return not data_of(entry.step)


def _is_finite(entry: Entry, reference: Reference) -> bool:
    return bool(np.isfinite(reference.at(entry.step, np.array([entry.place]))[0][0]))


def _overflows_within(entry: Entry, operands: list[np.ndarray]) -> bool:
    """A sum can meet ∞ − ∞ on its way, and a Python number may not fit the dtype that it meets."""
    if not all(np.isfinite(x).all() for x in operands) or not is_float(entry.step.dtype):
        return False
    largest = float(ml_dtypes.finfo(entry.step.dtype).max)
    return entry.step.op in _CANCELLING or any((np.abs(x) > largest).any() for x in operands)


def _non_finite_source(entry: Entry, reference: Reference) -> Entry | None:
    found = []
    for x, places in entry.reads():
        values = flat(on_host(x), places).astype(float)
        if len(bad := places[~np.isfinite(values)]):
            is_nan, is_wrong = np.isnan(values[~np.isfinite(values)]), reference.at(x, bad)[1] != 0
            k = int(np.argmax(2 * is_nan + is_wrong))
            found.append((bool(is_nan[k]), bool(is_wrong[k]), -x.number, Entry(x, int(bad[k]))))
    return max(found, key=lambda each: each[:3])[3] if found else None


def magnifier(entry: Entry, reference: Reference, rounding: float) -> Fault:
    """The step that did most to the error of a finite entry. ``rounding`` is the error of no harm."""
    error = float(relative(*reference.at(entry.step, np.array([entry.place])))[0])
    path: dict[Operation, float] = {}
    totals: Counter[object] = Counter()
    entries = []
    while True:
        source, before = _erring_source(entry, reference)
        # An error that a later step has damped counts for no more than is left of it.
        path[entry.step], before = error, min(before, error)
        gain = math.log10(max(error, rounding) / max(before, rounding))
        entries.append((gain, entry))
        totals[entry.step.line, entry.step.op] += gain  # type: ignore[assignment]
        if source is None or before <= rounding:
            break
        entry, error = source, before
    ((key, _),) = totals.most_common(1)
    _, worst = max(
        (pair for pair in entries if (pair[1].step.line, pair[1].step.op) == key),
        key=lambda pair: pair[0],
    )
    if not math.isfinite(worst.value):
        return replace(fault := origin(worst, reference, rounding), path=path | fault.path)
    return Fault(worst, _cause(worst, reference), path)


def _erring_source(entry: Entry, reference: Reference) -> tuple[Entry | None, float]:
    """The operand's entry that brings in most error, and that operand's own relative error."""
    step, reads, found = entry.step, entry.reads(), []
    pairs = [tuple(map(np.abs, reference.at(x, places))) for x, places in reads]
    adds = step.op in SUMS or step.op in CHOICES or step.op in ("logaddexp", "hypot")
    for k, ((x, places), (size, error)) in enumerate(zip(reads, pairs, strict=True)):
        if kind_of(step) == "matmul":
            size, error = (
                size * pairs[1 - k][0],
                np.where(pairs[1 - k][0], error * pairs[1 - k][0], 0),
            )
        if not error.any():
            continue
        share = float(
            relative(size[np.isfinite(size)].sum(keepdims=True), error.sum(keepdims=True))[0]
        )
        # A decision that went the wrong way outweighs any rounding.
        weight = math.inf if not is_float(x.dtype) else float(error.sum()) if adds else share
        found.append((weight, share, Entry(x, int(places[error.argmax()]))))
    _, share, source = max(found, key=lambda each: each[0], default=(0, 0.0, None))
    return source, share


def _cause(entry: Entry, reference: Reference) -> Cause:
    step = entry.step
    size = abs(float(reference.at(step, np.array([entry.place]))[0][0]))
    sizes = [np.abs(reference.at(x, places)[0]) for x, places in entry.reads()]
    if step.op in _CANCELLING:
        is_product = kind_of(step) == "matmul"
        terms = (sizes[0] * sizes[1]).sum() if is_product else sum(x.sum() for x in sizes)
        count = len(sizes[0]) if step.op == "mean" else 1
        if 4 * size * count < terms or step.op in ("einsum", "convolution"):
            return "cancellation"
    if not is_float(step.dtype):
        return "absorption"
    floor = floor_of(step.dtype)
    # A constant such as 1e-8 vanishes in float16, and the squares inside a norm may.
    is_tiny = any(type(x.value) is float and 0 < abs(x.value) < floor for x in step.operands)
    is_spoiled = _erring_source(entry, reference)[1] > 0 and step.op in _POLES
    if (
        (size < floor and not is_spoiled)
        or is_tiny
        or (step.op == "norm" and size < 4 * floor**0.5)
    ):
        return "underflow"
    return "cancellation" if step.op in SOLVING else "absorption"
