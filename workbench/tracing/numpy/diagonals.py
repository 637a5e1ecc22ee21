"""Diagonals, triangles, and matrices with a pattern."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive
from workbench.tracing.numpy.axes import length
from workbench.tracing.numpy.repeating import rearranged
from workbench.tracing.operands import Like, constant, implements
from workbench.tracing.primitives.indexing import ARRAY, Part, gather
from workbench.tracing.primitives.shapes import batch_entries, indices_along, routed
from workbench.tracing.tracer import known


def _offsets(x: Array) -> Array:
    """The diagonal that each entry of a matrix is on: 0 for the main one, and more above it."""
    return indices_along(x, x.ndim - 1) - indices_along(x, max(x.ndim - 2, 0))[:, None]


def _only(mask: Array, x: Array) -> Array:
    """Zeros off the mask, even for a NaN. False is the zero that changes no dtype."""
    return np.where(mask, x, False)


def _diagonal_shape(x: Array, offset: int) -> tuple[Any, np.dtype]:
    *others, rows, columns = x.shape
    if None in (rows, columns):
        return (*others, None), x.dtype
    return (*others, max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)), x.dtype


def _diagonal_rule(g: Array, out: Array, x: Array, offset: int) -> Part:
    steps = indices_along(out, out.ndim - 1)
    return Part(g, [steps - min(offset, 0), steps + max(offset, 0)], (..., ARRAY, ARRAY))


# It is no mere gather, since NumPy's result is a view that cannot be written to.
diagonal = Primitive(
    "diagonal",
    lambda x, offset: np.diagonal(x, offset, x.ndim - 2, x.ndim - 1),
    _diagonal_shape,
    [_diagonal_rule],
    batch=batch_entries,
    uses=routed,
    drops=True,
    view=True,
    formula=lambda x, offset: gather(x, _offsets(x) == offset, pattern=(..., ARRAY)),
)


@implements(np.diagonal, view=True)
def _diagonal(a: Like, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return diagonal(np.moveaxis(a, (axis1, axis2), (-2, -1)), offset=int(offset))


@implements(np.trace)
def _trace(a: Like, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return np.sum(_diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.linalg.diagonal, view=True)
def _last_diagonal(x: Like, *, offset: int = 0) -> Array:
    return _diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def _last_trace(x: Like, *, offset: int = 0, dtype: Any = None) -> Array:
    return _trace(x, offset, -2, -1, dtype)


@implements(np.diagflat)
def _diagflat(v: Like, k: int = 0) -> Array:
    v = np.pad(np.ravel(v), (max(k, 0), max(-k, 0)))
    return _only(_offsets(v) == k, v)


@implements(np.diag, view=True)
def _diag(v: Like, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"np.diag takes a vector or a matrix, but this has {v.ndim} axes.")
    return _diagflat(v, k) if v.ndim == 1 else _diagonal(v, k)


@implements(np.tril)
def _tril(m: Like, k: int = 0) -> Array:
    return _only(_offsets(m) <= k, m)


@implements(np.triu)
def _triu(m: Like, k: int = 0) -> Array:
    return _only(_offsets(m) >= k, m)


def _from_shape(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda arr, *args, **options: function(
        np.broadcast_to(0, known(arr.shape)), *args, **options
    )


for _function in (np.tril_indices_from, np.triu_indices_from, np.diag_indices_from):
    implements(_function)(_from_shape(_function))


@implements(np.vander)
def _vander(x: Like, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        raise ValueError(f"np.vander takes a vector, but this has {x.ndim} axes.")
    powers = np.arange(length(x, 0) if N is None else N)
    return x[:, None] ** constant(powers if increasing else powers[::-1], x)


@implements("scipy.linalg.block_diag")
def _block_diag(*arrs: Like) -> Array:
    from scipy.linalg import block_diag

    return rearranged(block_diag, *arrs)


@implements("scipy.linalg.toeplitz")
def _toeplitz(c: Like, r: Like = None) -> Array:
    from scipy.linalg import toeplitz

    return rearranged(toeplitz, c, c if r is None else r)


@implements("scipy.linalg.circulant")
def _circulant(c: Like) -> Array:
    from scipy.linalg import circulant

    return rearranged(circulant, c)
