"""Softmax cross entropy and its derivatives.

With p = softmax(z), labels y and S = Σy:

    loss = −Σ y·log p        ∂z = S·p − y        ∂y = −log p        ∂z∂z = S·(diag p − ppᵀ)

The gradient is a primitive too, with rules of its own. So it is one fused pass, and second-order
work happens only when someone differentiates it.
"""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_number
from workbench.arrays.backends import Backend
from workbench.arrays.devices import Array
from workbench.arrays.dtypes import accumulator, widen
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.compiler.formulas import is_fused, run_fused, with_kernels
from workbench.ops.cross_entropy import layout, reference
from workbench.ops.cross_entropy.layout import classes_last, move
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


def softmax(logits: Array, *, axis: int = -1, backend: Backend = "auto") -> Array:
    """Probabilities proportional to exp(logits) along ``axis``, in the shape of the logits.

    >>> softmax([1000.0, 1000.0, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    return _softmax(operand(logits, "logits"), how=Settings(axis, backend=backend))


def log_softmax(logits: Array, *, axis: int = -1, backend: Backend = "auto") -> Array:
    """The logarithm of `softmax`, with its digits intact even where p rounds to 1 or to 0.

    >>> log_softmax([0.0, -40.0])
    array([-4.24835426e-18, -4.00000000e+01])
    """
    return _log_softmax(operand(logits, "logits"), how=Settings(axis, backend=backend))


@dataclass(frozen=True)
class Settings:
    """What a loss and its derivatives have to agree on."""

    axis: int
    smoothing: float = 0.0
    backend: Backend = "auto"
    assume_normalized: bool = False
    sparse: bool = False
    ignore_index: int | None = None

    @property
    def plain(self) -> "Settings":
        """Those of the softmax beneath it."""
        return Settings(self.axis, backend=self.backend)


# Formulas. Each brings the classes to the last axis for the reference, and takes them back.


def _loss_formula(logits: Array, labels: Array, how: Settings) -> Array:
    z, y = classes_last(logits, labels, how=how)
    return reference.loss(z, y, how.smoothing, how.ignore_index).astype(z.dtype, copy=False)


def _gradient_formula(logits: Array, labels: Array, g: Array, how: Settings) -> Array:
    z, y = classes_last(logits, labels, how=how)
    options = how.smoothing, how.ignore_index, how.assume_normalized
    slopes = reference.gradient(g.astype(accumulator(z.dtype)), z, y, *options)
    return move(slopes.astype(z.dtype, copy=False), -1, how.axis)


def _along_classes(formula: Any) -> Callable[..., Array]:
    def along(*operands: Array, how: Settings) -> Array:
        z, *others = classes_last(*operands, how=how)
        return move(formula(z, *others).astype(z.dtype, copy=False), -1, how.axis)

    return along


# Under a tape the gradient will be wanted, and one kernel can find both while each row is in cache. It
# has to guess the loss's weight, which is nearly always a mean's or a sum's, and the same as last time.


@dataclass
class Guess:
    weight: Any  # None if the rows' weights differed.


@lru_cache(maxsize=256)
def _guess_for(shape: tuple[int, ...], dtype: np.dtype, how: Settings) -> Guess:
    return Guess(dtype.type(shape[how.axis] / math.prod(shape)))


def _both(z: Array, y: Array, g: Array, how: Settings) -> tuple[Array, Array]:
    return (_sparse if how.sparse else _dense)(z, y, how=how), _gradient(z, y, g, how=how)


def _loss_and_rules(z: Array, y: Array, how: Settings) -> tuple[Array, Any]:
    """A wrong guess only costs time: the gradient's own kernel gives the same bits."""
    op = _sparse if how.sparse else _dense
    if not (type(z) is type(y) is np.ndarray and is_fused(how.backend, [z, y])):
        return op.value(z, y, how=how), op.rules
    guess = _guess_for(z.shape, op.shape(z, y, how=how)[1], how)
    if (weight := guess.weight) is None:
        losses, ready = op.value(z, y, how=how), []
    else:
        losses, *ready = run_fused(_both, [z, y, weight], {"how": how})

    def by_logits(g: Array, out: Array, z: Array, y: Array, how: Settings) -> Array:
        if not isinstance(g, Tracer):
            guess.weight = g.flat[0] if 0 < g.min() == g.max() else None
            if ready and guess.weight == weight:
                return ready.pop()
        return _loss_logits(g, out, z, y, how)

    return losses, [by_logits, None if how.sparse else _loss_labels]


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
    return _gradient(z, y, g, how=how)


