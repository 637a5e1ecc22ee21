"""exp, log and their kin for vectors, over the whole range of floats, and casts.

The C library takes one number at a time. These are a few multiplications. A float is
already m·2ⁿ, so powers of two cost only bit operations, and what is left lies in a range so narrow
that a short series is exact to the last bit. Only here may a·b + c be one instruction.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.special
from numpy.polynomial import Chebyshev, Polynomial

from workbench.compiler.cpu.vectors import BOOL, Vector, call, defined, type_of, where

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def _fma(a: Any, b: Any, c: Any) -> Vector:
    return call("fmuladd", a, b, c)


def _series(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Horner's rule. The constant term is first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = _fma(x, total, coefficient)
    return total


def _shortened(taylor: list[float], terms: int, low: float, high: float) -> list[float]:
    """Fewer terms for the same error, which Chebyshev's series spreads and Taylor's piles at the ends."""
    even = Polynomial(taylor).convert(domain=[low, high], kind=Chebyshev).truncate(terms)
    return even.convert(kind=Polynomial).coef.astype(float).tolist()


def _unless(is_rare: Vector, rare: Callable[[], Vector], usual: Vector) -> Vector:
    """Like `where`, but a vector with no rare lane skips that work."""
    code, result = usual.code, usual.code.variable(usual.dtype, usual.lanes)
    code.store(result, usual)
    with code.when(is_rare):
        code.store(result, where(is_rare, rare(), usual))
    return code.load(result, usual.dtype, usual.lanes)


def _by_dtype(x: Vector, single: Any, double: Any) -> Any:
    return single if x.dtype == SINGLE else double


_EXP_SERIES = [
    _shortened([1 / math.factorial(k) for k in range(2, 18)], n, -0.347, 0.347) for n in (5, 11)
]
_ATANH_SERIES = [_shortened([-2 / (2 * k + 3) for k in range(16)], n, 0, 0.0295) for n in (3, 7)]


def _split(x: Vector) -> tuple[Vector, Vector]:
    """n and eʳ − 1, where x = n·ln 2 + r and |r| ≤ ln(2)/2. Past the overflow, x stops growing."""
    info = np.finfo(x.dtype)
    highest = math.ceil(math.log(info.max))
    x = where(x > highest, highest, x)
    # Adding this rounds to a whole number, which is then in the last bits.
    rounder = x.code.constant(1.5 * 2**info.nmant, x.dtype)
    shifted = _fma(x, 1 / math.log(2), rounder)
    # ln 2 in two parts, of which the first is so short that its multiples are exact.
    high = _by_dtype(x, 355 / 512, 2977044471 / 2**32)
    n, low = shifted - rounder, math.log(2) - high + 2.3190468138462996e-17
    r = _fma(n, -low, _fma(n, -high, x))
    rest = _series(r, _by_dtype(x, *_EXP_SERIES))
    return shifted.bits() - rounder.bits(), _fma(r * r, rest, r)


def _power_of_two(n: Vector) -> Vector:
    info = np.finfo(f"f{n.dtype.itemsize}")
    return ((n + (info.maxexp - 1)) << info.nmant).bits()


@defined
def exp(x: Vector) -> Vector:
    """2ⁿ·eʳ. 2ⁿ comes in two halves, so that the product may overflow or be subnormal."""
    # Some processors are very slow to underflow, and masked entries would all do so.
    is_zero = x < math.log(np.finfo(x.dtype).smallest_subnormal) - 1
    n, rest = _split(where(is_zero, 0, x))
    first = _power_of_two(half := n >> 1)
    return where(is_zero, 0, _fma(rest, first, first) * _power_of_two(n - half))


@defined
def expm1(x: Vector) -> Vector:
    """2ⁿ·(eʳ − 1) + (2ⁿ − 1), halved and doubled since 2ⁿ may be just out of range."""
    n, rest = _split(where(x < -40, -40, x))
    half = _power_of_two(n - 1)
    return where(abs(x) < 2**-60, x, _fma(half, rest, half - 0.5) * 2)


@defined
def log(x: Vector) -> Vector:
    """x = (1 + f)·2ⁿ with √½ ≤ 1 + f < √2, and log(1 + f) = 2·atanh(s) with s = f/(2 + f)."""
    info = np.finfo(x.dtype)

    def of_normal(x: Vector, scaled_by: int) -> Vector:
        n = (x.bits() - x.code.constant(math.sqrt(0.5), x.dtype).bits()) >> info.nmant
        f = (x.bits() - (n << info.nmant)).bits() - 1
        s = f / (2 + f)
        rest = _series(s * s, _by_dtype(x, *_ATANH_SERIES))
        # 2s = f − s·f, which keeps f itself as the leading term.
        whole = cast(n - scaled_by if scaled_by else n, x.dtype)
        return _fma(whole, math.log(2), _fma(-s, _fma(s * s, rest, f), f))

    def of_others() -> Vector:
        subnormal = of_normal(x * 2**info.nmant, info.nmant)
        return where(x <= 0, where(x == 0, -np.inf, x * np.nan), where(x < 1, subnormal, x))

    return _unless(~((x >= info.tiny) & (x < np.inf)), of_others, of_normal(x, 0))


@defined
def log1p(x: Vector) -> Vector:
    """What 1 + x drops in rounding comes back, times the slope of the logarithm."""
    u = 1 + x
    return where(x == 0, x, log(u) + where((u > 0) & (u < np.inf), (x - (u - 1)) / u, 0))


@defined
def tanh(x: Vector) -> Vector:
    """1 − 2e/(1 + e) with e = exp(−2|x|). Near 0, Lambert's x/(1 + x²/(3 + x²/(5 + …)))."""
    depth = _by_dtype(x, 9, 17)
    upper, lower = [float(depth)], [1.0]
    for k in range(depth - 2, 0, -2):
        pairs = itertools.zip_longest(upper, [0.0, *lower], fillvalue=0.0)
        upper, lower = [k * p + q for p, q in pairs], upper
    # Taken as x minus a correction, whose rounding hardly counts.
    gap = [p - q for p, q in itertools.zip_longest(upper, lower, fillvalue=0.0)]
    size = abs(x)
    e, square, is_near = exp(size * -2), x * x, size < 0.7
    above = where(is_near, size * square * _series(square, gap[1:]), e + e)
    below = where(is_near, _series(square, upper), 1 + e)
    return call("copysign", where(is_near, size, 1) - above / below, x)


