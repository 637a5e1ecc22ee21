"""Undoing Box-Cox: (1 + λy)^(1/λ) − λ₂, again with no special case at λ = 0."""

from functools import partial

import numpy as np

from workbench.arrays.backends import Backend
from workbench.arrays.devices import Array
from workbench.arrays.dtypes import widen
from workbench.ops.boxcox import Settings, entrywise_op, from_log, operands_of, times
from workbench.tracing.core import Primitive


def inverse_box_cox(
    values: Array, lambda1: Array, lambda2: Array = 0.0, *, backend: Backend = "auto"
) -> Array:
    """The data that `box_cox` maps to ``values``, or NaN where none does (λ₁·values < −1).

    >>> from workbench import box_cox
    >>> inverse_box_cox(box_cox([0.5, 3.0], -0.75), -0.75)
    array([0.5, 3. ])
    """
    return _inverse(*operands_of("values", values, lambda1, lambda2), how=Settings(backend))


def inverse_log(values: Array, lambda1: Array) -> Array:
    """The L that gives these values: y·log1p(w)/w with w = λy, and NaN for w < −1."""
    w = times(lambda1, values)
    near = values * np.where(w == 0, 1, np.log1p(w) / w)
    log1p = np.where(w == np.inf, np.log(np.abs(lambda1)) + np.log(np.abs(values)), np.log1p(w))
    return np.where(np.abs(w) < 0.5, near, log1p / lambda1)


def _inverse_formula(values: Array, lambda1: Array, lambda2: Array, how: Settings) -> Array:
    """e^L − λ₂. Near L = 0, expm1 keeps the digits of small data that had λ₂ = 1."""
    log = inverse_log(values, lambda1)
    return np.where(np.abs(log) < 0.5, np.expm1(log) + (1 - lambda2), np.exp(log) - lambda2)


# The inverse is e^L − λ₂, where L solves y = L·f(λL). Differentiating that equation gives
# ∂L/∂y = e⁻ᵗ and ∂L/∂λ = −L²·f′(t)·e⁻ᵗ = −L²·(f(−t) − f′(−t)).


def _log_values(g: Array, log: Array, values: Array, lambda1: Array, how: Settings) -> Array:
    return g * np.exp(-lambda1 * log)


def _log_lambda(g: Array, log: Array, values: Array, lambda1: Array, how: Settings) -> Array:
    t = lambda1 * log
    return g * log**2 * (_exprel(-t, how=how, order=1) - _exprel(-t, how=how, order=0))


# Times e^L, those are the inverse's own rules. At λy = −1, the edge of its domain, L is infinite and
# each product is 0·∞. So join the exponents: the limits are e^((1−λ)L), and −y² times that.


def _inverse_values(
    g: Array, out: Array, values: Array, lambda1: Array, lambda2: Array, how: Settings
) -> Array:
    return g * _inverse_slope(_inverse_log(widen(values), lambda1, how=how), lambda1)


def _inverse_lambda(
    g: Array, out: Array, values: Array, lambda1: Array, lambda2: Array, how: Settings
) -> Array:
    values = widen(values)
    log = _inverse_log(values, lambda1, how=how)
    edge = np.isinf(log) & np.isfinite(values)
    # Each branch gets zeros where the other is chosen, so that neither makes a NaN there.
    inner, outer = np.where(edge, 0, log), np.where(edge, log, 0)
    limit = -(np.where(edge, values, 0) ** 2) * _inverse_slope(outer, lambda1)
    return g * (limit + _log_lambda(np.exp(inner), inner, values, lambda1, how))


def _inverse_slope(log: Array, lambda1: Array) -> Array:
    """e^((1−λ)L), which at λ = 1 is 1 even for an infinite L."""
    lowered = 1 - widen(lambda1)
    return np.exp(lowered * np.where((lowered == 0) & np.isinf(log), 0, log))


_op = partial(entrywise_op, first="values")
_exprel: Primitive = _op(
    "exprel",
    lambda t, how, order: from_log(np.ones_like(t), t, order),
    [lambda g, out, t, how, order: g * _exprel(t, how=how, order=order + 1)],
)
_inverse_log = _op(
    "inverse_box_cox_log", lambda *operands, how: inverse_log(*operands), [_log_values, _log_lambda]
)
_inverse = _op(
    "inverse_box_cox", _inverse_formula, [_inverse_values, _inverse_lambda, lambda g, *_, how: -g]
)
