"""The list of the workbench's pages, and a page in the site's shell."""

from collections.abc import Sequence
from typing import Any

import jinja2
import panel as pn

from workbench.dashboards import (
    BoxCox,
    CrossEntropy,
    GradientCheck,
    Optimizers,
    Precision,
    Privacy,
    Tracing,
    Training,
)
from workbench.dashboards.parts import hosts, scripts
from workbench.dashboards.parts.dashboard import Dashboard

DASHBOARDS: list[type[Dashboard]] = [
    Privacy,
    BoxCox,
    Optimizers,
    Training,
    CrossEntropy,
    Precision,
    GradientCheck,
    Tracing,
]
SHELL = jinja2.Template(scripts.own("shell.html"))


def page(kind: type[Dashboard], menu: Sequence[type[Dashboard]] = DASHBOARDS) -> Any:
    """One visitor's own dashboard, which follows the browser's address."""
    document: Any = pn.state.curdoc
    document.template = SHELL
    document.template_variables.update(menu=menu, current=kind)
    # The page has its own way back after a drop, which also outlives the server.
    document.config.update(reconnect_session=False, notify_connection_status=False)
    return hosts.Component(kind(), is_page=True)
