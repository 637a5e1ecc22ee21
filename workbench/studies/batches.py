"""The loss and gradient at many points, for the cost of one. Where vmap cannot, the points take turns."""

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.trees import Tree, tree_leaves, tree_map
from workbench.studies.vectors import flatten
from workbench.tracing.transforms.batching import vmap_strictly
from workbench.tracing.transforms.derivatives import Function, value_and_grad
from workbench.tracing.transforms.linearized import Linearized

ROOM = 2**16  # Entries in the largest array of a batch. It bounds the memory, and fits a cache.


class Pointwise:
    """The loss and gradient of ``f`` at each point. The last axis of every leaf counts the points.

    >>> Pointwise(lambda w: np.sum(w**2))(np.array([[1.0, 2.0, 3.0]]))
    (array([1., 4., 9.]), array([[2., 4., 6.]]))
    """

    def __init__(self, f: Function) -> None:
        self._f = f
        self._at_once: int | None = None  # The points in a batch, or 0 if they must take turns.

    def __call__(self, points: Tree) -> tuple[Array, Tree]:
        if self._at_once is None:
            self._at_once = self._rehearse(_part(points, slice(1)))
        if not (size := self._at_once):
            return in_turns(value_and_grad(self._f), points)
        starts = range(0, tree_leaves(points)[0].shape[-1], size)
        results = [self._together(_part(points, slice(k, k + size)))[0] for k in starts]
        return tree_map(lambda *pieces: np.concatenate(pieces, axis=-1), *results)

    def _rehearse(self, point: Tree) -> int:
        """How many points fit in a batch. None do if ``f`` is random, or all would get one draw."""
        alone = flatten(in_turns(value_and_grad(self._f), point))
        try:
            together, largest = self._together(point)
        except Exception:  # The point alone gave no error, so the batch is at fault.
            return 0
        rounding = 1e-12 * abs(alone[np.isfinite(alone)]).max(initial=0)
        same = np.allclose(flatten(together), alone, 1e-5, rounding, equal_nan=True)
        return max(ROOM // largest, 1) if same else 0

    def _together(self, points: Tree) -> tuple[Tree, int]:
        """Losses and gradients, and the size of the largest array that one point needed."""
        linear = Linearized(vmap_strictly(self._f, -1, 0, _give_up), [points])
        losses = linear.result()
        largest = max(np.size(step.values[0]) for step in linear.tape.steps) // len(losses)
        return (losses, linear.pullback(np.ones_like(losses))[0]), max(largest, 1)


def in_turns(differentiate: Function, points: Tree) -> tuple[Array, Tree]:
    results = [differentiate(_part(points, k)) for k in range(tree_leaves(points)[0].shape[-1])]
    return tree_map(lambda *pieces: np.stack(pieces, axis=-1), *results)


def _give_up(reason: str) -> None:
    raise ValueError(reason)


def _part(points: Tree, which: int | slice) -> Tree:
    return tree_map(lambda x: x[..., which], points)
