"""/optimizers: descent with and without a constraint, and what happens past a rate of 2/β."""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import panel as pn
import xarray as xr
from bokeh.models import Span

import workbench as wb
from workbench.dashboards.parts import charts
from workbench.dashboards.parts.dashboard import Dashboard, Preset, Result, Values
from workbench.dashboards.parts.settings import Choice, Slider, evenly
from workbench.dashboards.parts.surface import SurfacePlot
from workbench.plots.palette import BLUE, GREEN, ORANGE, RED
from workbench.studies.problems import Problem

RATES = evenly(0.05, 4, 0.05)  # In units of 1/β.
PATHS = {"free": BLUE, "non-negative": ORANGE}
LOWEST, HIGHEST = 1e-12, 1e6  # The losses that the plots show, above the minimum.


@dataclass(frozen=True)
class Landscape:
    problem: Problem
    surface: xr.Dataset
    beta: float
    gamma: float
    floor: float  # The loss at the minimum.


@dataclass(frozen=True, kw_only=True)
class OptimizersResult(Result):
    values: Values
    landscape: Landscape
    sweeps: dict[str, xr.Dataset]  # A run for each rate.


class Optimizers(Dashboard):
    """Gradient descent on ``problem``: a built-in name, or a `wb.problems.Problem` of your own.

    The other settings are relative_rate (the learning rate times β), momentum and steps.
    """

    _route, _title = "optimizers", "Optimizers"
    _summary = (
        "Send two paths down a loss surface, one of them kept non-negative. Raise the learning rate "
        "until descent breaks, just where theory says."
    )
    _formula = (
        r"v \leftarrow \nabla f(w) + m\,v, \qquad w \leftarrow w - \eta\,v \quad\text{or}\quad "
        r"w \leftarrow \max(0,\, w - \eta\,v), \qquad \text{stable for } \eta < \frac{2(1 + m)}{\beta}"
    )

    _presets: ClassVar = {
        "Just past the limit": Preset(
            "Each step overshoots the valley by more than it began with, so the zigzag grows.",
            problem="quadratic",
            relative_rate=2.05,
        ),
        "Momentum raises the limit": Preset(
            "Momentum averages the zigzag away, so a rate that plain descent cannot take converges.",
            problem="quadratic",
            relative_rate=2.5,
            momentum=0.5,
        ),
    }

    problem = Choice(
        "Problem",
        {
            "least_squares": "least squares, real data",
            "quadratic": "quadratic bowl",
            "rosenbrock": "Rosenbrock's valley",
        },
        own=Problem,
    )
    relative_rate = Slider(1.7, "Learning rate × β", RATES)
    momentum = Slider(0.0, "Momentum m", evenly(0, 0.95, 0.05))
    steps = Slider(100, "Steps", (10, 20, 50, 100, 200, 500))

    @classmethod
    def _compute(cls, values: Values) -> OptimizersResult:
        v, landscape = values, _landscape(values.problem)
        # One sweep covers every stop of the rate's slider, so moving it only looks up a run.
        rates = tuple(sorted({*RATES, float(v.relative_rate)}))
        sweeps, seconds = _sweeps(v.problem, rates, v.momentum, v.steps)
        paths = {name: sweep.sel(run=v.relative_rate) for name, sweep in sweeps.items()}
        return OptimizersResult(
            values=v,
            landscape=landscape,
            sweeps=sweeps,
            notice=_notice(v, landscape, paths),
            check=wb.check_gradient(landscape.problem.loss, paths["free"].params.values[1]),
            checked="The gradient after the first step",
            ran=f"{2 * len(rates)} runs of {v.steps} steps took {seconds:.2f} s.",
            footnote=(
                f"At the minimum the curvature runs from γ = {landscape.gamma:.3g} to "
                f"β = {landscape.beta:.4g}. Arrows point downhill, against the gradient."
                + (
                    f" Data: {wb.data.load('cancer').credit}"
                    if v.problem == "least_squares"
                    else ""
                )
            ),
            code=_code(v),
        )

    def _build(self) -> pn.viewable.Viewable:
        self._drawn: Landscape | None = None
        self._paths = {name: charts.source(name, "x y step excess") for name in PATHS}
        self._finals = charts.source("sweep", "rate " + " ".join(PATHS))
        self._chosen = charts.source("chosen", "rate " + " ".join(PATHS))
        self._bound = charts.source("bound", "rate excess")

        excess: dict[str, Any] = {
            "log": "y",
            "height": 262,
            "y_range": charts.fixed(LOWEST / 5, HIGHEST * 5),
        }
        sweep = charts.chart(
            "Where each learning rate ends",
            "learning rate × β",
            "final loss − minimum",
            x_range=charts.fixed(0, RATES[-1] + 0.05),
            **excess,
        )
        curves = charts.chart("Loss by step", "step", "loss − minimum", **excess)
        sweep.add_layout(Span(location=2, dimension="height", line_color=RED, line_dash="dotted"))
        bound = sweep.line("rate", "excess", color=RED, width=2, source=self._bound)
        lines = {}
        for name, colour in PATHS.items():
            lines[name] = sweep.line("rate", name, color=colour, width=2.5, source=self._finals)
            sweep.scatter(
                "rate", name, size=10, color=colour, line_color="white", source=self._chosen
            )
            curves.line("step", "excess", color=colour, width=2.5, source=self._paths[name])
        charts.add_legend(sweep, lines | {"theory's limit, 2(1 + m)/β": bound})
        right = pn.Column(charts.cell(sweep), charts.cell(curves), sizing_mode="stretch_width")
        return charts.grid(self._surface_plot(), right, narrowest=380)

    def _surface_plot(self) -> Any:
        self._outside = charts.source("outside", "x y")
        self._marks = {name: charts.source(name, "x y") for name in ("start", "minimum")}
        self._surface = SurfacePlot("The loss surface", 524)
        plot = self._surface.plot
        outside = plot.patch(
            "x", "y", color=ORANGE, alpha=0.12, line_alpha=0.8, source=self._outside
        )
        items = {}
        for name, colour in PATHS.items():
            width = 4 if name == "free" else 2  # Where the two coincide, both stay visible.
            items[name] = plot.line(
                "x", "y", color=colour, width=width, line_join="round", source=self._paths[name]
            )
            plot.scatter("x", "y", color=colour, size=2 * width + 1, source=self._paths[name])
        plot.scatter(
            "x", "y", size=12, color="white", line_color="black", source=self._marks["start"]
        )
        minimum = plot.scatter(
            "x",
            "y",
            marker="diamond",
            size=17,
            color=GREEN,
            line_color="white",
            source=self._marks["minimum"],
        )
        charts.add_legend(plot, items | {"minimum": minimum, "a weight is negative": outside})
        return plot

    def _draw(self, result: OptimizersResult) -> None:
        v, landscape = result.values, result.landscape
        if landscape is not self._drawn:
            self._draw_landscape(landscape)
        finals, chosen = {}, {}
        for name, sweep in result.sweeps.items():
            # An escaped run is NaN from then on. It is drawn along the top of the plot.
            excess = np.clip(
                np.nan_to_num(sweep.loss - landscape.floor, nan=HIGHEST), LOWEST, HIGHEST
            )
            run = sweep.get_index("run").get_loc(v.relative_rate)
            x, y = np.clip(sweep.params.values[run].T, -1e4, 1e4)
            charts.fill(self._paths[name], x=x, y=y, step=sweep.step, excess=excess[run])
            finals[name], chosen[name] = excess[:, -1], excess[run, -1]
        charts.fill(self._finals, rate=result.sweeps["free"].run, **finals)
        charts.fill(self._chosen, rate=v.relative_rate, **chosen)
        charts.fill(self._bound, rate=[2 * (1 + v.momentum)] * 2, excess=[LOWEST / 5, HIGHEST * 5])

    def _draw_landscape(self, landscape: Landscape) -> None:
        self._drawn, problem = landscape, landscape.problem
        self._surface.draw(landscape.surface, problem.labels)
        far = 2 * max(map(abs, (*problem.x, *problem.y)))
        charts.fill(self._outside, x=[0, 0, far, far, -far, -far], y=[far, 0, 0, -far, -far, far])
        for name, mark in self._marks.items():
            charts.fill(mark, x=getattr(problem, name)[0], y=getattr(problem, name)[1])


