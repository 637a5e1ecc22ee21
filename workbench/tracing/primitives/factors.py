"""Eigenvalues, singular values, QR and the pseudoinverse.

LAPACK finds the factors once, with no gradient. Each primitive here hands on one of them, which it
gets as its first operand, and adds the rule that ties it to the matrix. A factor that goes unused then
never has its rule called, which matters: where two values are equal, their vectors have no slope.
There the gradient is NaN, if the result uses those vectors.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import resolution
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like
from workbench.tracing.primitives.elementwise import stop_gradient
from workbench.tracing.primitives.linalg import (
    MATRIX,
    band,
    mirrored,
    on_matrices,
    solve,
    transposed,
    triangle,
    whole_matrices,
)
from workbench.tracing.primitives.shapes import batch_entries, spread
from workbench.tracing.tracer import known

# NumPy's cutoff for a pseudoinverse. What it drops is only rounding.
SMALL_CUTOFF = 1e-15


def _packed(*matrices: Array, function: Callable[..., Any], shapes: Any) -> Array:
    """A primitive has one result, so the factors go one under another. A vector is one row."""
    rank = max(x.ndim for x in matrices)
    parts = [x if x.ndim == rank else x[..., None, :] for x in function(*matrices)]
    width = max(x.shape[-1] for x in parts)
    margins = [(0, 0)] * (rank - 1)
    return np.concatenate([np.pad(x, [*margins, (0, width - x.shape[-1])]) for x in parts], -2)


def _packed_shape(a: Array, *_: Array, function: Any, shapes: Any) -> tuple[Any, np.dtype]:
    rows, columns = zip(*shapes, strict=True)
    sizes = (None, None) if None in rows else (sum(rows), max(columns))
    return (*a.shape[:-2], *sizes), a.dtype


_stacked = partial(
    Primitive, batch=lambda self, mapped, *xs, **options: self(*spread(mapped, xs), **options)
)


def factors(function: partial, shapes: Sequence[Any], *matrices: Array) -> list[Array]:
    """The plain function's results, with no gradient. Only the last may have an unknown height."""
    factorize = _stacked(function.func.__name__.strip("_"), _packed, _packed_shape)
    packed = factorize(*matrices, function=function, shapes=tuple(shapes))
    starts = [0, *itertools.accumulate(rows for rows, _ in shapes[:-1]), None]
    return [packed[..., starts[k] : starts[k + 1], :n] for k, (_, n) in enumerate(shapes)]


def _tied(name: str, *rules: Any, uses: Any = whole_matrices) -> Primitive:
    return _stacked(name, lambda found, *_: found, like(0), [None, *rules], uses=uses)


def _rounding(x: Array, axis: Any = MATRIX) -> Array:
    """Beside these numbers, one that is no larger than this may as well be zero."""
    return 16 * resolution(x.dtype) * np.max(np.abs(x), axis, keepdims=True)


# Eigenvalues and singular values. A small change dA is Uᵀ·dA·V in the basis of the vectors. Its diagonal
# moves the values, and each other entry turns two vectors towards each other. So both get their
# gradient through that matrix, ``d``, whose own value is diagonal.


def _diagonal_matrix(row: Array) -> Array:
    steps = band(row)[0]
    return np.where(steps == steps[:, None], row, 0)


def _diagonal_row(d: Array) -> Array:
    return np.sum(np.where(band(d) == 0, d, 0), -2, keepdims=True)


def _turns(g: Array, vectors: Array, d: Array) -> Array:
    """Two vectors turn the faster, the closer their values are."""
    row = _diagonal_row(d)
    gaps = row - transposed(row)
    gaps = np.where(np.abs(gaps) <= _rounding(row), np.nan, gaps)
    one_way = (transposed(vectors) @ g) / np.where(band(d) == 0, np.inf, gaps)
    return one_way + transposed(one_way)


def _pairs_in_use(self: Primitive, wanted: Sequence[int], used: Array, *values: Array) -> list:
    """A tie does no harm if neither of its vectors is used."""
    columns = np.sum(used, -2, keepdims=True)
    wholes = whole_matrices(self, wanted, used, *values)
    return [
        columns + transposed(columns) if k == 1 else whole
        for k, whole in zip(wanted, wholes, strict=True)
    ]


def _eigen_rule(g: Array, d: Array, _: Array, a: Array, v: Array) -> Array:
    v = _eigenvectors(v, d)
    return v @ g @ transposed(v)


_eigenbasis = _tied("eigenvalues", _eigen_rule)
_eigenvectors = _tied("eigenvectors", lambda g, v, _, d: _turns(g, v, d) / 2, uses=_pairs_in_use)


def eigenpairs(a: Array, row: Array, v: Array) -> tuple[Array, Array]:
    """The values and vectors that were found for a symmetric matrix, now with their gradients."""
    d = _eigenbasis(_diagonal_matrix(row), a, v)
    return _diagonal_row(d)[..., 0, :], _eigenvectors(v, d)


def _singular_rule(g: Array, d: Array, _: Array, a: Array, u: Array, v: Array) -> Array:
    return _left_vectors(u, d, a, v) @ g @ transposed(_right_vectors(v, d, a, u))


def _left_turns(g: Array, u: Array, _: Array, d: Array, a: Array, v: Array) -> Array:
    row = _diagonal_row(d)
    sums = row + transposed(row)
    return _turns(g, u, d) * (row / np.where(sums == 0, 1, sums))


def _left_tilts(g: Array, u: Array, found: Array, d: Array, a: Array, v: Array) -> Array:
    """The vectors of a tall matrix can also leave the space that they span."""
    if a.shape[-2] <= a.shape[-1]:
        return np.zeros_like(a)
    outwards = (g - u @ (transposed(u) @ g)) / _diagonal_row(d)
    return outwards @ transposed(_right_vectors(v, d, a, found))


