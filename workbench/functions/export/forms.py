"""Each primitive of the core in ONNX's opset 18: here the reductions, products and shapes."""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import accumulator, is_float
from workbench.functions.export import arithmetic, picking
from workbench.functions.export.arithmetic import computed, ordered, widened, working
from workbench.functions.export.writer import Form, Wire, Writer
from workbench.tracing.numpy.exponentials import peak
from workbench.tracing.primitives import elementwise, products, reductions, shapes
from workbench.tracing.primitives.reductions import Axis, axes_of


def _sum(w: Writer, out: Wire, x: Wire, axis: Axis, keepdims: bool) -> str:
    axes = axes_of(x, axis)
    if is_float(out.dtype) or x.dtype == np.bool_:
        terms, options = widened(w, x, out.dtype), {"keepdims": int(keepdims)}
        return computed(
            w, out, "ReduceSum", terms, w.constant(axes), noop_with_empty_axes=1, **options
        )
    # onnxruntime's ReduceSum rounds large whole numbers, and its CumSum does not.
    total = w.wire(x, np.int64)
    for k in axes:
        sizes = [w.constant([1]) if i == k else w.sizes(total, i) for i in range(x.ndim)]
        zeros = w.node("Expand", w.constant(0), w.node("Concat", *sizes, axis=0))
        sums = w.node("CumSum", w.node("Concat", zeros, total.name, axis=k), w.constant(k))
        total.name = w.node("Gather", sums, w.constant([-1]), axis=k)
    name = total.name if keepdims or not axes else w.node("Squeeze", total.name, w.constant(axes))
    return w.converted(name, out.dtype, total.dtype)


def _extreme(op: str, find: Any) -> Form:
    def form(w: Writer, out: Wire, x: Any, axis: Axis, keepdims: bool) -> str:
        axes = axes_of(x, axis)
        if not is_float(x.dtype):
            # onnxruntime's extremes of large whole numbers are wrong, but their places are right.
            for k in axes:
                x = np.take_along_axis(x, find(x, k, keepdims=True), k)
            return (x if keepdims else np.squeeze(x, axes)).name
        found = w.node(
            op, ordered(x).name, w.constant(axes), keepdims=int(keepdims), noop_with_empty_axes=1
        )
        # It also skips NaN.
        spoiled = np.any(np.isnan(x), axis, keepdims=keepdims).name
        return computed(w, out, "Where", spoiled, w.constant(np.nan, working(x.dtype)), found)

    return form


def _arg(op: str) -> Form:
    def form(w: Writer, out: Wire, x: Any, axis: int | None, keepdims: bool) -> str:
        if axis is None or x.ndim == 0:
            flat = form(w, out, x.ravel(), 0, False)
            return w.node("Reshape", flat, w.constant(out.shape))
        if is_float(x.dtype):  # In NumPy the first NaN wins, even over an infinity.
            marks = np.isnan(x).astype(x.dtype)
            spoiled = np.any(np.isnan(x), axis, keepdims=True)
            x = np.where(spoiled, marks if op == "ArgMax" else -marks, x)
        return w.node(op, ordered(x).name, axis=axis % x.ndim, keepdims=int(keepdims))

    return form


def _sum_like(w: Writer, out: Wire, x: Any, like: Any) -> str:
    """Sum over the extra axes, and over those whose size turns out to be 1."""
    extra = tuple(range(x.ndim - np.ndim(like)))
    x = np.sum(x, extra) if extra else x
    if x.ndim == 0:
        return w.cast(x, out.dtype)
    ones = w.node("NonZero", w.node("Equal", w.sizes(like), w.constant(1)))
    axes = w.node("Reshape", ones, w.constant([-1]))
    total = computed(
        w, out, "ReduceSum", w.cast(x, working(out.dtype)), axes, noop_with_empty_axes=1
    )
    return w.node("Reshape", total, w.sizes(like), allowzero=1)


