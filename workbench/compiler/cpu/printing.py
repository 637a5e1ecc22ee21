"""Print a kernel for the CPU, as LLVM's assembly language with explicit vectors.

A wide row is walked a vector at a time, and the lanes are folded together at its end. Narrow rows
would leave lanes idle, so there each lane takes a row of its own, and nothing needs folding.

Neither has a loop for the remainder. The last vector moves back until it fits. It then computes a few
entries again, to the same values, and only sums have to leave those out.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from workbench.compiler.cpu import mathematics
from workbench.compiler.cpu.memory import Memory
from workbench.compiler.cpu.totals import COMBINE, RUN, Total
from workbench.compiler.cpu.vectors import BOOL, INDEX, Code, Vector, call, where
from workbench.compiler.staging import Form, Stage
from workbench.compiler.values import FUNCTIONS, REDUCTIONS, Value

LARGE = 1 << 16  # Entries from which more code, for more speed, is worth the time to compile it.

OPS: dict[str, Callable[..., Vector]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv, "negative": operator.neg, "absolute": abs,
    "less": operator.lt, "less_equal": operator.le, "equal": operator.eq,
    "greater": operator.gt, "greater_equal": operator.ge, "not_equal": operator.ne,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
    "invert": operator.invert, "where": where, "maximum": COMBINE["max"], "minimum": COMBINE["min"],
    **{name: partial(call, name) for name in ("sqrt", "floor", "ceil", "rint")},
    **{name: getattr(mathematics, name) for name in FUNCTIONS},
}  # fmt: skip


def _lanes_for(form: Form, register_bytes: int) -> int:
    varying = [x for x in form.steps() if x.shape[1] == form.width and x.size > 1]
    lanes = register_bytes // max([4, *(x.dtype.itemsize for x in varying)])
    # Several registers at once keep the processor busy while each waits for its last step.
    if form.rows * form.width >= LARGE:
        counts = (1, 2, 4) if sum(x.cost for x in varying) < 200 else (1, 2)
        # But a row's sum has to fold them all, which a short row does not repay.
        turns = 8 if form.steps(*REDUCTIONS) or form.width % (counts[-1] * lanes) else 1
        lanes *= max(k for k in counts if 1 in (k, form.width) or form.width >= turns * k * lanes)
    return min(lanes, 1 << (form.rows if form.is_narrow else form.width).bit_length() - 1)


class Printer:
    """``text`` defines ``kernel(start, stop, piece, *numbers, scratch, *arrays)``, for those rows.

    It returns whether it saw a watched NaN.
    """

    def __init__(self, form: Form, register_bytes: int) -> None:
        self.form, self.code, self.lanes = form, Code({}), _lanes_for(form, register_bytes)
        self.memory = Memory(self.code, form, self.lanes)
        self.values: dict[Value, Vector] = {}
        self.totals: dict[Value, Total] = {}
        self.fresh_rows: Vector | None = None
        self.fresh_columns: Vector | None = None
        self.nans = self.code.variable(BOOL, self.lanes)
        bounds = [Vector(self.code, name, INDEX, 1) for name in ("%start", "%stop", "%piece")]
        self._all_rows(*bounds)
        numbers = [f"double %number{k}" for k in range(len(form.numbers))]
        parameters = [*map(str, bounds), *numbers, *(f"ptr {name}" for name in self.memory.names)]
        kernel = self.code.text(f"i32 @kernel({', '.join(parameters)})")
        self.text = "\n".join([kernel, *self.code.others.values(), ""])

    def _all_rows(self, start: Vector, stop: Vector, piece: Vector) -> None:
        code, memory = self.code, self.memory
        code.store(self.nans, code.constant(False, BOOL, self.lanes))
        self._compute(self.form.once)
        memory.write_out_periods()
        self._for_each_down(lambda step, total: total.clear())
        with self._in_runs(
            "row", start, stop, memory.row_step, bool(self.form.steps("down"))
        ) as rows:
            with rows as row:
                memory.row, self.fresh_rows = self._fitted(row, stop, memory.row_step)
                self._one_row()
            self._for_each_down(lambda step, total: total.end_run())
        self._for_each_down(partial(self._hand_over, piece))
        found = code.load(self.nans, BOOL, self.lanes).any()
        code.write(f"ret {found.converted('zext', np.int32)}")

    def _one_row(self) -> None:
        form, memory = self.form, self.memory
        is_large = form.rows * form.width >= LARGE
        busiest = max(form.stages, key=lambda stage: sum(x.cost for x in stage.per_entry))
        if is_large and form.width == 1:
            memory.prefetch()
        memory.turn_tiles("load")
        for number, stage in enumerate(form.stages):
            self.code.write(f"; Stage {number + 1}.")
            self._compute(stage.per_row)
            if stage.per_entry:
                self._along_row(stage, prefetches=is_large and stage is busiest)
        memory.turn_tiles("store")

    def _along_row(self, stage: Stage, *, prefetches: bool) -> None:
        code, memory, width = self.code, self.memory, self.form.width
        totals = {
            x: Total(code, x.op, x.dtype, self.lanes) for x in stage.per_entry if x.op in REDUCTIONS
        }
        self.totals |= totals
        for total in totals.values():
            total.has_runs &= width > RUN * memory.column_step
            total.clear()
        has_runs = any(total.has_runs for total in totals.values())
        with self._in_runs("column", 0, width, memory.column_step, has_runs) as columns:
            with columns as turn:
                self._enter_column(turn)
                if prefetches:
                    memory.prefetch()
                for x in stage.fetched:
                    self.values[x] = code.load(
                        memory.slot(x, x.dtype), x.dtype, self.values[x].lanes
                    )
                self._compute(stage.per_entry)
                for x in stage.kept:
                    code.store(memory.slot(x, x.dtype), self.values[x])
            for total in totals.values():
                total.end_run()
        self.values |= {x: total.result(folded=not memory.is_narrow) for x, total in totals.items()}

    @contextmanager
    def _in_runs(
        self, name: str, start: Any, stop: Any, step: int, has_runs: bool
    ) -> Iterator[Any]:
        """Gives a loop to enter: over everything, or over each run of a sum in turn."""
        if has_runs:
            with self.code.loop("run", start, stop, RUN * step) as first:
                yield self.code.loop(name, first, call("smin", first + RUN * step, stop), step)
        else:
            yield self.code.loop(name, start, stop, step)

    def _fitted(self, index: Vector, stop: Any, step: int) -> tuple[Vector, Vector | None]:
        """Where a vector starts once it fits, and which of its lanes have not been seen before."""
        if step == 1 or (isinstance(stop, int) and stop % step == 0):
            return index, None
        moved, lanes = (
            call("smin", index, stop - step),
            self.code.constant(range(step), np.dtype("i4"), step),
        )
        return moved, lanes >= (index - moved).converted("trunc", np.int32)

    def _enter_column(self, turn: Vector) -> None:
        self.memory.turn = turn
        self.memory.column, self.fresh_columns = self._fitted(
            turn, self.form.width, self.memory.column_step
        )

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
                values[step] = self.memory.load(step)
            elif op == "store":
                self.memory.store(step, *operands)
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

    def _down(self, step: Value) -> Total:
        """That of the present column, which is kept in scratch, or the one total of everything."""
        if step.shape[1] > 1:
            places = [self.memory.slot((step, k), step.dtype) for k in range(3)]
            return Total(self.code, step.detail[0], step.dtype, self.lanes, *places)
        if step not in self.totals:
            self.totals[step] = Total(self.code, step.detail[0], step.dtype, self.memory.row_step)
        return self.totals[step]

    def _for_each_down(self, act: Callable[[Value, Total], None]) -> None:
        for step in self.form.steps("down"):
            if step.shape[1] == 1:
                act(step, self._down(step))
                continue
            with self.code.loop("column", 0, self.form.width, self.memory.column_step) as turn:
                self._enter_column(turn)
                act(step, self._down(step))

    def _hand_over(self, piece: Vector, step: Value, total: Total) -> None:
        entry = piece * step.shape[1] + self.memory.column if step.shape[1] > 1 else piece
        place = self.code.at(self.memory.arrays[step.detail[1]], entry * step.dtype.itemsize)
        self.code.store(place, total.result(folded=self.memory.is_narrow))
