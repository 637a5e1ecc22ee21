"""Reading a hand-written gradient: which arguments it speaks of, and where it can be run."""

import contextlib
import dis
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optree

from workbench.arrays.trees import tree_flatten, tree_leaves
from workbench.checks.engines import Engine


class Backward:
    """A layer's ``backward(dout, *args)``, as the gradient of Σ weights·f(*args)."""

    def __init__(self, engine: Engine, f: Any, backward: Any) -> None:
        if not callable(backward):
            raise ValueError("backward must be a function of (dout, *args).")
        self._engine, self._f, self._backward = engine, f, backward
        self.weights: Sequence[np.ndarray] = ()  # Until they are set, they are all 1.

    def __call__(self, *args: Any) -> Any:
        # The forward pass runs first, since a layer may store what its backward pass needs.
        results, structure = tree_flatten(self._f(*args))
        ones = [np.ones_like(self._engine.to_numpy(y)) for y in results]
        dout = (
            self._engine.from_numpy(np.array(w, one.dtype), y)
            for y, one, w in zip(results, ones, self.weights or ones, strict=True)
        )
        return self._backward(structure.unflatten(dout), *args)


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


def follows_the_point(gradient: Any) -> bool:
    """Whether the gradient holds at other points. Values do not, nor does ``lambda w: values``."""
    if not inspect.isfunction(gradient):
        return gradient is None or callable(gradient)
    parameters = set(inspect.signature(gradient, follow_wrapped=False).parameters)
    used = [step.argval for step in dis.get_instructions(gradient) if step.opcode in _VARIABLES]
    return not parameters.isdisjoint(tree_leaves(used))


_VARIABLES = {*dis.haslocal, *dis.hasfree}
