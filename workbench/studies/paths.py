"""Run an optimizer and keep everything that happened, divergence included."""

import numpy as np
import optree
import xarray as xr

from workbench.arrays.arguments import check_count
from workbench.arrays.devices import beside, to_host
from workbench.arrays.dtypes import as_floats
from workbench.arrays.trees import Tree
from workbench.optim.transformations import GradientTransformation, apply_updates
from workbench.tracing.derivatives import Function, value_and_grad, vjp

ESCAPED = 1e12  # A run stops once it is this many times farther from the origin than its start.


def descend(
    f: Function,
    start: Tree,
    transformation: GradientTransformation,
    steps: int = 100,
    *,
    runs: int | None = None,
) -> xr.Dataset:
    """Minimise ``f`` from ``start``, and give ``params``, ``loss`` and ``gradient_norm`` by step.

    Step 0 is the start, and ``params`` holds a tree's leaves end to end. ``diverged`` says that the
    run escaped, after which its steps are NaN, or that it ended higher than it began.

    ``runs`` makes that many runs at the cost of one, along a dimension ``run``. Each parameter gains
    a last axis of that length, ``f`` must give a loss for each run, and the transformation may hold
    a value for each, as in ``scale(-rates)``. One that looks at the whole tree, such as a
    global norm, sees all the runs as one: give a projection ``axis=0``.

    >>> from workbench.optim import scale
    >>> descend(lambda w: w[0] ** 2, [1.0], scale(-0.25), steps=3).params.values.ravel()
    array([1.   , 0.5  , 0.25 , 0.125])
    >>> descend(lambda w: w[0] ** 2, [1.0], scale([-0.9, -1.1]), runs=2).diverged.values
    array([False,  True])
    """
    steps, count = check_count("steps", steps, at_least=0), 1
    params, differentiate = as_point(start, "start"), value_and_grad(f)
    limit = ESCAPED * (1 + np.linalg.norm(flatten(params)))
    if runs is not None:
        count = check_count("runs", runs)
        params, differentiate = _side_by_side(f, params, count)
    state, going = transformation.init(params), np.ones(count, bool)
    visited = np.full((count, steps + 1, flatten(params).size // count), np.nan)
    losses, norms = np.full((2, count, steps + 1), np.nan)

    with np.errstate(all="ignore"):
        for step in range(steps + 1):
            loss, gradient = differentiate(params)
            visited[going, step] = flatten(params).reshape(-1, count).T[going]
            losses[going, step] = to_host(loss).reshape(count)[going]
            norms[going, step] = np.linalg.norm(flatten(gradient).reshape(-1, count), axis=0)[going]
            going &= np.isfinite(losses[:, step]) & (
                np.linalg.norm(visited[:, step], axis=1) < limit
            )
            if step == steps or not going.any():
                break
            updates, state = transformation.update(gradient, state, params)
            params = apply_updates(params, updates)

        # Step 1 counts as the beginning too: a constraint may first have to move the start uphill.
        began = losses[:, :2].max(axis=1)
        diverged = ~going | (losses[:, -1] > began + 1e-6 * abs(began))
    paths = xr.Dataset(
        {
            "params": (("run", "step", "parameter"), visited),
            "loss": (("run", "step"), losses),
            "gradient_norm": (("run", "step"), norms),
            "diverged": ("run", diverged),
        },
        {"step": np.arange(steps + 1)},
    )
    return paths.squeeze("run") if runs is None else paths


def _side_by_side(f: Function, start: Tree, count: int) -> tuple[Tree, Function]:
    """Copies of the start along a new last axis, and a function for their losses and gradients."""
    copies = optree.tree_map(lambda x: np.repeat(x[..., None], count, axis=-1), start)
    alone, together = to_host(f(start)), to_host(f(copies))
    if together.shape != (count,) or not np.allclose(together, alone, equal_nan=True):
        raise ValueError(
            f"With runs={count}, f must treat the last axis as separate runs and return {count} "
            "losses. Write it with w[0] and w[1], or sum with axis=0."
        )

    def differentiate(params: Tree) -> tuple[Tree, Tree]:
        losses, pullback = vjp(f, params)
        return losses, pullback(np.ones_like(losses))[0]

    return copies, differentiate


def as_point(params: Tree, name: str) -> Tree:
    """A plain list of numbers is a vector, and other trees stay trees."""
    if type(params) in (list, tuple) and all(map(np.isscalar, params)):
        return as_floats(params, name)
    return optree.tree_map(lambda leaf: as_floats(leaf, name), params)


def flatten(tree: Tree) -> np.ndarray:
    """The leaves end to end, on the host, in float64."""
    leaves = [to_host(leaf).ravel() for leaf in optree.tree_leaves(tree)]
    return np.concatenate(leaves, dtype=np.float64)


def unflatten(flat: np.ndarray, like: Tree) -> Tree:
    """The opposite of `flatten`: a tree with the shapes, dtypes and device of ``like``."""
    leaves, structure = optree.tree_flatten(like)
    parts = zip(np.split(flat, np.cumsum([leaf.size for leaf in leaves])[:-1]), leaves, strict=True)
    return structure.unflatten(
        beside(part.reshape(x.shape).astype(x.dtype), x) for part, x in parts
    )
