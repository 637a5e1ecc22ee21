"""The nine plots of a column and its transform."""

from typing import Any

import numpy as np
from bokeh.models import BoxAnnotation

from workbench.dashboards.boxcox.column import LAMBDAS, Column, Shape
from workbench.dashboards.parts import charts, precision
from workbench.dashboards.parts.drawing import DECORATION, Plots
from workbench.dashboards.parts.settings import Values
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE
from workbench.studies.rounding import box_cox_digits


class Transformed(Plots):
    def __init__(self) -> None:
        self._likelihood = charts.source("likelihood", "lambda1 value")
        self._tangent = charts.source("tangent", "lambda1 value")
        self._point = charts.source("point", "lambda1 value")
        self._curves = charts.source("curves", "x value by_data by_lambda")
        self._bars = {
            when: charts.source(when, "left right density") for when in ("before", "after")
        }
        self._bells = {when: charts.source(f"{when} normal", "x density") for when in self._bars}

        self._peak = peak = charts.chart(
            "Likelihood of each λ₁",
            "λ₁",
            "log-likelihood, from its peak",
            height=265,
            x_range=charts.fixed(LAMBDAS[0], LAMBDAS[-1]),
            y_range=charts.fixed(),
        )
        self._interval = BoxAnnotation(
            left=0, right=0, fill_color=GREEN, fill_alpha=0.3, line_color=GREEN
        )
        peak.add_layout(self._interval)
        peak.line("lambda1", "value", color=BLUE, width=3, source=self._likelihood)
        tangent = peak.line("lambda1", "value", color=ORANGE, width=2, source=self._tangent)
        peak.scatter(
            "lambda1", "value", size=12, color=ORANGE, line_color="white", source=self._point
        )
        swatch = peak.quad(
            [0], [0], [0], [0], name=DECORATION, line_width=0, color=GREEN, alpha=0.3
        )
        charts.add_legend(peak, {"95% interval": swatch, "your λ₁": tangent})

        self._histograms = {}
        for when, colour in (("before", GREY), ("after", BLUE)):
            self._histograms[when] = plot = charts.chart("", "", "density", height=265)
            plot.y_range.start = 0
            plot.xaxis.ticker.desired_num_ticks = 4
            bars = plot.quad(
                "left", "right", "density", 0, color=colour, alpha=0.7, source=self._bars[when]
            )
            bell = plot.line("x", "density", color=GREEN, width=2, source=self._bells[when])
            charts.add_legend(plot, {"data": bars, "best normal": bell})

        curves = []
        for column, title, label in (
            ("value", "The transform", "y"),
            ("by_data", "Derivative in x", "∂y/∂x"),
            ("by_lambda", "Derivative in λ₁", "∂y/∂λ₁"),
        ):
            curves.append(plot := charts.chart(title, "x", label, height=215))
            plot.xaxis.ticker.desired_num_ticks = 4
            plot.line("x", column, color=BLUE, width=3, source=self._curves)
        self._lost = precision.DigitsPlot("λ₁ near 0, at the median x", 215)
        self._quantiles = charts.source("quantiles", "normal before after")
        straightness = []
        for when, colour in (("before", GREY), ("after", BLUE)):
            plot = charts.chart(f"Q-Q plot {when}", "normal quantile", "standard score", height=215)
            plot.line("normal", "normal", color=GREEN, width=2, source=self._quantiles)
            plot.scatter("normal", when, color=colour, size=5, source=self._quantiles)
            straightness.append(plot)
        self.view = peak, *self._histograms.values(), self._lost.plot, *straightness, *curves

    def draw(
        self, v: Values, column: Column, after: Shape, tangent: Any, curves: dict[str, Any]
    ) -> None:
        at, drop, (value, slope) = v.lambda1, column.likelihood - column.peak, tangent
        here, reach = value - column.peak, np.array([-0.6, 0.6])
        charts.fill(self._likelihood, lambda1=LAMBDAS, value=drop)
        charts.fill(self._tangent, lambda1=at + reach, value=here + slope * reach)
        charts.fill(self._point, lambda1=at, value=here)
        lowest = min(np.median(drop) * 1.5, here * 1.15, -3)
        charts.set_range(self._peak.y_range, lowest, max(-0.12 * lowest, 0))
        left, right = np.clip(column.fit.interval, LAMBDAS[0] - 1, LAMBDAS[-1] + 1).tolist()
        self._interval.update(left=left, right=right)

        for when, name, shape in (("before", "x", column.shape), ("after", "y", after)):
            plot, edges = self._histograms[when], shape.edges
            plot.xaxis.axis_label = f"{name} − {shape.origin:.6g}" if shape.origin else name
            plot.title.text = f"{when.capitalize()}: skewness {shape.skewness:.2f}"
            charts.fill(self._bars[when], left=edges[:-1], right=edges[1:], density=shape.density)
            charts.fill(self._bells[when], x=shape.bell[0], density=shape.bell[1])
        charts.fill(self._curves, **curves)
        self._lost.draw(box_cox_digits(float(column.typical[2]), v.dtype, v.lambda2))
        scores = {"before": column.shape.quantiles, "after": after.quantiles}
        charts.fill(self._quantiles, normal=column.shape.normal, **scores)
