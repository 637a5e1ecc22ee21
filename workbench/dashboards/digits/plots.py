"""Digits against the input, before and after a repair, and each step's sizes against its dtype's limits."""

import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np
import xarray as xr
from bokeh.models import CustomJSTickFormatter, FixedTicker, Label, Span

from workbench.checks.precision.report import PrecisionReport
from workbench.dashboards.parts import charts
from workbench.dashboards.parts.drawing import Plots
from workbench.plots.palette import BLUE, GREY, RED, SERIES
from workbench.studies.rounding import DTYPES, is_wide

HEIGHT, MOST_LABELS = 270, 16
# Bokeh cannot change an axis's scale, nor hold 1e300. So a logarithmic one is drawn as exponents.
_POWERS = """
    if (!Number.isInteger(tick)) return ""
    return sign + (tick == 0 ? "1" : `1e${way * tick}`.replace("-", "−"))
"""


class Digits(Plots):
    def __init__(self) -> None:
        self._curves = []
        for name in ("as written", "repaired"):
            plot = charts.chart(
                "",
                "x",
                "correct digits",
                height=HEIGHT,
                x_range=charts.fixed(),
                y_range=charts.fixed(-0.5, 16.8),
            )
            source = charts.source(name, " ".join(["x", "place", *DTYPES]))
            lines = {
                dtype.replace("loat", ""): plot.line(
                    "place", dtype, color=colour, width=2, source=source
                )
                for dtype, colour in zip(DTYPES, SERIES, strict=False)
            }
            charts.add_legend(plot, lines)
            charts.add_tap(plot, "pick")
            plot.xaxis.formatter = CustomJSTickFormatter(code=charts.SHORT_NUMBER)
            plot.add_layout(
                here := Span(location=0, dimension="height", line_color=GREY, line_dash="dashed")
            )
            self._curves.append((plot, source, here))

        self._sizes = sizes = charts.chart("", "", "size", height=HEIGHT, y_range=charts.fixed())
        self._steps = charts.source("sizes", "step smallest largest")
        self._outside = charts.source("decoration", "step size")
        sizes.segment(
            "step",
            "smallest",
            "step",
            "largest",
            color=BLUE,
            width=7,
            line_cap="round",
            source=self._steps,
        )
        sizes.scatter("step", "smallest", size=7, color=BLUE, source=self._steps)
        sizes.scatter("step", "size", size=9, color=RED, source=self._outside)
        sizes.xaxis.update(ticker=FixedTicker(), major_label_orientation=0.9)
        sizes.yaxis.formatter = CustomJSTickFormatter(code=_POWERS, args={"sign": "", "way": 1})
        self._limits = []
        for words, dash, side in (
            ("overflow", "solid", "bottom"),
            ("fewer digits", "dashed", "bottom"),
            ("rounds to 0", "solid", "top"),
        ):
            line = Span(location=0, dimension="width", line_color=RED, line_dash=dash)
            label = Label(
                x=4, x_units="screen", y=0, text=words, text_baseline=side, **charts.text_style()
            )
            sizes.add_layout(line)
            sizes.add_layout(label)
            self._limits.append((line, label))
        self.view = *(plot for plot, _, _ in self._curves), sizes

    @staticmethod
    def placed_at(place: float, low: float, high: float) -> float:
        """The x that is drawn at this place along the axis."""
        sign = math.copysign(1, low)
        return sign * 10 ** min(sign * place, 300) if is_wide(low, high) else place

    def draw(self, report: PrecisionReport, maps: Sequence[xr.DataArray], x: float) -> None:
        name = str(maps[0].dims[1])
        grid = maps[0][name].values
        sign, is_log = math.copysign(1, grid[0]), is_wide(grid[0], grid[-1])
        with np.errstate(all="ignore"):
            *places, here = sign * np.log10(sign * np.append(grid, x)) if is_log else [*grid, x]
        titles = "As written", "With the repair" if len(maps) > 1 else "No repair to draw"
        for k, (plot, source, line) in enumerate(self._curves):
            digits = maps[k] if k < len(maps) else maps[0] * np.nan
            charts.fill(
                source, x=grid, place=places, **{dtype: digits.sel(dtype=dtype) for dtype in DTYPES}
            )
            charts.set_range(plot.x_range, places[0], places[-1])
            plot.title.text, plot.xaxis.axis_label = (
                titles[k],
                "x" if name == "x" else "scale of the first argument",
            )
            line.update(
                location=float(here) if np.isfinite(here) else 0, visible=bool(np.isfinite(here))
            )
            if is_log:
                plot.xaxis.formatter.update(
                    code=_POWERS, args={"sign": "" if sign > 0 else "−", "way": sign}
                )
        self._draw_sizes(report)

    def _draw_sizes(self, report: PrecisionReport) -> None:
        nodes = report.nodes
        info = min(map(ml_dtypes.finfo, nodes.dtype.unique()), key=lambda x: float(x.max))
        limits = np.log10(
            [float(info.max), float(info.smallest_normal), float(info.smallest_subnormal)]
        )
        room = 0.2 * (limits[0] - limits[2])
        with np.errstate(all="ignore"):
            ends = np.log10(nodes[["smallest", "largest"]].to_numpy(float))
        # An exact 0 has no size to draw. What is far outside stays in sight, at the edge.
        ends = np.where(
            ends == -np.inf, np.nan, ends.clip(limits[2] - 0.8 * room, limits[0] + 0.8 * room)
        )
        charts.fill(self._steps, step=nodes.index, smallest=ends[:, 0], largest=ends[:, 1])
        steps, sides = np.nonzero((ends > limits[0]) | (ends < limits[1]))
        charts.fill(self._outside, step=steps, size=ends[steps, sides])
        for (line, label), limit in zip(self._limits, limits.tolist(), strict=True):
            line.location = label.y = limit
        shown = nodes.op.iloc[:: -(-len(nodes) // MOST_LABELS)]
        self._sizes.xaxis.ticker.ticks = shown.index.tolist()
        self._sizes.xaxis.major_label_overrides = {k: name[:12] for k, name in shown.items()}
        self._sizes.title.text = f"Each step's sizes, in {info.dtype}"
        charts.set_range(self._sizes.y_range, limits[2] - room, limits[0] + room)
