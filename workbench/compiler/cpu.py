"""Print a kernel for the CPU, as LLVM's assembly language with explicit vectors.

A wide row is walked a vector at a time, and the lanes are folded together at its end. Narrow rows
would leave lanes idle, so there each lane takes a row of its own, and nothing needs folding.

Neither has a loop for the remainder. The last vector moves back until it fits. It then computes a few
entries again, to the same values, and only sums have to leave those out.
"""

import math
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from workbench.compiler import mathematics
from workbench.compiler.staging import Form, Stage, Walk, neutral
from workbench.compiler.values import FUNCTIONS, REDUCTIONS, Value
from workbench.compiler.vectors import BOOL, BYTE, INDEX, Code, Vector, call, suffix, type_of, where

VECTOR_BYTES, NARROW_UP_TO = 64, int(os.environ.get("NARROW", 32))
RUN = 16  # Terms that are simply added up, before their total joins a more careful one.
AHEAD = int(
    os.environ.get("AHEAD", 2048)
)  # Memory is asked for at least this many bytes before it is needed.
TWICE = int(os.environ.get("TWICE", 2))


def _extreme(beats: Callable[[Vector, Vector], Vector], x: Vector, y: Vector) -> Vector:
    """As in NumPy, a NaN on either side wins."""
    return where(x != x, x, where(beats(x, y), x, y))


OPS: dict[str, Callable[..., Vector]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv, "negative": operator.neg, "absolute": abs,
    "less": operator.lt, "less_equal": operator.le, "equal": operator.eq,
    "greater": operator.gt, "greater_equal": operator.ge, "not_equal": operator.ne,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
    "invert": operator.invert, "where": where,
    "maximum": partial(_extreme, operator.gt), "minimum": partial(_extreme, operator.lt),
    **{name: partial(call, name) for name in ("sqrt", "floor", "ceil", "rint")},
    **{name: getattr(mathematics, name) for name in FUNCTIONS},
}  # fmt: skip
COMBINE = {"sum": OPS["add"], "max": OPS["maximum"], "min": OPS["minimum"]}


class Total:
    """A running sum or extreme, in three variables.

    The error of a sum grows with its length. So short runs are added to ``high``, and exactly what
    rounding drops there is added to ``low`` (Knuth's two-sum).
    """

    def __init__(self, code: Code, op: str, dtype: np.dtype, lanes: int, places: list[str]) -> None:
        self.code, self.op, self.places = code, op, places
        self.is_careful = op == "sum" and dtype.kind == "f"
        self.nothing = code.constant(neutral(op, dtype), dtype, lanes)

    def _read(self) -> list[Vector]:
        return [self.code.load(at, self.nothing.dtype, self.nothing.lanes) for at in self.places]

    def clear(self) -> None:
        for at in self.places:
            self.code.store(at, self.nothing)

    def add(self, x: Vector, is_fresh: Vector | None) -> None:
        run = self.code.load(self.places[0], self.nothing.dtype, self.nothing.lanes)
        more = COMBINE[self.op](x, run)
        is_masked = is_fresh is not None and self.op == "sum"
        self.code.store(self.places[0], where(is_fresh, more, run) if is_masked else more)

    def end_run(self) -> None:
        if self.is_careful:
            run, high, low = self._read()
            kept = (total := high + run) - high
            dropped = (high - (total - kept)) + (run - kept)
            for at, x in zip(self.places, (self.nothing, total, low + dropped), strict=True):
                self.code.store(at, x)

    def result(self, had_runs: bool = True) -> Vector:
        run, high, low = self._read()
        # Beside an infinity, what was dropped is NaN.
        return where(low == low, high + low, high) if self.is_careful and had_runs else run


