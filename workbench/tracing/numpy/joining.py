"""Joining arrays, and splitting them."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optree
from numpy.lib.array_utils import normalize_axis_index

from workbench.arrays.devices import Array
from workbench.tracing.numpy.axes import cut, length
from workbench.tracing.numpy.grids import arange, linspace
from workbench.tracing.numpy.repeating import plain, rearranged
from workbench.tracing.operands import Like, as_operand, constant, implements
from workbench.tracing.primitives.shapes import concatenate, expand_dims
from workbench.tracing.refusals import unsupported
from workbench.tracing.tracer import Tracer


@implements(np.concatenate)
def _concatenate(arrays: Sequence[Array], axis: int | None = 0, *, dtype: Any = None) -> Array:
    pieces = [as_operand(x) for x in arrays]
    if axis is None:
        pieces, axis = [np.ravel(x) for x in pieces], 0
    joined = concatenate(*pieces, axis=normalize_axis_index(axis, np.ndim(pieces[0])))
    return joined if dtype is None else joined.astype(dtype)


@implements(np.stack)
def _stack(arrays: Sequence[Array], axis: int = 0, *, dtype: Any = None) -> Array:
    return _concatenate([expand_dims(as_operand(x), axis=axis) for x in arrays], axis, dtype=dtype)


def _arrays(pieces: Any) -> list[Array]:
    """Numbers and lists become arrays, on the device of the traced pieces."""
    pieces = [as_operand(x) for x in pieces]
    like = next((x for x in pieces if isinstance(x, Tracer)), None)
    return pieces if like is None else [constant(x, like) for x in pieces]


@implements(np.hstack)
def _hstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    pieces = [np.atleast_1d(x) for x in _arrays(tup)]
    return _concatenate(pieces, 0 if pieces[0].ndim == 1 else 1, dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    return _concatenate([np.atleast_2d(x) for x in _arrays(tup)], 0, dtype=dtype)


@implements(np.dstack)
def _dstack(tup: Sequence[Array]) -> Array:
    return _concatenate([np.atleast_3d(x) for x in _arrays(tup)], 2)


def _column(x: Array) -> Array:
    return np.atleast_2d(x).T if x.ndim < 2 else x


@implements(np.column_stack)
def _column_stack(tup: Sequence[Array]) -> Array:
    return _concatenate([_column(x) for x in _arrays(tup)], 1)


@implements(np.append)
def _append(arr: Like, values: Like, axis: int | None = None) -> Array:
    return _concatenate([arr, values], axis)


def _depth(blocks: Any) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("np.block takes lists of blocks, and not tuples.")
    if not isinstance(blocks, list):
        return 0
    if len(depths := set(map(_depth, blocks))) != 1:
        raise ValueError("The lists of np.block must all be equally deep, and none empty.")
    return 1 + depths.pop()


@implements(np.block)
def _block(arrays: Any) -> Array:
    """The innermost lists are joined along the last axis, and those around them along the one before."""
    depth = _depth(arrays)
    leaves = _arrays(optree.tree_leaves(arrays))
    rank, remaining = max(depth, *(x.ndim for x in leaves)), iter(leaves)

    def joined(blocks: Any, level: int) -> Array:
        if level:
            return _concatenate([joined(x, level - 1) for x in blocks], -level)
        leaf = next(remaining)
        return leaf[(None,) * (rank - leaf.ndim)]

    return joined(arrays, depth)


def _spelled_out(item: Any) -> Array:
    """In ``np.r_``, a slice is a range, and an imaginary step is its number of points."""
    if not isinstance(item, slice):
        return as_operand(item)
    start = 0 if item.start is None else item.start
    if isinstance(item.step, complex):
        return linspace(start, item.stop, int(abs(item.step)))
    return arange(start, item.stop, item.step)


def _by_index(joiner: Any, join: Callable[[list[Array]], Array]) -> Callable[[Any], Array]:
    def joined(index: Any) -> Array:
        items = list(index) if isinstance(index, tuple) else [index]
        directive = items.pop(0) if isinstance(items[0], str) else None
        if directive in ("r", "c"):
            unsupported("numpy.matrix")
        items = [_spelled_out(item) for item in items]
        dtype = np.result_type(*items)
        pieces = [x.astype(dtype) for x in _arrays(items)]
        if directive is None:
            return join(pieces)
        return rearranged(lambda *numbers: joiner[(directive, *numbers)], *pieces)

    return joined


implements(np.r_)(_by_index(np.r_, lambda xs: _concatenate([np.atleast_1d(x) for x in xs])))
implements(np.c_)(_by_index(np.c_, lambda xs: _concatenate([_column(x) for x in xs], -1)))


@implements(np.array_split, view=True)
def _array_split(ary: Like, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if np.ndim(ends := plain(indices_or_sections)) == 0:
        parts = np.array_split(np.arange(length(ary, axis)), ends)
        ends = np.cumsum([len(part) for part in parts])[:-1]
    ends = [None, *map(operator.index, ends), None]
    return [cut(ary, axis, start, stop) for start, stop in itertools.pairwise(ends)]


@implements(np.split, view=True)
def _split(ary: Like, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if np.ndim(count := plain(indices_or_sections)) == 0 and length(ary, axis) % count:
        raise ValueError(f"{length(ary, axis)} entries do not split into {count} equal parts.")
    return _array_split(ary, indices_or_sections, axis)


@implements(np.hsplit, view=True)
def _hsplit(ary: Like, indices_or_sections: Any) -> list[Array]:
    return _split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements(np.vsplit, view=True)
def _vsplit(ary: Like, indices_or_sections: Any) -> list[Array]:
    return _split(ary, indices_or_sections, 0)


@implements(np.dsplit, view=True)
def _dsplit(ary: Like, indices_or_sections: Any) -> list[Array]:
    return _split(ary, indices_or_sections, 2)


@implements(np.unstack, view=True)
def _unstack(x: Like, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.moveaxis(x, axis, 0))
