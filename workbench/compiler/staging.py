"""Stage one kernel: the form from which both the CPU's text and CUDA's are printed.

A kernel sees a table. Each value is the same everywhere, or differs from row to row, or from entry to
entry. A row's sum is known only after a loop over the row, so what needs it waits for the next loop:

    once:            …
    for each row:
        for each stage:
            per row:                     mean = total / width
            for each entry of the row:   centred = x − mean;  squares += centred²

The gradient of a row's sum is a broadcast along the row, so derivatives have this form too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from workbench.compiler.values import LONGEST_KEPT, REDUCTIONS, Value, ordered, rewritten, squeezed

# Nested loops, each as its length and its stride in entries.
Walk: TypeAlias = tuple[tuple[int, int], ...]
# Up to this many instructions, to compute a value again is quicker than to keep it.
CHEAP = 3
NARROW_UP_TO = 32  # Entries in a row.
ROUND_NUMBERS = (0, 0.5, 1, 2, np.inf)


class Place(NamedTuple):
    """Where an entry is: in which of the kernel's arrays, and how far for its row and for its column."""

    array: int
    rows: Walk
    columns: Walk


@dataclass
class Stage:
    per_row: list[Value] = field(default_factory=list)
    fetched: list[Value] = field(default_factory=list)  # Kept by an earlier stage.
    per_entry: list[Value] = field(default_factory=list)
    kept: list[Value] = field(default_factory=list)


@dataclass
class Form:
    """Here a value's shape is (rows, width), with 1 where it does not vary."""

    rows: int
    width: int
    dtypes: list[np.dtype]  # Of the inputs, and then of the outputs.
    numbers: list[float]  # They are arguments, so that one text serves a whole sweep over them.
    once: list[Value]
    stages: list[Stage]
    order: Literal["C", "F"]  # Of the arrays that it stores.
    is_narrow: bool  # Whether a CPU's lanes each take a row, and do not run along one.

    def steps(self, *ops: str) -> list[Value]:
        every = self.once + [x for stage in self.stages for x in stage.per_row + stage.per_entry]
        return [x for x in dict.fromkeys(every) if x.op in ops or not ops]


