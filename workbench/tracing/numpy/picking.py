"""Taking entries by their indices, and sorting, which takes them in order."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from workbench.arrays.devices import Array
from workbench.tracing.operands import Like, implements
from workbench.tracing.primitives.indexing import ARRAY, argsort, gather, gather_along


@implements(np.take)
def _take(a: Like, indices: Like, axis: int | None = None) -> Array:
    if axis is None:
        a, axis = np.ravel(a), 0
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    return gather(a, indices.astype(np.intp, copy=False), pattern=(*before, ARRAY))


@implements(np.take_along_axis)
def _take_along_axis(arr: Like, indices: Like, axis: int | None = -1) -> Array:
    if axis is None:
        arr, axis = np.ravel(arr), 0
    return gather_along(arr, indices, axis=normalize_axis_index(axis, arr.ndim))


@implements(np.argsort)
def _argsort(a: Like, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return argsort(a.ravel() if axis is None else a, axis=axis or 0)


@implements(np.sort)
def _sort(a: Like, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return _take_along_axis(a, np.argsort(a, axis), axis)
