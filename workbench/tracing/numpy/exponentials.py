"""Sums of exponentials, without overflow and without losing a small term.

With m the largest entry, log Σ eˣ = m + log Σ exp(x − m). That sum is 1 plus the rest, and the 1 is
kept apart, so that ``log1p`` can keep a rest of 10⁻¹⁸. The gradient is the softmax.
"""

from dataclasses import replace

import numpy as np
import scipy.special

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, float_dtype, widen
from workbench.tracing.operands import Like, Operand, implements
from workbench.tracing.primitives.elementwise import stop_gradient
from workbench.tracing.primitives.reductions import Axis, axes_of, kept, largest, reduction
from workbench.tracing.primitives.shapes import astype, broadcast_like


def _max_or_lowest(x: Array, axis: Axis, keepdims: bool) -> Array:
    if np.size(x):
        return np.max(x, axis, keepdims=keepdims)
    return np.sum(x, axis, keepdims=keepdims) - np.inf


# The largest of no entries is −∞.
peak = replace(largest, value=_max_or_lowest)


def _floats(x: Array) -> Array:
    dtype = dtype_of(x)
    return x if float_dtype(dtype) == dtype else astype(x, dtype=float_dtype(dtype))


@np.errstate(all="ignore")
def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    z = widen(x := _floats(x))
    top = peak(z, axis=axis, keepdims=True)
    is_top = z == top
    ties = np.sum(is_top, axis, keepdims=True).astype(top.dtype) - 1
    rest = np.sum(np.where(is_top, 0, np.exp(z - top)), axis, keepdims=True)
    total = (top + np.log1p(ties + rest)).astype(dtype_of(x))
    return (total if keepdims else np.squeeze(total, axes_of(x, axis)))[()]


def _below(top: Array, x: Array, axis: Axis) -> Array:
    """x − top. A lone top gets a constant 0, so that its slope is not a difference of near equals."""
    is_top = (x == top) & np.isfinite(top)
    return np.where(is_top & (np.sum(is_top, axis, keepdims=True) == 1), 0, x - top)


def _normalized(logs: Array, axis: Axis) -> Array:
    powers = np.exp(logs)
    return powers / np.sum(powers, axis, keepdims=True)


def _logsumexp_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """Equal infinities share alike. And exp(x − out) would not do: a large result has been rounded."""
    top = peak(x := widen(x), axis=axis, keepdims=True)
    tied = np.isinf(top) & (x == top)
    logs = _below(np.where(tied, 0, top), np.where(tied, 0, x), axis)
    return kept(g, axis, keepdims) * _normalized(logs, axis)


log_sum_exp = reduction("logsumexp", _logsumexp, _logsumexp_rule, formula=_logsumexp)


@np.errstate(all="ignore")
def _weighted(a: Array, b: Array, axis: Axis) -> tuple[Array, Array]:
    """log |Σ b·eᵃ| and the sum's sign, with the axes kept. A weight may be zero or negative."""
    top = stop_gradient(peak(np.where(b == 0, -np.inf, a), axis=axis, keepdims=True))
    shift = np.where(np.isfinite(top), top, 0)
    powers = np.exp(a - shift)
    terms = np.where((b == 0) & ~np.isfinite(powers), 0, b * powers)
    lead = np.sum(np.where(a == top, terms, 0), axis, keepdims=True)
    rest = np.sum(np.where(a == top, 0, terms), axis, keepdims=True)
    sign = np.sign(lead + rest)
    excess = (sign * lead - 1) + sign * rest
    logs = shift + np.where(abs(excess) < 0.5, np.log1p(excess), np.log(abs(lead + rest)))
    return np.where(np.all(a == -np.inf, axis, keepdims=True), -np.inf, logs), sign


@implements(scipy.special.logsumexp)
def _scipy_logsumexp(
    a: Like, axis: Axis = None, b: Operand = None, keepdims: bool = False, return_sign: bool = False
) -> Array:
    if b is None and not return_sign:
        return log_sum_exp(a if a.ndim else a[None], axis=axis, keepdims=keepdims)
    b = 1.0 if b is None else b
    both = _floats(np.zeros_like(a) * b)
    both = both if both.ndim else both[None]
    a = broadcast_like(a, both).astype(both.dtype)
    logs, sign = _weighted(a, b + np.zeros_like(a), axis)
    if not keepdims:
        logs, sign = (np.squeeze(x, axes_of(a, axis))[()] for x in (logs, sign))
    return (logs, sign) if return_sign else np.where(sign < 0, np.nan, logs)[()]


@implements(scipy.special.softmax)
def _softmax(x: Like, axis: Axis = None) -> Array:
    x = _floats(x)
    return _normalized(_below(np.max(x, axis, keepdims=True), x, axis), axis)


@implements(scipy.special.log_softmax)
def _log_softmax(x: Like, axis: Axis = None) -> Array:
    top = np.max(x := _floats(x), axis, keepdims=True)
    logs = _below(np.where(np.isfinite(top), top, 0), x, axis)
    return logs - log_sum_exp(logs, axis=axis, keepdims=True)
