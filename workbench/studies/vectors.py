"""A study sees the parameters as one long vector, whatever tree the loss takes them in."""

import numpy as np

from workbench.arrays.devices import beside, to_host
from workbench.arrays.dtypes import as_floats
from workbench.arrays.trees import Tree, tree_flatten, tree_leaves, tree_map


def as_point(params: Tree, name: str) -> Tree:
    """A plain list of numbers is a vector, and other trees stay trees."""
    if type(params) in (list, tuple) and all(map(np.isscalar, params)):
        return as_floats(params, name)
    return tree_map(lambda leaf: as_floats(leaf, name), params)


def flatten(tree: Tree) -> np.ndarray:
    """The leaves end to end, on the host, in float64."""
    leaves = [to_host(leaf).ravel() for leaf in tree_leaves(tree)]
    return np.concatenate(leaves, dtype=np.float64)


def unflatten(flat: np.ndarray, like: Tree) -> Tree:
    """The opposite of `flatten`: a tree with the shapes, dtypes and device of ``like``.

    A matrix holds a point in each column, and gives each leaf a last axis that counts them.
    """
    leaves, structure = tree_flatten(like)
    parts = zip(np.split(flat, np.cumsum([leaf.size for leaf in leaves])[:-1]), leaves, strict=True)
    return structure.unflatten(
        beside(part.reshape(x.shape + flat.shape[1:]).astype(x.dtype), x) for part, x in parts
    )


def in_float64(params: Tree, name: str) -> Tree:
    """The point with digits enough to measure small things around it."""
    return tree_map(lambda leaf: leaf.astype(np.float64), as_point(params, name))
