"""A graph is a trace that computes nothing. It records each operation, to run it again later.

Replaying calls the same primitives, on whatever it is given. So a graph runs on NumPy and on CuPy,
and under a tape it is differentiated like any other code.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import optree

from workbench.arrays.devices import Array, beside, on_gpu
from workbench.arrays.trees import Tree
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.inference import Shape, Sizes
from workbench.tracing.shapes import full_like
from workbench.tracing.tracer import Holder, Tracer

# The graph that this thread is recording, for the sake of variables that a body closes over.
RECORDING: ContextVar["Recorder | None"] = ContextVar("recording", default=None)


class Symbol(Tracer):
    """A value of which only the dtype, and perhaps the shape, is known."""

    def __init__(self, trace: Trace, shape: Shape, dtype: np.dtype) -> None:
        self.trace, self.dtype = trace, np.dtype(dtype)
        self.shape = shape if shape is None or isinstance(shape, Sizes) else Sizes(shape)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "A traced function cannot branch on a traced value, which is not known until the graph "
            "runs. Write np.where(condition, a, b), or pass a Python value, which is frozen."
        )

    def __repr__(self) -> str:
        sizes = ["…"] if self.shape is None else ["?" if n is None else str(n) for n in self.shape]
        return f"{self.dtype}[{', '.join(sizes)}]"


@dataclass(frozen=True, eq=False)
class Node:
    """One operation. Each of its inputs is an earlier symbol or a constant."""

    primitive: Primitive
    inputs: tuple[Any, ...]
    options: dict[str, Any]
    output: Symbol

    @property
    def op(self) -> str:
        return self.primitive.name

    def __repr__(self) -> str:
        return f"{self.op} → {self.output}"


class Recorder(Trace):
    """The trace that makes a graph."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.captures: dict[int, tuple[Holder, Symbol]] = {}

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        output = Symbol(self, *primitive.shape(*operands, **options))
        if primitive is full_like and output.shape == ():  # It needs nothing of its operand.
            return output.dtype.type(options["fill_value"])
        self.nodes.append(Node(primitive, tuple(map(_frozen, operands)), options, output))
        return output

    def capture(self, variable: Holder, array: Array) -> Symbol:
        if id(variable) not in self.captures:
            self.captures[id(variable)] = variable, Symbol(self, array.shape, array.dtype)
        return self.captures[id(variable)][1]


class Graph:
    """The ``nodes`` that lead from the inputs to ``structured_outputs``, in the order that they run."""

    def __init__(self, f: Callable[..., Tree], specs: Sequence[Any]) -> None:
        with Recorder() as recorder:
            self._inputs = [Symbol(recorder, spec.shape, spec.dtype) for spec in specs]
            token = RECORDING.set(recorder)
            try:
                self.structured_outputs = optree.tree_map(_returned, f(*self._inputs))
            finally:
                RECORDING.reset(token)
        self._outputs, self._structure = optree.tree_flatten(self.structured_outputs)

        # Walk backwards: keep what an output needs, and note where each value is last used.
        needed, self.nodes, self._last_uses = set(map(id, self._outputs)), [], []
        for node in reversed(recorder.nodes):
            if id(node.output) in needed:
                fresh = {id(x) for x in node.inputs if recorder.owns(x)} - needed
                needed |= fresh
                self.nodes.append(node)
                self._last_uses.append(fresh)
        self.nodes.reverse()
        self._last_uses.reverse()
        self._captures = [pair for pair in recorder.captures.values() if id(pair[1]) in needed]
        used = [*self._outputs, *(x for node in self.nodes for x in node.inputs)]
        self._constants = [x for x in used if isinstance(x, np.ndarray | np.generic)]
        # A graph that holds a value of an enclosing trace is good for this one call only.
        self._reusable = not any(isinstance(x, Tracer) and not recorder.owns(x) for x in used)

    def __repr__(self) -> str:
        return f"Graph({', '.join(node.op for node in self.nodes)})"

    def _run(self, arrays: Sequence[Array]) -> Tree:
        values = {id(symbol): x for symbol, x in zip(self._inputs, arrays, strict=True)}
        values |= {id(symbol): variable.value for variable, symbol in self._captures}
        device = next(filter(on_gpu, map(_innermost, values.values())), None)
        if device is not None:
            values |= {id(x): x for x in self._constants}
            values = {
                k: x if isinstance(x, Tracer) else beside(x, device) for k, x in values.items()
            }
        for node, finished in zip(self.nodes, self._last_uses, strict=True):
            operands = [values.get(id(x), x) for x in node.inputs]
            values[id(node.output)] = node.primitive(*operands, **node.options)
            for key in finished:
                del values[key]
        results, seen = [], set()
        for x in (values.get(id(x), x) for x in self._outputs):
            # Constants, views and repeats are copied, so that each result is the caller's own.
            if isinstance(x, np.ndarray) or on_gpu(x):
                frozen = isinstance(x, np.ndarray) and not x.flags.writeable
                x = x.copy() if frozen or x.base is not None or id(x) in seen else x
            seen.add(id(x))
            results.append(x)
        return self._structure.unflatten(results)


def _frozen(x: Any) -> Any:
    """A constant as it is now, which neither its owner nor a caller can change."""
    if isinstance(x, np.ndarray):
        x = x.copy()
        x.flags.writeable = False
    return x.copy() if on_gpu(x) else x


def _returned(x: Any) -> Any:
    x = x.value if isinstance(x, Holder) else x
    if isinstance(x, Tracer):
        x.check_usable()
    elif not (hasattr(x, "dtype") or isinstance(x, int | float | complex | str | bytes)):
        raise TypeError(
            f"A traced function returned {type(x).__name__}, but it must return arrays, numbers or "
            "text, or tuples, lists and dicts of them."
        )
    return _frozen(x)


def _innermost(x: Array) -> Array:
    while isinstance(x, Tracer) and not isinstance(x, Symbol):
        x = x.value
    return x
