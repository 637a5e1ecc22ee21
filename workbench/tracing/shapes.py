"""Primitives that move numbers without changing them. The gradient makes the same move backwards.

The ``_like`` primitives take their target shape from an operand when they run. A rule therefore
never decides early whether an axis was broadcast: a size that is unknown may turn out to be 1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import accumulator, dtype_of
from workbench.tracing.core import Primitive
from workbench.tracing.inference import agreed, broadcast, like, shape_of
from workbench.tracing.tracer import as_operand, handles, known


def _unchanged(g: Array, *_: Array, **options: Any) -> Array:
    return g  # The tape itself undoes broadcasting and casts.


def _reshaped_back(g: Array, out: Array, x: Array, *_: Array, **options: Any) -> Array:
    return reshape_like(g, x)


def _sizes(shape: Any) -> tuple[int, ...]:
    return known(tuple(shape) if np.iterable(shape) else (shape,))


# Broadcasting, and its opposite.


def _sum_like(x: Array, like: Array) -> Array:
    shape, dtype = shape_of(like), dtype_of(like)
    x = np.asarray(x) if isinstance(x, float) else x
    extra = x.ndim - len(shape)
    stretched = [extra + i for i, n in enumerate(shape) if n == 1 and x.shape[extra + i] != 1]
    if axes := (*range(extra), *stretched):
        x = x.sum(axes, dtype=np.promote_types(accumulator(dtype), accumulator(x.dtype)))
    return (x if x.shape == shape else x.reshape(shape)).astype(dtype, copy=False)


sum_like = Primitive(
    "sum_like", _sum_like, like(1, 1), [lambda g, out, x, like: broadcast_like(g, x)]
)
broadcast_like: Primitive = Primitive(
    "broadcast_like", lambda x, like: np.broadcast_to(x, shape_of(like)), like(1), [_unchanged]
)
broadcast_to = Primitive(
    "broadcast_to",
    np.broadcast_to,
    lambda x, shape: (broadcast(x.shape, shape) and shape, x.dtype),
    [_unchanged],
    view=True,
)
handles(np.broadcast_to)(lambda array, shape: broadcast_to(array, shape=_sizes(shape)))


def fit_to(gradient: Array, like: Array) -> Array:
    """Give a gradient the shape and dtype of its operand, by adding up what was broadcast."""
    found, wanted = getattr(gradient, "shape", None), shape_of(like)
    same = wanted is not None and found == wanted and (None not in wanted or found is wanted)
    return gradient if same and gradient.dtype == dtype_of(like) else sum_like(gradient, like)


# New arrays.

astype = Primitive(
    "astype",
    lambda x, dtype: (np.float64(x) if isinstance(x, float) else x).astype(dtype),
    lambda x, dtype: (x.shape, dtype),
    [_unchanged],
)
full_like = Primitive(
    "full_like", np.full_like, lambda x, fill_value, dtype: (x.shape, np.dtype(dtype or x.dtype))
)
positions = Primitive(
    "positions",
    lambda x, axis: np.arange(x.shape[axis], dtype=np.int64, like=x),
    lambda x, axis: ((x.shape and x.shape[axis],), np.dtype(np.int64)),
)
handles(np.astype)(lambda x, dtype, copy=True: astype(x, dtype=np.dtype(dtype)))
handles(np.copy, np.ascontiguousarray)(lambda a, dtype=None: a.astype(dtype or a.dtype))
handles(np.full_like)(
    lambda a, fill_value, dtype=None: (np.zeros_like(a, dtype) + fill_value).astype(
        dtype or a.dtype
    )
)
handles(np.zeros_like)(lambda a, dtype=None: full_like(a, fill_value=0, dtype=dtype))
handles(np.ones_like)(lambda a, dtype=None: full_like(a, fill_value=1, dtype=dtype))
handles(np.shape)(lambda a: a.shape)
handles(np.ndim)(lambda a: a.ndim)
handles(np.size)(lambda a, axis=None: a.size if axis is None else known(a.shape)[axis])


# The same entries in another shape.


def _reshape_shape(x: Array, shape: tuple[int, ...]) -> tuple[Any, np.dtype]:
    if x.shape is None or None in x.shape:
        return tuple(None if n == -1 else n for n in shape), x.dtype
    return np.broadcast_to(0, x.shape).reshape(shape).shape, x.dtype


def _expand_dims_shape(x: Array, axis: Any) -> tuple[Any, np.dtype]:
    if x.shape is None:
        return None, x.dtype
    rank, sizes = x.ndim + np.size(axis), iter(x.shape)
    new = normalize_axis_tuple(axis, rank)
    return tuple(1 if i in new else next(sizes) for i in range(rank)), x.dtype


def _squeeze_shape(x: Array, axis: tuple[int, ...]) -> tuple[Any, np.dtype]:
    agreed([1, *(x.shape[i] for i in axis)], "A squeezed axis's size and 1")
    return tuple(n for i, n in enumerate(x.shape) if i not in axis), x.dtype


reshape = Primitive(
    "reshape", lambda x, shape: np.reshape(x, shape), _reshape_shape, [_reshaped_back], view=True
)
reshape_like = Primitive(
    "reshape_like", lambda x, like: np.reshape(x, shape_of(like)), like(1), [_reshaped_back]
)
expand_dims = Primitive(
    "expand_dims", np.expand_dims, _expand_dims_shape, [_reshaped_back], view=True
)
squeeze = Primitive("squeeze", np.squeeze, _squeeze_shape, [_reshaped_back], view=True)
handles(np.reshape)(lambda a, shape: reshape(a, shape=_sizes(shape)))
handles(np.ravel)(lambda a: reshape(a, shape=(-1,)))
handles(np.expand_dims)(lambda a, axis: expand_dims(a, axis=axis))


@handles(np.squeeze)
def _squeeze(a: Array, axis: Any = None) -> Array:
    axis = [i for i, n in enumerate(known(a.shape)) if n == 1] if axis is None else axis
    return squeeze(a, axis=normalize_axis_tuple(axis, a.ndim))


# The same axes in another order.

transpose: Primitive = Primitive(
    "transpose",
    np.transpose,
    lambda x, axes: (tuple(x.shape[i] for i in axes), x.dtype),
    [lambda g, out, x, axes: transpose(g, axes=tuple(map(axes.index, range(len(axes)))))],
    view=True,
)


@handles(np.transpose)
def _transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    order = normalize_axis_tuple(tuple(range(a.ndim)[::-1] if axes is None else axes), a.ndim)
    agreed([len(order), a.ndim], "The number of axes given and the array's rank")
    return transpose(a, axes=order)


@handles(np.swapaxes)
def _swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(a, axes=tuple(axes))


@handles(np.moveaxis)
def _moveaxis(a: Array, source: Any, destination: Any) -> Array:
    return transpose(a, axes=np.moveaxis(np.empty(range(a.ndim)), source, destination).shape)


# Joining, and taking one piece back out.


def _concatenate_shape(*pieces: Array, axis: int) -> tuple[Any, np.dtype]:
    agreed(map(np.ndim, pieces), "The ranks of joined arrays")
    shape = [
        agreed(sizes, f"The sizes of axis {i}")
        if i != axis
        else None
        if None in sizes
        else sum(sizes)
        for i, sizes in enumerate(zip(*map(shape_of, pieces), strict=True))
    ]
    return tuple(shape), np.result_type(*map(dtype_of, pieces))


def _piece(x: Array, *pieces: Array, position: int, axis: int) -> Array:
    start = sum(piece.shape[axis] for piece in pieces[:position])
    return x[(slice(None),) * axis + (slice(start, start + pieces[position].shape[axis]),)]


def _piece_rule(g: Array, out: Array, x: Array, *pieces: Array, position: int, axis: int) -> Array:
    padded = [g if i == position else np.zeros_like(piece) for i, piece in enumerate(pieces)]
    return concatenate(*padded, axis=axis)


concatenate: Primitive = Primitive(
    "concatenate",
    lambda *pieces, axis: np.concatenate(pieces, axis),
    _concatenate_shape,
    lambda position, g, out, *pieces, axis: piece(g, *pieces, position=position, axis=axis),
)
piece: Primitive = Primitive(
    "piece",
    _piece,
    lambda x, *pieces, position, axis: (pieces[position].shape, x.dtype),
    [_piece_rule],
)


@handles(np.concatenate)
def _concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    pieces = [as_operand(x) for x in arrays]
    if axis is None:
        pieces, axis = [np.ravel(x) for x in pieces], 0
    return concatenate(*pieces, axis=normalize_axis_index(axis, np.ndim(pieces[0])))


@handles(np.stack)
def _stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return _concatenate([np.expand_dims(as_operand(x), axis) for x in arrays], axis)