def neutral(op: str, dtype: np.dtype) -> np.generic:
    """What a total starts from."""
    low, high = (
        (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return dtype.type({"sum": 0, "max": low, "min": high}[op])


def staged(
    shape: tuple[int, ...],
    split: int | None,
    ends: list[Value],
    strides: dict[Value, Sequence[int]],
    may_turn: bool = False,
) -> Form:
    """``strides`` has the kernel's inputs in order, each with its strides in entries.

    If it may turn, a kernel that reads transposed arrays goes down their columns, and stores so too.
    """
    positions = {source: k for k, source in enumerate(strides)}
    loops = {}
    for load in (x for x in ordered(ends) if x.op == "load"):
        along = dict(zip(load.detail[1], strides[load.detail[0]], strict=True))
        loops[load.detail] = [(n, along.get(axis, 0)) for axis, n in enumerate(shape)]
    firsts = {x[0][1] for x in loops.values() if len(x) > 1 and all(s for _, s in x)}
    is_turned = may_turn and firsts == {1} and shape[0] > NARROW_UP_TO
    is_table = split == 1 and len(shape) == 2
    is_reversed = is_turned and (split is None or (is_table and _needs_no_rows(ends, shape)))
    if is_reversed:
        shape, loops = shape[::-1], {key: x[::-1] for key, x in loops.items()}
        ends = list(map(_along_row, ends))
    # Otherwise the rows stay rows, and the lanes run down them.
    runs_down = is_turned and is_table and not is_reversed
    if split is None:
        # Rows are as long as they can be. One row alone is taken as a column, for threads to share.
        even = (
            k for k in range(len(shape) + 1) if all(len(_joined(x[k:])) < 2 for x in loops.values())
        )
        split = next(even) or len(shape)
        # So are narrow rows, if each array either runs through them all or is the same for each.
        plain = (len(_joined(x)) < 2 or not any(s for _, s in x[:split]) for x in loops.values())
        if math.prod(shape[split:]) <= NARROW_UP_TO and all(plain):
            split = len(shape)
    rows, width = math.prod(shape[:split]), math.prod(shape[split:])
    dtypes, numbers = [source.dtype for source in strides], []

    def placed(step: Value) -> Value:
        """The step with its shape in the table, and its place if it touches memory."""
        if step.op == "load":
            walks = _joined(loops[step.detail][:split]), _joined(loops[step.detail][split:])
            varies = [math.prod(n for n, _ in x) if any(s for _, s in x) else 1 for x in walks]
            return replace(
                step, shape=tuple(varies), detail=Place(positions[step.detail[0]], *walks)
            )
        if step.op == "number" and step.dtype.kind == "f" and abs(step.detail) not in ROUND_NUMBERS:
            numbers.append(float(step.detail))
            return replace(step, op="argument", shape=(1, 1), detail=len(numbers) - 1)
        if step.op in REDUCTIONS:
            return replace(step, shape=(rows, 1))
        if step.op in ("store", "down"):
            dtypes.append(step.dtype)
        if step.op == "store":
            n = width if step.size > rows else 1
            down, along = (1, rows) if runs_down else (n, 1)
            place = Place(len(dtypes) - 1, ((rows, down),), ((n, along),))
            return replace(step, shape=(rows, n), detail=place)
        if step.op == "down":
            (x,), (op, space) = step.operands, step.detail
            # A sum of everything is the sum of the rows' sums.
            if not squeezed(step.shape) and math.prod(space) > rows:
                x = Value(op, (x,), (rows, 1), x.dtype, node=step.node)
            return replace(
                step, operands=(x,), shape=(rows, step.size), detail=(op, len(dtypes) - 1)
            )
        return replace(step, shape=np.broadcast_shapes((1, 1), *(x.shape for x in step.operands)))

    once, stages = _stages(rewritten(ends, placed), width <= LONGEST_KEPT)
    order: Literal["C", "F"] = "F" if runs_down or is_reversed else "C"
    is_narrow = runs_down or width <= NARROW_UP_TO
    return Form(rows, width, dtypes, numbers, once, stages, order, is_narrow)


def _needs_no_rows(ends: list[Value], shape: tuple[int, ...]) -> bool:
    """Whether no result, and no total on the way, has an entry for each row."""
    spaces = (x.detail[1] if x.op == "down" else squeezed(x.shape) for x in ends)
    return set(spaces) == {shape} and not any(x.op in REDUCTIONS for x in ordered(ends))


def _along_row(end: Value) -> Value:
    """A column's total, once the columns have become rows. All ends are made anew, to keep their order."""
    if end.op == "down" and end.size > 1:
        return replace(end, op="store", operands=(replace(end, op=end.detail[0]),))
    return replace(end)


def _joined(loops: Sequence[tuple[int, int]]) -> Walk:
    """Two loops are one if the outer steps just where the inner would have gone on."""
    walk: list[tuple[int, int]] = []
    for n, stride in loops:
        if walk and walk[-1][1] == n * stride:
            n *= walk.pop()[0]
        walk.append((n, stride))
    return tuple(walk)


def _stages(ends: list[Value], may_keep: bool) -> tuple[list[Value], list[Stage]]:
    order = ordered(ends)
    # The first stage that can know each value.
    known: dict[Value, int] = {}
    for x in order:
        known[x] = max((known[y] for y in x.operands), default=0) + (x.op in REDUCTIONS)
    stages = [Stage() for _ in range(max(known.values()) + 1)]
    once = [x for x in order if x.shape == (1, 1)]
    for x in order:
        if x.shape[0] > 1 == x.shape[1] and x.op not in REDUCTIONS:
            stages[known[x]].per_row.append(x)

    computed_by: dict[Value, Stage] = {}
    cost: dict[Value, int] = {}
    for number, stage in enumerate(stages):
        waiting = [x for x in order if x.op in REDUCTIONS and known[x] == number + 1]
        waiting += [x for x in ends if x.shape[1] > 1 and known[x] == number]
        needed = set(waiting)
        while waiting:
            for x in waiting.pop().operands:
                if x.shape[1] == 1 or x in needed or x in stage.fetched:
                    continue
                if may_keep and cost.get(x, 0) > CHEAP:
                    stage.fetched.append(x)
                    computed_by[x].kept += [] if x in computed_by[x].kept else [x]
                else:
                    needed.add(x)
                    waiting.append(x)
        stage.per_entry = [x for x in order if x in needed]
        for x in stage.per_entry:
            if x not in cost and x.op not in REDUCTIONS:
                own = [y for y in x.operands if y in needed and y.op != "load"]
                computed_by[x], cost[x] = stage, x.cost + sum(cost[y] for y in own)
    return once, stages
