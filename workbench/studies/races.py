"""Several optimizers on one problem, at every learning rate at once, with constraints and NaNs.

Each piece comes with the Python that builds it, so that a view can print what it ran.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal, TypeAlias

import numpy as np
import xarray as xr

from workbench import optim
from workbench.optim.transformations import GradientTransformation
from workbench.studies.landscapes import Landscape
from workbench.studies.minima import RING, rises_to
from workbench.studies.paths import descend

ADAPTIVE_RATE = 0.05  # Adam and RMSProp move by about their rate, so β is no unit for it.
RACERS = {
    "descent": "sgd(rate / sharpness)",
    "momentum": "sgd(rate / sharpness, momentum)",
    "nesterov": "sgd(rate / sharpness, momentum, nesterov=True)",
    "adam": f"adam({ADAPTIVE_RATE} * rate)",
    "rmsprop": f"rmsprop({ADAPTIVE_RATE} * rate)",
}
# Theory's largest rate in a bowl, times β, for a momentum m. It has none for the adaptive racers.
LIMITS: dict[str, tuple[str, Callable[[float], float]]] = {
    "descent": ("2", lambda m: 2),
    "momentum": ("2(1 + m)", lambda m: 2 * (1 + m)),
    "nesterov": ("2(1 + m)/(1 + 2m)", lambda m: 2 * (1 + m) / (1 + 2 * m)),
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

Ending: TypeAlias = Literal[
    "broken", "falling", "diverging", "higher", "moving", "stalled", "settled"
]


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
        stages = [RACERS[racer]]
        if self.guard != "none":
            stages.insert(0 if self.guard == "first" else 1, "zero_nans()")
        if self.nans in FAULTS:
            stages.insert(0, "GradientTransformation(lambda params: 0, spoil)")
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


@lru_cache(maxsize=128)
def race(
    land: Landscape,
    start: tuple,
    rules: Rules,
    entrants: tuple[tuple[str, str], ...],
    rates: tuple[float, ...],
) -> list[xr.Dataset]:
    """For each racer and its constraint, a run at each rate, in the landscape's units."""
    names = {"rate": np.array(rates), "sharpness": land.sharpness, "momentum": rules.momentum}
    optimizers = [build(rules.optimizer(*entrant), rules.setup(), **names) for entrant in entrants]
    count = len(entrants) * len(rates)
    paths = descend(land.problem.loss, start, _abreast(optimizers), rules.steps, runs=count)
    return [paths.isel(run=slice(k, k + len(rates))) for k in range(0, count, len(rates))]


def _abreast(optimizers: list[GradientTransformation]) -> GradientTransformation:
    """Each optimizer takes an equal part of the runs, so one gradient a step serves them all."""

    def parts(columns: np.ndarray) -> list[np.ndarray]:
        return np.hsplit(columns, len(optimizers))

    def init(params: np.ndarray) -> list[Any]:
        return [one.init(part) for one, part in zip(optimizers, parts(params), strict=True)]

    def update(gradients: np.ndarray, states: Any, params: Any = None) -> tuple[np.ndarray, Any]:
        each = zip(optimizers, parts(gradients), states, parts(params), strict=True)
        updates, states = zip(*(one.update(*given) for one, *given in each), strict=True)
        return np.hstack(updates), states

    return GradientTransformation(init, update)


def projection(constraint: str) -> Callable[[np.ndarray], np.ndarray] | None:
    return build(PROJECTIONS[constraint]) if constraint in PROJECTIONS else None


@np.errstate(all="ignore")
def ending(land: Landscape, path: xr.Dataset, constraint: str) -> Ending:
    """How one run ended. It has settled only if it is at rest, and no allowed point nearby is lower."""
    points, losses = path.params.values, path.loss.values
    strides = np.linalg.norm(np.diff(points, axis=0), axis=1)
    if path.diverged:
        last = np.isfinite(losses).sum() - 1
        far = np.nanmax(abs(points - points[0])) > 1000 * land.width
        if np.isnan(losses[last + 1 : last + 2]).any() and not far:
            return "broken"
        if losses[last] < losses[0] and losses[last] <= np.nanmin(losses[: last + 1]):
            return "falling"
        if last < len(strides) or strides[-1] > 1.5 * strides[: len(strides) // 2].max():
            return "diverging"
        return "higher" if losses[-1] > losses[0] else "diverging"
    near = land.width / 1000
    if strides[-3:].max() > near / 20:
        return "moving"
    if _lowest_nearby(land, points, near, constraint):
        return "settled"
    return "stalled" if strides[-3:].max() < 1e-9 * near else "moving"


def _lowest_nearby(land: Landscape, points: np.ndarray, near: float, constraint: str) -> bool:
    end = points[-1]
    # A narrow valley slips between any fixed directions, but the run itself creeps along it.
    onward = [end - points[-2], end - points[-3]]
    if land.minimum is not None:
        onward.append(land.minimum - end)
    sides = np.hstack([RING, np.transpose(onward)])
    around = end[:, None] + near * np.nan_to_num(sides / np.linalg.norm(sides, axis=0))
    if project := projection(constraint):
        around = project(around)
    around = around[:, np.linalg.norm(around - end[:, None], axis=0) > near / 2]
    rises = rises_to(land.problem.loss, end, around)
    noise = 1e-14 * (abs(land.problem.loss(end)) + rises.max(initial=0))
    return not (rises < -noise).any()
