"""The shape of a loss: its height and gradient over a plane, and its curvature at a point."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.sparse.linalg import LinearOperator, eigsh

from workbench.arrays.arguments import check_count, check_number
from workbench.arrays.trees import Tree
from workbench.studies.paths import as_point, flatten, unflatten
from workbench.tracing.derivatives import Function, grad, value_and_grad, vjp

DENSE_UP_TO = 50  # With this few parameters, forming the Hessian is cheaper than iterating.


def loss_surface(
    f: Function,
    x: tuple[float, float] = (-2, 2),
    y: tuple[float, float] = (-1, 3),
    *,
    points: int = 101,
) -> xr.Dataset:
    """``loss`` (y, x) and ``gradient`` (y, x, parameter) of a function of a 2-vector, on a grid.

    It is much faster if ``f`` is written with ``w[0]`` and ``w[1]``, so that they may be arrays.

    >>> loss_surface(lambda w: w[0] ** 2 + w[1], x=(-1, 1), y=(0, 2), points=3).loss.values
    array([[1., 0., 1.],
           [2., 1., 2.],
           [3., 2., 3.]])
    """
    points = check_count("points", points, at_least=2)
    xs, ys = _span("x", x, points), _span("y", y, points)
    grid = np.stack(np.meshgrid(xs, ys)).reshape(2, -1)
    with np.errstate(all="ignore"):
        table = _all_at_once(f, grid)
        if table is None:
            table = _one_by_one(f, grid)
    table = table.reshape(points, points, 3)
    return xr.Dataset(
        {
            "loss": (("y", "x"), table[..., 0]),
            "gradient": (("y", "x", "parameter"), table[..., 1:]),
        },
        {"x": xs, "y": ys},
    )


@np.errstate(all="ignore")
def curvature(f: Function, params: Tree) -> tuple[float, float]:
    """β and γ: the largest and smallest eigenvalue of the Hessian of ``f`` at ``params``.

    Near a minimum, gradient descent diverges above a learning rate of 2/β.

    >>> curvature(lambda w: 5 * w[0] ** 2 + w[1] ** 2, [0.0, 0.0])
    (10.0, 2.0)
    """
    params = as_point(params, "params")
    size, (_, pullback) = flatten(params).size, vjp(grad(f), params)

    def times(v: np.ndarray) -> np.ndarray:
        product = flatten(pullback(unflatten(v, params)))
        if not np.isfinite(product).all():
            raise ValueError("The Hessian is not finite at these parameters. Choose another point.")
        return product

    if size <= DENSE_UP_TO:
        values = np.linalg.eigvalsh([times(unit) for unit in np.eye(size)])
        return float(values[-1]), float(values[0])
    # Lanczos judges an eigenvalue relative to its size, so a shift keeps both ends away from 0.
    start = np.random.default_rng(0).standard_normal(size)
    shift = 10 * np.linalg.norm(times(start)) / np.linalg.norm(start) or 1.0
    shifted = LinearOperator(
        (size, size), lambda v: times(v.ravel()) + shift * v.ravel(), dtype=float
    )
    values = eigsh(shifted, k=2, which="BE", v0=start, tol=1e-8, return_eigenvectors=False) - shift
    return float(values.max()), float(values.min())


def _span(name: str, limits: Any, points: int) -> np.ndarray:
    if np.shape(limits) != (2,):
        raise ValueError(f"{name} is {limits!r}, but it must be a range: (low, high).")
    low = check_number(f"The low end of {name}", limits[0])
    return np.linspace(low, check_number(f"The high end of {name}", limits[1], above=low), points)


def _one_by_one(f: Function, grid: np.ndarray) -> np.ndarray:
    """A row of loss and gradient for each column of the grid."""
    return np.array([[loss, *gradient] for loss, gradient in map(value_and_grad(f), grid.T)])


def _all_at_once(f: Function, grid: np.ndarray) -> np.ndarray | None:
    """The same from one call, if ``f`` treats the columns as separate points. A sample tells."""
    sample = np.random.default_rng(0).integers(grid.shape[1], size=16)
    expected = _one_by_one(f, grid[:, sample])
    try:
        losses, pullback = vjp(f, grid)
        table = np.vstack([losses, pullback(np.ones(grid.shape[1]))[0]]).T
    except (ValueError, TypeError, IndexError):
        return None
    return table if np.allclose(table[sample], expected, 1e-9, 0, equal_nan=True) else None
