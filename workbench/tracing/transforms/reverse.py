"""Reverse mode: write each operation on a tape, then apply the chain rule from the end.

The tape is in the order in which things ran. So when a backward walk reaches a step, every use of
its result has been seen, and its gradient is complete.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.tracing.core import Primitive, Rules, Trace, pull, with_rules
from workbench.tracing.inference import shape_of
from workbench.tracing.lines import BLAMED, BackwardLine, Line, current_line
from workbench.tracing.primitives.indexing import Part, scattered
from workbench.tracing.primitives.shapes import fit_to
from workbench.tracing.refusals import Untraceable
from workbench.tracing.runs import RECORDING, needs_lines
from workbench.tracing.tracer import Tracer, innermost
from workbench.tracing.transforms.foreign import pull_foreign
from workbench.tracing.transforms.unused import careful_step, has_nan, marks, watched


class Step(NamedTuple):
    """One line of the tape."""

    primitive: Primitive
    rules: Rules
    values: list[Array]  # The result, and then the operands.
    options: dict
    slot: int  # Names the result.
    wanted: Sequence[int]  # The positions of the operands that have a gradient,
    parents: list[int]  # and their slots.
    line: Line | None


class TapeTracer(Tracer):
    """A value, and its place on the tape. The value may be an outer trace's tracer."""

    def __init__(self, tape: "Tape", value: Array) -> None:
        self.owner, self.value, self.slot = tape, value, next(tape.slots)
        try:
            self.shape, self.dtype = value.shape, value.dtype
        except AttributeError:
            self.shape, self.dtype = (), dtype_of(value)

    def __repr__(self) -> str:
        return f"traced({self.value!r})"