@lru_cache(maxsize=8)
def _landscape(name: str | Problem) -> Landscape:
    problem = getattr(wb.problems, name)() if isinstance(name, str) else name
    beta, gamma = wb.curvature(problem.loss, problem.minimum)
    if beta <= 0:
        raise ValueError("The loss does not curve upward at problem.minimum. Give a true minimum.")
    surface = wb.loss_surface(problem.loss, problem.x, problem.y, points=201)
    return Landscape(problem, surface, beta, gamma, float(problem.loss(np.array(problem.minimum))))


@lru_cache(maxsize=32)
def _sweeps(
    name: str | Problem, rates: tuple[float, ...], momentum: float, steps: int
) -> tuple[dict[str, xr.Dataset], float]:
    landscape, began = _landscape(name), time.perf_counter()
    problem = landscape.problem
    free = wb.optim.chain(
        wb.optim.trace(momentum), wb.optim.scale(-np.array(rates) / landscape.beta)
    )
    optimizers = free, wb.optim.chain(free, wb.optim.keep_params_nonnegative())
    sweeps = {
        label: wb.descend(
            problem.loss, problem.start, optimizer, steps, runs=len(rates)
        ).assign_coords(run=list(rates))
        for label, optimizer in zip(PATHS, optimizers, strict=True)
    }
    return sweeps, time.perf_counter() - began


