"""Indexing in ONNX. A scatter applies the same index to the entries' numbers, to learn where they go."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of
from workbench.functions.export.writer import Wire, Writer
from workbench.tracing.inference import broadcast, shape_of
from workbench.tracing.primitives.indexing import axes_taken, gather, spelled_out
from workbench.tracing.primitives.shapes import broadcast_like

FAR = 2**62


def _gather(w: Writer, out: Wire, x: Array, *arrays: Array, pattern: Sequence[Any]) -> str:
    parts, place = spelled_out(x.ndim, arrays, pattern)
    name, axis = w.cast(x), 0
    picked: dict[int, str] = {}  # The integer index for each axis that has one.
    shapes = []
    for part in parts:
        if part is None:
            name = w.node("Unsqueeze", name, w.constant([axis]))
        elif isinstance(part, slice):
            name = name if part == slice(None) else _slice(w, name, part, axis)
        elif dtype_of(part) == np.bool_:
            found = w.node("NonZero", w.cast(part))
            picked |= {axis + k: w.node("Gather", found, w.constant(k)) for k in range(part.ndim)}
            shapes.append((None,))
        else:
            picked[axis] = w.cast(part, np.int64)
            shapes.append(shape_of(part))
        axis += 1 if part is None else axes_taken(part)
    if not picked:
        return name

    # Bring the picked axes to the front, take from them together, and move the result to its place.
    kept, rank = [i for i in range(axis) if i not in picked], len(broadcast(*shapes))
    name = w.node("Transpose", name, perm=[*picked, *kept])
    if len(picked) == 1:
        name = w.node("Gather", name, *picked.values())
    else:
        common = w.node(
            "Shape", functools.reduce(lambda a, b: w.node("Add", a, b), picked.values())
        )
        last = w.constant([-1])
        columns = [w.node("Unsqueeze", w.node("Expand", i, common), last) for i in picked.values()]
        name = w.node("GatherND", name, w.node("Concat", *columns, axis=-1))
    rest = range(rank, rank + len(kept))
    order = [*rest[:place], *range(rank), *rest[place:]]
    return w.node("Transpose", name, perm=order) if order else name


def _slice(w: Writer, name: str, part: slice, axis: int) -> str:
    step = part.step or 1
    first, last = (0, FAR) if step > 0 else (-1, -FAR)
    ends = first if part.start is None else part.start, last if part.stop is None else part.stop
    return w.node("Slice", name, *(w.constant([n]) for n in (*ends, axis, step)))


def _scatter(
    w: Writer, out: Wire, g: Array, like: Array, *arrays: Array, pattern: Any, join: str
) -> str:
    numbers = Wire(w, shape_of(like), np.dtype(np.int64))
    numbers.name = w.counting(w.sizes(like))
    places = gather(numbers, *arrays, pattern=pattern)
    zeros: Any = np.zeros_like(numbers.ravel(), out.dtype)
    values = w.cast(broadcast_like(g, places).ravel(), out.dtype)
    total = w.node("ScatterElements", zeros.name, places.ravel().name, values, reduction=join)
    return w.node("Reshape", total, w.sizes(like), allowzero=1)


FORMS: dict[str, Callable[..., str]] = {
    "gather": _gather,
    "scatter": functools.partial(_scatter, join="add"),
    "scatter_max": functools.partial(_scatter, join="max"),
    "argsort": lambda w, out, x, axis: w.node(
        "TopK", x.name, w.sizes(x, axis), results=2, axis=axis, largest=0
    ),
}
