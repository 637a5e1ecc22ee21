"""The product of many entries. Its slope in one entry is the product of all the others.

To divide the whole by that entry would fail at a zero. So these rules only multiply: what stands
before the entry by what stands after it.
"""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import widen
from workbench.tracing.core import Primitive
from workbench.tracing.inference import result_dtype
from workbench.tracing.numpy.axes import cut, in_lines, length, with_kept_axes
from workbench.tracing.primitives.reductions import Axis, cumsum, kept, reduction
from workbench.tracing.primitives.shapes import batch_along


def _delayed(x: Array, axis: int, steps: int, fill: int) -> Array:
    """Each entry moved along the axis, with ``fill`` in the first places."""
    return np.concatenate(
        [np.full_like(cut(x, axis, 0, steps), fill), cut(x, axis, 0, -steps)], axis
    )


def _doublings(x: Array, axis: int) -> list[int]:
    """1, 2, 4, …: steps that together reach from one end of the axis to the other."""
    return [2**k for k in range(max(length(x, axis) - 1, 0).bit_length())]


def _before(x: Array, axis: int) -> Array:
    return cumprod(_delayed(x, axis, 1, 1), axis=axis)


def _from_the_end(x: Array, axis: int) -> Array:
    return np.flip(cumsum(np.flip(x, axis), axis=axis), axis)


def _cumprod_rule(g: Array, out: Array, x: Array, axis: int) -> Array:
    """The gradient that reaches result i is sᵢ = gᵢ + xᵢ₊₁·sᵢ₊₁. Each pass doubles the terms in it."""
    # A NaN or an infinity after the last result that is used must not reach those before it.
    x = widen(np.where(np.isfinite(x) | (_from_the_end(g != 0, axis) > 0), x, 1))
    total, factor = np.flip(widen(g), axis), _delayed(np.flip(x, axis), axis, 1, 0)
    for steps in _doublings(x, axis):
        total = total + factor * _delayed(total, axis, steps, 0)
        factor = factor * _delayed(factor, axis, steps, 0)
    return _before(x, axis) * np.flip(total, axis)


def _cumprod_formula(x: Array, axis: int) -> Array:
    x = x.astype(result_dtype(np.cumprod, x))
    for steps in _doublings(x, axis):
        x = x * _delayed(x, axis, steps, 1)
    return x


def _prod_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    after = _before(widen(x)[..., ::-1], -1)[..., ::-1]
    return kept(g, axis, keepdims) * _before(widen(x), -1) * after


def _prod_formula(x: Array, axis: Axis, keepdims: bool) -> Array:
    return cumprod(x, axis=-1)[..., -1] if length(x, -1) else np.sum(x, -1) + 1


cumprod: Primitive = Primitive(
    "cumprod",
    np.cumprod,
    lambda x, axis: (x.shape, result_dtype(np.cumprod, x)),
    [_cumprod_rule],
    batch=batch_along,
    uses=lambda _, wanted, used, out, x, axis: [_from_the_end(used, axis)],
    formula=_cumprod_formula,
)
# It only ever reduces the last axis, and does not keep it.
_prod = reduction("prod", np.prod, _prod_rule, formula=_prod_formula)


def product(x: Array, axis: Axis, keepdims: Any) -> Array:
    return with_kept_axes(_prod(in_lines(x, axis), axis=-1, keepdims=False), x, axis, keepdims)
