"""The trace that computes nothing. It records each operation as a node, to run it again later."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from workbench.arrays.devices import Array, is_array
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.inference import Shape, Sizes
from workbench.tracing.lines import Line, current_line
from workbench.tracing.operands import Holder
from workbench.tracing.primitives.shapes import full_like
from workbench.tracing.refusals import Untraceable
from workbench.tracing.runs import RECORDING
from workbench.tracing.tracer import Tracer
from workbench.tracing.transforms.unused import watched
from workbench.tracing.writing.snapshots import Snapshots

_LOCK = threading.RLock()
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
        is_plain = not isinstance(x, Tracer) and is_array(x)
        return read_only(self.snapshots.copy(x)) if is_plain else x

    def capture(self, variable: Holder, array: Array) -> Symbol:
        if id(variable) not in self.captures:
            self.captures[id(variable)] = variable, Symbol(self, array.shape, array.dtype)
        return self.captures[id(variable)][1]

    def careful_nodes(self) -> list[Node]:
        """The nodes, with the careful backward passes that were put off. See ``transforms/unused``."""
        with _LOCK:
            waiting, self.nodes = self.nodes, []
            self.alive, self.snapshots, token = True, Snapshots(), RECORDING.set(self)
            try:
                for node in waiting:
                    if node.primitive is watched and node.options:
                        node = replace(node, inputs=(node.options["careful"](),), options={})
                    self.nodes.append(node)
            except BaseException:
                self.nodes = waiting
                raise
            finally:
                RECORDING.reset(token)
                self.alive, self.snapshots = False, None
            return self.nodes


def read_only(x: Array) -> Array:
    if isinstance(x, np.ndarray):
        x.flags.writeable = False
    return x
