"""Indexing gathers entries, so its gradient scatters them back. Repeated indices add up."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from workbench.arrays.devices import Array, beside
from workbench.arrays.dtypes import accumulator, dtype_of, is_float
from workbench.tracing.core import Primitive
from workbench.tracing.inference import broadcast, like, shape_of
from workbench.tracing.operands import as_operand, holds
from workbench.tracing.primitives.shapes import (
    Mapped,
    batch_along,
    entry_numbers,
    indices_along,
    padded,
    reshape_like,
    routed,
    spread,
)
from workbench.tracing.refusals import Untraceable
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer

# Index arrays are operands, since a trace may have computed them. This marks their places.
ARRAY = "array"
# Up to this many gradients of one array's parts are each padded with zeros, and then added.
FEW_PARTS = 8


def split_index(index: Any) -> tuple[list[Array], tuple[Any, ...]]:
    """The arrays in an index, and the pattern that they fit into."""
    arrays, pattern = [], []
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, slice):
            if isinstance(part.start, Tracer) or isinstance(part.stop, Tracer):
                raise Untraceable(
                    "A slice cannot end at a traced value. Index with i + np.arange(n)."
                )
        elif not (type(part) is int or part is None or part is ... or isinstance(part, np.integer)):
            part = np.bool_(part) if isinstance(part, bool) else as_operand(part)
            # An empty list is read as floats, which NumPy refuses as an index.
            arrays.append(
                part.astype(int) if shape_of(part) == (0,) and part.dtype == float else part
            )
            part = ARRAY
        pattern.append(part)
    return arrays, tuple(pattern)


def joined_index(pattern: Sequence[Any], arrays: Sequence[Array]) -> tuple[Any, ...]:
    remaining = iter(arrays)
    return tuple(next(remaining) if part is ARRAY else part for part in pattern)


def spelled_out(rank: int, arrays: Sequence[Array], pattern: Sequence[Any]) -> tuple[list, int]:
    """The index with a slice for each axis that it leaves alone, and where NumPy puts picked axes.

    Arrays, and any integers beside them, pick together. Their shared shape takes the place of the
    first if they stand side by side, and otherwise comes before all other axes.
    """
    parts = list(joined_index(pattern, arrays))
    picks = [k for k, part in enumerate(pattern) if part is ARRAY or isinstance(part, Integral)]
    used = sum(axes_taken(part) for part in parts if part is not ...)
    if used > rank:
        raise IndexError(f"The index has {used} parts, but the array has only {rank} axes.")
    dots = next((k for k, part in enumerate(parts) if part is ...), len(parts))
    parts[dots : dots + 1] = [slice(None)] * (rank - used)
    together = picks and picks[-1] - picks[0] == len(picks) - 1
    first = next((k for k, p in enumerate(parts) if p is not None and not isinstance(p, slice)), 0)
    return parts, first if together else 0


def is_mask(part: Any) -> bool:
    return getattr(part, "dtype", None) == np.bool_


def axes_taken(part: Any) -> int:
    return 0 if part is None else part.ndim if is_mask(part) else 1


def _gather(x: Array, *arrays: Array, pattern: Any) -> Array:
    x = np.asarray(x) if isinstance(x, float) else x
    return x[joined_index(pattern, [beside(a, x) for a in arrays]) if arrays else pattern]


def _gather_shape(x: Array, *arrays: Array, pattern: Sequence[Any]) -> tuple[Any, np.dtype]:
    if shape_of(x) is None or any(a.shape is None for a in arrays):
        return None, x.dtype
    parts, place = spelled_out(x.ndim, arrays, pattern)
    kept: list[int | None] = []
    picked, axis = [], 0
    for part in parts:
        size = x.shape[axis] if axes_taken(part) else None
        if part is None:
            kept.append(1)
        elif isinstance(part, slice):
            kept.append(None if size is None else len(range(size)[part]))
        elif is_mask(part):
            picked.append((None if isinstance(part, Tracer) else int(part.sum()),))
        elif isinstance(part, Integral) and size is not None and not -size <= int(part) < size:
            raise IndexError(f"index {part} is out of bounds for axis {axis} with size {size}")
        else:
            picked.append(shape_of(part))
        axis += axes_taken(part)
    return (*kept[:place], *broadcast(*picked), *kept[place:]), x.dtype


def _scatter(g: Array, like: Array, *arrays: Array, pattern: Any, join: Any = np.add) -> Array:
    dtype = dtype_of(like)
    total = np.zeros_like(like, dtype=accumulator(dtype) if is_float(dtype) else dtype)
    _put(total, g, arrays, pattern, join)
    return total.astype(dtype, copy=False)


def _put(total: Array, g: Array, arrays: Sequence[Array], pattern: Any, join: Any = np.add) -> None:
    index = joined_index(pattern, [beside(a, total) for a in arrays])
    if not arrays or (len(arrays) == 1 and is_mask(arrays[0])):  # No entry can be named twice.
        total[index] = join(total[index], g)
    else:
        join.at(total, index, g)


def _batch_index(
    x: Array, mapped: Mapped, arrays: Sequence[Array], pattern: Any
) -> tuple[Any, ...]:
    """An index into a batch ``x``, and the axes of its result that must move, from and to."""
    if any(is_mask(a) and has_axis for a, has_axis in zip(arrays, mapped, strict=True)):
        raise Untraceable(
            "Under vmap, a mask cannot pick entries, since each example would get another number of "
            "them. Write np.where(mask, x, 0) for x[mask]."
        )
    _, place = spelled_out(x.ndim - 1, arrays, pattern)
    ranks = (1 if is_mask(a) else a.ndim - has for a, has in zip(arrays, mapped, strict=True))
    rank = max(ranks, default=0)
    picked = range(1, rank + 1)
    if not any(mapped) and (not arrays or place > 0):
        return arrays, (slice(None), *pattern), (), ()
    # The examples are picked by one more array. It comes first, and so do all the picked axes.
    arrays = [padded(a, rank) if has else a for a, has in zip(arrays, mapped, strict=True)]
    examples = padded(indices_along(x, 0), rank)
    return [examples, *arrays], (ARRAY, *pattern), tuple(picked), tuple(k + place for k in picked)


def _gather_batch(_: Primitive, mapped: Mapped, x: Array, *arrays: Array, pattern: Any) -> Array:
    x = spread(mapped, [x, *arrays])[0]
    arrays, pattern, source, destination = _batch_index(x, mapped[1:], arrays, pattern)
    return _moved(gather(x, *arrays, pattern=pattern), source, destination)


def _scatter_batch(primitive: Primitive, mapped: Mapped, *operands: Array, pattern: Any) -> Array:
    g, like = spread(mapped, operands)[:2]
    arrays, pattern, source, destination = _batch_index(like, mapped[2:], operands[2:], pattern)
    return primitive(_moved(g, destination, source), like, *arrays, pattern=pattern)


def _moved(x: Array, source: tuple[int, ...], destination: tuple[int, ...]) -> Array:
    return x if source == destination else np.moveaxis(x, source, destination)


class Part(NamedTuple):
    """The gradient of some entries of an array. The tape collects these, to scatter them together."""

    g: Array
    arrays: Sequence[Array]
    pattern: tuple[Any, ...]


def scattered(parts: Sequence[Part], like: Array) -> Array:
    """The sum of the parts. For a loop over n entries, that costs n and not n²."""
    if not holds([like, *(x for part in parts for x in (part.g, *part.arrays))]):
        total = np.zeros_like(like, dtype=accumulator(dtype_of(like)))
        for part in parts:
            _put(total, *part)
        return total.astype(dtype_of(like), copy=False)
    if len(parts) <= FEW_PARTS:
        wholes = [scatter(g, like, *arrays, pattern=pattern) for g, arrays, pattern in parts]
        return sum(wholes[1:], wholes[0])
    shape = shape_of(like)
    numbers = entry_numbers(like) if None in shape else np.arange(np.size(like)).reshape(shape)
    places = [np.ravel(gather(numbers, *part.arrays, pattern=part.pattern)) for part in parts]
    values = np.concatenate([np.ravel(part.g) for part in parts])
    return reshape_like(
        scatter(values, np.ravel(like), np.concatenate(places), pattern=(ARRAY,)), like
    )


gather: Primitive = Primitive(
    "gather",
    _gather,
    _gather_shape,
    [lambda g, out, x, *arrays, pattern: Part(g, arrays, pattern)],
    batch=_gather_batch,
    uses=routed,
    drops=True,
)
# Slices and integers give a view.
gather_view = replace(gather, view=True)
scatter: Primitive = Primitive(
    "scatter",
    _scatter,
    like(1, 1),
    [lambda g, out, values, like, *arrays, pattern: gather(g, *arrays, pattern=pattern)],
    batch=_scatter_batch,
    uses=routed,
)
# For whole numbers above zero. It finds the last of the writes to each place.
scatter_max = Primitive(
    "scatter_max", partial(_scatter, join=np.maximum), like(1, 1), batch=_scatter_batch
)
argsort = Primitive(
    "argsort",
    lambda x, axis: np.argsort(x, axis, kind="stable"),
    lambda x, axis: (x.shape, np.dtype(np.intp)),
    batch=batch_along,
)


def _along(x: Array, indices: Array, axis: int) -> list[Array]:
    """The full index that ``take_along_axis`` stands for."""
    return [
        indices
        if k == axis
        else np.expand_dims(indices_along(x, k), tuple(i for i in range(x.ndim) if i != k))
        for k in range(x.ndim)
    ]


gather_along = Primitive(
    "gather_along",
    np.take_along_axis,
    lambda x, indices, axis: (
        broadcast((*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape),
        x.dtype,
    ),
    [lambda g, out, x, indices, axis: Part(g, _along(x, indices, axis), (ARRAY,) * x.ndim)],
    batch=batch_along,
    uses=routed,
    drops=True,
    formula=lambda x, indices, axis: gather(
        x, *_along(x, indices, axis), pattern=(ARRAY,) * x.ndim
    ),
)


def _getitem(x: Array, index: Any) -> Array:
    arrays, pattern = split_index(index)
    return gather(x, *arrays, pattern=pattern) if arrays else gather_view(x, pattern=pattern)


IMPLEMENTATIONS[operator.getitem] = _getitem
