"""The same entries in another shape or order. Most of these give views, as NumPy's do."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.arrays.devices import Array
from workbench.tracing.inference import agreed
from workbench.tracing.operands import Like, implements
from workbench.tracing.primitives.shapes import (
    broadcast_to,
    expand_dims,
    ravel,
    reshape,
    squeeze,
    transpose,
)
from workbench.tracing.refusals import unsupported
from workbench.tracing.tracer import known


def _sizes(shape: Any) -> tuple[int, ...]:
    return known(tuple(shape) if np.iterable(shape) else (shape,))


def _by_columns(order: str) -> bool:
    if order not in ("C", "F"):
        unsupported(f"order={order!r}, which depends on the layout in memory")
    return order == "F"


@implements(np.reshape, view=True)
def _reshape(a: Like, shape: Any, order: str = "C") -> Array:
    if _by_columns(order):
        return reshape(a.T, shape=_sizes(shape)[::-1]).T
    return reshape(a, shape=_sizes(shape))


@implements(np.ravel, view=True)
def _ravel(a: Like, order: str = "C") -> Array:
    return ravel(a.T if _by_columns(order) else a, shape=(-1,))


@implements(np.broadcast_to, view=True)
def _broadcast_to(array: Like, shape: Any) -> Array:
    return broadcast_to(array, shape=_sizes(shape))


@implements(np.expand_dims, view=True)
def _expand_dims(a: Like, axis: Any) -> Array:
    return expand_dims(a, axis=tuple(axis) if np.iterable(axis) else axis)


@implements(np.squeeze, view=True)
def _squeeze(a: Like, axis: Any = None) -> Array:
    axis = [i for i, n in enumerate(known(a.shape)) if n == 1] if axis is None else axis
    return squeeze(a, axis=normalize_axis_tuple(axis, a.ndim))


@implements(np.transpose, view=True)
def _transpose(a: Like, axes: Sequence[int] | None = None) -> Array:
    order = normalize_axis_tuple(tuple(range(a.ndim)[::-1] if axes is None else axes), a.ndim)
    agreed([len(order), a.ndim], "The number of axes given and the array's rank")
    return transpose(a, axes=order)


@implements(np.swapaxes, view=True)
def _swapaxes(a: Like, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(a, axes=tuple(axes))


@implements(np.moveaxis, view=True)
def _moveaxis(a: Like, source: Any, destination: Any) -> Array:
    return transpose(a, axes=np.moveaxis(np.empty(range(a.ndim)), source, destination).shape)


@implements(np.flip, view=True)
def _flip(m: Like, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


@implements(np.fliplr, view=True)
def _fliplr(m: Like) -> Array:
    return _flip(m, 1)


@implements(np.flipud, view=True)
def _flipud(m: Like) -> Array:
    return _flip(m, 0)


@implements(np.rot90, view=True)
def _rot90(m: Like, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    first, second = normalize_axis_tuple(tuple(axes), m.ndim)
    for _ in range(k % 4):
        m = _swapaxes(_flip(m, second), first, second)
    return m[...]


@implements(np.rollaxis, view=True)
def _rollaxis(a: Like, axis: int, start: int = 0) -> Array:
    return transpose(a, axes=np.rollaxis(np.empty(range(a.ndim)), axis, start).shape)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, view=True)
def _matrix_transpose(x: Like) -> Array:
    return _swapaxes(x, -1, -2)


def _at_least(*new_axes: tuple[int, ...]) -> Callable[..., Any]:
    """``new_axes`` are those that an array gains if it has no axis, one axis, and so on."""

    def at_least(*arys: Like) -> Any:
        found = [_expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in arys]
        return found[0] if len(found) == 1 else tuple(found)

    return at_least


implements(np.atleast_1d, view=True)(_at_least((0,)))
implements(np.atleast_2d, view=True)(_at_least((0, 1), (0,)))
implements(np.atleast_3d, view=True)(_at_least((0, 1, 2), (0, 2), (2,)))


@implements(np.broadcast_arrays, view=True)
def _broadcast_arrays(*args: Like, subok: bool = False) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*(known(x.shape) for x in args))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in args)
