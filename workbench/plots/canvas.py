"""The look that all figures share. It is set on the axes, never in matplotlib's global settings."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes


def canvas(ax: Axes | None, x: str, y: str, *, grid: bool = True) -> Axes:
    """The given axes or new ones, labelled."""
    if ax is None:
        ax = plt.subplots(figsize=(6, 3.8), layout="constrained")[1]
    ax.set(xlabel=x, ylabel=y, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    if grid:
        ax.grid(alpha=0.25)
    return ax