def _right_vectors(v: Array, d: Array, a: Array, u: Array) -> Array:
    return _left_vectors(v, transposed(d), transposed(a), u)


_singular_basis = _tied("singular_values", _singular_rule)
_left_vectors = _tied("singular_vectors", _left_turns, _left_tilts, uses=_pairs_in_use)


def svd(a: Array, full: bool = False) -> tuple[Array, Array, Array]:
    """U, the singular values, and V, which is not transposed."""
    m, n = known(a.shape[-2:])
    k = min(m, n)
    shapes = [(m, m if full else k), (1, k), (n if full else k, n)]
    whole_u, row, vh = factors(partial(np.linalg.svd, full_matrices=full), shapes, a)
    u, v = whole_u[..., :k], transposed(vh)[..., :k]
    d = _singular_basis(_diagonal_matrix(row), a, u, v)
    return (
        completed(_left_vectors(u, d, a, v), whole_u, a),
        _diagonal_row(d)[..., 0, :],
        completed(_right_vectors(v, d, a, u), transposed(vh), transposed(a)),
    )


# Orthonormal bases.


def _orthonormal_rule(g: Array, q: Array, _: Array, a: Array) -> Array:
    """Qᵀ·dQ is antisymmetric, and dR is a triangle. A column that the others span has no slope."""
    r = triangle(transposed(q) @ a, lower=False)
    r = np.where((band(r) == 0) & (np.abs(r) <= _rounding(a, -2)), np.nan, r)
    free = g - q @ mirrored(transposed(g) @ q, lower=True)
    return transposed(solve(r, transposed(free), lower=False))


def _complement_rule(g: Array, out: Array, _: Array, a: Array) -> Array:
    """These columns stay at right angles to A's. How they spin among themselves is LAPACK's secret."""
    spin = transposed(stop_gradient(out)) @ g
    unknown = _must_vanish(spin - transposed(spin), out.shape[-2] * _rounding(g))
    s = svd(stop_gradient(a))[1][..., None]
    inverse = np.where(s <= _rounding(s), np.nan, pseudoinverse(a, rtol=0, atol=0))
    tilt = -out @ transposed(inverse @ g)
    return tilt if out.shape[-1] == 1 else tilt + np.sum(unknown, MATRIX, keepdims=True)


# Its first operand times a number that nobody knows.
_must_vanish = Primitive(
    "must_vanish",
    lambda x, rounding: np.where(np.abs(x) <= rounding, np.zeros_like(x), np.nan),
    like(0),
    [lambda g, out, x, rounding: g * np.nan],
    batch=batch_entries,
)
orthonormal = _tied("orthonormal", _orthonormal_rule)
_complement = _tied("complement", _complement_rule)


def completed(basis: Array, whole: Array, a: Array) -> Array:
    """A basis for the columns of ``a``, and after it any further columns of ``whole``."""
    if (k := basis.shape[-1]) == whole.shape[-1]:
        return basis
    return np.concatenate([basis, _complement(whole[..., k:], a)], -1)


# The pseudoinverse. Made from `svd`, it would have no gradient at an identity matrix.


def kept_values(s: Array, a: Array, rtol: float | None, atol: float) -> Array:
    """Which of the singular values of ``a`` count."""
    rtol = max(a.shape[-2:]) * resolution(a.dtype) if rtol is None else rtol
    return s > atol + rtol * s[..., :1]


def _pseudoinverse(a: Array, rtol: float | None, atol: float) -> Array:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    s = np.where(kept_values(s, a, rtol, atol), s, np.inf)
    return transposed(vh) @ (transposed(u) / s[..., None])


def _pseudoinverse_rule(g: Array, x: Array, a: Array, rtol: float | None, atol: float) -> Array:
    """The slope while the rank stays the same (Golub and Pereyra, 1973)."""
    if a.shape[-2] < a.shape[-1]:
        # The products below are square in the number of columns, so let that be the smaller.
        return transposed(
            _pseudoinverse_rule(transposed(g), transposed(x), transposed(a), rtol, atol)
        )
    xt, gt = transposed(x), transposed(g)
    left, right, projector = gt @ (x @ xt), xt @ (x @ gt), x @ a
    # With full rank these two vanish, but their rounding would not.
    rank = np.sum(_diagonal_row(projector), -1, keepdims=True)
    left = np.where(rank > a.shape[-2] - 0.5, 0, left - a @ (x @ left))
    right = np.where(rank > a.shape[-1] - 0.5, 0, right - right @ projector)
    slope = left + right - xt @ (g @ xt)
    return slope + _truncation(g, a, rtol, atol) if atol or (rtol or 0) > SMALL_CUTOFF else slope


def _truncation(g: Array, a: Array, rtol: float | None, atol: float) -> Array:
    """What to add if the values that were dropped are not zero. It is of the order of dropped/kept."""
    u, s, v = svd(a)
    kept = kept_values(s, a, rtol, atol)[..., None]
    across = kept != transposed(kept)
    pair = s[..., None], s[..., None, :]
    larger = np.where(across, np.maximum(*pair), 1)
    ratio = np.where(across, np.minimum(*pair), 0) / larger
    inner = transposed(v) @ g @ u
    inner = (inner + ratio * transposed(inner)) * ratio / (1 - ratio**2) / larger / larger
    return np.where(np.any(across, MATRIX, keepdims=True), u @ inner @ transposed(v), 0)


pseudoinverse: Primitive = on_matrices(
    "pinv",
    _pseudoinverse,
    lambda a, rtol, atol: ((*a.shape[:-2], a.shape[-1], a.shape[-2]), a.dtype),
    [_pseudoinverse_rule],
)
