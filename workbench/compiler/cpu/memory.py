"""How a vector gets to and from memory, whatever the array's strides."""

from typing import Any

import numpy as np

from workbench.compiler.cpu.vectors import BOOL, BYTE, INDEX, Code, Vector, suffix, type_of
from workbench.compiler.staging import NARROW_UP_TO, Form, Walk
from workbench.compiler.values import Value

LINE = 64  # Bytes in a line of the cache.
AHEAD = 1024  # Memory is asked for at least this many bytes before it is needed.


class Memory:
    """The kernel's arrays and its scratch, as seen from the present ``row`` and ``column``.

    The lanes run down the rows if these are narrow, and otherwise along one.
    """

    def __init__(self, code: Code, form: Form, lanes: int) -> None:
        self.code, self.form, self.lanes = code, form, lanes
        self.is_narrow = form.is_narrow
        self.row_step, self.column_step = (lanes, 1) if self.is_narrow else (1, lanes)
        # ``turn`` is the column before the last vector of a row has been moved back to fit.
        self.row = self.column = self.turn = self.zero = code.constant(0, INDEX)
        self.rooms: dict[Any, int] = {}
        self.scratch_bytes = 0
        self.names = ["%scratch", *(f"%array{k}" for k in range(len(form.dtypes)))]
        # The kernel gets NumPy's own objects. The address of the entries follows Python's header.
        fields = [code.at(name, object.__basicsize__) for name in self.names]
        scratch, *self.arrays = (
            code.value(INDEX, 1, f"load ptr, ptr {x}", "data").name for x in fields
        )
        self.scratch = code.at(
            scratch, -code.value(INDEX, 1, f"ptrtoint ptr {scratch} to i64") & (LINE - 1)
        )

    def _room(self, key: Any, dtype: np.dtype, entries: int, index: Vector) -> str:
        if key not in self.rooms:
            self.rooms[key] = self.scratch_bytes
            self.scratch_bytes += -(-entries * dtype.itemsize // LINE) * LINE
        return self.code.at(self.scratch, index * dtype.itemsize + self.rooms[key])

    def slot(self, key: Any, dtype: np.dtype, turn: Vector | None = None) -> str:
        """A place in scratch, with a vector for each turn of the loop along a row."""
        entries = self.form.width * self.row_step + self.lanes
        return self._room(key, dtype, entries, (turn or self.turn) * self.row_step)

    def _entry(self, step: Value, row: Vector, column: Vector) -> str:
        array, rows, columns = step.detail
        offset = _offset(row, rows) + _offset(column, columns)
        return self.code.at(self.arrays[array], offset * step.dtype.itemsize)

    def load(self, step: Value) -> Vector:
        code, dtype = self.code, _stored(step)
        along, walk = (0, step.detail.rows) if self.is_narrow else (1, step.detail.columns)
        lanes = self.lanes if step.shape[along] > 1 else 1
        # A vector may lie within the innermost loop of several, if it never straddles two of its runs.
        is_in_order = lanes == 1 or (
            walk[-1][1] == 1 and (len(walk) == 1 or walk[-1][0] % lanes == 0)
        )
        if self.is_tiled(step):
            x = code.load(self.slot(step.detail, dtype), dtype, lanes)
        elif period := self._period(step):
            x = code.load(
                self._room(step.detail, dtype, period + lanes, self.row % period), dtype, lanes
            )
        elif is_in_order:
            x = code.load(self._entry(step, self.row, self.column), dtype, lanes)
        else:
            each = code.constant(range(lanes), INDEX, lanes)
            indices = (
                (self.row + each, self.column) if self.is_narrow else (self.row, self.column + each)
            )
            pointers = f"<{lanes} x ptr> {self._entry(step, *indices)}"
            nothing, every = Vector(code, "poison", dtype, lanes), code.constant(True, BOOL, lanes)
            head = f"{type_of(dtype, lanes)} @llvm.masked.gather.{suffix(nothing)}.v{lanes}p0"
            code.others[head] = (
                f"declare {head}(<{lanes} x ptr>, i32, <{lanes} x i1>, {type_of(dtype, lanes)})"
            )
            x = code.value(dtype, lanes, f"call {head}({pointers}, i32 1, {every}, {nothing})")
        return x != 0 if step.dtype == BOOL else x

    def store(self, step: Value, x: Vector) -> None:
        x = x.spread(self.lanes if step.shape[1] > 1 else self.row_step)
        place = (
            self.slot(step.detail, x.dtype)
            if self.is_tiled(step)
            else self._entry(step, self.row, self.column)
        )
        self.code.store(place, x.converted("zext", BYTE) if x.dtype == BOOL else x)

    # A short array that repeats, such as a λ for each column, is written out until it fills any vector.

    def _period(self, step: Value) -> int:
        rows = step.detail.rows
        repeats = self.form.width == 1 and len(rows) > 1 and rows[0][1] == 0
        return period if repeats and (period := self.form.rows // rows[0][0]) <= NARROW_UP_TO else 0

    def write_out_periods(self) -> None:
        for step in {x.detail: x for x in self.form.steps("load") if self._period(x)}.values():
            dtype, entries = _stored(step), self._period(step) + self.lanes
            with self.code.loop("entry", 0, entries, 1) as k:
                x = self.code.load(self._entry(step, k, self.zero), dtype, 1)
                self.code.store(self._room(step.detail, dtype, entries, k), x)

    # Narrow rows are turned a tile at a time, so that each column becomes a vector.

    def _is_dense(self, step: Value) -> bool:
        """Whether its entries follow one another, row after row."""
        width, strides = (
            self.form.width,
            [stride for _, stride in step.detail.rows + step.detail.columns],
        )
        return strides == ([width, 1] if width > 1 else [1]) and step.shape[1] == width

    def is_tiled(self, step: Value) -> bool:
        return self.row_step > 1 and self.form.width > 1 and self._is_dense(step)

    def turn_tiles(self, op: str) -> None:
        for step in {x.detail: x for x in self.form.steps(op) if self.is_tiled(x)}.values():
            ends = (
                self._entry(step, self.row, self.zero),
                self.slot(step.detail, step.dtype, self.zero),
            )
            source, target = ends if op == "load" else ends[::-1]
            self.code.write(
                f"call void {self._turning(op, _stored(step))}(ptr {source}, ptr {target})"
            )

    def _turning(self, op: str, dtype: np.dtype) -> str:
        """A perfect shuffle of n cards takes card p to 2p mod (n − 1).

        So four of them take entry r·width + c of sixteen rows to c·16 + r, and dealing undoes that.
        """
        if (name := f"@{op}_tile.{dtype.name}") not in self.code.others:
            code, lanes, width = Code(self.code.others), self.lanes, self.form.width
            shuffle = np.arange(width * lanes).reshape(2, -1).T.ravel()
            order = (shuffle if op == "load" else np.argsort(shuffle)).reshape(width, lanes)
            offsets = range(0, width * lanes * dtype.itemsize, lanes * dtype.itemsize)
            deck = [code.load(code.at("%source", offset), dtype, lanes) for offset in offsets]
            for _ in range(lanes.bit_length() - 1):
                deck = [_picked(deck, picks) for picks in order]
            for offset, x in zip(offsets, deck, strict=True):
                code.store(code.at("%target", offset), x)
            code.write("ret void")
            code.others[name] = code.text(f"internal void {name}(ptr %source, ptr %target)")
        return name

    def prefetch(self) -> None:
        """Ask for the next row while the arithmetic runs, or each loop would wait for memory in turn."""
        code, width = self.code, self.form.width
        code.others["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        entry = self.row * width + self.turn * self.row_step if width > 1 else self.row
        for step in {
            x.detail: x for x in self.form.steps("load", "store") if self._is_dense(x)
        }.values():
            size = step.dtype.itemsize
            ahead = max(AHEAD, width * self.row_step * size if len(self.form.stages) > 1 else 0)
            for line in range(0, self.lanes * size, LINE):
                at = code.at(self.arrays[step.detail.array], entry * size + (ahead + line))
                code.write(f"call void @llvm.prefetch.p0(ptr {at}, i32 0, i32 3, i32 1)")


def _stored(step: Value) -> np.dtype:
    return BYTE if step.dtype == BOOL else step.dtype


def _offset(index: Vector, walk: Walk) -> Any:
    offset: Any = 0
    for k, (n, stride) in reversed(list(enumerate(walk))):
        if stride and n > 1:
            offset = (index % n if k else index) * stride + offset
        index = index // n if k else index
    return offset


def _picked(deck: list[Vector], picks: np.ndarray) -> Vector:
    """These entries of the deck, which lie in two of its vectors."""
    lanes = len(picks)
    first, last = picks[0] // lanes, picks[-1] // lanes
    return deck[first].shuffled(
        (picks % lanes + lanes * (picks // lanes != first)).tolist(), deck[last]
    )
