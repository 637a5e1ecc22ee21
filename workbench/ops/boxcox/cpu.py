"""Box-Cox as fused CPU kernels: the algebra of ``reference.py`` in one pass with no branch.

Vector instructions need a long inner loop, and a table's rows are short. So the λs of one row are
repeated until they span ``min_block_size`` elements, and the inner loop runs over such a block.

Guarding every entry against overflow would double the work. So the kernels only notice the rare
extreme ones, and leave those to the reference.
"""

import math
from typing import Any

import numpy as np

from workbench.arrays import vector_math
from workbench.arrays.compiling import inline, kernel
from workbench.arrays.lanes import LANES, load, max_across, prefetch, spread, store, where
from workbench.arrays.threads import ELEMENTS_PER_PIECE, map_rows
from workbench.arrays.vector_math import dropped_from_sum, exp, format_of, polynomial, split_exp
from workbench.ops.boxcox import reference
from workbench.ops.boxcox.layout import shapes
from workbench.ops.boxcox.reference import FLOOR, SERIES_TERMS

AHEAD = 2048  # Entries. Memory this far ahead is asked for while the arithmetic runs.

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
    fast, careful, order = {
        "value": (_values, reference.transform, 0),
        "slope": (_slopes, reference.slope, 0),
        "lambda_slope": (_lambda_slopes, reference.transform, 1),
    }[formula]

    def blocks(x: np.ndarray, first: np.ndarray, second: np.ndarray, result: np.ndarray) -> None:
        if fast(x, first, second, result):
            left = np.flatnonzero(np.isnan(result))
            column = left % len(first)
            result[left] = careful(x[left], first[column], second[column], order)

    shape, row = shapes(data, lambda1, lambda2)
    out = np.empty(shape, dtype)
    if out.size == 0:
        return out
    width = math.prod(row)

    if width == out.size or width > ELEMENTS_PER_PIECE:  # Nothing repeats: λs go with the data.
        inputs = [np.broadcast_to(x, out.shape or 1) for x in (data, lambda1, lambda2)]
        map_rows(
            lambda *slabs: blocks(*(slab.reshape(-1) for slab in slabs)),
            inputs,
            [np.atleast_1d(out)],
            lambda1.dtype,
        )
        return out

    repeats = max(1, min(-(-min_block_size // width), out.size // width))
    tiled = np.empty((2, repeats, *row), lambda1.dtype)
    tiled[0], tiled[1] = lambda1, lambda2
    tiled.flags.writeable = False
    first, second = tiled.reshape(2, -1)
    whole = data if data.shape == out.shape else np.broadcast_to(data, out.shape)
    shape = (-1, width) if whole.flags.c_contiguous else out.shape
    map_rows(
        lambda slab, result: blocks(slab.reshape(-1), first, second, result.reshape(-1)),
        [whole.reshape(shape)],
        [out.reshape(shape)],
        lambda1.dtype,
    )
    return out


# Each formula takes L, λ₁ and whether u was clamped. It gives the argument of its exp, and its result.


@inline
def _value(log: Any, lambda1: Any, clamped: Any) -> tuple[Any, Any]:
    """With t = n·ln 2 + r: L·f(r) if n = 0, and else (2ⁿ·(1 + r·f(r)) − 1)/λ."""
    t = lambda1 * log
    power, r, f = split_exp(t)
    return t, where(power == 1, log * f, (power * (r * f) + (power - 1)) / lambda1)


@inline
def _slope(log: Any, lambda1: Any, clamped: Any) -> tuple[Any, Any]:
    t = (lambda1 - 1) * log
    return t, where(clamped, 0, exp(t))


@inline
def _lambda_slope(log: Any, lambda1: Any, clamped: Any) -> tuple[Any, Any]:
    """L²·f′(t): a series for |t| < 1, and else (eᵗ·(t − 1) + 1)/λ²."""
    t = lambda1 * log
    far = (exp(t) * (t - 1) + 1) / lambda1 / lambda1
    return t, where(t * t < 1, log * log * polynomial(t, _SERIES), far)


@inline
def _over_blocks(formula: Any, data: Any, lambda1: Any, lambda2: Any, out: Any) -> bool:
    """Fill ``out``, with NaN for each extreme entry, and return whether there was one."""
    form, found, shifted = format_of(out), spread(0, out), np.any(lambda2)
    for start in range(0, len(data), len(lambda1)):
        xs, ys = data[start : start + len(lambda1)], out[start : start + len(lambda1)]
        # Two short loops keep more numbers in flight than one long chain of dependent steps.
        for j in range(0, len(xs), LANES):
            prefetch(xs, j + AHEAD)
            x, shift = load(xs, j, 1), load(lambda2, j, 0)
            u, dropped = x + shift, spread(0, x)
            if shifted:
                dropped = where(u < FLOOR, 0, dropped_from_sum(x, shift))
            # NaN fails the comparison, and so passes through the clamp.
            store(ys, j, vector_math.log(where(u < FLOOR, FLOOR, u), dropped))
        for j in range(0, len(xs), LANES):
            prefetch(ys, j + AHEAD)
            u = load(xs, j, 1) + load(lambda2, j, 0)
            t, result = formula(load(ys, j, 0), load(lambda1, j, 0), u < FLOOR)
            extreme = (t * t > form.widest * form.widest) | (u > form.huge)
            store(ys, j, where(extreme, np.nan, result))
            found = where(extreme, 1, found)
    return max_across(found) > 0


@kernel
def _values(data: Any, lambda1: Any, lambda2: Any, out: Any) -> bool:
    return _over_blocks(_value, data, lambda1, lambda2, out)


@kernel
def _slopes(data: Any, lambda1: Any, lambda2: Any, out: Any) -> bool:
    return _over_blocks(_slope, data, lambda1, lambda2, out)


@kernel
def _lambda_slopes(data: Any, lambda1: Any, lambda2: Any, out: Any) -> bool:
    return _over_blocks(_lambda_slope, data, lambda1, lambda2, out)
