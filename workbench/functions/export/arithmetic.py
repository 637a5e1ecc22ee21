"""Arithmetic in ONNX, with NumPy's results for every dtype.

ONNX never promotes, and few of its operators take booleans, halves or small integers. So a form casts
its operands as NumPy would, computes in a wider type, and casts back, which wraps as NumPy does.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from workbench.arrays import dtypes
from workbench.arrays.devices import Array, to_host
from workbench.arrays.dtypes import accumulator, dtype_of, is_float
from workbench.functions.export.writer import Form, Wire, Writer
from workbench.tracing.inference import broadcast


def working(dtype: np.dtype) -> np.dtype:
    """The type to compute in. Adding and multiplying give a uint64 the same bits as an int64."""
    return accumulator(dtype) if is_float(dtype) else np.dtype(np.int64)


def widened(w: Writer, x: Array, dtype: np.dtype) -> str:
    """An operand, rounded to this dtype, in the working type."""
    return w.converted(w.cast(x, dtype), working(dtype), dtype)


def computed(w: Writer, out: Wire, op: str, *inputs: str, **attributes: Any) -> str:
    """A node in the working type, as the result's dtype."""
    return w.converted(w.node(op, *inputs, **attributes), out.dtype, working(out.dtype))


def direct(op: str, **attributes: Any) -> Callable[..., str]:
    def form(w: Writer, out: Wire, *operands: Array) -> str:
        return computed(w, out, op, *(widened(w, x, out.dtype) for x in operands), **attributes)

    return form


def _or_for_integers(floats: Callable[..., str], formula: Callable[..., Array]) -> Form:
    """onnxruntime sends some integers through floats, or through 32 bits. These formulas are exact."""

    def form(w: Writer, out: Wire, *operands: Array) -> str:
        if is_float(out.dtype):
            return floats(w, out, *operands)
        return w.cast(formula(*(w.wire(x, out.dtype) for x in operands)), out.dtype)

    return form


def _power(w: Writer, out: Wire, x: Array, y: Array) -> str:
    """Whole numbers are squared again and again, since Pow would round them."""
    if is_float(out.dtype):
        return direct("Pow")(w, out, x, y)
    x, result = w.wire(x, out.dtype), w.wire(1, out.dtype)
    largest = np.iinfo(out.dtype).max if isinstance(y, Wire) else np.max(to_host(y), initial=1)
    for bit in range(int(largest).bit_length()):
        result, x = np.where(w.wire(y, out.dtype) & (1 << bit), result * x, result), x * x
    return result.name


def _fmod(w: Writer, out: Wire, x: Array, y: Array) -> str:
    if is_float(out.dtype):
        return direct("Mod", fmod=1)(w, out, x, y)
    x, y = w.wire(x, out.dtype), w.wire(y, out.dtype)
    return w.cast(np.where(y == 0, 0, x - _quotient(w, x, y) * y))


def _quotient(w: Writer, x: Any, y: Any) -> Array:
    """Of whole numbers, rounded towards zero. A processor faults at 0, and may at −1."""
    dtype = np.dtype(np.uint64 if x.dtype.kind == "u" else np.int64)
    found = Wire(w, broadcast(x.shape, y.shape), x.dtype)
    divisor = np.where((y == 0) | (y == -1), 1, y)
    found.name = w.converted(w.node("Div", w.cast(x, dtype), w.cast(divisor, dtype)), x.dtype)
    return np.where(y == 0, 0, np.where(y == -1, -x, found))


def _floor_divide(w: Writer, out: Wire, *pair: Array) -> str | None:
    if is_float(out.dtype):
        return None
    x, y = (w.wire(z, out.dtype) for z in pair)
    return (_quotient(w, x, y) - ((np.fmod(x, y) != 0) & ((x < 0) != (y < 0)))).name


def ordered(x: Array) -> Array:
    """In a working type, and in the same order."""
    return (x + 2**63 if x.dtype == np.uint64 else x).astype(working(x.dtype), copy=False)


def _comparing(op: str, compare: Callable[..., Any]) -> Form:
    """NumPy compares any two whole numbers exactly, though no dtype may hold both."""

    def form(w: Writer, out: Wire, x: Any, y: Any) -> str:
        dtype = np.result_type(*(getattr(z, "dtype", z) for z in (x, y)))
        if dtype.kind in "iu" and any(
            isinstance(z, int) and not np.iinfo(dtype).min <= z <= np.iinfo(dtype).max
            for z in (x, y)
        ):
            always = compare(*(z if isinstance(z, int) else 0 for z in (x, y)))
            return w.cast(np.full_like(y if isinstance(x, int) else x, always, bool))
        if dtype.kind == "f" and {dtype_of(x).kind, dtype_of(y).kind} == {"i", "u"}:
            x, y = w.wire(x), w.wire(y)
            unsigned = compare(x.astype(np.uint64), y.astype(np.uint64))
            return w.cast(np.where((x < 0) | (y < 0), compare(y < 0, x < 0), unsigned))
        return w.node(op, *(ordered(w.wire(z, dtype)).name for z in (x, y)))

    return form


def _logical(op: str) -> Form:
    def form(w: Writer, out: Wire, *operands: Array) -> str:
        if out.dtype == np.bool_:
            return w.node(op, *(w.cast(x, bool) for x in operands))
        return direct(f"Bitwise{op}")(w, out, *operands)

    return form


def _where(w: Writer, out: Wire, condition: Array, *pair: Array) -> str:
    return computed(
        w, out, "Where", w.cast(condition, bool), *(widened(w, x, out.dtype) for x in pair)
    )


_DIRECT = {
    np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.negative: "Neg",
    np.sqrt: "Sqrt", np.exp: "Exp", np.log: "Log", np.sin: "Sin", np.cos: "Cos", np.tanh: "Tanh",
    np.rint: "Round", scipy.special.erf: "Erf",
}  # fmt: skip

FORMS: dict[Any, Form] = {
    **{function: direct(op) for function, op in _DIRECT.items()},
    np.floor: _or_for_integers(direct("Floor"), lambda x: x),
    np.ceil: _or_for_integers(direct("Ceil"), lambda x: x),
    np.absolute: _or_for_integers(
        direct("Abs"), lambda x: np.where(x < 0, -x.astype(int), x.astype(int))
    ),
    np.sign: _or_for_integers(direct("Sign"), lambda x: np.where(x < 0, -1, x > 0)),
    np.maximum: _or_for_integers(direct("Max"), lambda x, y: np.where(x < y, y, x)),
    np.minimum: _or_for_integers(direct("Min"), lambda x, y: np.where(x < y, x, y)),
    np.power: _power,
    np.fmod: _fmod,
    np.floor_divide: _floor_divide,
    np.less: _comparing("Less", operator.lt),
    np.less_equal: _comparing("LessOrEqual", operator.le),
    np.greater: _comparing("Greater", operator.gt),
    np.greater_equal: _comparing("GreaterOrEqual", operator.ge),
    np.equal: _comparing("Equal", operator.eq),
    np.not_equal: lambda w, out, x, y: (~(x == y)).name,
    np.bitwise_and: _logical("And"),
    np.bitwise_or: _logical("Or"),
    np.bitwise_xor: _logical("Xor"),
    np.invert: _logical("Not"),
    np.logical_and: _logical("And"),
    np.logical_or: _logical("Or"),
    np.logical_not: _logical("Not"),
    dtypes.where: _where,
}
