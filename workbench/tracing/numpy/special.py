"""SciPy's special functions. Each family is closed under derivatives, so every order comes for free."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from scipy import special

from workbench.arrays.devices import Array, beside, on_gpu, to_host
from workbench.arrays.dtypes import float_dtype, widen
from workbench.tracing.core import Primitive, Rule
from workbench.tracing.numpy.curves import horner
from workbench.tracing.operands import Like, as_operand, implements
from workbench.tracing.primitives.elementwise import entrywise, swapped
from workbench.tracing.refusals import unsupported
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer, innermost

ROOT_PI, ROOT_2PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _in_x_only(function: Any, rule: Rule, parameters: int = 1) -> Primitive:
    """A primitive whose slope by its first operands, such as an order, has no closed form.

    It is computed on the host, since CuPy lacks most of these.
    """

    def refuse(*_: Array) -> NoReturn:
        unsupported(f"the slope of scipy.special.{function.__name__} by any argument but its last")

    def value(*operands: Array) -> Array:
        result = function(*(to_host(x) if on_gpu(x) else x for x in operands))
        return next((beside(result, x) for x in operands if on_gpu(x)), result)

    def checked(*given: Any) -> Array:
        operands = [as_operand(x) for x in given]
        if any(map(_has_slope, operands[:parameters])):
            refuse()
        return primitive(*operands)

    primitive = replace(entrywise(function, *[refuse] * parameters, rule), value=value)
    IMPLEMENTATIONS[function] = checked
    return primitive


def _has_slope(x: Array) -> bool:
    return isinstance(x, Tracer) and (x.owner.differentiates or _has_slope(x.value))


# The logistic function, and entropies. In these, 0·log 0 is 0.


def _ratio(x: Array, y: Array) -> Array:
    """x/y, and 0 for 0/0."""
    return x / np.where((x == 0) & (y == 0), 1, y)


def _logarithm_uses(
    _: Primitive, wanted: Sequence[int], used: Array, out: Array, x: Array, y: Array
) -> list:
    """A fixed weight of zero hides the slope of y, however steep it is."""
    return [used] * len(wanted) if 0 in wanted else [np.where(np.equal(x, 0), 0, used)]


def _times_log(function: Any, log: Callable[[Array], Array], offset: int) -> None:
    entrywise(
        function,
        lambda g, out, x, y: g * log(y),
        lambda g, out, x, y: g * _ratio(x, offset + y),
        formula=lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * log(y)),
        uses=_logarithm_uses,
        drops=True,
    )


def _rel_entr(x: Array, y: Array) -> Array:
    return np.where((x < 0) | (y < 0), np.inf, special.xlogy(x, _ratio(x, y)))


_times_log(special.xlogy, np.log, 0)
_times_log(special.xlog1py, np.log1p, 1)
entrywise(
    special.logit,
    lambda g, out, x: g / (x * (1 - x)),
    formula=lambda x: np.where(x < 0.25, np.log(x / (1 - x)), 2 * np.arctanh(2 * x - 1)),
)
entrywise(
    special.log_expit,
    lambda g, out, x: g * special.expit(-x),
    formula=lambda x: -np.logaddexp(0, -x),
)
entrywise(
    special.entr,
    lambda g, out, x: -g * (np.log(x) + 1),
    formula=lambda x: np.where(x < 0, -np.inf, np.where(x == 0, 0, -special.xlogy(x, x))),
)
entrywise(
    special.rel_entr,
    lambda g, out, x, y: g * (np.log(x / y) + 1),
    lambda g, out, x, y: -g * _ratio(x, y),
    formula=_rel_entr,
)
entrywise(
    special.kl_div,
    lambda g, out, x, y: g * np.log(x / y),
    lambda g, out, x, y: g * (1 - _ratio(x, y)),
    formula=lambda x, y: _rel_entr(x, y) - x + y,
)

# The error function, and the normal distribution.

# For x ≥ 7, the slope of erfcx is −2u/√π times this polynomial in u = 1/(2x²).
_ERFCX_SERIES = [(-1.0) ** k * math.prod(range(1, 2 * k + 2, 2)) for k in range(25, -1, -1)]


def _bell(x: Array) -> Array:
    return np.exp(-x * x / 2) / ROOT_2PI


def _erfcx_rule(g: Array, out: Array, x: Array) -> Array:
    """2x·erfcx(x) − 2/√π. Far out that is a difference of near equals, so a series takes over."""
    u = 0.5 / np.where(x < 7, 7, widen(x)) ** 2
    return 2 * g * np.where(x < 7, x * out - 1 / ROOT_PI, -u / ROOT_PI * horner(_ERFCX_SERIES, u))


def _log_ndtr_rule(g: Array, out: Array, x: Array) -> Array:
    """φ/Φ. In the left tail both underflow, and erfcx is Φ with their common factor taken out."""
    left, right = np.where(x < 0, x, 0), np.where(x < 0, 0, x)
    in_tail = 2 / ROOT_2PI / special.erfcx(-left / math.sqrt(2))
    return g * np.where(x < 0, in_tail, _bell(right) / special.ndtr(right))


entrywise(special.erf, lambda g, out, x: g * 2 / ROOT_PI * np.exp(-x * x))
entrywise(special.erfc, lambda g, out, x: -g * 2 / ROOT_PI * np.exp(-x * x))
entrywise(special.erfcx, _erfcx_rule)
entrywise(special.erfinv, lambda g, out, x: g * ROOT_PI / 2 * np.exp(out * out))
entrywise(special.erfcinv, lambda g, out, x: -g * ROOT_PI / 2 * np.exp(out * out))
entrywise(special.ndtr, lambda g, out, x: g * _bell(x))
entrywise(special.ndtri, lambda g, out, x: g / _bell(out))
entrywise(special.log_ndtr, _log_ndtr_rule)

# The gamma and beta functions.


def _rgamma_rule(g: Array, out: Array, x: Array) -> Array:
    """−ψ/Γ. At the poles of Γ that is ∞·0, so on their side use 1/Γ(x) = Γ(1 − x)·sin(πx)/π."""
    z = np.where(x < 0.5, 1 - x, x)
    psi, t = special.digamma(z), math.pi * x
    reflected = special.gamma(np.where(x < 0.5, z, 1)) * (np.cos(t) - np.sin(t) * psi / math.pi)
    return g * np.where(x < 0.5, reflected, -out * psi)


def _betaln_rule(g: Array, out: Array, a: Array, b: Array) -> Array:
    """ψ(a) − ψ(a + b). For a large a these are near equals, so subtract their series term by term."""
    is_large = (a > 1000) & (b > 0)
    low = np.where(is_large, a, 1000)
    series = np.log1p(b / low) + b / low / (low + b) * (1 / 2 + (1 / low + 1 / (low + b)) / 12)
    return g * np.where(is_large, -series, special.digamma(a) - special.digamma(a + b))


def _beta_rule(g: Array, out: Array, a: Array, b: Array) -> Array:
    return _betaln_rule(g * out, out, a, b)


def _gammainc_rule(g: Array, out: Array, a: Array, x: Array) -> Array:
    return g * np.exp(special.xlogy(a - 1.0, x) - x - special.gammaln(a))


def _student_rule(g: Array, out: Array, df: Array, x: Array) -> Array:
    logs = -(df + 1) / 2 * np.log1p(x * x / df) - special.betaln(df / 2, 0.5)
    return g * np.exp(logs) / np.sqrt(df)


def _betainc_rule(g: Array, out: Array, a: Array, b: Array, x: Array) -> Array:
    logs = special.xlogy(a - 1.0, x) + special.xlog1py(b - 1.0, -x)
    return g * np.exp(logs - special.betaln(a, b))


_polygamma: Primitive = _in_x_only(special.polygamma, lambda g, out, n, x: g * _polygamma(n + 1, x))
entrywise(special.digamma, lambda g, out, x: g * _polygamma(1, x))
entrywise(special.gammaln, lambda g, out, x: g * special.digamma(x))
entrywise(special.gamma, lambda g, out, x: g * out * special.digamma(x))
entrywise(special.rgamma, _rgamma_rule)
entrywise(special.gammasgn)
entrywise(special.betaln, _betaln_rule, swapped(_betaln_rule))
entrywise(special.beta, _beta_rule, swapped(_beta_rule))
_in_x_only(special.gammainc, _gammainc_rule)
_in_x_only(special.gammaincc, lambda g, out, a, x: _gammainc_rule(-g, out, a, x))
_in_x_only(special.stdtr, _student_rule)
_in_x_only(special.betainc, _betainc_rule, parameters=2)


@implements(special.multigammaln)
def _multigammaln(a: Like, d: int) -> Array:
    if not isinstance(plain := innermost(a), Tracer):
        special.multigammaln(to_host(plain), d)  # For its errors.
    terms = sum(special.gammaln(a - k / 2) for k in range(int(d)))
    return np.float64(d * (d - 1) / 4 * math.log(math.pi)) + terms


@implements(special.factorial)
def _factorial(n: Like, exact: bool = False) -> Array:
    if exact:
        return special.factorial(n.known_now(), exact=True)
    return np.where(n < 0, 0, special.gamma(n.astype(float) + 1))


# Bessel functions. The slope of each is half the sum or difference of its neighbours in order.


def _bessel(function: Any, below: int, above: int, *, is_scaled: bool = False) -> Primitive:
    def rule(g: Array, out: Array, v: Array, x: Array) -> Array:
        slope = (below * primitive(v - 1.0, x) + above * primitive(v + 1.0, x)) / 2
        return g * (slope - np.sign(x) * out if is_scaled else slope)

    primitive = _in_x_only(function, rule)
    return primitive


_jv, _iv = _bessel(special.jv, 1, -1), _bessel(special.iv, 1, 1)
_ive = _bessel(special.ive, 1, 1, is_scaled=True)
_bessel(special.yn, 1, -1)
_bessel(special.yv, 1, -1)
_bessel(special.kv, -1, -1)
entrywise(special.j0, lambda g, out, x: -g * special.j1(x))
entrywise(special.j1, lambda g, out, x: g * (special.j0(x) - _jv(2, x)) / 2)
entrywise(special.y0, lambda g, out, x: -g * special.y1(x))
entrywise(special.y1, lambda g, out, x: g * (special.y0(x) - out / x))
entrywise(special.i0, lambda g, out, x: g * special.i1(x))
entrywise(special.i1, lambda g, out, x: g * (special.i0(x) + _iv(2, x)) / 2)
entrywise(special.i0e, lambda g, out, x: g * (special.i1e(x) - np.sign(x) * out))
entrywise(special.i1e, lambda g, out, x: g * ((special.i0e(x) + _ive(2, x)) / 2 - np.sign(x) * out))


@implements(np.i0)
def _i0(x: Like) -> Array:
    return special.i0(x).astype(float_dtype(x.dtype))
