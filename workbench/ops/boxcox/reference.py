"""Box-Cox without cancellation.

The textbook (u^λ − 1)/λ subtracts near equals whenever λ is small or u is close to 1. With
L = log u and t = λL it is the same as

    L·f(t),        f(t) = (eᵗ − 1)/t,

and f is smooth through t = 0, so λ = 0 is no special case. The k-th derivative in λ is
L^(k+1)·f⁽ᵏ⁾(t). This is array code, and runs on NumPy and CuPy alike.
"""

import math

import numpy as np

from workbench.arrays.devices import Array

FLOOR = 1e-6  # data + λ₂ is raised to this.
SERIES_TERMS = 19  # For |t| < 1, the next term is below float64's rounding.


def transform(data: Array, lambda1: Array, lambda2: Array, order: int = 0) -> Array:
    """The transform, or its derivative of this order in λ₁."""
    return from_log(_log_of_sum(data, lambda2), lambda1, order)


def slope(data: Array, lambda1: Array, lambda2: Array, order: int = 0) -> Array:
    """The derivative in the data of `transform`: L^order·u^(λ₁−1), and 0 where clamped."""
    log = _log_of_sum(data, lambda2)
    power = np.exp(_times(lambda1 - 1, log))
    return np.where(data + lambda2 < FLOOR, 0, _times(power, log**order))


def from_log(log: Array, lambda1: Array, order: int) -> Array:
    """L^(k+1)·f⁽ᵏ⁾(λL), with k the order."""
    t = _times(lambda1, log)
    root = np.exp(t / 2)
    power = root * (root / lambda1)  # u^λ/λ, in an order that overflows only if the result does.
    if order == 0:
        near = log * np.where(t == 0, 1, np.expm1(t) / t)
        return np.where(np.abs(t) < 1, near, np.where(t > 40, power, np.expm1(t) / lambda1))

    # Near 0, the Taylor series f⁽ᵏ⁾(t) = Σ tʲ/(j!·(j + k + 1)).
    series = np.zeros_like(t)
    for j in reversed(range(SERIES_TERMS)):
        series = series * t + 1 / (math.factorial(j) * (j + order + 1))
    # Elsewhere f⁽ᵏ⁾ = (eᵗ − k·f⁽ᵏ⁻¹⁾)/t, with the multiples of eᵗ kept apart from the rest.
    multiple, rest = np.ones_like(t), -1 / lambda1
    for k in range(1, order + 1):
        multiple, rest = 1 - k * multiple / t, -k * rest / lambda1
    far = _times(power, log**order * multiple) + rest
    return np.where(np.abs(t) < 1, log ** (order + 1) * series, far)


def inverse_log(values: Array, lambda1: Array) -> Array:
    """The L that gives these values: y·log1p(w)/w with w = λy, and NaN for w < −1."""
    w = _times(lambda1, values)
    near = values * np.where(w == 0, 1, np.log1p(w) / w)
    log1p = np.where(w == np.inf, np.log(np.abs(lambda1)) + np.log(np.abs(values)), np.log1p(w))
    return np.where(np.abs(w) < 0.5, near, log1p / lambda1)


def inverse(values: Array, lambda1: Array, lambda2: Array) -> Array:
    """e^L − λ₂. Near L = 0, expm1 keeps the digits of small data that had λ₂ = 1."""
    log = inverse_log(values, lambda1)
    return np.where(np.abs(log) < 0.5, np.expm1(log) + (1 - lambda2), np.exp(log) - lambda2)


def _log_of_sum(data: Array, lambda2: Array) -> Array:
    """log max(data + λ₂, FLOOR). What the sum drops in rounding, e, comes back as e/sum."""
    total = data + lambda2
    kept = total - data
    dropped = (data - (total - kept)) + (lambda2 - kept)
    correction = np.where((total >= FLOOR) & (total < np.inf), dropped / total, 0)
    # Finite terms may have a sum that overflows, though its logarithm is small.
    halved = np.log(data / 2 + lambda2 / 2) + math.log(2)
    return np.where(total == np.inf, halved, np.log(np.maximum(total, FLOOR)) + correction)


def _times(factor: Array, other: Array) -> Array:
    """A product in which a factor of exactly zero beats an infinity, as it does in the limit."""
    return np.where((factor == 0) & np.isinf(other), 0, factor * other)
