"""Functions that work entry by entry: powers, rounding, choices and comparisons.

One that only jumps, such as ``rint``, is flat wherever it has a slope at all, and so has no rule.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import scipy.special

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import is_float
from workbench.tracing.operands import Like, Operand, as_operand, constant, implements
from workbench.tracing.primitives.elementwise import entrywise, stop_gradient, swapped
from workbench.tracing.primitives.indexing import ARRAY, scatter
from workbench.tracing.primitives.shapes import astype, broadcast_like, routed
from workbench.tracing.refusals import unsupported
from workbench.tracing.source.calling import call
from workbench.tracing.tracer import IMPLEMENTATIONS, known

LOG_2 = math.log(2)

# Powers and signs.


def _share_of_powers(g: Array, out: Array, x: Array, rival: Array) -> Array:
    """2ˣ/(2ˣ + 2ʸ). Two equal infinities share alike, as in ``logaddexp``."""
    return g * scipy.special.expit(LOG_2 * np.where(np.isinf(x) & (x == rival), 0, x - rival))


def _logaddexp2(x: Array, y: Array) -> Array:
    return np.maximum(x, y) + np.log1p(np.exp2(np.where(x == y, 0, -abs(x - y)))) / LOG_2


entrywise(np.exp2, lambda g, out, x: g * out * LOG_2, formula=lambda x: 2.0**x)
entrywise(np.logaddexp2, _share_of_powers, swapped(_share_of_powers), formula=_logaddexp2)
entrywise(np.reciprocal, lambda g, out, x: -g * out * out, formula=lambda x: 1 / x)
entrywise(
    np.cbrt, lambda g, out, x: g / (3 * out * out), formula=lambda x: np.sign(x) * abs(x) ** (1 / 3)
)
entrywise(np.fabs, lambda g, out, x: g * np.sign(x), formula=abs)
entrywise(np.signbit, formula=lambda x: (x < 0) | (1 / x < 0))
entrywise(
    np.copysign,
    lambda g, out, x, y: g * np.sign(x) * np.sign(out),
    formula=lambda x, y: np.where(np.signbit(y), -abs(x), abs(x)),
)
entrywise(
    np.heaviside,
    None,
    lambda g, out, x, at_zero: np.where(np.equal(x, 0), g, 0),
    formula=lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0)),
    uses=routed,
    drops=True,
)


@implements(np.float_power)
def _float_power(x1: Like, x2: Like) -> Array:
    return np.power(x1.astype(float), x2.astype(float))


# Rounding, and what it leaves over.


def _remainder(x: Array, y: Array) -> Array:
    """It has the sign of y, where ``fmod`` has that of x."""
    rest = np.fmod(x, y)
    return np.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _floor_divide(x: Array, y: Array) -> Array:
    """Not ⌊x/y⌋, since the quotient may round up to a whole number: 1 // 0.1 is 9."""
    rest = np.fmod(x, y)
    below = (rest != 0) & ((rest < 0) != (y < 0))
    return np.where(y == 0, x / y, np.rint((x - rest) / y) - below)


