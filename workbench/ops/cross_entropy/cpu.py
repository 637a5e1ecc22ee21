"""Cross entropy as fused CPU kernels: the algebra of ``reference.py``, with no temporary arrays.

A wide row is walked `LANES` classes at a time, and the lanes are combined at its end. Narrow rows
would leave most lanes idle, so `LANES` of them are interleaved in a tile, where each keeps to its
own lane and nothing needs combining. One piece of code serves both.

An argmax is slow in lanes, so "the top class" here is every class that equals the largest logit.
With t of them, r = Σ_{below the top} exp(d) + t − 1.
"""

from typing import Any

import numpy as np

from workbench.arrays.compiling import inline, kernel
from workbench.arrays.dtypes import accumulator
from workbench.arrays.lanes import (
    LANES,
    convert,
    load,
    max_across,
    prefetch,
    spread,
    store,
    sum_across,
    where,
)
from workbench.arrays.threads import map_rows
from workbench.arrays.vector_math import exp, log1p

WIDE_FROM = 2 * LANES  # Classes.
RUN = 16 * LANES  # Terms added up in their own dtype before the totals move to float64.


def loss(
    logits: np.ndarray, labels: np.ndarray, smoothing: float, ignore_index: int | None
) -> np.ndarray:
    """See ``reference.loss``."""
    out = np.empty(logits.shape[:-1], logits.dtype)
    _run(_losses, None, logits, labels, smoothing, ignore_index, False, out.reshape(-1, 1))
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
    rows = out.reshape(-1, out.shape[-1])
    _run(_gradients, g, logits, labels, smoothing, ignore_index, assume_normalized, rows)
    return out


def _run(
    rows: Any,
    g: np.ndarray | None,
    logits: np.ndarray,
    labels: np.ndarray,
    smoothing: float,
    ignore_index: int | None,
    normalized: bool,
    out: np.ndarray,
) -> None:
    """Feed a kernel slab by slab. It takes weights and class indices, one of them with no columns."""
    count, sparse = len(out), labels.ndim < logits.ndim
    z = logits.reshape(count, logits.shape[-1])
    weights = z[:, :0] if sparse else labels.reshape(z.shape)
    classes = labels.reshape(count, 1) if sparse else np.empty((count, 0), np.int64)

    g = out[:, 0] if g is None else g.reshape(count)  # The loss never reads it.

    def slab(g: Any, z: Any, weights: Any, classes: Any, result: np.ndarray) -> None:
        rows(g, z, weights, classes, float(smoothing), normalized, result)
        if ignore_index is not None:
            result[classes[:, 0] == ignore_index] = 0

    map_rows(slab, [g, z, weights, classes], out, accumulator(logits.dtype))


# The algebra. zs and ys are flat: one wide row, or a tile. A row's own values fill its lane or lanes.
# Only vectors that start within the range ``labelled`` hold a label, which spares sparse rows work.


@inline
def _total(x: Any, wide: bool) -> Any:
    return spread(sum_across(x), x) if wide else x


@inline
def _row_sums(zs: Any, ys: Any, labelled: Any, es: Any, wide: bool) -> tuple[Any, ...]:
    """The largest logit, r, Σy at the top, Σy below it, and Σy·d. exp(d) goes to ``es``, if given."""
    top = spread(-np.inf, zs)
    for j in range(0, len(zs), LANES):
        z = load(zs, j, -np.inf)
        top = where(z > top, z, top)  # This skips NaN, which exp(z − top) then meets again.
    top = spread(max_across(top), top) if wide else top

    below = ties = y_top = y_below = dot = spread(0, 0.0)
    for start in range(0, len(zs), RUN):
        a = b = c = d = f = spread(0, top)
        for j in range(start, min(start + RUN, len(zs)), LANES):
            ahead = j + max(len(zs), 1024)  # The next row arrives while this one is worked on.
            prefetch(zs, ahead)
            z = load(zs, j, -np.inf)
            is_top, e = z == top, exp(z - top)
            if es is not None:
                prefetch(es, ahead)
                store(es, j, where(is_top, 1, e))
            a, b = where(is_top, a, a + e), where(is_top, b + 1, b)
            if labelled[0] <= j < labelled[1]:
                prefetch(ys, ahead)
                y = load(ys, j, 0)
                c, d = where(is_top, c + y, c), where(is_top, d, d + y)
                f = where(is_top | (y == 0), f, f + y * (z - top))  # For a masked class, 0·∞ is 0.
        below, ties, dot = below + convert(a, dot), ties + convert(b, dot), dot + convert(f, dot)
        y_top, y_below = y_top + convert(c, dot), y_below + convert(d, dot)

    ties = _total(ties, wide)
    r = convert(_total(below, wide) + (ties - 1), top)
    # p is undefined for several logits of +inf, and for nothing but −inf.
    r = where((top == -np.inf) | ((top == np.inf) & (ties > 1)), np.nan, r)
    return top, r, _total(y_top, wide), _total(y_below, wide), _total(dot, wide)


