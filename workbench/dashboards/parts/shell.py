"""The page around a served dashboard: the header, the sidebar, and the address bar as its state."""

from collections.abc import Sequence
from html import escape
from typing import Any
from urllib.parse import urlencode

import panel as pn
import panel_material_ui as mui
import param
from bokeh.models import Div

from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.settings import OWN
from workbench.plots.palette import BLUE

NAME = "Gradient Workbench"
INK = "#17324d"
THEME = {
    "light": {"palette": {"primary": {"main": BLUE}}},
    "dark": {"palette": {"primary": {"main": BLUE}}},
}
NAVIGATION = """
nav { display: flex; gap: 4px; justify-content: flex-end; overflow-x: auto; }
a { color: #fff; text-decoration: none; padding: 6px 12px; border-radius: 6px; white-space: nowrap;
    font: 14px Roboto, Helvetica, Arial, sans-serif; }
@media (max-width: 1000px) { a { padding: 6px; font-size: 13px; } }
a:hover, a:focus, a[aria-current] { background: #ffffff2e; color: #fff; }
"""


def page(main: Any, menu: Sequence[type[Dashboard]], current: Dashboard | None = None) -> mui.Page:
    """The shell, with a link to each dashboard in ``menu``."""
    pn.extension("mathjax", *(current._extensions if current else ()))
    links = "".join(
        f'<a href="{kind._route}"{" aria-current=page" if isinstance(current, kind) else ""}>'
        f"{escape(kind._title)}</a>"
        for kind in menu
    )
    navigation = pn.pane.HTML(
        f"<nav>{links}</nav>", stylesheets=[NAVIGATION], sizing_mode="stretch_width", align="center"
    )
    shell = mui.Page(
        title=NAME,
        meta_title=f"{current._title} · {NAME}" if current else NAME,
        header=[navigation],
        sidebar=[current._controls] if current else [],
        sidebar_width=260,
        main=[pn.Column(main, margin=(6, 20, 20, 20), sizing_mode="stretch_width")],
        theme_config=THEME,
        busy_indicator=None,
        sx={"& .MuiAppBar-root": {"background": INK, "boxShadow": "none"}},
    )
    # Page.busy follows a flag of the whole process, so each visitor's every move would reach all.
    with param.parameterized.edit_constant(shell), pn.util.edit_readonly(shell):
        shell.busy = False
    return shell


def dashboard_page(kind: type[Dashboard], menu: Sequence[type[Dashboard]]) -> mui.Page:
    """One visitor's own dashboard, opened at the link's settings, and keeping the link up to date."""
    dashboard = kind()
    styles = {"overflow-x": "auto", "max-width": "100%"}
    dashboard._formula_place.append(Div(text=f"$${kind._formula}$$", styles=styles))
    query = pn.state.session_args
    dashboard._open_link({name: query[name][-1].decode(errors="replace") for name in query})
    if (location := pn.state.location) is not None:

        def update_link(*_: Any) -> None:
            location.search = "?" + urlencode(dict.fromkeys(kind._names(), OWN) | dashboard._link())

        dashboard.param.watch(update_link, kind._names())
    return page(dashboard._main, menu, dashboard)
