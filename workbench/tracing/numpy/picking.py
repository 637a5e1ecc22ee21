"""Taking entries by their indices, and sorting, which takes them in order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive, pull
from workbench.tracing.inference import like
from workbench.tracing.numpy.axes import length, picked, with_axis
from workbench.tracing.operands import Like, as_operand, constant, implements
from workbench.tracing.primitives.indexing import argsort, gather_along
from workbench.tracing.primitives.shapes import batch_along, broadcast_like, routed
from workbench.tracing.source.calling import call
from workbench.tracing.tracer import known


def _brought_inside(indices: Array, size: int, mode: str) -> Array:
    if mode not in ("wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', but it is {mode!r}.")
    return indices % size if mode == "wrap" else np.clip(indices, 0, size - 1)


@implements(np.take)
def _take(a: Like, indices: Like, axis: int | None = None, *, mode: str = "raise") -> Array:
    (a, axis), indices = with_axis(a, axis), indices.astype(np.intp, copy=False)
    if mode != "raise":
        indices = _brought_inside(indices, length(a, axis), mode)
    return picked(a, axis, indices)


@implements(np.take_along_axis)
def _take_along_axis(arr: Like, indices: Like, axis: int | None = -1) -> Array:
    arr, axis = with_axis(arr, axis)
    return gather_along(arr, indices, axis=axis)


@implements(np.choose)
def _choose(a: Like, choices: Any, *, mode: str = "raise") -> Array:
    choices = [as_operand(x) for x in choices]
    dtype, count, a = np.result_type(*choices), len(choices), a.astype(np.intp)
    # A negative index is an error here, so send it past the end.
    a = np.where(a < 0, count, a) if mode == "raise" else _brought_inside(a, count, mode)
    near = next((x for x in choices if hasattr(x, "dtype")), a)
    choices = [constant(x, near).astype(dtype) for x in choices]
    a = sum((np.zeros_like(x, np.intp) for x in choices), constant(a, near))
    return gather_along(np.stack([broadcast_like(x, a) for x in choices]), a[None], axis=0)[0]


@implements(np.compress)
def _compress(condition: Like, a: Like, axis: int | None = None) -> Array:
    a, axis = with_axis(a, axis)
    return picked(a, axis, np.flatnonzero(condition))


@implements(np.extract)
def _extract(condition: Like, arr: Like) -> Array:
    return _compress(condition, arr)


@implements(np.argsort)
def _argsort(a: Like, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return argsort(a.ravel() if axis is None else a, axis=axis or 0)


def _picked_in_order(x: Array, axis: int) -> Array:
    return gather_along(x, argsort(x, axis=axis), axis=axis)


def _sort_rule(g: Array, out: Array, x: Array, axis: int) -> Array:
    return pull(gather_along.rules, [0], g, out, x, argsort(x, axis=axis), axis=axis)[0]


# The values alone are found many times as fast as their places, which only a gradient needs.
sort = Primitive(
    "sort", np.sort, like(0), [_sort_rule], batch=batch_along, uses=routed, formula=_picked_in_order
)


@implements(np.sort)
def _sort(a: Like, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    a, axis = with_axis(a, axis)
    # Only a stable sort has to keep 0.0 and −0.0 in their order.
    return (_picked_in_order if stable or kind in ("stable", "mergesort") else sort)(a, axis=axis)


# Sorting is one way to partition, and the one that ONNX has.
argpartition = Primitive(
    "argpartition",
    np.argpartition,
    lambda x, kth, axis: (x.shape, np.dtype(np.intp)),
    batch=batch_along,
    formula=lambda x, kth, axis: argsort(x, axis=axis),
)
partition = Primitive(
    "partition",
    np.partition,
    like(0),
    batch=batch_along,
    formula=lambda x, kth, axis: np.sort(x, axis),
)


@implements(np.argpartition)
def _argpartition(a: Like, kth: Any, axis: int | None = -1, kind: Any = None) -> Array:
    a, axis = with_axis(a, axis)
    return argpartition(a, kth=np.asarray(kth).tolist(), axis=axis)


@implements(np.partition)
def _partition(a: Like, kth: Any, axis: int | None = -1, kind: Any = None) -> Array:
    """NumPy's order may differ from that of its argpartition. So match the entries up by rank."""
    a, axis = with_axis(a, axis)
    order = argsort(partition(a, kth=np.asarray(kth).tolist(), axis=axis), axis=axis)
    return gather_along(np.sort(a, axis), argsort(order, axis=axis), axis=axis)


@implements(np.apply_along_axis)
def _apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Like, *args: Any, **kwargs: Any
) -> Array:
    arr, axis = with_axis(arr, axis)
    lines = np.moveaxis(arr, axis, -1)
    if 0 in (others := known(lines.shape[:-1])):
        raise ValueError("np.apply_along_axis needs at least one line to apply its function to.")
    # Each is copied at once, since the function may return the same buffer every time.
    results = [
        constant(as_operand(call(func1d, lines[index], *args, **kwargs)), arr).copy()
        for index in np.ndindex(others)
    ]
    found = np.stack(results).astype(results[0].dtype).reshape((*others, *results[0].shape))
    own = range(len(others), found.ndim)
    return np.moveaxis(found, own, range(axis, axis + len(own)))
