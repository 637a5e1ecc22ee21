"""Box-Cox without cancellation, and its derivatives.

The textbook (u^λ − 1)/λ subtracts near equals whenever λ is small or u is close to 1. With
u = data + λ₂, L = log u and t = λL it is the same as

    L·f(t),        f(t) = (eᵗ − 1)/t,

and f is smooth through t = 0, so λ = 0 is no special case. Autodiff of the formula would be NaN there.
But every derivative belongs to one of two families, and none of them cancels:

    T_k = L^(k+1)·f⁽ᵏ⁾(t)        ∂λ₁: T_{k+1}     ∂u: S_k
    S_k = Lᵏ·u^(λ₁−1)            ∂λ₁: S_{k+1}     ∂u: (λ₁−1)·S_k + k·S_{k−1}, at λ₁ − 1
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_count
from workbench.arrays.backends import Backend
from workbench.arrays.devices import Array
from workbench.arrays.dtypes import accumulator, dtype_of, float_dtype, widen
from workbench.arrays.missing import masked_as_nan
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.compiler.formulas import with_kernels
from workbench.tracing.core import Primitive, Rules
from workbench.tracing.inference import broadcast, shape_of
from workbench.tracing.operands import operand
from workbench.tracing.primitives.elementwise import same_entries
from workbench.tracing.primitives.shapes import batch_entries

FLOOR = 1e-6  # data + λ₂ is raised to this.


def box_cox(
    data: Array,
    lambda1: Array,
    lambda2: Array = 0.0,
    *,
    min_block_size: int = 256,
    backend: Backend = "auto",
) -> Array:
    """(u^λ₁ − 1)/λ₁ with u = max(data + λ₂, 1e-6), which is log u where λ₁ = 0.

    The λs broadcast against the data: (N, D) data usually has λs of shape (D,). Missing data, whether
    NaN, NA or masked, gives NaN. ``min_block_size`` changes nothing: kernels group narrow rows unasked.

    >>> box_cox([[2.0, 2.0, 2.0]], [1.0, 1e-12, 0.0])
    array([[1.        , 0.69314718, 0.69314718]])
    """
    check_count("min_block_size", min_block_size, at_least=0)
    how = Settings(backend, is_shifted=not (type(lambda2) in (int, float) and lambda2 == 0))
    return _box_cox(*operands_of("data", data, lambda1, lambda2), how=how)


def operands_of(name: str, first: Any, lambda1: Any, lambda2: Any) -> list[Array]:
    """Data may be missing, but a λ may not. Broadcasting pairs the axes from the right."""
    if labels := labels_of(first):
        for which, x in (("lambda1", lambda1), ("lambda2", lambda2)):
            warn_if_misaligned(f"{name} and {which}", labels[::-1], labels_of(x)[::-1])
    first = operand(masked_as_nan(first), name)
    return [first, operand(lambda1, "lambda1"), operand(lambda2, "lambda2")]


@dataclass(frozen=True)
class Settings:
    backend: Backend
    is_shifted: bool = True  # If not, λ₂ is known to be 0.


# Formulas.


def _transform(data: Array, lambda1: Array, lambda2: Array, how: Settings, order: int = 0) -> Array:
    """T_k, with k the order."""
    return from_log(_log_of_sum(data, lambda2, how), lambda1, order)


def _power(data: Array, lambda1: Array, lambda2: Array, how: Settings, order: int) -> Array:
    """S_k, which is 0 where u is clamped."""
    log = _log_of_sum(data, lambda2, how)
    power = np.exp(times(lambda1 - 1, log))
    return np.where(data + lambda2 < FLOOR, 0, times(power, log**order) if order else power)


def from_log(log: Array, lambda1: Array, order: int) -> Array:
    """L^(k+1)·f⁽ᵏ⁾(λL), with k the order."""
    if order == 0:
        # eᵗ may overflow though the result does not. With h = e^(t/2) − 1, eᵗ − 1 is h·(h + 2).
        is_large = (t := lambda1 * log) > 40
        part = (h := np.expm1(np.where(is_large, t / 2, t))) / lambda1
        is_log = (np.abs(t) < 1e-17) | (lambda1 == 0)
        return np.where(is_log, log, np.where(is_large, part * (h + 2), part))

    # For |t| < 1, the Taylor series f⁽ᵏ⁾(t) = Σ tʲ/(j!·(j + k + 1)), until a term is below rounding.
    t, series = times(lambda1, log), 0.0
    for j in reversed(range(19 if log.dtype == np.float64 else 11)):
        series = series * t + 1 / (math.factorial(j) * (j + order + 1))
    # Elsewhere f⁽ᵏ⁾ = (eᵗ − k·f⁽ᵏ⁻¹⁾)/t, with the multiples of eᵗ kept apart from the rest.
    multiple, rest = 1.0, -1 / lambda1
    for k in range(1, order + 1):
        multiple, rest = 1 - k * multiple / t, -k * rest / lambda1
    root = np.exp(t / 2)
    far = times(root * (root / lambda1), log**order * multiple) + rest
    return np.where(np.abs(t) < 1, log ** (order + 1) * series, far)


def _log_of_sum(data: Array, lambda2: Array, how: Settings) -> Array:
    """log max(data + λ₂, FLOOR). What the sum drops in rounding, e, comes back as e/sum."""
    if not how.is_shifted:
        return np.log(np.maximum(data, FLOOR))
    total = data + lambda2
    kept = total - data
    dropped = (data - (total - kept)) + (lambda2 - kept)
    # Finite terms may have a sum that overflows, though its logarithm is small.
    is_huge = total == np.inf
    log = np.log(np.where(is_huge, data / 2 + lambda2 / 2, np.maximum(total, FLOOR)))
    return log + np.where(is_huge, math.log(2), np.where(total >= FLOOR, dropped / total, 0))


def times(factor: Array, other: Array) -> Array:
    """A product in which a factor of exactly zero beats an infinity, as it does in the limit."""
    return np.where((factor == 0) & np.isinf(other), 0, factor * other)


# Rules. These may get tracers. The data and λ₂ enter only as their sum, so they share a rule.


def _transform_u(g: Array, out: Array, *operands: Array, how: Settings, order: int = 0) -> Array:
    return g * _slope(*operands, how=how, order=order)


def _transform_lambda(
    g: Array, out: Array, *operands: Array, how: Settings, order: int = 0
) -> Array:
    return g * _lambda_derivative(*operands, how=how, order=order + 1)


def _slope_u(
    g: Array, out: Array, data: Array, lambda1: Array, lambda2: Array, how: Settings, order: int
) -> Array:
    lowered = widen(lambda1) - 1
    result = lowered * _slope(data, lowered, lambda2, how=how, order=order)
    if order:
        result = result + order * _slope(data, lowered, lambda2, how=how, order=order - 1)
    return g * result


def _slope_lambda(g: Array, out: Array, *operands: Array, how: Settings, order: int) -> Array:
    return g * _slope(*operands, how=how, order=order + 1)


def entrywise_op(
    name: str,
    formula: Callable[..., Array],
    rules: Rules,
    *,
    first: str = "data",
    rounds: bool = True,
) -> Primitive:
    """An op of an array and λs. Half types are computed in float32, and a gradient is left so."""

    def infer(x: Array, *lambdas: Array, **options: Any) -> tuple[Any, np.dtype]:
        shape, dtype = shape_of(x), float_dtype(dtype_of(x))
        for index, other in enumerate(map(shape_of, lambdas), start=1):
            try:
                shape = broadcast(shape, other)
            except ValueError:
                raise ValueError(
                    f"lambda{index} has shape {other}, but it must broadcast against {first}, of "
                    f"shape {shape}. Give one number, or one for each column."
                ) from None
        return shape, dtype if rounds else accumulator(dtype)

    def computed(*operands: Array, **options: Any) -> Array:
        dtype = float_dtype(operands[0].dtype)
        result = formula(*(x.astype(accumulator(dtype), copy=False) for x in operands), **options)
        return result.astype(dtype if rounds else accumulator(dtype), copy=False)

    primitive = Primitive(name, computed, infer, rules, batch=batch_entries, uses=same_entries)
    return with_kernels(primitive, lambda how, **_: how.backend)


_RULES = [_transform_u, _transform_lambda, _transform_u]
_box_cox = entrywise_op("box_cox", _transform, _RULES)
_lambda_derivative = entrywise_op("box_cox_lambda_derivative", _transform, _RULES, rounds=False)
_slope = entrywise_op("box_cox_slope", _power, [_slope_u, _slope_lambda, _slope_u], rounds=False)
