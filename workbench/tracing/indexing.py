"""Indexing gathers entries, so its gradient scatters them back. Repeated indices add up."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from workbench.arrays.devices import Array, beside
from workbench.arrays.dtypes import accumulator, dtype_of
from workbench.tracing.core import Primitive
from workbench.tracing.inference import broadcast, like, shape_of
from workbench.tracing.tracer import Tracer, as_operand, handles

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


def spelled_out(x: Array, arrays: Sequence[Array], pattern: Sequence[Any]) -> tuple[list, int]:
    """The index with a slice for each axis that it leaves alone, and where NumPy puts picked axes.

    Arrays, and any integers beside them, pick together. Their shared shape takes the place of the
    first if they stand side by side, and otherwise comes before all other axes.
    """
    parts = list(_index(pattern, arrays))
    picks = [k for k, part in enumerate(pattern) if part is _ARRAY or isinstance(part, Integral)]
    used = sum(axes_taken(part) for part in parts if part is not ...)
    if used > x.ndim:
        raise IndexError(f"The index has {used} parts, but the array has only {x.ndim} axes.")
    dots = next((k for k, part in enumerate(parts) if part is ...), len(parts))
    parts[dots : dots + 1] = [slice(None)] * (x.ndim - used)
    together = picks and picks[-1] - picks[0] == len(picks) - 1
    first = next((k for k, p in enumerate(parts) if p is not None and not isinstance(p, slice)), 0)
    return parts, first if together else 0


def axes_taken(part: Any) -> int:
    return 0 if part is None else part.ndim if getattr(part, "dtype", None) == np.bool_ else 1


def _gather_shape(x: Array, *arrays: Array, pattern: Sequence[Any]) -> tuple[Any, np.dtype]:
    if x.shape is None or any(a.shape is None for a in arrays):
        return None, x.dtype
    parts, place = spelled_out(x, arrays, pattern)
    kept: list[int | None] = []
    picked, axis = [], 0
    for part in parts:
        if part is None:
            kept.append(1)
        elif isinstance(part, slice):
            kept.append(None if x.shape[axis] is None else len(range(x.shape[axis])[part]))
        elif dtype_of(part) == np.bool_:
            picked.append((None if isinstance(part, Tracer) else int(part.sum()),))
        else:
            picked.append(shape_of(part))
        axis += axes_taken(part)
    return (*kept[:place], *broadcast(*picked), *kept[place:]), x.dtype


def _gather_along_shape(x: Array, indices: Array, axis: int) -> tuple[Any, np.dtype]:
    return broadcast((*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape), x.dtype


gather: Primitive = Primitive(
    "gather",
    _gather,
    _gather_shape,
    [lambda g, out, x, *arrays, pattern: scatter(g, x, *arrays, pattern=pattern)],
    view=True,
)
scatter: Primitive = Primitive(
    "scatter",
    _scatter,
    like(1, 1),
    [lambda g, out, values, like, *arrays, pattern: gather(g, *arrays, pattern=pattern)],
)
gather_along: Primitive = Primitive(
    "gather_along",
    np.take_along_axis,
    _gather_along_shape,
    [lambda g, out, x, indices, axis: scatter_along(g, x, indices, axis=axis)],
)
scatter_along: Primitive = Primitive(
    "scatter_along",
    lambda g, like, indices, axis: _scatter(
        g, like, *_along(like, indices, axis), pattern=[_ARRAY] * like.ndim
    ),
    like(1, 1),
    [lambda g, out, values, like, indices, axis: gather_along(g, indices, axis=axis)],
)
argsort = Primitive("argsort", np.argsort, lambda x, axis: (x.shape, np.dtype(np.intp)))


@handles(np.ndarray.__getitem__)
def _getitem(x: Array, index: Any) -> Array:
    parts = index if isinstance(index, tuple) else (index,)
    parts = tuple(None if part is None else as_operand(part) for part in parts)
    if any(
        isinstance(end, Tracer) for p in parts if isinstance(p, slice) for end in (p.start, p.stop)
    ):
        raise TypeError("A slice cannot end at a traced value. Index with i + np.arange(n).")
    is_array = [hasattr(part, "dtype") and not isinstance(part, np.integer) for part in parts]
    pattern = tuple(_ARRAY if array else part for part, array in zip(parts, is_array, strict=True))
    arrays = [part for part, array in zip(parts, is_array, strict=True) if array]
    # An empty list is read as floats, which NumPy refuses as an index.
    return gather(
        x,
        *(a.astype(int) if a.shape == (0,) and a.dtype == float else a for a in arrays),
        pattern=pattern,
    )


@handles(np.take)
def _take(a: Array, indices: Any, axis: int | None = None) -> Array:
    if axis is None:
        a, axis = np.ravel(a), 0
    a = as_operand(a)
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    taken = _getitem(a, (*before, as_operand(indices)))
    return taken.copy() if isinstance(indices, Integral) else taken  # Unlike a[i], never a view.


@handles(np.take_along_axis)
def _take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    if axis is None:
        arr, axis = np.ravel(arr), 0
    return gather_along(arr, indices, axis=normalize_axis_index(axis, arr.ndim))


@handles(np.flip)
def _flip(m: Array, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


handles(np.argsort)(lambda a, axis=-1: argsort(a.ravel() if axis is None else a, axis=axis or 0))
handles(np.sort)(lambda a, axis=-1: _take_along_axis(a, np.argsort(a, axis), axis))
