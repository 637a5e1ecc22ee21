"""The other tabs: the surface in 3-D, the stability map, and slices of a network's loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from bokeh.models import ColorBar, LinearColorMapper
from bokeh.palettes import Viridis256

from workbench.dashboards.descent.racing import COLOURS, Run
from workbench.dashboards.parts import charts
from workbench.dashboards.parts.drawing import Plots
from workbench.dashboards.parts.relief import Path, relief
from workbench.dashboards.parts.surface import SurfacePlot
from workbench.plots.palette import BLUE, GREY, ORANGE, RED
from workbench.studies.landscapes import Landscape


def raised(land: Landscape, runs: Sequence[Run]) -> str:
    paths = [Path(x.label, x.points, x.losses, COLOURS[x.racer], 2 if x.faint else 6) for x in runs]
    return relief(
        land.surface.isel(x=slice(None, None, 3), y=slice(None, None, 3)),
        land.problem.labels,
        paths,
    )


class Stability(Plots):
    def __init__(self) -> None:
        self._cells = charts.source("stability", "rate momentum contraction")
        self._here = charts.source("setting", "rate momentum")
        plot = charts.chart(
            "Distance to the minimum kept at each step (grey: diverged). Click to choose",
            "learning rate × β",
            "momentum m",
            height=470,
            x_range=charts.fixed(0, 4),
            y_range=charts.fixed(-0.025, 0.975),
        )
        mapper = LinearColorMapper(Viridis256[::-1], high=1, nan_color=f"{GREY}55")
        colour = {"field": "contraction", "transform": mapper}
        cells = plot.rect(
            "rate",
            "momentum",
            0.05,
            0.05,
            color=colour,
            line_width=0,
            dilate=True,
            source=self._cells,
        )
        theory = plot.line([1.95, 3.95], [-0.025, 0.975], color=RED, width=3)
        here = plot.scatter(
            "rate", "momentum", size=14, color=ORANGE, line_color="black", source=self._here
        )
        charts.add_legend(plot, {"theory: 2(1 + m)/β": theory, "your setting": here})
        charts.add_hover(plot, cells, {"kept": "@contraction{0.000}"})
        bar = ColorBar(
            color_mapper=mapper,
            width=10,
            background_fill_alpha=0,
            **charts.text_style("major_label"),
        )
        plot.add_layout(bar, "right")
        charts.add_tap(plot, "cell")
        self.view = plot

    def draw(self, measured: xr.Dataset, rate: float, momentum: float) -> None:
        rates, momenta = np.meshgrid(measured.rate * measured.beta, measured.momentum)
        kept = measured.contraction.where(~measured.diverged).values
        charts.fill(
            self._cells, rate=rates.ravel(), momentum=momenta.ravel(), contraction=kept.ravel()
        )
        charts.fill(self._here, rate=rate, momentum=momentum)


class Slices(Plots):
    _layout = "pairs"

    def __init__(self) -> None:
        titles = "The plane of the training path", "A random plane through its end"
        self._surfaces = [SurfacePlot(title, 450, arrows=10) for title in titles]
        self._path = charts.source("shadow", "x y")
        self._surfaces[0].plot.line("x", "y", color=BLUE, width=3, source=self._path)
        for surface in self._surfaces:
            surface.plot.scatter([0], [0], size=13, color=ORANGE, line_color="white")
        self.view = [surface.plot for surface in self._surfaces]

    def draw(self, cuts: Sequence[Any]) -> None:
        planes = zip(self._surfaces, cuts, ("component", "direction"), strict=True)
        self._unsent = [x.draw(cut, (f"first {kind}", f"second {kind}")) for x, cut, kind in planes]
        charts.fill(self._path, x=cuts[0].path[:, 0], y=cuts[0].path[:, 1])
