"""Sums, means, spreads and extremes."""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive
from workbench.tracing.operands import Like, implements
from workbench.tracing.primitives import reductions
from workbench.tracing.primitives.reductions import Axis, axes_of, cumsum, norm, share
from workbench.tracing.refusals import unsupported


def _reduces(primitive: Primitive, *functions: Any) -> None:
    @implements(*functions)
    def reduce(a: Like, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
        return primitive(a if dtype is None else a.astype(dtype), axis=axis, keepdims=keepdims)


_reduces(reductions.total, np.sum)
_reduces(reductions.mean, np.mean)
_reduces(reductions.largest, np.max, np.amax)
_reduces(reductions.smallest, np.min, np.amin)
_reduces(reductions.argmax, np.argmax)
_reduces(reductions.argmin, np.argmin)
_reduces(reductions.any_true, np.any)
_reduces(reductions.all_true, np.all)


@implements(np.cumsum)
def _cumsum(a: Like, axis: int | None = None) -> Array:
    return cumsum(np.ravel(a), axis=0) if axis is None else cumsum(a, axis=axis)


@implements(np.var)
def _var(a: Like, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    squares = np.square(a - np.mean(a, axis, keepdims=True))
    return share(np.sum(squares, axis, keepdims=keepdims), a, axis=axis, ddof=ddof)


@implements(np.std)
def _std(a: Like, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """As a norm, it has a gradient where its squares leave the range, and 0 at its tip."""
    length = norm(a - np.mean(a, axis, keepdims=True), axis=axis, keepdims=keepdims)
    one = np.ones_like(length, np.float64)
    return length * np.sqrt(share(one, a, axis=axis, ddof=ddof)).astype(length.dtype)


@implements(np.linalg.norm)
def _norm(x: Like, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    of_vectors = ord is None or len(axes_of(x, axis)) == 1
    if ord is None or ord == (2 if of_vectors else "fro"):
        return norm(x, axis=axis, keepdims=keepdims)
    if of_vectors and ord == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims)
    if of_vectors and 0 < ord < np.inf:
        return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)
    unsupported(f"numpy.linalg.norm with ord={ord!r}")
