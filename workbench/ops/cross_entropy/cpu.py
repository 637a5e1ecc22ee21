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
    return _run(None, logits, labels, smoothing, ignore_index, False)[0]


def gradient(g: np.ndarray, logits: np.ndarray, labels: np.ndarray, *options: Any) -> np.ndarray:
    """See ``reference.gradient``."""
    return _run(g, logits, labels, *options)[1]


def loss_and_gradient(logits: np.ndarray, labels: np.ndarray, *options: Any) -> tuple[Any, Any]:
    """Both from one pass over memory, with a g of 1."""
    return _run(np.ones(logits.shape[:-1], logits.dtype), logits, labels, *options)


def scale_rows(slopes: np.ndarray, g: Any) -> np.ndarray:
    """Multiply each row by its g, in place."""
    rows, g = slopes.reshape(-1, slopes.shape[-1]), np.asarray(g, slopes.dtype)
    if not any(g.strides) and g.size:  # One value for all, as from a sum or a mean.
        if (factor := g.flat[0]) != 1:
            map_rows(lambda slab: np.multiply(slab, factor, slab), [], [rows], rows.dtype)
    else:
        map_rows(lambda g, slab: np.multiply(slab, g, slab), [g.reshape(-1, 1)], [rows], rows.dtype)
    return slopes


def _run(
    g: np.ndarray | None,
    logits: np.ndarray,
    labels: np.ndarray,
    smoothing: float,
    ignore_index: int | None,
    normalized: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Feed the kernel slab by slab. An array with no columns stands for one that is not there."""
    *batch, width = logits.shape
    z, sparse = logits.reshape(-1, width), labels.ndim < logits.ndim
    weights = z[:, :0] if sparse else labels.reshape(z.shape)
    classes = labels.reshape(len(z), 1) if sparse else np.empty((len(z), 0), np.int64)
    width = 0 if g is None else width
    losses, slopes = np.empty(batch, z.dtype), np.empty((*batch, width), z.dtype)

    def slab(g: Any, z: Any, weights: Any, classes: Any, losses: Any, slopes: Any) -> None:
        _rows((g, z, weights, classes), float(smoothing), normalized, losses, slopes)
        if ignore_index is not None:
            ignored = classes[:, 0] == ignore_index
            losses[ignored] = slopes[ignored] = 0

    g = (losses if g is None else g).reshape(len(z))  # Without slopes it is never used.
    outputs = [losses.reshape(len(z)), slopes.reshape(len(z), width)]
    map_rows(slab, [g, z, weights, classes], outputs, accumulator(z.dtype))
    return losses, slopes


# The algebra. zs and ys are flat: one wide row, or a tile. A row's own values fill its lane or lanes.
# Only vectors that start within the range ``labelled`` hold a label, which spares sparse rows work.


@inline
def _total(x: Any, wide: bool) -> Any:
    return spread(sum_across(x), x) if wide else x


@inline
def _row_sums(zs: Any, ys: Any, labelled: Any, es: Any, wide: bool) -> tuple[Any, ...]:
    """The largest logit, r, Σy at the top, Σy below it, and Σy·d. exp(d) goes to ``es``, if it has room."""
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
            if len(es):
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
def _both(g: Any, zs: Any, ys: Any, labelled: Any, normalized: bool, wide: bool, out: Any) -> Any:
    """Return the loss, and put g·(S·p − y) in ``out``. At the top, that takes a form that never cancels."""
    top, r, y_top, y_below, dot = _row_sums(zs, ys, labelled, out, wide)
    loss = convert((y_top + y_below) * convert(log1p(r), dot) - dot, r)
    y_top = spread(1, r) if normalized else convert(y_top, r)
    y_below = spread(0, r) if normalized else convert(y_below, r)
    scale = g / (1 + r)
    for j in range(0, len(out), LANES):
        slope = (y_top + y_below) * load(out, j, 0)
        if labelled[0] <= j < labelled[1]:
            y = load(ys, j, 0)
            at_top = (y_top - y) + y_below - y * r
            slope = where(load(zs, j, 0) == top, at_top, slope - y * (1 + r))
        store(out, j, scale * slope)
    return loss


@inline
def _smooth(zs: Any, ys: Any, smoothing: float, wide: bool) -> None:
    total = count = spread(0, 0.0)
    for j in range(0, len(zs), LANES):
        total += convert(load(ys, j, 0), total)
        count = where(load(zs, j, -np.inf) == -np.inf, count, count + 1)
    each = convert(smoothing * _total(total, wide) / _total(count, wide), spread(0, zs))
    for j in range(0, len(zs), LANES):
        masked = load(zs, j, 0) == -np.inf
        store(ys, j, (1 - smoothing) * load(ys, j, 0) + where(masked, 0, each))


# The two layouts. Class indices and smoothing become plain weights in ``ys``, which stays in cache.


@inline
def _wide_rows(batch: Any, smoothing: float, normalized: bool, losses: Any, out: Any) -> None:
    g, logits, weights, classes = batch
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
        loss = _both(spread(g[i], g), logits[i], y, labelled, normalized, True, out[i])
        store(losses[i : i + 1], 0, loss)
        if smoothing:
            ys.fill(0)
        elif 0 <= k < len(ys):
            ys[k] = 0


@inline
def _narrow_rows(batch: Any, smoothing: float, normalized: bool, losses: Any, out: Any) -> None:
    g, logits, weights, classes = batch
    tiles = np.zeros((3, logits.shape[1], LANES), out.dtype)
    zs, ys, results = tiles[0].ravel(), tiles[1].ravel(), tiles[2, : out.shape[1]].ravel()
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
        loss = _both(load(g, start, 0), zs, ys, (0, len(ys)), normalized, False, results)
        store(losses, start, loss)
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
def _rows(batch: Any, smoothing: float, normalized: bool, losses: Any, out: Any) -> None:
    if batch[1].shape[1] >= WIDE_FROM:
        _wide_rows(batch, smoothing, normalized, losses, out)
    else:
        _narrow_rows(batch, smoothing, normalized, losses, out)
