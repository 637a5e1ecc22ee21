"""The densities of a typical likelihood, from ``scipy.stats``. Each is written for location 0 and scale 1.

As in SciPy, results are float64, an impossible value has density 0, and a bad parameter gives NaN.
"""

import functools
import math
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays.devices import Array
from workbench.tracing.operands import Like, as_operand, constant, implements
from workbench.tracing.refusals import unsupported
from workbench.tracing.tracer import Tracer, dispatch


def _doubles(*given: Any) -> list[Array]:
    operands = [as_operand(x) for x in given]
    like = next((x for x in operands if isinstance(x, Tracer)), None)
    return [constant(x, like).astype(float) for x in operands]


def _density(name: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Register the logarithm of a density, such as "norm.pdf", and the density itself."""

    def register(log_density: Callable[..., Array]) -> Callable[..., Array]:
        quiet = np.errstate(all="ignore")(log_density)
        implements(f"scipy.stats.{name.replace('.', '.log')}")(quiet)
        implements(f"scipy.stats.{name}")(
            functools.wraps(quiet)(lambda *args, **kwargs: np.exp(quiet(*args, **kwargs)))
        )
        return quiet

    return register


def _checked(logs: Array, impossible: Array, valid: Array) -> Array:
    return np.where(valid, np.where(impossible, -np.inf, logs), np.nan)


def _standard(x: Any, loc: Any, scale: Any, *shapes: Any) -> list[Array]:
    """(x − loc)/scale, the logarithm of the scale, and the shape parameters."""
    x, loc, scale, *others = _doubles(x, loc, scale, *shapes)
    scale = np.where(scale > 0, scale, np.nan)
    return [(x - loc) / scale, np.log(scale), *others]


def _log_bell(z: Array) -> Array:
    return -z * z / 2 - math.log(2 * math.pi) / 2


@_density("norm.pdf")
def _norm(x: Any, loc: Any = 0, scale: Any = 1) -> Array:
    z, log_scale = _standard(x, loc, scale)
    return _log_bell(z) - log_scale


def _normal_tail(name: str, function: Any, side: int) -> None:
    @implements(f"scipy.stats.norm.{name}")
    def tail(x: Any, loc: Any = 0, scale: Any = 1) -> Array:
        return function(side * _standard(x, loc, scale)[0])


_normal_tail("cdf", special.ndtr, 1)
_normal_tail("sf", special.ndtr, -1)
_normal_tail("logcdf", special.log_ndtr, 1)
_normal_tail("logsf", special.log_ndtr, -1)


@_density("t.pdf")
def _t(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Array:
    z, log_scale, df = _standard(x, loc, scale, df)
    logs = -(df + 1) / 2 * np.log1p(z * z / df) - np.log(df) / 2 - special.betaln(df / 2, 0.5)
    return np.where(df == np.inf, _log_bell(z), logs) - log_scale


@_density("expon.pdf")
def _expon(x: Any, loc: Any = 0, scale: Any = 1) -> Array:
    z, log_scale = _standard(x, loc, scale)
    return np.where(z < 0, -np.inf, -z - log_scale)


@_density("gamma.pdf")
def _gamma(x: Any, a: Any, loc: Any = 0, scale: Any = 1) -> Array:
    z, log_scale, a = _standard(x, loc, scale, a)
    return _checked(special.xlogy(a - 1, z) - z - special.gammaln(a) - log_scale, z < 0, a > 0)


@_density("beta.pdf")
def _beta(x: Any, a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Array:
    z, log_scale, a, b = _standard(x, loc, scale, a, b)
    logs = special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)
    return _checked(logs - log_scale, (z < 0) | (z > 1), (a > 0) & (b > 0))


@_density("poisson.pmf")
def _poisson(k: Any, mu: Any, loc: Any = 0) -> Array:
    given, _, mu = _standard(k, loc, 1, mu)
    k = np.floor(given)
    logs = special.xlogy(k, mu) - special.gammaln(k + 1) - mu
    return _checked(logs, (k < 0) | (k < given), mu >= 0)


@_density("binom.pmf")
def _binom(k: Any, n: Any, p: Any, loc: Any = 0) -> Array:
    given, _, trials, p = _standard(k, loc, 1, n, p)
    k, n = np.floor(given), np.floor(trials)
    ways = special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
    logs = ways + special.xlogy(k, p) + special.xlog1py(n - k, -p)
    valid = (n >= 0) & (n == trials) & (p >= 0) & (p <= 1)
    return _checked(logs, (k < 0) | (k > n) | (k < given), valid)


@_density("chi2.pdf")
def _chi2(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Array:
    return _gamma(x, as_operand(df) / 2, loc, 2 * as_operand(scale))


@_density("dirichlet.pdf")
def _dirichlet(x: Like, alpha: Like) -> Array:
    if len(x.shape) != 1 or (None not in (*x.shape, *alpha.shape) and x.shape != alpha.shape):
        unsupported("dirichlet for anything but one point with all of its shares")
    log_volume = np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))
    return np.sum(special.xlogy(alpha - 1, x)) - log_volume


def _cumulative(name: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Register a distribution function, and its logarithm."""

    def register(cdf: Callable[..., Array]) -> Callable[..., Array]:
        implements(f"scipy.stats.{name}.cdf")(cdf)
        implements(f"scipy.stats.{name}.logcdf")(
            lambda *args, **kwargs: np.log(cdf(*args, **kwargs))
        )
        return cdf

    return register


@_cumulative("t")
def _t_cdf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Array:
    z, _, df = _standard(x, loc, scale, df)
    return special.stdtr(df, z)


@_cumulative("gamma")
def _gamma_cdf(x: Any, a: Any, loc: Any = 0, scale: Any = 1) -> Array:
    z, _, a = _standard(x, loc, scale, a)
    return special.gammainc(a, np.maximum(z, 0))


@_cumulative("chi2")
def _chi2_cdf(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Array:
    return _gamma_cdf(x, as_operand(df) / 2, loc, 2 * as_operand(scale))


@_cumulative("beta")
def _beta_cdf(x: Any, a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Array:
    z, _, a, b = _standard(x, loc, scale, a, b)
    return special.betainc(a, b, np.clip(z, 0, 1))


@_cumulative("poisson")
def _poisson_cdf(k: Any, mu: Any, loc: Any = 0) -> Array:
    k, _, mu = _standard(k, loc, 1, mu)
    return np.where(k < 0, 0, special.gammaincc(np.floor(np.maximum(k, 0)) + 1, mu))


class Frozen:
    """``norm(loc, scale)``: a distribution that remembers its traced parameters."""

    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        self._name, self._args, self._kwargs = name, args, kwargs

    def __getattr__(self, method: str) -> Callable[[Any], Array]:
        function = pkgutil.resolve_name(f"scipy.stats.{self._name}.{method}")
        return lambda x: dispatch(function, (x, *self._args), self._kwargs)


for _name in ("norm", "t", "expon", "gamma", "chi2", "beta", "poisson", "binom"):
    implements(f"scipy.stats.{_name}")(functools.partial(Frozen, _name))


def _of_scipys_frozen(method: str) -> None:
    @implements(f"scipy.stats._distn_infrastructure.rv_continuous_frozen.{method}")
    def evaluate(self: Any, x: Any) -> Array:
        return getattr(Frozen(self.dist.name, *self.args, **self.kwds), method)(x)


for _method in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf"):
    _of_scipys_frozen(_method)
