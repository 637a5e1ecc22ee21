"""A loss in NumPy or CuPy, and what the losses of all frameworks share.

A *point* is a tree of NumPy or CuPy arrays. `Loss` turns one into the parameters that the user's code
takes, calls that code, and turns the gradient back.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from workbench.arrays.devices import Array, beside, to_host
from workbench.arrays.dtypes import as_floats, resolution
from workbench.arrays.trees import (
    Tree,
    tree_flatten,
    tree_flatten_with_path,
    tree_leaves,
    tree_map,
)
from workbench.functions.traced import function
from workbench.studies.vectors import as_point, flatten, unflatten
from workbench.tracing.transforms.derivatives import Function, grad, value_and_grad, vjp

Product: TypeAlias = Callable[[np.ndarray], np.ndarray]


class Loss:
    """``f(params, *batch)`` and its derivatives, as functions of a point. It starts at ``start``."""

    is_pure = False  # Whether it is known to draw no random numbers, so that it may be compiled.

    def __init__(self, f: Function, params: Tree, name: str, gradient: Function | None) -> None:
        self.f, self.by_hand = f, gradient
        self._compiled: dict[Any, Function] = {}
        self.start = tree_map(lambda x: x.copy(), self._taken(params, name))
        paths, leaves, _ = tree_flatten_with_path(self.start)
        if not sum(x.size for x in leaves):
            raise ValueError(f"{name} holds nothing to train. Give it arrays of floats.")
        self.names = [_dotted(path) or name for path in paths]  # In the order of the leaves.
        # A tree's leaves come sorted by key, but the layers are in the order they were written in.
        self.order = sorted(range(len(paths)), key=lambda k: _position(self.start, paths[k]))
        self.buffers: dict[str, Any] = {}  # What a step changes beside the parameters.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}}

    def _quickly(self, key: Any, compile: Function, plain: Function, *args: Any) -> Any:
        """``plain(*args)``, compiled once for all runs. Python that looks at values cannot be."""
        if self.is_pure and self.by_hand is None:
            if key not in self._compiled:
                self._compiled[key] = compile(plain)
            try:
                return self._compiled[key](*args)
            except Exception:  # If the user's code is at fault, it raises again below.
                self._compiled[key] = plain
        return plain(*args)

    # What each framework does in its own way.

    def _taken(self, params: Tree, name: str) -> Tree:
        return as_point(params, name)

    def _native(self, point: Tree) -> Tree:
        """The parameters for one call."""
        return point

    def _array(self, x: Any) -> Array:
        return x

    def _batch(self, batch: Sequence[Any], point: Tree) -> Sequence[Any]:
        """The batch for this point, which may be in float64 though the model is not."""
        return batch

    def _differentiated(self, point: Tree, batch: Sequence[Any]) -> tuple[Any, Tree]:
        return self._quickly("gradient", function, value_and_grad(self.f), point, *batch)

    def _pullback(self, point: Tree, batch: Sequence[Any]) -> Callable[[Tree], Tree]:
        return vjp(lambda params: grad(self.f)(params, *batch), point)[1]

    def anew(self) -> Self:
        """The same loss, compiled again. Compiling freezes the globals that it reads."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), _compiled={})
        return other

    def fork(self) -> Self:
        """The same loss, for another thread."""
        return self

    def buffers_now(self) -> dict[str, Any]:
        """The buffers as the last call left them. Each call starts from ``buffers``."""
        return {}

    def as_given(self, point: Tree) -> Tree:
        """A copy, in the form that the user gave."""
        return self._native(tree_map(lambda x: x.copy(), point))

    def call(self, f: Function, point: Tree, batch: Sequence[Any], *, testing: bool = False) -> Any:
        """What ``f``, a function like the loss, returns. A module may be ``testing``, or training."""
        return f(self._native(point), *self._batch(batch, point))

    # What follows from those.

    def value(self, point: Tree, batch: Sequence[Any] = ()) -> Any:
        return self.number(self.call(self.f, point, batch), "The loss")

    def number(self, result: Any, what: str) -> Any:
        """A NumPy scalar, in the precision that the result had."""
        x = self._array(result)
        is_array = hasattr(x, "dtype") and not hasattr(x, "index")
        if isinstance(x, float | int) or (is_array and x.size == 1):
            return as_floats(to_host(x), what).reshape(())[()]
        kind = "None" if x is None else f"a {type(x).__name__}"
        repair = "Is its return missing?" if x is None else "Return that number alone."
        if hasattr(x, "shape"):
            kind, repair = f"an array of shape {tuple(x.shape)}", "Return its mean."
        raise ValueError(f"{what} must be one number, but it is {kind}. {repair}")

    def value_and_grad(self, point: Tree, batch: Sequence[Any] = ()) -> tuple[Any, Tree]:
        if self.by_hand is None:
            value, gradient = self._differentiated(point, batch)
            return self.number(value, "The loss"), gradient
        # In this order, since the backward pass may use what the forward pass has stored.
        value = self.value(point, batch)
        return value, self._matched(self.call(self.by_hand, point, batch), point)

    def _matched(self, given: Tree, point: Tree) -> Tree:
        """A hand-written gradient, in the structure of the point."""
        leaves, structure = tree_flatten(point)
        if structure.is_leaf() and isinstance(given, list | tuple) and all(map(np.isscalar, given)):
            given = np.array(given)
        paths, found, _ = tree_flatten_with_path(given)
        named = {_dotted(path) or self.names[0]: x for path, x in zip(paths, found, strict=True)}
        if list(named) == [str(k) for k in range(len(leaves))]:  # A list, in the layers' order.
            named = {self.names[k]: x for k, x in zip(self.order, found, strict=True)}
        matched = []
        for name, leaf in zip(self.names, leaves, strict=True):
            if name not in named:
                raise ValueError(
                    f"gradient must return an array for each parameter, and no loss. It has none "
                    f"for {name}, only for {', '.join(named) or 'nothing':.200}."
                )
            x = as_floats(self._array(named[name]), f"The gradient of {name}")
            if x.shape != leaf.shape:
                raise ValueError(
                    f"{name} has shape {leaf.shape}, but its gradient has shape {x.shape}. "
                    "Is a transpose missing, or a sum over the batch?"
                )
            matched.append(beside(x, leaf).astype(leaf.dtype))
        return structure.unflatten(matched)

    def hessian_times(self, point: Tree, batch: Sequence[Any] = ()) -> Product:
        """The function that multiplies a flat vector by the Hessian."""
        pullback = self._differences(point, batch) if self.by_hand else self._pullback(point, batch)
        return lambda v: flatten(pullback(unflatten(v.ravel(), point)))

    def _differences(self, point: Tree, batch: Sequence[Any]) -> Callable[[Tree], Tree]:
        """For a gradient that cannot be differentiated: its change over a short step."""
        point = self.widest(point, batch)
        x, here = flatten(point), flatten(self.value_and_grad(point, batch)[1])
        reach = max(resolution(leaf.dtype) for leaf in tree_leaves(point)) ** 0.5

        def pullback(direction: Tree) -> np.ndarray:
            v = flatten(direction)
            step = reach * (1 + np.linalg.norm(x)) / (np.linalg.norm(v) or 1)
            sides = [
                (flatten(self.value_and_grad(unflatten(x + h * v, point), batch)[1]) - here) / h
                for h in (step, -step)
            ]
            # A step over a kink makes the gradient jump. That is seldom so on both sides.
            calmer = min(sides, key=np.linalg.norm)
            agree = np.linalg.norm(sides[0] - sides[1]) < 1e-2 * np.linalg.norm(calmer)
            return (sides[0] + sides[1]) / 2 if agree else calmer

        return pullback

    def widest(self, point: Tree, batch: Sequence[Any] = ()) -> Tree:
        """The point in float64, unless the loss refuses that."""
        wide = tree_map(lambda x: x.astype(np.float64), point)
        try:
            self.value(wide, batch)
        except (RuntimeError, TypeError):  # It holds float32 tensors of its own.
            return point
        return wide

    def is_widened(self, point: Tree) -> bool:
        return tree_leaves(point)[0].dtype != tree_leaves(self.start)[0].dtype


def _dotted(path: Sequence[Any]) -> str:
    return ".".join(map(str, path))


def _position(tree: Tree, path: Sequence[Any]) -> list[int]:
    position = []
    for key in path:
        if isinstance(tree, Sequence):
            position.append(key)
        else:
            tree = tree if isinstance(tree, dict) else {k: getattr(tree, k) for k in _fields(tree)}
            position.append(list(tree).index(key))
        tree = tree[key]
    return position


def _fields(instance: Any) -> list[str]:
    return tree_flatten(instance)[1].entries()
