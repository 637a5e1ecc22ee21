"""Tracing: run ordinary NumPy code on stand-ins, and be told of every operation.

A `Tracer` stands for an array. NumPy hands any call that involves one to its ``__array_ufunc__`` or
``__array_function__``, which look up a `Primitive`. The primitive passes itself to the tracer's
`Trace`, and the kind of trace decides what happens: a tape computes the value and notes how, a
graph records a node and computes nothing, and the exporter writes ONNX.

Traces nest, which is all that a second derivative needs. Each has a number from a counter that only
rises, and an operation belongs to the highest-numbered trace among its operands. There is no shared
stack of traces, so threads cannot disturb each other.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self, TypeAlias

from workbench.arrays.devices import Array
from workbench.tracing.tracer import Tracer

# rule(g, out, *operands, **options) turns the gradient g of the result into one operand's gradient.
Rule: TypeAlias = Callable[..., Array]
Rules: TypeAlias = Sequence[Rule | None] | Rule

_TRACE_NUMBERS = itertools.count()


@dataclass(frozen=True, eq=False)
class Primitive:
    """An operation that a trace sees whole: its value, its shape, and a rule for each operand.

    Operands are arrays and go by position. Options, such as an axis, go by keyword and are never
    traced. A rule of ``None``, or none at all, means that no gradient flows to that operand. A
    primitive with any number of operands has one rule, which is told the position first.

    Rules are written with primitives, so they can be traced and differentiated in turn. They read
    no sizes, only operands, so that they hold in a trace where a size is not known yet.
    """

    name: str
    value: Callable[..., Array]
    shape: Callable[..., tuple[Any, Any]]  # The result's shape and dtype, from the operands' alone.
    rules: Rules = ()
    _: KW_ONLY
    view: bool = False  # Whether NumPy's result shares the memory of a lone operand.
    # On plain arrays a tape calls this, if given, for the value and for rules that remember its work.
    forward: Callable[..., tuple[Array, Rules]] | None = None
    formula: Callable[..., Array] | None = None  # The same in simpler primitives, for ONNX.

    def __call__(self, *operands: Array, **options: Any) -> Array:
        trace = None
        for x in operands:
            if isinstance(x, Tracer):
                if x.memory or not x.trace.alive:
                    x.check_usable()
                if trace is None or x.trace.number > trace.number:
                    trace = x.trace
        if trace is None:
            return self.value(*operands, **options)
        result = trace.apply(self, operands, options)
        if self.view and len(operands) == 1 and isinstance(result, Tracer) and result.shape != ():
            result.share_memory(operands[0])
        return result


def rule_at(rules: Rules, position: int) -> Rule | None:
    """The derivative rule for the operand at this position."""
    if callable(rules):
        return partial(rules, position)
    return rules[position] if position < len(rules) else None


class Trace(ABC):
    """One run of a function under observation. It is alive inside its ``with`` block."""

    def __init__(self) -> None:
        self.number = next(_TRACE_NUMBERS)
        self.alive = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.alive = False
        if isinstance(error, ValueError) and "element with a sequence" in str(
            error
        ):  # NumPy's words.
            error.add_note(
                "A traced value cannot be stored in a plain array, which would drop its gradient. "
                "Collect the values in a list for np.stack, or write np.where(mask, new, old)."
            )

    def owns(self, x: Array) -> bool:
        return isinstance(x, Tracer) and x.trace is self

    @abstractmethod
    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        """Handle a primitive, of which at least one operand is this trace's tracer."""
