"""Elementwise primitives. Each rule is the incoming gradient ``g`` times the local slope."""

import math
from typing import Any

import numpy as np
import scipy.special

from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive, Rule
from workbench.tracing.inference import entry_by_entry
from workbench.tracing.tracer import as_operand, handles


def _ufunc(ufunc: np.ufunc, *rules: Rule) -> None:
    handles(ufunc)(Primitive(ufunc.__name__, ufunc, entry_by_entry(ufunc), rules))


def _winner_takes(g: Array, out: Array, x: Array, rival: Array) -> Array:
    """The operand that was chosen gets the gradient. In a tie, each gets half."""
    return np.where(x == rival, g / 2, np.where(rival == out, 0, g))


def _power_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    # x⁰ is flat, even at x = 0, where the plain rule would give 0·0⁻¹.
    if isinstance(y, int | float):
        return g * y * np.power(x, y - 1 if y else 0)
    return g * y * np.power(x, np.where((y == 0) & (x == 0), 1, y) - 1)


def _power_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    return g * out * np.log(x + (x == 0))  # 0ʸ is flat too.


def _sigmoid_slope(x: Array) -> Array:
    return scipy.special.expit(x) * scipy.special.expit(-x)  # s·(1 − s) would round to 0 past 37.


_ufunc(np.add, lambda g, out, x, y: g, lambda g, out, x, y: g)
_ufunc(np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g)
_ufunc(np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
_ufunc(np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * out / y)
_ufunc(np.power, _power_base, _power_exponent)
_ufunc(np.negative, lambda g, out, x: -g)
_ufunc(np.positive, lambda g, out, x: g)
_ufunc(np.absolute, lambda g, out, x: g * np.sign(x))
_ufunc(np.square, lambda g, out, x: g * 2 * x)
_ufunc(np.sqrt, lambda g, out, x: g / (2 * out))
_ufunc(np.exp, lambda g, out, x: g * out)
_ufunc(np.expm1, lambda g, out, x: g * np.exp(x))
_ufunc(np.log, lambda g, out, x: g / x)
_ufunc(np.log2, lambda g, out, x: g / x / math.log(2))
_ufunc(np.log10, lambda g, out, x: g / x / math.log(10))
_ufunc(np.log1p, lambda g, out, x: g / (1 + x))
_ufunc(np.sin, lambda g, out, x: g * np.cos(x))
_ufunc(np.cos, lambda g, out, x: -g * np.sin(x))
_ufunc(np.tanh, lambda g, out, x: g * 4 * _sigmoid_slope(2 * x))
_ufunc(scipy.special.expit, lambda g, out, x: g * _sigmoid_slope(x))
_ufunc(
    np.logaddexp,
    lambda g, out, x, y: g * scipy.special.expit(x - y),
    lambda g, out, x, y: g * scipy.special.expit(y - x),
)
for _chooser in (np.maximum, np.minimum):
    _ufunc(_chooser, _winner_takes, lambda g, out, x, y: _winner_takes(g, out, y, x))

# These are flat wherever they have a slope at all, so they need no rule.
for _flat in (
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.isnan, np.isinf, np.isfinite, np.sign, np.floor, np.ceil),
    *(np.bitwise_and, np.bitwise_or, np.invert, np.logical_and, np.logical_or, np.logical_not),
):
    _ufunc(_flat)

where = Primitive(
    "where",
    np.where,
    entry_by_entry(np.where),
    [
        None,
        lambda g, out, condition, x, y: np.where(condition, g, 0),
        lambda g, out, condition, x, y: np.where(condition, 0, g),
    ],
)
handles(np.where)(lambda condition, x, y: where(*map(as_operand, (condition, x, y))))


@handles(np.clip)
def _clip(
    a: Array, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a.copy() if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)
