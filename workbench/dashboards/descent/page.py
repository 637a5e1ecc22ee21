"""/optimizers: race optimizers down a surface, constrain them, break them, and see why they break."""

import time
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import panel as pn
import param

import workbench as wb
from workbench.dashboards.descent import words
from workbench.dashboards.descent.extras import Relief, Slices, Stability
from workbench.dashboards.descent.racing import Race, Run
from workbench.dashboards.parts.dashboard import Dashboard, Preset, Result, Values
from workbench.dashboards.parts.layout import Shelf
from workbench.dashboards.parts.settings import Choice, Numbers, Several, Slider, Tabs, Text, evenly
from workbench.plots.geometry import outline
from workbench.studies import races
from workbench.studies.formulas import parse
from workbench.studies.problems import Problem

RATES, MOMENTA = evenly(0.05, 4, 0.05), evenly(0, 0.95, 0.05)  # Rates are in units of 1/β.


@dataclass(frozen=True, kw_only=True)
class OptimizersResult(Result):
    values: Values
    land: races.Landscape
    runs: list[Run]
    rates: tuple[float, ...]
    outline: np.ndarray
    extra: Any  # What the open tab needs besides.


class Optimizers(Dashboard):
    """A race on ``problem``: a name from `wb.problems`, a `Problem`, or "typed" with ``f`` of x and y.

    The other settings are racers, constraint, relative_rate (the learning rate times β), momentum,
    steps, start, nans, guard and view.
    """

    _route, _title, _extensions = "optimizers", "Optimizers", ("plotly",)
    _summary = (
        "Race optimizers down a loss surface, with or without a constraint. Raise the learning rate "
        "until descent breaks, just where theory says."
    )
    _formula = (
        r"v \leftarrow \nabla f(w) + m\,v, \qquad w \leftarrow \operatorname{project}(w - \eta\,v), "
        r"\qquad \text{stable for } \eta < \frac{2(1 + m)}{\beta}"
    )
    _presets: ClassVar = {
        "Just past the limit": Preset(
            "Plain descent overshoots the valley by more at each step. Momentum averages the zigzag "
            "away, so it can take this rate.",
            problem="quadratic", constraint="none", relative_rate=2.05,
        ),
        "Off the saddle": Preset(
            "Near a saddle the slope is tiny, and descent lingers. Adam and RMSProp divide by the "
            "slope's size, so they leave at once. Press Play.",
            problem="saddle", racers="descent,momentum,adam,rmsprop", constraint="none", relative_rate=0.3,
        ),
        "A NaN ends the run": Preset(
            "One bad gradient at step 5 is enough: NaN spreads to the weights and never leaves.",
            problem="quadratic", constraint="none", relative_rate=0.5, nans="once",
        ),
        "zero_nans saves it": Preset(
            "First in the chain, zero_nans costs one step's progress and nothing more.",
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
    def _forget_start(self) -> None:
        self.start = ""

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
        land, rules = races.landscape(source), races.Rules(v.momentum, v.steps, v.nans, v.guard)
        start = tuple(map(float, Numbers.read(v.start) if v.start else land.problem.start))
        with np.errstate(all="ignore"):
            if not np.isfinite(land.problem.loss(np.array(start))):
                raise ValueError(f"The loss is not finite at the start, {start}. Choose another.")
        # One sweep covers every stop of the rate's slider, so moving it only looks up a run.
        rates, racers = tuple(sorted({*RATES, float(v.relative_rate)})), v.racers.split(",")
        k, runs, diverged = rates.index(v.relative_rate), [], []
        for racer in racers:
            for constraint in dict.fromkeys([v.constraint, "none"]):
                sweep = races.race(land, start, rules, racer, constraint, rates)
                losses, faint = sweep.loss.values, constraint != v.constraint
                runs.append(Run(racer, faint, sweep.params.values[k], losses[k], losses[:, -1]))
                diverged.append(bool(sweep.diverged.values[k]))

        notice, extra, check = words.notice(v, land, runs, diverged), None, _check(land, start)
        if v.view == "stability":
            extra = _stability(land)
            agreeing = float((extra.diverged == (extra.rate > extra.limit)).mean())
            notice = (
                f"Of {extra.diverged.size:,} runs from beside the minimum, {agreeing:.1%} do as theory "
                "says. Momentum allows larger rates, but too much of it slows every run down."
            )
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
            footnote=_footnote(v, land),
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
        if result.values.view == "stability":
            return result.extra.to_dataframe().reset_index()
        if result.values.view == "network":
            planes = zip(("path", "random"), result.extra, strict=True)
            return pd.concat(
                cut.loss.to_dataframe().reset_index().assign(plane=k) for k, cut in planes
            )
        return pd.concat(
            pd.DataFrame(run.points, columns=["x", "y"])
            .reset_index(names="step")
            .assign(loss=run.losses, optimizer=run.racer + ", free" * run.faint)
            for run in result.runs
        )

    def _draw(self, result: OptimizersResult) -> None:
        v = result.values
        if v.view == "race":
            self._race.draw(
                result.land, result.runs, result.outline, result.rates, v.relative_rate, v.momentum
            )
        elif v.view == "3d":
            self._relief.draw(result.land, result.runs)
        elif v.view == "stability":
            self._map.draw(result.extra, v.relative_rate, v.momentum)
        else:
            self._slices.draw(result.extra)
        tab: Any = {
            "race": self._race,
            "3d": self._relief,
            "stability": self._map,
            "network": self._slices,
        }[v.view]
        self._open.bring_forward(tab.view)


@cache
def _outline(constraint: str) -> np.ndarray:
    projection = races.PROJECTIONS.get(constraint)
    return outline(races.build(projection)) if projection else np.empty((2, 0))


@lru_cache(maxsize=16)
def _stability(land: races.Landscape) -> Any:
    return wb.stability_map(land.problem.loss, land.problem.minimum)


@lru_cache(maxsize=64)
def _check(land: races.Landscape, start: tuple[float, ...]) -> Any:
    return wb.check_gradient(land.problem.loss, np.array(start))


@cache
def _network() -> tuple[list[Any], str, Any]:
    network = wb.problems.digits_network()
    training = wb.descend(network.loss, network.start, wb.optim.adam(0.03), 100)
    trained = network.params_at(training)
    cuts = [wb.loss_slice(network.loss, trained, along=path) for path in (training, None)]
    notice = (
        f"Adam trains {training.sizes['parameter']:,} weights to {network.accuracy(trained):.0%} on "
        "unseen digits. Its path curves through a long valley, which a random plane does not show."
    )
    return cuts, notice, wb.check_gradient(network.loss, network.start)


def _footnote(v: Values, land: races.Landscape) -> str:
    if v.view == "network":
        return f"Data: {_credit('digits')}"
    return (
        f"The star is the lowest point, where the curvature runs from γ = {land.gamma:.3g} to "
        f"β = {land.beta:.4g}. Arrows point downhill. Faint paths ignore the constraint. Adam's and "
        f"RMSProp's rate is {races.ADAPTIVE_RATE} times the slider."
        + f" Data: {_credit('cancer')}"
        * (v.problem in ("least_squares", "logistic_regression"))
    )


@cache
def _credit(name: str) -> str:
    return wb.data.load(name).credit
