"""Indexing gathers entries, so its gradient scatters them back. Repeated indices add up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from workbench.arrays.devices import Array, beside
from workbench.arrays.dtypes import accumulator, dtype_of
from workbench.tracing.core import Primitive, as_operand, handles

# Index arrays are operands, since a trace may have computed them. This marks their places.
_ARRAY = "array"


def _index(pattern: Sequence[Any], arrays: Sequence[Array]) -> tuple[Any, ...]:
    remaining = iter(arrays)
    return tuple(next(remaining) if part is _ARRAY else part for part in pattern)


def _gather(x: Array, *arrays: Array, pattern: Sequence[Any]) -> Array:
    return (np.asarray(x) if isinstance(x, float) else x)[_index(pattern, arrays)]


def _scatter(g: Array, like: Array, *arrays: Array, pattern: Sequence[Any]) -> Array:
    total = np.zeros_like(like, dtype=accumulator(dtype_of(like)))
    if arrays:
        np.add.at(total, _index(pattern, [beside(a, total) for a in arrays]), g)
    else:
        total[tuple(pattern)] = g
    return total.astype(dtype_of(like), copy=False)


def _along(like: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """The full index that ``take_along_axis`` stands for."""
    grid = list(np.ix_(*(np.arange(n, like=like) for n in like.shape)))
    grid[axis] = indices
    return tuple(grid)


gather: Primitive = Primitive(
    "gather", _gather, [lambda g, out, x, *arrays, pattern: scatter(g, x, *arrays, pattern=pattern)]
)
scatter: Primitive = Primitive(
    "scatter",
    _scatter,
    [lambda g, out, values, like, *arrays, pattern: gather(g, *arrays, pattern=pattern)],
)
gather_along: Primitive = Primitive(
    "gather_along",
    np.take_along_axis,
    [lambda g, out, x, indices, axis: scatter_along(g, x, indices, axis=axis)],
)
scatter_along: Primitive = Primitive(
    "scatter_along",
    lambda g, like, indices, axis: _scatter(
        g, like, *_along(like, indices, axis), pattern=[_ARRAY] * like.ndim
    ),
    [lambda g, out, values, like, indices, axis: gather_along(g, indices, axis=axis)],
)
argsort = Primitive("argsort", np.argsort)


@handles(np.ndarray.__getitem__)
def _getitem(x: Array, index: Any) -> Array:
    parts = [as_operand(part) for part in (index if isinstance(index, tuple) else (index,))]
    is_array = [hasattr(part, "dtype") and not isinstance(part, np.integer) for part in parts]
    pattern = tuple(_ARRAY if array else part for part, array in zip(parts, is_array, strict=True))
    arrays = [part for part, array in zip(parts, is_array, strict=True) if array]
    # An empty list is read as floats, which NumPy refuses as an index.
    return gather(x, *(a.astype(int) if 0 in a.shape else a for a in arrays), pattern=pattern)


@handles(np.take)
def _take(a: Array, indices: Any, axis: int | None = None) -> Array:
    if axis is None:
        a, axis = np.ravel(a), 0
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    return _getitem(a, (*before, as_operand(indices)))


@handles(np.take_along_axis)
def _take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    if axis is None:
        arr, axis = np.ravel(arr), 0
    return gather_along(arr, indices, axis=axis)


@handles(np.flip)
def _flip(m: Array, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


handles(np.argsort)(lambda a, axis=-1: argsort(a, axis=axis))
handles(np.sort)(lambda a, axis=-1: _take_along_axis(a, argsort(a, axis=axis), axis))
