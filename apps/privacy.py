"""For ``panel serve apps/*.py``."""

from workbench.dashboards import Privacy
from workbench.dashboards.site import page

page(Privacy).servable()
