"""Several optimizers on one problem, at every learning rate at once, with constraints and NaNs.

Each piece comes with the Python that builds it, so that a view can print what it ran.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy.optimize
import xarray as xr

from workbench import optim
from workbench.studies import problems
from workbench.studies.formulas import Formula
from workbench.studies.paths import descend
from workbench.studies.problems import Problem
from workbench.studies.surfaces import curvature, loss_surface
from workbench.tracing.derivatives import value_and_grad

ADAPTIVE_RATE = 0.05  # Adam and RMSProp move by about their rate, so β is no unit for it.
RACERS = {
    "descent": "sgd(rate / beta)",
    "momentum": "sgd(rate / beta, momentum)",
    "nesterov": "sgd(rate / beta, momentum, nesterov=True)",
    "adam": f"adam({ADAPTIVE_RATE} * rate)",
    "rmsprop": f"rmsprop({ADAPTIVE_RATE} * rate)",
}
PROJECTIONS = {
    "non-negative": "projection_non_negative",
    "box": "partial(projection_box, lower=-0.25, upper=1.0)",
    "ball": "partial(projection_l2_ball, scale=0.8, axis=0)",
    "simplex": "partial(projection_simplex, axis=0)",
}
FAULTS = {"once": "step == 5", "often": "step % 5 == 4", "always": "step >= 5"}
SPOIL = """def spoil(gradient, step, params=None):
    broken = np.stack([gradient[0] * np.nan, gradient[1]])
    return (broken if {} else gradient), step + 1"""


@dataclass(frozen=True, eq=False)
class Landscape:
    problem: Problem
    surface: xr.Dataset
    beta: float
    gamma: float
    floor: float  # The loss at the minimum.


@dataclass(frozen=True)
class Rules:
    """What every racer runs under."""

    momentum: float
    steps: int
    nans: str
    guard: str

    def setup(self) -> str:
        return SPOIL.format(FAULTS[self.nans]) if self.nans in FAULTS else ""

    def optimizer(self, racer: str, constraint: str) -> str:
        """The chain as Python, in the names of ``wb.optim``."""
        stages = ["GradientTransformation(lambda params: 0, spoil)"] * (self.nans in FAULTS)
        stages += ["zero_nans()"] * (self.guard == "first") + [RACERS[racer]]
        stages += ["zero_nans()"] * (self.guard == "last")
        if constraint == "non-negative":
            stages.append("keep_params_nonnegative()")
        elif constraint in PROJECTIONS:
            stages.append(f"keep_params_in({PROJECTIONS[constraint]})")
        return stages[0] if len(stages) == 1 else f"chain({', '.join(stages)})"


def build(code: str, setup: str = "", **names: Any) -> Any:
    """Evaluate a piece of this module's own Python. Nothing that a user types comes here."""
    names |= {name: getattr(optim, name) for name in optim.__all__} | {"np": np, "partial": partial}
    exec(setup, names)
    return eval(code, names)


@lru_cache(maxsize=64)
def race(
    land: Landscape,
    start: tuple,
    rules: Rules,
    racer: str,
    constraint: str,
    rates: tuple[float, ...],
) -> xr.Dataset:
    """One racer's run at each rate, in units of 1/β."""
    names = {"rate": np.array(rates), "beta": land.beta, "momentum": rules.momentum}
    optimizer = build(rules.optimizer(racer, constraint), rules.setup(), **names)
    return descend(land.problem.loss, start, optimizer, rules.steps, runs=len(rates))


@lru_cache(maxsize=16)
def landscape(source: str | Problem | Formula) -> Landscape:
    if isinstance(source, Formula):
        problem = _typed(source)
    else:
        problem = getattr(problems, source)() if isinstance(source, str) else source
    try:
        beta, gamma = curvature(problem.loss, problem.minimum)
    except ValueError:  # A cusp.
        beta, gamma = 1.0, 1.0
    beta = (
        max(beta, -gamma) if max(beta, -gamma) > 1e-9 else 1.0
    )  # A plane has no curvature to go by.
    surface = loss_surface(problem.loss, problem.x, problem.y, points=151)
    return Landscape(problem, surface, beta, gamma, float(problem.loss(np.array(problem.minimum))))


@np.errstate(all="ignore")
def _typed(formula: Formula) -> Problem:
    """The formula on a fixed square, with its lowest point there."""

    def loss(w: Any) -> Any:
        return formula(w[0], w[1])

    heights = loss_surface(loss, span := (-3.0, 3.0), span, points=60).loss
    heights = heights.where(abs(heights) < 1e30)
    if heights.count() < 100:
        raise ValueError("f is NaN or too large nearly everywhere for x and y from −3 to 3.")
    lowest = heights.isel(heights.argmin(...))
    guess = [float(lowest.x), float(lowest.y)]
    found = scipy.optimize.minimize(
        value_and_grad(loss), guess, jac=True, bounds=[span] * 2, tol=1e-14
    )
    x, y = found.x if -1e30 < loss(found.x) <= lowest else guess
    return Problem(loss=loss, start=(2.0, 2.2), minimum=(x, y), x=span, y=span, labels=("x", "y"))
