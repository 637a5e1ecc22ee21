"""The race: paths on the surface, which play in the browser; losses by step; the end of each rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from bokeh.core.properties import value
from bokeh.models import CDSView, CustomJS, CustomJSFilter, LinearColorMapper, Range1d

from workbench.dashboards.parts import charts
from workbench.dashboards.parts.drawing import DECORATION, Plots
from workbench.dashboards.parts.surface import SurfacePlot
from workbench.plots.palette import GREEN, GREY, RED, SERIES
from workbench.studies.landscapes import Landscape
from workbench.studies.races import LIMITS, RACERS, Ending

LOWEST, HIGHEST = 1e-12, 1e6  # The range of the plots of what is left to do.
COLOURS = dict(zip(RACERS, SERIES, strict=True))
MOVING = {"level": "overlay"}  # On a canvas of its own, so that the ground is not painted again.
PLAYER = (
    '<div class="player"><button data-play>Play</button><button data-step>Step</button><output></output>'
    '<input type="range" aria-label="Step" data-clock max="{steps}" value="{steps}"></div>'
)


@dataclass(frozen=True)
class Run:
    """One racer at the chosen rate. A faint one is a free run beside a constrained one."""

    racer: str
    faint: bool
    points: np.ndarray  # (step, 2)
    losses: np.ndarray
    left: np.ndarray  # By step: the loss's distance from the minimum's or, with none, the slope.
    finals: np.ndarray  # The last of those at each rate.
    ending: Ending

    @property
    def label(self) -> str:
        return f"{self.racer}, free" if self.faint else self.racer


class Race(Plots):
    _layout = "race"

    def __init__(self) -> None:
        columns = "racer width alpha"
        self.paths = charts.source("paths", f"x0 y0 x1 y1 x y step0 step excess0 excess {columns}")
        self._sweep = charts.source("sweep", f"rate0 rate excess0 excess {columns}")
        self._marks = {name: charts.source(name, "x y") for name in ("start", "minimum", "allowed")}
        self._rates = charts.source("rates", "rate excess")
        self._limit = charts.source("limit", "rate excess")
        mapper = LinearColorMapper(list(COLOURS.values()), low=-0.5, high=len(COLOURS) - 0.5)
        self._colour = {"field": "racer", "transform": mapper}
        self._clock = Range1d(-1, 1e9, name="clock")  # The browser's player moves its end.
        self._clock.js_on_change(
            "end", CustomJS(args={"paths": self.paths}, code="paths.change.emit()")
        )
        self._surface = SurfacePlot("Click to choose the start", 440)
        charts.add_tap(self._surface.plot, "start")
        self._draw_on_surface(self._surface.plot)

        excess: dict[str, Any] = {
            "log": "y",
            "height": 219,
            "y_range": charts.fixed(LOWEST / 5, HIGHEST * 5),
        }
        self._ends = sweep = charts.chart(
            "Where each rate ends", "", "", x_range=charts.fixed(0, 4.05), **excess
        )
        self._lines(sweep, self._sweep, "rate0", "excess0", "rate", "excess")
        chosen = sweep.line("rate", "excess", color=GREY, width=2, source=self._rates, **MOVING)
        limit = sweep.line("rate", "excess", color=RED, line_dash="dashed", source=self._limit)
        charts.add_legend(sweep, {"your rate": chosen, "limits": limit})
        self._curves = charts.chart("", "step", "", x_range=charts.fixed(), **excess)
        self._lines(
            self._curves, self.paths, "step0", "excess0", "step", "excess", view=self._until("<=")
        )

        self.view = self._surface.plot, sweep, self._curves

    def _until(self, comparison: str) -> Any:
        code = f"return Array.from(source.data.step, step => step {comparison} clock.end)"
        return CDSView(filter=CustomJSFilter(args={"clock": self._clock}, code=code))

    def _lines(self, plot: Any, source: Any, *ends: str, **options: Any) -> None:
        style = {
            "color": self._colour,
            "line_width": "width",
            "alpha": "alpha",
            "line_cap": "round",
        }
        plot.segment(*ends, source=source, **style, **MOVING, **options)

    def _draw_on_surface(self, plot: Any) -> None:
        allowed = plot.patch(
            "x",
            "y",
            color=GREEN,
            fill_alpha=0.1,
            line_width=2,
            line_alpha=0.7,
            source=self._marks["allowed"],
        )
        self._lines(plot, self.paths, "x0", "y0", "x1", "y1", view=self._until("<="))
        for size, comparison in ((5, "<="), (13, "==")):
            plot.scatter(
                "x",
                "y",
                size=size,
                color=self._colour,
                alpha="alpha",
                source=self.paths,
                view=self._until(comparison),
                **MOVING,
            )
        plot.scatter(
            "x",
            "y",
            size=11,
            color="white",
            line_color="black",
            source=self._marks["start"],
            **MOVING,
        )
        plot.scatter(
            "x",
            "y",
            marker="star",
            size=13,
            color="white",
            line_color="black",
            source=self._marks["minimum"],
        )
        swatches = {
            name: plot.line([0, 0], [0, 0], color=colour, width=3, name=DECORATION)
            for name, colour in COLOURS.items()
        }
        charts.add_legend(plot, swatches | {"allowed": allowed})
        self._legend = plot.legend[0]

    def draw(
        self,
        land: Landscape,
        runs: Sequence[Run],
        outline: np.ndarray,
        rates: Sequence[float],
        rate: float,
        momentum: float,
    ) -> None:
        self._unsent = [self._surface.draw(land.surface, land.problem.labels)]
        for name, (x, y) in {
            "start": runs[0].points[0],
            "minimum": np.empty((2, 0)) if land.minimum is None else land.minimum,
            "allowed": outline,
        }.items():
            charts.fill(self._marks[name], x=x, y=y)
        shown = {run.racer for run in runs} | ({"allowed"} if outline.size else set())
        for item in self._legend.items:
            item.visible = item.label.value in shown
        self._legend.ncols = 3 if len(shown) > 4 else "auto"

        def excess(left: np.ndarray) -> np.ndarray:
            return np.clip(np.nan_to_num(left, nan=HIGHEST), LOWEST, HIGHEST)

        steps = np.arange(len(runs[0].losses))
        x, y = np.array([run.points.T for run in runs]).swapaxes(0, 1)
        paths = _segments(
            runs, x=x, y=y, step=[steps] * len(runs), excess=[excess(run.left) for run in runs]
        )
        charts.fill(self.paths, **paths | _within(paths, land.problem.x, land.problem.y))
        finals = [excess(run.finals) for run in runs]
        charts.fill(self._sweep, **_segments(runs, rate=[rates] * len(runs), excess=finals))
        span = [LOWEST / 5, HIGHEST * 5]
        charts.fill(self._rates, rate=[rate, rate], excess=span)
        limits = [LIMITS[racer] for racer in LIMITS if racer in shown and land.bowl]
        edges = [x for _, limit in limits for x in (limit(momentum), limit(momentum), np.nan)]
        charts.fill(self._limit, rate=edges, excess=[*span, 1] * len(limits))
        self._name_axes(land, [name for name, _ in limits])
        charts.set_range(self._curves.x_range, 0, steps[-1])

    def _name_axes(self, land: Landscape, limits: list[str]) -> None:
        slopes = land.minimum is None
        measure = "size of the gradient" if slopes else "|loss − minimum|"
        self._curves.title.text = "Slope by step" if slopes else "Loss by step"
        self._curves.yaxis.axis_label = self._ends.yaxis.axis_label = measure
        self._ends.xaxis.axis_label = f"learning rate × {unit(land)}"
        self._ends.legend[0].items[1].update(
            label=value(f"theory: {', '.join(limits)}"), visible=bool(limits)
        )


def unit(land: Landscape) -> str:
    """What the slider's number is the learning rate times."""
    return "β" if land.bowl else f"{land.sharpness:g}"


