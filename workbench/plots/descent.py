"""Figures of loss surfaces and of the paths down them."""

from collections.abc import Mapping
from itertools import cycle

import xarray as xr
from matplotlib.axes import Axes

from workbench.plots.canvas import canvas
from workbench.plots.geometry import downhill, shading
from workbench.plots.palette import GREY, SERIES


def descent_paths(
    surface: xr.Dataset, paths: Mapping[str, xr.Dataset] | None = None, *, ax: Axes | None = None
) -> Axes:
    """A `loss_surface` with arrows pointing downhill, and named results of `descend` on it."""
    ax = canvas(ax, "w₁", "w₂", grid=False)
    height = shading(surface)
    ax.contourf(surface.x, surface.y, height, levels=12, cmap="Greys", alpha=0.25)
    ax.contour(surface.x, surface.y, height, levels=12, colors=GREY, linewidths=0.5)
    ax.quiver(*downhill(surface), color=GREY, angles="xy", scale_units="xy", scale=1, width=0.003)
    ax.set(xlim=surface.x.values[[0, -1]], ylim=surface.y.values[[0, -1]], aspect="equal")
    for (name, path), color in zip((paths or {}).items(), cycle(SERIES), strict=False):
        ax.plot(*path.params.values.T, ".-", color=color, markersize=4, label=_label(name, path))
    if paths:
        ax.legend(loc="upper right")
    return ax


def loss_curves(paths: Mapping[str, xr.Dataset], *, ax: Axes | None = None) -> Axes:
    """The loss by step of named results of `descend`, on a log scale if it is always positive."""
    ax = canvas(ax, "step", "loss")
    for (name, path), color in zip(paths.items(), cycle(SERIES), strict=False):
        ax.plot(path.step, path.loss, color=color, label=_label(name, path))
    if all(path.loss.min() >= 0 and path.loss.max() > 0 for path in paths.values()):
        ax.set_yscale("log")
    ax.legend(frameon=False)
    return ax


def _label(name: str, path: xr.Dataset) -> str:
    return f"{name} (diverged)" if path.diverged else name
