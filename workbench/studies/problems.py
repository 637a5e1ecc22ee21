"""Losses of two weights, small enough to draw, and one small network. Each shows one thing about descent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.optimize
import xarray as xr

from workbench.arrays.arguments import check_count, check_number
from workbench.arrays.devices import Array
from workbench.data.built_in import load
from workbench.ops.cross_entropy.op import sparse_softmax_cross_entropy
from workbench.studies.playground import network
from workbench.studies.vectors import unflatten
from workbench.tracing.transforms.derivatives import grad

__all__ = [
    "Problem",
    "digits_network",
    "least_squares",
    "logistic_regression",
    "network",
    "quadratic",
    "rosenbrock",
    "saddle",
    "several_minima",
]


@dataclass(frozen=True, eq=False)
class Problem:
    """A loss of a 2-vector, where to start, its unconstrained minimum, and the ranges to draw.

    Each but the loss is a pair of numbers. A dashboard searches for those that are left out.
    """

    loss: Callable[[Array], Array]
    start: Any = None
    minimum: Any = None
    x: Any = None
    y: Any = None
    labels: tuple[str, str] = ("w₁", "w₂")


def quadratic(condition_number: float = 10.0) -> Problem:
    """A tilted bowl with curvatures ``condition_number`` and 1, whose minimum has w₂ < 0.

    >>> problem = quadratic()
    >>> float(problem.loss(np.array(problem.minimum)))
    0.0
    """
    steep = check_number("condition_number", condition_number, at_least=1)

    def loss(w: Array) -> Array:
        a, b = w[0] - 1.5, w[1] + 0.5
        return (steep * (0.6 * a + 0.8 * b) ** 2 + (0.8 * a - 0.6 * b) ** 2) / 2

    return Problem(loss=loss, start=(0.25, 2.0), minimum=(1.5, -0.5), x=(-1.5, 3.5), y=(-1.5, 2.5))


def rosenbrock() -> Problem:
    """A curved valley, (1 − w₁)² + 100·(w₂ − w₁²)², whose curvature changes along the way.

    >>> float(rosenbrock().loss(np.array([0.0, 0.0])))
    1.0
    """
    return Problem(
        loss=lambda w: (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2,
        start=(0.1, 1.5),
        minimum=(1.0, 1.0),
        x=(-1.0, 1.75),
        y=(-0.5, 1.75),
    )


def least_squares() -> Problem:
    """Predict a nucleus's compactness from its concave points and its radius, in the cancer data.

    The columns are standardised. The two predictors are correlated, so the best fit gives one a
    negative weight, and non-negative least squares has another answer.

    >>> np.round(least_squares().minimum, 2)
    array([ 1.28, -0.55])
    """
    table = load("cancer").frame[["mean concave points", "mean radius", "mean compactness"]]
    # For standardised columns the mean squared error depends on the correlations alone.
    correlations = table.corr().to_numpy()
    between, with_target = correlations[0, 1], correlations[:2, 2]

    def loss(w: Array) -> Array:
        spread = w[0] ** 2 + 2 * between * w[0] * w[1] + w[1] ** 2
        return (spread + 1) / 2 - with_target[0] * w[0] - with_target[1] * w[1]

    best = np.linalg.solve(correlations[:2, :2], with_target)
    return Problem(
        loss=loss,
        start=(0.5, 1.25),
        minimum=(float(best[0]), float(best[1])),
        x=(-1.0, 2.25),
        y=(-1.1, 1.5),
        labels=("weight of concave points", "weight of radius"),
    )


def saddle() -> Problem:
    """w₁² − w₂² + w₂⁴/4, with a start almost on the ridge that leads to its saddle at the origin.

    >>> float(saddle().loss(np.array(saddle().minimum)).round(9))
    -1.0
    """
    return Problem(
        loss=lambda w: w[0] ** 2 - w[1] ** 2 + w[1] ** 4 / 4,
        start=(-1.8, 1e-4),
        minimum=(0.0, 2**0.5),
        x=(-2.2, 2.2),
        y=(-2.0, 2.0),
    )


def several_minima() -> Problem:
    """Himmelblau's function, with four equally deep minima. The start decides which is found.

    >>> float(several_minima().loss(np.array([3.0, 2.0])))
    0.0
    """
    return Problem(
        loss=lambda w: (w[0] ** 2 + w[1] - 11) ** 2 + (w[0] + w[1] ** 2 - 7) ** 2,
        start=(0.0, -0.5),
        minimum=(3.0, 2.0),
        x=(-5.0, 5.0),
        y=(-4.5, 4.5),
    )


def logistic_regression() -> Problem:
    """Tell a malignant tumour from its standardised radius and texture, in the cancer data.

    >>> float(logistic_regression().loss(np.zeros(2)).round(4))
    0.6931
    """
    cancer = load("cancer")
    X = cancer.frame[["mean radius", "mean texture"]]
    signs = np.where(cancer.frame[cancer.schema.target] == "malignant", 1, -1)
    margins = ((X - X.mean()) / X.std()).to_numpy() * signs[:, None]

    def loss(w: Array) -> Array:
        return np.mean(np.logaddexp(0, -margins @ w), axis=0)

    best = scipy.optimize.root(grad(loss), np.zeros(2), tol=1e-13).x
    return Problem(
        loss=loss,
        start=(0.5, 3.5),
        minimum=(float(best[0]), float(best[1])),
        x=(-1.0, 7.0),
        y=(-2.0, 4.5),
        labels=("weight of radius", "weight of texture"),
    )


@dataclass(frozen=True, eq=False)
class Network:
    """A ``loss`` of a dict of weights, their ``start``, and their ``accuracy`` on held-out rows."""

    loss: Callable[[dict], Array]
    start: dict[str, np.ndarray]
    accuracy: Callable[[dict], float]

    def params_at(self, path: xr.Dataset, step: int = -1) -> dict[str, np.ndarray]:
        """The weights at one step of a result of `descend`."""
        return unflatten(path.params.values[step], self.start)


def digits_network(hidden: int = 16, *, rng: int | np.random.Generator | None = 0) -> Network:
    """One tanh layer on 8 × 8 handwritten digits. Every fourth digit is held out.

    >>> {name: w.shape for name, w in digits_network().start.items()}
    {'W1': (64, 16), 'b1': (16,), 'W2': (16, 10), 'b2': (10,)}
    """
    digits, generator = load("digits"), np.random.default_rng(rng)
    X = digits.frame[list(digits.schema.numbers)].to_numpy(float) / 8 - 1
    y, held = digits.frame[digits.schema.target].to_numpy(int), np.arange(len(X)) % 4 == 0
    train, labels = X[~held], y[~held]

    def logits(p: dict, rows: np.ndarray) -> Array:
        return np.tanh(rows @ p["W1"] + p["b1"]) @ p["W2"] + p["b2"]

    start: dict[str, np.ndarray] = {}
    for k, (m, n) in enumerate(
        [(X.shape[1], check_count("hidden", hidden)), (hidden, 10)], start=1
    ):
        start |= {f"W{k}": generator.normal(size=(m, n)) / np.sqrt(m), f"b{k}": np.zeros(n)}
    return Network(
        lambda p: np.mean(sparse_softmax_cross_entropy(logits(p, train), labels)),
        start,
        lambda p: float(np.mean(logits(p, X[held]).argmax(axis=1) == y[held])),
    )