def _segments(runs: Sequence[Run], **columns: Any) -> dict[str, np.ndarray]:
    """All runs in one source, as segments from each point's predecessor, so one message redraws them."""
    data = {name: np.array(rows) for name, rows in columns.items()}
    data |= {f"{name}0": np.hstack([rows[:, :1], rows[:, :-1]]) for name, rows in data.items()}
    each = [(list(RACERS).index(r.racer), *((1.2, 0.45) if r.faint else (2.5, 1))) for r in runs]
    count = next(iter(data.values())).shape[1]
    data |= dict(zip(("racer", "width", "alpha"), np.repeat(each, count, axis=0).T, strict=True))
    return {name: values.ravel() for name, values in data.items()}


@np.errstate(all="ignore")
def _within(paths: dict[str, np.ndarray], *limits: tuple[float, float]) -> dict[str, np.ndarray]:
    """The part of each segment that is in view, and its end if that is. The upper canvas clips nothing."""
    start, end = (np.array([paths[f"x{k}"], paths[f"y{k}"]]) for k in ("0", ""))
    crossings = (np.transpose(limits)[:, :, None] - start) / (end - start + 1e-300)
    enters, leaves = crossings.min(axis=0).max(axis=0), crossings.max(axis=0).min(axis=0)
    parts = np.array([np.maximum(enters, 0), np.minimum(leaves, 1)])
    parts = np.where(parts[0] <= parts[1], parts, np.nan)
    (x0, y0), (x1, y1) = start + parts[:, None] * (end - start)
    x, y = np.where((enters <= 1) & (leaves >= 1), end, np.nan)
    return {"x0": x0, "y0": y0, "x1": x1, "y1": y1, "x": x, "y": y}
