"""Shapes that figures and dashboards both draw, whichever library draws them."""

from collections.abc import Callable

import numpy as np
import xarray as xr


def shading(surface: xr.Dataset, losses: np.ndarray | None = None) -> np.ndarray:
    """Heights from 0 to 1, on a log scale that shows the valley as well as its walls.

    They are the surface's own, or those of other ``losses`` on the same scale.
    """
    loss = np.where(abs(surface.loss.values) < 1e300, surface.loss.values, np.nan)
    low, high = np.nanmin(loss), np.nanmax(loss)
    above = np.clip((loss if losses is None else losses) - low, 0, 1e6 * float(high - low or 1))
    return np.log1p(500 * (above / (high - low or 1))) / np.log1p(500)


def under_path(surface: xr.Dataset) -> np.ndarray:
    """The surface's own loss beneath each point of its ``path``, which is only a shadow on it."""
    x, y = surface.path[:, 0], surface.path[:, 1]
    return surface.loss.interp(x=x, y=y).values


def outline(projection: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """x and y around a convex set. Its edge is where the points of a distant circle land."""
    angles = np.linspace(0, 2 * np.pi, 121)
    return np.array([projection(1e3 * np.array([np.cos(a), np.sin(a)])) for a in angles]).T


def downhill(surface: xr.Dataset, across: int = 14) -> tuple[np.ndarray, ...]:
    """Arrows against the gradient, as x, y, dx and dy. A steeper slope gets a longer one."""
    stride = max(1, surface.sizes["x"] // across)
    sparse = surface.isel(x=slice(stride // 2, None, stride), y=slice(stride // 2, None, stride))
    x, y = (grid.ravel() for grid in np.meshgrid(sparse.x, sparse.y))
    gradient = sparse.gradient.values.reshape(-1, 2)
    norms = np.hypot(*gradient.T)
    keep = np.isfinite(sparse.loss.values.ravel()) & np.isfinite(norms) & (norms > 0)
    room = 0.8 * stride * min(np.diff(surface.x)[0], np.diff(surface.y)[0])
    lengths = room * (norms[keep] / norms[keep].max(initial=0)) ** 0.25
    dx, dy = -gradient[keep].T * lengths / norms[keep]
    return x[keep], y[keep], dx, dy


def log_edges(centres: np.ndarray) -> np.ndarray:
    """The borders of a heat map's cells on a log axis, for rising centres."""
    inner = np.sqrt(centres[1:] * centres[:-1])
    return np.concatenate([[centres[0] ** 2 / inner[0]], inner, [centres[-1] ** 2 / inner[-1]]])
