"""Cross entropy as fused CPU kernels: the algebra of ``reference.py``, with no temporary arrays.

Vector instructions need a long inner loop. A wide row is one. Narrow rows are not, so a tile of
them is transposed, and the inner loop then runs over rows, one in each vector lane.

An argmax does not vectorise, so "the top class" here is every class that equals the largest logit.
With t of them, r = Σ_{below the top} exp(d) + t − 1.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.arrays.compiling import add_in_any_order, inline, kernel
from workbench.arrays.dtypes import accumulator
from workbench.arrays.threads import map_rows
from workbench.arrays.vector_math import cast, exp, largest, log_of_sum

WIDE_FROM = 48  # Classes.
TILE = 128  # Narrow rows that are worked on together.
RUN = 1024  # Terms added up in vector lanes before the total moves to float64.


def loss(
    logits: np.ndarray, labels: np.ndarray, smoothing: float, ignore_index: int | None
) -> np.ndarray:
    """See ``reference.loss``."""
    out = np.empty(logits.shape[:-1], logits.dtype)
    rows = _wide_loss if logits.shape[-1] >= WIDE_FROM else _narrow_loss
    _run(rows, logits, labels, [], out.reshape(-1), smoothing, ignore_index)
    return out


def gradient(
    g: np.ndarray,
    logits: np.ndarray,
    labels: np.ndarray,
    smoothing: float,
    ignore_index: int | None,
    assume_normalized: bool,
) -> np.ndarray:
    """See ``reference.gradient``."""
    out = np.empty(logits.shape, logits.dtype)
    rows = _wide_gradient if logits.shape[-1] >= WIDE_FROM else _narrow_gradient
    _run(
        lambda z, y, g, out: rows(z, y, g, assume_normalized, out),
        logits,
        labels,
        [g.reshape(-1)],
        out.reshape(-1, out.shape[-1]),
        smoothing,
        ignore_index,
    )
    return out


def _run(
    rows: Callable[..., None],
    logits: np.ndarray,
    labels: np.ndarray,
    extras: list[np.ndarray],
    out: np.ndarray,
    smoothing: float,
    ignore_index: int | None,
) -> None:
    """Feed a kernel slab by slab. Class indices and smoothing become plain weights on the way."""
    classes = logits.shape[-1]
    sparse = labels.ndim < logits.ndim

    def slab(z: np.ndarray, given: np.ndarray, *rest: np.ndarray) -> None:
        y = given
        if sparse or smoothing:
            y = np.zeros_like(z) if sparse else given.copy()
            if sparse:
                _mark_classes(given.astype(np.int64), y)
            if smoothing:
                _smooth(z, z.dtype.type(smoothing), y)
            y.flags.writeable = False
        rows(z, y, *rest)
        if ignore_index is not None:
            rest[-1][given == ignore_index] = 0

    inputs = [logits.reshape(-1, classes), labels.reshape(-1 if sparse else (-1, classes)), *extras]
    map_rows(slab, inputs, out, accumulator(logits.dtype))


@kernel
def _mark_classes(classes: np.ndarray, y: np.ndarray) -> None:
    for i, k in enumerate(classes):
        if 0 <= k < y.shape[1]:
            y[i, k] = 1


@kernel
def _smooth(z: np.ndarray, smoothing: Any, y: np.ndarray) -> None:
    for i in range(len(z)):
        total, open_classes = 0.0, 0
        for j in range(z.shape[1]):
            total = add_in_any_order(total, y[i, j])
            open_classes += z[i, j] != -np.inf
        keep, share = (
            cast(1 - smoothing, smoothing),
            cast(smoothing * total / open_classes, smoothing),
        )
        for j in range(z.shape[1]):
            y[i, j] = keep * y[i, j] + (share if z[i, j] != -np.inf else cast(0, share))


# The algebra, for one number at a time. Both layouts use it.


@inline
def _below(z: Any, top: Any) -> Any:
    """exp(d), or 0 at the top."""
    return cast(0, z) if z == top else exp(z - top)


@inline
def _label_times_d(z: Any, top: Any, y: Any) -> Any:
    return cast(0, z) if (z == top) | (y == 0) else y * (z - top)


@inline
def _rest(top: Any, below: Any, ties: Any) -> Any:
    """r. It is NaN where p is undefined: several logits of +inf, or nothing but −inf."""
    undefined = (top == -np.inf) | ((top == np.inf) & (ties > 1))
    return cast(np.nan, top) if undefined else cast(below + (ties - cast(1, ties)), top)


@inline
def _slope(is_top: Any, e: Any, y: Any, y_top: Any, y_below: Any, r: Any, normalized: bool) -> Any:
    """(1 + r)·(S·p − y), given the sums of the labels at the top and below it."""
    one = cast(1, y)
    total = one if normalized else y_top + y_below
    others = one - y if normalized else (y_top - y) + y_below
    return others - y * r if is_top else total * e - y * (one + r)


# Wide rows: the vector lanes run along a row.


@kernel
def _wide_loss(logits: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    zero = cast(0, out[0])
    for i in range(len(logits)):
        top = largest(logits[i])
        below = ties = total = dot = 0.0
        for start in range(0, logits.shape[1], RUN):
            z, y = logits[i, start : start + RUN], labels[i, start : start + RUN]
            a = b = c = d = zero
            for j in range(len(z)):
                a = add_in_any_order(a, _below(z[j], top))
                b = add_in_any_order(b, z[j] == top)
                c = add_in_any_order(c, y[j])
                d = add_in_any_order(d, _label_times_d(z[j], top, y[j]))
            below, ties, total, dot = below + a, ties + b, total + c, dot + d
        out[i] = total * log_of_sum(cast(1, top), _rest(top, below, ties)) - dot


@kernel
def _wide_gradient(
    logits: np.ndarray, labels: np.ndarray, g: np.ndarray, normalized: bool, out: np.ndarray
) -> None:
    zero = cast(0, g[0])
    for i in range(len(logits)):
        top = largest(logits[i])
        below = ties = y_top = y_below = 0.0
        for start in range(0, logits.shape[1], RUN):
            z, y = logits[i, start : start + RUN], labels[i, start : start + RUN]
            e = out[i, start : start + RUN]  # The result's own row holds exp(d) in the meantime.
            a = b = c = d = zero
            for j in range(len(z)):
                is_top, label, term = cast(z[j] == top, top), y[j], _below(z[j], top)
                e[j] = term
                a = add_in_any_order(a, term)
                b = add_in_any_order(b, is_top)
                c = add_in_any_order(c, is_top * label)
                d = add_in_any_order(d, label - is_top * label)
            below, ties, y_top, y_below = below + a, ties + b, y_top + c, y_below + d
        r = _rest(top, below, ties)
        z, y, e, scale = logits[i], labels[i], out[i], cast(g[i] / (1 + r), r)
        at, under = cast(y_top, r), cast(y_below, r)
        for j in range(len(z)):
            e[j] = scale * _slope(z[j] == top, e[j], y[j], at, under, r, normalized)


# Narrow rows: the vector lanes run across the rows of a transposed tile.


@inline
def _load_tile(logits: np.ndarray, labels: np.ndarray, z: Any, y: Any, top: Any) -> None:
    for i in range(len(logits)):
        for j in range(logits.shape[1]):
            z[j, i], y[j, i] = logits[i, j], labels[i, j]
    top[:] = -np.inf
    for j in range(len(z)):
        for i in range(TILE):
            top[i] = z[j, i] if z[j, i] > top[i] else top[i]


@kernel
def _narrow_loss(logits: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    classes, one = logits.shape[1], cast(1, out[0])
    z, y = np.zeros((classes, TILE), out.dtype), np.zeros((classes, TILE), out.dtype)
    top, sums = np.empty(TILE, out.dtype), np.empty((4, TILE), out.dtype)
    below, ties, total, dot = sums[0], sums[1], sums[2], sums[3]
    for start in range(0, len(logits), TILE):
        _load_tile(logits[start : start + TILE], labels[start : start + TILE], z, y, top)
        sums[:] = 0
        for j in range(classes):
            for i in range(TILE):
                zi, yi, largest_z = z[j, i], y[j, i], top[i]
                below[i] += _below(zi, largest_z)
                ties[i] += cast(zi == largest_z, one)
                total[i] += yi
                dot[i] += _label_times_d(zi, largest_z, yi)
        losses = out[start : start + TILE]
        for i in range(len(losses)):
            losses[i] = total[i] * log_of_sum(one, _rest(top[i], below[i], ties[i])) - dot[i]


@kernel
def _narrow_gradient(
    logits: np.ndarray, labels: np.ndarray, g: np.ndarray, normalized: bool, out: np.ndarray
) -> None:
    classes, zero = logits.shape[1], cast(0, g[0])
    z, y = np.zeros((classes, TILE), out.dtype), np.zeros((classes, TILE), out.dtype)
    e, top = np.empty((classes, TILE), out.dtype), np.empty(TILE, out.dtype)
    sums = np.empty((6, TILE), out.dtype)
    below, ties, y_top, y_below, r, scale = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for start in range(0, len(logits), TILE):
        _load_tile(logits[start : start + TILE], labels[start : start + TILE], z, y, top)
        sums[:] = 0
        for j in range(classes):
            for i in range(TILE):
                e[j, i] = _below(z[j, i], top[i])
            for i in range(TILE):
                is_top, label, term = z[j, i] == top[i], y[j, i], e[j, i]
                below[i] += term
                ties[i] += cast(is_top, zero)
                y_top[i] += label if is_top else zero
                y_below[i] += zero if is_top else label
        weights, rows = g[start : start + TILE], out[start : start + TILE]
        for i in range(len(rows)):
            r[i] = _rest(top[i], below[i], ties[i])
            scale[i] = weights[i] / (cast(1, zero) + r[i])
        for j in range(classes):
            for i in range(TILE):
                e[j, i] = scale[i] * _slope(
                    z[j, i] == top[i], e[j, i], y[j, i], y_top[i], y_below[i], r[i], normalized
                )
        for i in range(len(rows)):
            for j in range(classes):
                rows[i, j] = e[j, i]
