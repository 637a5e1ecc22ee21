"""What a race needs to know of a loss of two weights: where to look, its minimum, and a unit of rate.

None of it is assumed. A typed formula may have its minimum anywhere, or a kink there, or none.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from workbench.studies import problems
from workbench.studies.formulas import Formula
from workbench.studies.minima import Bowl, bowl_near, lowest_minimum, minimum_from, rises_around
from workbench.studies.problems import Problem
from workbench.studies.surfaces import curvature, loss_surface
from workbench.tracing.transforms.derivatives import Function, grad

REACHES = (3.0, 30.0, 300.0, 3000.0)  # How far from the origin to look for a formula's shape.
START = np.array([2.0, 2.2]) / 3  # From the middle of the view, as a part of its reach.


@dataclass(frozen=True, eq=False)
class Landscape:
    """``minimum`` is None if none was found, and ``bowl`` if the loss is no bowl there."""

    problem: Problem
    surface: xr.Dataset
    minimum: np.ndarray | None
    bowl: Bowl | None
    sharpness: float  # Rates are in units of 1/sharpness. In a bowl it is β.

    @property
    def floor(self) -> float | None:
        """The loss at the minimum."""
        return None if self.minimum is None else float(self.problem.loss(self.minimum))

    @property
    def width(self) -> float:
        return float(min(np.ptp(self.problem.x), np.ptp(self.problem.y)))

    def growth(self, minimum: np.ndarray) -> float:
        """The power of the distance by which the loss rises: 1 at a kink, 2 in a bowl, 4 for x⁴."""
        wide, close = (
            rises_around(self.problem.loss, minimum, self.width / parts).max(initial=0)
            for parts in (1e3, 1e4)
        )
        return float(np.log10(wide / close)) if min(wide, close) > 0 else np.inf


@lru_cache(maxsize=128)
@np.errstate(all="ignore")
def landscape(source: str | Problem | Formula) -> Landscape:
    if isinstance(source, Formula):
        problem, minimum, bowl = _searched(lambda w: source(w[0], w[1]))
    else:
        problem = getattr(problems, source)() if isinstance(source, str) else _completed(source)
        minimum = np.array(problem.start if problem.minimum is None else problem.minimum, float)
        if isinstance(source, Problem):  # A user's minimum may be a rough one.
            minimum = minimum_from(problem.loss, minimum, np.ptp(problem.x) / 60)
        bowl = _bowl_at(problem.loss, minimum, np.ptp(problem.x))
    surface = loss_surface(problem.loss, problem.x, problem.y, points=151)
    if not np.isfinite(surface.loss).any():
        raise ValueError("The loss is not finite anywhere in the problem's ranges. Choose others.")
    return Landscape(problem, surface, minimum, bowl, bowl.beta if bowl else _sharpness(problem))


def steepest_bend(f: Function, point: Any) -> float:
    """The largest curvature at a point, upward or downward, or 0 if it is not finite."""
    try:
        return max(map(abs, curvature(f, point)))
    except ValueError:
        return 0.0


def _bowl_at(f: Function, minimum: np.ndarray | None, width: float) -> Bowl | None:
    bowl = None if minimum is None else bowl_near(f, minimum)
    there = bowl and np.linalg.norm(bowl.centre - minimum) < width / 100
    return bowl if there else None


def _sharpness(problem: Problem) -> float:
    """With no β, a round number for which a first step neither overshoots nor crosses the view."""
    start = np.array(problem.start, float)
    slope = np.nan_to_num(np.linalg.norm(grad(problem.loss)(start)), posinf=0)
    sharpness = max(steepest_bend(problem.loss, start), 15 * slope / np.ptp(problem.x))
    return float(f"{sharpness:.0e}") or 1.0


def _completed(problem: Problem) -> Problem:
    """What the user left out is searched for. The ranges then hold the start and the minimum."""
    given = {name: x for name, x in vars(problem).items() if x is not None}
    for name in given.keys() - {"loss"}:
        if np.shape(given[name]) != (2,):
            raise ValueError(f"A Problem's {name} must be a pair, but it is {given[name]!r:.60}.")
    if {"start", "x", "y"} <= given.keys():
        return problem
    found = replace(_searched(problem.loss)[0], **given)
    spans = np.column_stack([[found.x, found.y], found.start, found.minimum])
    margins = np.ptp(spans, axis=1, keepdims=True) * [-0.05, 0.05]
    x, y = map(tuple, (np.sort(spans)[:, [0, -1]] + margins).tolist())
    return replace(replace(found, x=x, y=y), **given)


def _searched(loss: Function) -> tuple[Problem, np.ndarray | None, Bowl | None]:
    """The loss in a square that holds its minimum, with a start from which a race is a race."""
    reach, surface = _first_shape(loss)
    minimum = lowest_minimum(loss, surface)
    bowl, middle = _bowl_at(loss, minimum, 2 * reach), np.zeros(2)
    if minimum is not None and abs(minimum).max() > 0.8 * reach:
        middle = minimum.round()
    # Where the start bends far more than the bowl, every rate that suits the bowl overshoots.
    for _ in range(12):
        start = _start(loss, middle, reach)
        if not bowl or steepest_bend(loss, start) < 10 * bowl.beta:
            break
        middle, reach = bowl.centre, reach / 2
    x, y = ((float(centre - reach), float(centre + reach)) for centre in middle)
    lowest = start if minimum is None else (float(minimum[0]), float(minimum[1]))
    problem = Problem(loss=loss, start=start, minimum=lowest, x=x, y=y, labels=("x", "y"))
    return problem, minimum, bowl


def _first_shape(loss: Function) -> tuple[float, xr.Dataset]:
    """The smallest square about the origin on which the loss is finite and not level."""
    level = []
    for reach in REACHES:
        surface = loss_surface(loss, (-reach, reach), (-reach, reach), points=61)
        heights = surface.loss.where(abs(surface.loss) < 1e100)
        if heights.count() >= 100:
            if heights.max() > heights.min():
                return reach, surface
            level.append((reach, surface))
    if not level:
        raise ValueError(f"f is NaN or too large nearly everywhere within {reach:,.0f} of (0, 0).")
    return level[0]


def _start(loss: Function, middle: np.ndarray, reach: float) -> tuple[float, float]:
    """A point in view that has a slope to follow, towards a corner if there is one there."""
    corners = [START * (x, y) for y in (1, -1) for x in (1, -1)]
    points = [middle + reach * part * c for part in (1, 0.5, 1.3, 0.1) for c in corners]
    points = [point.round(12) for point in points]
    finite = [point for point in points if abs(loss(point)) < 1e100]
    sloping = (point for point in finite if 0 < np.linalg.norm(grad(loss)(point)) < np.inf)
    x, y = next(sloping, (finite or points)[0])
    return float(x), float(y)
