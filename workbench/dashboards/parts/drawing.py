"""Plots are built once for the whole process, and a drawing is what differs from them.

Building a page's few hundred Bokeh models costs far more than computing its numbers. So every visitor
draws on the same empty plots, in turn. The changes are written down for that visitor's browser, and then
undone. A drawing therefore depends on its own arguments alone, and not on the one before.
"""

import copy
import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import bokeh
import numpy as np
import pandas as pd
from bokeh.core.serialization import Serializer
from bokeh.document import Document
from bokeh.models import GlyphRenderer, Legend, Plot

DECORATION = "decoration"  # The name of what holds strokes of the pen, and no numbers.
Series: TypeAlias = tuple[str, str, dict[str, Any]]  # A plot's title, a name and columns.
_BUILDING = threading.Lock()


@dataclass(frozen=True)
class Drawing:
    empty: str  # The plots, as Bokeh's JSON.
    layout: str = ""  # A class in page.css.
    changes: dict[str, str] = field(default_factory=dict)  # By "model.attribute".
    series: Sequence[Series] = ()

    @classmethod
    def of_figures(cls, figures: Sequence[Any], layout: str = "") -> "Drawing":
        roots = Serializer(deferred=False).encode(list(figures))
        empty = json.dumps({"version": bokeh.__version__, "roots": roots}, separators=(",", ":"))
        plots = [plot for figure in figures for plot in figure.select({"type": Plot})]
        return cls(empty, layout, series=list(_series(plots)))


class Plots:
    """Bokeh plots that update in place. ``__init__`` sets ``view``, a figure or a list of them.

    ``draw`` changes them, and always finds them as they were built. A page returns ``of(…)``.

    >>> from bokeh.plotting import figure
    >>> class Curve(Plots):
    ...     def __init__(self):
    ...         self.view = figure()
    ...         self.line = self.view.line([], [])
    ...     def draw(self, y):
    ...         self.line.data_source.data = {"x": np.arange(len(y)), "y": y}
    >>> len(Curve.of([3, 1, 2]).changes)
    1
    """

    view: Any
    draw: Any
    _layout: ClassVar[str] = ""
    _unsent: Sequence[Series] = ()  # Numbers behind the plots, which only a download needs.
    _easel: ClassVar["_Easel"]

    @classmethod
    def of(cls, *args: Any, **kwargs: Any) -> Drawing:
        """The plots as ``draw`` leaves them, given these arguments."""
        with _BUILDING:
            if "_easel" not in vars(cls):
                cls._easel = _Easel(cls())
        return cls._easel.draw(*args, **kwargs)


class _Easel:
    def __init__(self, plots: Plots) -> None:
        self._plots, self._lock, self._document = plots, threading.Lock(), Document()
        if not hasattr(plots, "view"):
            raise ValueError(f"{type(plots).__name__}.__init__ must set self.view to its figure.")
        figures = plots.view if isinstance(plots.view, list | tuple) else [plots.view]
        self._empty = Drawing.of_figures(figures).empty
        for figure in figures:
            self._document.add_root(figure)
        self._figures = [plot for figure in figures for plot in figure.select({"type": Plot})]
        self._built = {
            model: _copied(model.properties_with_values(include_defaults=False))
            for model in self._document.models
        }
        self._known, self._changed = set(self._built), dict[tuple[Any, str], None]()
        self._document.on_change(lambda event: self._changed.setdefault((event.model, event.attr)))

    def draw(self, *args: Any, **kwargs: Any) -> Drawing:
        with self._lock:
            try:
                (plots := copy.copy(self._plots)).draw(*args, **kwargs)
                encode = Serializer(references=self._known, deferred=False).encode
                changes = {
                    f"{model.id}.{name}": json.dumps(encode(model.lookup(name).get_value(model)))
                    for model, name in self._changed
                    if model in self._known
                }
                series = [*_series(self._figures), *plots._unsent]
                return Drawing(self._empty, self._plots._layout, changes, series)
            finally:
                for model, name in list(self._changed):
                    if name in self._built.get(model, ()):
                        setattr(model, name, _copied(self._built[model][name]))
                    else:
                        delattr(model, name)
                self._changed.clear()


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(value) if isinstance(value, list) else copy.copy(value) if np.ndim(value) else value


def _series(plots: Sequence[Any]) -> Iterator[Series]:
    seen = set()
    for plot in plots:
        items = (
            item for legend in plot.center if isinstance(legend, Legend) for item in legend.items
        )
        labels = {r: getattr(x.label, "value", None) for x in items for r in x.renderers}
        for renderer in plot.renderers:
            source = renderer.data_source if isinstance(renderer, GlyphRenderer) else None
            if source and source not in seen and DECORATION not in (renderer.name, source.name):
                seen.add(source)
                title = getattr(plot.title, "text", "")
                name = source.name or renderer.name or labels.get(renderer) or str(len(seen))
                yield title, name, dict(source.data)


def numbers(drawings: Sequence[Any]) -> pd.DataFrame:
    """Every plotted series, one below the other. An image gives a row for each of its cells."""
    tables = []
    for title, name, columns in (each for drawing in drawings for each in drawing.series):
        images = {k: x[0] for k, x in columns.items() if len(x) == 1 and np.ndim(x[0]) == 2}
        if images:
            row, column = np.indices(next(iter(images.values())).shape).reshape(2, -1)
            columns = {"row": row, "column": column} | {k: np.ravel(x) for k, x in images.items()}
        table = pd.DataFrame({key: pd.Series(list(x)) for key, x in columns.items()})
        table = table.rename(columns={"plot": "plot_2", "series": "series_2"})
        labels = pd.DataFrame({"plot": title, "series": name}, table.index)
        tables += [labels.join(table)] if len(table) else []
    return pd.concat(tables) if tables else pd.DataFrame(columns=["plot", "series"])
