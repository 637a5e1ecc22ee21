"""For ``panel serve apps/*.py``."""

from workbench.dashboards import BoxCox
from workbench.dashboards.site import page

page(BoxCox).servable()
