"""For ``panel serve apps/*.py``."""

from workbench.dashboards import Tracing
from workbench.dashboards.site import page

page(Tracing).servable()
