"""Solving, inverting and determinants. The matrices are the last two axes, and the rest is a stack.

Each rule comes from differentiating the equation that defines the result. From A·X = B follows
A·dX = dB − dA·X, so the gradient of a solve is one more solve.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, beside, on_gpu, to_host
from workbench.tracing.core import Primitive
from workbench.tracing.inference import agreed, broadcast, like
from workbench.tracing.primitives.elementwise import stop_gradient
from workbench.tracing.primitives.shapes import batch_entries, indices_along

MATRIX = (-2, -1)


def transposed(a: Array) -> Array:
    return np.swapaxes(a, -1, -2)


def band(a: Array) -> Array:
    """How far each entry of a matrix lies above the diagonal."""
    return indices_along(a, -1) - indices_along(a, -2)[:, None]


def triangle(a: Array, lower: bool) -> Array:
    return np.where(band(a) <= 0 if lower else band(a) >= 0, a, 0)


def mirrored(a: Array, lower: bool) -> Array:
    """The symmetric matrix that one triangle stands for. The other one gets no gradient."""
    return np.where(band(a) <= 0 if lower else band(a) >= 0, a, transposed(a))


def whole_matrices(
    _: Primitive, wanted: Sequence[int], used: Array, out: Array, *operands: Array, **options: Any
) -> list[Array]:
    """An entry of the result uses all of its own matrix, and no other in the stack."""
    # A determinant has no axes of its own.
    used = used[..., None, None] if np.ndim(out) < operands[0].ndim else used
    marks = np.sum(used, MATRIX, keepdims=True)
    return [marks + np.zeros_like(operands[k], np.float32) for k in wanted]


on_matrices = partial(Primitive, batch=batch_entries, uses=whole_matrices)


# Solving.


def _solve(a: Array, b: Array, lower: bool | None = None) -> Array:
    """``b`` holds columns. ``lower`` is given if ``a`` is known to be a triangle."""
    if a.ndim == 2 and b.ndim > 2 and b.size:
        # Side by side, all the right-hand sides share one factorization.
        columns = np.moveaxis(b, -2, 0)
        solved = _solve(a, columns.reshape(len(a), -1), lower)
        return np.moveaxis(solved.reshape(columns.shape), 0, -2)
    if lower is not None and a.ndim == b.ndim == 2 and not on_gpu(a):
        from scipy.linalg import solve_triangular

        return solve_triangular(a, b, lower=lower, check_finite=False)
    if lower:
        # Backwards it is an upper triangle, in which elimination swaps no rows and so rounds nothing.
        return np.linalg.solve(a[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :]
    return np.linalg.solve(a, b)


def _solve_shape(a: Array, b: Array, lower: bool | None = None) -> tuple[Any, np.dtype]:
    rows = agreed([*a.shape[-2:], b.shape[-2]], "The sizes of a matrix and its right-hand side")
    stack = broadcast(a.shape[:-2], b.shape[:-2])
    return (*stack, rows, b.shape[-1]), np.result_type(a.dtype, b.dtype)


def _solve_rules(
    wanted: Sequence[int], g: Array, out: Array, a: Array, b: Array, lower: bool | None = None
) -> list[Array]:
    of_b = solve(transposed(a), g, lower=None if lower is None else not lower)
    return [of_b if k else -of_b @ transposed(out) for k in wanted]


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    """L⁻¹·dA·L⁻ᵀ is the triangle L⁻¹·dL plus its transpose, so its lower half gives dL."""
    upper = transposed(out)
    inner = upper @ triangle(g, lower=True)
    half = np.where(band(a) == 0, inner / 2, triangle(inner, lower=True))
    return solve(upper, transposed(solve(upper, half, lower=False)), lower=False)


solve: Primitive = on_matrices("solve", _solve, _solve_shape, _solve_rules)
inverse = on_matrices(
    "inv", np.linalg.inv, like(0), [lambda g, out, a: -transposed(out) @ g @ transposed(out)]
)
# Its operand must be `mirrored`.
cholesky = on_matrices("cholesky", np.linalg.cholesky, like(0), [_cholesky_rule])


# Determinants.


def _product_of_others(x: Array) -> Array:
    """For each entry of a vector. Dividing the whole product by the entry would fail at zero."""

    def before(x: Array) -> Array:
        return np.cumprod(np.concatenate([np.ones_like(x[..., :1]), x[..., :-1]], -1), -1)

    return before(x) * before(x[..., ::-1])[..., ::-1]


def _cofactors(a: Array) -> Array:
    """det(A)·A⁻ᵀ, from an SVD, since it exists where the inverse does not."""
    finite = np.all(np.isfinite(a), MATRIX, keepdims=True)
    scaled, scale = np.where(finite, a, 0).astype(np.float64), 1.0
    # An SVD is exact only beside its largest value, so give all rows and columns one length.
    for axis in MATRIX:
        lengths = np.linalg.norm(scaled, axis=axis)
        lengths = np.where((lengths == 0) | np.isinf(lengths), 1, lengths)
        scaled = scaled / np.expand_dims(lengths, axis)
        scale = scale * np.expand_dims(_product_of_others(lengths), axis)
    u, s, vh = np.linalg.svd(scaled)
    sign = np.sign(np.linalg.det(u @ vh))[..., None, None]
    found = sign * scale * ((u * _product_of_others(s)[..., None, :]) @ vh)
    return np.where(finite, found, np.nan).astype(a.dtype)


def _cofactors_rule(g: Array, out: Array, a: Array) -> Array:
    """Σ g·cofactors is a sum of determinants: those of A with one row, each in turn, from g."""
    replaced = (band(a) == 0)[:, :, None]
    each = cofactors(np.where(replaced, g[..., None, :, :], a[..., None, :, :]))
    return np.sum(np.where(replaced, 0, each), -3)


def invertible(a: Array, singular: Array) -> Array:
    """The stack with an identity for each singular matrix, which would make ``inv`` refuse them all."""
    return np.where(singular[..., None, None], band(a) == 0, a)


def _log_determinant_rule(g: Array, out: Array, a: Array) -> Array:
    singular = out[..., 0] == 0
    slope = np.where(singular[..., None, None], np.nan, inverse(invertible(a, singular)))
    return g[..., 1, None, None] * transposed(slope)


cofactors: Primitive = on_matrices("cofactors", _cofactors, like(0), [_cofactors_rule])
determinant = on_matrices(
    "det",
    np.linalg.det,
    lambda a: (a.shape[:-2], a.dtype),
    [lambda g, out, a: g[..., None, None] * cofactors(a)],
)
# The sign and the logarithm, along a last axis.
log_determinant = on_matrices(
    "slogdet",
    lambda a: np.stack(np.linalg.slogdet(a), -1),
    lambda a: ((*a.shape[:-2], 2), a.dtype),
    [_log_determinant_rule],
    uses=lambda _, wanted, used, out, a: [used[..., 1, None, None] + np.zeros_like(a, np.float32)],
)


# Functions of a matrix, such as its exponential.


def on_host(function: Callable[..., Any], signature: str, *arrays: Array) -> Any:
    """Call one of SciPy's functions on each matrix of a stack, which may be on the GPU."""
    found = np.vectorize(function, signature=signature)(*map(to_host, arrays))
    if isinstance(found, tuple):
        return [beside(x, arrays[0]) for x in found]
    return beside(found, arrays[0])


