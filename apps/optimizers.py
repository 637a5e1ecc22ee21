"""For ``panel serve apps/*.py``."""

from workbench.dashboards import Optimizers
from workbench.dashboards.site import page

page(Optimizers).servable()
