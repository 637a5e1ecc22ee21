"""A projection gives the nearest point of a set. A tree counts as one vector, and keeps its dtypes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_number
from workbench.arrays.devices import Array, beside, to_host
from workbench.arrays.dtypes import as_floats, where, widen
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.arrays.trees import Tree, named_leaves, tree_is_leaf, tree_leaves, tree_structure
from workbench.optim.leaves import map_floats, rounded_like
from workbench.tracing.cards import follows_device
from workbench.tracing.inference import broadcast
from workbench.tracing.primitives.shapes import positions
from workbench.tracing.tracer import Tracer
from workbench.tracing.transforms.derivatives import stop_gradient


def projection_non_negative(tree: Tree) -> Tree:
    """Raise each negative entry to 0.

    >>> projection_non_negative(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    return map_floats(lambda x: where(x < 0, np.zeros_like(x), x), tree, "tree")


@follows_device
def projection_box(tree: Tree, lower: Any, upper: Any) -> Tree:
    """Clip each entry to its limits: numbers or arrays for every leaf, or trees of them.

    >>> projection_box(np.array([-1.0, 2.0]), 0, np.array([5, 1]))
    array([0., 1.])
    """
    structure = tree_structure(tree := map_floats(lambda x: x, tree, "tree"))
    try:
        limits = [
            [x] * structure.num_leaves if tree_is_leaf(x) else structure.flatten_up_to(x)
            for x in (lower, upper)
        ]
    except ValueError:
        raise ValueError(
            "lower and upper must be numbers, arrays, or trees shaped like tree."
        ) from None

    def clipped(named: tuple[str, Array], low: Any, high: Any) -> Array:
        path, x = named
        for labels in filter(None, (labels_of(low), labels_of(high))):
            warn_if_misaligned(f"{path} and its limits", labels_of(x), labels)
        low, high = to_host(as_floats(low, "lower")), to_host(as_floats(high, "upper"))
        if (
            x.shape is not None
            and None not in x.shape
            and broadcast(x.shape, low.shape, high.shape) != x.shape
        ):
            raise ValueError(f"{path} has shape {x.shape}, and its limits must broadcast to that.")
        pinned = not (low < high).all()
        if pinned and not (low <= high).all():
            raise ValueError(
                f"For {path}, lower must be at most upper, but they are {low} and {high}."
            )
        with np.errstate(over="ignore"):
            low, high = (_constant(limit, x) for limit in (low, high))
        # Between equal limits an entry cannot move, so its slope is 0 even where it lies on them.
        below = (x < low) | ((x == low) & (x == high)) if pinned else x < low
        return where(below, low, where(x > high, high, x))

    return structure.unflatten(map(clipped, named_leaves(tree, "tree"), *limits))


@follows_device
def projection_l2_ball(tree: Tree, scale: float = 1.0, *, axis: int | None = None) -> Tree:
    """Shrink to norm ``scale``, if longer. With ``axis``, each slice along it is a vector of its own.

    Squares overflow long before a norm does, so the largest entry is divided out first.

    >>> projection_l2_ball(np.float32([3e19, 4e19]))
    array([0.6, 0.8], dtype=float32)
    """
    radius, parts = check_number("scale", scale, at_least=0), _wide_leaves(tree)
    if not parts:
        return tree
    largest = stop_gradient(
        _over(parts, np.maximum, lambda x: np.max(abs(x), axis, keepdims=axis is not None))
    )
    unit = where(largest == 0, 1, largest)
    squares = _over(
        parts, np.add, lambda x: np.sum((x / unit) ** 2, axis, keepdims=axis is not None)
    )
    length = np.sqrt(where(squares == 0, 1, squares))
    # A ball of radius 0 has no inside: everything goes to 0, so the slope is 0 there too.
    inside = where(squares == 0, radius > 0, unit <= radius / length)
    return map_floats(
        lambda x: where(inside, x, rounded_like(widen(x) / unit * (radius / length), x)),
        tree,
        "tree",
    )


@follows_device
def projection_simplex(tree: Tree, scale: float = 1.0, *, axis: int | None = None) -> Tree:
    """The nearest entries that are non-negative and sum to ``scale``; with ``axis``, along it.

    They are max(x − θ, 0). If the k largest stay positive, θ is (their sum − scale)/k, and the right
    k gives the largest θ. Subtracting the top entry first keeps ``scale`` from being rounded away.

    >>> projection_simplex(np.array([1e20, 1e20, 0.0]))
    array([0.5, 0.5, 0. ])
    """
    total, parts = check_number("scale", scale, at_least=0), _wide_leaves(tree)
    if not parts:
        raise ValueError("tree has no entries, so they cannot sum to scale.")
    if total == 0:
        return projection_box(tree, 0, 0)
    along, kept = axis or 0, axis is not None
    falling = -np.sort(-np.concatenate([x if kept else np.ravel(x) for x in parts], along), along)
    top = np.max(falling, along, keepdims=kept)
    counts = (positions(falling, axis=along) + 1).astype(falling.dtype)
    counts = counts[(..., *[None] * (falling.ndim - 1 - along % falling.ndim))]
    with np.errstate(over="ignore"):
        theta = np.max((np.cumsum(falling - top, along) - total) / counts, along, keepdims=kept)
        return map_floats(
            lambda x: rounded_like(np.maximum(widen(x) - top - theta, 0), x), tree, "tree"
        )


def _wide_leaves(tree: Tree) -> list[Array]:
    leaves = tree_leaves(map_floats(widen, tree, "tree"))
    return [x for x in leaves if 0 not in (x.shape or ())]


def _over(parts: list[Array], combine: np.ufunc, each: Callable[[Array], Array]) -> Array:
    return functools.reduce(combine, map(each, parts))


def _constant(limit: np.ndarray, like: Array) -> Array:
    limit = limit.astype(like.dtype)
    if limit.ndim == 0:
        return limit[()]
    return limit if isinstance(like, Tracer) else beside(limit, like)
