"""Cross entropy without overflow, and without losing a small loss.

Subtracting the largest logit z_k stops exp from overflowing. The usual log Σ exp(d), with
d = z − z_k, still rounds a small loss to 0, because the sum is 1 plus something tiny. So the 1 is
kept apart: with r = Σ_{j≠k} exp(d_j),

    −log p = log1p(r) − d,        p = exp(d)/(1 + r).

Classes lie along the last axis. This is array code, and runs on NumPy and CuPy alike.
"""

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import accumulator
from workbench.tracing.primitives.shapes import positions


def loss(logits: Array, labels: Array, smoothing: float, ignore_index: int | None) -> Array:
    """−Σ y·log p, for each row. Integer labels are class indices."""
    _, d, _, r = _around_largest(logits)
    y = _targets(logits, labels, smoothing)
    y_dot_d = _sum(np.where(y == 0, 0, y * d))  # A zero label on a masked class is 0, not 0·∞.
    return _drop_ignored(_sum(y) * np.log1p(r) - y_dot_d, labels, ignore_index)[..., 0]


def gradient(
    g: Array,
    logits: Array,
    labels: Array,
    smoothing: float,
    ignore_index: int | None,
    assume_normalized: bool,
) -> Array:
    """g·(S·p − y) with S = Σy, or with S = 1 if the labels are assumed to be normalized."""
    top, _, e, r = _around_largest(logits)
    y = _targets(logits, labels, smoothing)
    total = 1 if assume_normalized else _sum(y)
    # At the top class S·p − y is a difference of near equals. This form of it is not.
    others = 1 - y if assume_normalized else _sum(np.where(top, 0, y))
    slopes = np.where(top, (others - y * r) / (1 + r), total * e / (1 + r) - y)
    return _drop_ignored(g[..., None] * slopes, labels, ignore_index)


def softmax(logits: Array) -> Array:
    _, _, e, r = _around_largest(logits)
    return e / (1 + r)


def log_softmax(logits: Array) -> Array:
    _, d, _, r = _around_largest(logits)
    return d - np.log1p(r)


def hvp(logits: Array, v: Array) -> Array:
    """(diag p − ppᵀ)·v = p·(v − p·v). Adding a constant to v changes nothing, so make v_k zero."""
    top, _, e, r = _around_largest(logits)
    p, v = e / (1 + r), v.astype(e.dtype)
    v = np.where(p == 0, 0, v - _sum(np.where(top, v, 0)))
    return p * (v - _sum(p * v))


def _around_largest(logits: Array) -> tuple[Array, Array, Array, Array]:
    """A mask of the top class k, then d, exp(d) and r."""
    z = np.ascontiguousarray(logits, accumulator(logits.dtype), like=logits)
    top = _one_hot(np.argmax(z, axis=-1), z)
    largest = np.max(z, axis=-1, keepdims=True)
    d = np.where(top, 0, z - largest)  # A lone +inf is at 0 from itself. A second one gives NaN.
    e = np.exp(d)
    r = np.where(largest > -np.inf, _sum(np.where(top, 0, e)), np.nan)
    return top, d, e, r


def _targets(logits: Array, labels: Array, smoothing: float) -> Array:
    """The labels as a weight for each class, with a share spread over the classes not masked."""
    y = _one_hot(labels, logits) if labels.ndim < logits.ndim else labels
    y = np.ascontiguousarray(y, accumulator(logits.dtype), like=logits)
    if smoothing == 0:
        return y
    is_open = (logits != -np.inf).astype(y.dtype)
    return (1 - smoothing) * y + smoothing * _sum(y) / _sum(is_open) * is_open


def _one_hot(classes: Array, logits: Array) -> Array:
    return classes[..., None] == positions(logits, axis=-1)


def _drop_ignored(rows: Array, labels: Array, ignore_index: int | None) -> Array:
    return rows if ignore_index is None else np.where(labels[..., None] == ignore_index, 0, rows)


def _sum(x: Array) -> Array:
    return np.sum(x, axis=-1, keepdims=True)
