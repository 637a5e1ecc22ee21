"""Convolution over the last axes. It comes in two kinds, and each is the other's gradient.

A "full" one has an entry wherever the operands overlap at all. A "valid" one has an entry wherever the
second lies wholly inside the first. Neither pads, so an infinity never meets a zero that is not there.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive
from workbench.tracing.inference import broadcast
from workbench.tracing.primitives.products import factor_uses
from workbench.tracing.primitives.shapes import batch_entries


def _shape(x: Array, k: Array, rank: int, full: bool, **_: Any) -> tuple[Any, np.dtype]:
    pairs = zip(x.shape[-rank:], k.shape[-rank:], strict=True)
    sizes = [n + m - 1 if full else n - m + 1 for n, m in pairs]
    return (*broadcast(x.shape[:-rank], k.shape[:-rank]), *sizes), np.result_type(x.dtype, k.dtype)


def _window(corner: Sequence[int], sizes: Sequence[int]) -> tuple[Any, ...]:
    return (..., *(slice(i, i + n) for i, n in zip(corner, sizes, strict=True)))


def backwards(x: Array, rank: int) -> Array:
    return np.flip(x, tuple(range(-rank, 0)))


def _convolution(x: Array, k: Array, rank: int, full: bool, fft: bool) -> Array:
    shape, dtype = _shape(x, k, rank, full)
    axes, ones, sizes = tuple(range(-rank, 0)), (1,) * rank, shape[-rank:]
    if fft:
        whole = _shape(x, k, rank, True)[0][-rank:]
        spectrum = np.fft.rfftn(x, whole, axes) * np.fft.rfftn(k, whole, axes)
        corner = [(n - m) // 2 for n, m in zip(whole, sizes, strict=True)]
        return np.fft.irfftn(spectrum, whole, axes)[_window(corner, sizes)].astype(dtype)
    if x.ndim == k.ndim == 1:
        return np.convolve(x, k, "full" if full else "valid")
    # Loop over the entries of the smallest array, with whole arrays inside the loop.
    out = np.zeros_like(x, dtype, shape=shape)
    if full:
        k, x = sorted((k, x), key=lambda a: math.prod(a.shape[-rank:]))
        for at in np.ndindex(k.shape[-rank:]):
            out[_window(at, x.shape[-rank:])] += k[_window(at, ones)] * x
    elif math.prod(k.shape[-rank:]) <= math.prod(sizes):
        for at in np.ndindex(k.shape[-rank:]):
            out += backwards(k, rank)[_window(at, ones)] * x[_window(at, sizes)]
    else:
        for at in np.ndindex(sizes):
            out[(..., *at)] = np.sum(backwards(k, rank) * x[_window(at, k.shape[-rank:])], axes)
    return out


def _first_rule(
    g: Array, out: Array, x: Array, k: Array, rank: int, full: bool, fft: bool
) -> Array:
    return convolution(g, backwards(k, rank), rank=rank, full=not full, fft=fft)


def _second_rule(
    g: Array, out: Array, x: Array, k: Array, rank: int, full: bool, fft: bool
) -> Array:
    pair = (g, backwards(x, rank)) if full else (backwards(x, rank), g)
    return convolution(*pair, rank=rank, full=False, fft=fft)


def _formula(x: Array, k: Array, rank: int, full: bool, fft: bool) -> Array:
    """Gather every window. The result gets two axes for each of its own, and the second is summed."""
    inside, first = np.array(True), x.ndim - rank
    sizes = _shape(x, k, rank, full)[0][-rank:]
    for size, n, m in zip(sizes, x.shape[-rank:], k.shape[-rank:], strict=True):
        places = np.arange(size)[:, None] - np.arange(m) + (0 if full else m - 1)
        x = np.moveaxis(x, first, -1)[..., places.clip(0, n - 1)]
        inside = inside[..., None, None] & (places >= 0) & (places < n)
    terms = x * k[(..., *(None, slice(None)) * rank)]
    return np.sum(np.where(inside, terms, 0), tuple(range(1 - 2 * rank, 0, 2)))


convolution: Primitive = Primitive(
    "convolution",
    _convolution,
    _shape,
    [_first_rule, _second_rule],
    batch=batch_entries,
    uses=factor_uses,
    drops=True,
    formula=_formula,
)
