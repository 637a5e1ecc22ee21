"""/optimizers: race optimizers down a surface, constrain them, break them, and see why they break."""

import time
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import panel as pn
import param
import xarray as xr

import workbench as wb
from workbench.dashboards.descent import words
from workbench.dashboards.descent.extras import Relief, Slices, Stability
from workbench.dashboards.descent.racing import Race, Run, unit
from workbench.dashboards.parts.dashboard import Dashboard, Preset, Result, Values
from workbench.dashboards.parts.layout import Shelf
from workbench.dashboards.parts.settings import Choice, Numbers, Several, Slider, Tabs, Text, evenly
from workbench.plots.geometry import outline
from workbench.studies import races
from workbench.studies.formulas import parse
from workbench.studies.landscapes import Landscape, landscape
from workbench.studies.problems import Problem

RATES, MOMENTA = evenly(0.05, 4, 0.05), evenly(0, 0.95, 0.05)  # Rates are in units of 1/β.


@dataclass(frozen=True, kw_only=True)
class OptimizersResult(Result):
    values: Values
    land: Landscape
    runs: list[Run]
    rates: tuple[float, ...]
    outline: np.ndarray
    extra: Any  # What the open tab needs besides.


class Optimizers(Dashboard):
    """A race on ``problem``: a name from `wb.problems`, a `Problem`, or "typed" with ``f`` of x and y.

    The other settings are racers, constraint, relative_rate (the learning rate times β), momentum,
    steps, start, nans, guard and view. Your own loss has no constraint unless you give one.
    """

    _route, _title, _extensions = "optimizers", "Optimizers", ("plotly",)
    _with_f: ClassVar = {"problem": "typed"}
    _summary = (
        "Race optimizers down a loss surface, with or without a constraint. Raise the learning rate "
        "until descent breaks, just where theory says."
    )
    _formula = (
        r"v \leftarrow \nabla f(w) + m\,v, \qquad w \leftarrow \operatorname{project}(w - \eta\,v), "
        r"\qquad \text{stable in a bowl for } \eta < \frac{2(1 + m)}{\beta}"
    )
    _presets: ClassVar = {
        "Just past the limit": Preset(
            "Plain descent overshoots the valley by more at each step. Momentum averages the zigzag "
            "away, so it can take this rate.",
            problem="quadratic", constraint="none", relative_rate=2.05,
        ),
        "Off the saddle": Preset(
            "Near a saddle the slope is tiny, and descent lingers. Adam and RMSProp divide by the "
            "slope's size, so they stride off from the first step. Press Play.",
            problem="saddle", racers="descent,momentum,adam,rmsprop", constraint="none", relative_rate=0.3,
        ),
        "A NaN ends the run": Preset(
            "One bad gradient at step 5 is enough: NaN spreads to the weights and never leaves.",
            problem="quadratic", constraint="none", relative_rate=0.5, nans="once",
        ),
        "zero_nans saves it": Preset(
            "First in the chain, zero_nans drops the NaN before it spreads, at a cost of a step or two.",
            problem="quadratic", constraint="none", relative_rate=0.5, nans="once", guard="first",
        ),
        "zero_nans stalls it": Preset(
            "After momentum it is too late. The NaN stays in the state, so that weight's every update "
            "becomes 0, with no error.",
            problem="quadratic", constraint="none", relative_rate=0.5, nans="once", guard="last",
        ),
        "Theory meets measurement": Preset(
            "Each cell is a real run. They stop converging right at the line that theory draws.",
            problem="quadratic", view="stability",
        ),
    }  # fmt: skip

    view = Tabs(
        "View", {"race": "Race", "3d": "3-D", "stability": "Stability", "network": "Network"}
    )
    problem = Choice(
        "Problem",
        {
            "least_squares": "least squares, real data",
            "logistic_regression": "logistic, real data",
            "quadratic": "quadratic bowl",
            "rosenbrock": "Rosenbrock's valley",
            "saddle": "a saddle",
            "several_minima": "four minima",
            "typed": "your own f(x, y)",
        },
        own=Problem,
    )
    f = Text("x^2 + y^2 + sin(3*x)", "f(x, y)")
    racers = Several("descent,momentum", "Optimizers", races.RACERS)
    constraint = Choice("Constraint", {name: name for name in (*races.PROJECTIONS, "none")})
    relative_rate = Slider(1.7, "Learning rate × β", RATES)
    momentum = Slider(0.5, "Momentum m", MOMENTA)
    steps = Slider(100, "Steps", (10, 20, 50, 100, 200, 500))
    nans = Choice(
        "NaN gradients",
        {
            "none": "none",
            "once": "at step 5",
            "often": "every fifth step",
            "always": "from step 5 on",
        },
    )
    guard = Choice(
        "zero_nans",
        {"none": "not used", "first": "first in the chain", "last": "last in the chain"},
    )
    start: Any = Numbers("", "Start (or click the surface)", counts=(0, 2))

    @param.depends("problem", watch=True)
    def _start_afresh(self) -> None:
        """The first constraint is there for least squares. A user's own loss did not ask for it."""
        own = self.problem == "typed" or isinstance(self.problem, Problem)
        inherited = own and self.constraint == self.param["constraint"].default
        self.param.update(start="", constraint="none" if inherited else self.constraint)

    def _unused(self) -> set[str]:
        if self.view == "network":
            return set(self._names()) - {"view"}
        unused = {"f"} if self.problem != "typed" else set()
        return unused | (
            {"racers", "constraint", "steps", "nans", "guard", "start"}
            if self.view == "stability"
            else set()
        )

    @classmethod
    def _compute(cls, values: Values) -> OptimizersResult:
        v, began = values, time.perf_counter()
        source = parse(v.f, "f") if v.problem == "typed" else v.problem
        land, rules = landscape(source), races.Rules(v.momentum, v.steps, v.nans, v.guard)
        start = tuple(map(float, Numbers.read(v.start) if v.start else land.problem.start))
        with np.errstate(all="ignore"):
            if not np.isfinite(land.problem.loss(np.array(start))):
                raise ValueError(f"The loss is not finite at the start, {start}. Choose another.")
        # One sweep covers every stop of the rate's slider, so moving it only looks up a run.
        rates, racers = tuple(sorted({*RATES, float(v.relative_rate)})), v.racers.split(",")
        entrants = tuple(product(racers, dict.fromkeys([v.constraint, "none"])))
        sweeps = races.race(land, start, rules, entrants, rates)
        k, runs = rates.index(v.relative_rate), []
        for (racer, constraint), sweep in zip(entrants, sweeps, strict=True):
            points, losses = sweep.params.values[k], sweep.loss.values[k]
            left, faint = _left(land, sweep), constraint != v.constraint
            ending = races.ending(land, sweep.isel(run=k), constraint)
            runs.append(Run(racer, faint, points, losses, left[k], left[:, -1], ending))

        notice, extra, check = words.notice(v, land, runs), None, _check(land, start)
        if v.view == "stability":
            extra = _stability(land) if land.bowl else None
            notice = words.stability(land, extra)
        elif v.view == "network":
            extra, notice, check = _network()
        return OptimizersResult(
            values=v,
            land=land,
            runs=runs,
            rates=rates,
            outline=_outline(v.constraint),
            extra=extra,
            notice=notice,
            check=check,
            checked="The gradient at the start",
            ran=f"This view took {1000 * (time.perf_counter() - began):.0f} ms.",
            footnote=words.footnote(v, land),
            code=words.code(v, source, land, start, rules, racers),
        )

    def _build(self) -> pn.viewable.Viewable:
        self._race, self._relief = Race(self._pick_start), Relief()
        self._map, self._slices = Stability(self._pick_cell), Slices()
        self._open = Shelf(self._race.view)
        return self._open

    def _pick_start(self, x: float, y: float) -> None:
        self._choose("start", f"{x:.3g}, {y:.3g}")

    def _pick_cell(self, rate: float, momentum: float) -> None:
        self.param.update(
            relative_rate=min(RATES, key=lambda stop: abs(stop - rate)),
            momentum=min(MOMENTA, key=lambda stop: abs(stop - momentum)),
        )

    def _table(self, result: OptimizersResult) -> pd.DataFrame:
        if result.values.view == "stability" and result.extra is not None:
            return result.extra.to_dataframe().reset_index()
        if result.values.view == "network":
            planes = zip(("path", "random"), result.extra, strict=True)
            return pd.concat(
                cut.loss.to_dataframe().reset_index().assign(plane=k) for k, cut in planes
            )
        return pd.concat(
            pd.DataFrame(run.points, columns=["x", "y"])
            .reset_index(names="step")
            .assign(loss=run.losses, optimizer=run.label)
            for run in result.runs
        )

    def _draw(self, result: OptimizersResult) -> None:
        v = result.values
        view = "race" if v.view == "stability" and result.extra is None else v.view
        self.param["relative_rate"].label = f"Learning rate × {unit(result.land)}"
        self._showers["relative_rate"](self.relative_rate)
        if view == "race":
            self._race.draw(
                result.land, result.runs, result.outline, result.rates, v.relative_rate, v.momentum
            )
        elif view == "3d":
            self._relief.draw(result.land, result.runs)
        elif view == "stability":
            self._map.draw(result.extra, v.relative_rate, v.momentum)
        else:
            self._slices.draw(result.extra)
        tab: Any = {
            "race": self._race,
            "3d": self._relief,
            "stability": self._map,
            "network": self._slices,
        }[view]
        self._open.bring_forward(tab.view)


def _left(land: Landscape, sweep: xr.Dataset) -> np.ndarray:
    """What is 0 at the goal. A run may fall below the minimum, and must not look converged then."""
    return sweep.gradient_norm.values if land.floor is None else abs(sweep.loss.values - land.floor)


@cache
def _outline(constraint: str) -> np.ndarray:
    projection = races.projection(constraint)
    return outline(projection) if projection else np.empty((2, 0))


@lru_cache(maxsize=16)
def _stability(land: Landscape) -> Any:
    return wb.stability_map(land.problem.loss, land.minimum)


@lru_cache(maxsize=64)
def _check(land: Landscape, start: tuple[float, ...]) -> Any:
    return wb.check_gradient(land.problem.loss, np.array(start))


@cache
def _network() -> tuple[list[Any], str, Any]:
    network = wb.problems.digits_network()
    training = wb.descend(network.loss, network.start, wb.optim.adam(0.03), 100)
    trained = network.params_at(training)
    cuts = [wb.loss_slice(network.loss, trained, along=path) for path in (training, None)]
    notice = words.network(training, network.accuracy(trained), *cuts)
    return cuts, notice, wb.check_gradient(network.loss, network.start)
