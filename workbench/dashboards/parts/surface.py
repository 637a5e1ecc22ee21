"""A loss surface as a map: shading, contours, and arrows that point downhill."""

from typing import Any

import contourpy
import numpy as np
import xarray as xr
from bokeh.models import LinearColorMapper

from workbench.dashboards.parts import charts
from workbench.dashboards.parts.drawing import DECORATION, Series
from workbench.dashboards.parts.memory import remember
from workbench.plots.geometry import downhill, shading
from workbench.plots.palette import GREY


class SurfacePlot:
    """Add paths and marks to ``plot``; `draw` shows a result of `loss_surface` beneath them."""

    def __init__(self, title: str, height: int, arrows: int = 14) -> None:
        self._across = arrows
        self._image = charts.source(DECORATION, "shade left bottom dw dh")
        self._contours = charts.source(DECORATION, "x y")
        self._arrows = charts.source(DECORATION, "x y")
        self.plot = plot = charts.chart(
            title, "", "", height=height, x_range=charts.fixed(), y_range=charts.fixed()
        )
        plot.grid.visible = False
        # Grey of rising opacity reads as height on a light page and on a dark one.
        greys = [f"{GREY}{alpha:02x}" for alpha in range(0, 96, 8)]
        mapper = LinearColorMapper(greys, low=0, high=255)
        plot.image("shade", "left", "bottom", "dw", "dh", color_mapper=mapper, source=self._image)
        plot.line("x", "y", color=GREY, alpha=0.6, source=self._contours)
        plot.line("x", "y", color=GREY, width=1.2, source=self._arrows)

    def draw(self, surface: xr.Dataset, labels: tuple[str, str]) -> Series:
        (left, right), (bottom, top) = surface.x.values[[0, -1]], surface.y.values[[0, -1]]
        charts.set_range(self.plot.x_range, left, right)
        charts.set_range(self.plot.y_range, bottom, top)
        self.plot.xaxis.axis_label, self.plot.yaxis.axis_label = labels
        shade, contours, arrows, numbers = _ground(surface, self._across)
        corner = {"left": [left], "bottom": [bottom], "dw": [right - left], "dh": [top - bottom]}
        self._image.data = {"shade": [shade], **corner}
        charts.fill(self._contours, x=contours[0], y=contours[1])
        charts.fill(self._arrows, x=arrows.real, y=arrows.imag)
        return self.plot.title.text, "surface", numbers


@remember
def _ground(surface: xr.Dataset, across: int) -> tuple[Any, ...]:
    """Many separate strokes make one line, with NaN to lift the pen between them."""
    height, lift = shading(surface), np.full((1, 2), np.nan)
    tracer = contourpy.contour_generator(surface.x, surface.y, height, line_type="Separate")
    pieces: Any = [line for level in np.arange(1, 12) / 12 for line in tracer.lines(level)]
    contours = np.vstack([lift, *(part for line in pieces for part in (line, lift))]).T
    x, y, dx, dy = downhill(surface, across)
    arrow = np.array([0, 1, 0.7 + 0.17j, 1, 0.7 - 0.17j, np.nan])  # Turned by multiplication.
    arrows = ((x + 1j * y)[:, None] + (dx + 1j * dy)[:, None] * arrow).ravel()
    x, y = np.meshgrid(surface.x, surface.y)
    numbers = {"x": x.ravel(), "y": y.ravel(), "loss": surface.loss.values.ravel()}
    return (255 * np.nan_to_num(height).clip(0, 1)).astype(np.uint8), contours, arrows, numbers
