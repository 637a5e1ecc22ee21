"""The trace that changes nothing. It runs each step as NumPy would, and keeps its value and its line.

A gradient is witnessed like any other code, since a tape's rules are written with primitives too.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.arrays.devices import Array, is_array, to_host
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.arrays.pairing import labels_of
from workbench.arrays.trees import Tree, tree_flatten, tree_leaves
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.lines import Line, current_line, frame_outside
from workbench.tracing.operands import constant
from workbench.tracing.refusals import Untraceable
from workbench.tracing.source.calling import call, observe, running
from workbench.tracing.tracer import Tracer
from workbench.tracing.transforms.derivatives import hold_others
from workbench.tracing.transforms.linearized import Linearized
from workbench.tracing.writing.handles import Handle, as_number, current, exposed, read
from workbench.tracing.writing.labels import kinds_of, with_labels

MOST_STEPS, MOST_ENTRIES = 200_000, 2**28  # All values are kept, so memory sets these.
MOST_ITEMS = 16


@dataclass(eq=False)
class Operation:
    """One step, with the value that it had. An argument or a constant has no primitive."""

    value: Any
    primitive: Primitive | None = None
    operands: Sequence["Operation"] = ()
    options: dict[str, Any] = field(default_factory=dict)
    line: Line | None = None
    name: str = ""  # An argument's.
    number: int = -1  # The steps that ran before it.
    names: dict["Operation", str] = field(default_factory=dict)  # The variables on its line.

    @property
    def op(self) -> str:
        return self.primitive.name if self.primitive else ""

    @property
    def asked(self) -> str:
        """The op that the user wrote. In a backward pass, it is the one being differentiated."""
        return getattr(self.line, "op", self.op)

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.value)

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.value, "shape", ())

    @property
    def size(self) -> int:
        return getattr(self.value, "size", 1)


class Witnessed(Tracer):
    def __init__(self, owner: Trace, step: Operation) -> None:
        self.owner, self.step, self.value = owner, step, step.value
        self.shape, self.dtype = step.shape, step.dtype

    def __repr__(self) -> str:
        return f"traced({self.value!r})"


class Witness(Trace):
    """A decision, such as a comparison, stays a plain value. So any later run follows this one's.

    A decision on a NaN or an infinity is a step, since with more range it might go the other way.
    """

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Operation] = []
        self.was_used, self._entries = False, 0

    def lowered(self, x: Array) -> Array:
        return x.value if self.owns(x) else x

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        self.was_used = True
        # Another run cannot see into a function with its own gradient, so follow its body now.
        if primitive.batch is None and primitive.formula:
            return current(primitive.formula(*operands, **options))
        if primitive.name == "pullback":
            raise Untraceable("A custom gradient's pullback needs plain arrays.")
        value = primitive(*map(self.lowered, operands), **options)
        if dtype_of(value).kind == "c":
            raise Untraceable(f"{primitive.name} gave complex numbers.")
        first = operands[0]
        is_idle = primitive.name in ("astype", "reshape") or (
            primitive.name == "gather" and not np.ndim(value)
        )
        if (
            is_idle
            and self.owns(first)
            and (first.shape, first.dtype) == (np.shape(value), dtype_of(value))
        ):
            return first
        is_flat = not is_float(dtype_of(value))
        if is_flat and all(_is_plainly_finite(x) for x in operands if self.owns(x)):
            return value
        step = Operation(value, primitive, list(map(self.step_of, operands)), options)
        step.line, step.number = current_line(), len(self.steps)
        if (
            step.line
            and step.line.stage == "value"
            and (frame := frame_outside("engine", "library"))
        ):
            step.names = _names_in(frame.f_locals)
        self.steps.append(step)
        self._entries += 0 if primitive.view else step.size
        if len(self.steps) > MOST_STEPS or self._entries > MOST_ENTRIES:
            raise Untraceable(
                f"It takes over {MOST_STEPS:,} steps, or makes over {MOST_ENTRIES:,} numbers. "
                "Check it on a smaller input."
            )
        return Witnessed(self, step)

    def step_of(self, x: Array) -> Operation:
        if isinstance(x, Witnessed):
            return x.step
        return Operation(x.copy("K") if is_array(x) else x)


def _names_in(variables: Mapping[str, Any]) -> dict[Operation, str]:
    """The steps that some variables hold, also as an item of a small dict, list or tuple."""
    found: dict[Operation, str] = {}
    for name, x in variables.items():
        is_small = type(x) in (dict, list, tuple) and len(x) <= MOST_ITEMS
        items = (x.items() if type(x) is dict else enumerate(x)) if is_small else ()
        for path, item in ((name, x), *((f"{name}[{key!r}]", item) for key, item in items)):
            # To read a view, or an array that is in pieces, would take further steps.
            value = item.memory.value if isinstance(item, Handle) else None
            if isinstance(item, Handle) and (item.is_view or item.memory.pieces):
                value = item._value if item._version == item.memory.version else None
            while isinstance(value, Tracer) and not isinstance(value, Witnessed):
                value = value.value
            if isinstance(value, Witnessed):
                found[value.step] = min(path, found.get(value.step, path), key=len)
    return found


def _is_plainly_finite(x: Witnessed) -> bool:
    return is_float(x.dtype) and bool(np.isfinite(x.value).all())


class Testimony(NamedTuple):
    inputs: list[Operation]
    values: list[Operation]  # The floats that the function returned.
    gradients: list[Operation]
    steps: list[Operation]  # Those that the two need, in order, with arguments and constants.
    drew: bool  # Whether the function drew random numbers.


def witness(
    f: Callable[..., Tree],
    args: Sequence[Tree],
    followed: Sequence[int],
    moving: Sequence[int],
    *,
    is_lenient: bool = False,
) -> Testimony:
    """Run ``f``, and follow some leaves of its arguments. The gradient is by those that are moving."""
    leaves, structure = tree_flatten(tuple(args))
    trace, run, inputs, complaints = Witness(), running(), [], list[str]()
    run.is_witnessed, run.is_lenient = True, is_lenient
    for k in followed:
        leaf = leaves[k]
        inputs.append(trace.step_of(np.float64(leaf) if type(leaf) is float else read(leaf)))
        handle = exposed(Witnessed(trace, inputs[-1]))
        is_weak = type(leaf) is float
        leaves[k] = (
            as_number(handle) if is_weak else with_labels(handle, labels_of(leaf), kinds_of(leaf))
        )
    found, shape, drew = observe(
        run, trace, lambda: outcome(f, structure.unflatten(leaves), moving), complaints.append
    )
    values, gradients = shape.unflatten(map(trace.step_of, found))
    if complaints:
        raise Untraceable(complaints[0])
    if not values:
        raise Untraceable("It returns no floats.")
    if not trace.was_used and set(inputs).isdisjoint(values):
        raise Untraceable("It never uses its arguments, and only what is made from them is seen.")
    return Testimony(inputs, values, gradients, needed_for([*values, *gradients]), drew)


def outcome(
    f: Callable[..., Tree], args: Sequence[Tree], moving: Sequence[int], scale: float = 1
) -> tuple[list[Array], list[Array]]:
    """The floats that ``f`` returns, and their gradient by the moving leaves of its arguments."""
    leaves, structure = tree_flatten(tuple(args))

    def flat(*leaves: Any) -> list[Array]:
        results = tree_leaves(call(f, *structure.unflatten(leaves)))
        return [x for x in results if is_float(dtype_of(read(x)))]

    if not moving:
        return list(map(read, flat(*leaves))), []
    linear = Linearized(hold_others(flat, moving, leaves), [leaves[k] for k in moving])
    values = list(map(read, linear.result()))
    return values, list(map(read, linear.pullback([_weights(y, scale) for y in values])))


def _weights(y: Array, scale: float) -> Array:
    """Equal weights would hide the gradient of a softmax, whose sum is 1. Any dtype holds these."""
    size = int(np.prod(np.shape(y)))
    pool = np.random.default_rng(0).integers(33, 65, min(size, 1021)) / 64 if size > 1 else [1.0]
    weights = np.resize(np.multiply(pool, scale).astype(dtype_of(y)), np.shape(y))
    return constant(weights, y)[()]


def needed_for(
    results: Iterable[Operation],
    operands_of: Callable[[Operation], Iterable[Operation]] = lambda step: step.operands,
) -> list[Operation]:
    """Each step that the results need, after all that it needs itself."""
    done: dict[Operation, None] = {}
    waiting = [(step, False) for step in reversed(list(results))]
    while waiting:
        step, is_ready = waiting.pop()
        if is_ready:
            done[step] = None
        elif step not in done:
            waiting += [(step, True), *((x, False) for x in reversed(list(operands_of(step))))]
    return list(done)


def on_host(step: Operation) -> np.ndarray:
    return to_host(step.value)
