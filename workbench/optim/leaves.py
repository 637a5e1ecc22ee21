"""Pair each update with its parameter, and say which leaf is at fault when they do not fit."""

from collections.abc import Callable

import numpy as np
from numpy.ma import MaskedArray

from workbench.arrays.devices import Array, refuse_foreign
from workbench.arrays.dtypes import accumulator, dtype_of, is_float
from workbench.arrays.missing import refuse_masked
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.arrays.trees import Tree, named_leaves, tree_flatten, tree_leaves
from workbench.tracing.cards import follows_device


@follows_device
def map_floats(function: Callable[[Array], Array], tree: Tree, name: str) -> Tree:
    """Apply ``function`` to every leaf, all of which must be floats."""
    leaves, structure = tree_flatten(tree)
    for k, leaf in enumerate(leaves):
        if isinstance(leaf, MaskedArray):
            refuse_masked(leaf, named_leaves(tree, name)[k][0])
        if not is_float(dtype := dtype_of(leaf)):
            refuse_foreign(leaf, named_leaves(tree, name)[k][0])
            repair = ".to_numpy(float)" if labels_of(leaf) else ".astype(float)"
            raise ValueError(
                f"{named_leaves(tree, name)[k][0]} holds {dtype}, but it must hold floats. "
                f"Write 1.0 for 1, or use {repair}."
            )
    return structure.unflatten(map(function, map(_array, leaves)))


@follows_device
def map_updates(
    function: Callable[[Array, Array | None], Array], params: Tree, updates: Tree, name: str
) -> Tree:
    """Apply ``function(leaf, update)`` over two trees of one shape. An update may be None."""
    leaves, structure = tree_flatten(map_floats(lambda x: x, params, name))
    try:
        matching = structure.flatten_up_to(updates)
    except ValueError:
        wanted, given = ([path for path, _ in named_leaves(t, "")] for t in (params, updates))
        odd = [f"{name}{path} has no update" for path in wanted if path not in given]
        odd += [f"updates{path} has no place in {name}" for path in given if path not in wanted]
        raise ValueError(
            f"updates must have the structure of {name}, but "
            f"{odd[0] if odd else 'its containers are of another type'}."
        ) from None
    for k, (leaf, update) in enumerate(zip(leaves, matching, strict=True)):
        if update is not None and np.shape(update) != leaf.shape:
            raise ValueError(
                f"{named_leaves(params, name)[k][0]} has shape {leaf.shape}, but its update has "
                f"shape {np.shape(update)}. They must be equal."
            )
        if isinstance(update, MaskedArray):
            refuse_masked(update, named_leaves(params, "updates")[k][0])
        if labels := labels_of(update):
            warn_if_misaligned(f"{name} and updates", labels_of(leaf), labels)
    return structure.unflatten(map(function, leaves, map(_array, matching)))


def rounded_like(x: Array, like: Array) -> Array:
    """``x`` in the dtype of ``like``, so that dtypes never drift."""
    return x if x.dtype == like.dtype else x.astype(like.dtype)


def wide_zeros(params: Tree) -> Tree:
    """A state's first value. Half types get float32, where small additions still count."""
    return map_floats(lambda p: np.zeros_like(p, dtype=accumulator(p.dtype)), params, "params")


@follows_device
def zero_count(params: Tree) -> Array:
    """A count of steps, on the parameters' device."""
    leaves = tree_leaves(map_floats(lambda p: p, params, "params"))
    return np.sum(np.zeros_like(leaves[0], dtype=np.int64)) if leaves else np.int64(0)


def need_params(params: Tree, name: str) -> None:
    if params is None:
        raise ValueError(f"{name} needs the parameters. Call update(grads, state, params).")


def _array(leaf: Array) -> Array:
    if isinstance(leaf, MaskedArray):  # Its arithmetic would mask an infinity.
        return leaf.data
    return np.float64(leaf) if isinstance(leaf, (int, float)) else leaf
