"""Lower a traced program: run it again at one call's shapes, and write down a few simple ops.

Every cast and broadcast becomes explicit, an op is replaced by its formula, and an operand that only
lent its shape is forgotten. Whatever has no such form stays a call of its primitive.
"""

import contextvars
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.compiler import forms
from workbench.compiler.forms import Wire, value_of
from workbench.compiler.values import Call, Value
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.inference import shape_of
from workbench.tracing.primitives.indexing import scatter
from workbench.tracing.programs import Program
from workbench.tracing.recording import Symbol
from workbench.tracing.runs import RECORDING
from workbench.tracing.source.calling import observe, running


def lowered(
    program: Program, symbols: Sequence[Symbol], kinds: Sequence[Any], watched: frozenset[int]
) -> list[Value]:
    """The program's outputs, and then a watch on each watched value. A kind is a shape and a dtype."""
    trace = Lowering()
    wires = {
        id(symbol): Wire(trace, Value("input", (), shape, dtype, position))
        for position, (symbol, (shape, dtype)) in enumerate(zip(symbols, kinds, strict=True))
    }
    for node in program.nodes:
        if id(node.output) not in wires:
            operands = [wires.get(id(x), x) for x in node.inputs]
            if not any(
                map(trace.owns, operands)
            ):  # As when a guard against NaN has been taken out.
                operands = [Wire(trace, value_of(x)) for x in operands]
            trace.node = node
            wires[id(node.output)] = trace.apply(node.primitive, operands, node.options)
    outputs = [value_of(wires[id(x)]) for x in program.outputs if id(x) in wires]
    watches = [forms.watch(wire) for key, wire in wires.items() if key in watched]
    return outputs + watches


class Lowering(Trace):
    node: Any = None  # The traced node that is being lowered.

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        out, first = Symbol(self, *primitive.shape(*operands, **options)), forms.next_serial()
        value = None
        if all(map(is_plain, (out, *operands))):
            # A Python integer may not fit the dtype, and then NumPy has rules of its own.
            try:
                if form := forms.FORMS.get(primitive.value):
                    value = form(out, *operands, **options)
                elif forms.is_exact(primitive, options):
                    value = self._inlined(primitive, out, operands, options)
            except OverflowError:
                value = None
        if value is None:
            value = _call(primitive, out, operands, options)
        _sign(value, self.node, first)
        return Wire(self, value)

    def _inlined(
        self, primitive: Primitive, out: Symbol, operands: Sequence[Array], options: dict
    ) -> Value | None:
        formula: Any = primitive.formula
        if isinstance(primitive.value, np.ufunc):
            dtypes = forms.loop_of(primitive.value, operands)
            if not all(map(is_float, dtypes)):
                return None
            pairs = zip(operands, dtypes, strict=True)
            operands = [Wire(self, forms.converted(x, dtype)) for x, dtype in pairs]
        elif hasattr(
            primitive.value, "backend_of"
        ):  # An op's work on a large constant is fused too.
            operands = [Wire(self, value_of(x)) for x in operands]
        if formula is primitive.value:
            result = contextvars.Context().run(self._tried, lambda: formula(*operands, **options))
        else:
            result = formula(*operands, **options)
        if result is None or shape_of(result) != out.shape:
            return None
        return forms.converted(result, out.dtype)

    def _tried(self, body: Any) -> Array | None:
        """A user's body may be any code. One that branches, checks values or draws stays a call."""
        RECORDING.set(self)
        try:
            with np.errstate(all="ignore"):
                (result,), _, drew = observe(running(), Lowering(), body, refuse)
        except Exception:
            return None
        return None if drew else result

    def capture(self, *_: Any) -> NoReturn:
        refuse("It reads a Variable, whose value may change.")


def refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


def is_plain(x: Array) -> bool:
    """Whether a kernel can hold it: real numbers, with sizes that are known and not zero."""
    shape, dtype = shape_of(x), dtype_of(x)
    is_real = is_float(dtype) or (dtype.kind in "biu" and dtype.isnative)
    return is_real and shape is not None and all(shape)


def _call(primitive: Primitive, out: Symbol, operands: Sequence[Array], options: dict) -> Value:
    values = [value_of(x) if hasattr(x, "dtype") else None for x in operands]
    if primitive is scatter and is_plain(out):  # Its second operand only lends its shape.
        values[1] = forms.number(0, out.dtype, out.shape)
    arguments = tuple(None if hasattr(x, "dtype") else x for x in operands)
    call = Call(primitive, arguments, options)
    return Value("call", tuple(filter(None, values)), out.shape, out.dtype, call)


def _sign(value: Value, node: Any, first: int) -> None:
    """Tell the values that have just been made which node they are for."""
    if value.serial > first and value.node is None:
        value.node = node
        for operand in value.operands:
            _sign(operand, node, first)
