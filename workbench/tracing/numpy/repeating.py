"""Entries repeated, dropped or moved about.

Where the pattern is intricate, NumPy itself works it out: it rearranges the entries' numbers, and
those then pick the entries.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, to_host
from workbench.tracing.numpy.axes import cut, length, picked, with_axis
from workbench.tracing.operands import Like, constant, implements
from workbench.tracing.primitives.reductions import Axis, axes_of
from workbench.tracing.primitives.shapes import indices_along
from workbench.tracing.refusals import Untraceable
from workbench.tracing.tracer import Tracer, known


def plain(x: Any, repair: str = "Pass it as a Python value, which is frozen.") -> Any:
    """An option that decides a shape, such as a count, as NumPy needs it."""
    if isinstance(x, list | tuple):
        return [plain(item, repair) for item in x]
    try:
        x = x.known_now() if isinstance(x, Tracer) else x
    except Untraceable:
        raise Untraceable(
            "The shape of this step's result depends on a traced value, which is not known under "
            f"wb.function or wb.vmap. {repair}"
        ) from None
    return to_host(x) if hasattr(x, "dtype") else x


def rearranged(function: Callable[..., Any], *arrays: Array) -> Array:
    """``function(*arrays)``, for a function that only moves entries, and fills gaps with zeros."""
    sizes = [math.prod(known(x.shape)) for x in arrays]
    starts = itertools.accumulate(sizes, initial=1)
    numbers = [
        np.arange(start, start + size).reshape(x.shape)
        for x, size, start in zip(arrays, sizes, starts, strict=False)
    ]
    zero = constant(np.zeros(1, arrays[0].dtype), arrays[0])
    entries = np.concatenate([zero, *map(np.ravel, arrays)])
    return picked(entries, 0, function(*numbers).astype(np.intp))


@implements(np.tile)
def _tile(A: Like, reps: Any) -> Array:
    counts = np.ravel(plain(reps)).tolist()
    rank = max(len(counts), A.ndim)
    counts, sizes = [1] * (rank - len(counts)) + counts, (1,) * (rank - A.ndim) + known(A.shape)
    pairs = list(zip(counts, sizes, strict=True))
    apart = A.reshape([n for size in sizes for n in (1, size)])
    tiles = np.broadcast_to(apart, [n for pair in pairs for n in pair])
    return tiles.reshape([count * size for count, size in pairs]).copy()


@implements(np.repeat)
def _repeat(a: Like, repeats: Any, axis: int | None = None) -> Array:
    (a, axis), repeats = with_axis(a, axis), plain(repeats)
    if np.ndim(repeats) or None in a.shape:
        return picked(a, axis, np.repeat(np.arange(length(a, axis)), repeats))
    # The gradient of a broadcast is a sum, which is faster than a scatter.
    before, size, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    copies = np.broadcast_to(np.expand_dims(a, axis + 1), (*before, size, int(repeats), *after))
    return copies.reshape(*before, size * int(repeats), *after).copy()


@implements(np.resize)
def _resize(a: Like, new_shape: Any) -> Array:
    return rearranged(lambda numbers: np.resize(numbers, plain(new_shape)), a)


@implements(np.delete)
def _delete(arr: Like, obj: Any, axis: int | None = None) -> Array:
    arr, axis = with_axis(arr, axis)
    return picked(arr, axis, np.delete(np.arange(length(arr, axis)), plain(obj)))


@implements(np.insert)
def _insert(arr: Like, obj: Any, values: Like, axis: int | None = None) -> Array:
    values = values.astype(arr.dtype)
    return rearranged(lambda old, new: np.insert(old, plain(obj), new, axis), arr, values)


@implements(np.roll)
def _roll(a: Like, shift: Any, axis: Axis = None) -> Array:
    if axis is None:
        return _roll(np.ravel(a), shift, 0).reshape(a.shape)
    shifts = list(shift) if np.ndim(shift) else [shift]
    for which, k in np.broadcast(np.arange(len(shifts)), axis):
        steps, size = shifts[which], max(length(a, k), 1)
        if isinstance(steps, Tracer):
            a = picked(a, k, (indices_along(a, k) - steps) % size)
        else:
            start = -int(steps) % size
            a = np.concatenate([cut(a, k, start), cut(a, k, 0, start)], k)
    return a


def _rolled_by_half(sign: int) -> Callable[..., Array]:
    def shift(x: Like, axes: Axis = None) -> Array:
        axes = axes_of(x, axes)
        return _roll(x, [sign * (length(x, k) // 2) for k in axes], axes)

    return shift


implements(np.fft.fftshift)(_rolled_by_half(1))
implements(np.fft.ifftshift)(_rolled_by_half(-1))
