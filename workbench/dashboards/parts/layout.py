"""Containers whose contents come and go."""

from typing import Any

import panel as pn
from panel.models.esm import ReactComponent

CARRIER = "setting-preset"  # The first control of every dashboard.


class Shelf(pn.Column):
    """A full-width column that is light in a notebook.

    There every control that holds its script as text brings its own 1.4 MB copy, though the browser
    runs only the first. Those that are added later also come back over Jupyter's socket, which closes
    at 10 MB. So the copies are emptied. A script that is a model is one for all controls, and must stay.
    """

    def __init__(self, *objects: Any, **options: Any) -> None:
        super().__init__(*objects, **{"sizing_mode": "stretch_width"} | options)

    def _get_objects(self, *args: Any, **kwargs: Any) -> Any:
        models, kept = super()._get_objects(*args, **kwargs)
        for model in models:
            for control in () if model in kept else model.select({"type": ReactComponent}):
                copied = isinstance(control.esm, str) and control.bundle not in (None, "url")
                if copied and CARRIER not in control.css_classes:
                    control.esm = ""
        return models, kept

    def bring_forward(self, view: Any) -> None:
        """Show one tab and hide the rest. A plot that is taken out and put back keeps its old ranges."""
        if view not in self.objects:
            self.append(view)
        for each in self:
            each.visible = each is view
