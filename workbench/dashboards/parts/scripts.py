"""The files that a browser needs: ours, and the libraries' as they are installed here."""

from functools import cache
from pathlib import Path

import panel as pn
from bokeh.settings import settings

BOKEH, PANEL = settings.bokehjs_path() / "js", Path(pn.__file__).with_name("dist")
PLOTLY = next(PANEL.glob("bundled/plotlyplot/plotly-*.min.js"))
LIBRARIES = {
    "Bokeh": [BOKEH / f"bokeh{part}.min.js" for part in ("", "-gl", "-widgets", "-tables")],
    "Plotly": [PLOTLY],
}


@cache
def own(name: str) -> str:
    return (Path(__file__).parents[1] / "browser" / name).read_text(encoding="utf-8")


def library(name: str) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in LIBRARIES[name])
