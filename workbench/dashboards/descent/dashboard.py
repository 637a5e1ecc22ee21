"""/optimizers: race optimizers down a surface, constrain them, break them, and see why they break."""

import time
from collections.abc import Mapping
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import workbench as wb
from workbench.dashboards.descent import words
from workbench.dashboards.descent.extras import Slices, Stability, raised
from workbench.dashboards.descent.racing import PLAYER, Race, Run, unit
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.fields import (
    Numbers,
    Several,
    Source,
    Tabs,
)
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Choice, Formula, Slider, Values, evenly
from workbench.dashboards.parts.state import Preset
from workbench.plots.geometry import outline
from workbench.plots.palette import BLUE, GREY
from workbench.studies import races
from workbench.studies.landscapes import Landscape, landscape
from workbench.studies.problems import Problem

RATES, MOMENTA = evenly(0.05, 4, 0.05), evenly(0, 0.95, 0.05)  # Rates are in units of 1/β.


class Optimizers(Dashboard):
    """A race on ``problem``: a name from `wb.problems`, a `Problem`, or "typed" with ``f`` of x and y.

    The other settings are racers, constraint, relative_rate (the learning rate times β), momentum,
    steps, start, nans, guard and view. Your own loss has no constraint unless you give one.
    """

    _route, _title = "optimizers", "Optimizers"
    _with_f: ClassVar = {"problem": "typed"}
    _summary = (
        "Race optimizers down a loss surface, with or without a constraint. Raise the learning rate "
        "until descent breaks, just where theory says."
    )
    _formula = (
        r"v \leftarrow \nabla f(w) + m\,v, \qquad w \leftarrow \operatorname{project}(w - \eta\,v), "
        r"\qquad \text{stable in a bowl for } \eta < \frac{2(1 + m)}{\beta}"
    )
    _sketch = f"""
        <g stroke="{GREY}" opacity=".6" stroke-width="1" transform="rotate(8 140 58)">
        <ellipse cx="140" cy="58" rx="30" ry="13"/><ellipse cx="140" cy="58" rx="60" ry="28"/>
        <ellipse cx="140" cy="58" rx="94" ry="45"/></g>
        <path d="M44 10L58 86L84 26L94 70L113 44L121 61L132 54L140 58" stroke="{BLUE}"
              stroke-width="2.5" stroke-linejoin="round"/>"""
    presets: ClassVar = {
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

    view = Tabs({"Race": "race", "3-D": "3d", "Stability": "stability", "Network": "network"})
    problem = Source(
        {
            "least squares, real data": "least_squares",
            "logistic, real data": "logistic_regression",
            "quadratic bowl": "quadratic",
            "Rosenbrock's valley": "rosenbrock",
            "a saddle": "saddle",
            "four minima": "several_minima",
            "your own f(x, y)": "typed",
        },
        own=(Problem,),
        label="Problem",
    )
    f = Formula("x^2 + y^2 + sin(3*x)", label="f(x, y)")
    racers = Several(lambda v: [*races.RACERS], value="descent,momentum", label="Optimizers")
    constraint = Choice([*races.PROJECTIONS, "none"], label="Constraint")
    relative_rate = Slider(RATES, value=1.7, label="Learning rate × β")
    momentum = Slider(MOMENTA, value=0.5, label="Momentum m")
    steps = Slider([10, 20, 50, 100, 200, 500], value=100, label="Steps")
    nans = Choice(
        {
            "none": "none",
            "at step 5": "once",
            "every fifth step": "often",
            "from step 5 on": "always",
        },
        label="NaN gradients",
    )
    guard = Choice(
        {"not used": "none", "first in the chain": "first", "last in the chain": "last"},
        label="zero_nans",
    )
    start = Numbers("", label="Start (or click the surface)", counts=(0, 2))

    @classmethod
    def _implied(cls, name: str, v: Values) -> Mapping[str, Any]:
        """The first constraint is there for least squares. A user's own loss did not ask for it."""
        own = v.problem == "typed" or isinstance(v.problem, Problem)
        inherited = own and v.constraint == cls.constraint.default
        free = {"constraint": "none"} if inherited else {}
        return {"start": "", **free} if name == "problem" else {}

    def _unused(self, v: Values) -> set[str]:
        if v.view == "network":
            return set(self._names()) - {"view"}
        of_races = {"racers", "constraint", "steps", "nans", "guard", "start"}
        return (set() if v.problem == "typed" else {"f"}) | (
            of_races if v.view == "stability" else set()
        )

    def _on_start(self, place: str) -> None:
        self._choose("start", ", ".join(f"{x:.3g}" for x in Numbers.read(place)))

    def _on_cell(self, place: str) -> None:
        rate, momentum = Numbers.read(place)
        nearest = type(self).relative_rate.nearest(rate), type(self).momentum.nearest(momentum)
        self._set({"relative_rate": RATES[nearest[0]], "momentum": MOMENTA[nearest[1]]})

    @classmethod
    def compute(cls, v: Values) -> Result:
        began, source = time.perf_counter(), v.f if v.problem == "typed" else v.problem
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

        notice, check = words.notice(v, land, runs), _check(land, start)
        table: Any = partial(_race_table, runs, rates)
        measured = _stability(land) if v.view == "stability" and land.bowl else None
        if v.view == "stability":
            notice = words.stability(land, measured)
        if v.view == "network":
            cuts, notice, check = _network()
            body, table = [Slices.of(cuts)], partial(_slice_table, cuts)
        elif measured is not None:
            body = [Stability.of(measured, v.relative_rate, v.momentum)]
            table = partial(measured.assign(beta=measured.beta).to_dataframe().reset_index)
        elif v.view == "3d":
            body = [raised(land, runs)]  # type: ignore[list-item]
        else:
            race = Race.of(land, runs, _outline(v.constraint), rates, v.relative_rate, v.momentum)
            body = [PLAYER.format(steps=v.steps), race]  # type: ignore[list-item]
        return Result(
            body=body,
            table=table,
            labels={"relative_rate": f"Learning rate × {unit(land)}"},
            notice=notice,
            check=check,
            checked="The gradient at the start",
            ran=f"This view took {1000 * (time.perf_counter() - began):.0f} ms.",
            footnote=words.footnote(v, land),
            code=words.code(v, source, land, start, rules, racers),
        )


def _race_table(runs: list[Run], rates: tuple[float, ...]) -> pd.DataFrame:
    """Each path by step, and then where each rate ends."""
    paths = (
        pd.DataFrame(run.points, columns=["x", "y"])
        .reset_index(names="step")
        .assign(loss=run.losses, optimizer=run.label)
        for run in runs
    )
    ends = (
        pd.DataFrame({"relative_rate": rates, "left_at_end": run.finals}).assign(
            optimizer=run.label
        )
        for run in runs
    )
    return pd.concat([*paths, *ends]).astype({"step": "Int64"})


def _slice_table(cuts: list[xr.Dataset]) -> pd.DataFrame:
    planes = zip(("path", "random"), cuts, strict=True)
    return pd.concat(cut.loss.to_dataframe().reset_index().assign(plane=k) for k, cut in planes)


def _left(land: Landscape, sweep: xr.Dataset) -> np.ndarray:
    """What is 0 at the goal. A run may fall below the minimum, and must not look converged then."""
    return sweep.gradient_norm.values if land.floor is None else abs(sweep.loss.values - land.floor)


@cache
def _outline(constraint: str) -> np.ndarray:
    projection = races.projection(constraint)
    return outline(projection) if projection else np.empty((2, 0))


@lru_cache(maxsize=128)
def _stability(land: Landscape) -> Any:
    return wb.stability_map(land.problem.loss, land.minimum)


@lru_cache(maxsize=128)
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
