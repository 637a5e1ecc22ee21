"""Angles and lengths, and the hyperbolic functions.

The textbook's slopes fail at the ends of the range: x² overflows, and 1 − x² loses its digits near
1. So lengths are scaled first, and 1 − x² is written (1 − x)(1 + x).
"""

import math

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.numpy.curves import horner
from workbench.tracing.primitives.elementwise import entrywise, stop_gradient, swapped

# The slope of sin(t)/t is t times this polynomial in t², to the last digit where |t| < 1.
_SINC_SERIES = [(-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(10, 0, -1)]


def _scaled(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """x and y over the larger of their sizes, so that no square leaves the range, and that size."""
    size = stop_gradient(np.maximum(abs(x), abs(y)))
    u, v = (np.where(np.isinf(z), np.sign(z), z / np.where(size == 0, 1, size)) for z in (x, y))
    return u, v, size


def _hypot(x: Array, y: Array) -> Array:
    u, v, size = _scaled(x, y)
    return np.where(np.isinf(x) | np.isinf(y), np.inf, size * np.sqrt(u * u + v * v))


def _hypot_rule(g: Array, out: Array, x: Array, y: Array) -> Array:
    """x/√(x² + y²). At the origin it is zero, as a norm's gradient is."""
    u, v, size = _scaled(x, y)
    return g * u / np.where(size == 0, np.inf, np.hypot(u, v))


def _over_square(x: Array, y: Array) -> Array:
    """x/(x² + y²)."""
    u, v, size = _scaled(x, y)
    return u / (u * u + v * v) / size


def _arctan2(y: Array, x: Array) -> Array:
    """Newton's method, since ONNX runtimes lack a float64 arctangent. Each step cubes the error."""
    u, v, size = _scaled(x, y)
    u = np.where(size == 0, np.copysign(1, x), u)
    angle = np.copysign(math.pi / 2 * (1 - u / (np.abs(u) + np.abs(v))), y)
    for _ in range(3):
        cos, sin = np.cos(angle), np.sin(angle)
        angle = angle + (v * cos - u * sin) / (u * cos + v * sin)
    return angle


def _other_leg(x: Array) -> Array:
    """√(1 − x²)."""
    return np.sqrt((1 - x) * (1 + x))


def _sinc_rule(g: Array, out: Array, x: Array) -> Array:
    """(cos πx − sinc x)/x. Near zero that is a difference of near equals, so a series takes over."""
    near = abs(x) < 1 / math.pi
    t = math.pi * np.where(near, x, 0)
    far = (np.cos(math.pi * x) - out) / np.where(near, 1, x)
    return g * np.where(near, math.pi * t * horner(_SINC_SERIES, t * t), far)


def _arcsinh(x: Array) -> Array:
    return np.sign(x) * np.where(
        abs(x) < 1e8,
        np.log1p(abs(x) + x * x / (1 + np.hypot(x, 1))),
        np.log(abs(x)) + math.log(2),
    )


entrywise(np.hypot, _hypot_rule, swapped(_hypot_rule), formula=_hypot)
entrywise(
    np.arctan2,
    lambda g, out, y, x: g * _over_square(x, y),
    lambda g, out, y, x: -g * _over_square(y, x),
    formula=_arctan2,
)
entrywise(np.tan, lambda g, out, x: g * (1 + out * out), formula=lambda x: np.sin(x) / np.cos(x))
entrywise(np.arctan, lambda g, out, x: g / (1 + x * x), formula=lambda x: np.arctan2(x, 1))
entrywise(
    np.arcsin, lambda g, out, x: g / _other_leg(x), formula=lambda x: np.arctan2(x, _other_leg(x))
)
entrywise(
    np.arccos, lambda g, out, x: -g / _other_leg(x), formula=lambda x: np.arctan2(_other_leg(x), x)
)
entrywise(
    np.sinc, _sinc_rule, formula=lambda x: np.where(x == 0, 1, np.sin(math.pi * x) / (math.pi * x))
)
for _f in (np.deg2rad, np.radians, np.rad2deg, np.degrees):
    entrywise(_f, lambda g, out, x, f=_f: f(g), formula=lambda x, f=_f: x * float(f(1.0)))

entrywise(
    np.sinh, lambda g, out, x: g * np.cosh(x), formula=lambda x: (np.expm1(x) - np.expm1(-x)) / 2
)
entrywise(np.cosh, lambda g, out, x: g * np.sinh(x), formula=lambda x: (np.exp(x) + np.exp(-x)) / 2)
entrywise(np.arcsinh, lambda g, out, x: g / np.hypot(x, 1), formula=_arcsinh)
entrywise(
    np.arccosh,
    lambda g, out, x: g / np.sqrt(x - 1) / np.sqrt(x + 1),
    formula=lambda x: 2 * np.arcsinh(np.sqrt((x - 1) / 2)),
)
entrywise(
    np.arctanh,
    lambda g, out, x: g / ((1 - x) * (1 + x)),
    formula=lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
)
