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
from workbench.tracing.core import Primitive, as_operand, handles


def _unchanged(g: Array, *_: Array, **options: Any) -> Array:
    return g  # The tape itself undoes broadcasting and casts.


def _reshaped_back(g: Array, out: Array, x: Array, *_: Array, **options: Any) -> Array:
    return reshape_like(g, x)


def _sum_like(x: Array, like: Array) -> Array:
    shape, dtype = np.shape(like), dtype_of(like)
    x = np.asarray(x) if isinstance(x, float) else x
    extra = x.ndim - len(shape)
    stretched = [extra + i for i, n in enumerate(shape) if n == 1 and x.shape[extra + i] != 1]
    if axes := (*range(extra), *stretched):
        x = x.sum(axes, dtype=np.promote_types(accumulator(dtype), accumulator(x.dtype)))
    return (x if x.shape == shape else x.reshape(shape)).astype(dtype, copy=False)


def _piece(x: Array, *pieces: Array, position: int, axis: int) -> Array:
    start = sum(piece.shape[axis] for piece in pieces[:position])
    return x[(slice(None),) * axis + (slice(start, start + pieces[position].shape[axis]),)]


def _piece_rule(g: Array, out: Array, x: Array, *pieces: Array, position: int, axis: int) -> Array:
    padded = [g if i == position else np.zeros_like(piece) for i, piece in enumerate(pieces)]
    return concatenate(*padded, axis=axis)


sum_like = Primitive("sum_like", _sum_like, [lambda g, out, x, like: broadcast_like(g, x)])
broadcast_like: Primitive = Primitive(
    "broadcast_like", lambda x, like: np.broadcast_to(x, np.shape(like)), [_unchanged]
)
reshape_like = Primitive(
    "reshape_like", lambda x, like: np.reshape(x, np.shape(like)), [_reshaped_back]
)
broadcast_to = Primitive("broadcast_to", np.broadcast_to, [_unchanged])
astype = Primitive(
    "astype",
    lambda x, dtype: (np.float64(x) if isinstance(x, float) else x).astype(dtype),
    [_unchanged],
)
reshape = Primitive("reshape", lambda x, shape: np.reshape(x, shape), [_reshaped_back])
expand_dims = Primitive("expand_dims", np.expand_dims, [_reshaped_back])
squeeze = Primitive("squeeze", np.squeeze, [_reshaped_back])
transpose: Primitive = Primitive(
    "transpose",
    np.transpose,
    [lambda g, out, x, axes: transpose(g, axes=tuple(map(axes.index, range(len(axes)))))],
)
concatenate: Primitive = Primitive(
    "concatenate",
    lambda *pieces, axis: np.concatenate(pieces, axis),
    lambda position, g, out, *pieces, axis: piece(g, *pieces, position=position, axis=axis),
)
piece: Primitive = Primitive("piece", _piece, [_piece_rule])
full_like = Primitive("full_like", np.full_like)


def fit_to(gradient: Array, like: Array) -> Array:
    """Give a gradient the shape and dtype of its operand, by adding up what was broadcast."""
    shape = getattr(like, "shape", ())
    same = getattr(gradient, "shape", None) == shape and None not in shape
    return gradient if same and gradient.dtype == dtype_of(like) else sum_like(gradient, like)


handles(np.shape)(lambda a: a.shape)
handles(np.ndim)(lambda a: a.ndim)
handles(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
handles(np.copy)(lambda a: a)  # A traced array never changes, so it can be its own copy.
handles(np.astype)(lambda x, dtype, copy=True: astype(x, dtype=np.dtype(dtype)))
handles(np.broadcast_to)(lambda array, shape: broadcast_to(array, shape=shape))
handles(np.reshape)(lambda a, shape: reshape(a, shape=shape))
handles(np.ravel)(lambda a: reshape(a, shape=-1))
handles(np.expand_dims)(lambda a, axis: expand_dims(a, axis=axis))
handles(np.squeeze)(lambda a, axis=None: squeeze(a, axis=axis))
handles(np.zeros_like)(lambda a, dtype=None: full_like(a, fill_value=0, dtype=dtype))
handles(np.ones_like)(lambda a, dtype=None: full_like(a, fill_value=1, dtype=dtype))


@handles(np.transpose)
def _transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    order = range(a.ndim)[::-1] if axes is None else axes
    return transpose(a, axes=normalize_axis_tuple(tuple(order), a.ndim))


@handles(np.swapaxes)
def _swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(a, axes=tuple(axes))


@handles(np.concatenate)
def _concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    pieces = [as_operand(x) for x in arrays]
    if axis is None:
        pieces, axis = [np.ravel(x) for x in pieces], 0
    return concatenate(*pieces, axis=normalize_axis_index(axis, np.ndim(pieces[0])))


@handles(np.stack)
def _stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return _concatenate([np.expand_dims(as_operand(x), axis) for x in arrays], axis)
