"""Many points for the cost of one, from a function that is written for one.

Handing ``f`` a matrix of points would be fast and wrong: its ``np.sum`` would add up all of them.
So it gets stand-ins with the shape of one point, which hide a last axis with an entry for each.
Every operation is rewritten to leave that axis alone. If one cannot be, the points take turns.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_letters
from typing import NoReturn

import numpy as np
import optree
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from workbench.arrays.devices import Array
from workbench.arrays.trees import Tree
from workbench.studies.vectors import flatten
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.derivatives import Function, value_and_grad, vjp
from workbench.tracing.products import einsum
from workbench.tracing.tracer import Tracer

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
        count, size = optree.tree_leaves(points)[0].shape[-1], self._at_once or 1
        parts = (_part(points, slice(k, k + size)) for k in range(0, count, size))
        results = [self._together(p)[0] if self._at_once else self._alone(p) for p in parts]
        return optree.tree_map(lambda *pieces: np.concatenate(pieces, axis=-1), *results)

    def _rehearse(self, point: Tree) -> int:
        """How many points fit in a batch. None do if ``f`` is random, or all would get one draw."""
        alone = flatten(self._alone(point))
        try:
            together, largest = self._together(point)
        except Exception:  # The point alone gave no error, so the batch is at fault.
            return 0
        rounding = 1e-12 * abs(alone[np.isfinite(alone)]).max(initial=0)
        same = np.allclose(flatten(together), alone, 1e-5, rounding, equal_nan=True)
        return max(ROOM // largest, 1) if same else 0

    def _alone(self, point: Tree) -> Tree:
        result = value_and_grad(self._f)(_part(point, 0))
        return optree.tree_map(lambda x: np.expand_dims(x, -1), result)

    def _together(self, points: Tree) -> tuple[Tree, int]:
        """Losses and gradients, and the size of the largest array that one point needed."""
        largest = 1

        def losses(points: Tree) -> Array:
            nonlocal largest
            with Batch() as batch:
                loss = self._f(optree.tree_map(lambda x: Each(batch, x), points))
            if batch.refused or not batch.owns(loss):  # f may have caught the refusal.
                batch.refuse()
            largest = batch.largest
            return loss.value

        values, pullback = vjp(losses, points)
        return (values, pullback(np.ones_like(values))[0]), largest


def _part(points: Tree, which: int | slice) -> Tree:
    return optree.tree_map(lambda x: x[..., which], points)


class Each(Tracer):
    """It looks like the array of one point. ``value`` holds that of each, along a last axis."""

    def __init__(self, trace: "Batch", value: Array) -> None:
        self.trace, self.value, self.shape, self.dtype = trace, value, value.shape[:-1], value.dtype
        trace.largest = max(trace.largest, math.prod(self.shape))

    def __bool__(self) -> bool:
        return self.trace.refuse()  # The points might take different branches.


class Batch(Trace):
    """The trace that keeps points apart."""

    largest, refused = 1, False

    def refuse(self) -> NoReturn:
        self.refused = True
        raise NotImplementedError("This step cannot be taken for many points at once.")

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        first = next(x for x in operands if self.owns(x))
        rank, count = first.ndim, first.value.shape[-1]
        values = [x.value if self.owns(x) else x for x in operands]

        def spread(x: Array) -> Array:
            """What all points have in common gets a last axis too, of length 1."""
            return x.value if self.owns(x) else np.expand_dims(x, -1) if np.ndim(x) else x

        def repeated(x: Array) -> Array:
            return x.value if self.owns(x) else np.broadcast_to(spread(x), (*np.shape(x), count))

        # Axes count from the front, so that none of them can be the hidden one.
        match primitive.name, options:
            case _ if primitive.value is np.matmul:
                return self._product(*operands)
            case _ if isinstance(primitive.value, np.ufunc) or primitive.value is np.where:
                values = list(map(spread, operands))
            case "astype" | "full_like", {"dtype": _}:
                pass
            case "gather", {"pattern": pattern} if not any(map(self.owns, operands[1:])):
                options = {"pattern": (*pattern, slice(None))}
            case "sum" | "mean" | "max" | "min" | "any" | "all" | "norm", {"axis": axis}:
                options = options | {"axis": _axes(axis, rank)}
            case _, {"axis": axis, "ddof": _}:  # A variance divides by the entries that it summed.
                options = options | {"axis": _axes(axis, operands[1].ndim)}
            case "cumsum" | "concatenate" | "softmax" | "log_softmax", {"axis": axis}:
                values = list(map(repeated, operands))
                options = {"axis": normalize_axis_index(axis, rank)}
            case "softmax_cross_entropy" | "sparse_softmax_cross_entropy", {"how": how}:
                values = list(map(repeated, operands))
                axis = normalize_axis_index(how.axis, np.ndim(operands[0]))
                options = {"how": replace(how, axis=axis)}
            case "expand_dims", {"axis": axis}:
                options = {"axis": normalize_axis_tuple(axis, rank + np.size(axis))}
            case "squeeze", {"axis": _}:
                pass
            case "transpose", {"axes": axes}:
                options = {"axes": (*axes, rank)}
            case "reshape" | "broadcast_to", {"shape": shape}:
                options = {"shape": (*shape, count)}
            case "einsum", {"inputs": inputs, "output": output}:
                return self._einsum(operands, inputs, output)
            case _:
                self.refuse()
        return Each(self, primitive(*values, **options))

    def _product(self, a: Array, b: Array) -> Array:
        if not self.owns(a) and b.ndim == 1:  # Vectors side by side are a matrix already.
            return Each(self, a @ b.value)
        if max(a.ndim, b.ndim) > 2:
            self.refuse()
        left, right = "ij"[-a.ndim :], "jk"[: b.ndim]
        return self._einsum([a, b], [left, right], left[:-1] + right[1:])

    def _einsum(self, operands: Sequence[Array], inputs: Sequence[str], output: str) -> Array:
        point = next(letter for letter in ascii_letters if letter not in "".join(inputs))
        terms = [t + point if self.owns(x) else t for t, x in zip(inputs, operands, strict=True)]
        values = [x.value if self.owns(x) else x for x in operands]
        return Each(self, einsum(*values, inputs=tuple(terms), output=output + point))


def _axes(axis: int | tuple[int, ...] | None, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)
