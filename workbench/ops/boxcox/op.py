"""Box-Cox and its derivatives.

With u = data + λ₂ and L = log u, every derivative belongs to one of two families:

    T_k = ∂ᵏ/∂λ₁ᵏ of the transform        ∂λ₁: T_{k+1}     ∂u: S_k
    S_k = Lᵏ·u^(λ₁−1)                     ∂λ₁: S_{k+1}     ∂u: (λ₁−1)·S_k + k·S_{k−1}, at λ₁ − 1

So two primitives, each with an order k, give derivatives of any order, and none of them cancels.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_count
from workbench.arrays.backends import Backend, implementation
from workbench.arrays.devices import Array, beside
from workbench.arrays.dtypes import accumulator, as_floats, dtype_of, float_dtype, widen
from workbench.arrays.missing import masked_as_nan
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.ops.boxcox import reference
from workbench.tracing.core import Primitive
from workbench.tracing.inference import broadcast, shape_of
from workbench.tracing.operands import operand
from workbench.tracing.primitives.elementwise import same_entries
from workbench.tracing.primitives.shapes import batch_entries


def box_cox(
    data: Array,
    lambda1: Array,
    lambda2: Array = 0.0,
    *,
    min_block_size: int = 256,
    backend: Backend = "auto",
) -> Array:
    """(u^λ₁ − 1)/λ₁ with u = max(data + λ₂, 1e-6), which is log u where λ₁ = 0.

    The λs broadcast against the data: (N, D) data usually has λs of shape (D,). ``min_block_size``
    affects speed only: the fused kernel groups narrow rows into blocks of that many elements.
    Missing data, whether NaN, NA or masked, gives NaN.

    >>> box_cox([[2.0, 2.0, 2.0]], [1.0, 1e-12, 0.0])
    array([[1.        , 0.69314718, 0.69314718]])
    """
    how = Settings(backend, check_count("min_block_size", min_block_size, at_least=0))
    return _box_cox(*_operands("data", data, lambda1, lambda2), how=how)


def inverse_box_cox(values: Array, lambda1: Array, lambda2: Array = 0.0) -> Array:
    """The data that `box_cox` maps to ``values``, or NaN where none does (λ₁·values < −1).

    >>> inverse_box_cox(box_cox([0.5, 3.0], -0.75), -0.75)
    array([0.5, 3. ])
    """
    return _inverse(*_operands("values", values, lambda1, lambda2))


def _operands(name: str, first: Any, lambda1: Any, lambda2: Any) -> list[Array]:
    """Data may be missing, but a λ may not. Broadcasting pairs the axes from the right."""
    if labels := labels_of(first):
        for which, x in (("lambda1", lambda1), ("lambda2", lambda2)):
            warn_if_misaligned(f"{name} and {which}", labels[::-1], labels_of(x)[::-1])
    first = operand(masked_as_nan(first), name)
    return [first, operand(lambda1, "lambda1"), operand(lambda2, "lambda2")]


@dataclass(frozen=True)
class Settings:
    """How the transform and its derivatives are computed."""

    backend: Backend
    min_block_size: int


# Values. These get real arrays. Infinities and NaN are ordinary input, so nothing warns of them.


def _prepared(name: str, first: Array, *lambdas: Array) -> tuple[Array, list[Array], int]:
    """The first operand, the λs on its device in its working dtype, and the result's size."""
    first = as_floats(masked_as_nan(first), name)
    working = [beside(x, first).astype(accumulator(first.dtype), copy=False) for x in lambdas]
    shape = first.shape
    for index, x in enumerate(working, start=1):
        try:
            # The usual case, and far quicker to see.
            fits = x.shape == shape[len(shape) - x.ndim :]
            shape = shape if fits else np.broadcast_shapes(shape, x.shape)
        except ValueError:
            raise ValueError(
                f"lambda{index} has shape {x.shape}, but it must broadcast against {name}, of "
                f"shape {shape}. Give one number, or one for each column."
            ) from None
    return first, working, math.prod(shape)


def _family(formula: Any, kernel_names: dict[int, str], *, rounded: bool = False) -> Any:
    """The value of one family. Only the transform is rounded to a half type: gradients get summed."""

    @np.errstate(all="ignore")
    def value(data: Array, lambda1: Array, lambda2: Array, how: Settings, order: int = 0) -> Array:
        data, lambdas, size = _prepared("data", data, lambda1, lambda2)
        dtype = data.dtype if rounded else accumulator(data.dtype)
        kernels = implementation(__package__, how.backend, data, size)
        if kernels is reference or order not in kernel_names:
            result = formula(widen(data), *lambdas, order).astype(dtype, copy=False)
        else:
            result = kernels.evaluate(
                kernel_names[order], data, *lambdas, dtype, how.min_block_size
            )
        return result if result.ndim else result[()]

    return value


def _on_reference(formula: Any) -> Any:
    @np.errstate(all="ignore")
    def value(first: Array, *lambdas: Array, **options: Any) -> Array:
        first, working, _ = _prepared("values", first, *lambdas)
        result = formula(widen(first), *working, **options).astype(first.dtype, copy=False)
        return result if result.ndim else result[()]

    return value


