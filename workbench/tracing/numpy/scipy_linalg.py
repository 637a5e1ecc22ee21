"""``scipy.linalg``, and the multivariate normal distribution, which is a Cholesky factor and a solve.

SciPy may overwrite an argument and may check it for NaN. Neither changes a result, so these do neither.
"""

import math
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import float_dtype, resolution
from workbench.tracing.inference import agreed
from workbench.tracing.numpy.linalg import least_squares, pseudoinverted, solved, squares
from workbench.tracing.operands import Like, as_operand, constant, implements
from workbench.tracing.primitives.elementwise import stop_gradient
from workbench.tracing.primitives.factors import eigenpairs, factors
from workbench.tracing.primitives.linalg import (
    band,
    matrix_function,
    mirrored,
    on_host,
    transposed,
)
from workbench.tracing.refusals import unsupported
from workbench.tracing.tracer import known


@implements("scipy.linalg.solve_triangular")
def _solve_triangular(
    a: Like,
    b: Like,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    a = np.where(band(a) == 0, 1, a) if unit_diagonal else a
    return solved(a, b, bool(lower)) if trans in (0, "N") else solved(transposed(a), b, not lower)


@implements("scipy.linalg.cholesky")
def _cholesky(
    a: Like, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return np.linalg.cholesky(a) if lower else transposed(np.linalg.cholesky(transposed(a)))


@implements("scipy.linalg.cho_factor")
def _cho_factor(
    a: Like, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The other triangle keeps what it held."""
    return np.where(band(a) > 0 if lower else band(a) < 0, a, _cholesky(a, lower)), lower


@implements("scipy.linalg.cho_solve")
def _cho_solve(
    c_and_lower: Any, b: Like, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    c = as_operand(c_and_lower[0])
    c = c if c_and_lower[1] else transposed(c)
    x = solved(transposed(c), solved(c, b[:, None] if b.ndim == 1 else b, True), False)
    return x[..., 0] if b.ndim == 1 else x


@implements("scipy.linalg.solve")
def _solve(
    a: Like,
    b: Like,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    """SciPy reads only the entries that ``assume_a`` allows."""
    if assume_a in ("pos", "positive definite"):
        return _cho_solve((_cholesky(a, lower), lower), b)
    if assume_a in ("upper triangular", "lower triangular"):
        return _solve_triangular(a, b, int(transposed), assume_a == "lower triangular")
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        a = mirrored(a, lower)
    elif assume_a in ("diagonal", "tridiagonal"):
        a = np.where(np.abs(band(a)) <= (0 if assume_a == "diagonal" else 1), a, 0)
    elif assume_a not in (None, "gen", "general", "banded"):
        unsupported(f"scipy.linalg.solve with assume_a={assume_a!r}")
    return solved(np.swapaxes(a, -1, -2) if transposed else a, b)


@implements("scipy.linalg.inv")
def _inv(a: Like, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.inv(a)


@implements("scipy.linalg.det")
def _det(a: Like, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.det(a).astype(float)


def _scipy_eigh(*matrices: Array, chosen: Any, **options: Any) -> list[Array]:
    """All values and vectors. Signs depend on the options, even on which vectors are asked for."""
    from scipy.linalg import eigh

    def of_one(*pair: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        w, v = eigh(*pair, **options)
        if chosen is not None:
            v[:, chosen[0] : chosen[1] + 1] = eigh(*pair, subset_by_index=chosen, **options)[1]
        return w, v

    return on_host(of_one, ",".join(["(n,n)"] * len(matrices)) + "->(n),(n,n)", *matrices)


@implements("scipy.linalg.eigh")
def _eigh(
    a: Like,
    b: Like = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    driver: str | None = None,
) -> Any:
    n = (a := squares(a)).shape[-1]
    function = partial(_scipy_eigh, chosen=subset_by_index, lower=lower, driver=driver)
    if b is None:
        w, v = eigenpairs(mirrored(a, lower), *factors(function, [(1, n), (n, n)], a))
    else:
        # With B = L·Lᵀ, the problem A·v = w·B·v is the ordinary one for L⁻¹·A·L⁻ᵀ and Lᵀ·v.
        root = np.linalg.cholesky(mirrored(b, lower))
        reduced = solved(root, transposed(solved(root, mirrored(a, lower), True)), True)
        row, v = factors(function, [(1, n), (n, n)], a.astype(reduced.dtype), b)
        w, v = eigenpairs(reduced, row, transposed(stop_gradient(root)) @ v)
        v = solved(transposed(root), v, False)
    if subset_by_index is not None:
        w, v = (x[..., subset_by_index[0] : subset_by_index[1] + 1] for x in (w, v))
    return w if eigvals_only else (w, v)


@implements("scipy.linalg.eigvalsh")
def _eigvalsh(a: Like, b: Like = None, **options: Any) -> Array:
    return _eigh(a, b, eigvals_only=True, **options)


@implements("scipy.linalg.svd")
def _svd(
    a: Like,
    full_matrices: bool = True,
    compute_uv: Any = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    found = np.linalg.svd(a, full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


@implements("scipy.linalg.svdvals")
def _svdvals(a: Like, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.svd(a, compute_uv=False)


@implements("scipy.linalg.pinv")
def _pinv(a: Like, *, atol: Any = None, rtol: Any = None, check_finite: bool = True) -> Array:
    return pseudoinverted(a, rtol, atol or 0)


@implements("scipy.linalg.lstsq")
def _lstsq(
    a: Like,
    b: Like,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    dtype = np.result_type(float_dtype(a.dtype), float_dtype(b.dtype))
    rtol = resolution(dtype) if cond is None else cond if 0 < cond < 1 else resolution(dtype) / 2
    x, errors, rank, s = least_squares(a.astype(dtype), b.astype(dtype), rtol)
    return x, errors[0] if b.ndim == 1 and len(errors) else errors, rank, s


@implements("scipy.linalg.expm")
def _expm(A: Like) -> Array:
    known(A.shape[-2:])
    return matrix_function(squares(A), name="expm")


@implements("scipy.linalg.sqrtm")
def _sqrtm(A: Like) -> Array:
    known(A.shape[-2:])
    return matrix_function(squares(A), name="sqrtm")


@implements("scipy.linalg.solve_sylvester")
def _solve_sylvester(a: Like, b: Like, q: Like) -> Array:
    """AX + XB = Q, as one system for all entries of X. So it suits small matrices only."""
    left, right = (constant(np.eye(n, dtype=float_dtype(q.dtype)), q) for n in known(q.shape))
    system = np.kron(a, right) + np.kron(left, b.T)
    return np.linalg.solve(system, q.ravel()).reshape(q.shape)


@implements("scipy.linalg.solve_banded")
def _solve_banded(
    l_and_u: tuple[int, int], ab: Like, b: Like, *, check_finite: bool = True
) -> Array:
    """It is solved as a dense matrix."""
    (lower, upper), (bands, n) = l_and_u, known(ab.shape)
    agreed([bands, lower + upper + 1], "The rows of ab and l + u + 1")
    rows, columns = np.indices((n, n))
    band_of = upper + rows - columns
    inside = constant((band_of >= 0) & (band_of < bands), ab)
    return np.linalg.solve(np.where(inside, ab[band_of % bands, columns], 0), b)


@implements("scipy.stats.multivariate_normal.entropy")
def _normal_entropy(mean: Like = None, cov: Like = 1) -> Array:
    peak = np.zeros_like(np.atleast_2d(cov)[0] if mean is None else np.atleast_1d(mean))
    return peak.size / 2 - _normal_logpdf(peak, peak, cov)


@implements("scipy.stats.multivariate_normal.logpdf")
def _normal_logpdf(
    x: Like, mean: Like = None, cov: Like = 1, allow_singular: bool = False
) -> Array:
    if allow_singular:
        unsupported("multivariate_normal with allow_singular=True")
    cov = constant(cov, x if mean is None else mean) if isinstance(cov, int) else cov
    x, cov = x.astype(float), cov.astype(float)
    n = (len(cov) if cov.ndim == 2 else 1) if mean is None else mean.size
    if cov.ndim < 2:
        cov = np.where(constant(np.eye(n, dtype=bool), cov), cov, 0)
    x = x[..., None] if n == 1 and x.ndim < 2 else x
    agreed([n, *cov.shape], "The sizes of the mean and the covariance")
    x = x if mean is None else x - mean
    root = np.linalg.cholesky(cov)
    distances = np.sum(np.square(solved(root, x[..., None], True)), (-2, -1))
    log_width = np.sum(np.log(np.einsum("ii->i", root)))
    found = -distances / 2 - log_width - n * math.log(2 * math.pi) / 2
    return np.squeeze(found, tuple(i for i, size in enumerate(found.shape) if size == 1))[()]


@implements("scipy.stats.multivariate_normal.pdf")
def _normal_pdf(*args: Any, **options: Any) -> Array:
    return np.exp(_normal_logpdf(*args, **options))


@implements("scipy.stats.multivariate_normal")
def _frozen_normal(mean: Like = None, cov: Like = 1, allow_singular: bool = False) -> Any:
    given = {"mean": mean, "cov": cov, "allow_singular": allow_singular}
    return SimpleNamespace(
        logpdf=partial(_normal_logpdf, **given), pdf=partial(_normal_pdf, **given), **given
    )


@implements("scipy.stats._multivariate.multivariate_normal_frozen.logpdf")
def _scipys_frozen_logpdf(self: Any, x: Like) -> Array:
    return _normal_logpdf(x, constant(self.mean, x), constant(self.cov, x), self.allow_singular)


@implements("scipy.stats._multivariate.multivariate_normal_frozen.pdf")
def _scipys_frozen_pdf(self: Any, x: Like) -> Array:
    return np.exp(_scipys_frozen_logpdf(self, x))
