"""Reverse mode: write each operation on a tape, then apply the chain rule from the end.

The tape is in the order in which things ran. So when a backward walk reaches a step, every use of
its result has been seen, and its gradient is complete.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.tracing.core import Primitive, Rule, Trace, rule_at
from workbench.tracing.shapes import fit_to
from workbench.tracing.snapshots import Snapshots
from workbench.tracing.tracer import Tracer


class Step(NamedTuple):
    """One line of the tape."""

    slot: int  # Names the result.
    out: Array
    operands: list[Array]
    options: dict
    parents: list[tuple[int, int, Rule]]  # Position, slot and rule of each operand with a gradient.


class TapeTracer(Tracer):
    """A value, and its place on the tape. The value may be an outer trace's tracer."""

    def __init__(self, trace: "Tape", value: Array) -> None:
        self.trace, self.value, self.slot = trace, value, next(trace.slots)
        self.shape, self.dtype = getattr(value, "shape", ()), dtype_of(value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"traced({self.value!r})"

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)


class Tape(Trace):
    """The trace that differentiates."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.slots = itertools.count()
        self.snapshots = Snapshots()

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        values = [x.value if self.owns(x) else self.snapshots.keep(x) for x in operands]
        if primitive.forward and not any(isinstance(x, Tracer) for x in values):
            out, rules = primitive.forward(*values, **options)
        else:
            out, rules = primitive(*values, **options), primitive.rules  # Outer traces see it now.
        parents = [
            (position, x.slot, rule)
            for position, x in enumerate(operands)
            if self.owns(x) and (rule := rule_at(rules, position))
        ]
        if not parents:
            return out
        if not is_float(dtype := dtype_of(out)):
            if dtype.kind in "biu":  # Whole numbers are flat wherever they have a slope at all.
                return out
            raise TypeError(f"{primitive.name} gave {dtype}, but only real floats have gradients.")
        tracer = TapeTracer(self, out)
        self.steps.append(Step(tracer.slot, out, values, options, parents))
        return tracer

    def backward(
        self, outputs: Sequence[Array], cotangents: Sequence[Array], inputs: Sequence[TapeTracer]
    ) -> list[Array]:
        """The gradient of Σ outputs·cotangents with respect to each input."""
        self.snapshots.check()
        gradients: dict[int, Array] = {}

        def add(slot: int, gradient: Array, like: Array) -> None:
            gradient = fit_to(gradient, like)  # The one place where broadcasting is undone.
            gradients[slot] = gradients[slot] + gradient if slot in gradients else gradient

        for output, cotangent in zip(outputs, cotangents, strict=True):
            if self.owns(output):
                add(output.slot, cotangent, output.value)
        for slot, out, operands, options, parents in reversed(self.steps):
            if slot in gradients:
                g = gradients.pop(slot)
                for position, parent, rule in parents:
                    add(parent, rule(g, out, *operands, **options), operands[position])
        return [
            gradients[x.slot] if x.slot in gradients else np.zeros_like(x.value) for x in inputs
        ]