@inline
def _loss(g: Any, zs: Any, ys: Any, labelled: Any, normalized: bool, wide: bool, out: Any) -> None:
    _, r, y_top, y_below, dot = _row_sums(zs, ys, labelled, None, wide)
    store(out, 0, convert((y_top + y_below) * convert(log1p(r), dot) - dot, r))


@inline
def _gradient(
    g: Any, zs: Any, ys: Any, labelled: Any, normalized: bool, wide: bool, out: Any
) -> None:
    """g·(S·p − y). At the top that is a difference of near equals, so it takes another form."""
    top, r, y_top, y_below, _ = _row_sums(zs, ys, labelled, out, wide)
    y_top = spread(1, r) if normalized else convert(y_top, r)
    y_below = spread(0, r) if normalized else convert(y_below, r)
    scale = g / (1 + r)
    for j in range(0, len(zs), LANES):
        slope = (y_top + y_below) * load(out, j, 0)
        if labelled[0] <= j < labelled[1]:
            y = load(ys, j, 0)
            at_top = (y_top - y) + y_below - y * r
            slope = where(load(zs, j, 0) == top, at_top, slope - y * (1 + r))
        store(out, j, scale * slope)


@inline
def _smooth(zs: Any, ys: Any, smoothing: float, wide: bool) -> None:
    total = count = spread(0, 0.0)
    for j in range(0, len(zs), LANES):
        total += convert(load(ys, j, 0), total)
        count = where(load(zs, j, -np.inf) == -np.inf, count, count + 1)
    share = convert(smoothing * _total(total, wide) / _total(count, wide), spread(0, zs))
    for j in range(0, len(zs), LANES):
        masked = load(zs, j, 0) == -np.inf
        store(ys, j, (1 - smoothing) * load(ys, j, 0) + where(masked, 0, share))


# The two layouts. Class indices and smoothing become plain weights in ``ys``, which stays in cache.


@inline
def _wide_rows(algebra: Any, rows: Any, smoothing: float, normalized: bool, out: Any) -> None:
    g, logits, weights, classes = rows
    ys = np.zeros(logits.shape[1], out.dtype)
    for i in range(len(logits)):
        k = classes[i, 0] if classes.size else -1
        if 0 <= k < len(ys):
            ys[k] = 1
        if smoothing:
            for j in range(weights.shape[1]):
                ys[j] = weights[i, j]
            _smooth(logits[i], ys, smoothing, True)
        y = weights[i] if weights.size and not smoothing else ys
        labelled = (0, len(ys)) if weights.size or smoothing else (k - LANES + 1, k + 1)
        algebra(spread(g[i], g), logits[i], y, labelled, normalized, True, out[i])
        if smoothing:
            ys.fill(0)
        elif 0 <= k < len(ys):
            ys[k] = 0


@inline
def _narrow_rows(algebra: Any, rows: Any, smoothing: float, normalized: bool, out: Any) -> None:
    g, logits, weights, classes = rows
    tiles = np.zeros((3, logits.shape[1], LANES), out.dtype)
    zs, ys, results = tiles[0].ravel(), tiles[1].ravel(), tiles[2].ravel()
    for start in range(0, len(logits), LANES):
        stop = start + LANES
        _transpose(logits[start:stop], tiles[0])
        _transpose(weights[start:stop], tiles[1])
        if classes.size:
            ys.fill(0)
            for i in range(start, min(stop, len(logits))):
                if 0 <= classes[i, 0] < logits.shape[1]:
                    ys[classes[i, 0] * LANES + i - start] = 1
        if smoothing:
            _smooth(zs, ys, smoothing, False)
        algebra(load(g, start, 0), zs, ys, (0, len(ys)), normalized, False, results)
        _transpose(tiles[2], out[start:stop])


@inline
def _transpose(source: Any, target: Any) -> None:
    """``target = source.T``, as far as both reach."""
    height, width = min(len(source), target.shape[1]), min(source.shape[1], len(target))
    if height == LANES:  # A loop of known length is unrolled.
        for j in range(width):
            for i in range(LANES):
                target[j, i] = source[i, j]
    elif width == LANES:
        for i in range(height):
            for j in range(LANES):
                target[j, i] = source[i, j]
    else:
        for i in range(height):
            for j in range(width):
                target[j, i] = source[i, j]


@kernel
def _losses(g: Any, z: Any, y: Any, k: Any, smoothing: float, normalized: bool, out: Any) -> None:
    if z.shape[1] >= WIDE_FROM:
        _wide_rows(_loss, (g, z, y, k), smoothing, normalized, out)
    else:
        _narrow_rows(_loss, (g, z, y, k), smoothing, normalized, out)


@kernel
def _gradients(
    g: Any, z: Any, y: Any, k: Any, smoothing: float, normalized: bool, out: Any
) -> None:
    if z.shape[1] >= WIDE_FROM:
        _wide_rows(_gradient, (g, z, y, k), smoothing, normalized, out)
    else:
        _narrow_rows(_gradient, (g, z, y, k), smoothing, normalized, out)
