"""Reductions. A sum's gradient is a broadcast, just as a broadcast's gradient is a sum."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive, Rule
from workbench.tracing.inference import ShapeRule, like, result_dtype
from workbench.tracing.shapes import broadcast_like
from workbench.tracing.tracer import handles

Axis: TypeAlias = int | tuple[int, ...] | None


def _axes(x: Array, axis: Axis) -> tuple[int, ...]:
    return tuple(range(np.ndim(x))) if axis is None else normalize_axis_tuple(axis, np.ndim(x))


def _kept(reduced: Array, axis: Axis, keepdims: bool) -> Array:
    """Put the reduced axes back, with length 1, so that the result lines up with the operand."""
    return reduced if keepdims or axis is None else np.expand_dims(reduced, axis)


def _sum_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return broadcast_like(_kept(g, axis, keepdims), x)


def _mean_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return _sum_rule(share(g, x, axis=axis), out, x, axis, keepdims)


def _extreme_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """The entries that tie for the extreme share its gradient."""
    chosen = (x == _kept(out, axis, keepdims)) | np.isnan(x)
    return np.where(chosen, _kept(g, axis, keepdims) / np.sum(chosen, axis, keepdims=True), 0)


def _norm_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """The direction of x. At the tip of the cone, where there is none, it is zero."""
    return _kept(g, axis, keepdims) * (x / _kept(np.where(out == 0, 1, out), axis, keepdims))


def _reduced(function: Callable[..., Array]) -> ShapeRule:
    def infer(x: Array, axis: Axis, keepdims: bool) -> tuple[Any, np.dtype]:
        if x.shape is None:
            return None if keepdims or axis is not None else (), result_dtype(function, x)
        axes = _axes(x, axis)
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
        return tuple(shape), result_dtype(function, x)

    return infer


def _reduction(function: Callable[..., Array], *rules: Rule) -> None:
    primitive = Primitive(function.__name__, function, _reduced(function), rules)

    @handles(function)
    def handler(a: Array, axis: Axis = None, *, dtype: Any = None, keepdims: bool = False) -> Array:
        return primitive(a if dtype is None else a.astype(dtype), axis=axis, keepdims=keepdims)


def _share(total: Array, x: Array, axis: Axis, ddof: float = 0) -> Array:
    """``total`` over the number of entries that were reduced, which may not fit a half type."""
    count = math.prod(np.shape(x)[i] for i in _axes(x, axis))
    return (total / np.float64(count - ddof if count else 1)).astype(total.dtype)


share: Primitive = Primitive(
    "share", _share, like(0), [lambda g, out, total, x, **options: share(g, x, **options)]
)
_reduction(np.sum, _sum_rule)
_reduction(np.mean, _mean_rule)
handles(np.amax)(lambda *args, **kwargs: np.max(*args, **kwargs))
handles(np.amin)(lambda *args, **kwargs: np.min(*args, **kwargs))
_reduction(np.max, _extreme_rule)
_reduction(np.min, _extreme_rule)
for _flat in (np.any, np.all, np.argmax, np.argmin):
    _reduction(_flat)

norm = Primitive("norm", np.linalg.norm, _reduced(np.linalg.norm), [_norm_rule])
cumsum: Primitive = Primitive(
    "cumsum",
    np.cumsum,
    lambda x, axis: (x.shape, result_dtype(np.cumsum, x)),
    [lambda g, out, x, axis: np.flip(cumsum(np.flip(g, axis), axis=axis), axis)],
)


@handles(np.cumsum)
def _cumsum(a: Array, axis: int | None = None) -> Array:
    return cumsum(np.ravel(a), axis=0) if axis is None else cumsum(a, axis=axis)


@handles(np.var)
def _var(a: Array, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    squares = np.square(a - np.mean(a, axis, keepdims=True))
    return share(np.sum(squares, axis, keepdims=keepdims), a, axis=axis, ddof=ddof)


@handles(np.std)
def _std(a: Array, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    variance = _var(a, axis, ddof=ddof, keepdims=keepdims)
    # Like a norm, it has a tip where all entries are equal, and a gradient of zero there.
    return np.where(variance == 0, variance, np.sqrt(np.where(variance == 0, 1, variance)))[()]


@handles(np.linalg.norm)
def _norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    of_vectors = ord is None or len(_axes(x, axis)) == 1
    if ord is None or ord == (2 if of_vectors else "fro"):
        return norm(x, axis=axis, keepdims=keepdims)
    if of_vectors and ord == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims)
    if of_vectors and 0 < ord < np.inf:
        return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)
    raise TypeError(
        f"The workbench cannot trace numpy.linalg.norm with ord={ord!r} here. Use a vector norm "
        "with ord > 0, or the Frobenius norm, which is the default."
    )
