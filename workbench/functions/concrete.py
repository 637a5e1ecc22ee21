"""One trace of a function: a graph with named inputs, which can be called, drawn and exported."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from workbench.arrays.backends import Backend
from workbench.arrays.devices import Array
from workbench.arrays.trees import Tree, tree_flatten_with_path, tree_leaves
from workbench.compiler.graphs import Compiled
from workbench.compiler.kernels import Kernel
from workbench.functions.drawing import svg
from workbench.functions.specs import TensorSpec, fitted
from workbench.tracing.graph import Graph
from workbench.tracing.refusals import warn


class ConcreteFunction:
    """A ``graph``, its ``name``, and the spec of each of its ``inputs``."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[TensorSpec],
        graph: Graph,
        paths: Sequence[str],
        backend: Backend,
    ) -> None:
        self.name, self.inputs, self.graph = name, list(inputs), graph
        self._paths, self._compiled = paths, Compiled(graph, backend)

    @property
    def kernels(self) -> list[Kernel]:
        """The fused kernels, in the order that they run. There are none where the reference runs."""
        if unknown := [x.name for x in self.inputs if x.shape is None or None in x.shape]:
            raise ValueError(
                f"Kernels are made for each call's shapes, and {unknown[0]!r} has none yet. Pass arrays "
                "to get_concrete_function, on a function with no input_signature."
            )
        plan = self._compiled.plan_for(self.graph._symbols)
        return list(plan.kernels) if plan else []

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tree:
        """Run the graph on inputs given by position or by name. A scalar fits any spec."""
        places, given, _ = tree_flatten_with_path(
            args, is_leaf=lambda x: x is not args and _is_numbers(x)
        )
        for place, path in zip(places, self._paths, strict=False):
            if odd := [key for key in place if isinstance(key, str) and f"[{key!r}]" not in path]:
                raise ValueError(f"{self.name} takes {path} here, but got the key {odd[0]!r}.")
        names = [spec.name for spec in self.inputs]
        wanted, expected = names[len(given) :], f"{self.name} takes the inputs {names}"
        if len(given) > len(names):
            raise ValueError(f"{expected}, but got {len(given)} by position.")
        for name in [*kwargs, *wanted]:
            if (name in kwargs) != (name in wanted):
                fault = (
                    "is missing"
                    if name in wanted
                    else "came twice"
                    if name in names
                    else "is not one"
                )
                raise ValueError(f"{expected}, but {name!r} {fault}.")
        if self.graph._is_stale:
            warn(
                f"A Variable that another thread read while {self.name} was traced has changed. If "
                "that thread worked for it, its graph has the old value: get it again."
            )
        return self._fit_and_run([*given, *(kwargs[str(name)] for name in wanted)])

    def _fit_and_run(self, values: Sequence[Any]) -> Tree:
        arrays = [fitted(value, spec) for value, spec in zip(values, self.inputs, strict=True)]
        if not self.graph._fits(arrays):
            raise ValueError(
                f"{self.name} writes to an array that it has reshaped, so its graph holds for one layout "
                "in memory, and an input has another. Pass a .copy(), or call the wb.function itself."
            )
        return self.graph._run(list(map(self._spread, arrays, self.inputs)), self._compiled)

    def _spread(self, x: Array, spec: TensorSpec) -> Array:
        """A scalar fills the spec's shape. It stays a scalar if no size is given or looked at."""
        if x.shape != () or not spec.shape:
            return x
        functions = [node.primitive.value for node in self.graph.nodes]
        if not any(spec.shape) and all(
            isinstance(f, np.ufunc) and not f.signature for f in functions
        ):
            return x
        return np.broadcast_to(x, [1 if n is None else n for n in spec.shape])

    def to_onnx(self) -> Any:
        """An ``onnx.ModelProto`` with these input names, and a dict's keys as its output names.

        It needs the extra ``onnx``. Variables that the body closes over go in as they are now.
        """
        try:
            from workbench.functions.export.model import export
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                'to_onnx needs the package onnx. Install the workbench with ".[onnx]".'
            ) from error
        return export(self.name, self.inputs, self.graph)

    def __repr__(self) -> str:
        pairs = zip(self.inputs, self.graph._inputs, strict=True)
        inputs = ", ".join(f"{spec.name}: {symbol}" for spec, symbol in pairs)
        return f"{self.name}({inputs}) → {self.graph.structured_outputs!r}"

    def _repr_html_(self) -> str:
        picture = svg(self.graph, [str(spec.name) for spec in self.inputs])
        return f'<code>{escape(repr(self))}</code><div style="overflow-x: auto">{picture}</div>'


def _is_numbers(x: Any) -> bool:
    """A list of plain numbers is one array. Any other container is a tree of inputs."""
    leaves = tree_leaves(x)
    return x is None or (isinstance(x, list) and all(isinstance(n, int | float) for n in leaves))
