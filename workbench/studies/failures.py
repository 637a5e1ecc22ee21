"""Famous formulas that fail in floating point, each as a function of one number."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


def softplus(x: Any) -> Any:
    grown = np.exp(x)
    return np.log(1 + grown)


def variance(x: Any) -> Any:
    data = x + np.arange(3, dtype=x.dtype)
    mean = np.mean(data)
    return np.mean(data**2) - mean**2


def cross_entropy(x: Any) -> Any:
    logits = np.stack([x, x - 1, x - 3])
    e = np.exp(logits)
    p = e / np.sum(e)
    return -np.log(p[1])


def wrong_and_sure(x: Any) -> Any:
    p = 1 / (1 + np.exp(-x))
    return -np.log(1 - p)


def length(x: Any) -> Any:
    v = np.stack([3 * x, 4 * x])
    squares = np.sum(v * v)
    return np.sqrt(squares)


def roots(x: Any) -> Any:
    return np.sqrt(x + 1) - np.sqrt(x)


def small_root(x: Any) -> Any:
    root = np.sqrt(x**2 - 4)
    return (x - root) / 2


def versine(x: Any) -> Any:
    drop = 1 - np.cos(x)
    return drop / x / x


class Failure(NamedTuple):
    """``f`` fails at ``x`` in this dtype, and the range shows where else."""

    title: str
    f: Callable[[Any], Any]
    dtype: str
    x: float
    low: float
    high: float
    gradient: bool = False


FAILURES = {
    failure.f.__name__: failure
    for failure in (
        Failure("softplus", softplus, "float32", -15, -40, 100),
        Failure("one-pass variance", variance, "float32", 3000.1, 0.1, 1e7),
        Failure("softmax cross entropy", cross_entropy, "float32", 90, -150, 150),
        Failure("log of 1 − sigmoid", wrong_and_sure, "float32", 18, -30, 50),
        Failure("length of a vector", length, "float32", 0, 1e-30, 1e30, gradient=True),
        Failure("difference of roots", roots, "float64", 1e15, 1, 1e18),
        Failure("small root of a quadratic", small_root, "float64", 1e8, 3, 1e12),
        Failure("(1 − cos x)/x²", versine, "float32", 1e-3, 1e-10, 1),
    )
}
