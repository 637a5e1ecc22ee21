"""exp and log on `Lanes`.

``math.exp`` is a call into the C library, one number at a time, so a Numba loop around it loses to
NumPy. These versions are a few multiplications with no branch. Both rest on one idea: a float is
already m·2ⁿ, so the powers of two cost only bit operations, and what is left lies in a range so
narrow that a short polynomial is exact to the last bit.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.polynomial import Chebyshev, Polynomial

from workbench.arrays.compiling import inline
from workbench.arrays.lanes import convert, reinterpret, spread, where


class Format(NamedTuple):
    """The constants of one float type."""

    mantissa_bits: int
    rounder: (
        float  # Adding it leaves the nearest integer, plus the exponent's bias, in the last bits.
    )
    lowest: float  # Below this, exp(x) is not a normal float.
    widest: float  # Up to this |x|, exp(x) leaves room for a little more arithmetic.
    huge: float  # The largest argument of `log`.
    ln2_high: float  # So short that n·ln2_high is exact.
    ln2_low: float
    exprel_series: tuple[float, ...]  # (eʳ − 1)/r in powers of r, highest first.
    atanh_series: tuple[float, ...]  # (2·atanh(s) − 2s)/s³ in powers of s², highest first.


def _shortened(taylor: list[float], terms: int, low: float, high: float) -> tuple[float, ...]:
    """Fewer terms for the same error: Chebyshev's spreads it evenly, Taylor's piles it at the ends."""
    even = Polynomial(taylor).convert(domain=[low, high], kind=Chebyshev).truncate(terms)
    return tuple(even.convert(kind=Polynomial).coef[::-1].tolist())


def _format(dtype: str, ln2_high: float, exprel_terms: int, atanh_terms: int) -> Format:
    info, ln2_beyond_float64 = np.finfo(dtype), 2.3190468138462996e-17
    exprel = [1 / math.factorial(k + 1) for k in range(16)]
    atanh = [2 / (2 * k + 3) for k in range(16)]
    return Format(
        mantissa_bits=info.nmant,
        rounder=1.5 * 2**info.nmant + info.maxexp - 1,
        lowest=math.log(info.tiny),
        widest=(info.maxexp - 16) * math.log(2),
        huge=float(info.max) / 4,
        ln2_high=ln2_high,
        ln2_low=math.log(2) - ln2_high + ln2_beyond_float64,
        exprel_series=(*_shortened(exprel[1:], exprel_terms - 1, -0.347, 0.347), 1.0),
        atanh_series=_shortened(atanh, atanh_terms, 0, 0.0295),
    )


_FORMATS = {
    "float32": _format("float32", 355 / 512, 6, 3),
    "float64": _format("float64", 2977044471 / 2**32, 12, 7),
}


def format_of(x: Any) -> Format:
    """The constants for the dtype of ``x``. In a kernel, the choice is made when it compiles."""
    return _FORMATS[x.dtype.name]


@overload(format_of, strict=False, jit_options={"forceinline": True})
def _compiled_format_of(x: Any) -> Any:
    constants = format_of(x)
    return lambda x: constants


@inline
def polynomial(x: Any, coefficients: Any) -> Any:
    """Horner's rule, highest power first."""
    total = spread(coefficients[0], x)
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@inline
def split_exp(x: Any) -> tuple[Any, Any, Any]:
    """Return 2ⁿ, r and (eʳ − 1)/r, where x = n·ln 2 + r and |r| ≤ ln(2)/2. 2ⁿ must be normal."""
    form = format_of(x)
    shifted = x * (1 / math.log(2)) + form.rounder
    n = shifted - form.rounder
    r = (x - n * form.ln2_high) - n * form.ln2_low
    power = reinterpret(reinterpret(shifted) << form.mantissa_bits)
    return power, r, polynomial(r, form.exprel_series)


@inline
def exp(x: Any) -> Any:
    """eˣ = 2ⁿ·eʳ, for x up to `widest`. It is 0 below the smallest normal float, and keeps NaN."""
    power, r, exprel = split_exp(x)
    return where(x < format_of(x).lowest, 0, power * (1 + r * exprel))


@inline
def dropped_from_sum(a: Any, b: Any) -> Any:
    """Exactly what rounding takes from a + b."""
    kept = (a + b) - a
    return (a - ((a + b) - kept)) + (b - kept)


@inline
def log1p(x: Any) -> Any:
    """log(1 + x), for x from 0 to `huge`."""
    return log(1 + x, dropped_from_sum(1, x))


@inline
def log(u: Any, dropped: Any) -> Any:
    """log(u + dropped), for a positive normal u up to `huge`, or NaN, and the rounding it lacks."""
    form = format_of(u)
    # u = (1 + f)·2ⁿ with √½ ≤ 1 + f < √2, and log(1 + f) = 2·atanh(s) with s = f/(2 + f).
    n = (reinterpret(u) - reinterpret(spread(math.sqrt(0.5), u))) >> form.mantissa_bits
    inverse_power = reinterpret(reinterpret(spread(1, u)) - (n << form.mantissa_bits))
    f = (u * inverse_power - 1) + dropped * inverse_power
    s = f / (2 + f)
    # 2s = f − s·f, which keeps f itself as the leading term.
    return convert(n, u) * math.log(2) + (
        f - s * (f - s * s * polynomial(s * s, form.atanh_series))
    )
