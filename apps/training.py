"""For ``panel serve apps/*.py``."""

from workbench.dashboards import Training
from workbench.dashboards.site import page

page(Training).servable()
