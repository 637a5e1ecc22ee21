"""From whatever a teacher's function returns to a `Result`."""

import base64
import io
import numbers
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from html import escape
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from bokeh.models import UIElement
from matplotlib._pylab_helpers import Gcf
from matplotlib.artist import Artist
from matplotlib.category import StrCategoryFormatter
from matplotlib.figure import Figure

from workbench.checks.exercises import Mark
from workbench.checks.report import Report
from workbench.dashboards.parts import text
from workbench.dashboards.parts.drawing import Drawing, Series
from workbench.dashboards.parts.results import Result
from workbench.data.tables.writing import as_csv

MOST_ROWS = 200  # On the page. The download has them all.
_RENDERING = threading.Lock()
_FIGURES = ContextVar("figures", default=Gcf.figs)


class _OwnFigures:
    """pyplot has one current figure for all threads, so two visitors' ``plt.plot`` would meet in it.

    While a page is computed, it sees only the figures that it opens. They are forgotten afterwards.
    """

    def __get__(self, *_: Any) -> Any:
        return _FIGURES.get()


Gcf.figs = _OwnFigures()  # type: ignore[assignment]


@dataclass(frozen=True)
class _Pictures:
    markup: str
    series: list[Series]


def result_of(compute: Callable[[], Any]) -> Result:
    token = _FIGURES.set(opened := type(Gcf.figs)())
    try:
        if isinstance(returned := compute(), Result):
            return returned
    finally:
        _FIGURES.reset(token)
    items = list({id(item): item for item in _flat(returned)}.values())
    if not any(isinstance(item, Figure) for item in items):
        items[:0] = [manager.canvas.figure for manager in opened.values()]
    if not items:
        raise ValueError(
            "The page's function returned nothing. End it with return and what to show."
        )
    body: list[Any] = []
    for kind, group in groupby(items, _kind):
        alike = list(group)
        if kind is Figure:
            body.append(_pictures(alike))
        else:
            body += [Drawing.of_figures(alike, "own")] if kind is UIElement else alike
    tables = {f"table-{k}.csv": x for k, x in enumerate(_all(pd.DataFrame, items), start=1)}
    names = {id(table): name for name, table in tables.items()}
    return Result(
        body=[_markup(item, names.get(id(item), "")) for item in body],
        files={name: lambda x=x: as_csv(x) for name, x in tables.items()},
    )


def _all(kind: type, items: list[Any]) -> list[Any]:
    return [item for item in items if isinstance(item, kind)]


def _kind(item: Any) -> type | None:
    return next((kind for kind in (Figure, UIElement) if isinstance(item, kind)), None)


def _flat(item: Any) -> Iterator[Any]:
    if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
        for part in item:
            yield from _flat(part)
    elif isinstance(item, dict):
        yield from _flat(pd.Series(item, name="value").rename_axis("name"))
    elif isinstance(item, pd.DataFrame | pd.Series):
        is_counted = item.index.equals(pd.RangeIndex(len(item))) and item.index.name is None
        table = pd.DataFrame(item).reset_index(drop=is_counted, allow_duplicates=True)
        names = (x if isinstance(x, tuple) else [x] for x in table.columns)
        yield table.set_axis([" ".join(map(str, x)).strip() for x in names], axis=1)
    elif item is not None:
        yield item.get_figure(root=True) if isinstance(item, Artist) else item


def _markup(item: Any, filename: str) -> Any:
    if isinstance(item, Drawing | _Pictures):
        return item
    if isinstance(item, str | numbers.Number | np.ndarray | np.generic):
        return text.paragraph(str(item), "said")
    if isinstance(item, Report):
        return f"<p>{text.verdict_line(item.verdict, item.diagnosis)}</p>{item._table()}"
    if isinstance(item, Mark):
        badge = f'<p><span class="verdict {item.verdict}">{item.verdict}</span></p>'
        return badge + text.paragraph(item.diagnosis, "said")
    if isinstance(item, pd.DataFrame):
        shown = item.iloc[:MOST_ROWS, :100]
        size = f"It has {len(item):,} rows and {item.shape[1]:,} columns."
        rest = text.paragraph("" if shown.shape == item.shape else size, "quiet")
        rows = text.table(map(str, shown.columns), text.cells(shown, missing="NaN"))
        return f'<div class="tall">{rows}</div>{rest}{text.row(text.download("Table as CSV", filename))}'
    raise ValueError(
        f"A page cannot show the type {type(item).__name__}. Return text, matplotlib axes or figures, Bokeh "
        "figures, a DataFrame, a gradient report or an exercise's mark, or a tuple of them."
    )


def _pictures(figures: list[Figure]) -> _Pictures:
    images, series, count = [], list[Series](), 0
    for figure in figures:
        with _RENDERING:
            figure.savefig(png := io.BytesIO(), format="png", dpi=130, bbox_inches="tight")
        titles = ", ".join(filter(None, (ax.get_title() or ax.get_ylabel() for ax in figure.axes)))
        data = base64.b64encode(png.getvalue()).decode()
        images.append(
            f'<img alt="{escape(titles or "A plot")}" src="data:image/png;base64,{data}">'
        )
        for ax in (ax for ax in figure.axes if ax.get_label() != "<colorbar>"):
            count += 1
            title = ax.get_title() or ax.get_ylabel()
            title = f"{title} {count}".strip() if title in ("", *(x[0] for x in series)) else title
            for k, (artist, columns) in enumerate(_plotted(ax), start=1):
                name = str(k) if (label := artist.get_label() or "_").startswith("_") else label
                series.append((title, name, columns | _categories(ax, columns)))
    return _Pictures(f'<div class="pictures">{"".join(images)}</div>', series)


def _plotted(ax: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The numbers of lines, bars, points and images."""
    for line in ax.lines:
        data = line.get_data_3d() if hasattr(line, "get_data_3d") else line.get_data()
        yield line, dict(zip("xyz", map(np.ravel, data), strict=False))
    for bars in ax.containers:
        if boxes := [bar.get_bbox().bounds for bar in bars if hasattr(bar, "get_bbox")]:
            yield bars, dict(zip(("x", "y", "width", "height"), np.transpose(boxes), strict=True))
    for artist in (*ax.collections, *ax.images):
        if np.ndim(values := artist.get_array()) == 2:
            yield artist, {"value": [np.ma.filled(values.astype(float), np.nan)]}
        elif hasattr(artist, "get_sizes") and len(artist.get_sizes()):
            points = dict(zip("xy", np.transpose(artist.get_offsets()), strict=True))
            yield artist, points | ({} if values is None else {"value": values})


def _categories(ax: Any, columns: dict[str, Any]) -> dict[str, list[str]]:
    """Along an axis of words, a position is only a count. These are the words."""
    found = {}
    for name, extent, axis in (("x", "width", ax.xaxis), ("y", "height", ax.yaxis)):
        if name in columns and isinstance(
            words := axis.get_major_formatter(), StrCategoryFormatter
        ):
            places = np.asarray(axis.convert_units(columns[name])) + columns.get(extent, 0) / 2
            found[f"{name} label"] = words.format_ticks(np.nan_to_num(places, nan=-1))
    return found
