"""exp and log that a compiler can vectorise.

``math.exp`` is a call into the C library, one number at a time, so a Numba loop around it loses to
NumPy. These versions are a few multiplications with no branch, and run on 4 to 16 numbers at once.
Both rest on one idea: a float is already m·2ⁿ, so the powers of two cost only bit operations, and
what is left lies in a range so narrow that a short Taylor series is exact to the last bit.

Everything here is called from kernels only, and works in the type of its argument.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from workbench.arrays.compiling import inline


class Format(NamedTuple):
    """The constants of one float type, each of that type so that nothing is widened by accident."""

    mantissa_bits: Any
    bias: Any  # What is stored in the exponent bits of 1.0.
    magnitude_mask: Any  # Every bit but the sign.
    rounder: Any  # Adding it leaves the nearest integer in the lowest bits.
    widest: Any  # The largest |x| for which each half of exp(x)'s power of two is a normal float.
    ln2_high: Any  # So short that n·ln2_high is exact.
    ln2_low: Any
    exprel_series: tuple[Any, ...]  # (eʳ − 1)/r in powers of r, highest first.
    atanh_series: tuple[Any, ...]  # (2·atanh(s) − 2s)/s³ in powers of s², highest first.


def _format(real: Any, integer: Any, exprel_terms: int, atanh_terms: int) -> Format:
    info = np.finfo(real)
    ln2_high = 355 / 512 if real is np.float32 else 2977044471 / 2**32
    ln2_beyond_float64 = 2.3190468138462996e-17
    return Format(
        mantissa_bits=integer(info.nmant),
        bias=integer(info.maxexp - 1),
        magnitude_mask=integer(np.iinfo(integer).max),
        rounder=real(1.5 * 2**info.nmant),
        widest=real(2 * (info.maxexp - 3) * math.log(2)),
        ln2_high=real(ln2_high),
        ln2_low=real(math.log(2) - ln2_high + ln2_beyond_float64),
        exprel_series=tuple(real(1 / math.factorial(k)) for k in range(exprel_terms, 0, -1)),
        atanh_series=tuple(real(2 / (2 * k + 1)) for k in range(atanh_terms, 0, -1)),
    )


_FORMATS = {32: _format(np.float32, np.int32, 7, 4), 64: _format(np.float64, np.int64, 13, 10)}


def format_of(x: Any) -> Format:
    """The constants for the type of ``x``. In a kernel, the choice is made when it compiles."""
    return _FORMATS[8 * x.itemsize]


@overload(format_of, strict=False)
def _compiled_format_of(x: Any) -> Any:
    constants = _FORMATS[x.bitwidth]
    return lambda x: constants


@intrinsic
def cast(typing_context: Any, value: Any, like: Any) -> Any:
    """``value`` in the type of ``like``. Numba would widen float32 and int32 to 64 bits."""
    return like(value, like), lambda context, builder, _, x: context.cast(
        builder, x[0], value, like
    )


@intrinsic
def reinterpret(typing_context: Any, x: Any) -> Any:
    """The bits of a float as an integer, or of an integer as a float."""
    other = types.Integer if isinstance(x, types.Float) else types.Float
    result = getattr(types, f"{'int' if other is types.Integer else 'float'}{x.bitwidth}")
    return result(x), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


@intrinsic
def polynomial(typing_context: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule, highest power first. It is written out in full, since a loop might stay one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = [
            context.cast(builder, builder.extract_value(values[1], i), coefficients[i], x)
            for i in range(len(coefficients))
        ]
        total = terms[0]
        for term in terms[1:]:
            total = builder.fadd(
                builder.fmul(total, values[0], flags=("contract",)), term, flags=("contract",)
            )
        return total

    return x(x, coefficients), emit


@inline
def power_of_two(n: Any, like: Any) -> Any:
    """2ⁿ, made by writing n into the exponent bits."""
    form = format_of(like)
    return reinterpret(cast((n + form.bias) << form.mantissa_bits, form.bias))


@inline
def split_exp(x: Any) -> tuple[Any, Any, Any]:
    """Return n, r and (eʳ − 1)/r, where x = n·ln 2 + r and |r| ≤ ln(2)/2. NaN stays NaN."""
    form = format_of(x)
    x = -form.widest if x < -form.widest else x
    x = form.widest if x > form.widest else x
    shifted = x * cast(1 / math.log(2), x) + form.rounder
    n = shifted - form.rounder
    r = (x - n * form.ln2_high) - n * form.ln2_low
    whole = cast(reinterpret(shifted) - reinterpret(form.rounder), form.bias)
    return whole, r, polynomial(r, form.exprel_series)


@inline
def exp(x: Any) -> Any:
    """eˣ = 2ⁿ·eʳ. The power goes on in two halves, so overflow and underflow round properly."""
    n, r, exprel = split_exp(x)
    half = cast(n >> 1, n)
    return (cast(1, x) + r * exprel) * power_of_two(half, x) * power_of_two(n - half, x)


@inline
def log_of_sum(a: Any, b: Any) -> Any:
    """log(a + b), where the sum is a positive normal number, +inf or NaN.

    The part of the sum that rounding drops is put back, so ``log_of_sum(1, x)`` is log1p(x).
    """
    form = format_of(a)
    one, u = cast(1, a), a + b
    dropped = (a - (u - (u - a))) + (b - (u - a))

    # u = m·2ⁿ with √½ ≤ m < √2, and log m = 2·atanh(s) with s = (m − 1)/(m + 1).
    bits = reinterpret(u)
    n = cast(cast(bits - reinterpret(cast(math.sqrt(0.5), a)), bits) >> form.mantissa_bits, bits)
    f = reinterpret(cast(bits - (n << form.mantissa_bits), bits)) - one
    s = f / (f + one + one)
    # 2s = f − s·f, which keeps the exact f as the leading term.
    rest = dropped / u - s * (f - s * s * polynomial(s * s, form.atanh_series))
    whole = cast(np.int32(n), a)
    result = whole * form.ln2_high + (f + (rest + whole * form.ln2_low))
    return result if u < cast(np.inf, a) else u


@inline
def largest(row: Any) -> Any:
    """The largest entry, ignoring some NaNs: the caller must meet those again in its arithmetic.

    A float maximum does not vectorise unless NaN is ruled out, but an integer one does, and floats
    sort like their bits once the negative ones are flipped.
    """
    mask = format_of(row[0]).magnitude_mask
    best = cast(~mask, mask)
    for j in range(len(row)):
        bits = reinterpret(row[j])
        best = max(best, cast(bits ^ mask, mask) if bits < 0 else bits)
    return reinterpret(cast(best ^ mask, mask) if best < 0 else best)