entrywise(np.rint)
entrywise(np.trunc, formula=lambda x: np.where(x < 0, np.ceil(x), np.floor(x)))
entrywise(np.fmod, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.rint((x - out) / y))
entrywise(
    np.remainder, lambda g, out, x, y: g, lambda g, out, x, y: -g * (x // y), formula=_remainder
)
entrywise(np.floor_divide, formula=_floor_divide)
IMPLEMENTATIONS[np.fix] = IMPLEMENTATIONS[np.trunc]


@implements(np.divmod)
def _divmod(x1: Operand, x2: Operand) -> tuple[Array, Array]:
    return x1 // x2, x1 % x2


@implements(np.round, np.around)
def _round(a: Like, decimals: int = 0) -> Array:
    if a.dtype == bool and not decimals:
        return np.rint(a)
    if decimals < 0:
        return (np.rint(a / 10.0**-decimals) * 10.0**-decimals).astype(a.dtype)
    return np.rint(a * 10.0**decimals) / 10.0**decimals if is_float(a.dtype) else a


# A real number as a complex one.


@implements(np.real, view=True)
def _real(val: Like) -> Array:
    if val.dtype.kind == "c":
        unsupported("the parts of a complex number")
    return val


@implements(np.real_if_close, view=True)
def _real_if_close(a: Like, tol: float = 100) -> Array:
    return _real(a)


@implements(np.imag)
def _imag(val: Like) -> Array:
    return np.zeros_like(_real(val))


@implements(np.conjugate)
def _conjugate(x: Like) -> Array:
    return _real(x)


@implements(np.angle)
def _angle(z: Like, deg: bool = False) -> Array:
    angle = np.arctan2(0, stop_gradient(_real(z)))
    return np.rad2deg(angle) if deg else angle


# Choices.


@implements(np.clip)
def _clip(
    a: Like,
    a_min: Operand = None,
    a_max: Operand = None,
    *,
    min: Operand = None,
    max: Operand = None,
) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    # A bound that the dtype cannot reach is no bound.
    if a.dtype.kind in "iu":
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    # NumPy's clip has no loop for bfloat16.
    if a.dtype == ml_dtypes.bfloat16 and low is not None and high is not None:
        a = a.astype(np.float32)
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements(np.fmax)
def _fmax(x1: Operand, x2: Operand) -> Array:
    return np.maximum(np.where(np.isnan(x1), x2, x1), np.where(np.isnan(x2), x1, x2))


@implements(np.fmin)
def _fmin(x1: Operand, x2: Operand) -> Array:
    return np.minimum(np.where(np.isnan(x1), x2, x1), np.where(np.isnan(x2), x1, x2))


@implements(np.nan_to_num, view=True)
def _nan_to_num(
    x: Like, copy: bool = True, nan: Operand = 0.0, posinf: Operand = None, neginf: Operand = None
) -> Array:
    if not is_float(x.dtype):
        return x.copy() if copy else x
    largest = float(ml_dtypes.finfo(x.dtype).max)
    y: Array = np.where(np.isnan(x), nan, x)
    y = np.where(x == np.inf, largest if posinf is None else posinf, y)
    y = np.where(x == -np.inf, -largest if neginf is None else neginf, y).astype(x.dtype)
    return y if copy or x.shape == () else IMPLEMENTATIONS["out="](x, y)


@implements(np.select)
def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Operand = 0) -> Array:
    conditions, choices = [as_operand(x) for x in condlist], [as_operand(x) for x in choicelist]
    if len(conditions) != len(choices):
        raise ValueError("list of cases must be same length as list of conditions")
    chosen = default
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        chosen = np.where(condition, choice, chosen)
    return chosen.astype(np.result_type(*(getattr(x, "dtype", x) for x in (*choices, default))))


@implements(np.piecewise)
def _piecewise(
    x: Like, condlist: Any, funclist: Sequence[Callable | Any], *args: Any, **kw: Any
) -> Array:
    """Each function sees only its own entries, as in NumPy, since it might add them up."""
    rank = 1 + np.ndim(condlist[0]) if isinstance(condlist, list | tuple) else np.ndim(condlist)
    listed = condlist if rank > x.ndim else [condlist]
    masks = [constant(as_operand(condition), x).astype(bool) for condition in listed]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(np.stack(masks), axis=0))
    if len(funclist) != len(masks):
        raise ValueError("piecewise needs a function for each condition, and at most one more.")
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if callable(piece):
            if (own := x[mask]).shape == (0,):
                continue
            values = broadcast_like(constant(as_operand(call(piece, own, *args, **kw)), x), own)
            piece = scatter(astype(values, dtype=x.dtype), x, mask, pattern=(ARRAY,))
        result = np.where(mask, piece, result).astype(x.dtype)
    return result


# Comparisons.

entrywise(np.logical_xor, formula=lambda x, y: (x != 0) != (y != 0))
entrywise(np.bitwise_xor, formula=lambda x, y: (x | y) & ~(x & y))
entrywise(np.left_shift)
entrywise(np.right_shift)


@implements(np.isposinf)
def _isposinf(x: Like) -> Array:
    return x == np.inf


@implements(np.isneginf)
def _isneginf(x: Like) -> Array:
    return x == -np.inf


@implements(np.isclose)
def _isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Array:
    b = b * 1.0
    with np.errstate(invalid="ignore"):
        close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements(np.allclose)
def _allclose(*args: Any, **kwargs: Any) -> Array:
    return np.all(_isclose(*args, **kwargs))


@implements(np.array_equal)
def _array_equal(a1: Like, a2: Like, equal_nan: bool = False) -> Array:
    if known(np.shape(a1)) != known(np.shape(a2)):
        return False
    return np.all((a1 == a2) | np.isnan(a1) & np.isnan(a2) if equal_nan else a1 == a2)