class Printer:
    """``text`` defines ``kernel(start, stop, piece, *numbers, scratch, *arrays)``, for those rows of the table."""

    def __init__(self, form: Form) -> None:
        self.form, self.code, self.scratch_bytes = form, Code({}), 0
        self.is_narrow = form.width <= NARROW_UP_TO
        varying = [x for x in form.steps() if x.shape[1] == form.width and x.size > 1]
        lanes = VECTOR_BYTES // max([4, *(x.dtype.itemsize for x in varying)])
        # Two vectors at once keep the processor busy while each waits for its last step.
        if form.rows * form.width > 1 << 15 and (form.width == 1 or form.width >= 8 * lanes):
            lanes *= TWICE
        self.lanes = min(lanes, 1 << (form.rows if self.is_narrow else form.width).bit_length() - 1)
        self.row_step, self.column_step = (self.lanes, 1) if self.is_narrow else (1, self.lanes)
        self.values: dict[Value, Vector] = {}
        self.rooms: dict[Any, str] = {}
        self.has_memory_for: dict[Value, int] = {}

        names = ["scratch", *(f"array{k}" for k in range(len(form.dtypes)))]
        scratch, *self.arrays = map(self._data_of, names)
        address = self.code.value(INDEX, 1, f"ptrtoint ptr {scratch} to i64")
        self.scratch = self.code.at(scratch, -address & (VECTOR_BYTES - 1))
        self._kernel(*(Vector(self.code, name, INDEX, 1) for name in ("%start", "%stop", "%piece")))
        numbers = (f"double %number{k}" for k in range(len(form.numbers)))
        parameters = ", ".join(
            ["i64 %start, i64 %stop, i64 %piece", *numbers, *(f"ptr %{x}" for x in names)]
        )
        lines = [f"define i32 @kernel({parameters}) nounwind {{", *self.code.lines, "}", ""]
        self.text = "\n".join([*lines, *sorted(self.code.others.values(), key=str.isascii), ""])

    def _data_of(self, name: str) -> str:
        """The kernel gets NumPy's own objects. The address of the entries follows Python's header."""
        field = self.code.at(f"%{name}", self._index(object.__basicsize__))
        return self.code.value(INDEX, 1, f"load ptr, ptr {field}", "data").name

    def _index(self, n: Any, lanes: int = 1) -> Vector:
        return self.code.constant(n, INDEX, lanes)

    # The loops.

    def _kernel(self, start: Vector, stop: Vector, piece: Vector) -> None:
        code, form = self.code, self.form
        self.row = self.column = self.turn = self._index(0)
        self.fresh_rows = self.fresh_columns = None
        self.nans = code.variable(BOOL, self.lanes)
        code.store(self.nans, code.constant(False, BOOL, self.lanes))
        self._compute(form.once)
        self._for_each_total(lambda step, total: total.clear())
        with self._runs("row", start, stop, self.row_step, bool(form.steps("down"))) as rows:
            with rows as row:
                self.row, self.fresh_rows = self._fitted(row, stop, self.row_step)
                self._one_row()
            self._for_each_total(lambda step, total: total.end_run())
        self._for_each_total(partial(self._hand_over, piece))
        found = code.load(self.nans, BOOL, self.lanes).folded(operator.or_)
        code.write(f"ret {found.converted('zext', np.int32)}")

    @contextmanager
    def _runs(self, name: str, start: Any, stop: Any, step: int, has_runs: bool) -> Iterator[Any]:
        """Gives a loop to enter, which is one run long if there are runs."""
        if not has_runs:
            yield self.code.loop(name, start, stop, step)
            return
        with self.code.loop("run", start, stop, RUN * step) as first:
            yield self.code.loop(name, first, call("smin", first + RUN * step, stop), step)

    def _fitted(self, index: Vector, stop: Any, step: int) -> tuple[Vector, Vector | None]:
        """Where a vector starts once it fits, and which of its lanes have not been seen before."""
        if step == 1 or (isinstance(stop, int) and stop % step == 0):
            return index, None
        moved = call("smin", index, stop - step)
        lanes = self.code.constant(range(step), np.dtype(np.int32), step)
        return moved, lanes >= (index - moved).converted("trunc", np.int32)

    def _enter_column(self, turn: Vector) -> None:
        self.turn = turn
        self.column, self.fresh_columns = self._fitted(turn, self.form.width, self.column_step)

    def _one_row(self) -> None:
        form = self.form
        tiled = [x for x in form.steps("load", "store") if self._is_tiled(x)]
        for x in {x.detail: x for x in tiled if x.op == "load"}.values():
            self._transpose(x)
        busiest = max(form.stages, key=lambda stage: sum(x.cost for x in stage.per_entry))
        for number, stage in enumerate(form.stages):
            self.code.write(f"; Stage {number + 1}.")
            self._compute(stage.per_row)
            if stage.per_entry:
                self._along_row(stage, stage is busiest)
        if form.width == 1:
            self._prefetch()
        for x in tiled:
            if x.op == "store":
                self._transpose(x)

    def _along_row(self, stage: Stage, prefetches: bool) -> None:
        code, width = self.code, self.form.width
        self.totals = {
            x: self._total(x, x.op, self.lanes) for x in stage.per_entry if x.op in REDUCTIONS
        }
        for total in self.totals.values():
            total.clear()
        has_runs = width > RUN * self.column_step and any(
            x.is_careful for x in self.totals.values()
        )
        with self._runs("column", 0, width, self.column_step, has_runs) as columns:
            with columns as turn:
                self._enter_column(turn)
                if prefetches:
                    self._prefetch()
                for x in stage.fetched:
                    self.values[x] = code.load(
                        self._slot(x, x.dtype), x.dtype, self.values[x].lanes
                    )
                self._compute(stage.per_entry)
                for x in stage.kept:
                    code.store(self._slot(x, x.dtype), self.values[x])
            for total in self.totals.values() if has_runs else ():
                total.end_run()
        for x, total in self.totals.items():
            result = total.result(has_runs)
            self.values[x] = result if self.is_narrow else result.folded(COMBINE[x.op])

    def _compute(self, steps: list[Value]) -> None:
        code, values = self.code, self.values
        for step in steps:
            op, operands = step.op, [values[x] for x in step.operands]
            if op == "number":
                values[step] = code.constant(step.detail, step.dtype)
            elif op == "argument":
                given = Vector(code, f"%number{step.detail}", mathematics.DOUBLE, 1)
                values[step] = mathematics.cast(given, step.dtype)
                code.lines[-1] += f"  ; {step.dtype.type(self.form.numbers[step.detail])!s}"
            elif op == "load":
                values[step] = self._load(step)
            elif op == "store":
                self._store(step, *operands)
            elif op == "watch":
                code.store(
                    self.nans, code.load(self.nans, BOOL, self.lanes) | (operands[0] != operands[0])
                )
            elif op == "down":
                self._down(step).add(operands[0], self.fresh_rows)
            elif op in REDUCTIONS:
                self.totals[step].add(operands[0], self.fresh_columns)
            elif op in ("cast", "round"):
                values[step] = mathematics.cast(operands[0], step.dtype)
            else:
                values[step] = OPS[op](*operands)

    # Totals down the rows.

    def _total(self, step: Value, op: str, lanes: int) -> Total:
        places = [self.code.variable(step.dtype, lanes) for _ in range(3)]
        return Total(self.code, op, step.dtype, lanes, places)

    def _down(self, step: Value) -> Any:
        """One total of everything, or that of the present column."""
        if step.shape[1] > 1:
            places = [self._slot((step, k), step.dtype) for k in range(3)]
            return Total(self.code, step.detail[0], step.dtype, self.lanes, places)
        if step not in self.rooms:
            self.rooms[step] = self._total(step, step.detail[0], self.row_step)  # type: ignore[assignment]
        return self.rooms[step]

    def _for_each_total(self, act: Callable[[Value, Total], None]) -> None:
        for step in self.form.steps("down"):
            if step.shape[1] == 1:
                act(step, self._down(step))
                continue
            with self.code.loop("column", 0, self.form.width, self.column_step) as turn:
                self._enter_column(turn)
                act(step, self._down(step))

    def _hand_over(self, piece: Vector, step: Value, total: Total) -> None:
        result = total.result().folded(COMBINE[total.op]) if self.is_narrow else total.result()
        place = piece * step.shape[1] + self.column if step.shape[1] > 1 else piece
        self.code.store(
            self.code.at(self.arrays[step.detail[1]], place * step.dtype.itemsize), result
        )

    # Memory.

    def _slot(self, key: Any, dtype: np.dtype, turn: Vector | None = None) -> str:
        """A place in scratch memory, with a vector for each turn of the loop along a row."""
        if key not in self.rooms:
            self.rooms[key] = self.scratch_bytes  # type: ignore[assignment]
            size = math.ceil(self.form.width / self.column_step) * self.lanes * dtype.itemsize
            self.scratch_bytes += -size % VECTOR_BYTES + size
        offset = (turn or self.turn) * (self.row_step * dtype.itemsize)
        return self.code.at(self.scratch, offset + self.rooms[key])

    def _address(self, step: Value, row: Vector, column: Vector) -> Vector:
        offset = _offset(row, step.detail.rows)
        offset = offset + _offset(column, step.detail.columns) if step.shape[1] > 1 else offset
        return offset * step.dtype.itemsize

    def _load(self, step: Value) -> Vector:
        code, dtype, (array, rows, columns) = self.code, _stored(step.dtype), step.detail
        walk = rows if self.is_narrow else columns
        lanes = self.lanes if step.shape[not self.is_narrow] > 1 else 1
        row = self.row if step.shape[0] > 1 else self._index(0)
        if self._is_tiled(step):
            x = code.load(self._slot(step.detail, dtype), dtype, lanes)
        elif lanes == 1 or [stride for _, stride in walk] == [1]:
            x = code.load(
                code.at(self.arrays[array], self._address(step, row, self.column)), dtype, lanes
            )
        else:
            each = self._index(range(lanes), lanes)
            indices = (row + each, self.column) if self.is_narrow else (row, self.column + each)
            x = _gather(self.arrays[array], self._address(step, *indices), dtype)
        return x != 0 if step.dtype == BOOL else x

    def _store(self, step: Value, x: Vector) -> None:
        x = x.spread(self.lanes if step.shape[1] > 1 else self.row_step)
        x = x.converted("zext", BYTE) if x.dtype == BOOL else x
        if self._is_tiled(step):
            self.code.store(self._slot(step.detail, x.dtype), x)
        else:
            offset = self._address(step, self.row, self.column)
            self.code.store(self.code.at(self.arrays[step.detail.array], offset), x)

    def _is_dense(self, step: Value) -> bool:
        """Whether its entries follow one another, row after row."""
        width, place = self.form.width, step.detail
        strides = [stride for _, stride in place.rows + place.columns]
        return step.shape == (self.form.rows, width) and strides in ([width, 1], [1] * (width == 1))

    def _is_tiled(self, step: Value) -> bool:
        return self.is_narrow and self.lanes > 1 and self.form.width > 1 and self._is_dense(step)

    def _transpose(self, step: Value) -> None:
        """Between rows in memory, and a vector for each column in scratch.

        A perfect shuffle of n cards takes card p to 2p mod (n − 1). So four of them take entry
        r·width + c of sixteen rows to c·16 + r, and dealing undoes that.
        """
        code, lanes, width, dtype = self.code, self.lanes, self.form.width, _stored(step.dtype)
        name = f"@{step.op}_tile.{dtype.name}"
        if name not in code.others:
            inner, cards = Code(code.others), np.arange(width * lanes)
            shuffle = cards.reshape(2, -1).T.ravel()
            order = (shuffle if step.op == "load" else np.argsort(shuffle)).reshape(width, lanes)
            offsets = [inner.constant(k * lanes * dtype.itemsize, INDEX) for k in range(width)]
            deck = [inner.load(inner.at("%source", offset), dtype, lanes) for offset in offsets]
            for _ in range(lanes.bit_length() - 1):
                deck = [_picked(deck, picks) for picks in order]
            for offset, x in zip(offsets, deck, strict=True):
                inner.store(inner.at("%target", offset), x)
            head = f"\ndefine internal void {name}(ptr %source, ptr %target) nounwind {{"
            code.others[name] = "\n".join([head, *inner.lines, "  ret void", "}"])
        rows = code.at(self.arrays[step.detail.array], self.row * (width * dtype.itemsize))
        ends = rows, self._slot(step.detail, dtype, self._index(0))
        code.write(
            "call void {}(ptr {}, ptr {})".format(name, *ends[:: 1 if step.op == "load" else -1])
        )

    def _prefetch(self) -> None:
        """Ask for the next row while the arithmetic runs, or each loop would wait for memory in turn."""
        code, width = self.code, self.form.width
        if self.form.rows * width < 1 << 16 or not AHEAD:
            return
        code.others["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        entry = self.row * width + self.turn * self.row_step if width > 1 else self.row
        for step in {
            x.detail: x for x in self.form.steps("load", "store") if self._is_dense(x)
        }.values():
            size = step.dtype.itemsize
            ahead = max(AHEAD, width * self.row_step * size if len(self.form.stages) > 1 else 0)
            for line in range(0, self.lanes * size, VECTOR_BYTES):
                at = code.at(self.arrays[step.detail.array], entry * size + (ahead + line))
                code.write(
                    f"call void @llvm.prefetch.p0(ptr {at}, i32 0, i32 {os.environ.get('LOC', 3)}, i32 1)"
                )


def _stored(dtype: np.dtype) -> np.dtype:
    return BYTE if dtype == BOOL else dtype


def _offset(index: Vector, walk: Walk) -> Vector:
    offset = None
    for k, (n, stride) in reversed(list(enumerate(walk))):
        if stride:
            term = (index % n if k else index) * stride
            offset = term if offset is None else offset + term
        index = index // n if k else index
    return offset or index.code.constant(0, INDEX)


def _picked(deck: list[Vector], picks: np.ndarray) -> Vector:
    """These entries of the deck, which lie in two of its vectors."""
    lanes = len(picks)
    first, last = picks[0] // lanes, picks[-1] // lanes
    order = picks % lanes + lanes * (picks // lanes != first)
    return deck[first].shuffled(order.tolist(), deck[last])


def _gather(array: str, offsets: Vector, dtype: np.dtype) -> Vector:
    code, lanes, kind = offsets.code, offsets.lanes, type_of(dtype, offsets.lanes)
    pointers = f"<{lanes} x ptr> {code.at(array, offsets)}"
    head = f"{kind} @llvm.masked.gather.{suffix(Vector(code, '', dtype if dtype.itemsize > 2 else np.dtype(f'i{dtype.itemsize}'), lanes))}.v{lanes}p0"
    code.others[head] = f"declare {head}(<{lanes} x ptr>, i32, <{lanes} x i1>, {kind})"
    every = code.constant(True, BOOL, lanes)
    return code.value(dtype, lanes, f"call {head}({pointers}, i32 1, {every}, {kind} poison)")
