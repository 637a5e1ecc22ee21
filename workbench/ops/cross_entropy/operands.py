"""Check logits and labels, and lay them out as the kernels expect: classes on the last axis.

These run inside the primitives, on real arrays, so they also hold when a trace is replayed.
"""

import numbers

import numpy as np

from workbench.arrays.devices import Array, beside
from workbench.arrays.dtypes import as_floats


def classes_last(logits: Array, axis: int) -> Array:
    """The logits as floats, with the class axis moved to the end."""
    logits = as_floats(logits, "logits")
    check_axis(logits.shape, axis)
    return move(logits, axis, -1)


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


def move(x: Array, source: int, destination: int) -> Array:
    """``np.moveaxis``, which returns ``x`` itself, not a view, when there is nothing to move."""
    return x if (source - destination) % x.ndim == 0 else np.moveaxis(x, source, destination)


def weights(labels: Array, z: Array, axis: int) -> Array:
    """Dense labels, broadcast and laid out like ``z``, the result of `classes_last`."""
    labels, shape = beside(as_floats(labels, "labels"), z), move(z, -1, axis).shape
    try:
        return move(np.broadcast_to(labels, shape), axis, -1)
    except ValueError:
        raise ValueError(
            f"labels has shape {labels.shape}, but it must broadcast to the shape of logits, "
            f"{shape}. For class indices, use sparse_softmax_cross_entropy."
        ) from None


def indices(labels: Array, z: Array, ignore_index: int | None) -> Array:
    """Sparse labels: one class index for each row of ``z``."""
    labels, classes = beside(labels, z), z.shape[-1]
    if labels.dtype.kind not in "biu" and labels.size:
        raise ValueError(
            f"labels holds {labels.dtype}, but class indices must be integers. Use "
            ".astype(int), or softmax_cross_entropy for a weight on each class."
        )
    labels = labels.astype(np.int64, copy=False)
    try:
        spread = np.broadcast_to(labels, z.shape[:-1])
    except ValueError:
        raise ValueError(
            f"labels has shape {labels.shape}, but it must broadcast to {z.shape[:-1]}: one class "
            "index for each row of logits. For one-hot labels, use softmax_cross_entropy."
        ) from None
    if labels.size == 0 or (labels.min() >= 0 and labels.max() < classes):
        return spread
    bad = (labels < 0) | (labels >= classes)
    if ignore_index is not None:
        bad &= labels != ignore_index
    if bad.any():
        first = int(labels[bad][0])
        raise ValueError(
            f"labels holds {first}, but with {classes} classes each must be from 0 to "
            f"{classes - 1}. To skip such rows, pass ignore_index={first}."
        )
    return spread
