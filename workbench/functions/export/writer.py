"""The trace that writes ONNX nodes. Replaying a graph on its tracers translates the graph."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from onnx import helper, numpy_helper

from workbench.arrays.devices import Array, to_host
from workbench.arrays.dtypes import dtype_of, is_float, widen
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.inference import shape_of
from workbench.tracing.recording import Symbol


class Wire(Symbol):
    """A value in the ONNX graph."""

    name: str


# form(writer, out, *operands, **options) gives the name of the result, or None to leave it to the formula.
Form: TypeAlias = Callable[..., str | None]


class Writer(Trace):
    """``forms`` go by a primitive's value function, since a user's primitive may have any name."""

    def __init__(self, forms: Mapping[Any, Form], taken: Collection[str]) -> None:
        super().__init__()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._forms = forms
        self._names = (name for k in itertools.count() if (name := f"v{k}") not in taken)

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        out = Wire(self, *primitive.shape(*operands, **options))
        missing = f"The node {primitive.name!r} has no ONNX form."
        try:
            form = self._forms.get(primitive.value)
            name = form(self, out, *operands, **options) if form else None
            if name is None and primitive.formula:
                result = primitive.formula(*self._promoted(primitive, out, operands), **options)
                name = self.cast(result, out.dtype)
        except (TypeError, AttributeError) as error:
            raise ValueError(f"{missing} {error}") from None
        if name is None:
            raise ValueError(f"{missing} Compute that step outside, and pass its result in.")
        out.name = name
        return out

    def _promoted(self, primitive: Primitive, out: Wire, operands: Sequence[Array]) -> list[Wire]:
        """The operands for a formula, in which a step must neither wrap nor overflow a half type."""
        weak = [type(x) in (int, float) for x in operands]
        if isinstance(ufunc := primitive.value, np.ufunc):
            kinds = [type(x) if w else dtype_of(x) for x, w in zip(operands, weak, strict=True)]
            dtypes = ufunc.resolve_dtypes((*kinds, None))
            return [widen(self.wire(x, dtype)) for x, dtype in zip(operands, dtypes, strict=False)]
        # A Python number does not widen the others, but its wire would.
        narrow = out.dtype if is_float(out.dtype) else None
        return [self.wire(x, narrow if w else None) for x, w in zip(operands, weak, strict=True)]

    def node(self, op: str, *inputs: str, results: int = 1, **attributes: Any) -> str:
        """Add a node, and return the name of its last result."""
        outputs = [next(self._names) for _ in range(results)]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs[-1]

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        with np.errstate(all="ignore"):
            array = to_host(value).astype(dtype)
        self.constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return name

    def wire(self, x: Array, dtype: Any = None) -> Any:
        """An operand as a wire of this dtype, or of its own."""
        made = Wire(self, shape_of(x), dtype_of(x) if dtype is None else dtype)
        made.name = self.cast(x, dtype)
        return made

    def cast(self, x: Array, dtype: Any = None) -> str:
        """The name of an operand in this dtype, or in its own."""
        dtype = dtype_of(x) if dtype is None else np.dtype(dtype)
        if not isinstance(x, Wire):
            return self.constant(x, dtype)
        return self.converted(x.name, dtype, x.dtype)

    def converted(self, name: str, dtype: Any, present: np.dtype | None = None) -> str:
        if present is not None and present == dtype:
            return name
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
