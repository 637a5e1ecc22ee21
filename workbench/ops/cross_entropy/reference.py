"""Cross entropy without overflow, and without losing a small loss.

Subtracting the largest logit z_k stops exp from overflowing. The usual log Σ exp(d), with
d = z − z_k, still rounds a small loss to 0, because the sum is 1 plus something tiny. So the 1 is
kept apart: with r = Σ_{j≠k} exp(d_j),

    −log p = log1p(r) − d,        p = exp(d)/(1 + r).

Classes lie along the last axis. This is array code: it runs on NumPy and CuPy, and the kernels are
compiled from it.
"""

from typing import NamedTuple

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import accumulator
from workbench.tracing.primitives.shapes import positions


def loss(logits: Array, labels: Array, smoothing: float, ignore_index: int | None) -> Array:
    """−Σ y·log p, for each row. Integer labels are class indices."""
    row = _around_largest(logits)
    if labels.ndim < logits.ndim and smoothing == 0:
        losses = np.log1p(row.r) - _gap_of(labels, row)
    else:
        y = _targets(logits, labels, smoothing)
        # A zero label on a masked class is 0, not 0·∞.
        losses = _sum(y) * np.log1p(row.r) - _sum(np.where(y == 0, 0, y * row.d))
    return np.squeeze(_drop_ignored(losses, labels, ignore_index), -1)


def gradient(
    g: Array,
    logits: Array,
    labels: Array,
    smoothing: float,
    ignore_index: int | None,
    assume_normalized: bool,
) -> Array:
    """g·(S·p − y) with S = Σy, or with S = 1 if the labels are assumed to be normalized.

    At the top class that is a difference of near equals. There it is (S − y − y·r)/(1 + r), which is not.
    """
    row, g = _around_largest(logits), g[..., None]
    share = 1 / (1 + row.r)
    if labels.ndim < logits.ndim and smoothing == 0:
        gap = _gap_of(labels, row)
        at_label = np.where(gap == 0, -row.r * share, np.exp(gap) * share - 1)
        slopes = np.where(_one_hot(labels, logits), g * at_label, row.e * (g * share))
    else:
        y = _targets(logits, labels, smoothing)
        if assume_normalized:
            total, others = 1, 1 - y
        else:
            total, below = _sum(y), _sum(np.where(row.is_top, 0, y))
            others = (_sum(np.where(row.is_top, y, 0)) - y) + below
        slopes = g * np.where(row.is_top, (others - y * row.r) * share, total * share * row.e - y)
    return _drop_ignored(slopes, labels, ignore_index)


def softmax(logits: Array) -> Array:
    row = _around_largest(logits)
    return row.e / (1 + row.r)


def log_softmax(logits: Array) -> Array:
    row = _around_largest(logits)
    return row.d - np.log1p(row.r)


def hvp(logits: Array, v: Array) -> Array:
    """(diag p − ppᵀ)·v = p·(v − p·v). Adding a constant to v changes nothing, so make v_k zero."""
    row = _around_largest(logits)
    p, v = row.e / (1 + row.r), v.astype(row.e.dtype)
    v = np.where(p == 0, 0, v - np.max(np.where(row.is_top, v, -np.inf), axis=-1, keepdims=True))
    return p * (v - _sum(p * v))


class Row(NamedTuple):
    z: Array
    largest: Array
    is_top: Array
    d: Array
    e: Array  # exp(d)
    r: Array


def _around_largest(logits: Array) -> Row:
    """Classes that tie for the top each add 1 to r, but for the first."""
    z = np.ascontiguousarray(logits, accumulator(logits.dtype), like=logits)
    largest = np.max(z, axis=-1, keepdims=True)
    is_top = z == largest
    d = np.where(is_top, 0, z - largest)  # A lone +inf is at 0 from itself.
    e, ties = np.exp(d), (_sum(is_top) - 1).astype(z.dtype)
    is_undefined = (largest == -np.inf) | ((largest == np.inf) & (ties > 0))
    r = np.where(is_undefined, np.nan, _sum(np.where(is_top, 0, e)) + ties)
    return Row(z, largest, is_top, d, e, r)


def _gap_of(classes: Array, row: Row) -> Array:
    """d at each row's class."""
    z = _sum(np.where(_one_hot(classes, row.z), row.z, 0))
    return np.where(z == row.largest, 0, z - row.largest)


def _targets(logits: Array, labels: Array, smoothing: float) -> Array:
    """The labels as a weight for each class, with a share spread over the classes not masked."""
    y = _one_hot(labels, logits) if labels.ndim < logits.ndim else labels
    y = np.ascontiguousarray(y, accumulator(logits.dtype), like=logits)
    if smoothing == 0:
        return y
    is_open = (logits != -np.inf).astype(y.dtype)
    return (1 - smoothing) * y + smoothing * _sum(y) / _sum(is_open) * is_open


def _one_hot(classes: Array, logits: Array) -> Array:
    return classes.astype(np.int32)[..., None] == positions(logits, axis=-1).astype(np.int32)


def _drop_ignored(rows: Array, labels: Array, ignore_index: int | None) -> Array:
    return rows if ignore_index is None else np.where(labels[..., None] == ignore_index, 0, rows)


def _sum(x: Array) -> Array:
    return np.sum(x, axis=-1, keepdims=True)
