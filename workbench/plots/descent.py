"""Figures of loss surfaces and of the paths down them."""

from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from workbench.plots.canvas import canvas
from workbench.plots.geometry import downhill, outline, shading, under_path
from workbench.plots.palette import GREEN, GREY, SERIES


def descent_paths(
    surface: xr.Dataset,
    paths: Mapping[str, xr.Dataset] | None = None,
    *,
    projection: Callable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A `loss_surface` or `loss_slice` with arrows pointing downhill, and named results of `descend`.

    The set that ``projection`` projects onto is shaded.
    """
    ax = canvas(ax, "w₁", "w₂", grid=False)
    height = shading(surface)
    ax.contourf(surface.x, surface.y, height, levels=12, cmap="Greys", alpha=0.25)
    ax.contour(surface.x, surface.y, height, levels=12, colors=GREY, linewidths=0.5)
    ax.quiver(*downhill(surface), color=GREY, angles="xy", scale_units="xy", scale=1, width=0.003)
    ax.set(xlim=surface.x.values[[0, -1]], ylim=surface.y.values[[0, -1]], aspect="equal")
    if projection:
        ax.fill(*outline(projection), facecolor=f"{GREEN}22", edgecolor=GREEN, linewidth=1.5)
    if "path" in surface:
        ax.plot(*surface.path.values.T, "o-", color=SERIES[0], markevery=[-1])
    for (name, path), color in zip((paths or {}).items(), cycle(SERIES), strict=False):
        ax.plot(*path.params.values.T, ".-", color=color, markersize=4, label=_label(name, path))
    if paths:
        ax.legend(loc="upper right")
    return ax


def surface_relief(
    surface: xr.Dataset, paths: Mapping[str, xr.Dataset] | None = None, *, ax: Any = None
) -> Axes:
    """The same in 3-D, with heights on a log scale. ``ax`` must have ``projection="3d"``."""
    ax = ax or plt.figure(figsize=(6, 4.4), layout="constrained").add_subplot(projection="3d")
    ax.plot_surface(
        *np.meshgrid(surface.x, surface.y),
        shading(surface),
        cmap="Greys",
        vmin=-0.4,
        vmax=1.3,
        alpha=0.5,
    )
    for (name, path), color in zip((paths or {}).items(), cycle(SERIES), strict=False):
        heights = shading(surface, path.loss.values)
        ax.plot(
            *path.params.values.T,
            heights,
            color=color,
            label=_label(name, path),
            zorder=9,
            axlim_clip=True,
        )
    limits = {"xlim": surface.x.values[[0, -1]], "ylim": surface.y.values[[0, -1]], "zlim": (0, 1)}
    ax.set(xlabel="w₁", ylabel="w₂", zticks=[], **limits)
    ax.locator_params(nbins=4)
    if "path" in surface:
        ax.plot(
            *surface.path.values.T,
            shading(surface, under_path(surface)),
            "o-",
            color=SERIES[0],
            markevery=[-1],
            zorder=9,
        )
    if paths:
        ax.legend(frameon=False, loc="upper left")
    return ax


def loss_curves(paths: Mapping[str, Any], *, ax: Axes | None = None) -> Axes:
    """The loss by step of named results of `descend` or `train`, on a log scale if it is positive."""
    ax = canvas(ax, "step", "loss")
    paths = {
        name: x if isinstance(x, xr.Dataset) else x.history.assign(diverged=x.diverged)
        for name, x in paths.items()
    }
    for (name, path), color in zip(paths.items(), cycle(SERIES), strict=False):
        # A run on its way to overflow would leave the others no room.
        lost = path.diverged & (abs(path.loss) > 1e24 * (1 + abs(path.loss[0])))
        ax.plot(path.step, path.loss.where(~lost), color=color, label=_label(name, path))
    if all(path.loss.min() >= 0 and path.loss.max() > 0 for path in paths.values()):
        ax.set_yscale("log")
    ax.legend(frameon=False)
    return ax


def _label(name: str, path: xr.Dataset) -> str:
    return f"{name} (diverged)" if path.diverged else name
