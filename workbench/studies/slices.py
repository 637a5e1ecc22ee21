"""A loss of many parameters cannot be drawn, but a plane through it can."""

from typing import Any

import numpy as np
import xarray as xr

from workbench.arrays.arguments import check_count
from workbench.arrays.devices import to_host
from workbench.arrays.trees import Tree, tree_map
from workbench.studies.frameworks import loss_of
from workbench.studies.vectors import flatten, unflatten
from workbench.tracing.transforms.derivatives import Function


def loss_slice(
    f: Function,
    params: Tree,
    along: xr.Dataset | None = None,
    rng: int | np.random.Generator | None = 0,
    *,
    points: int = 21,
) -> xr.Dataset:
    """Like `loss_surface`, on a plane through ``params``, which is at (0, 0).

    The plane's two directions are random, and filter-normalised (Li et al., 2018): each column of a
    weight matrix moves in proportion to its own norm. With ``along``, a result of `descend`, they are
    that path's two main components, and ``path`` (step, parameter) is its shadow on the plane.

    >>> cut = loss_slice(lambda w: np.sum(w**2), np.ones(50), points=3)
    >>> float(cut.loss.sel(x=0, y=0))
    50.0
    """
    loss, path = loss_of(f, params, "params"), None if along is None else along.params.values
    return slice_through(loss.value_and_grad, loss.start, path, rng, points)


def slice_through(
    differentiate: Function, params: Tree, path: np.ndarray | None, rng: Any, points: int
) -> xr.Dataset:
    """`loss_slice`, given a function for the loss and its gradient, and the path's flat points."""
    centre, extra, points = flatten(params), {}, check_count("points", points, at_least=2)
    if path is None:
        generator = np.random.default_rng(rng)
        directions = np.stack([_filter_normalised(params, generator) for _ in range(2)])
        low, high = -np.ones(2), np.ones(2)
    else:
        if path.ndim != 2 or path.shape[1] != centre.size:
            raise ValueError(
                f"along must be one run of descend over these {centre.size} parameters."
            )
        offsets = path - centre
        finite = offsets[np.isfinite(offsets).all(axis=1)]
        if min(finite.shape) < 2 or not finite.any():
            raise ValueError(
                "along must move, for at least 2 finite steps in at least 2 parameters."
            )
        directions = np.linalg.svd(finite, full_matrices=False).Vh[:2]
        # The path starts low on the left.
        directions *= np.where(directions @ finite[0] > 0, -1, 1)[:, None]
        shadow = finite @ directions.T
        low, high = np.minimum(shadow.min(axis=0), 0), np.maximum(shadow.max(axis=0), 0)
        low, high = low - (margin := (high - low).max() / 4), high + margin
        extra = {"path": (("step", "parameter"), offsets @ directions.T)}

    xs, ys = np.linspace(low, high, points).T
    losses, slopes = np.empty((points, points)), np.empty((points, points, 2))
    with np.errstate(all="ignore"):
        for i, j in np.ndindex(losses.shape):
            loss, gradient = differentiate(unflatten(centre + (xs[j], ys[i]) @ directions, params))
            losses[i, j], slopes[i, j] = to_host(loss), directions @ flatten(gradient)
    variables = {"loss": (("y", "x"), losses), "gradient": (("y", "x", "parameter"), slopes)}
    return xr.Dataset(variables | extra, {"x": xs, "y": ys})


def _filter_normalised(params: Tree, rng: np.random.Generator) -> np.ndarray:
    def direction(leaf: Tree) -> np.ndarray:
        w = to_host(leaf).astype(float)
        w = w.reshape(-1, w.shape[-1] if w.ndim > 1 and w.size else 1)
        random = rng.standard_normal(w.shape)
        return (
            random * np.linalg.norm(w, axis=0) / np.maximum(np.linalg.norm(random, axis=0), 1e-300)
        )

    moved = flatten(tree_map(direction, params))
    if not moved.any():
        raise ValueError("params is all zeros, so it gives the plane no scale. Pass along=.")
    return moved
