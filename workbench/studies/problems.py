"""Losses of two weights, small enough to draw. Each shows one thing about descent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.arrays.arguments import check_number
from workbench.arrays.devices import Array
from workbench.data.built_in import load

__all__ = ["Problem", "least_squares", "quadratic", "rosenbrock"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """A loss of a 2-vector, where to start, its unconstrained minimum, and the ranges to draw."""

    loss: Callable[[Array], Array]
    start: tuple[float, float]
    minimum: tuple[float, float]
    x: tuple[float, float]
    y: tuple[float, float]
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
