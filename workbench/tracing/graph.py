"""A graph is a trace that computes nothing. It records each operation, to run it again later.

Replaying calls the same primitives, on whatever it is given. So a graph runs on NumPy and on CuPy,
and under a tape it is differentiated like any other code.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from workbench.arrays.devices import Array, beside, is_array, on_gpu
from workbench.arrays.missing import has_masked
from workbench.arrays.trees import Tree
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.inference import Shape, Sizes
from workbench.tracing.lines import BLAMED, Line, current_line
from workbench.tracing.operands import Holder, holds
from workbench.tracing.primitives.shapes import batch_entries, full_like
from workbench.tracing.refusals import Untraceable
from workbench.tracing.runs import RECORDING, RUN
from workbench.tracing.source.calling import observe, running
from workbench.tracing.source.seeing import seen
from workbench.tracing.tracer import Tracer, innermost
from workbench.tracing.transforms.unused import cleared, has_nan, watched
from workbench.tracing.writing.assignment import assign
from workbench.tracing.writing.handles import Handle, exposed, read

# Those of all threads.
RECORDERS: set["Recorder"] = set()


class Symbol(Tracer):
    """A value of which only the dtype, and perhaps the shape, is known."""

    def __init__(self, owner: Trace, shape: Shape, dtype: np.dtype) -> None:
        self.owner, self.dtype = owner, np.dtype(dtype)
        self.shape = shape if shape is None or isinstance(shape, Sizes) else Sizes(shape)

    def known_now(self) -> NoReturn:
        raise Untraceable(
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
    line: Line | None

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
        self.strays: dict[
            int, tuple[Any, Array]
        ] = {}  # Variables that other threads read meanwhile.

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        output = Symbol(self, *primitive.shape(*operands, **options))
        if primitive is full_like and output.shape == ():  # It needs nothing of its operand.
            return output.dtype.type(options["fill_value"])
        inputs = tuple(map(self.frozen, operands))
        self.nodes.append(Node(primitive, inputs, options, output, current_line()))
        return output

    def frozen(self, x: Any) -> Any:
        """A constant as it is now, which neither its owner nor a caller can change."""
        return _read_only(self.snapshots.copy(x)) if is_array(x) else x

    def capture(self, variable: Holder, array: Array) -> Symbol:
        if id(variable) not in self.captures:
            self.captures[id(variable)] = variable, Symbol(self, array.shape, array.dtype)
        return self.captures[id(variable)][1]


class Program:
    """The nodes that some outputs need, in order, and the values that each is the last to use."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Any]) -> None:
        self.outputs, self.needed, self.nodes, self._last_uses = (
            outputs,
            set(map(id, outputs)),
            [],
            [],
        )
        for node in reversed(nodes):
            if id(node.output) in self.needed:
                fresh = {id(x) for x in node.inputs if node.output.owner.owns(x)} - self.needed
                self.needed |= fresh
                self.nodes.append(node)
                self._last_uses.append(fresh)
        self.nodes.reverse()
        self._last_uses.reverse()

    def run(
        self, values: dict[int, Array], watching: frozenset[int] = frozenset()
    ) -> list[Array] | None:
        """The outputs, or None as soon as a watched value holds a NaN."""
        blames = RECORDING.get() is not None and BLAMED.set(None)
        try:
            for node, finished in zip(self.nodes, self._last_uses, strict=True):
                if blames:
                    BLAMED.set(node.line)
                operands = [values.get(id(x), x) for x in node.inputs]
                out = values[id(node.output)] = node.primitive(*operands, **node.options)
                if id(node.output) in watching and has_nan(innermost(out)):
                    return None
                for key in finished:
                    del values[key]
        finally:
            if blames:
                BLAMED.reset(blames)
        return [values.get(id(x), x) for x in self.outputs]


