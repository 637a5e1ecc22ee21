"""Norms, and distances, which are norms of differences. At zero, the tip of its cone, each has slope 0."""

import math
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import widen
from workbench.tracing.core import Primitive
from workbench.tracing.operands import Like, constant, implements
from workbench.tracing.primitives.elementwise import stop_gradient
from workbench.tracing.primitives.linalg import MATRIX, invertible
from workbench.tracing.primitives.reductions import Axis, axes_of, kept, norm, reduction
from workbench.tracing.refusals import unsupported
from workbench.tracing.tracer import innermost, known


def _p_norm(p: float) -> Primitive:
    def value(x: Array, axis: Axis, keepdims: bool) -> Array:
        return np.sum(np.abs(x) ** p, axis, keepdims=keepdims) ** (1 / p)

    def rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
        """The slope has no scale. So divide by the entry that counts most, and no power overflows."""
        if 0 in x.shape:
            return x
        sizes = np.abs(widen(x))
        unit = stop_gradient((np.max if p > 0 else np.min)(sizes, axis, keepdims=True))
        sizes = np.where(unit == 0, 1, sizes / np.where(unit == 0, 1, unit))
        shares = sizes / value(sizes, axis, True)
        slope = np.sign(x) * (np.where(x == 0, 1, shares) if p < 1 else shares) ** (p - 1)
        return kept(g, axis, keepdims) * np.where(unit == 0, 0, slope)

    return reduction("p_norm", value, rule, formula=value)


def _largest(sizes: Array, axis: Axis, keepdims: bool) -> Array:
    """Of no entries, it is zero."""
    empty = any(sizes.shape[i] == 0 for i in axes_of(sizes, axis))
    return (np.sum if empty else np.max)(sizes, axis, keepdims=keepdims)


@implements(np.linalg.vector_norm)
def _vector_norm(x: Like, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Array:
    # To NumPy, bfloat16 is no float.
    x = x if x.dtype.kind == "f" else x.astype(float)
    if isinstance(ord, str):
        raise ValueError(f"A vector has no norm of order {ord!r}.")
    if ord in (None, 2):
        return norm(x, axis=axis, keepdims=keepdims)
    if ord == 0:
        return np.sum((x != 0).astype(x.dtype), axis, keepdims=keepdims)
    if ord in (1, np.inf, -np.inf):
        join: Any = {1: np.sum, np.inf: _largest, -np.inf: np.min}[ord]
        return join(np.abs(x), axis, keepdims=keepdims)
    return _p_norm(float(ord))(x, axis=axis, keepdims=keepdims)


@implements(np.linalg.matrix_norm)
def _matrix_norm(x: Like, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """Each of the others is a norm of the singular values, or of the sums of rows or columns."""
    if ord in (None, "fro", "f"):
        return _vector_norm(x, axis=MATRIX, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        sizes = np.linalg.svd(x, compute_uv=False)
    elif ord in (1, -1, np.inf, -np.inf):
        sizes = _vector_norm(x, axis=-2 if abs(ord) == 1 else -1, ord=1)
    else:
        raise ValueError(f"A matrix has no norm of order {ord!r}.")
    found = _vector_norm(sizes, axis=-1, ord=1 if ord == "nuc" else ord * np.inf)
    return found[..., None, None] if keepdims else found


@implements(np.linalg.norm)
def _norm(x: Like, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    if ord is None or len(axes := axes_of(x, axis)) == 1:
        return _vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"A norm of order {ord!r} is over one axis or two, not {len(axes)}.")
    found = _matrix_norm(np.moveaxis(x, axes, MATRIX), ord=ord)
    return np.expand_dims(found, axes) if keepdims else found


@implements("scipy.linalg.norm")
def _scipy_norm(
    a: Like, ord: Any = None, axis: Axis = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    """Unlike NumPy's, SciPy's length of a vector does not overflow."""
    if a.ndim == 1 and ord in (None, 2) and axis is None and not keepdims and a.dtype.char in "fd":
        unit = stop_gradient(_vector_norm(a, ord=np.inf))
        unit = np.where((unit == 0) | np.isinf(unit), 1, unit)
        return _norm(a / unit) * unit
    return _norm(a, ord, axis, keepdims)


@implements(np.linalg.cond)
def _cond(x: Like, p: Any = None) -> Array:
    """It is infinite for a singular matrix."""
    if p in (None, 2, -2):
        s = np.linalg.svd(x, compute_uv=False)
        above, below = (s[..., -1], s[..., 0]) if p == -2 else (s[..., 0], s[..., -1])
        singular = below == 0
        found = above / np.where(singular, 1, below)
    else:
        singular = np.linalg.slogdet(x)[0] == 0
        found = _matrix_norm(x, ord=p) * _matrix_norm(np.linalg.inv(invertible(x, singular)), ord=p)
    return np.where(singular, np.inf, found)[()]


_ORDERS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}


def _distances(a: Array, b: Array, metric: Any, p: float, VI: Array) -> Array:
    """Between the vectors along the last axis."""
    a, b = a.astype(float), b.astype(float)
    if metric == "mahalanobis" and VI is not None:
        squares = np.sum((a - b) @ VI * (a - b), -1)
        return np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))
    if metric == "sqeuclidean":
        return np.sum(np.square(a - b), -1)
    if metric == "correlation":
        a, b = (x - np.mean(x, -1, keepdims=True) for x in (a, b))
    if metric in ("cosine", "correlation"):
        a, b = (x / _vector_norm(x, axis=-1, keepdims=True) for x in (a, b))
        # This is 1 − a·b, but rounding cannot make it negative.
        return np.sum(np.square(a - b), -1) / 2
    if metric not in (*_ORDERS, "minkowski"):
        unsupported(f"the distance {metric!r}")
    return _vector_norm(a - b, axis=-1, ord=_ORDERS.get(metric, p))


@implements("scipy.spatial.distance.cdist")
def _cdist(
    XA: Like, XB: Like, metric: Any = "euclidean", *, p: float = 2, VI: Like = None
) -> Array:
    if XA.ndim != 2 or XB.ndim != 2 or len({XA.shape[1], XB.shape[1]} - {None}) > 1:
        raise ValueError("cdist takes two matrices with the same number of columns.")
    return _distances(XA[:, None], XB, metric, p, VI)


@implements("scipy.spatial.distance.pdist")
def _pdist(X: Like, metric: Any = "euclidean", *, p: float = 2, VI: Like = None) -> Array:
    if X.ndim != 2:
        raise ValueError(f"pdist takes a matrix, but this has shape {X.shape}.")
    first, second = (constant(i, X) for i in np.triu_indices(len(X), 1))
    return _distances(X[first], X[second], metric, p, VI)


@implements("scipy.spatial.distance.squareform")
def _squareform(X: Like, force: str = "no", checks: bool = True) -> Array:
    """SciPy's own function arranges the entries' numbers, and checks the values if they are known."""
    from scipy.spatial.distance import squareform

    if checks and isinstance(values := innermost(X), np.ndarray) and values.shape == X.shape:
        squareform(values)
    numbers = np.arange(1, math.prod(known(X.shape)) + 1).reshape(X.shape)
    places = constant(squareform(numbers, force, checks=False), X)
    return np.concatenate([constant(np.zeros(1, X.dtype), X), np.ravel(X)])[places]
