"""The ways to write into an array: ``x[i] = y``, ``out=``, ``np.add.at`` and their kin."""

import math
import operator
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, is_array
from workbench.arrays.dtypes import dtype_of
from workbench.tracing.inference import broadcast, shape_of
from workbench.tracing.operands import Like, Operand, as_operand, constant, holds, implements
from workbench.tracing.primitives.indexing import (
    ARRAY,
    gather,
    gather_view,
    is_mask,
    joined_index,
    scatter,
    split_index,
)
from workbench.tracing.primitives.shapes import astype, broadcast_like, concatenate
from workbench.tracing.refusals import Untraceable
from workbench.tracing.runs import RUN
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer, known
from workbench.tracing.writing.handles import Flat, Handle, current


def _target(x: Any, *written: Any) -> Array:
    """What a write goes to: a handle, or the plain array itself if nothing traced is written."""
    if isinstance(x := as_operand(x) if is_array(x) else x, Handle):
        if x.shape == () and x.is_number:
            raise TypeError("A number cannot be written to. Give its name a new value.")
        x.memory.check()
        if (
            x.is_view
            and isinstance(places := x.places(), np.ndarray)
            and not places.flags.writeable
        ):
            raise ValueError("assignment destination is read-only")
        return x
    if not is_array(x):
        raise Untraceable(
            "A derivative rule cannot write to its operands. Write np.where(mask, new, old)."
            if isinstance(x, Tracer)
            else f"A traced value cannot be written into a {type(x).__name__}. Use a NumPy array."
        )
    if (run := RUN.get()) is None:
        raise Untraceable(
            "Only the thread that called the transform can write a traced value into a plain array. "
            "Return the value from this thread, and write it there."
        )
    run.snapshots.recall()
    return run.shadows.cast(x) if holds(written) else x


def _stored(value: Any, target: Array) -> Array:
    """A value in the target's dtype, which no one else can change."""
    value = current(value)
    if isinstance(value, Tracer):
        value.check_alive()
        return value if value.dtype == target.dtype else astype(value, dtype=target.dtype)
    like = target.memory.value if isinstance(target, Handle) else target
    return constant(value, like).astype(target.dtype)


def _fitted(value: Array, shape: Any) -> Array:
    """The value without the leading axes of length 1 that the places lack, if it then broadcasts."""
    if shape is None or value.shape is None or value.shape == shape:
        return value
    extra = max(value.ndim - len(shape), 0)
    pairs = zip(value.shape[::-1], (*shape[::-1], *(1,) * extra), strict=False)
    if any(None not in (m, n) and m not in (1, n) for m, n in pairs):
        raise ValueError(
            f"could not broadcast input array from shape {value.shape} into shape {shape}"
        )
    return value[(0,) * extra] if extra else value


def _is_everything(pattern: tuple[Any, ...]) -> bool:
    return all(part is ... or part == slice(None) for part in pattern)


def _part_taken(x: Any) -> tuple[Handle, Any] | None:
    """For a view that an index gave: its base, and that index."""
    recipe = x.recipe if isinstance(x, Handle) else None
    is_part = recipe and recipe.primitive is gather_view
    return (recipe.base, recipe.options["pattern"]) if recipe and is_part else None


def _large_block(x: Handle, pattern: tuple[Any, ...]) -> list[range] | None:
    """The ranges of a write to most of an array, as in a stencil. It may cost the whole array."""
    if x.memory.pieces or not x.memory.has_sizes:
        return None
    if (part := _part_taken(x)) and _is_everything(pattern) and len(pattern) <= x.ndim:
        x, pattern = part
    if x.is_view or len(pattern) > x.ndim:
        return None
    if not all(isinstance(cut, slice) and cut.step in (None, 1) for cut in pattern):
        return None
    cuts: Any = (*pattern, *[slice(None)] * x.ndim)
    block = [range(n)[cut] for n, cut in zip(x.shape, cuts, strict=False)]
    return block if 2 * math.prod(map(len, block)) > x.size else None


def _spliced(old: Array, new: Array, block: list[range], axis: int = 0) -> Array:
    """``old`` with ``new`` in this block. Slices and joins copy far faster than lists of places."""
    if axis == len(block):
        return new
    start, stop = block[axis].start, block[axis].stop
    if stop - start == old.shape[axis]:
        return _spliced(old, new, block, axis + 1)
    cuts = slice(start), slice(start, stop), slice(stop, None)
    before, inside, after = (old[(slice(None),) * axis + (cut,)] for cut in cuts)
    parts = before, _spliced(inside, new, block, axis + 1), after
    return concatenate(*(part for part in parts if part.size), axis=axis)


