"""Schedule: decide which values go through memory, and which kernel computes each of them.

An *anchor* is a value that is computed just once: an output, a call or its operand, a reduction, or
one that has grown costly. Any other value is computed again by each kernel that needs it, since a few
instructions cost less than a trip to memory. A kernel starts from one anchor, and takes in every other
that fits its loops. It stores only those that are needed outside.
"""

import math
from dataclasses import replace

from workbench.compiler.kernels import Kernel
from workbench.compiler.values import REDUCTIONS, Axes, Value, aligned, numbered, ordered, squeezed

GIVEN = ("input", "array", "number")
# In instructions: what it takes to read an array, and the most that is ever computed again.
READING, MOST_REPEATED = 16, 128
# These keep LLVM quick, a kernel's arguments few, and the search short.
MOST_STEPS, MOST_ARRAYS, LOOKAHEAD = 500, 24, 200


def scheduled(outputs: list[Value]) -> list[Value]:
    """A graph of kernels, the items of their results, and calls."""
    order = ordered(outputs)
    waits = _anchors(order, outputs)
    users: dict[Value, set[Value | None]] = {anchor: set() for anchor in waits}
    for anchor, needed in [*waits.items(), (None, set(map(_under, outputs)) & waits.keys())]:
        for other in needed:
            users[other].add(anchor)
    done = {value: value for value in order if value.op in GIVEN}

    def in_memory(value: Value) -> Value:
        is_view = value.op == "view"
        return replace(value, operands=(done[_under(value)],)) if is_view else done[value]

    pending = list(waits)
    while window := pending[:LOOKAHEAD]:
        first = min((anchor for anchor in window if waits[anchor] <= done.keys()), key=_urgency)
        if first.op == "call" or (first.op == "watch" and _under(first.operands[0]) in done):
            done[first] = replace(first, operands=tuple(map(in_memory, first.operands)))
        else:
            group = Group(_space(first), done)
            for anchor in [first, *window]:
                is_next = anchor.op != "call" and anchor not in done and anchor not in group.members
                if is_next and all(x in done or x in group.members for x in waits[anchor]):
                    group.take(anchor)
            stored = [
                x for x in group.members if x.op == "watch" or users[x] - group.members.keys()
            ]
            done |= dict.fromkeys(group.members) | group.results(stored)  # type: ignore[arg-type]
        pending[:LOOKAHEAD] = [anchor for anchor in window if anchor not in done]
    return list(map(in_memory, outputs))


def _under(value: Value) -> Value:
    return value.operands[0] if value.op == "view" else value


def _anchors(order: list[Value], outputs: list[Value]) -> dict[Value, set[Value]]:
    """Each anchor, with the anchors that it is computed from."""
    stored = {_under(x) for value in order if value.op == "call" for x in value.operands}
    stored |= set(map(_under, outputs))
    pairs = ((x, value) for value in order if value.op != "call" for x in value.operands)
    stretched = {_under(x) for x, value in pairs if x.size < value.size}
    beneath: dict[Value, set[Value]] = {}
    waits: dict[Value, set[Value]] = {}
    for value in order:
        below = beneath[value] = {value}.union(*(beneath[x] for x in value.operands))
        if value.op in (*GIVEN, "view"):
            continue
        if not (value in stored or value.op in ("call", *REDUCTIONS)):
            read = {x for x in below if x in waits or x.op in GIVEN}
            work = sum(x.cost for x in below - read)
            work_and_reading = work + sum(READING if x.size >= value.size else 1 for x in read)
            # What is broadcast would be computed again for every row.
            if work_and_reading <= MOST_REPEATED and (value not in stretched or work < READING):
                continue
        waits[value], beneath[value] = below & waits.keys(), {value}
    return waits


def _space(anchor: Value) -> tuple[int, ...]:
    """The loops that it takes."""
    return squeezed(anchor.operands[0].shape if anchor.op in REDUCTIONS else anchor.shape)


