"""For ``panel serve apps/*.py``."""

from workbench.dashboards import Precision
from workbench.dashboards.site import page

page(Precision).servable()
