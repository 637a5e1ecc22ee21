"""Each NumPy primitive in ONNX's opset 18: as nodes (FORMS), or in terms of others (FORMULAS)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import accumulator, float_dtype, is_float
from workbench.tracing.export import picking
from workbench.tracing.export.writer import Wire, Writer
from workbench.tracing.reductions import share
from workbench.tracing.shapes import positions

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


def _piece(w: Writer, out: Wire, x: Wire, *pieces: Array, position: int, axis: int) -> str:
    start = end = w.constant([0])
    for piece in pieces[: position + 1]:
        start, end = end, w.node("Add", end, w.sizes(piece, axis))
    return w.node("Slice", w.cast(x), start, end, w.constant([axis]))


def _expm1(x: Array) -> Array:
    """Kahan's trick: the rounding of eˣ cancels between eˣ − 1 and its logarithm."""
    u = np.exp(x)
    return np.where(u == 1, x, np.where(abs(x) < 0.5, (u - 1) * (x / np.log(u)), u - 1))


def _log1p(x: Array) -> Array:
    u = 1 + x
    return np.where((u == 1) | (u == np.inf), x, np.log(u) * (x / (u - 1)))


def _logaddexp(x: Array, y: Array) -> Array:
    return np.maximum(x, y) + np.log1p(np.exp(np.where(x == y, 0, -abs(x - y))))


def _identity(x: Array, axis: int) -> Array:
    return positions(x, axis=axis)[:, None] == positions(x, axis=axis)


_NAMES = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow",
    "negative": "Neg", "positive": "Identity", "absolute": "Abs", "sign": "Sign", "sqrt": "Sqrt",
    "exp": "Exp", "log": "Log", "sin": "Sin", "cos": "Cos", "tanh": "Tanh", "floor": "Floor",
    "ceil": "Ceil", "maximum": "Max", "minimum": "Min", "matmul": "MatMul",
    "stop_gradient": "Identity",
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
    "where": _where,
    "sum": _reduce("ReduceSum"),
    "max": _reduce("ReduceMax"),
    "min": _reduce("ReduceMin"),
    "argmax": _arg("ArgMax"),
    "argmin": _arg("ArgMin"),
    "share": _share,
    "sum_like": _sum_like,
    "piece": _piece,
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

FORMULAS: dict[str, Callable[..., Array]] = {
    "expm1": _expm1,
    "log1p": _log1p,
    "logaddexp": _logaddexp,
    "identity": _identity,
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "square": lambda x: x * x,
    "expit": lambda x: 1 / (1 + np.exp(-x)),  # onnxruntime's Sigmoid loses small values.
    "not_equal": lambda x, y: ~(x == y),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == np.inf,
    "isfinite": lambda x: abs(x) < np.inf,
    "any": lambda x, axis, keepdims: np.sum(x != 0, axis, keepdims=keepdims) > 0,
    "all": lambda x, axis, keepdims: np.sum(x == 0, axis, keepdims=keepdims) == 0,
    "norm": lambda x, axis, keepdims: np.sqrt(np.sum(x * x, axis, keepdims=keepdims)),
    "mean": lambda x, axis, keepdims: share(
        np.sum(x, axis, dtype=accumulator(float_dtype(x.dtype)), keepdims=keepdims), x, axis=axis
    ),
}
