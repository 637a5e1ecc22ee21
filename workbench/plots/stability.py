"""The figure of a stability map."""

import xarray as xr
from matplotlib.axes import Axes

from workbench.plots.canvas import canvas
from workbench.plots.palette import GREY, RED


def stability_regions(measured: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """How fast each run of a `stability_map` converged, with the diverged ones grey."""
    ax = canvas(ax, "learning rate", "momentum", grid=False)
    speed = measured.contraction.where(~measured.diverged).clip(max=1)
    mesh = ax.pcolormesh(measured.rate, measured.momentum, speed, cmap="viridis_r")
    ax.set_facecolor(f"{GREY}66")
    ax.figure.colorbar(mesh, ax=ax, label="distance kept at each step")
    ax.plot(measured.limit, measured.momentum, color=RED, label="theory: 2(1 + m)/β")
    ax.set_title("Grey: diverged")
    ax.legend(loc="lower right")
    return ax
