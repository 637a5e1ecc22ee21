"""Sums, means, spreads and extremes. An entry is left out by putting a neutral one in its place."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import float_dtype, widen
from workbench.tracing.core import Primitive
from workbench.tracing.inference import agreed
from workbench.tracing.numpy.axes import cut, with_axis
from workbench.tracing.numpy.multiplying import cumprod, product
from workbench.tracing.operands import Like, Operand, constant, implements
from workbench.tracing.primitives import reductions
from workbench.tracing.primitives.reductions import Axis, cumsum, norm, share
from workbench.tracing.primitives.shapes import broadcast_like
from workbench.tracing.tracer import Tracer


def _cast(x: Array, dtype: Any) -> Array:
    return x if dtype is None else x.astype(dtype, copy=False)


def _axis(a: Array, axis: Axis) -> Any:
    """NumPy's simplest reductions let a number pass for a vector."""
    return None if a.shape == () and axis in (0, -1) else axis


def _mask(where: Array, a: Array) -> Array:
    return broadcast_like(constant(where, a), a)


def _only(where: Array, a: Array, neutral: Any) -> Array:
    return a if where is True else np.where(_mask(where, a), a, neutral)


def _start(initial: Array, like: Array) -> Array:
    """``initial=`` takes the dtype of what it joins."""
    if isinstance(initial, int | float):
        return constant(np.asarray(initial, like.dtype), like)
    return constant(initial, like).astype(like.dtype)


def _total(reduce: Callable[..., Array], join: np.ufunc) -> Callable[..., Array]:
    def total(
        a: Like,
        axis: Axis = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Operand = None,
        where: Operand = True,
    ) -> Array:
        axis = _axis(a, axis)
        found = reduce(_only(where, _cast(a, dtype), join.identity), axis=axis, keepdims=keepdims)
        return _cast(found if initial is None else join(found, _start(initial, found)), dtype)

    return total


def _extreme(reduce: Primitive, join: np.ufunc) -> Callable[..., Array]:
    def extreme(
        a: Like,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        initial: Operand = None,
        where: Operand = True,
    ) -> Array:
        axis = _axis(a, axis)
        if initial is None:
            if where is not True:
                raise ValueError(f"{reduce.name} with where= needs initial= too.")
            return reduce(a, axis=axis, keepdims=keepdims)
        start = _start(initial, a)
        if 0 in (a.shape or ()):
            return np.sum(a, axis, a.dtype, keepdims=keepdims) + start
        return join(reduce(_only(where, a, start), axis=axis, keepdims=keepdims), start)

    return extreme


def _truth(reduce: Primitive, neutral: bool) -> Callable[..., Array]:
    def truth(
        a: Like, axis: Axis = None, *, keepdims: bool = False, where: Operand = True
    ) -> Array:
        return reduce(_only(where, a, neutral), axis=_axis(a, axis), keepdims=keepdims)

    return truth


def _position(find: Primitive) -> Callable[..., Array]:
    def position(a: Like, axis: int | None = None, *, keepdims: bool = False) -> Array:
        return find(a, axis=_axis(a, axis), keepdims=keepdims)

    return position


def _running(accumulate: Primitive, neutral: int) -> Callable[..., Array]:
    def running(
        a: Like, axis: int | None = None, dtype: Any = None, *, include_initial: bool = False
    ) -> Array:
        a, axis = with_axis(_cast(a, dtype), _axis(a, axis))
        found = _cast(accumulate(a, axis=axis), dtype)
        if not include_initial:
            return found
        first = np.full_like(
            np.sum(cut(found, axis, 0, 0), axis, keepdims=True), neutral, found.dtype
        )
        return np.concatenate([first, found], axis)

    return running


