"""The trace that writes ONNX nodes. Replaying a graph on its tracers translates the graph."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from workbench.arrays.devices import Array, to_host
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.graph import Symbol


class Wire(Symbol):
    """A value in the ONNX graph."""

    name: str


class Writer(Trace):
    """A form takes the writer, the result's symbol and the operands, and returns a value's name."""

    def __init__(
        self,
        forms: Mapping[str, Callable],
        taken: Collection[str],
    ) -> None:
        super().__init__()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._forms = forms
        self._names = (name for k in itertools.count() if (name := f"v{k}") not in taken)

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        out = Wire(self, *primitive.shape(*operands, **options))
        if primitive.formula:
            if is_float(
                out.dtype
            ):  # A Python number does not widen the others, but its wire would.
                operands = [out.dtype.type(x) if type(x) in (int, float) else x for x in operands]
            try:
                result = primitive.formula(*map(self.wire, operands), **options)
            except (TypeError, AttributeError) as error:
                raise ValueError(f"The node {primitive.name!r} has no ONNX form. {error}") from None
            out.name = self.cast(result, out.dtype)
        elif primitive.name not in self._forms:
            raise ValueError(f"The node {primitive.name!r} has no ONNX form.")
        else:
            out.name = self._forms[primitive.name](self, out, *operands, **options)
        return out

    def node(self, op: str, *inputs: str, results: int = 1, **attributes: Any) -> str:
        """Add a node, and return the name of its last result."""
        outputs = [next(self._names) for _ in range(results)]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs[-1]

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        with np.errstate(over="ignore"):
            array = to_host(value).astype(dtype)
        self.constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return name

    def wire(self, x: Array) -> Wire:
        if isinstance(x, Wire):
            return x
        made = Wire(self, np.shape(x), dtype_of(x))
        made.name = self.constant(x, made.dtype)
        return made

    def cast(self, x: Array, dtype: Any = None) -> str:
        """The name of an operand in this dtype, or in its own."""
        dtype = dtype_of(x) if dtype is None else np.dtype(dtype)
        if not isinstance(x, Wire):
            return self.constant(x, dtype)
        return x.name if x.dtype == dtype else self.converted(x.name, dtype)

    def converted(self, name: str, dtype: Any) -> str:
        return self.node("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sizes(self, x: Array, axis: int | None = None) -> str:
        """The shape at run time, or a list that holds the size of one axis."""
        part = {} if axis is None else {"start": axis % x.ndim, "end": axis % x.ndim + 1}
        return self.node("Shape", self.cast(x), **part)

    def counting(self, sizes: str) -> str:
        """0, 1, 2, … in an array of this shape."""
        total = self.node("ReduceProd", sizes, keepdims=0)
        flat = self.node("Range", self.constant(0), total, self.constant(1))
        return self.node("Reshape", flat, sizes, allowzero=1)
