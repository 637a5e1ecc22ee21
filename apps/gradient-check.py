"""For ``panel serve apps/*.py``."""

from workbench.dashboards import GradientCheck
from workbench.dashboards.site import page

page(GradientCheck).servable()
