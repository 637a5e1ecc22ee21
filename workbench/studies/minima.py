"""Theory speaks of a bowl around a minimum. A real loss may have its minimum elsewhere than it was
said to be, a kink or a flat floor there, or no minimum at all."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.ndimage
import scipy.optimize
import xarray as xr
from scipy.sparse.linalg import LinearOperator, minres

from workbench.arrays.trees import Tree
from workbench.studies.surfaces import curvature, hessian_times
from workbench.studies.vectors import flatten, unflatten
from workbench.tracing.transforms.derivatives import Function, grad, value_and_grad

FAR = 1e9  # A search on the plane that gets this far has found no minimum.
RING = np.array([wave(np.linspace(0, 2 * np.pi, 24, endpoint=False)) for wave in (np.cos, np.sin)])


@dataclass(frozen=True, eq=False)
class Bowl:
    """A minimum with curvatures from γ to β, which hold to 1% as far as ``radius`` from it."""

    centre: np.ndarray
    beta: float
    gamma: float
    radius: float


@np.errstate(all="ignore")
def bowl_near(f: Function, guess: Tree) -> Bowl | None:
    """The bowl that descent finds from a float64 ``guess``, if it finds one."""

    def height(flat: np.ndarray) -> tuple[float, np.ndarray]:
        both = flatten(value_and_grad(f)(unflatten(flat, guess)))
        return both[0], both[1:]

    def slope(flat: np.ndarray) -> np.ndarray:
        return flatten(grad(f)(unflatten(flat, guess)))

    options = {"ftol": 0, "gtol": 0, "maxfun": 500}
    centre = scipy.optimize.minimize(
        height, flatten(guess), jac=True, method="L-BFGS-B", options=options
    ).x
    try:
        # Comparing losses finds half the digits of a minimum. Newton's method finds the rest.
        for _ in range(3):
            times = hessian_times(f, unflatten(centre, guess))
            hessian = LinearOperator((centre.size, centre.size), times, dtype=float)
            closer = centre - minres(hessian, slope(centre), rtol=1e-12, maxiter=200)[0]
            if np.linalg.norm(slope(closer)) < np.linalg.norm(slope(centre)):
                centre = closer
        beta, gamma = curvature(f, unflatten(centre, guess))
    except ValueError:  # The Hessian is not finite.
        return None
    given = flatten(guess)
    level = 1e-6 * np.linalg.norm(slope(given)) + 1e-9 * beta * max(math.hypot(*given), 1)
    if not (beta > 0 and gamma >= -1e-6 * beta and np.linalg.norm(slope(centre)) <= level):
        return None

    # In a bowl, the slope is the Hessian times the offset. Look for that, ever closer in.
    times, size = hessian_times(f, unflatten(centre, guess)), math.hypot(*centre)
    direction = np.random.default_rng(0).uniform(0.5, 1, centre.size)
    expected = times(direction := direction / np.linalg.norm(direction))
    for radius in max(size, 1) / 10.0 ** np.arange(9 if size else 16):
        errors = [slope(centre + r * direction) / r - expected for r in (radius, -radius / 3)]
        if np.linalg.norm(errors, axis=1).max() < 0.01 * np.linalg.norm(expected):
            return Bowl(centre, beta, gamma, radius)
    return None


def lowest_minimum(f: Function, surface: xr.Dataset) -> np.ndarray | None:
    """The lowest minimum that the dips of a `loss_surface` lead to, on it or beyond its edge."""
    cell = float(surface.x[1] - surface.x[0])
    found = [p for dip in _dips(surface) if (p := minimum_from(f, dip, cell)) is not None]
    # Of several that are equally deep, take the one that is nearest the origin.
    return min(found, key=lambda p: (float(f"{f(p):.9g}"), np.linalg.norm(p)), default=None)


def _dips(surface: xr.Dataset) -> Iterator[np.ndarray]:
    """The lowest few grid points that have no lower neighbour, and the most central few."""
    heights = np.where(np.isfinite(surface.loss), surface.loss, np.inf)
    dips = np.isfinite(heights) & (heights == scipy.ndimage.minimum_filter(heights, 3))
    points = np.stack(np.meshgrid(surface.x, surface.y), axis=-1)[dips]
    distances = np.linalg.norm(points, axis=1)
    chosen = [*np.lexsort([distances, heights[dips]])[:4], *np.argsort(distances)[:2]]
    return (points[k] for k in dict.fromkeys(chosen))


@np.errstate(all="ignore")
def minimum_from(f: Function, guess: np.ndarray, reach: float) -> np.ndarray | None:
    """Walk downhill on the plane, at first by ``reach``. It needs no slope, so a kink is no bar."""

    def height(point: np.ndarray) -> float:
        return np.inf if np.isnan(loss := float(f(point))) else loss

    def stop_far_away(point: np.ndarray) -> None:
        if abs(point - guess).max() > FAR or height(point) == -np.inf:
            raise StopIteration

    options = {"initial_simplex": guess + reach * np.eye(3, 2, -1), "maxfev": 1000}
    search = scipy.optimize.minimize(
        height,
        guess,
        method="Nelder-Mead",
        callback=stop_far_away,
        options=options | {"xatol": 1e-12 * (reach + abs(guess).max()), "fatol": np.inf},
    )
    point, floor = search.x, search.fun
    if abs(point - guess).max() > FAR or not np.isfinite(floor):
        return None
    noise, walked = 1e-14 * abs(floor), point - guess

    wide, close = rises_around(f, point, reach / 100), rises_around(f, point, reach / 1e5)
    # Left of 0, x^x exists only on the lines x = −1, −2 and so on, which no run can follow.
    if wide.size <= 2:
        return None
    # Around a pole, as of log(x), the loss falls as fast as ever however close one looks.
    if (wide < -noise).any() or close.max(initial=0) > wide.max(initial=0) / 4 + noise:
        return None
    # A loss that only fades away, as exp(x) does, is level over the end of a long walk.
    faded = height(point - walked / 5) - floor < 1e-9 * (height(guess) - floor)
    if faded and abs(walked).max() > 10 * reach:
        return None
    return _roundest(height, point)


def rises_around(f: Function, point: np.ndarray, radius: float) -> np.ndarray:
    return rises_to(f, point, point[:, None] + radius * RING)


@np.errstate(all="ignore")
def rises_to(f: Function, point: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How much higher the loss is at each column of ``others``, wherever it is finite."""
    rises = np.array([float(f(other)) for other in others.T]) - float(f(point))
    return rises[np.isfinite(rises)]


def _roundest(height: Callable[[np.ndarray], float], point: np.ndarray) -> np.ndarray:
    """The point with the fewest digits that is no higher, such as the very tip of a cone."""
    simpler = [point * kept for kept in ([0, 0], [0, 1], [1, 0], [1, 1])]
    rounded = (p.round(digits) + 0.0 for digits in range(12) for p in simpler)
    floor = height(point)
    return next((p for p in rounded if height(p) <= floor), point)
