"""Each primitive of the core in ONNX's opset 18."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import accumulator, is_float
from workbench.functions.export import picking
from workbench.functions.export.writer import Wire, Writer

Form = Callable[..., str]


def _direct(op: str) -> Form:
    """ONNX never promotes, so the operands are cast first. It does no arithmetic on booleans."""

    def form(w: Writer, out: Wire, *operands: Array) -> str:
        if out.dtype == np.bool_:
            return w.converted(w.node(op, *(w.cast(x, np.int32) for x in operands)), bool)
        whole = op in ("Floor", "Ceil") and not is_float(out.dtype)
        return w.node("Identity" if whole else op, *(w.cast(x, out.dtype) for x in operands))

    return form


def _comparing(op: str) -> Form:
    def form(w: Writer, out: Wire, *operands: Array) -> str:
        dtype = np.result_type(*(getattr(x, "dtype", x) for x in operands))
        return w.node(op, *(w.cast(x, np.int32 if dtype == np.bool_ else dtype) for x in operands))

    return form


def _logical(op: str) -> Form:
    def form(w: Writer, out: Wire, *operands: Array) -> str:
        name = op if out.dtype == np.bool_ else f"Bitwise{op}"
        return w.node(name, *(w.cast(x, out.dtype) for x in operands))

    return form


def _where(w: Writer, out: Wire, condition: Array, x: Array, y: Array) -> str:
    dtype = np.int32 if out.dtype == np.bool_ else out.dtype
    chosen = w.node("Where", w.cast(condition, bool), w.cast(x, dtype), w.cast(y, dtype))
    return chosen if dtype == out.dtype else w.converted(chosen, bool)


def _reduce(op: str) -> Form:
    def form(w: Writer, out: Wire, x: Wire, axis: Any, keepdims: bool) -> str:
        axes = w.constant(np.arange(x.ndim) if axis is None else np.ravel(axis) % x.ndim)
        dtype = np.int32 if out.dtype == np.bool_ else out.dtype
        result = w.node(op, w.cast(x, dtype), axes, keepdims=int(keepdims), noop_with_empty_axes=1)
        if op != "ReduceSum" and is_float(x.dtype):  # onnxruntime's extremes skip NaN.
            spoiled = np.any(np.isnan(x), axis, keepdims=keepdims).name
            return w.node("Where", spoiled, w.constant(np.nan, dtype), result)
        return result if dtype == out.dtype else w.converted(result, bool)

    return form


def _arg(op: str) -> Form:
    def form(w: Writer, out: Wire, x: Any, axis: int | None, keepdims: bool) -> str:
        x = x.astype(np.int32) if x.dtype == np.bool_ else x
        if is_float(x.dtype):  # In NumPy a NaN wins.
            x = np.where(np.isnan(x), np.inf if op == "ArgMax" else -np.inf, x)
        if axis is not None:
            return w.node(op, x.name, axis=axis % x.ndim, keepdims=int(keepdims))
        return w.node("Reshape", w.node(op, x.ravel().name), w.constant(out.shape))

    return form


def _sum_like(w: Writer, out: Wire, x: Any, like: Any) -> str:
    """Sum over the extra axes, and over those whose size turns out to be 1."""
    extra = tuple(range(x.ndim - np.ndim(like)))
    x = np.sum(x, extra) if extra else x
    if x.ndim == 0:
        return w.cast(x, out.dtype)
    ones = w.node("NonZero", w.node("Equal", w.sizes(like), w.constant(1)))
    axes = w.node("Reshape", ones, w.constant([-1]))
    total = w.node("ReduceSum", w.cast(x, out.dtype), axes, noop_with_empty_axes=1)
    return w.node("Reshape", total, w.sizes(like), allowzero=1)


def _share(w: Writer, out: Wire, total: Array, x: Wire, axis: Any, ddof: float = 0) -> str:
    axes = w.constant(np.arange(x.ndim) if axis is None else np.ravel(axis))
    count = w.node("ReduceProd", w.node("Gather", w.sizes(x), axes), keepdims=0)
    wide = accumulator(out.dtype)
    divisor = w.node("Sub", w.converted(count, wide), w.constant(ddof, wide))
    return w.converted(w.node("Div", w.cast(total, wide), divisor), out.dtype)


_NAMES = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow",
    "negative": "Neg", "positive": "Identity", "absolute": "Abs", "sign": "Sign", "sqrt": "Sqrt",
    "exp": "Exp", "log": "Log", "sin": "Sin", "cos": "Cos", "tanh": "Tanh", "floor": "Floor",
    "ceil": "Ceil", "maximum": "Max", "minimum": "Min", "matmul": "MatMul",
    "stop_gradient": "Identity", "rint": "Round", "erf": "Erf",
}  # fmt: skip

FORMS: dict[str, Form] = {
    **{name: _direct(op) for name, op in _NAMES.items()},
    **picking.FORMS,
    "less": _comparing("Less"),
    "less_equal": _comparing("LessOrEqual"),
    "greater": _comparing("Greater"),
    "greater_equal": _comparing("GreaterOrEqual"),
    "equal": _comparing("Equal"),
    "bitwise_and": _logical("And"),
    "bitwise_or": _logical("Or"),
    "invert": _logical("Not"),
    "logical_and": _logical("And"),
    "logical_or": _logical("Or"),
    "logical_not": _logical("Not"),
    "fmod": lambda w, out, *pair: w.node("Mod", *(w.cast(x, out.dtype) for x in pair), fmod=1),
    "where": _where,
    "sum": _reduce("ReduceSum"),
    "max": _reduce("ReduceMax"),
    "min": _reduce("ReduceMin"),
    "argmax": _arg("ArgMax"),
    "argmin": _arg("ArgMin"),
    "share": _share,
    "sum_like": _sum_like,
    "astype": lambda w, out, x, dtype: w.cast(x, dtype),
    "cumsum": lambda w, out, x, axis: w.node("CumSum", w.cast(x, out.dtype), w.constant(axis)),
    "broadcast_to": lambda w, out, x, shape: w.node("Expand", x.name, w.constant(shape)),
    "broadcast_like": lambda w, out, x, like: w.node("Expand", w.cast(x), w.sizes(like)),
    "reshape": lambda w, out, x, shape: w.node(
        "Reshape", x.name, w.constant(shape), allowzero=int(0 in shape)
    ),
    "reshape_like": lambda w, out, x, like: w.node(
        "Reshape", w.cast(x), w.sizes(like), allowzero=1
    ),
    "expand_dims": lambda w, out, x, axis: w.node("Unsqueeze", x.name, w.constant(np.ravel(axis))),
    "squeeze": lambda w, out, x, axis: (
        w.node("Squeeze", x.name, w.constant(axis)) if axis else x.name
    ),
    "transpose": lambda w, out, x, axes: w.node("Transpose", x.name, perm=axes) if axes else x.name,
    "positions": lambda w, out, x, axis: w.counting(w.sizes(x, axis)),
    "full_like": lambda w, out, x, fill_value, dtype: w.node(
        "Expand", w.constant(fill_value, out.dtype), w.sizes(x)
    ),
    "concatenate": lambda w, out, *pieces, axis: w.node(
        "Concat", *(w.cast(x, out.dtype) for x in pieces), axis=axis
    ),
    "einsum": lambda w, out, *operands, inputs, output: w.node(
        "Einsum",
        *(w.cast(x, out.dtype) for x in operands),
        equation=f"{','.join(inputs)}->{output}",
    ),
}
