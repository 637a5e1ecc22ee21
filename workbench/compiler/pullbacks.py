"""``grad(function(f))``: a compiled graph goes on the tape as one block, with a compiled pullback.

The pullback is one more graph. It computes the forward values again, which costs a kernel less than to
read them, and keeps only the results of calls, such as matrix products. A higher derivative, or a NaN
that needs the careful pass, spells the block out into ordinary steps.
"""

import contextvars
import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from workbench.arrays.devices import Array, is_array
from workbench.arrays.dtypes import is_float
from workbench.compiler.lowering import refuse
from workbench.compiler.running import Plan
from workbench.tracing.core import with_rules
from workbench.tracing.programs import Program
from workbench.tracing.recording import Recorder, Symbol
from workbench.tracing.runs import RECORDING
from workbench.tracing.source.calling import observe, running
from workbench.tracing.tracer import Tracer
from workbench.tracing.transforms.reverse import Step, Tape, TapeTracer, Totals
from workbench.tracing.transforms.unused import watched
from workbench.tracing.writing.snapshots import Snapshots


class Derivative:
    """A program at one set of shapes, differentiated by the inputs at the ``wanted`` positions."""

    def __init__(
        self,
        program: Program,
        symbols: Sequence[Symbol],
        kinds: Sequence[Any],
        wanted: Sequence[int],
    ) -> None:
        self.symbols, self.kinds, self.wanted, self.count = (
            symbols,
            kinds,
            wanted,
            len(program.outputs),
        )
        calls = [x for x in Plan(program, symbols, kinds).values if x.op == "call"]
        # Code with no batching rule is the user's. It might not give the same a second time.
        self.is_possible = all(
            x.detail.primitive.batch and None not in (x.shape or ()) for x in calls
        )
        saved = [x.node.output for x in calls if x.node and x.node.primitive is x.detail.primitive]
        self.program = Program(program.nodes, [*program.outputs, *saved])
        self.forward = Plan(self.program, symbols, kinds)
        moving = {id(symbols[k]) for k in wanted}
        for node in program.nodes:
            positions = [k for k, x in enumerate(node.inputs) if id(x) in moving]
            if (
                positions
                and with_rules(node.primitive.rules, positions)
                and is_float(node.output.dtype)
            ):
                moving.add(id(node.output))
        self.moving = [k for k, x in enumerate(program.outputs) if id(x) in moving]
        self.backward_plans: dict[tuple[int, ...], Plan | None] = {}

    def on_tape(self, given: Sequence[Array]) -> list[Array] | None:
        tape = given[self.wanted[0]].owner
        given[self.wanted[0]].check_alive()
        inputs = list(map(tape.lowered, given))
        if not self.is_possible or (results := self.forward.run(inputs)) is None:
            return None
        # The caller may write to an input, and so to its views, or to an output that is not traced.
        taken = set(map(id, inputs))
        results = [
            x.copy() if is_array(x) and (x.base is not None or id(x) in taken) else x
            for x in results
        ]
        outputs = [
            TapeTracer(tape, x) if k in self.moving else x.copy() if is_array(x) else x
            for k, x in enumerate(results[: self.count])
        ]
        slots = {k: outputs[k].slot for k in self.moving}
        block = Block(
            self, [None, *inputs], results, [given[k].slot for k in self.wanted], slots, tape.slots
        )
        tape.add_block(block, given)
        return outputs

    def backward(self, reached: tuple[int, ...]) -> Plan | None:
        """From the inputs, the saved results and these outputs' cotangents, to the gradients."""
        if reached not in self.backward_plans:
            self.backward_plans[reached] = None
            # A pullback of the user's may be any code.
            with suppress(Exception):
                self.backward_plans[reached] = contextvars.Context().run(self._recorded, reached)
        return self.backward_plans[reached]

    def _recorded(self, reached: tuple[int, ...]) -> Plan:
        RECORDING.set(recorder := Recorder())
        symbols, run = [Symbol(recorder, *kind) for kind in self.kinds], running()

        def gradients() -> list[Array]:
            with Tape() as tape:
                tape.snapshots = run.snapshots
                inputs: list[Any] = [
                    TapeTracer(tape, x) if k in self.wanted else x for k, x in enumerate(symbols)
                ]
                results = self.replayed(inputs)
            cotangents = [Symbol(recorder, results[k].shape, results[k].dtype) for k in reached]
            symbols.extend([*map(tape.lowered, results[self.count :]), *cotangents])
            seeds = [(results[k], g) for k, g in zip(reached, cotangents, strict=True)]
            return tape.walk(seeds, [inputs[k] for k in self.wanted], None)

        found, _, drew = observe(run, recorder, gradients, refuse)
        if drew or recorder.captures:
            refuse("Its pullback draws random numbers, or reads a Variable.")
        return Plan(
            Program(recorder.nodes, found), symbols, [(tuple(x.shape), x.dtype) for x in symbols]
        )

    def replayed(self, inputs: Sequence[Array]) -> list[Array]:
        return self.program.run(dict(zip(map(id, self.symbols), inputs, strict=True)))  # type: ignore[return-value]


class Block:
    """One call on a tape. As in a step, the operands' ``values`` start from the second."""

    def __init__(
        self,
        derivative: Derivative,
        values: list[Array],
        results: list[Array],
        parents: list[int],
        slots: dict[int, int],
        more_slots: Any,
    ) -> None:
        self.derivative, self.values, self.results = derivative, values, results
        self.parents, self.slots, self.more_slots = parents, slots, more_slots

    def pull(self, totals: Totals, is_careful: bool) -> Iterable[Step]:
        """Add to the inputs' totals, or give the steps that will."""
        derivative, inputs = self.derivative, self.values[1:]
        found = {k: totals.pop(slot, self.results[k]) for k, slot in self.slots.items()}
        if not (cotangents := {k: g for k, g in found.items() if g is not None}):
            return ()
        is_plain = not (is_careful or any(isinstance(g, Tracer) for g in cotangents.values()))
        plan = is_plain and derivative.backward(tuple(cotangents))
        if gradients := plan and plan.run(
            [*inputs, *self.results[derivative.count :], *cotangents.values()]
        ):
            for k, parent, gradient in zip(derivative.wanted, self.parents, gradients, strict=True):
                totals.add(parent, gradient, inputs[k])
            return ()
        for k, g in cotangents.items():
            totals.add(self.slots[k], g, self.results[k])
        return reversed(self.steps)

    @cached_property
    def steps(self) -> list[Step]:
        """The same call, node by node, between the same slots."""
        with Tape() as tape:
            tape.snapshots, tape.slots, inputs = Snapshots(), self.more_slots, self.values[1:]
            for k, parent in zip(self.derivative.wanted, self.parents, strict=True):
                inputs[k] = TapeTracer(tape, inputs[k])
                inputs[k].slot = parent
            outputs = self.derivative.replayed(inputs)
            for k, slot in self.slots.items():
                tape.slots = itertools.count(slot)
                watched(outputs[k])  # It only passes the gradient on.
        return tape.steps
