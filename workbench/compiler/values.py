"""The compiler's graph. A value points at its operands, so a list of outputs is a whole graph.

Besides NumPy's entry-by-entry functions, which go by their names, these are the ops:

    input, array     an argument, by its position, and a constant array
    number           one constant in every entry
    call             any primitive, left to NumPy or CuPy
    view             the same entries: for each axis of the operand, the result's axis that it becomes
    cast, round      another dtype. ``round`` is a half type's result, which the next step may skip
    sum, max, min    over some axes
    watch            no value: it tells whether its operand holds a NaN
"""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.tracing.core import Primitive
from workbench.tracing.recording import Node

# For each axis of an array, the number of the axis that it runs along, or None if its length is 1.
Axes: TypeAlias = tuple[int | None, ...]

REDUCTIONS = ("sum", "max", "min")
FUNCTIONS = ("exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "erf", "power")
# A row up to this long stays in cache between one loop over it and the next.
LONGEST_KEPT = 1 << 16

_SERIALS = itertools.count()


@dataclass(eq=False)
class Value:
    op: str
    operands: tuple["Value", ...]
    shape: Any
    dtype: np.dtype
    detail: Any = None
    node: Node | None = None  # The traced node that it is a part of.
    serial: int = field(default_factory=_SERIALS.__next__, init=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cost(self) -> int:
        """About how many instructions it takes for a vector of entries."""
        return 16 if self.op in FUNCTIONS else 4 if self.op in ("divide", "sqrt") else 1


class Call(NamedTuple):
    """The detail of a call. ``arguments`` has None for each array, and Python's numbers as they are."""

    primitive: Primitive
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def ordered(outputs: Iterable[Value]) -> list[Value]:
    """All that the outputs need. A value is made after its operands, so that order can be run."""
    found = set(waiting := list(outputs))
    while waiting:
        for operand in waiting.pop().operands:
            if operand not in found:
                found.add(operand)
                waiting.append(operand)
    return sorted(found, key=lambda value: value.serial)


def rewritten(outputs: list[Value], rule: Callable[[Value], Value]) -> list[Value]:
    """Apply a rule to each value, whose operands it has already been applied to."""
    new: dict[Value, Value] = {}
    for value in ordered(outputs):
        new[value] = rule(replace(value, operands=tuple(new[x] for x in value.operands)))
    return [new[value] for value in outputs]


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(n for n in shape if n != 1)


def numbered(shape: tuple[int, ...], numbers: Iterable[int] | None = None) -> Axes:
    """Give these numbers, or 0, 1, 2, …, to the axes whose length is not 1."""
    remaining = iter(itertools.count() if numbers is None else numbers)
    return tuple(None if n == 1 else next(remaining) for n in shape)


def aligned(shape: tuple[int, ...], axes: Iterable[int | None]) -> Axes:
    """An operand's axes when it broadcasts against a result that has these."""
    own = tuple(axes)[::-1][: len(shape)][::-1]
    return tuple(None if n == 1 else axis for n, axis in zip(shape, own, strict=True))