# Rules. These may get tracers. The data and λ₂ enter only as their sum, so they share a rule.


def _transform_u(g: Array, out: Array, *operands: Array, how: Settings, order: int = 0) -> Array:
    return g * _slope(*operands, how=how, order=order)


def _transform_lambda(
    g: Array, out: Array, *operands: Array, how: Settings, order: int = 0
) -> Array:
    return g * _lambda_derivative(*operands, how=how, order=order + 1)


def _slope_u(
    g: Array, out: Array, data: Array, lambda1: Array, lambda2: Array, how: Settings, order: int
) -> Array:
    lowered = widen(lambda1) - 1
    result = lowered * _slope(data, lowered, lambda2, how=how, order=order)
    if order:
        result = result + order * _slope(data, lowered, lambda2, how=how, order=order - 1)
    return g * result


def _slope_lambda(g: Array, out: Array, *operands: Array, how: Settings, order: int) -> Array:
    return g * _slope(*operands, how=how, order=order + 1)


def _shape(first: Array, *lambdas: Array, **options: Any) -> tuple[Any, np.dtype]:
    return broadcast(*map(shape_of, (first, *lambdas))), float_dtype(dtype_of(first))


def _wide_shape(*operands: Array, **options: Any) -> tuple[Any, np.dtype]:
    shape, dtype = _shape(*operands)
    return shape, accumulator(dtype)


def _primitive(name: str, value: Any, shape: Any, rules: Any, formula: Any) -> Primitive:
    def traced(*operands: Array, how: Settings | None = None, **options: Any) -> Array:
        dtype = shape(*operands)[1]
        return formula(*(x.astype(accumulator(dtype)) for x in operands), **options).astype(dtype)

    return Primitive(
        name, value, shape, rules, batch=batch_entries, uses=same_entries, formula=traced
    )


_TRANSFORM_RULES = [_transform_u, _transform_lambda, _transform_u]
_box_cox = _primitive(
    "box_cox",
    _family(reference.transform, {0: "value"}, rounded=True),
    _shape,
    _TRANSFORM_RULES,
    reference.transform,
)
_lambda_derivative = _primitive(
    "box_cox_lambda_derivative",
    _family(reference.transform, {1: "lambda_slope"}),
    _wide_shape,
    _TRANSFORM_RULES,
    reference.transform,
)
_slope = _primitive(
    "box_cox_slope",
    _family(reference.slope, {0: "slope"}),
    _wide_shape,
    [_slope_u, _slope_lambda, _slope_u],
    reference.slope,
)


# The inverse is e^L − λ₂, where L solves y = L·f(λL). Differentiating that equation gives
# ∂L/∂y = e⁻ᵗ and ∂L/∂λ = −L²·f′(t)·e⁻ᵗ = −L²·(f(−t) − f′(−t)).


def _log_values(g: Array, log: Array, values: Array, lambda1: Array) -> Array:
    return g * np.exp(-lambda1 * log)


def _log_lambda(g: Array, log: Array, values: Array, lambda1: Array) -> Array:
    t = lambda1 * log
    return g * log**2 * (_exprel(-t, order=1) - _exprel(-t, order=0))


# Times e^L, those are the inverse's own rules. At λy = −1, the edge of its domain, L is infinite and
# each product is 0·∞. So join the exponents: the limits are e^((1−λ)L), and −y² times that.


def _inverse_values(g: Array, out: Array, values: Array, lambda1: Array, lambda2: Array) -> Array:
    return g * _inverse_slope(_inverse_log(widen(values), lambda1), lambda1)


def _inverse_lambda(g: Array, out: Array, values: Array, lambda1: Array, lambda2: Array) -> Array:
    values = widen(values)
    log = _inverse_log(values, lambda1)
    edge = np.isinf(log) & np.isfinite(values)
    # Each branch gets zeros where the other is chosen, so that neither makes a NaN there.
    inner, outer = np.where(edge, 0, log), np.where(edge, log, 0)
    limit = -(np.where(edge, values, 0) ** 2) * _inverse_slope(outer, lambda1)
    return g * (limit + _log_lambda(np.exp(inner), inner, values, lambda1))


def _inverse_slope(log: Array, lambda1: Array) -> Array:
    """e^((1−λ)L), which at λ = 1 is 1 even for an infinite L."""
    lowered = 1 - widen(lambda1)
    return np.exp(lowered * np.where((lowered == 0) & np.isinf(log), 0, log))


def _plain(name: str, formula: Any, rules: Any) -> Primitive:
    return _primitive(name, _on_reference(formula), _shape, rules, formula)


_exprel: Primitive = _plain(
    "exprel",
    lambda t, order: reference.from_log(np.ones_like(t), t, order),
    [lambda g, out, t, order: g * _exprel(t, order=order + 1)],
)
_inverse_log = _plain("inverse_box_cox_log", reference.inverse_log, [_log_values, _log_lambda])
_inverse = _plain(
    "inverse_box_cox",
    reference.inverse,
    [_inverse_values, _inverse_lambda, lambda g, *_: -g],
)
