"""The shape of a loss: its height and gradient over a plane, and its curvature at a point."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from workbench.arrays.arguments import check_count, check_number
from workbench.arrays.trees import Tree
from workbench.studies.batches import Pointwise
from workbench.studies.frameworks import loss_of
from workbench.studies.frameworks.plain import Product
from workbench.studies.vectors import flatten
from workbench.tracing.transforms.derivatives import Function

DENSE_UP_TO = 200  # With this few parameters, forming the Hessian is cheaper than iterating.
PRODUCTS = 4000  # The most that one eigenvalue may cost. Up to this size, forming it is a way out.


def loss_surface(
    f: Function,
    x: tuple[float, float] = (-2, 2),
    y: tuple[float, float] = (-1, 3),
    *,
    points: int = 101,
) -> xr.Dataset:
    """``loss`` (y, x) and ``gradient`` (y, x, parameter) of a function of a 2-vector, on a grid.

    It is much faster if ``f`` chooses with ``np.where`` rather than ``if``.

    >>> loss_surface(lambda w: w[0] ** 2 + w[1], x=(-1, 1), y=(0, 2), points=3).loss.values
    array([[1., 0., 1.],
           [2., 1., 2.],
           [3., 2., 3.]])
    """
    points = check_count("points", points, at_least=2)
    xs, ys = _span("x", x, points), _span("y", y, points)
    with np.errstate(all="ignore"):
        losses, gradients = Pointwise(f)(np.stack(np.meshgrid(xs, ys)).reshape(2, -1))
    return xr.Dataset(
        {
            "loss": (("y", "x"), losses.astype(float).reshape(points, points)),
            "gradient": (("y", "x", "parameter"), gradients.T.reshape(points, points, 2)),
        },
        {"x": xs, "y": ys},
    )


def _span(name: str, limits: Any, points: int) -> np.ndarray:
    if np.shape(limits) != (2,):
        raise ValueError(f"{name} is {limits!r}, but it must be a range: (low, high).")
    low = check_number(f"The low end of {name}", limits[0])
    return np.linspace(low, check_number(f"The high end of {name}", limits[1], above=low), points)


@np.errstate(all="ignore")
def curvature(f: Function, params: Tree) -> tuple[float, float]:
    """β and γ: the largest and smallest eigenvalue of the Hessian of ``f`` at ``params``.

    Near a minimum, gradient descent diverges above a learning rate of 2/β. Each value is good to six
    digits, or to the rounding of the other in float64. With more than 4,000 parameters the search
    for one may not converge. It is then NaN, with a warning.

    >>> curvature(lambda w: 5 * w[0] ** 2 + w[1] ** 2, [0.0, 0.0])
    (10.0, 2.0)
    """
    loss = loss_of(f, params, "params")
    params = loss.widest(loss.start)
    if not np.isfinite(value := loss.value(params)):
        raise ValueError(f"The loss is {value} at these parameters. Choose another point.")
    size, times = flatten(params).size, _finite(loss.hessian_times(params))
    if size > DENSE_UP_TO:
        beta, gamma = _largest(times, size), 0 - _largest(lambda v: -times(v), size)
        lost = [name for name, value in [("largest", beta), ("smallest", gamma)] if np.isnan(value)]
        if lost and size > PRODUCTS:
            warnings.warn(
                f"The search for the Hessian's {' and '.join(lost)} eigenvalue did not converge in "
                f"{PRODUCTS:,} products, so NaN stands for it. Others lie too near it, for their "
                "range. Bring the parameters to one scale, or take one layer at a time.",
                RuntimeWarning,
                stacklevel=3,
            )
        if not lost or size > PRODUCTS:
            return beta, gamma

    hessian = np.array([times(unit) for unit in np.eye(size)])
    gamma, beta = np.linalg.eigvalsh(hessian)[[0, -1]]
    if abs(gamma) < 1e-8 * beta:
        # γ drowns in β's rounding. It is the inverse's largest eigenvalue, if there is an inverse.
        with suppress(np.linalg.LinAlgError):
            root = solve_triangular(np.linalg.cholesky(hessian), np.eye(size), lower=True)
            gamma = 1 / np.linalg.eigvalsh(root @ root.T)[-1]
    return float(beta), float(gamma)


def hessian_times(f: Function, params: Tree) -> Product:
    """The function that multiplies a vector by the Hessian of ``f`` at ``params``."""
    return _finite(loss_of(f, params, "params").hessian_times(params))


def _finite(unchecked: Product) -> Product:
    def times(v: np.ndarray) -> np.ndarray:
        if not np.isfinite(product := unchecked(v)).all():
            raise ValueError("The Hessian is not finite at these parameters. Choose another point.")
        return product

    return times


def _largest(times: Product, size: int) -> float:
    """The largest eigenvalue by Lanczos's method, or NaN if forming the matrix would cost less."""
    vector = np.random.default_rng(0).standard_normal(size)
    # Lanczos cannot find an eigenvalue of 0, so the matrix is scaled to about 1 and shifted by 10.
    scale = np.linalg.norm(times(vector)) / np.linalg.norm(vector)
    if not scale:
        return 0.0
    shifted = LinearOperator((size, size), lambda v: times(v) / scale + 10 * v.ravel(), dtype=float)
    options = {"which": "LA", "ncv": 40, "maxiter": min(size, PRODUCTS) // 20}
    # The error is relative to the shifted value, so a small eigenvalue needs a second, closer look.
    for tolerance in (1e-9, 1e-15):
        try:
            (value,), vector = eigsh(shifted, 1, v0=vector.ravel(), tol=tolerance, **options)
        except ArpackNoConvergence:
            return np.nan
        if tolerance * value < 1e-6 * abs(value - 10):
            break
    return float((value - 10) * scale)