# In float64 the rest are the C library's, lane by lane. Float32 can borrow digits from float64.


def _sine(x: Vector, name: str, shift: float) -> Vector:
    """sin(x + shift·π) = ±sin r, with r = x − (n − shift)·π as small as it can be."""
    if x.dtype == DOUBLE:
        return call(name, x)
    wide, high = cast(x, DOUBLE), 6746518852 / 2**31
    shifted = _fma(wide, 1 / math.pi, shift) + 1.5 * 2**52
    turns = (shifted - 1.5 * 2**52) - shift
    r = (wide - turns * high) - turns * (math.pi - high + 1.2246467991473532e-16)
    sine = r * _series(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)])
    signed = cast((sine.bits() ^ (shifted.bits() << 63)).bits(), SINGLE)
    # Far out, these digits of π are too few.
    return _unless(abs(x) > 1e6, lambda: call(name, x), signed)


@defined
def sin(x: Vector) -> Vector:
    return _sine(x, "sin", 0)


@defined
def cos(x: Vector) -> Vector:
    return _sine(x, "cos", 0.5)


@defined
def power(x: Vector, y: Vector) -> Vector:
    if x.dtype == DOUBLE:
        return call("pow", x, y)
    exponent = cast(y, DOUBLE) * log(cast(abs(x), DOUBLE))
    size = where((y == 0) | (abs(x) == 1), 1, cast(exp(exponent), SINGLE))
    is_fraction = call("floor", y) != y
    is_odd = ~is_fraction & (call("floor", y * 0.5) != y * 0.5)
    signed = where(is_odd, call("copysign", size, x), size)
    return where(is_fraction & (x < 0) & (x > -np.inf), np.nan, signed)


