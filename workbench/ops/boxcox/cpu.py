"""Box-Cox as fused CPU kernels: the algebra of ``reference.py`` in one pass with no branch.

Vector instructions need a long inner loop, and a table's rows are short. So the λs of one row are
repeated until they span ``min_block_size`` elements, and the inner loop runs over such a block.
"""

import math
from typing import Any

import numpy as np

from workbench.arrays.compiling import inline, kernel
from workbench.arrays.threads import ELEMENTS_PER_PIECE, map_rows
from workbench.arrays.vector_math import cast, exp, log_of_sum, polynomial, power_of_two, split_exp
from workbench.ops.boxcox.reference import FLOOR, SERIES_TERMS

# f′(t) in powers of t, highest first.
_SERIES = tuple(1 / (math.factorial(j) * (j + 2)) for j in reversed(range(SERIES_TERMS)))


def evaluate(
    formula: str,
    data: np.ndarray,
    lambda1: np.ndarray,
    lambda2: np.ndarray,
    dtype: np.dtype,
    min_block_size: int,
) -> np.ndarray:
    """Compute "value", "slope" (in the data) or "lambda_slope" (in λ₁), as an array of ``dtype``."""
    blocks = {"value": _values, "slope": _slopes, "lambda_slope": _lambda_slopes}[formula]
    out = np.empty(np.broadcast_shapes(data.shape, lambda1.shape, lambda2.shape), dtype)
    if out.size == 0:
        return out
    # A "row" is the trailing axes, along which the λs vary. Down the rows they repeat.
    varying = np.broadcast_shapes(lambda1.shape, lambda2.shape)
    while varying[:1] == (1,):
        varying = varying[1:]
    row = out.shape[out.ndim - len(varying) :]
    width = math.prod(row)

    if width == out.size or width > ELEMENTS_PER_PIECE:  # Nothing repeats: λs go with the data.
        inputs = [np.broadcast_to(x, out.shape or 1) for x in (data, lambda1, lambda2)]
        map_rows(
            lambda *slabs: blocks(*(slab.reshape(-1) for slab in slabs)),
            inputs,
            np.atleast_1d(out),
            lambda1.dtype,
        )
        return out

    repeats = max(1, min(-(-min_block_size // width), out.size // width))
    tiled = np.empty((2, repeats, *row), lambda1.dtype)
    tiled[0], tiled[1] = lambda1, lambda2
    tiled.flags.writeable = False
    first, second = tiled.reshape(2, -1)
    spread = np.broadcast_to(data, out.shape)
    shape = (-1, width) if spread.flags.c_contiguous else out.shape
    map_rows(
        lambda slab, result: blocks(slab.reshape(-1), first, second, result.reshape(-1)),
        [spread.reshape(shape)],
        out.reshape(shape),
        lambda1.dtype,
    )
    return out


@inline
def _log(x: Any, lambda2: Any) -> Any:
    """log max(x + λ₂, FLOOR). NaN fails both comparisons, and so passes through."""
    clamped, overflows = x + lambda2 < cast(FLOOR, x), x + lambda2 == np.inf
    scale, zero = cast(0.5 if overflows else 1.0, x), cast(0, x)
    log = log_of_sum(cast(FLOOR, x) if clamped else x * scale, zero if clamped else lambda2 * scale)
    return log + (cast(math.log(2), x) if overflows else zero)


@inline
def _times(factor: Any, log: Any) -> Any:
    """factor·L, where a factor of zero beats an infinite L."""
    return factor if (factor == 0) & (log == np.inf) else factor * log


@inline
def _value(log: Any, lambda1: Any, clamped: bool) -> Any:
    """With t = n·ln 2 + r: L·f(r) if n = 0, and else (2ⁿ·(1 + r·f(r)) − 1)/λ.

    The power is applied in halves, one on each side of the division, so that nothing overflows
    unless the result does.
    """
    t = _times(lambda1, log)
    n, r, f = split_exp(cast(-40, t) if t < -40 else t)  # Below that, eᵗ − 1 rounds to −1.
    half = cast(n >> 1, n)
    a, b = power_of_two(half, t), power_of_two(n - half, t)
    far = (a * (r * f) + (a - power_of_two(half - n, t))) / lambda1 * b
    return log * f if n == 0 else far


@inline
def _slope(log: Any, lambda1: Any, clamped: bool) -> Any:
    power = exp(_times(lambda1 - cast(1, log), log))
    return cast(0, log) if clamped else power


@inline
def _lambda_slope(log: Any, lambda1: Any, clamped: bool) -> Any:
    """L²·f′(t): a series for |t| < 1, and else (u^λ/λ)·(L − 1/λ) + 1/λ²."""
    t, inverse = _times(lambda1, log), cast(1, log) / lambda1
    root = exp(t * cast(0.5, t))
    far = _times(root * (root * inverse), log - inverse) + inverse * inverse
    return log * log * polynomial(t, _SERIES) if abs(t) < 1 else far


@inline
def _over_blocks(formula: Any, data: Any, lambda1: Any, lambda2: Any, out: Any) -> None:
    for start in range(0, len(data), len(lambda1)):
        x, y = data[start : start + len(lambda1)], out[start : start + len(lambda1)]
        # Two short loops keep more numbers in flight than one long chain of dependent steps.
        for j in range(len(x)):
            y[j] = _log(x[j], lambda2[j])
        for j in range(len(x)):
            y[j] = formula(y[j], lambda1[j], x[j] + lambda2[j] < cast(FLOOR, x[j]))


@kernel
def _values(data: Any, lambda1: Any, lambda2: Any, out: Any) -> None:
    _over_blocks(_value, data, lambda1, lambda2, out)


@kernel
def _slopes(data: Any, lambda1: Any, lambda2: Any, out: Any) -> None:
    _over_blocks(_slope, data, lambda1, lambda2, out)


@kernel
def _lambda_slopes(data: Any, lambda1: Any, lambda2: Any, out: Any) -> None:
    _over_blocks(_lambda_slope, data, lambda1, lambda2, out)
