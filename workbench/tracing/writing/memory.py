"""Memory that can be written to, made of values that cannot.

A write computes nothing. It adds its value to a list of pieces, and notes for each entry which piece
holds it now. A read gathers from the pieces that it needs. So filling n slots costs n, and no trace
has to know that anything was written.

A place is an entry's number, counted in C order. NumPy finds the places of a view or an index: it
takes the same view of an array of all the numbers.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of
from workbench.tracing.inference import shape_of
from workbench.tracing.operands import constant
from workbench.tracing.primitives.indexing import ARRAY, gather, scatter_max
from workbench.tracing.primitives.shapes import (
    broadcast_like,
    concatenate,
    entry_numbers,
    indices_along,
    reshape_like,
)

UNSURE_OF_VIEW = (
    "NumPy's reshape gives a view of some layouts in memory and a copy of others, and a trace cannot "
    "tell which this was. One of the two arrays has been written to since. Take .copy() first."
)


class Memory:
    """What an array and its views share."""

    version = 0  # The number of writes.
    is_in_doubt = False  # Whether it may have been lost.
    _lost = ""  # Why the contents are no longer known, if they are not.
    steps: tuple[int, ...] = ()  # The strides, in entries, of an argument that is not in C order.
    _numbers: Any = None
    # Once there are pieces: for each entry, the piece that holds it and its place in that piece.
    _holder: Any = None
    _place: Any = None
    # Memories that may or may not be one in NumPy share a list, which holds their count of writes.
    _twins: list[int] | None = None
    _twins_seen = 0

    def __init__(self, value: Array, in_c_order: bool) -> None:
        self.value, self.in_c_order = value, in_c_order
        self.pieces: list[Array] = []

    @property
    def has_sizes(self) -> bool:
        shape = shape_of(self.value)
        return shape is not None and None not in shape

    def numbers(self) -> Array:
        """The place of each entry. They are traced where a size is not known."""
        if self._numbers is None and self.has_sizes:
            size = math.prod(shape := shape_of(self.value))
            self._numbers = np.arange(size, dtype=np.int32 if size < 2**31 else None).reshape(shape)
            if self.steps:
                self._numbers = _laid_out(self._numbers, self.steps)
        elif self._numbers is None:
            self._numbers = entry_numbers(self.value)
        return self._numbers

    def lose(self, reason: str) -> None:
        self.is_in_doubt, self._lost = True, reason

    def twin_of(self, other: "Memory") -> None:
        self.is_in_doubt = other.is_in_doubt = True
        self._twins = other._twins = other._twins or [other._twins_seen]
        self._twins_seen = other._twins_seen

    @property
    def is_lost(self) -> bool:
        return bool(self._lost or (self._twins and self._twins[0] != self._twins_seen))

    def check(self) -> None:
        if self.is_lost:
            raise RuntimeError(self._lost or UNSURE_OF_VIEW)

    def whole(self) -> Array:
        if self.pieces:
            self.value, self.pieces = self.read(self.numbers()), []
        return self.value

    def replace(self, value: Array) -> None:
        """Write over every entry."""
        self.value, self.pieces = value, []
        self._count_write()

    def read(self, places: np.ndarray) -> Array:
        if not self.pieces:
            return _take(self.value, places)
        holders, within = self._holder[places], self._place[places]
        if places.ndim == 0 or places.size == 0 or holders.min() == holders.max():
            return _take(self.pieces[holders.flat[0] if places.size else 0], within)
        order = np.argsort(holders, axis=None, kind="stable")
        holders, within = holders.ravel()[order], within.ravel()[order]
        starts = np.flatnonzero(np.diff(holders, prepend=-1))
        groups = zip(holders[starts], np.split(within, starts[1:]), strict=True)
        joined = concatenate(*(_take(self.pieces[k], inside) for k, inside in groups), axis=0)
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        value = _take(joined, back.reshape(places.shape))
        self._note(places, value)  # The next read of these entries needs only this piece.
        return value

    def write(self, places: Array, value: Array) -> None:
        """``value`` broadcasts to the places. Of several writes to one place, the last stays."""
        if isinstance(places, np.ndarray | np.generic):
            if not self.pieces:
                self.pieces, self._place = [self.value], self.numbers().flatten()
                self._holder = np.zeros_like(self._place)
            self._note(places, value)
            self._count_write()
            return
        # Which places these are is not known until the graph runs, so every entry has to be asked.
        old, new = np.ravel(self.whole()), np.ravel(broadcast_like(value, places))
        places = np.ravel(places)
        counts = indices_along(places, 0) + 1
        last = scatter_max(counts, np.zeros_like(old, np.int64), places, pattern=(ARRAY,))
        new = concatenate(constant(np.zeros(1, dtype_of(new)), old), new, axis=0)
        merged = np.where(last > 0, gather(new, last, pattern=(ARRAY,)), old)
        self.replace(reshape_like(merged, self.value))

    def _note(self, places: Array, value: Array) -> None:
        shape = shape_of(value)
        self._place[places] = np.arange(math.prod(shape)).reshape(shape) if shape else 0
        self._holder[places] = len(self.pieces)
        self.pieces.append(value)

    def _count_write(self) -> None:
        self.version += 1
        if self._twins:
            self._twins[0] = self._twins_seen = self._twins_seen + 1


def _laid_out(x: np.ndarray, steps: tuple[int, ...]) -> np.ndarray:
    """A copy with these strides, of which NumPy takes views just where it would of the original."""
    spans = [(n - 1) * step for n, step in zip(x.shape, steps, strict=True)]
    room = np.empty(1 + sum(map(abs, spans)), x.dtype)
    start = -sum(span for span in spans if span < 0)
    copy = as_strided(room[start:], x.shape, [step * x.itemsize for step in steps])
    copy[...] = x
    return copy


def _take(piece: Array, places: Array) -> Array:
    """The entries of a piece at these places, by the cheapest step that gives them."""
    shape = shape_of(piece)
    if places.ndim == 0:
        index = np.unravel_index(places, shape)
        return gather(piece, pattern=tuple(map(int, index))) if shape else piece
    if places.size == math.prod(shape) and (places.ravel() == np.arange(places.size)).all():
        return piece if shape == places.shape else np.reshape(piece, places.shape)
    if not shape:
        return np.broadcast_to(piece, places.shape)
    index = np.unravel_index(places, shape)
    return gather(piece, *index, pattern=(ARRAY,) * len(shape))