def _urgency(anchor: Value) -> tuple[bool, float]:
    """Calls and small kernels go first, so that more is ready when a large one starts."""
    return anchor.op == "watch", 0 if anchor.op == "call" else math.prod(_space(anchor))


class Misfit(Exception):
    """A value is wanted at a place where the kernel does not have it yet."""


class Group:
    """The anchors of one kernel. Its loops run over ``shape``, and the axes from ``split`` on are a row."""

    def __init__(self, shape: tuple[int, ...], done: dict[Value, Value]) -> None:
        self.shape, self.done = shape, done
        self.split: int | None = None
        self.members: dict[Value, Value] = {}
        # The kernel's own step for each value, by the loops that the value's axes run along.
        self.steps: dict[tuple[Value, Axes], Value] = {}

    def take(self, anchor: Value) -> None:
        """Make it a member, if it fits."""
        space, split, op = _space(anchor), self.split, anchor.op
        if op in REDUCTIONS and (kept := len(squeezed(anchor.shape))):
            is_along_row = numbered(anchor.operands[0].shape)[anchor.detail[-1]] == len(space) - 1
            split = kept if is_along_row else len(space) - kept
            if space != self.shape or self.split not in (None, split):
                return
        else:
            is_along_row = False
            if space not in (self.shape, self.shape[:split]):
                return
        before, arrays = dict(self.steps), self._arrays()
        try:
            if op in REDUCTIONS:
                x = self._step(anchor.operands[0], numbered(anchor.operands[0].shape))
                step = replace(
                    anchor, op=op if is_along_row else "down", operands=(x,), detail=(op, space)
                )
            else:
                step = self._computed(anchor, numbered(anchor.shape))
        except Misfit:
            self.steps = before
            return
        # Unrelated work would only add streams of memory. But a row's sums are often about to meet.
        shared = (x for x in ordered([step]) if x.size > 1 and x.op != "number")
        is_related = is_along_row or not self.shape or not set(before.values()).isdisjoint(shared)
        too_many = len(self.steps) > MOST_STEPS or self._arrays() > max(arrays, MOST_ARRAYS)
        if self.members and (too_many or not is_related):
            self.steps = before
            return
        self.members[anchor], self.split = step, split
        if step.op != "down":
            self.steps[anchor, numbered(anchor.shape)] = step

    def _arrays(self) -> int:
        return sum(step.op == "load" and step.size > 1 for step in self.steps.values())

    def _step(self, value: Value, axes: Axes) -> Value:
        if (value, axes) not in self.steps:
            if value in self.members:
                raise Misfit
            if value in self.done and value.op != "number":
                step = Value("load", (), value.shape, value.dtype, (self.done[value], axes))
            else:
                step = self._computed(value, axes)
            self.steps[value, axes] = step
        return self.steps[value, axes]

    def _computed(self, value: Value, axes: Axes) -> Value:
        if value.op == "view":
            return self._step(
                value.operands[0], tuple(k if k is None else axes[k] for k in value.detail)
            )
        operands = tuple(self._step(x, aligned(x.shape, axes)) for x in value.operands)
        return replace(value, operands=operands)

    def results(self, stored: list[Value]) -> dict[Value, Value]:
        """The kernel, as the value that stands for each of these members outside it."""
        ends = []
        for anchor in stored:
            step = self.members[anchor]
            is_end = step.op in ("down", "watch")
            ends.append(
                replace(step) if is_end else Value("store", (step,), anchor.shape, anchor.dtype)
            )
        kernel = Kernel(self.shape, self.split, ends)
        whole = Value("kernel", tuple(kernel.inputs), (), stored[0].dtype, kernel)
        places = iter(range(len(stored)))
        return {
            x: whole if x.op == "watch" else Value("item", (whole,), x.shape, x.dtype, next(places))
            for x in stored
        }
