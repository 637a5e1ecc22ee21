"""Slopes and areas of sampled curves. Each sets an array beside itself, shifted by one place."""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import float_dtype
from workbench.tracing.inference import agreed
from workbench.tracing.numpy.axes import cut, length
from workbench.tracing.operands import Like, Operand, implements
from workbench.tracing.primitives.reductions import Axis, axes_of
from workbench.tracing.primitives.shapes import broadcast_like
from workbench.tracing.tracer import Tracer


@implements(np.diff, view=True)
def _diff(a: Like, n: int = 1, axis: int = -1, prepend: Like = None, append: Like = None) -> Array:
    if n < 0:
        raise ValueError(f"The order of a difference cannot be negative, but it is {n}.")
    if n and (prepend is not None or append is not None):
        edge = np.sum(cut(a, axis, 0, 0), axis, keepdims=True)
        given = [x for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else broadcast_like(x, edge) for x in given], axis)
    for _ in range(n):
        later, earlier = cut(a, axis, 1), cut(a, axis, 0, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def _ediff1d(ary: Like, to_end: Like = None, to_begin: Like = None) -> Array:
    given = [x for x in (to_begin, np.diff(np.ravel(ary)), to_end) if x is not None]
    return np.concatenate([np.ravel(x).astype(ary.dtype) for x in given])


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis: the slope at each point of the parabola through it and its neighbours."""
    if f.shape[-1] is not None and f.shape[-1] <= edge_order:
        raise ValueError(f"This gradient needs at least {edge_order + 1} entries along its axis.")
    if np.ndim(spacing):
        agreed([f.shape[-1], *spacing.shape], "The numbers of samples and of their coordinates")
        h = np.diff(spacing.astype(float_dtype(spacing.dtype)))
        is_even = not isinstance(h, Tracer) and bool(np.all(h == h[0]))
    else:
        h, is_even = np.ones_like(f[(0,) * (f.ndim - 1)][1:]) * spacing, True
    chords, spans = np.diff(f) / h, h[:-1] + h[1:]
    if is_even:
        inside = (f[..., 2:] - f[..., :-2]) / spans
    else:
        inside = (h[1:] * chords[..., :-1] + h[:-1] * chords[..., 1:]) / spans
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first = first - h[0] * np.diff(chords[..., :2]) / spans[0]
        last = last + h[-1] * np.diff(chords[..., -2:]) / spans[-1]
    return np.concatenate([first, inside, last], -1).astype(f.dtype)


@implements(np.gradient)
def _gradient(f: Like, *varargs: Operand, axis: Axis = None, edge_order: int = 1) -> Any:
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, but it is {edge_order}.")
    f, axes, spacings = f.astype(float_dtype(f.dtype)), axes_of(f, axis), varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    agreed([len(axes), len(spacings)], "The numbers of axes and of spacings")
    found = tuple(
        np.moveaxis(_slopes(np.moveaxis(f, k, -1), spacing, edge_order), -1, k)
        for k, spacing in zip(axes, spacings, strict=True)
    )
    return found[0] if len(found) == 1 else found


def _widths(y: Array, x: Array, dx: Array, axis: int) -> Array:
    """The width of each interval, to broadcast against ``y``."""
    if x is None:
        return dx
    if x.ndim > 1:
        return np.diff(x, axis=axis)
    return np.diff(x)[(..., *(None,) * (y.ndim - 1 - axis % y.ndim))]


def _trapezoids(y: Array, x: Array, dx: Array, axis: int) -> Array:
    return _widths(y, x, dx, axis) * (cut(y, axis, 1) + cut(y, axis, 0, -1)) / 2.0


@implements(np.trapezoid, "scipy.integrate.trapezoid")
def _trapezoid(y: Like, x: Like = None, dx: Operand = 1.0, axis: int = -1) -> Array:
    return np.sum(_trapezoids(y, x, dx, axis), axis)


@implements("scipy.integrate.cumulative_trapezoid")
def _cumulative_trapezoid(
    y: Like, x: Like = None, dx: Operand = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    if initial not in (None, 0):
        raise ValueError(f"initial must be None or 0, but it is {initial}.")
    areas = np.cumsum(_trapezoids(y, x, dx, axis), axis)
    if initial is None:
        return areas
    return np.concatenate([np.zeros_like(cut(y, axis, 0, 1), areas.dtype), areas], axis)


def _ratio(top: Array, bottom: Array) -> Array:
    """SciPy counts a ratio to an interval of no width as 0."""
    return np.where(bottom == 0, 0, top / np.where(bottom == 0, 1, bottom))


@implements("scipy.integrate.simpson")
def _simpson(y: Like, x: Like = None, *, dx: Operand = 1.0, axis: int = -1) -> Array:
    """The area under a parabola for each pair of intervals. One left over gets the last parabola."""
    if (count := length(y, axis)) < 3:
        return _trapezoid(y, x, dx, axis)
    # SciPy keeps a narrow dtype only for even spacing with no interval left over.
    dtype = float_dtype(y.dtype) if x is None and count % 2 else np.dtype(np.float64)
    h = np.ones_like(cut(y, axis, 1), dtype) * _widths(y, x, dx, axis)
    y, h = np.moveaxis(y, axis, -1), np.moveaxis(h, axis, -1)
    a, b = h[..., :-1:2], h[..., 1::2]
    heights = (
        y[..., :-2:2] * (2 - _ratio(b, a))
        + y[..., 1:-1:2] * (a + b) * _ratio(a + b, a * b)
        + y[..., 2::2] * (2 - _ratio(a, b))
    )
    area = np.sum((a + b) * heights, -1) / 6
    if count % 2:
        return area
    a, b = h[..., -2], h[..., -1]
    rest = (
        y[..., -1] * _ratio(2 * b + 3 * a, a + b)
        + y[..., -2] * _ratio(b + 3 * a, a)
        - y[..., -3] * _ratio(b * b, a * (a + b))
    )
    return area + b * rest / 6
