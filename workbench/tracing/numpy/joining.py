"""Joining arrays, and splitting them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from workbench.arrays.devices import Array
from workbench.tracing.operands import as_operand, implements
from workbench.tracing.primitives.shapes import concatenate, expand_dims


@implements(np.concatenate)
def _concatenate(arrays: Sequence[Array], axis: int | None = 0, *, dtype: Any = None) -> Array:
    pieces = [as_operand(x) for x in arrays]
    if axis is None:
        pieces, axis = [np.ravel(x) for x in pieces], 0
    joined = concatenate(*pieces, axis=normalize_axis_index(axis, np.ndim(pieces[0])))
    return joined if dtype is None else joined.astype(dtype)


@implements(np.stack)
def _stack(arrays: Sequence[Array], axis: int = 0, *, dtype: Any = None) -> Array:
    return _concatenate([expand_dims(as_operand(x), axis=axis) for x in arrays], axis, dtype=dtype)
