"""The plots of /training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from bokeh.core.properties import value
from bokeh.models import (
    BasicTicker,
    ColorBar,
    CustomJSTickFormatter,
    FixedTicker,
    LinearColorMapper,
)
from bokeh.palettes import Viridis256, interp_palette

from workbench.dashboards.parts import charts
from workbench.dashboards.parts.drawing import DECORATION, Plots
from workbench.dashboards.parts.surface import SurfacePlot
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE, RED, SERIES
from workbench.studies.playground import Classifier
from workbench.studies.training.rates import Bounds

LABELS = "first component", "second component"
POWER = "return '10' + [...String(tick)].map(c => '⁰¹²³⁴⁵⁶⁷⁸⁹⁻'['0123456789-'.indexOf(c)]).join('')"


class Boundary(Plots):
    _layout = "square"

    def __init__(self) -> None:
        self._field = charts.source("boundary", "lean left size")
        self._points = charts.source("examples", "x y label")
        self.view = plot = charts.chart(
            "What it predicts", "", "", height=410, x_range=charts.fixed(), y_range=charts.fixed()
        )
        plot.grid.visible = False
        washes = interp_palette([f"{BLUE}99", f"{BLUE}00"], 16) + interp_palette(
            [f"{ORANGE}00", f"{ORANGE}99"], 16
        )
        mapper = LinearColorMapper(washes, low=0, high=255)
        plot.image("lean", "left", "left", "size", "size", color_mapper=mapper, source=self._field)
        colour = {"field": "label", "transform": LinearColorMapper([BLUE, ORANGE], low=0, high=1)}
        plot.scatter("x", "y", color=colour, line_color="white", size=6.5, source=self._points)

    def draw(self, model: Classifier, params: Any) -> None:
        X, y, _ = model.examples
        reach = 1.08 * float(abs(X).max())
        axis = reach * (np.arange(96, dtype=np.float32) / 48 - 95 / 96)
        with np.errstate(all="ignore"):
            scores = model.scores(params, np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2))
            lean = np.nan_to_num(np.tanh(1.5 * (scores[:, 1] - scores[:, 0])))
        shade = (127.5 * (1 + lean)).astype(np.uint8).reshape(96, 96)
        self._field.data = {"lean": [shade], "left": [-reach], "size": [2 * reach]}
        charts.fill(self._points, x=X[:400, 0], y=X[:400, 1], label=y[:400])
        for span in (self.view.x_range, self.view.y_range):
            charts.set_range(span, -reach, reach)


class _Map:
    """Cells that are coloured by a power of ten, in rows with names."""

    def __init__(self, name: str, title: str, x: str, y: str, height: int, **options: Any) -> None:
        self._cells = charts.source(name, "value left width rows")
        self.plot = plot = charts.chart(
            title, x, y, height=height, y_range=charts.fixed(), **options
        )
        plot.grid.visible = False
        self._colours = LinearColorMapper(Viridis256, low=-1, high=0, nan_color=f"{GREY}44")
        plot.image(
            "value", "left", -0.5, "width", "rows", color_mapper=self._colours, source=self._cells
        )
        bar = ColorBar(
            color_mapper=self._colours,
            ticker=BasicTicker(min_interval=1, desired_num_ticks=4),
            formatter=CustomJSTickFormatter(code=POWER),
            width=8,
            padding=4,
            background_fill_alpha=0,
            **charts.text_style("major_label"),
        )
        plot.add_layout(bar, "right")
        plot.yaxis.ticker = self._ticks = FixedTicker()

    def draw(self, values: np.ndarray, names: Sequence[str], left: float, width: float) -> None:
        with np.errstate(all="ignore"):
            powers = np.log10(
                np.where((values > 0) & (values < 1e38), values, np.nan), dtype=np.float32
            )
        known = powers[np.isfinite(powers)]
        low, high = np.percentile(known, [0.5, 99.5]) if known.size else (-1, 0)
        self._colours.update(low=float(np.floor(low)), high=float(np.floor(high) + 1))
        self._cells.data = {
            "value": [powers],
            "left": [left],
            "width": [width],
            "rows": [len(names)],
        }
        # With many layers, an even stride keeps to the weights, or to the biases.
        self._ticks.ticks = ticks = [
            *range(0, len(names), 1 if len(names) <= 8 else 2 * -(-len(names) // 16))
        ]
        self.plot.yaxis.major_label_overrides = {k: _short(names[k]) for k in ticks}
        charts.set_range(self.plot.y_range, -0.5, len(names) - 0.5)


class History(Plots):
    _layout, _log = "four", "y"

    def __init__(self) -> None:
        options: dict[str, Any] = {"height": 205, "x_range": charts.fixed()}
        self._loss = plot = charts.chart("Loss", "", "", log=self._log, **options)
        self._metric = charts.chart("", "", "", **options)
        self._sources = {
            x: charts.source(x, "step value")
            for x in ("loss", "test loss", "metric", "test metric")
        }
        self._earlier = charts.source(DECORATION, "step value label")
        old = plot.multi_line(
            "step", "value", color=GREY, alpha=0.55, width=1.5, source=self._earlier
        )
        charts.add_hover(plot, old, {"earlier": "@label"})
        charts.add_legend(plot, self._lines(plot, "loss") | {"earlier": old})
        self._lines(self._metric, "metric")
        options["x_range"] = charts.fixed()
        self._map = _Map("gradient norms", "Gradient norm, by layer", "step", "", **options)
        ratios = charts.chart("Update ÷ weight (first layer dark)", "step", "", log="y", **options)
        colour = {
            "field": "layer",
            "transform": LinearColorMapper(Viridis256[50:240], low=0, high=1),
        }
        self._ratios = charts.source("update ratios", "step0 value0 step value layer")
        ratios.segment(
            "step0", "value0", "step", "value", color=colour, line_width=1.6, source=self._ratios
        )
        self.view = self._loss, self._metric, self._map.plot, ratios

    def _lines(self, plot: Any, name: str) -> dict[str, Any]:
        pairs = {"training": (name, BLUE), "test": (f"test {name}", ORANGE)}
        return {
            label: plot.line("step", "value", color=colour, width=2, source=self._sources[key])
            for label, (key, colour) in pairs.items()
        }

    def draw(
        self, history: xr.Dataset, metric: str, weights: Sequence[bool], earlier: Sequence[Any]
    ) -> None:
        last = int(history.step[-1])
        names = {"loss": "loss", "metric": metric or "zero_gradients"}
        for key, name in names.items():
            for prefix in ("", "test "):
                series = history.get(f"{prefix.replace(' ', '_')}{name}", history.loss * np.nan)
                series = series.mean("layer") if "layer" in series.dims else series
                charts.fill(self._sources[prefix + key], **thinned(series))
        self._metric.title.text = metric.capitalize()[:40] or "Share of gradients that are 0"
        self._earlier.data = {
            key: [x[k] for x in earlier] for k, key in enumerate(("label", "step", "value"))
        }
        legend = self._loss.legend[0].items
        legend[1].visible, legend[2].visible = "test_loss" in history, bool(earlier)
        charts.set_range(
            self._loss.x_range, 0, max(last, 10, *(steps[-1] for _, steps, _ in earlier))
        )
        charts.set_range(self._map.plot.x_range, 0, max(last, 1))
        shown = history.isel(step=slice(None, None, 1 + last // 150))
        self._map.draw(shown.gradient_norm.values.T, list(history.layer.values), 0, max(last, 1))
        ratios = shown.update_ratio.values[:, weights].T
        ratios = np.where(ratios > 0, ratios, np.nan)[:: 1 + len(ratios) // 24]
        layer, step = np.meshgrid(np.linspace(0, 1, len(ratios)), shown.step, indexing="ij")
        before = np.maximum(np.arange(step.shape[1]) - 1, 0)
        columns = {
            "step0": step[:, before],
            "value0": ratios[:, before],
            "step": step,
            "value": ratios,
            "layer": layer,
        }
        charts.fill(self._ratios, **{key: x.ravel() for key, x in columns.items()})


class SignedHistory(History):
    """For a loss that is not always positive."""

    _log = ""


def thinned(series: xr.DataArray, most: int = 400) -> dict[str, np.ndarray]:
    """At most so many of the finite points, with the last. An odd stride shows a zigzag."""
    steps = np.flatnonzero(abs(series.values) < 1e12)
    steps = np.union1d(steps[:: len(steps) // most | 1], steps[-1:])
    return {"step": steps, "value": series.values[steps]}


class Rates(Plots):
    def __init__(self) -> None:
        self._ends = charts.source("final losses", "rate loss")
        self._failed = charts.source(DECORATION, "rate loss")
        self.view = plot = charts.chart(
            "Loss after 100 steps. Click to take a rate", "learning rate", "", log="x", height=430
        )
        plot.line("rate", "loss", color=BLUE, width=2, source=self._ends)
        plot.scatter("rate", "loss", color=BLUE, size=6, source=self._ends)
        failed = plot.scatter(
            "rate", "loss", marker="x", color=RED, size=9, line_width=2, source=self._failed
        )
        styles = {"lowest": ORANGE, "best": GREEN, "highest": RED, "2/β": GREY, "yours": SERIES[3]}
        self._marks = {name: charts.source(DECORATION, "rate loss") for name in styles}
        lines = {
            name: plot.line(
                "rate", "loss", color=colour, width=2, source=self._marks[name],
                line_dash={"yours": "solid", "2/β": "dotted"}.get(name, "dashed"),
            )
            for name, colour in styles.items()
        }  # fmt: skip
        charts.add_legend(plot, lines | {"diverged": failed})
        plot.legend.ncols = 3
        charts.add_tap(plot, "rate")

    def draw(self, bounds: Bounds, rate: float) -> None:
        runs = bounds.runs
        ends, first = runs.final_loss.where(~runs.diverged).values, float(runs.loss[0, 0])
        low, high = np.nanmin([*ends, first]), np.nanmax([*ends, first])
        high += 0.06 * (high - low)
        charts.fill(self._ends, rate=runs.rate, loss=ends)
        charts.fill(self._failed, rate=runs.rate, loss=np.where(runs.diverged, high, np.nan))
        rates = bounds.lowest, bounds.best, bounds.highest, bounds.theory, rate
        for source, x in zip(self._marks.values(), rates, strict=True):
            charts.fill(source, rate=[x, x], loss=[low, high])


class RateMap(Plots):
    def __init__(self) -> None:
        self._map = _Map("rate map", "", "learning rate", "", 430, x_range=charts.fixed())
        self.view = plot = self._map.plot
        plot.xaxis.update(
            ticker=BasicTicker(min_interval=1), formatter=CustomJSTickFormatter(code=POWER)
        )
        charts.add_tap(plot, "power")

    def draw(self, ends: xr.DataArray) -> None:
        low, high = np.log10(ends.rate.values[[0, -1]]) + np.array([-0.25, 0.25])
        name, values = str(ends.dims[0]), ends.values
        is_positive = not (values <= 0).any()
        what = "Loss" if is_positive else "Loss above the least"
        self.view.title.text = f"{what} after 100 steps (grey: diverged)"
        self.view.yaxis.axis_label = name
        if not is_positive:
            values = values - np.nanmin(values) + 1e-3 * (np.nanmax(values) - np.nanmin(values))
        self._map.draw(values, [f"{x:g}" for x in ends[name].values], low, high - low)
        charts.set_range(self.view.x_range, low, high)


class Plane(Plots):
    def __init__(self) -> None:
        self._surface = SurfacePlot("The loss on the plane of the path", 430, arrows=10)
        self._path = charts.source("path", "x y")
        self.view = plot = self._surface.plot
        plot.line("x", "y", color=BLUE, width=3, source=self._path)
        plot.scatter("x", "y", color=BLUE, size=6, source=self._path)
        charts.add_legend(
            plot, {"the end": plot.scatter([0], [0], size=13, color=ORANGE, line_color="white")}
        )

    def draw(self, surface: xr.Dataset) -> None:
        self._unsent = [self._surface.draw(surface, LABELS)]
        charts.fill(self._path, x=surface.path[:, 0], y=surface.path[:, 1])


class Sharpness(Plots):
    _layout = "pairs"

    def __init__(self) -> None:
        self._sources = {x: charts.source(x, "step value") for x in ("sharpness", "loss")}
        self._edge = charts.source(DECORATION, "step value")
        self._top = top = charts.chart("The Hessian's top eigenvalue", "step", "", height=410)
        top.y_range.start = 0
        top.scatter("step", "value", color=BLUE, size=5, source=self._sources["sharpness"])
        lines = {
            "sharpness": top.line(
                "step", "value", color=BLUE, width=2, source=self._sources["sharpness"]
            ),
            "edge": top.line(
                "step", "value", color=RED, width=2, line_dash="dashed", source=self._edge
            ),
        }
        charts.add_legend(top, lines)
        loss = charts.chart("Loss", "step", "", height=410, x_range=top.x_range)
        loss.line("step", "value", color=BLUE, width=1.5, source=self._sources["loss"])
        self.view = top, loss

    def draw(self, history: xr.Dataset, label: str, edge: float) -> None:
        for name, source in self._sources.items():
            charts.fill(source, **thinned(history[name], 1000))
        charts.fill(self._edge, step=[0, max(int(history.step[-1]), 1)], value=[edge, edge])
        self._top.legend[0].items[1].update(label=value(label), visible=bool(label))


def _short(name: str) -> str:
    return name if len(name) <= 18 else f"…{name[-17:]}"
