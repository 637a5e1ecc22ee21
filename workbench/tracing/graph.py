"""A graph is a function that was recorded once.

Replaying calls the same primitives, on whatever it is given. So a graph runs on NumPy and on CuPy,
and under a tape it is differentiated like any other code.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.devices import Array, is_array, on_gpu
from workbench.arrays.missing import has_masked
from workbench.arrays.trees import Tree
from workbench.tracing.cards import follows_device
from workbench.tracing.primitives.shapes import batch_entries
from workbench.tracing.programs import Program, without_guards
from workbench.tracing.recording import RECORDERS, Node, Recorder, Symbol, read_only
from workbench.tracing.runs import RECORDING, RUN
from workbench.tracing.source.calling import observe, running
from workbench.tracing.source.seeing import seen
from workbench.tracing.tracer import Tracer, innermost
from workbench.tracing.writing.assignment import assign
from workbench.tracing.writing.handles import Handle, exposed, laid_out, read, steps_of

# A quicker way from the inputs to the outputs. It gives None where it has none.
Shortcut: TypeAlias = Callable[[Sequence[Array]], list[Array] | None]


class Graph:
    """The ``nodes`` that lead from the inputs to ``structured_outputs``, in the order that they run."""

    def __init__(
        self, f: Callable[..., Tree], specs: Sequence[Any], layouts: Sequence[Any] = ()
    ) -> None:
        run = running()
        recorder = Recorder()
        self._inputs = [Symbol(recorder, spec.shape, spec.dtype) for spec in specs]
        self._layouts = list(layouts) or [()] * len(specs)
        handles = list(map(laid_out, self._inputs, self._layouts))
        earlier = len(run.reshaped)

        def with_writes() -> tuple[Tree, dict[int, Array]]:
            result = f(*handles)
            for x, steps in zip(handles, self._layouts, strict=True):
                if steps != ():  # A write to its reshape may have reached the caller's array.
                    x.memory.check()
            return result, {k: x for k, x in enumerate(handles) if x.memory.version}

        # Meet the user's functions afresh, to learn which of them this one calls.
        token, first, run.followed = RECORDING.set(recorder), len(run.swapped), {}
        RECORDERS.add(recorder)
        try:
            leaves, structure, self._drew = observe(run, recorder, with_writes)
        finally:
            RECORDING.reset(token)
            RECORDERS.remove(recorder)
        # Only a write after a reshape can tell a view from a copy, and so one layout from another.
        self._telling = [(x, n) for x, n in run.reshaped[earlier:] if x.version > n][:1]
        self._strays = list(recorder.strays.values())
        may_read_any = run.blind or run.reads_all or "__dict__" in run.attributes
        self._attributes = None if may_read_any else set(run.attributes)
        self._helpers = weakref.WeakSet(run.swapped[first:])
        self._structure, outputs = structure, list(map(_returned, leaves))
        self._quick, self._watched = without_guards(recorder.nodes, outputs)
        self._recorder, self._careful_outputs = recorder, outputs
        self.nodes = self._quick.nodes
        self.structured_outputs = structure.unflatten(self._quick.outputs)[0]
        self._outputs = self._quick.outputs[: structure.children()[0].num_leaves]

        self._captures = list(recorder.captures.values())
        self._symbols = self._inputs + [symbol for _, symbol in self._captures]
        used = [*outputs, *(x for node in recorder.nodes for x in node.inputs)]
        run.shadows.check(used)
        # A graph that holds a value of an enclosing trace is good for this one call only.
        self._reusable = not any(isinstance(x, Tracer) and not recorder.owns(x) for x in used)

    def __repr__(self) -> str:
        return f"Graph({', '.join(node.op for node in self.nodes)})"

    @functools.cached_property
    def _careful(self) -> Program:
        if self._watched is None:
            return self._quick
        return Program(self._recorder.careful_nodes(), self._careful_outputs)

    @property
    def _is_stale(self) -> bool:
        return any(variable._array is not array for variable, array in self._strays)

    def _fits(self, arrays: Sequence[Array]) -> bool:
        """Whether it holds for arrays that are laid out as these are."""
        return not self._telling or list(map(steps_of, arrays)) == self._layouts

    def _tell_run(self) -> None:
        """A graph that replays this one depends on all that this one's function read."""
        if RECORDING.get() and (run := RUN.get()):
            run.reshaped += self._telling
            run.reads_all |= self._attributes is None
            run.attributes |= self._attributes or set()
            for helper in self._helpers:
                seen(helper)

    @follows_device
    def _run(self, arrays: Sequence[Array], compiled: Shortcut) -> Tree:
        """The outputs. What the function wrote into its arguments is written into these."""
        result, written = self._results(list(map(self._read, arrays)), compiled)
        for k, value in written.items():
            _write_back(arrays[k], value, [*arrays[:k], *arrays[k + 1 :]])
        return result

    def _read(self, x: Any) -> Array:
        """A masked array can go through the nodes for which NumPy itself follows the mask."""
        if type(x) is np.ndarray and not RUN.get():
            return x
        return x if has_masked(x) and all(map(_follows_masks, self.nodes)) else read(x)

    def _replayed(self, given: Sequence[Array]) -> list[Array] | None:
        values, outputs = dict(zip(map(id, self._symbols), given, strict=True)), None
        if self._watched and not any(isinstance(innermost(x), Tracer) for x in given):
            outputs = self._quick.run(values, self._watched)
        return outputs or self._careful.run(values)

    def _results(
        self, arrays: Sequence[Array], compiled: Shortcut = lambda _: None
    ) -> tuple[Tree, dict[int, Array]]:
        given = [*arrays, *(read(variable) for variable, _ in self._captures)]
        with np.errstate(all="ignore"):
            outputs = compiled(given) or self._replayed(given)
        results, seen = [], set(map(id, arrays))
        for x in outputs or ():
            # Constants, views and repeats are copied, so that each result is the caller's own.
            is_writable = x.flags.writeable if isinstance(x, np.ndarray) else on_gpu(x)
            is_own = is_writable and x.base is None and id(x) not in seen
            seen.add(id(x))
            results.append(x if is_own else exposed(x))
        return self._structure.unflatten(results)


def _follows_masks(node: Node) -> bool:
    is_entrywise = node.primitive.batch is batch_entries and node.op != "where"
    is_value = node.line is not None and node.line.stage == "value"
    return is_value and (is_entrywise or node.op in ("sum", "mean", "max", "min"))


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
    return read_only(x.copy()) if is_array(x) else x