@implements(operator.setitem)
def assign(x: Any, index: Any, value: Any) -> None:
    """``x[index] = value``."""
    arrays, pattern = split_index(index)
    arrays, value = [current(a) for a in arrays], as_operand(value)
    # The last step of ``x[a:b] += y`` changes nothing.
    if (part := _part_taken(value)) and part[0] is x and part[1] == pattern:
        _target(x)
        return
    stored = _stored(value, x)
    x = _target(x, stored, *arrays)
    if not isinstance(x, Handle):
        x[joined_index(pattern, arrays)] = stored
    elif not x.is_view and _is_everything(pattern) and len(pattern) <= max(len(x.shape or ()), 1):
        stored, old = _fitted(stored, x.shape), x.memory.value
        same = stored.shape == x.shape and x.memory.has_sizes
        x.memory.replace(stored if same else broadcast_like(stored, old))
    elif block := _large_block(x, pattern):
        shape = tuple(map(len, block))
        new = stored if stored.shape == shape else np.broadcast_to(_fitted(stored, shape), shape)
        x.memory.replace(_spliced(x.memory.value, new, block))
    elif (
        pattern == (ARRAY,)
        and is_mask(mask := arrays[0])
        and holds(mask)
        and stored.ndim <= x.ndim - mask.ndim
    ):
        # Unlike a list of places, this has a shape that does not depend on the mask.
        assign(x, ..., np.where(mask[(..., *(None,) * (x.ndim - mask.ndim))], stored, x.value))
    else:
        places = gather(x.places(), *arrays, pattern=pattern)
        x.memory.write(places, _fitted(stored, shape_of(places)))


def _write_result(out: Any, result: Array) -> Array:
    """``out=``, and ``x += y``. NumPy holds these to the target's shape and kind."""
    shape, wanted = shape_of(result), shape_of(out)
    if None not in (shape, wanted) and None not in wanted and broadcast(shape, wanted) != wanted:
        raise ValueError(f"An array of shape {wanted} cannot take on shape {shape}.")
    if dtype_of(out).kind in "biu" and not np.can_cast(
        dtype_of(result), dtype_of(out), "same_kind"
    ):
        raise TypeError(
            f"An array of {dtype_of(out)} cannot take a result of {dtype_of(result)}. Make it a float."
        )
    assign(out, ..., result)
    return as_operand(out)


IMPLEMENTATIONS["out="] = _write_result


@implements(np.add.at)
def _add_at(a: Any, indices: Any, b: Operand) -> None:
    arrays, pattern = split_index(indices)
    arrays = [current(part) for part in arrays]
    if not isinstance(x := _target(a, current(b), *arrays), Handle):
        return np.add.at(x, joined_index(pattern, arrays), current(b))
    places = gather(x.places(), *arrays, pattern=pattern)
    added = broadcast_like(_stored(b, x), places)
    if isinstance(places, Tracer):
        return assign(x, ..., x.value + scatter(added, x.value, *arrays, pattern=pattern))
    # Touch only the entries that are named, so that a loop of such calls stays linear.
    unique, which = np.unique(places, return_inverse=True)
    old = x.memory.read(unique)
    terms = concatenate(old, np.ravel(added), axis=0)
    order = np.concatenate([np.arange(len(unique)), np.ravel(which)])
    x.memory.write(unique, scatter(terms, old, order, pattern=(ARRAY,)))


implements(np.subtract.at)(lambda a, indices, b: _add_at(a, indices, np.negative(as_operand(b))))


@implements(np.copyto)
def _copyto(dst: Any, src: Operand, casting: str = "same_kind", where: Any = True) -> None:
    _write_result(dst, src if where is True else np.where(where, src, as_operand(dst)))


def _cycled(values: Array, count: int) -> Array:
    return np.ravel(values)[np.arange(count) % values.size]


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Like) -> None:
    steps = np.arange(min(known(a.shape)))
    assign(a, (steps,) * a.ndim, _cycled(val, len(steps)))


@implements(np.put)
def _put(a: Any, ind: Any, v: Like) -> None:
    places = np.ravel(ind)
    Flat(a)[places] = _cycled(v, len(places))


@implements(np.putmask)
def _putmask(a: Any, mask: Like, values: Like) -> None:
    assign(a, ..., np.where(mask, _cycled(values, a.size).reshape(a.shape), as_operand(a)))


@implements(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Like, values: Like, axis: int) -> None:
    index = list(np.ix_(*map(range, known(arr.shape))))
    index[axis] = indices
    assign(arr, tuple(index), values)