class Graph:
    """The ``nodes`` that lead from the inputs to ``structured_outputs``, in the order that they run."""

    def __init__(self, f: Callable[..., Tree], specs: Sequence[Any]) -> None:
        run = running()
        recorder = Recorder()
        self._inputs = [Symbol(recorder, spec.shape, spec.dtype) for spec in specs]
        handles = list(map(exposed, self._inputs))

        def with_writes() -> tuple[Tree, dict[int, Array]]:
            return f(*handles), {k: x for k, x in enumerate(handles) if x.memory.version}

        # Meet the user's functions afresh, to learn which of them this one calls.
        token, first, run.followed = RECORDING.set(recorder), len(run.swapped), {}
        RECORDERS.add(recorder)
        try:
            leaves, structure, self._drew = observe(run, recorder, with_writes)
        finally:
            RECORDING.reset(token)
            RECORDERS.remove(recorder)
        self._strays = list(recorder.strays.values())
        self._attributes = (
            None if run.blind or run.reads_all or "__dict__" in run.attributes else run.attributes
        )
        self._helpers = weakref.WeakSet(run.swapped[first:])
        self._structure, outputs = structure, list(map(_returned, leaves))
        self._careful = Program(recorder.nodes, outputs)
        self._quick, self._watched = _without_guards(self._careful)
        self.nodes = self._quick.nodes
        self.structured_outputs = structure.unflatten(self._quick.outputs)[0]
        self._outputs = self._quick.outputs[: structure.children()[0].num_leaves]

        needed = self._careful.needed
        self._captures = [pair for pair in recorder.captures.values() if id(pair[1]) in needed]
        used = [*outputs, *(x for node in self._careful.nodes for x in node.inputs)]
        run.shadows.check([*outputs, *(x for node in recorder.nodes for x in node.inputs)])
        self._constants = [x for x in used if isinstance(x, np.ndarray | np.generic)]
        # A graph that holds a value of an enclosing trace is good for this one call only.
        self._reusable = not any(isinstance(x, Tracer) and not recorder.owns(x) for x in used)

    def __repr__(self) -> str:
        return f"Graph({', '.join(node.op for node in self.nodes)})"

    @property
    def _is_stale(self) -> bool:
        return any(variable._array is not array for variable, array in self._strays)

    def _tell_run(self) -> None:
        """A graph that replays this one depends on all that this one's function read."""
        if RECORDING.get() and (run := RUN.get()):
            run.reads_all |= self._attributes is None
            run.attributes |= self._attributes or set()
            for helper in self._helpers:
                seen(helper)

    def _run(self, arrays: Sequence[Array]) -> Tree:
        """The outputs. What the function wrote into its arguments is written into these."""
        result, written = self._results(list(map(self._read, arrays)))
        for k, value in written.items():
            _write_back(arrays[k], value, [*arrays[:k], *arrays[k + 1 :]])
        return result

    def _read(self, x: Any) -> Array:
        """A masked array can go through the nodes for which NumPy itself follows the mask."""
        return x if has_masked(x) and all(map(_follows_masks, self.nodes)) else read(x)

    def _results(self, arrays: Sequence[Array]) -> tuple[Tree, dict[int, Array]]:
        values = {id(symbol): x for symbol, x in zip(self._inputs, arrays, strict=True)}
        values |= {id(symbol): read(variable) for variable, symbol in self._captures}
        inner = list(map(innermost, values.values()))
        if (device := next(filter(on_gpu, inner), None)) is not None:
            values |= {id(x): x for x in self._constants}
            values = {
                k: x if isinstance(x, Tracer) else beside(x, device) for k, x in values.items()
            }
        can_watch = self._quick is not self._careful and not holds(inner)
        with np.errstate(all="ignore"):
            outputs = self._quick.run(dict(values), self._watched) if can_watch else None
            outputs = outputs or self._careful.run(values)
        results, seen = [], set(map(id, arrays))
        for x in outputs or ():
            # Constants, views and repeats are copied, so that each result is the caller's own.
            frozen = isinstance(x, np.ndarray) and not x.flags.writeable
            is_own = is_array(x) and not (frozen or x.base is not None or id(x) in seen)
            seen.add(id(x))
            results.append(x if is_own else exposed(x))
        return self._structure.unflatten(results)


def _follows_masks(node: Node) -> bool:
    is_entrywise = node.primitive.batch is batch_entries and node.op != "where"
    is_value = node.line is not None and node.line.stage == "value"
    return is_value and (is_entrywise or node.op in ("sum", "mean", "max", "min"))


def _without_guards(careful: Program) -> tuple[Program, frozenset[int]]:
    """The same program for when there is no NaN, and the values to watch. See ``transforms/unused``."""
    same: dict[int, Any] = {}
    nodes, watching = [], set()
    for node in careful.nodes:
        inputs = tuple(same.get(id(x), x) for x in node.inputs)
        if node.primitive in (cleared, watched):
            same[id(node.output)] = inputs[0]
            watching |= {id(inputs[0])} if node.primitive is watched else set()
        else:
            nodes.append(replace(node, inputs=inputs) if same else node)
    if not same:
        return careful, frozenset()
    return Program(nodes, [same.get(id(x), x) for x in careful.outputs]), frozenset(watching)


def _write_back(argument: Array, value: Array, others: Sequence[Array]) -> None:
    if any(_overlap(argument, x) for x in others):
        raise ValueError(
            "The function writes into an argument that shares memory with another, and its graph "
            "takes them to be apart. Pass a .copy() of one."
        )
    if RUN.get():
        assign(argument, ..., value)
    else:
        argument[...] = value


def _overlap(a: Array, b: Array) -> bool:
    if isinstance(a, Handle) and isinstance(b, Handle) and a.memory is b.memory:
        return not a.memory.has_sizes or bool(np.isin(a.places(), b.places()).any())
    return a is b or (
        isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.shares_memory(a, b)
    )


def _returned(x: Any) -> Any:
    if not (hasattr(x, "dtype") or isinstance(x, int | float | complex | str | bytes)):
        raise TypeError(
            f"A traced function returned {type(x).__name__}, but it must return arrays, numbers or "
            "text, or tuples, lists, dicts and dataclasses of them."
        )
    return _read_only(x.copy()) if is_array(x) else x


def _read_only(x: Array) -> Array:
    if isinstance(x, np.ndarray):
        x.flags.writeable = False
    return x
