"""The plots' theme. Backgrounds are clear and text is grey, so both page themes suit them."""

from typing import Any

import numpy as np
from bokeh.events import Tap
from bokeh.models import (
    ColumnDataSource,
    CustomJS,
    CustomJSTickFormatter,
    HoverTool,
    Legend,
    NoOverlap,
    Range1d,
)
from bokeh.plotting import figure

from workbench.plots.palette import GREY

FONT = "Roboto, Helvetica, Arial, sans-serif"
SHORT_NUMBER = """
    const x = Number(tick.toPrecision(9)), size = Math.abs(x)
    if (size < 1e-9 * Math.abs(ticks.at(-1) - ticks[0]) || size == 0) return "0"
    return (size < 1e-3 || size >= 1e6 ? x.toExponential() : String(x)).replaceAll("-", "−")
"""


def chart(title: str, x: str, y: str, *, height: int = 260, log: str = "", **options: Any) -> Any:
    """An empty plot with labelled axes. ``log`` holds "x", "y" or both."""
    plot: Any = figure(
        title=title,
        x_axis_label=x,
        y_axis_label=y,
        x_axis_type="log" if "x" in log else "linear",
        y_axis_type="log" if "y" in log else "linear",
        height=height,
        sizing_mode="stretch_width",
        tools="",
        toolbar_location=None,
        background_fill_alpha=0,
        border_fill_alpha=0,
        outline_line_color=None,
        min_border_right=14,
        frame_align=False,
        **options,
    )
    plot.title.update(text_font=FONT, text_font_size="13px", text_color=GREY)
    for axis in plot.axis:
        axis.update(axis_line_color=GREY, major_tick_line_color=GREY, minor_tick_line_alpha=0)
        axis.update(axis_label_text_font_style="normal", major_tick_in=0, major_tick_out=4)
        for part in ("axis_label", "major_label"):
            axis.update(**text_style(part))
    for letter, axis in (("x", plot.xaxis), ("y", plot.yaxis)):
        if letter not in log:
            axis.formatter = CustomJSTickFormatter(code=SHORT_NUMBER)
        else:
            axis.major_label_policy = NoOverlap(min_distance=12 if letter == "x" else 2)
    plot.grid.grid_line_color, plot.grid.grid_line_alpha = GREY, 0.15
    return plot


def text_style(part: str = "") -> dict[str, str]:
    """The keywords that set a label's font, for a Bokeh property with this prefix."""
    prefix = f"{part}_text" if part else "text"
    return {f"{prefix}_font": FONT, f"{prefix}_font_size": "12px", f"{prefix}_color": GREY}


def add_legend(plot: Any, items: dict[str, Any]) -> None:
    """A one-line legend under the title, where it can cover no data."""
    legend = Legend(
        items=[(label, [renderer]) for label, renderer in items.items()],
        orientation="horizontal",
        location="left",
        padding=0,
        margin=5,
        spacing=10,
        glyph_width=16,
        glyph_height=14,
        label_height=14,
        background_fill_alpha=0,
        border_line_alpha=0,
        **text_style("label"),
    )
    plot.add_layout(legend, "above")


def add_hover(plot: Any, renderer: Any, tips: dict[str, str], **options: Any) -> None:
    """Show these fields when the pointer is over the renderer."""
    plot.add_tools(HoverTool(renderers=[renderer], tooltips=list(tips.items()), **options))


def add_tap(plot: Any, action: str) -> None:
    """A click calls the page's action with "x, y"."""
    code = f"cb_obj.origin.document.act?.({action!r}, `${{cb_obj.x}}, ${{cb_obj.y}}`)"
    plot.js_on_event(Tap, CustomJS(code=code))


def source(name: str, columns: str) -> ColumnDataSource:
    """An empty data source with these columns, which are separated by spaces."""
    return ColumnDataSource({column: [] for column in columns.split()}, name=name)


def fill(target: ColumnDataSource, **columns: Any) -> None:
    """Give a source its numbers. What float32 cannot hold is a gap."""
    with np.errstate(over="ignore"):
        data = {key: np.array(values, np.float32, ndmin=1) for key, values in columns.items()}
    for values in data.values():
        values[np.isinf(values)] = np.nan
    target.data = data


def fixed(low: float = 0.1, high: float = 1.0) -> Range1d:
    """A range that does not follow the data. `set_range` moves it."""
    return Range1d(low, high)


def set_range(target: Range1d, low: float, high: float) -> None:
    target.update(start=float(low), end=float(high))
