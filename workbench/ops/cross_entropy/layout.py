"""Where the classes are: checks on logits and labels, their shapes, and their batches."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, float_dtype
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like, shape_of
from workbench.tracing.primitives.shapes import (
    Mapped,
    batch_entries,
    broadcast_like,
    padded,
    shifted,
    spread,
)


def move(x: Array, source: int, destination: int) -> Array:
    """``np.moveaxis``, which returns ``x`` itself, not a view, when there is nothing to move."""
    return x if (source - destination) % x.ndim == 0 else np.moveaxis(x, source, destination)


def classes_last(logits: Array, *others: Array, how: Any) -> list[Array]:
    """The logits as floats, and the labels or a cotangent in their shape, or else the class indices."""
    z = logits if logits.dtype == float_dtype(logits.dtype) else logits.astype(np.float64)
    if how.sparse:
        classes = z.shape[how.axis]
        return [
            move(z, how.axis, -1),
            _checked(*others, classes=classes, ignore_index=how.ignore_index),
        ]
    return [move(x, how.axis, -1) for x in (z, *(broadcast_like(other, z) for other in others))]


def _check_indices(labels: Array, classes: int, ignore_index: int | None) -> Array:
    if labels.size == 0 or (labels.min() >= 0 and labels.max() < classes):
        return labels
    bad = (labels < 0) | (labels >= classes)
    if ignore_index is not None:
        bad &= labels != ignore_index
    if bad.any():
        first = int(labels[bad][0])
        raise ValueError(
            f"labels holds {first}, but with {classes} classes each must be from 0 to "
            f"{classes - 1}. To skip such rows, pass ignore_index={first}."
        )
    return labels


# A check on values is a primitive of its own, so that it also runs ahead of a kernel.
_checked = Primitive(
    "check_labels", _check_indices, like(0), batch=batch_entries, formula=lambda labels, **_: labels
)


def check_axis(shape: tuple[int, ...], axis: int) -> None:
    if not shape:
        raise ValueError("logits is a single number, but it must have an axis of classes.")
    if not isinstance(axis, numbers.Integral) or not -len(shape) <= axis < len(shape):
        raise ValueError(
            f"axis is {axis!r}, but for logits of shape {shape} it must be a whole number "
            f"from {-len(shape)} to {len(shape) - 1}."
        )
    if shape[axis] == 0:
        raise ValueError(f"logits has shape {shape}, but axis {axis} must hold at least one class.")


def same_shape(logits: Array, *others: Array, how: Any) -> tuple[Any, np.dtype]:
    if (shape := shape_of(logits)) is not None:
        check_axis(shape, how.axis)
    return shape, float_dtype(dtype_of(logits))


def loss_shape(logits: Array, labels: Array, how: Any) -> tuple[Any, np.dtype]:
    shape, dtype = same_shape(logits, how=how)
    given = shape_of(labels) or ()
    if how.sparse and labels.dtype.kind not in "biu" and 0 not in given:
        raise ValueError(
            f"labels holds {labels.dtype}, but class indices must be integers. Use "
            ".astype(int), or softmax_cross_entropy for a weight on each class."
        )
    if shape is None:
        return None, dtype
    rows = tuple(n for i, n in enumerate(shape) if i != how.axis % len(shape))
    wanted = rows if how.sparse else tuple(shape)
    pairs = zip(wanted[::-1], given[::-1], strict=False)
    if len(given) > len(wanted) or any(None not in (m, n) and n not in (m, 1) for m, n in pairs):
        advice = (
            "one class index for each row of logits. For one-hot labels, use softmax_cross_entropy."
            if how.sparse
            else "the shape of logits. For class indices, use sparse_softmax_cross_entropy."
        )
        raise ValueError(f"labels has shape {given}, but it must broadcast to {wanted}: {advice}")
    return rows, dtype


def batch(primitive: Primitive, mapped: Mapped, *operands: Array, how: Any) -> Array:
    """After the logits come labels or a cotangent, and then a gradient's weight for each row."""
    z, *others = spread(mapped, operands)
    check_axis(z.shape[1:], how.axis)
    ranks = z.ndim - 1 - how.sparse, z.ndim - 2
    return primitive(z, *map(padded, others, ranks), how=replace(how, axis=shifted(how.axis)))


def rows_used(_: Primitive, wanted: Sequence[int], used: Array, *values: Array, how: Any) -> list:
    return [broadcast_like(np.sum(used, how.axis, keepdims=True), used)] * len(wanted)


def rows_of_losses_used(
    _: Primitive, wanted: Sequence[int], used: Array, out: Array, z: Array, y: Array, how: Any
) -> list[Array]:
    return [broadcast_like(np.expand_dims(used, how.axis), z)] * len(wanted)
