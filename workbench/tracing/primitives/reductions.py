"""Reductions. A sum's gradient is a broadcast, just as a broadcast's gradient is a sum."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import accumulator, float_dtype, widen
from workbench.tracing.core import Primitive, Rule
from workbench.tracing.inference import like, result_dtype
from workbench.tracing.primitives.elementwise import same_entries, stop_gradient
from workbench.tracing.primitives.shapes import (
    Mapped,
    batch_along,
    broadcast_like,
    expand_dims,
    routed,
    shifted,
    spread,
)

Axis: TypeAlias = int | tuple[int, ...] | None


def axes_of(x: Array, axis: Axis) -> tuple[int, ...]:
    return tuple(range(np.ndim(x))) if axis is None else normalize_axis_tuple(axis, np.ndim(x))


def kept(reduced: Array, axis: Axis, keepdims: bool) -> Array:
    """Put the reduced axes back, with length 1, so that the result lines up with the operand."""
    return reduced if keepdims or axis is None else expand_dims(reduced, axis=axis)


def _sum(x: Array, axis: Axis, keepdims: bool) -> Array:
    # For a small array, np.sum spends most of its time on the way to this.
    add_up: Any = np.add.reduce if type(x) is np.ndarray else np.sum
    return add_up(x, axis, keepdims=keepdims)


def _sum_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return broadcast_like(kept(g, axis, keepdims), x)


def _whole_lines(_: Primitive, wanted: Sequence[int], *values: Array, **options: Any) -> list:
    return [_sum_rule(*values, **options)]


def _batch_axes(batch: Array, axis: Axis) -> tuple[int, ...]:
    rank = batch.ndim - 1
    return shifted(range(rank) if axis is None else normalize_axis_tuple(axis, rank))


def _batch(primitive: Primitive, mapped: Mapped, x: Array, axis: Axis, keepdims: bool) -> Array:
    return primitive(x, axis=_batch_axes(x, axis), keepdims=keepdims)


def reduction(name: str, value: Callable[..., Array], *rules: Rule, **fields: Any) -> Primitive:
    """A primitive of one operand, with the options ``axis`` and ``keepdims``."""

    of_all = partial(value, axis=None, keepdims=False)

    def infer(x: Array, axis: Axis, keepdims: bool) -> tuple[Any, np.dtype]:
        dtype = result_dtype(of_all, x)
        if x.shape is None:
            return None if keepdims or axis is not None else (), dtype
        axes = axes_of(x, axis)
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
        return tuple(shape), dtype

    fields = {"batch": _batch, "uses": _whole_lines} | fields
    return Primitive(name, value, infer, rules, **fields)


def _mean_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return _sum_rule(share(g, x, axis=axis), out, x, axis, keepdims)


def _mean(x: Array, axis: Axis, keepdims: bool) -> Array:
    total = np.sum(x, axis, dtype=accumulator(float_dtype(x.dtype)), keepdims=keepdims)
    return share(total, x, axis=axis)


def _extreme_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """The entries that tie for the extreme share its gradient."""
    chosen = (x == kept(out, axis, keepdims)) | np.isnan(x)
    return np.where(chosen, kept(g, axis, keepdims) / np.sum(chosen, axis, keepdims=True), 0)


def _norm(x: Array, axis: Axis, keepdims: bool) -> Array:
    if axis is None:
        return np.linalg.norm(x, None, None, keepdims)
    return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


def _norm_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """The direction of x. At the tip of the cone, where there is none, it is zero.

    A direction has no scale. So divide by the largest entry first, and no square leaves the range.
    """
    if 0 in (getattr(x, "shape", None) or ()):
        return x
    largest = stop_gradient(np.max(np.abs(x := widen(x)), axis, keepdims=True))
    scaled = x / np.where(largest == 0, 1, largest)
    length = norm(scaled, axis=axis, keepdims=True)
    return kept(g, axis, keepdims) * (scaled / np.where(largest == 0, np.inf, length))


def _share(total: Array, x: Array, axis: Axis, ddof: float = 0) -> Array:
    """``total`` over the number of entries that were reduced, which may not fit a half type."""
    count = np.size(x) if axis is None else math.prod(x.shape[i] for i in axes_of(x, axis))
    return (total / np.float64(max(count - ddof, 0) if count else 1)).astype(total.dtype)


def _share_batch(
    _: Primitive, mapped: Mapped, *operands: Array, axis: Axis, **options: Any
) -> Array:
    total, x = spread(mapped, operands)
    return share(total, x, axis=_batch_axes(x, axis), **options)


def _position_batch(
    primitive: Primitive, mapped: Mapped, x: Array, axis: Any, keepdims: bool
) -> Array:
    if axis is not None:
        return primitive(x, axis=shifted(axis), keepdims=keepdims)
    flat = np.reshape(x, (-1, math.prod(x.shape[1:])) if x.shape[0] is None else (len(x), -1))
    found = primitive(flat, axis=1, keepdims=False)
    return np.expand_dims(found, tuple(range(1, x.ndim))) if keepdims else found


share: Primitive = Primitive(
    "share",
    _share,
    like(0),
    [lambda g, out, total, x, **options: share(g, x, **options)],
    batch=_share_batch,
    uses=same_entries,
)
total = reduction("sum", _sum, _sum_rule, uses=routed)
largest = reduction("max", np.max, _extreme_rule, uses=routed, drops=True)
smallest = reduction("min", np.min, _extreme_rule, uses=routed, drops=True)
argmax = reduction("argmax", np.argmax, batch=_position_batch)
argmin = reduction("argmin", np.argmin, batch=_position_batch)
cumsum: Primitive = Primitive(
    "cumsum",
    np.cumsum,
    lambda x, axis: (x.shape, result_dtype(np.cumsum, x)),
    [lambda g, out, x, axis: np.flip(cumsum(np.flip(g, axis), axis=axis), axis)],
    batch=batch_along,
    uses=routed,
)

# These have a formula in those above.
mean = reduction("mean", np.mean, _mean_rule, formula=_mean)
norm: Primitive = reduction(
    "norm",
    _norm,
    _norm_rule,
    formula=lambda x, axis, keepdims: np.sqrt(np.sum(x * x, axis, keepdims=keepdims)),
)
any_true = reduction(
    "any", np.any, formula=lambda x, axis, keepdims: np.sum(x != 0, axis, keepdims=keepdims) > 0
)
all_true = reduction(
    "all", np.all, formula=lambda x, axis, keepdims: np.sum(x == 0, axis, keepdims=keepdims) == 0
)
