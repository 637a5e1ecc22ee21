"""``np.linalg``, for one matrix or a stack. Where NumPy reads only one triangle, so do these."""

import functools
import operator
from functools import partial
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import float_dtype, resolution
from workbench.tracing.operands import Like, implements
from workbench.tracing.primitives.elementwise import stop_gradient
from workbench.tracing.primitives.factors import (
    SMALL_CUTOFF,
    completed,
    eigenpairs,
    factors,
    kept_values,
    orthonormal,
    pseudoinverse,
    svd,
)
from workbench.tracing.primitives.linalg import (
    band,
    cholesky,
    determinant,
    inverse,
    log_determinant,
    mirrored,
    solve,
    transposed,
    triangle,
)
from workbench.tracing.primitives.shapes import broadcast_like
from workbench.tracing.refusals import Untraceable, unsupported
from workbench.tracing.tracer import Tracer, known


def matrices(a: Array) -> Array:
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"A matrix has two axes, but this array has shape {a.shape}.")
    return a.astype(float_dtype(a.dtype), copy=False)


def squares(a: Array) -> Array:
    if len(set((a := matrices(a)).shape[-2:]) - {None}) > 1:
        raise np.linalg.LinAlgError(f"The matrix must be square, but it has shape {a.shape}.")
    return a


def _named(function: Any, *parts: Array) -> Any:
    """The parts in the named tuple that NumPy's function gives, whose class is not public."""
    return type(function(np.eye(1)))(*parts)


def solved(a: Array, b: Array, lower: bool | None = None) -> Array:
    """A⁻¹·b for a vector or for matrices. With ``lower``, only that triangle of A is read."""
    if b.ndim == 1:
        return solved(a, b[:, None], lower)[..., 0]
    a = squares(a)
    return solve(a if lower is None else triangle(a, lower), matrices(b), lower=lower)


@implements(np.linalg.solve)
def _solve(a: Like, b: Like) -> Array:
    return solved(a, b)


@implements(np.linalg.inv)
def _inv(a: Like) -> Array:
    return inverse(squares(a))


@implements(np.linalg.det)
def _det(a: Like) -> Array:
    return determinant(squares(a))


@implements(np.linalg.slogdet)
def _slogdet(a: Like) -> Any:
    sign, logarithm = np.moveaxis(log_determinant(squares(a)), -1, 0)
    return _named(np.linalg.slogdet, stop_gradient(sign), logarithm)


@implements(np.linalg.cholesky)
def _cholesky(a: Like, *, upper: bool = False) -> Array:
    factor = cholesky(mirrored(squares(a), lower=not upper))
    return transposed(factor) if upper else factor


@implements(np.linalg.eigh)
def _eigh(a: Like, UPLO: str = "L") -> Any:
    n = (a := squares(a)).shape[-1]
    found = factors(partial(np.linalg.eigh, UPLO=UPLO), [(1, n), (n, n)], a)
    return _named(np.linalg.eigh, *eigenpairs(mirrored(a, UPLO.upper() == "L"), *found))


@implements(np.linalg.eigvalsh)
def _eigvalsh(a: Like, UPLO: str = "L") -> Array:
    return _eigh(a, UPLO).eigenvalues


@implements(np.linalg.eig, np.linalg.eigvals, "scipy.linalg.eig", "scipy.linalg.eigvals")
def _eig(*args: Any, **options: Any) -> Any:
    raise Untraceable(
        "The eigenvalues of a general matrix may be complex, and only real numbers are traced. For a "
        "symmetric matrix, use np.linalg.eigh or eigvalsh. For singular values, use np.linalg.svd."
    )