def _loss_labels(g: Array, out: Array, z: Array, y: Array, how: Settings) -> Array:
    surprise = _unless_masked(-_log_softmax(widen(z), how=how.plain), z, y)
    return np.expand_dims(g, how.axis) * _unless_masked(_to_labels(surprise, z, how), z, y)


def _gradient_g(v: Array, out: Array, z: Array, y: Array, g: Array, how: Settings) -> Array:
    return np.sum(v * _gradient(widen(z), y, np.ones_like(g), how=how), axis=how.axis)


def _gradient_logits(v: Array, out: Array, z: Array, y: Array, g: Array, how: Settings) -> Array:
    z, weight = widen(z), np.expand_dims(g, how.axis)
    if how.ignore_index is not None:
        counts = np.expand_dims(broadcast_like(y, g) != how.ignore_index, how.axis)
        z, weight = np.where(counts, z, 0), np.where(counts, weight, 0)
    if not (how.sparse or how.assume_normalized):
        weight = weight * _total(broadcast_like(widen(y), z), how.axis)
    return weight * _hvp(z, v, how=how.plain)


def _gradient_labels(v: Array, out: Array, z: Array, y: Array, g: Array, how: Settings) -> Array:
    v = widen(v)
    through_sum = (
        0 if how.assume_normalized else _total(v * _softmax(widen(z), how=how.plain), how.axis)
    )
    slopes = through_sum - _to_labels(v, z, how)
    return np.expand_dims(g, how.axis) * _unless_masked(slopes, z, y)


def _hvp_logits(c: Array, out: Array, z: Array, v: Array, how: Settings) -> Array:
    p = _softmax(z := widen(z), how=how)
    return _hvp(z, c * (v - _total(p * v, how.axis)) - v * _total(p * c, how.axis), how=how)


def _times_hessian(g: Array, out: Array, z: Array, *_: Array, how: Settings) -> Array:
    return _hvp(z, g, how=how)  # The Jacobian of softmax is the Hessian of cross entropy.


def _log_softmax_logits(g: Array, out: Array, z: Array, how: Settings) -> Array:
    # Σ g·log p is minus the cross entropy with labels g.
    return -_gradient(z, g, np.ones_like(np.max(z, axis=how.axis)), how=how)


def _op(
    name: str, formula: Any, shape: Any, rules: Any, uses: Any = None, forward: Any = None
) -> Primitive:
    primitive = Primitive(
        name, formula, shape, rules, batch=layout.batch, uses=uses, forward=forward
    )
    return with_kernels(primitive, lambda how: how.backend)


_dense, _sparse = (
    _op(name, _loss_formula, layout.loss_shape, rules, layout.rows_of_losses_used, _loss_and_rules)
    for name, rules in [
        ("softmax_cross_entropy", [_loss_logits, _loss_labels]),
        ("sparse_softmax_cross_entropy", [_loss_logits]),
    ]
)
_gradient = _op(
    "softmax_cross_entropy_gradient",
    _gradient_formula,
    layout.same_shape,
    [_gradient_logits, _gradient_labels, _gradient_g],
)
_softmax, _log_softmax, _hvp = (
    _op(name, _along_classes(formula), layout.same_shape, rules, layout.rows_used)
    for name, formula, rules in [
        ("softmax", reference.softmax, [_times_hessian]),
        ("log_softmax", reference.log_softmax, [_log_softmax_logits]),
        ("softmax_cross_entropy_hvp", reference.hvp, [_hvp_logits, _times_hessian]),
    ]
)
