"""Make a dashboard work as a cell's output, with no set-up cell and no internet."""

import panel as pn
from IPython import get_ipython


def prepare_notebook() -> None:
    """Send Panel's scripts along with this cell. By default they would come from the web."""
    if hasattr(get_ipython(), "kernel"):
        pn.extension("mathjax", inline=True)
