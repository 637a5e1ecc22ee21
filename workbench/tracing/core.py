"""Tracing: run ordinary NumPy code on stand-ins, and be told of every operation.

A `Tracer` stands for an array. NumPy hands any call that involves one to its ``__array_ufunc__`` or
``__array_function__``, which end in a `Primitive`. The primitive passes itself to the tracer's
`Trace`, and the kind of trace decides what happens: a tape computes the value and notes how, a batch
computes it for many examples, a graph records a node, and the exporter writes ONNX.

Traces nest, which is all that a second derivative needs. Each has a number from a counter that only
rises, and an operation belongs to the highest-numbered trace among its operands. There is no shared
stack of traces, so threads cannot disturb each other.
"""

import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, TypeAlias

from workbench.arrays.devices import Array, device_of
from workbench.tracing.tracer import Tracer

# rule(g, out, *operands, **options) turns the gradient g of the result into one operand's gradient.
Rule: TypeAlias = Callable[..., Array]
# A rule for each operand; or one for all, rule(wanted, g, out, ...), with a list for those positions.
Rules: TypeAlias = Sequence[Rule | None] | Rule

_TRACE_NUMBERS = itertools.count()


@dataclass(frozen=True, eq=False)
class Primitive:
    """An operation that a trace sees whole: its value, its shape, its derivative and its batching.

    Operands are arrays and go by position. Options, such as an axis, go by keyword and are never
    traced. A rule of ``None``, or none at all, means that no gradient flows to that operand.

    Rules are written with primitives, so they can be traced and differentiated in turn. They read
    no sizes, only operands, so that they hold in a trace where a size is not known yet.
    """

    name: str
    value: Callable[..., Array]
    shape: Callable[..., tuple[Any, Any]]  # The result's shape and dtype, from the operands' alone.
    rules: Rules = ()
    _: KW_ONLY
    # batch(primitive, mapped, *operands, **options) gives the results of many examples, along a first
    # axis. The operands for which ``mapped`` is true have that axis too. See ``transforms/foreign`` for none.
    batch: Callable[..., Array] | None = None
    # uses(primitive, wanted, used, out, *operands, **options) tells which entries of each operand
    # the used entries of the result depend on. Without it, all count. See ``transforms/unused``.
    uses: Callable[..., list[Array]] | None = None
    drops: bool = False  # Whether an entry can go unused though the whole result is used.
    view: bool = False  # Whether NumPy's result shares the memory of the first operand.
    # On plain arrays a tape calls this, if given, for the value and for rules that remember its work.
    forward: Callable[..., tuple[Array, Rules]] | None = None
    # The same value in simpler primitives, for ONNX. Those without one are the core.
    formula: Callable[..., Array] | None = None

    def __call__(self, *operands: Array, **options: Any) -> Array:
        trace = None
        for x in operands:
            if isinstance(x, Tracer):
                if not x.owner.alive:
                    x.check_alive()
                if trace is None or x.owner.number > trace.number:
                    trace = x.owner
        if trace is not None:
            return trace.apply(self, operands, options)
        if "cupy" not in sys.modules:
            return self.value(*operands, **options)
        with device_of(*operands):
            return self.value(*operands, **options)


def with_rules(rules: Rules, positions: Sequence[int]) -> Sequence[int]:
    """Those of the positions to which a gradient flows."""
    if callable(rules) or (positions[-1] < len(rules) and None not in rules):
        return positions
    return [k for k in positions if k < len(rules) and rules[k] is not None]


def pull(
    rules: Any, wanted: Sequence[int], g: Array, *values: Array, **options: Any
) -> list[Array]:
    """The gradients of the operands at the wanted positions. ``values`` are the result and the operands."""
    if callable(rules):
        return rules(wanted, g, *values, **options)
    return [rules[position](g, *values, **options) for position in wanted]


class Trace(ABC):
    """One run of a function under observation. It is alive inside its ``with`` block."""

    differentiates = False
    snapshots: Any = None  # Those of its run, while it is alive.

    def __init__(self) -> None:
        self.number: float = next(_TRACE_NUMBERS)
        self.alive = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.alive, self.snapshots = False, None

    def owns(self, x: Array) -> bool:
        return isinstance(x, Tracer) and x.owner is self

    def lowered(self, x: Array) -> Array | None:
        """What one of its tracers is worth once the trace is over, if that is known."""
        return None

    @abstractmethod
    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        """Handle a primitive, of which at least one operand is this trace's tracer."""