@implements(np.linalg.svd)
def _svd(
    a: Like, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian:
        w, u = _eigh(a)
        order = np.argsort(np.abs(w))[..., ::-1]
        w, u = np.take_along_axis(w, order, -1), np.take_along_axis(u, order[..., None, :], -1)
        s, v = np.where(w < 0, -w, w), np.where(w[..., None, :] < 0, -u, u)
    else:
        u, s, v = svd(matrices(a), full=bool(full_matrices and compute_uv))
    return _named(np.linalg.svd, u, s, transposed(v)) if compute_uv else s


@implements(np.linalg.svdvals)
def _svdvals(x: Like) -> Array:
    return _svd(x, compute_uv=False)


@implements(np.linalg.qr)
def _qr(a: Like, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        unsupported(f"numpy.linalg.qr with mode={mode!r}")
    m, n = known((a := matrices(a)).shape[-2:])
    k = m if mode == "complete" else min(m, n)
    function = partial(np.linalg.qr, mode="reduced" if mode == "r" else mode)
    whole, r = factors(function, [(m, k), (k, n)], a)
    q = orthonormal(whole[..., :n], a[..., :m])
    # R has LAPACK's digits, and the slope of Qᵀ·A.
    product = triangle(transposed(q) @ a, lower=False)
    r = r + np.concatenate([product - stop_gradient(product), np.zeros_like(r[..., n:, :])], -2)
    return r if mode == "r" else _named(np.linalg.qr, completed(q, whole, a), r)


def pseudoinverted(a: Array, rtol: Any, atol: Any = 0) -> Array:
    if np.ndim(rtol) or np.ndim(atol):
        unsupported("a pseudoinverse with a cutoff for each matrix")
    known((a := matrices(a)).shape[-2:])
    return pseudoinverse(a, rtol=None if rtol is None else float(rtol), atol=float(atol))


@implements(np.linalg.pinv)
def _pinv(
    a: Like, rcond: Any = None, hermitian: bool = False, *, rtol: Any = SMALL_CUTOFF
) -> Array:
    a = mirrored(squares(a), lower=True) if hermitian else a
    return pseudoinverted(a, rtol if rcond is None else rcond)


def least_squares(a: Array, b: Array, rtol: float | None) -> tuple[Array, Array, Array, Array]:
    """The solution, each column's squared error, the rank and the singular values."""
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise np.linalg.LinAlgError("lstsq takes one matrix, and one vector or matrix.")
    x, s = pseudoinverted(a, rtol) @ b, _svdvals(a)
    rank, (m, n) = np.sum(kept_values(s, a, rtol, 0)), a.shape
    errors = np.sum(np.square(b - a @ x), 0, keepdims=b.ndim == 1)
    # NumPy gives no errors if the rank is too low. Where a shape cannot wait for that, they are NaN.
    if m <= n or (not isinstance(rank, Tracer) and rank < n):
        return x, errors[:0], rank, s
    return x, np.where(rank < n, np.nan, errors), rank, s


@implements(np.linalg.lstsq)
def _lstsq(a: Like, b: Like, rcond: float | None = None) -> tuple[Array, ...]:
    dtype = np.result_type(float_dtype(a.dtype), float_dtype(b.dtype))
    # LAPACK reads a cutoff outside (0, 1) as the machine's precision.
    rtol = rcond if rcond is None or 0 < rcond < 1 else resolution(np.dtype(float)) / 2
    x, errors, rank, s = least_squares(a.astype(float), b.astype(float), rtol)
    return x.astype(dtype), errors.astype(dtype), rank.astype(np.int32), s.astype(dtype)


@implements(np.linalg.matrix_rank)
def _matrix_rank(A: Like, tol: Like = None, hermitian: bool = False, *, rtol: Like = None) -> Array:
    if A.ndim < 2:
        return np.any(A != 0).astype(int)
    s = _svd(stop_gradient(A), compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return np.sum(s > tol[..., None], -1)
    known(A.shape[-2:])
    return np.sum(kept_values(s, matrices(A), None if rtol is None else rtol[..., None], 0), -1)


@implements(np.linalg.matrix_power, view=True)
def _matrix_power(a: Like, n: int) -> Array:
    """By repeated squaring."""
    floats, n = squares(a), operator.index(n)
    if n == 0:
        return broadcast_like((band(a) == 0).astype(a.dtype), a)
    powers = [inverse(floats) if n < 0 else a]
    while 2 ** len(powers) <= abs(n):
        powers.append(powers[-1] @ powers[-1])
    return functools.reduce(np.matmul, [x for k, x in enumerate(powers) if abs(n) >> k & 1])
