"""Softmax cross entropy and its derivatives.

With p = softmax(z), labels y and S = Σy:

    loss = −Σ y·log p        ∂z = S·p − y        ∂y = −log p        ∂z∂z = S·(diag p − ppᵀ)

The gradient is a primitive too, with rules of its own. So it is one fused pass, and second-order
work happens only when someone differentiates it.
"""

import numbers
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_number
from workbench.arrays.backends import Backend, implementation
from workbench.arrays.devices import Array, beside
from workbench.arrays.dtypes import widen
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.ops.cross_entropy import reference, symbolic
from workbench.ops.cross_entropy.operands import classes_last, indices, move, weights
from workbench.tracing.core import Primitive
from workbench.tracing.operands import operand
from workbench.tracing.primitives.shapes import broadcast_like
from workbench.tracing.tracer import Tracer


def softmax_cross_entropy(
    logits: Array,
    labels: Array,
    *,
    axis: int = -1,
    label_smoothing: float = 0.0,
    assume_normalized: bool = False,
    backend: Backend = "auto",
) -> Array:
    """The loss −Σ labels·log softmax(logits) along ``axis``: shapes (N, C) and (N, C) give (N,).

    Labels broadcast against the logits, and may be soft, negative or not sum to one. A logit of
    −inf masks its class. ``label_smoothing`` spreads that share of the labels' sum over the classes
    that are not masked. ``assume_normalized=True`` gives TensorFlow's gradient, p − y, which is the
    true derivative only where the labels sum to one.

    >>> softmax_cross_entropy([[0.0, -40.0], [0.0, -np.inf]], [1, 0])
    array([4.24835426e-18, 0.00000000e+00])
    """
    smoothing = check_number("label_smoothing", label_smoothing, at_least=0, at_most=1)
    how = Settings(axis, smoothing, backend, assume_normalized=bool(assume_normalized))
    warn_if_misaligned("logits and labels", labels_of(logits)[::-1], labels_of(labels)[::-1])
    return _dense(operand(logits, "logits"), operand(labels, "labels"), how=how)


def sparse_softmax_cross_entropy(
    logits: Array,
    labels: Array,
    *,
    axis: int = -1,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    backend: Backend = "auto",
) -> Array:
    """Cross entropy with a class index for each row: shapes (N, C) and (N,) give (N,).

    A row whose label is ``ignore_index`` has a loss and a gradient of exactly 0.

    >>> sparse_softmax_cross_entropy([[0.0, 1.0], [5.0, 2.0]], [1, -1], ignore_index=-1)
    array([0.31326169, 0.        ])
    """
    smoothing = check_number("label_smoothing", label_smoothing, at_least=0, at_most=1)
    if ignore_index is not None and not isinstance(ignore_index, numbers.Integral):
        raise ValueError(f"ignore_index must be an integer or None, but it is {ignore_index!r}.")
    how = Settings(axis, smoothing, backend, sparse=True, ignore_index=ignore_index)
    rows = labels_of(logits)[1:] if axis in (0, -2) else labels_of(logits)[:1]
    warn_if_misaligned("logits and labels", rows, labels_of(labels))
    return _sparse(operand(logits, "logits"), operand(labels, "labels", floats=False), how=how)