def _matrix_function(a: Array, name: str) -> Array:
    import scipy.linalg

    def real(matrix: np.ndarray) -> np.ndarray:
        if np.iscomplexobj(found := getattr(scipy.linalg, name)(matrix)):
            raise ValueError(
                f"{name} of this matrix is complex, and only real numbers are traced. If it is "
                "symmetric, and only rounding made an eigenvalue negative, add a little to its diagonal."
            )
        return found

    return on_host(real, "(n,n)->(n,n)", a).astype(a.dtype) if a.size else a


def _matrix_function_rule(g: Array, out: Array, a: Array, name: str) -> Array:
    """f([[A, E], [0, A]]) has the slope of f along E in its corner (Mathias, 1996)."""
    a, n = transposed(a), a.shape[-1]
    # The corner is linear in E. At the size of A, neither drowns the other's digits.
    scale = _magnitude(g) / _magnitude(a)
    rows = np.concatenate([a, g / scale], -1), np.concatenate([np.zeros_like(a), a], -1)
    return matrix_function(np.concatenate(rows, -2), name=name)[..., :n, n:] * scale


def _magnitude(a: Array) -> Array:
    size = stop_gradient(np.sum(np.abs(a), MATRIX, keepdims=True))
    return np.where(size == 0, 1, size)


matrix_function: Primitive = on_matrices(
    "matrix_function", _matrix_function, like(0), [_matrix_function_rule]
)
