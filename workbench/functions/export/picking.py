"""Indexing in ONNX. A scatter applies the same index to the entries' numbers, to learn where they go."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.functions.export.arithmetic import computed, ordered, working
from workbench.functions.export.writer import Form, Wire, Writer
from workbench.tracing.inference import broadcast, shape_of
from workbench.tracing.primitives.indexing import (
    argsort,
    axes_taken,
    gather,
    scatter,
    scatter_max,
    spelled_out,
)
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
            if part.ndim == 0:  # It picks from a new axis of length 1.
                name, part = w.node("Unsqueeze", name, w.constant([axis])), part[None]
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
    start, stop, stride = (w.constant([max(-FAR, min(int(n), FAR))]) for n in (*ends, step))
    if step < 0 and ends[0] < -1:
        # Going backwards from before the first entry, NumPy takes nothing. ONNX would take that entry.
        size = w.node("Shape", name, start=axis, end=axis + 1)
        stop = w.node("Where", w.node("Less", start, w.node("Neg", size)), w.constant([0]), stop)
    return w.node("Slice", name, start, stop, w.constant([axis]), stride)


def _scatter(
    w: Writer, out: Wire, g: Array, like: Array, *arrays: Array, pattern: Any, join: str
) -> str:
    numbers = Wire(w, shape_of(like), np.dtype(np.int64))
    numbers.name = w.counting(w.sizes(like))
    places = gather(numbers, *arrays, pattern=pattern)
    zeros: Any = np.zeros_like(numbers.ravel(), working(out.dtype))
    values = w.cast(broadcast_like(g, places).ravel(), zeros.dtype)
    total = computed(
        w, out, "ScatterElements", zeros.name, places.ravel().name, values, reduction=join
    )
    return w.node("Reshape", total, w.sizes(like), allowzero=1)


def _argsort(w: Writer, out: Wire, x: Any, axis: int) -> str:
    """TopK keeps ties in their order, but has no place for NaN. So a second sort puts those last."""
    if not is_float(x.dtype):
        return w.node("TopK", ordered(x).name, w.sizes(x, axis), results=2, axis=axis, largest=0)
    first: Any = Wire(w, x.shape, out.dtype)
    missing = np.isnan(x)
    keys = ordered(np.where(missing, np.inf, x))
    first.name = w.node("TopK", keys.name, w.sizes(x, axis), results=2, axis=axis, largest=0)
    second = np.argsort(np.take_along_axis(missing, first, axis), axis)
    return w.cast(np.take_along_axis(first, second, axis))


FORMS: dict[Any, Form] = {
    gather: _gather,
    scatter: functools.partial(_scatter, join="add"),
    scatter_max: functools.partial(_scatter, join="max"),
    argsort: _argsort,
}