class Tape(Trace):
    """The trace that differentiates."""

    differentiates = True
    # In a jvp the factors on the tape are slopes. One that is 0 is no mask, and hides nothing.
    holds_slopes = False

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[Any] = []  # Steps, and blocks of them: see ``compiler/pullbacks``.
        self.slots = itertools.count()
        self.was_used = self._drops = False
        self._needs_lines = needs_lines()

    def lowered(self, x: Array) -> Array:
        return x.value if self.owns(x) else x

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        self.was_used, is_nested = True, False
        values, owned, parents = list(operands), [], []
        for k, x in enumerate(operands):
            if isinstance(x, Tracer):
                if x.owner is self:
                    owned.append(k)
                    parents.append(x.slot)
                    x = values[k] = x.value
                is_nested = is_nested or isinstance(x, Tracer)
        if primitive.forward and not is_nested:
            out, rules = primitive.forward(*values, **options)
        else:
            # Outer traces see it now.
            out, rules = (
                (primitive if is_nested else primitive.value)(*values, **options),
                primitive.rules,
            )
        if not (wanted := with_rules(rules, owned)):
            return out
        tracer = TapeTracer(self, out)
        if not is_float(dtype := tracer.dtype):
            if dtype.kind in "biu":  # Whole numbers are flat wherever they have a slope at all.
                return out
            raise Untraceable(
                f"{primitive.name} gave {dtype}, but only real floats have gradients. Carry a complex "
                "number's real and imaginary parts apart."
            )
        values.insert(0, out)
        if self.snapshots.borrowed or len(owned) < len(operands):
            self._keep(values, operands, tracer if primitive.view else None)
        line = current_line() if self._needs_lines else None
        if wanted is not owned:
            parents = [operands[k].slot for k in wanted]
        self._drops = self._drops or primitive.drops
        self._entries.append(
            Step(primitive, rules, values, options, tracer.slot, wanted, parents, line)
        )
        return tracer

    def add_block(self, block: Any, operands: Sequence[Array]) -> None:
        self.was_used = self._drops = True
        self._keep(block.values, operands, None)
        self._entries.append(block)

    @property
    def steps(self) -> list[Step]:
        """With each block spelled out."""
        return [step for x in self._entries for step in ([x] if type(x) is Step else x.steps)]

    def _backwards(self, totals: "Totals", is_careful: bool) -> Iterator[Step]:
        for entry in reversed(self._entries):
            if type(entry) is Step:
                yield entry
            else:
                yield from entry.pull(totals, is_careful)

    def _keep(self, values: list[Array], operands: Sequence[Array], view: Tracer | None) -> None:
        """Guard a step against writes to the plain arrays that it holds."""
        borrowed = self.snapshots.borrowed
        for k, x in enumerate(operands, start=1):
            if not isinstance(x, (Tracer, float, int)) or id(values[k]) in borrowed:
                self.snapshots.keep(values, k)
        if view is not None and id(values[1]) in borrowed:
            self.snapshots.keep(vars(view), "value")

    @np.errstate(all="ignore")
    def backward(
        self, outputs: Sequence[Array], cotangents: Sequence[Array], inputs: Sequence[TapeTracer]
    ) -> list[Array]:
        """The gradient of Σ outputs·cotangents with respect to each input. See ``unused`` for NaN."""
        seeds = [pair for pair in zip(outputs, cotangents, strict=True) if self.owns(pair[0])]
        g = seeds[0][1] if len(seeds) == 1 else 0
        whole = not isinstance(g, Tracer) and shape_of(g) == () and g != 0
        if whole and not self._drops:
            return self.walk(seeds, inputs, None)
        careful = partial(self._walk_carefully, seeds, inputs, whole)
        ends = [x for output, cotangent in seeds for x in (output.value, cotangent)]
        if not any(isinstance(innermost(x), Tracer) for x in ends):
            gradients = self.walk(seeds, inputs, None)
            return careful() if any(has_nan(innermost(x)) for x in gradients) else gradients
        # With no trace between this one and the graph, the careful pass can be recorded when it is needed.
        if all(
            not isinstance(x, Tracer) or x.owner is RECORDING.get()
            for x in [*ends, *(x.value for x in inputs)]
        ):
            later, gradients = cache(careful), self.walk(seeds, inputs, None)
            return [watched(x, careful=partial(_item, later, k)) for k, x in enumerate(gradients)]
        return list(map(watched, careful()))

    @np.errstate(all="ignore")
    def _walk_carefully(
        self, seeds: list[Any], inputs: Sequence[TapeTracer], whole: bool
    ) -> list[Array]:
        used = Totals()
        for output, cotangent in seeds:
            used.add(output.slot, None if whole else marks(cotangent), output.value)
        return self.walk(seeds, inputs, used)

    def walk(
        self, seeds: list[Any], inputs: Sequence[TapeTracer], used: "Totals | None"
    ) -> list[Array]:
        totals = Totals()
        for output, cotangent in seeds:
            totals.add(output.slot, cotangent, output.value)
        token = BLAMED.set(BLAMED.get())
        try:
            for primitive, rules, values, options, slot, wanted, parents, line in self._backwards(
                totals, used is not None
            ):
                if (g := totals.pop(slot, values[0])) is None:
                    continue
                if line:
                    BLAMED.set(BackwardLine.of(line, primitive.name))
                pulled = pull if primitive.batch else pull_foreign
                if used is None:
                    gradients = pulled(rules, wanted, g, *values, **options)
                else:
                    mark, rule = (
                        used.pop(slot, values[0]),
                        partial(pulled, rules, wanted, g, **options),
                    )
                    gradients, found = careful_step(
                        primitive, rule, wanted, mark, values, options, self.holds_slopes
                    )
                    for k, parent, mark in zip(wanted, parents, found, strict=True):
                        used.add(parent, mark, values[k + 1])
                for k, parent, gradient in zip(wanted, parents, gradients, strict=True):
                    totals.add(parent, gradient, values[k + 1])
        finally:
            BLAMED.reset(token)
        found = [totals.pop(x.slot, x.value) for x in inputs]
        return [
            np.zeros_like(x.value) if g is None else g for x, g in zip(inputs, found, strict=True)
        ]


def _item(values: Callable[[], list[Array]], position: int) -> Array:
    return values()[position]


class Totals:
    """A running sum for each slot. Among marks of use, None stands for all entries, and stays."""

    def __init__(self) -> None:
        self._wholes: dict[int, Array] = {}
        self._parts: dict[int, list[Part]] = {}

    def add(self, slot: int, term: Array | Part | None, like: Array) -> None:
        if isinstance(term, Part):
            self._parts.setdefault(slot, []).append(term)
        elif term is None or slot not in self._wholes:
            # The one place where broadcasting is undone.
            self._wholes[slot] = None if term is None else fit_to(term, like)
        elif self._wholes[slot] is not None:
            self._wholes[slot] = self._wholes[slot] + fit_to(term, like)

    def pop(self, slot: int, like: Array) -> Array | None:
        if slot in self._parts:
            self.add(slot, scattered(self._parts.pop(slot), like), like)
        return self._wholes.pop(slot, None)