def _notice(v: Values, landscape: Landscape, paths: dict[str, xr.Dataset]) -> str:
    limit = 2 * (1 + v.momentum)
    side = (
        "at"
        if np.isclose(v.relative_rate, limit)
        else "above"
        if v.relative_rate > limit
        else "below"
    )

    def ending(path: xr.Dataset) -> str:
        x, y = path.params.values[-1]
        if path.diverged:
            return "diverges"
        settled = np.abs(path.params.values[-1] - path.params.values[-2]).max() < 1e-4
        return f"{'settles at' if settled else 'is still moving, at'} ({x:.2f},\N{NO-BREAK SPACE}{y:.2f})"

    return (
        f"A learning rate of {v.relative_rate / landscape.beta:.3g} is {side} the limit "
        f"{'2(1 + m)/β' if v.momentum else '2/β'} = {limit / landscape.beta:.3g}. The free path "
        f"{ending(paths['free'])}. With keep_params_nonnegative it {ending(paths['non-negative'])}."
    )


def _code(v: Values) -> str:
    load = (
        f"problem = wb.problems.{v.problem}()"
        if isinstance(v.problem, str)
        else "# problem is your own"
    )
    return f"""import workbench as wb
from workbench.optim import chain, keep_params_nonnegative, scale, trace

{load}
surface = wb.loss_surface(problem.loss, problem.x, problem.y)
beta, gamma = wb.curvature(problem.loss, problem.minimum)
sgd = chain(trace({v.momentum}), scale(-{v.relative_rate} / beta))  # An array, with runs=, sweeps.
free = wb.descend(problem.loss, problem.start, sgd, {v.steps})
kept = wb.descend(problem.loss, problem.start, chain(sgd, keep_params_nonnegative()), {v.steps})
check = wb.check_gradient(problem.loss, free.params.values[1])
print(free.params.values[-1], kept.params.values[-1], check)"""