def _share(w: Writer, out: Wire, total: Array, x: Wire, axis: Any, ddof: float = 0) -> str:
    axes = w.constant(np.arange(x.ndim) if axis is None else np.ravel(axis))
    count = w.node("ReduceProd", w.node("Gather", w.sizes(x), axes), keepdims=0)
    wide = accumulator(out.dtype)
    divisor = w.node("Sub", w.converted(count, wide), w.constant(ddof, wide))
    return w.converted(w.node("Div", w.cast(total, wide), divisor), out.dtype)


def _matmul(w: Writer, out: Wire, a: Array, b: Array) -> str:
    """Vectors go in as matrices. onnxruntime's optimizer gets a transpose times a vector wrong."""
    if b.ndim == 1:
        return np.squeeze(a @ b[:, None], -1).name
    if a.ndim == 1:
        return np.squeeze(a[None] @ b, -2).name
    return computed(w, out, "MatMul", *(widened(w, x, out.dtype) for x in (a, b)))


def _einsum(w: Writer, out: Wire, *operands: Array, inputs: Any, output: str) -> str:
    if not is_float(out.dtype):
        # With ones beside each operand, every sum is part of a product, and so is exact. See `_sum`.
        operands, inputs = (*operands, *map(np.ones_like, operands)), inputs * 2
    factors = (widened(w, x, out.dtype) for x in operands)
    return computed(w, out, "Einsum", *factors, equation=f"{','.join(inputs)}->{output}")


def _reshape(w: Writer, out: Wire, x: Wire, shape: tuple[int, ...]) -> str:
    return w.node("Reshape", x.name, w.constant(shape), allowzero=int(0 in shape))


_OF_PRIMITIVES: dict[Any, Form] = {
    reductions.total: _sum,
    reductions.largest: _extreme("ReduceMax", np.argmax),
    reductions.smallest: _extreme("ReduceMin", np.argmin),
    peak: _extreme("ReduceMax", np.argmax),
    reductions.argmax: _arg("ArgMax"),
    reductions.argmin: _arg("ArgMin"),
    reductions.share: _share,
    reductions.cumsum: lambda w, out, x, axis: computed(
        w, out, "CumSum", widened(w, x, out.dtype), w.constant(axis)
    ),
    products.matmul: _matmul,
    products.einsum: _einsum,
    elementwise.stop_gradient: lambda w, out, x: x.name,
    shapes.sum_like: _sum_like,
    shapes.astype: lambda w, out, x, dtype: w.cast(x, dtype),
    shapes.broadcast_to: lambda w, out, x, shape: w.node("Expand", x.name, w.constant(shape)),
    shapes.broadcast_like: lambda w, out, x, like: w.node("Expand", w.cast(x), w.sizes(like)),
    shapes.reshape: _reshape,
    shapes.ravel: _reshape,
    shapes.reshape_like: lambda w, out, x, like: w.node(
        "Reshape", w.cast(x), w.sizes(like), allowzero=1
    ),
    shapes.expand_dims: lambda w, out, x, axis: w.node(
        "Unsqueeze", x.name, w.constant(np.ravel(axis))
    ),
    shapes.squeeze: lambda w, out, x, axis: (
        w.node("Squeeze", x.name, w.constant(axis)) if axis else x.name
    ),
    shapes.transpose: lambda w, out, x, axes: (
        w.node("Transpose", x.name, perm=axes) if axes else x.name
    ),
    shapes.positions: lambda w, out, x, axis: w.counting(w.sizes(x, axis)),
    shapes.full_like: lambda w, out, x, fill_value, dtype: w.node(
        "Expand", w.constant(fill_value, out.dtype), w.sizes(x)
    ),
    shapes.concatenate: lambda w, out, *pieces, axis: w.node(
        "Concat", *(w.cast(x, out.dtype) for x in pieces), axis=axis
    ),
    **picking.FORMS,
}
FORMS = arithmetic.FORMS | {primitive.value: form for primitive, form in _OF_PRIMITIVES.items()}
