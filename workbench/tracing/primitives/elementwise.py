"""Primitives that work entry by entry. Each rule is the incoming gradient ``g`` times the local slope."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.special

from workbench.arrays import dtypes
from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive, Rule
from workbench.tracing.inference import entry_by_entry, like
from workbench.tracing.operands import as_operand
from workbench.tracing.primitives.shapes import batch_entries, routed
from workbench.tracing.tracer import IMPLEMENTATIONS


def same_entries(
    _: Primitive, wanted: Sequence[int], used: Array, *values: Array, **options: Any
) -> list:
    """Each entry of the result uses the same entry of each operand."""
    return [used] * len(wanted)


def entrywise(function: Callable[..., Array], *rules: Rule | None, **fields: Any) -> Primitive:
    """Make a primitive of a function whose operands broadcast, and send the function to it."""
    fields = {"batch": batch_entries, "uses": same_entries} | fields
    primitive = Primitive(function.__name__, function, entry_by_entry(function), rules, **fields)
    IMPLEMENTATIONS[function] = lambda *operands: primitive(*map(as_operand, operands))
    return primitive


def _factor_uses(
    _: Primitive, wanted: Sequence[int], used: Array, out: Array, *pair: Array
) -> list:
    """A zero factor hides the other's slope: (xy)′ = x′y where x = 0, however steep y is.

    That fails if both are zeros that move, as in √x·√x.
    """

    def hidden(own: Array, other: Array) -> Array:
        zero = (other == 0) & (out == 0)
        return zero & (own != 0) if len(wanted) == 2 else zero

    return [np.where(hidden(pair[k], pair[1 - k]), 0, used) for k in wanted]


def _quotient_uses(
    _: Primitive, wanted: Sequence[int], used: Array, out: Array, x: Array, y: Array
) -> list:
    return [np.where((x == 0) & (out == 0), 0, used) if k else used for k in wanted]


def _winner_takes(g: Array, out: Array, x: Array, rival: Array) -> Array:
    """The operand that was chosen gets the gradient. In a tie, each gets half."""
    return np.where(x == rival, g / 2, np.where(rival == out, 0, g))


def _power_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    # x⁰ is flat, even at x = 0, where the plain rule would give 0·0⁻¹.
    if isinstance(y, int | float):
        return g * 2 * x if y == 2 else g * y * np.power(x, y - 1 if y else 0)
    return g * y * np.power(x, np.where((y == 0) & (x == 0), 1, y) - 1)


def _power_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    return g * out * np.log(x + (x == 0))  # 0ʸ is flat too.


def _squared_sech(x: Array) -> Array:
    """1 − tanh² would round to 0 past 19."""
    return np.square(1 / np.cosh(x))


def _decay(x: Array) -> Array:
    """It never overflows. In a kernel, tanh, expit and their slopes all share it."""
    return np.exp(abs(x) * -2)


def _share_of_sum(g: Array, out: Array, x: Array, rival: Array) -> Array:
    """eˣ/(eˣ + eʸ). Two equal infinities share alike, though their difference is NaN."""
    if isinstance(out, np.ndarray | np.generic) and np.isfinite(out).all():
        return g / (1 + np.exp(rival - x))  # Several times as fast as expit.
    tied = np.isinf(x) & (x == rival)
    return g * scipy.special.expit(np.where(tied, 0, x - rival))


def _expm1(x: Array) -> Array:
    """Kahan's trick: the rounding of eˣ cancels between eˣ − 1 and its logarithm."""
    u = np.exp(x)
    return np.where(u == 1, x, np.where(abs(x) < 0.5, (u - 1) * (x / np.log(u)), u - 1))


def _log1p(x: Array) -> Array:
    u = 1 + x
    return np.where((u == 1) | (u == np.inf), x, np.log(u) * (x / (u - 1)))


def _logaddexp(x: Array, y: Array) -> Array:
    return np.maximum(x, y) + np.log1p(np.exp(np.where(x == y, 0, -abs(x - y))))


def swapped(rule: Rule) -> Rule:
    return lambda g, out, x, y: rule(g, out, y, x)


entrywise(np.add, lambda g, out, x, y: g, lambda g, out, x, y: g, uses=routed)
entrywise(np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g)
entrywise(
    np.multiply,
    lambda g, out, x, y: g * y,
    lambda g, out, x, y: g * x,
    uses=_factor_uses,
    drops=True,
)
entrywise(
    np.divide,
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -g * out / y,
    uses=_quotient_uses,
    drops=True,
)
entrywise(np.power, _power_base, _power_exponent)
entrywise(np.negative, lambda g, out, x: -g)
entrywise(np.absolute, lambda g, out, x: g * np.sign(x))
entrywise(np.sqrt, lambda g, out, x: g / (2 * out))
entrywise(np.exp, lambda g, out, x: g * out)
entrywise(np.log, lambda g, out, x: g / x)
entrywise(np.sin, lambda g, out, x: g * np.cos(x))
entrywise(np.cos, lambda g, out, x: -g * np.sin(x))
entrywise(np.tanh, lambda g, out, x: g * tanh_slope(x))
for _chooser in (np.maximum, np.minimum):
    entrywise(_chooser, _winner_takes, swapped(_winner_takes), uses=routed, drops=True)
where = entrywise(
    dtypes.where,
    None,
    lambda g, out, condition, x, y: np.where(condition, g, 0),
    lambda g, out, condition, x, y: np.where(condition, 0, g),
    uses=routed,
    drops=True,
)
IMPLEMENTATIONS[np.where] = IMPLEMENTATIONS.pop(dtypes.where)
stop_gradient = Primitive("stop_gradient", lambda x: x, like(0), batch=batch_entries)

# These are flat wherever they have a slope at all, so they need no rule.
for _flat in (
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal),
    *(np.sign, np.floor, np.ceil),
    *(np.bitwise_and, np.bitwise_or, np.invert, np.logical_and, np.logical_or, np.logical_not),
):
    entrywise(_flat)

# These have a formula in those above. NumPy's own value is faster or more exact, and so is the rule.
entrywise(np.positive, lambda g, out, x: g, formula=lambda x: x)
entrywise(np.square, lambda g, out, x: g * 2 * x, formula=lambda x: x * x)
entrywise(np.expm1, lambda g, out, x: g * np.exp(x), formula=_expm1)
entrywise(np.log1p, lambda g, out, x: g / (1 + x), formula=_log1p)
entrywise(np.log2, lambda g, out, x: g / x / math.log(2), formula=lambda x: np.log(x) / math.log(2))
entrywise(
    np.log10, lambda g, out, x: g / x / math.log(10), formula=lambda x: np.log(x) / math.log(10)
)
entrywise(
    scipy.special.expit,
    lambda g, out, x: g * tanh_slope(x / 2) / 4,
    formula=lambda x: np.where(x < 0, _decay(x / 2), 1) / (1 + _decay(x / 2)),
)
tanh_slope: Primitive = Primitive(
    "tanh_slope",
    _squared_sech,
    entry_by_entry(_squared_sech),
    [lambda g, out, x: -2 * g * out * np.tanh(x)],
    batch=batch_entries,
    uses=same_entries,
    formula=lambda x: 4 * _decay(x) / np.square(1 + _decay(x)),
)
entrywise(np.logaddexp, _share_of_sum, swapped(_share_of_sum), formula=_logaddexp)
entrywise(np.not_equal, formula=lambda x, y: ~(x == y))
entrywise(np.isnan, formula=lambda x: x != x)
entrywise(np.isinf, formula=lambda x: abs(x) == np.inf)
entrywise(np.isfinite, formula=lambda x: abs(x) < np.inf)
