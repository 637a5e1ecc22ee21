"""Which whole numbers are weights: the 0 in {"w": 1.5, "b": 0} is one, but not that in axis=0.

An integer is taken for a weight if a hand-written gradient gives it a slope other than 0, there or one
further on, or if it stands in a list of floats. Even then f must take a float for it, as it would
not for an index.
"""

import contextlib
import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.arrays.trees import Tree, tree_flatten, tree_leaves, tree_map
from workbench.checks.engines import Engine
from workbench.checks.given import readings
from workbench.checks.wrappers import is_wrapped, unwrapped
from workbench.tracing.transforms.derivatives import Function


def is_number(x: Any) -> bool:
    """Whether this is a number, or any framework's array of them. A truth value is not."""
    if hasattr(x, "dtype"):
        return any(kind in str(x.dtype).lower() for kind in ("int", "float"))
    return isinstance(x, int | float) and not isinstance(x, bool)


def with_weights_as_floats(
    engine: Engine, f: Function, args: Sequence[Tree], choices: Sequence[list[int]], gradient: Any
) -> tuple[Sequence[Tree], list[int]]:
    """The arguments, and the first of the ``choices`` of positions that the gradient speaks of."""
    offered = tree_leaves([args[i] for i in choices[-1]])
    if all(engine.has_gradient(x) or not is_number(x) for x in offered):
        return args, choices[0]
    try:
        # The gradient may use what f has stored.
        f(*_copied(engine, args))
        given = gradient(*_copied(engine, args)) if callable(gradient) else gradient
    # It will go wrong again in the check, which says why.
    except Exception:
        return args, choices[0]
    for chosen in filter(None, choices):
        leaves, structure = tree_flatten(tuple(args[i] for i in chosen))
        for slopes in readings(given, structure):
            if all(_fits(engine, x, g) for x, g in zip(leaves, slopes, strict=True)):
                found = _converted(engine, f, args, chosen, slopes, gradient)
                if any(map(engine.has_gradient, tree_leaves([found[i] for i in chosen]))):
                    return found, chosen
    return args, choices[0]


def _fits(engine: Engine, x: Any, slope: Any) -> bool:
    with contextlib.suppress(ValueError):
        return not engine.has_gradient(x) or np.shape(x) == np.shape(slope)
    return False


def _converted(
    engine: Engine,
    f: Function,
    args: Sequence[Tree],
    chosen: list[int],
    slopes: Sequence[Any],
    gradient: Any,
) -> Sequence[Tree]:
    trees = tuple(args[i] for i in chosen)
    leaves, structure = tree_flatten(trees)
    among_floats = tree_leaves(
        tree_map(lambda x: _is_vector(x) and [True] * len(x), trees, is_leaf=_is_vector)
    )

    def replaced(k: int, x: Any) -> list[Tree]:
        placed = dict(
            zip(chosen, structure.unflatten([*leaves[:k], x, *leaves[k + 1 :]]), strict=True)
        )
        return [placed.get(i, tree) for i, tree in enumerate(args)]

    def has_slope(k: int, x: Any) -> bool:
        if engine.to_numpy(unwrapped(slopes[k], x)).any():
            return True
        # It may be at its minimum.
        given = gradient(*_copied(engine, replaced(k, x + 1)))
        return bool(engine.to_numpy(unwrapped(next(readings(given, structure))[k], x)).any())

    for k, x in enumerate(leaves):
        # An error means that this is no weight.
        with contextlib.suppress(Exception):
            if engine.has_gradient(x):
                continue
            if among_floats[k] or has_slope(k, x):
                changed = replaced(k, weight := _as_floats(engine, x))
                f(*_copied(engine, changed))
                leaves[k], args = weight, changed
    return args


def _is_vector(x: Any) -> bool:
    return isinstance(x, list) and set(map(type, x)) == {int, float}


def _as_floats(engine: Engine, x: Any) -> Any:
    return x.astype(float) if is_wrapped(x) else engine.from_numpy(engine.to_numpy(x), x)


def _copied(engine: Engine, args: Sequence[Tree]) -> list[Tree]:
    """The code under check may write to its arguments."""

    def fresh(x: Any) -> Any:
        if is_wrapped(x):
            return copy.deepcopy(x)
        return _as_floats(engine, x) if engine.has_gradient(x) else x

    return tree_map(fresh, list(args))
