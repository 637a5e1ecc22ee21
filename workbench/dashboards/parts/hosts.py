"""Where a dashboard lives: in a Panel document, or in a notebook's cell. Each only carries messages.

A dashboard is one model there, whatever it holds, which is what makes it cheap to open. In a notebook it
is a Jupyter widget, since Jupyter joins those to their kernel again after a reload, and does not save them.
"""

import json
from typing import Any

import anywidget
import bokeh
import panel as pn
import param
from IPython.display import display

from workbench.dashboards.parts import scripts
from workbench.dashboards.parts.connection import Connection

# Where Panel's server has the scripts that are loaded only when they are needed.
ADDRESSES = {
    "Plotly": f"static/extensions/panel/{scripts.PLOTLY.relative_to(scripts.PANEL).as_posix()}",
    "MathJax": f"static/js/bokeh-mathjax.min.js?v={bokeh.__version__}",
}
MODULE = "\n".join(
    [
        f"const STYLE = {json.dumps(scripts.own('page.css'))}, ADDRESSES = {json.dumps(ADDRESSES)}",
        *map(scripts.own, ("plots.js", "line.js", "page.js")),
    ]
)


def is_served() -> bool:
    return bool(pn.state.curdoc and pn.state.curdoc.session_context)


class Component(pn.custom.JSComponent):
    is_page = param.Boolean(doc="Whether the browser's address is this dashboard's link.")
    _esm = MODULE

    def __init__(self, dashboard: Any, is_page: bool = False) -> None:
        super().__init__(is_page=is_page, sizing_mode="stretch_width", margin=0)
        self._connection = Connection(dashboard, self._send_msg)

    def _handle_msg(self, data: Any) -> None:
        self._connection.receive(data)


class Widget(anywidget.AnyWidget):
    _esm = MODULE

    def __init__(self, dashboard: Any) -> None:
        super().__init__()
        connection = Connection(dashboard, self.send)
        self.on_msg(lambda _, text, buffers: connection.receive(text))


def in_notebook(dashboard: Any) -> dict[str, Any]:
    """The cell's output. The note before it is for a notebook that is opened without its kernel."""
    if dashboard._formula:
        display({"text/latex": f"$${dashboard._formula}$$"}, raw=True)
    note = '<p class="workbench-asleep">If no dashboard shows below, run this cell.</p>'
    display({"text/html": note}, raw=True)
    bundle, _ = Widget(dashboard)._repr_mimebundle_()  # type: ignore[misc]
    return bundle | {"text/plain": repr(dashboard)}
