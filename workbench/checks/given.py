"""Reading a hand-written gradient: which arguments it speaks of, and where it can be run."""

import contextlib
import copy
import dis
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optree

from workbench.arrays.trees import Tree
from workbench.checks.engines import Engine
from workbench.checks.wrappers import is_wrapped, unwrapped
from workbench.tracing.derivatives import Function


def readings(given: Any, structure: optree.PyTreeSpec) -> Iterator[list[Any]]:
    """Each way to match the gradient with the leaves of a tuple of arguments, likeliest first."""
    alone = structure.num_children == 1
    candidates = [(given,), given] if alone else [given]
    if alone and isinstance(given, tuple) and len(given) == 1:
        candidates.reverse()
    # A lone array is never taken for a tuple of one gradient.
    for candidate in candidates[: 1 if hasattr(given, "ndim") else None]:
        with contextlib.suppress(ValueError):
            yield structure.flatten_up_to(_split_like(candidate, structure))


def _split_like(given: Any, structure: optree.PyTreeSpec) -> Any:
    """An array may be the gradient of a list of numbers, as SciPy's are."""
    rows = isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0
    if structure.type not in (list, tuple) or not rows:
        return given
    pairs = zip(given, structure.children(), strict=True)
    return structure.type(_split_like(*pair) for pair in pairs)


def is_number(x: Any) -> bool:
    """Whether this is a number, or any framework's array of them. A truth value is not."""
    kind = str(x.dtype) if hasattr(x, "dtype") else type(x).__name__
    return "int" in kind or "float" in kind


def with_claimed_integers(
    engine: Engine,
    f: Function,
    args: Sequence[Tree],
    positions: list[int],
    offered: Sequence[int] | None,
    gradient: Any,
) -> tuple[Sequence[Tree], list[int]]:
    """The arguments and the positions to check, with a float for each integer that has a slope.

    The 0 in {"w": 1.5, "b": 0} is a weight, and the 0 in {"x": x, "axis": 0} is not. An integer is
    taken for a weight if the gradient gives it a slope other than 0, and f takes a float for it.
    """
    everything = optree.tree_leaves([args[i] for i in offered or positions])
    if all(engine.has_gradient(x) or not is_number(x) for x in everything):
        return args, positions

    def copied(tree: Tree) -> Tree:
        """The code under check may write to its arguments."""
        return optree.tree_map(lambda x: copy.copy(x) if is_wrapped(x) else fresh(x), tree)

    def fresh(x: Any) -> Any:
        return as_float(x) if engine.has_gradient(x) else x

    def as_float(x: Any) -> Any:
        return x.astype(float) if is_wrapped(x) else engine.from_numpy(engine.to_numpy(x), x)

    def placed(trees: Sequence[Tree], chosen: Sequence[int]) -> list[Tree]:
        return [dict(zip(chosen, trees, strict=True)).get(i, x) for i, x in enumerate(args)]

    # Whatever goes wrong here goes wrong again in the check, which says why.
    with contextlib.suppress(Exception):
        f(*copied(list(args)))
        given = gradient(*copied(list(args))) if callable(gradient) else gradient
        for chosen in filter(None, (positions, offered)):
            leaves, structure = optree.tree_flatten(tuple(args[i] for i in chosen))
            for slopes in readings(given, structure):
                pairs = list(zip(leaves, slopes, strict=True))
                with contextlib.suppress(ValueError):
                    if any(engine.has_gradient(x) and np.shape(x) != np.shape(g) for x, g in pairs):
                        continue
                    for k, (x, g) in enumerate(pairs):
                        with contextlib.suppress(Exception):
                            if (
                                not engine.has_gradient(x)
                                and engine.to_numpy(unwrapped(g, x)).any()
                            ):
                                tried = [*leaves[:k], as_float(x), *leaves[k + 1 :]]
                                f(*copied(placed(structure.unflatten(tried), chosen)))
                                leaves = tried
                    if any(map(engine.has_gradient, leaves)):
                        return placed(structure.unflatten(leaves), chosen), list(chosen)
    return args, positions


def follows_the_point(gradient: Any) -> bool:
    """Whether the gradient holds at other points. Values do not, nor does ``lambda w: values``."""
    if not inspect.isfunction(gradient):
        return gradient is None or callable(gradient)
    parameters = set(inspect.signature(gradient, follow_wrapped=False).parameters)
    used = [step.argval for step in dis.get_instructions(gradient) if step.opcode in _VARIABLES]
    return not parameters.isdisjoint(optree.tree_leaves(used))


_VARIABLES = {*dis.haslocal, *dis.hasfree}
