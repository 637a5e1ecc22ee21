"""Curves that are given by numbers: polynomials by their coefficients, and broken lines by their knots."""

from collections.abc import Iterable

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import float_dtype
from workbench.tracing.inference import agreed
from workbench.tracing.numpy.searching import searchsorted
from workbench.tracing.operands import Like, Operand, implements
from workbench.tracing.primitives.indexing import ARRAY, gather
from workbench.tracing.primitives.shapes import indices_along


def horner(coefficients: Iterable[Array], x: Array) -> Array:
    """A polynomial as (ax + b)x + c, from the highest power down."""
    y = np.zeros_like(x)
    for coefficient in coefficients:
        y = y * x + coefficient
    return y


@implements(np.polyval)
def _polyval(p: Like, x: Like) -> Array:
    return horner(p, x)


@implements(np.polynomial.polynomial.polyval)
def _polyval_rising(x: Like, c: Like, tensor: bool = True) -> Array:
    c = (c if c.ndim else c[None]).astype(float_dtype(c.dtype))
    return horner(c[::-1][(..., *[None] * x.ndim)] if tensor else c[::-1], x)


def _at(x: Array, indices: Array) -> Array:
    """``x[indices]``, where only the indices may be traced."""
    return gather(x, indices, pattern=(ARRAY,))


@implements(np.interp)
def _interp(
    x: Like, xp: Like, fp: Like, left: Operand = None, right: Operand = None, period: Operand = None
) -> Array:
    """At a knot the slope is that of the next piece, and at the last knot that of the last piece."""
    x, xp, fp = (array.astype(float) for array in (x, xp, fp))
    if (
        xp.ndim != 1
        or fp.ndim != 1
        or agreed([*xp.shape, *fp.shape], "The lengths of xp and fp") == 0
    ):
        raise ValueError("xp and fp must each have one axis, which is not empty.")
    if period is not None:
        period, left, right = abs(period), None, None
        order = np.argsort(xp % period)
        x, xp, fp = x % period, _at(xp, order) % period, _at(fp, order)
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    knot = np.maximum(searchsorted(xp, x, side="right") - 1, 0)
    end = np.minimum(knot + 1, indices_along(xp, 0)[-1])
    start = np.maximum(end - 1, 0)
    x0, y0, x1, y1 = (_at(array, k) for k in (knot, end) for array in (xp, fp))
    with np.errstate(all="ignore"):
        slope = (y1 - _at(fp, start)) / (x1 - _at(xp, start))
        y = y0 + slope * (x - x0)
        # Beside an infinity that is NaN, and NumPy then starts from the other end.
        again = np.where((x == x0) | (y0 == y1), y0, y1 + slope * (x - x1))
    y = np.where(np.isnan(y) & ~np.isnan(x), again, y)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    return np.where(x > xp[-1], fp[-1] if right is None else right, y)[()]
