"""From a witnessed run to a verdict, with the cheapest second run that can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from workbench.arrays.dtypes import is_float
from workbench.checks.precision.blame import Entry, Fault, magnifier, origin
from workbench.checks.precision.digits import (
    Errors,
    digits_of,
    floor_of,
    has_both_signs,
    keeps_to_chance,
    measured,
    relative,
)
from workbench.checks.precision.entries import data_of, kind_of, narrowed, ops
from workbench.checks.precision.exact import exactly
from workbench.checks.precision.wider import Places, Reference, flat, nudged, widely
from workbench.tracing.transforms.witness import Operation, Testimony, needed_for, on_host

Verdict: TypeAlias = Literal["accurate", "inaccurate", "not finite", "inconclusive"]
SAMPLES = (16, 1)  # The doubtful entries to settle with mpmath: these many, or else these.
_PRODUCTS = ops("cumprod det divide einsum matmul multiply power prod share square")


@dataclass(frozen=True)
class Judgment:
    """That of the worst entry of all results."""

    verdict: Verdict
    error: float
    reference: Reference
    entry: Entry | None = None
    fault: Fault | None = None
    doubtful: Any = ()  # The places in its array that are over the tolerance.
    excused: float = (
        0.0  # The worst error that was put down to chance, beside its entry's own size.
    )
    exact: float | None = (
        None  # The entry's value, if it is known better than the reference has it.
    )


@dataclass(frozen=True)
class Standard:
    """What a result is held to: the digits that its dtype has, and those that it must keep."""

    possible: float
    needed: float

    @property
    def rounding(self) -> float:
        return 10**-self.possible

    @property
    def tolerance(self) -> float:
        return 10**-self.needed

    def digits(self, judgment: Judgment) -> float:
        return digits_of(judgment.error, self.possible)


@np.errstate(all="ignore")
def judged(run: Testimony, standard: Standard) -> Judgment:
    if exact := exactly(run.steps, [*run.values, *run.gradients]):
        return _against(exact, run, standard)
    wide = widely(run.steps)
    is_narrow = any(x.primitive and is_float(x.dtype) and x.dtype != float for x in run.steps)
    first = _against(wide, run, standard) if is_narrow else None
    if first:
        is_explained = first.fault and (first.fault.cause != "invalid" or first.fault.earlier)
        is_mixed = any(x.primitive and x.dtype == float and x.size > 1 for x in run.steps)
        if is_explained or not (is_mixed or wide.may_share_a_loss()):
            return first
    second = _against(nudged(run.steps, wide), run, standard)
    if second.verdict != "inaccurate":
        return first if first and first.verdict == second.verdict == "accurate" else second
    return _settled(second, first, standard)


def _settled(doubt: Judgment, wide: Judgment | None, standard: Standard) -> Judgment:
    """A nudge also moves a result that was not rounded at all. So look at a few entries exactly."""
    assert doubt.entry
    result, floor = doubt.entry.step, floor_of(doubt.entry.step.dtype)
    feared = relative(*doubt.reference.at(result, doubt.doubtful), floor)
    worst = doubt.doubtful[feared >= feared.max() / 10]
    others = np.random.default_rng(0).choice(worst, SAMPLES[0])
    for count in SAMPLES:
        places = np.array([doubt.entry.place, *others[: count - 1]])
        small = narrowed(result, places, 10_000)
        if small and (exact := exactly(needed_for([small]), [small])):
            values, errors = exact.at(small, slice(None))
            errors = relative(values, errors, floor)
            reference = replace(doubt.reference)  # type: ignore[type-var]
            reference.method = f"float64, and {exact.method} for the entries in doubt"
            # An entry may be among those in doubt only because it is near zero by chance.
            if errors[k := int(errors.argmax())] <= max(standard.tolerance, feared.max() / 1000):
                error = wide.error if wide else _apart_from(doubt, standard)
                return Judgment("accurate", error, reference)
            entry = Entry(result, int(places[k]))
            fault = magnifier(entry, reference, standard.rounding)
            return Judgment(
                "inaccurate", float(errors[k]), reference, entry, fault, exact=values[k]
            )
    return replace(doubt, verdict="inconclusive") if wide or doubt.entry.value == 0 else doubt


def _apart_from(doubt: Judgment, standard: Standard) -> float:
    """The worst error among the entries that were in no doubt."""
    assert doubt.entry
    step = doubt.entry.step
    typical = measured(
        step, doubt.reference, floor := floor_of(step.dtype), standard.tolerance
    ).typical
    errors = relative(*doubt.reference.at(step, slice(None)), max(floor, typical))
    return float(errors[errors <= standard.tolerance].max(initial=0))


def _against(reference: Reference, run: Testimony, standard: Standard) -> Judgment:
    """A fault in a value comes before any in the gradient, which it may have caused."""
    found = [Judgment("accurate", 0.0, reference)]
    for results in (run.values, run.gradients):
        for result in results:
            if unbounded := _not_finite(result, reference, standard):
                return unbounded
        found += _all_of(results, reference, standard)
    faulty = [x for x in found if x.verdict != "accurate"]
    of_values = [x for x in faulty if x.entry and x.entry.step in run.values]
    worst = max(of_values or faulty or found, key=lambda x: x.error)
    return replace(worst, excused=max(x.excused for x in found))


def _not_finite(result: Operation, reference: Reference, standard: Standard) -> Judgment | None:
    """An infinity that was given, as a mask is, may be handed on."""
    values = on_host(result)
    if np.isfinite(values).all():
        return None
    places = np.flatnonzero(~np.isfinite(values))
    is_wrong = reference.at(result, places)[1] != 0
    for place in places[is_wrong][:1] if is_wrong.any() else np.unique(places[[0, -1]]):
        fault = origin(entry := Entry(result, int(place)), reference, standard.rounding)
        if (
            math.isnan(entry.value)
            or is_wrong.any()
            or data_of(fault.entry.step)
            or fault.entry.step.options
        ):
            return Judgment("not finite", 1.0, reference, entry, fault)
    return None


def _all_of(
    results: Sequence[Operation], reference: Reference, standard: Standard
) -> list[Judgment]:
    each = [
        measured(x, reference, floor_of(x.dtype), standard.tolerance, reference.noise)
        for x in results
    ]
    largest = max((errors.typical for errors in each), default=0)
    pairs = zip(results, each, strict=True)
    return [
        _vanished(x, errors, reference, standard) or _one(x, errors, largest, reference, standard)
        for x, errors in pairs
    ]


def _vanished(
    result: Operation, errors: Errors, reference: Reference, standard: Standard
) -> Judgment | None:
    """A number that is too small for its dtype is no loss. But a product that leaves no others is."""
    if (
        0 < errors.typical < floor_of(result.dtype)
        and errors.spread > standard.tolerance * errors.typical
    ):
        error, place = measured(result, reference, 0, standard.tolerance).overall
        fault = magnifier(entry := Entry(result, place), reference, standard.rounding)
        if fault.cause == "underflow" and fault.entry.step.op in _PRODUCTS:
            return Judgment("inaccurate", error, reference, entry, fault, np.array([place]))
    return None


def _one(
    result: Operation, errors: Errors, largest: float, reference: Reference, standard: Standard
) -> Judgment:
    """``largest`` is the typical size of the largest of its fellow results."""
    tolerance, (error, place) = standard.tolerance, errors.own
    entry, floor = Entry(result, place), floor_of(result.dtype)
    if error <= min(tolerance, 10 * standard.rounding):
        return Judgment("accurate", error, reference, entry)
    # Where even the large entries are wrong, the worst small one may have a story of its own.
    telling = Entry(result, errors.overall.place) if errors.overall.error > tolerance else entry
    fault = magnifier(telling, reference, standard.rounding)
    step, noise = fault.entry.step, reference.noise
    # An estimate cannot tell a sum's noise from 0.
    if reference.is_estimate and kind_of(step) != "entrywise" and error > tolerance:
        errors = measured(result, reference, floor, tolerance, noise := 100)
    # An array that is all zeros by rights, as the gradient of a bias before a norm is, has no size.
    if errors.typical <= noise * errors.spread and errors.typical < largest:
        errors = measured(result, reference, max(largest, floor), tolerance)
    is_close = max(errors.overall.error, errors.beyond_chance) <= tolerance
    if is_close and fault.cause in ("cancellation", "absorption"):
        only_zeros = error > tolerance and not errors.beyond_chance
        is_chance = keeps_to_chance(result, errors, reference, tolerance) and has_both_signs(
            step, reference
        )
        if only_zeros or is_chance or tolerance < error <= 10 * tolerance:
            return Judgment("accurate", errors.overall.error, reference, entry, excused=error)
    if error <= tolerance:
        return Judgment("accurate", error, reference, entry)
    return Judgment("inaccurate", error, reference, entry, fault, errors.doubtful)


def rejudged(
    results: Sequence[Any], run: Testimony, before: Judgment, standard: Standard
) -> Judgment:
    """Other numbers in the place of a run's results, against the same second run."""
    worst, reference = 0.0, Substituted(before.reference, {})
    for x, old in zip(results, [*run.values, *run.gradients], strict=True):
        reference.stands_for[new := Operation(x)] = old
        errors = measured(
            new, reference, floor_of(new.dtype), standard.tolerance, before.reference.noise
        )
        is_close = max(errors.overall.error, errors.beyond_chance) <= standard.tolerance
        # Chance is no excuse for the very entry that was to be mended.
        is_mended = not (
            before.entry and old is before.entry.step and before.entry.place in errors.doubtful
        )
        worst = max(
            worst,
            (
                errors.overall if is_close and is_mended and len(errors.doubtful) else errors.own
            ).error,
        )
    return Judgment("accurate" if worst <= standard.tolerance else "inaccurate", worst, reference)


@dataclass
class Substituted(Reference):
    reference: Reference
    stands_for: dict[Operation, Operation]

    def at(
        self, step: Operation, places: Places, given: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.reference.at(self.stands_for[step], places, flat(on_host(step), places))
