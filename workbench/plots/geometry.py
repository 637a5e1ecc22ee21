"""Shapes that figures and dashboards both draw, whichever library draws them."""

import numpy as np
import xarray as xr


def shading(surface: xr.Dataset) -> np.ndarray:
    """Heights from 0 to 1, on a log scale, so that contours show the valley as well as its walls."""
    loss = surface.loss.where(np.isfinite(surface.loss))
    above = (loss - loss.min()).values
    return np.log1p(500 * above / (np.nanmax(above) or 1)) / np.log1p(500)


def downhill(surface: xr.Dataset, across: int = 14) -> tuple[np.ndarray, ...]:
    """Arrows against the gradient, as x, y, dx and dy. A steeper slope gets a longer one."""
    stride = max(1, surface.sizes["x"] // across)
    sparse = surface.isel(x=slice(stride // 2, None, stride), y=slice(stride // 2, None, stride))
    x, y = (grid.ravel() for grid in np.meshgrid(sparse.x, sparse.y))
    gradient = sparse.gradient.values.reshape(-1, 2)
    norms = np.linalg.norm(gradient, axis=1)
    keep = np.isfinite(norms) & (norms > 0)
    room = 0.8 * stride * min(np.diff(surface.x)[0], np.diff(surface.y)[0])
    lengths = room * (norms[keep] / norms[keep].max(initial=0)) ** 0.25
    dx, dy = -gradient[keep].T * lengths / norms[keep]
    return x[keep], y[keep], dx, dy


def log_edges(centres: np.ndarray) -> np.ndarray:
    """The borders of a heat map's cells on a log axis, for rising centres."""
    inner = np.sqrt(centres[1:] * centres[:-1])
    return np.concatenate([[centres[0] ** 2 / inner[0]], inner, [centres[-1] ** 2 / inner[-1]]])
