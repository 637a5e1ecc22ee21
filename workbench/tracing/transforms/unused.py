"""An entry that the result does not use adds nothing to the gradient, even if its slope is infinite.

Its gradient is 0, and 0·∞ is NaN. Calling every such product 0 would be wrong too: the gradient that
reaches √x in (√x)² is 0 at x = 0, yet the slope of the whole is 1. So a careful backward pass carries,
beside each gradient, a mark on the entries that the result uses, and clears a NaN only off the marks.

That doubles the work, and changes nothing where no NaN comes out. So it runs only after one has.
"""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.arrays.devices import Array, device_of
from workbench.arrays.dtypes import where
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like
from workbench.tracing.primitives.products import factor_uses
from workbench.tracing.primitives.shapes import (
    Mapped,
    Shared,
    aligned,
    batch_entries,
    routed,
    sum_like,
)
from workbench.tracing.tracer import Tracer


def _cleared_batch(_: Primitive, mapped: Mapped, x: Array, keep: Array) -> Array:
    if not mapped[0]:
        return Shared(cleared(x, np.any(keep, axis=0)))
    return cleared(*aligned(mapped, [x, keep]))


# A graph runs without these two first, and with them if a NaN reaches a watched value. The option
# ``careful`` records that value's careful pass, where it could be put off until then.
cleared: Primitive = Primitive(
    "cleared",
    lambda x, keep: where(keep, x, np.zeros_like(x)),
    like(0),
    [lambda g, out, x, keep: cleared(g, keep)],
    batch=_cleared_batch,
    uses=routed,
    drops=True,
    formula=lambda x, keep: np.where(keep, x, 0),
)
watched = Primitive(
    "watched",
    lambda x, careful=None: x,
    like(0),
    [lambda g, out, x: g],
    batch=batch_entries,
    uses=routed,
    formula=lambda x: x,
)


def has_nan(x: Array) -> bool:
    # A symbol here is a zero that only takes its shape from one.
    if isinstance(x, Tracer) or not getattr(x, "size", 0):
        return False
    if type(x) is np.ndarray:
        return bool((least := np.minimum.reduce(x, None)) != least)
    with device_of(x):
        return bool((least := x.min()) != least)


def marks(x: Array) -> Array:
    """1 where an entry is not zero, as floats, so that rules can move them about."""
    return np.not_equal(x, 0).astype(np.float32)


def careful_step(
    primitive: Primitive,
    rule: Callable[..., list[Array]],
    wanted: Sequence[int],
    used: Array | None,
    values: Sequence[Array],
    options: dict,
    are_slopes: bool,
) -> tuple[list[Array], list[Array | None]]:
    """The operands' gradients, and their marks. None marks every entry."""
    if primitive.uses is None or (used is None and not primitive.drops):
        return rule(*values), [None] * len(wanted)
    used = np.ones_like(values[0], np.float32) if used is None else marks(used)
    is_blind = are_slopes and primitive.uses is not routed
    shown = [np.ones_like(x) for x in values] if is_blind else values
    found = primitive.uses(primitive, wanted, used, *shown, **options)
    if primitive.uses is factor_uses:
        values = [values[0], *_finite_where_unused(primitive, used, values, options)]
    gradients = rule(*values)
    if primitive.uses is routed:  # It multiplies by no slope.
        return gradients, found
    pairs = zip(gradients, found, strict=True)
    return [cleared(x, (mark != 0) | ~np.isnan(x)) for x, mark in pairs], found


def _finite_where_unused(
    primitive: Primitive, used: Array, values: Sequence[Array], options: dict
) -> list:
    """A product adds up many entries' terms, so one that is unused has to be cleared before the sum."""
    factors = values[1:]
    found = factor_uses(primitive, range(len(factors)), used, *values, **options)
    pairs = zip(factors, found, strict=True)
    return [cleared(x, (sum_like(mark, marks(x)) != 0) | np.isfinite(x)) for x, mark in pairs]
