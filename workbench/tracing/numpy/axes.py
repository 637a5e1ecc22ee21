"""Ways to work along one axis of an array, whichever it is."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from workbench.arrays.devices import Array
from workbench.tracing.primitives.indexing import ARRAY, gather
from workbench.tracing.primitives.reductions import Axis, axes_of
from workbench.tracing.tracer import known


def cut(x: Array, axis: int, start: Any = None, stop: Any = None, step: Any = None) -> Array:
    """``x[start:stop:step]`` along this axis."""
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (slice(start, stop, step),)]


def picked(x: Array, axis: int, index: Any) -> Array:
    """``x[index]`` along this axis. Unlike with NumPy's own, the index alone may be traced."""
    return gather(x, index, pattern=(*(slice(None),) * normalize_axis_index(axis, x.ndim), ARRAY))


def length(x: Array, axis: int) -> int:
    """The size of one axis. Those of the others need not be known."""
    return known([x.shape[normalize_axis_index(axis, x.ndim)]])[0]


def with_axis(x: Array, axis: int | None) -> tuple[Array, int]:
    """An axis of None means the one axis of the flattened array."""
    return (np.ravel(x), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def in_lines(x: Array, axis: Axis) -> Array:
    """``x`` with the axes that are to be reduced merged into one, which comes last."""
    axes = sorted(axes_of(x, axis))
    if len(axes) == x.ndim:
        return np.ravel(x)
    x = np.moveaxis(x, axes, range(-len(axes), 0))
    if len(axes) == 1:
        return x
    sizes, rank = known(x.shape), x.ndim - len(axes)
    return x.reshape(*sizes[:rank], math.prod(sizes[rank:]))


def with_kept_axes(reduced: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """What ``keepdims`` asks for. Axes are counted from the end, so others may stand before them."""
    axes = tuple(k - x.ndim for k in axes_of(x, axis))
    return np.expand_dims(reduced, axes) if keepdims and axes else reduced
