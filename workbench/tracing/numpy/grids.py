"""Evenly spaced points. They move with their ends, and so have a gradient."""

import operator
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import float_dtype
from workbench.tracing.numpy.repeating import plain
from workbench.tracing.operands import Like, Operand, constant, implements


def _counting(num: int, dtype: Any, *ends: Array) -> Array:
    """0, 1, 2, … along a new first axis, before those of the ends."""
    if (num := operator.index(num)) < 0:
        raise ValueError(f"The number of points cannot be negative, but it is {num}.")
    steps = np.arange(num, dtype=dtype).reshape(num, *(1,) * max(map(np.ndim, ends)))
    return constant(steps, next((x for x in ends if hasattr(x, "dtype")), None))


def _finished(points: Array, dtype: Any, axis: int) -> Array:
    return np.moveaxis(points if dtype is None else points.astype(dtype), 0, axis)


def _spaced(
    start: Array, stop: Array, num: int, endpoint: bool, *others: Array
) -> tuple[Array, Array]:
    """The points and their step."""
    dtype = float_dtype(np.result_type(start, stop))
    start, stop = (x.astype(dtype) if hasattr(x, "dtype") else x for x in (start, stop))
    steps, gaps = _counting(num, np.intp, start, stop, *others), num - 1 if endpoint else num
    step = (stop - start) / max(gaps, 1)
    points = start + steps.astype(dtype) * step
    if gaps < 1:
        return points, np.nan
    return np.where(steps == gaps, stop, points), step


@implements(np.linspace)
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    points, step = _spaced(start, stop, num, endpoint)
    is_whole = dtype is not None and np.issubdtype(dtype, np.integer)
    points = _finished(np.floor(points) if is_whole else points, dtype, axis)
    return (points, step) if retstep else points


@implements(np.logspace)
def _logspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    base: Operand = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    return _finished(base ** _spaced(start, stop, num, endpoint, base)[0], dtype, axis)


@implements(np.geomspace)
def _geomspace(
    start: Like, stop: Like, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Array:
    start, stop = start.astype(np.float64), stop.astype(np.float64)
    sign, steps = np.sign(start), _counting(num, np.intp, start, stop)
    points = sign * _logspace(np.log10(start * sign), np.log10(stop * sign), num, endpoint)
    # The ends are exact.
    points = np.where(steps == num - 1, stop, points) if endpoint else points
    return _finished(np.where(steps == 0, start, points), dtype, axis)


@implements(np.arange)
def arange(
    start: Operand = 0, stop: Operand = None, step: Operand = None, dtype: Any = None
) -> Array:
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    points = np.arange(plain(start), plain(stop), plain(step), dtype=dtype)
    if points.dtype.kind != "f":
        return points
    return (start + step * _counting(len(points), np.float64, start, step, stop)).astype(
        points.dtype
    )


@implements(np.meshgrid, view=True)
def _meshgrid(*xi: Like, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', but it is {indexing!r}.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        np.expand_dims(x if x.ndim == 1 else np.ravel(x), tuple(k for k in axes if k != axis))
        for x, axis in zip(xi, axes, strict=True)
    ]
    grids = grids if sparse else list(np.broadcast_arrays(*grids))
    return tuple(x.copy() if copy else x for x in grids)