def softmax(logits: Array, *, axis: int = -1) -> Array:
    """Probabilities proportional to exp(logits) along ``axis``, in the shape of the logits.

    >>> softmax([1000.0, 1000.0, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    return _softmax(operand(logits, "logits"), axis=axis)


def log_softmax(logits: Array, *, axis: int = -1) -> Array:
    """The logarithm of `softmax`, with its digits intact even where p rounds to 1 or to 0.

    >>> log_softmax([0.0, -40.0])
    array([-4.24835426e-18, -4.00000000e+01])
    """
    return _log_softmax(operand(logits, "logits"), axis=axis)


@dataclass(frozen=True)
class Settings:
    """What a loss and its derivatives have to agree on."""

    axis: int
    smoothing: float = 0.0
    backend: Backend = "auto"
    assume_normalized: bool = False
    sparse: bool = False
    ignore_index: int | None = None


# Values. These get real arrays. Infinities and NaN are ordinary input, so nothing warns of them.


def _prepared(logits: Array, labels: Array, how: Settings) -> tuple[ModuleType, Array, Array]:
    z = classes_last(logits, how.axis)
    y = indices(labels, z, how.ignore_index) if how.sparse else weights(labels, z, how.axis)
    return implementation(__package__, how.backend, z, z.size), z, y


@np.errstate(all="ignore")
def _loss_value(logits: Array, labels: Array, how: Settings) -> Array:
    kernels, z, y = _prepared(logits, labels, how)
    losses = kernels.loss(z, y, how.smoothing, how.ignore_index).astype(z.dtype, copy=False)
    return losses if losses.ndim else losses[()]


@np.errstate(all="ignore")
def _gradient_value(g: Array, logits: Array, labels: Array, how: Settings) -> Array:
    kernels, z, y = _prepared(logits, labels, how)
    g = np.broadcast_to(beside(g, z).astype(z.dtype, copy=False), z.shape[:-1])
    slopes = kernels.gradient(g, z, y, how.smoothing, how.ignore_index, how.assume_normalized)
    return move(slopes.astype(z.dtype, copy=False), -1, how.axis)


def _along_classes(name: str, formula: Any, rules: Any) -> Primitive:
    @np.errstate(all="ignore")
    def value(logits: Array, *others: Array, axis: int) -> Array:
        z = classes_last(logits, axis)
        result = formula(z, *(weights(other, z, axis) for other in others))
        return move(result.astype(z.dtype, copy=False), -1, axis)

    traced = symbolic.along_classes(formula)
    return Primitive(
        name,
        value,
        symbolic.same_shape,
        rules,
        batch=symbolic.batch_rows,
        uses=symbolic.rows_used,
        formula=traced,
    )


@np.errstate(all="ignore")
def _loss_and_rules(logits: Array, labels: Array, how: Settings) -> tuple[Array, Any]:
    """Under a tape the gradient will be wanted. So the CPU finds it now, while each row is in cache."""
    kernels, z, y = _prepared(logits, labels, how)
    by_labels = None if how.sparse else _loss_labels
    # A half type would round twice.
    if not hasattr(kernels, "loss_and_gradient") or z.itemsize < 4:
        return _loss_value(logits, labels, how), [_loss_logits, by_labels]
    losses, *ready = kernels.loss_and_gradient(
        z, y, how.smoothing, how.ignore_index, how.assume_normalized
    )

    def scale_it(g: Array, out: Array, z: Array, y: Array, how: Settings) -> Array:
        if (
            isinstance(g, Tracer)
            or not ready
            or not np.isfinite(g.flat[:1] if not any(g.strides) else g).all()
        ):
            return _loss_logits(g, out, z, y, how)
        return move(kernels.scale_rows(ready.pop(), g), -1, how.axis)

    return losses if losses.ndim else losses[()], [scale_it, by_labels]


# Rules. These may get tracers. In the rules of the gradient, v is the cotangent and g an operand.


def _total(x: Array, axis: int) -> Array:
    return np.sum(x, axis=axis, keepdims=True)


def _to_labels(cotangent: Array, z: Array, how: Settings) -> Array:
    """Take a cotangent of the smoothed labels back to the labels that were given."""
    if a := how.smoothing:
        is_open = z != -np.inf
        mean = _total(np.where(is_open, cotangent, 0), how.axis) / _total(is_open, how.axis)
        cotangent = a * mean + ((1 - a) * cotangent if a < 1 else np.zeros_like(cotangent))
    return cotangent


def _unless_masked(gradient: Array, z: Array, y: Array) -> Array:
    return np.where((z == -np.inf) & (y == 0), 0, gradient)


def _loss_logits(g: Array, out: Array, z: Array, y: Array, how: Settings) -> Array:
    return _gradient(g, z, y, how=how)


def _loss_labels(g: Array, out: Array, z: Array, y: Array, how: Settings) -> Array:
    surprise = _unless_masked(-_log_softmax(widen(z), axis=how.axis), z, y)
    return np.expand_dims(g, how.axis) * _unless_masked(_to_labels(surprise, z, how), z, y)


def _gradient_g(v: Array, out: Array, g: Array, z: Array, y: Array, how: Settings) -> Array:
    return np.sum(v * _gradient(np.ones_like(g), widen(z), y, how=how), axis=how.axis)


def _gradient_logits(v: Array, out: Array, g: Array, z: Array, y: Array, how: Settings) -> Array:
    z, weight = widen(z), np.expand_dims(g, how.axis)
    if how.ignore_index is not None:
        counts = np.expand_dims(broadcast_like(y, g) != how.ignore_index, how.axis)
        z, weight = np.where(counts, z, 0), np.where(counts, weight, 0)
    if not (how.sparse or how.assume_normalized):
        weight = weight * _total(broadcast_like(widen(y), z), how.axis)
    return weight * _hvp(z, v, axis=how.axis)


def _gradient_labels(v: Array, out: Array, g: Array, z: Array, y: Array, how: Settings) -> Array:
    v = widen(v)
    through_sum = (
        0 if how.assume_normalized else _total(v * softmax(widen(z), axis=how.axis), how.axis)
    )
    slopes = through_sum - _to_labels(v, z, how)
    return np.expand_dims(g, how.axis) * _unless_masked(slopes, z, y)


def _hvp_logits(c: Array, out: Array, z: Array, v: Array, axis: int) -> Array:
    z = widen(z)
    p = _softmax(z, axis=axis)
    return _hvp(z, c * (v - _total(p * v, axis)) - v * _total(p * c, axis), axis=axis)


def _softmax_logits(g: Array, out: Array, z: Array, axis: int) -> Array:
    return _hvp(z, g, axis=axis)  # The Jacobian of softmax is the Hessian of cross entropy.


def _log_softmax_logits(g: Array, out: Array, z: Array, axis: int) -> Array:
    # Σ g·log p is minus the cross entropy with labels g.
    return -_gradient(np.ones_like(np.max(z, axis=axis)), z, g, how=Settings(axis))


_dense, _sparse = (
    Primitive(
        name,
        _loss_value,
        symbolic.loss_shape,
        rules,
        batch=symbolic.batch_loss,
        uses=symbolic.rows_of_losses_used,
        forward=_loss_and_rules,
        formula=symbolic.loss,
    )
    for name, rules in [
        ("softmax_cross_entropy", [_loss_logits, _loss_labels]),
        ("sparse_softmax_cross_entropy", [_loss_logits]),
    ]
)
_gradient = Primitive(
    "softmax_cross_entropy_gradient",
    _gradient_value,
    lambda g, z, y, how: symbolic.same_shape(z, axis=how.axis),
    [_gradient_g, _gradient_logits, _gradient_labels],
    batch=symbolic.batch_loss,
    formula=symbolic.gradient,
)
_hvp: Primitive = _along_classes(
    "softmax_cross_entropy_hvp",
    reference.hvp,
    [_hvp_logits, lambda c, out, z, v, axis: _hvp(z, c, axis=axis)],
)
_softmax = _along_classes("softmax", reference.softmax, [_softmax_logits])
_log_softmax = _along_classes("log_softmax", reference.log_softmax, [_log_softmax_logits])