@defined
def erf(x: Vector) -> Vector:
    """Taylor's series up to 1. Beyond, 1 − exp(−x²) times a polynomial that is fitted here."""
    code = x.code
    if x.dtype == DOUBLE:
        code.others["erf"], result = "declare double @erf(double)", x
        for k in range(x.lanes):
            lane = code.value(
                DOUBLE, 1, f"call double @erf({x.shuffled([k]) if x.lanes > 1 else x})"
            )
            put = f"insertelement {result}, {lane}, i32 {k}"
            result = code.value(DOUBLE, x.lanes, put) if x.lanes > 1 else lane
        return result
    taylor = [
        2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(11)
    ]
    near = _fma(size := abs(x), _series(x * x, [taylor[0] - 1, *taylor[1:]]), size)
    points = np.linspace(1, 4, 100)
    fitted = np.polyfit(points - 1, scipy.special.erfcx(points), 7, w=np.exp(-(points**2)))
    far = _fma(-exp(-x * x), _series(where(size > 4, 4, size) - 1, fitted[::-1].tolist()), 1)
    return call("copysign", where(size < 1, near, far), x)


# Casts.


def cast(x: Vector, dtype: np.dtype) -> Vector:
    if x.dtype not in (SINGLE, DOUBLE) and x.dtype.kind not in "biu":
        return _from_half(x.converted("zext", np.int32), x.dtype)
    if dtype == BOOL:
        return x != 0
    if dtype.kind not in "iu" and dtype.itemsize == 2:
        return _to_half(x, dtype).converted("trunc", dtype)
    is_signed, is_wider = x.dtype.kind == "i", dtype.itemsize > x.dtype.itemsize or x.dtype == BOOL
    if type_of(dtype, 1) == type_of(x.dtype, 1):
        return x.converted("bitcast", dtype)
    if x.dtype.kind == "f":
        return x.converted("fpext" if is_wider else "fptrunc", dtype)
    if dtype.kind == "f":
        return x.converted("sitofp" if is_signed else "uitofp", dtype)
    return x.converted(("sext" if is_signed else "zext") if is_wider else "trunc", dtype)


def _from_half(bits: Vector, dtype: np.dtype) -> Vector:
    """A bfloat16 is the upper half of a float32. A float16 has three fewer bits of exponent."""
    if dtype != np.float16:
        return (bits << 16).bits()
    size = bits & 0x7FFF
    normal = where(size < 0x7C00, (size << 13) + (112 << 23), (size << 13) | 0x7F800000)
    wide = where(size < 0x400, cast(size, SINGLE) * 2**-24, normal.bits())
    return call("copysign", wide, (bits << 16).bits())


def _to_half(x: Vector, dtype: np.dtype) -> Vector:
    """Add just under half of the last place kept, or just half if that is odd, and cut."""
    cut, bias, infinity = (13, 112, 0x7C00) if dtype == np.float16 else (16, 0, 0x7F80)
    bits = abs(x).bits()
    size = (bits + ((1 << cut - 1) - 1 - (bias << 23)) + ((bits >> cut) & 1)) >> cut
    if dtype == np.float16:  # Adding ½ rounds a small number to a multiple of 2⁻²⁴.
        size = where(abs(x) < 2**-14, (abs(x) + 0.5).bits() - 0x3F000000, size)
    size = where(x != x, 0x7FFF, where(size > infinity, infinity, size))
    return size | ((x.bits() >> 16) & 0x8000)
