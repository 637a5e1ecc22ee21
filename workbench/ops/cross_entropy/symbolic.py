"""Cross entropy where there are no values: its shapes, its batches, and a formula for ONNX."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, float_dtype
from workbench.ops.cross_entropy import reference
from workbench.ops.cross_entropy.operands import check_axis, move
from workbench.tracing.core import Primitive
from workbench.tracing.inference import shape_of
from workbench.tracing.primitives.shapes import Mapped, broadcast_like, padded, shifted, spread


def same_shape(logits: Array, *others: Array, axis: int) -> tuple[Any, np.dtype]:
    if logits.shape is not None:
        check_axis(logits.shape, axis)
    return logits.shape, float_dtype(dtype_of(logits))


def loss_shape(logits: Array, labels: Array, how: Any) -> tuple[Any, np.dtype]:
    shape, dtype = same_shape(logits, axis=how.axis)
    if shape is None:
        return None, dtype
    rows = tuple(n for i, n in enumerate(shape) if i != how.axis % len(shape))
    wanted, given = rows if how.sparse else shape, shape_of(labels) or ()
    pairs = zip(wanted[::-1], given[::-1], strict=False)
    if len(given) > len(wanted) or any(None not in (m, n) and n not in (m, 1) for m, n in pairs):
        raise ValueError(f"labels has shape {given}, but it must broadcast to {tuple(wanted)}.")
    return rows, dtype


def batch_rows(primitive: Primitive, mapped: Mapped, *operands: Array, axis: int) -> Array:
    z, *others = spread(mapped, operands)
    check_axis(z.shape[1:], axis)
    return primitive(z, *(padded(x, z.ndim - 1) for x in others), axis=shifted(axis))


def batch_loss(primitive: Primitive, mapped: Mapped, *operands: Array, how: Any) -> Array:
    *weights, z, y = spread(mapped, operands)
    check_axis(z.shape[1:], how.axis)
    rank = z.ndim - 1
    operands = (*(padded(g, rank - 1) for g in weights), z, padded(y, rank - how.sparse))
    return primitive(*operands, how=replace(how, axis=shifted(how.axis)))


def rows_used(_: Primitive, wanted: Sequence[int], used: Array, *values: Array, axis: int) -> list:
    return [broadcast_like(np.sum(used, axis, keepdims=True), used)] * len(wanted)


def rows_of_losses_used(
    _: Primitive, wanted: Sequence[int], used: Array, out: Array, z: Array, y: Array, how: Any
) -> list[Array]:
    return [broadcast_like(np.expand_dims(used, how.axis), z)] * len(wanted)


def loss(logits: Array, labels: Array, how: Any) -> Array:
    z, y = _laid_out(logits, labels, how)
    return reference.loss(z, y, how.smoothing, how.ignore_index).astype(z.dtype)


def gradient(g: Array, logits: Array, labels: Array, how: Any) -> Array:
    z, y = _laid_out(logits, labels, how)
    slopes = reference.gradient(g, z, y, how.smoothing, how.ignore_index, how.assume_normalized)
    return move(slopes.astype(z.dtype), -1, how.axis)


def along_classes(formula: Callable[..., Array]) -> Callable[..., Array]:
    def traced(logits: Array, *others: Array, axis: int) -> Array:
        z = logits.astype(float_dtype(logits.dtype))
        result = formula(*(move(broadcast_like(x, z), axis, -1) for x in (z, *others)))
        return move(result.astype(z.dtype), -1, axis)

    return traced


def _laid_out(logits: Array, labels: Array, how: Any) -> tuple[Array, Array]:
    z = move(logits.astype(float_dtype(logits.dtype)), how.axis, -1)
    return z, labels if how.sparse else move(broadcast_like(labels, logits), how.axis, -1)
