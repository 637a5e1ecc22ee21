"""For ``panel serve apps/*.py``."""

from workbench.dashboards import CrossEntropy
from workbench.dashboards.site import page

page(CrossEntropy).servable()