implements(np.sum, view=True)(_total(reductions.total, np.add))
implements(np.prod)(_total(product, np.multiply))
implements(np.max, np.amax, view=True)(_extreme(reductions.largest, np.maximum))
implements(np.min, np.amin, view=True)(_extreme(reductions.smallest, np.minimum))
implements(np.any)(_truth(reductions.any_true, False))
implements(np.all)(_truth(reductions.all_true, True))
implements(np.argmax)(_position(reductions.argmax))
implements(np.argmin)(_position(reductions.argmin))
implements(np.cumsum, np.cumulative_sum)(_running(cumsum, 0))
implements(np.cumprod, np.cumulative_prod)(_running(cumprod, 1))


@implements(np.ptp)
def _ptp(a: Like, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def _count_nonzero(a: Like, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return np.sum(a != 0, axis, keepdims=keepdims)


def _per_entry(
    total: Array, a: Array, axis: Axis, where: Array, keepdims: bool, ddof: float = 0
) -> Array:
    """``total`` over the number of entries that count, less ``ddof``."""
    if where is True:
        return share(total, a, axis=axis, ddof=ddof)
    count = np.sum(_mask(where, a), axis, keepdims=keepdims)
    return (total / np.maximum(count - ddof, 0)).astype(total.dtype)


@implements(np.mean, view=True)
def _mean(
    a: Like, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, where: Operand = True
) -> Array:
    a = _cast(a, dtype)
    if where is True:
        return _cast(reductions.mean(a, axis=axis, keepdims=keepdims), dtype)
    a = _cast(a, float_dtype(a.dtype))
    total = np.sum(_only(where, widen(a), 0), axis, keepdims=keepdims)
    return _cast(_per_entry(total, a, axis, where, keepdims), a.dtype if dtype is None else dtype)


def _spread(is_root: bool) -> Callable[..., Array]:
    def spread(
        a: Like,
        axis: Axis = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: Operand = True,
        mean: Operand = None,
        correction: float | None = None,
    ) -> Array:
        if correction is not None and ddof:
            raise ValueError("Give ddof or correction, but not both.")
        a, ddof = _cast(a, dtype), ddof if correction is None else correction
        mean = _mean(a, axis, keepdims=True, where=where) if mean is None else mean
        gaps = _only(where, a - mean, 0)
        gaps = _cast(gaps, float_dtype(gaps.dtype))
        if not is_root:
            squares = np.sum(np.square(gaps), axis, keepdims=keepdims)
            return _cast(_per_entry(squares, a, axis, where, keepdims, ddof), dtype)
        # As a norm, it has a gradient where its squares leave the range, and 0 at its tip.
        distance = norm(widen(gaps), axis=axis, keepdims=keepdims)
        weight = _per_entry(np.ones_like(distance, np.float64), a, axis, where, keepdims, ddof)
        found = distance * np.sqrt(weight).astype(distance.dtype)
        return _cast(found, gaps.dtype if dtype is None else dtype)

    return spread


implements(np.var)(_spread(is_root=False))
implements(np.std)(_spread(is_root=True))


@implements(np.average)
def _average(
    a: Like,
    axis: Axis = None,
    weights: Like = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        return (
            (mean, np.sum(np.ones_like(a, mean.dtype), axis, keepdims=keepdims))
            if returned
            else mean
        )
    if weights.ndim != a.ndim:
        if axis is None:
            raise TypeError("Weights of another shape than the array's need an axis.")
        axes = normalize_axis_tuple(axis, a.ndim)
        for k, size in zip(axes, weights.shape, strict=False):
            agreed([a.shape[k], size], "The numbers of entries and of weights")
        others = tuple(k for k in range(a.ndim) if k not in axes)
        weights = np.expand_dims(np.transpose(weights, np.argsort(axes).tolist()), others)
    dtype = np.result_type(float_dtype(a.dtype), weights.dtype)
    weights = broadcast_like(_cast(weights, dtype), a)
    total = np.sum(weights, axis, keepdims=keepdims)
    if not isinstance(total, Tracer) and np.any(total == 0):
        raise ZeroDivisionError("The weights sum to zero, so they give no average.")
    mean = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (mean, total) if returned else mean
