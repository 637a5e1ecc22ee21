"""Losses that know the three constants on which the privacy bound rests.

The objective is the mean of C·(class weight)·loss, plus (λ/2)‖w‖². For rows of norm at most X:

    L   bounds the norm of one row's gradient. The penalty is left out: it cancels between neighbours.
    β   bounds the curvature from above.
    γ   bounds it from below, and is λ.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy as np

from workbench.arrays.arguments import check_number
from workbench.arrays.devices import Array, beside
from workbench.arrays.dtypes import as_array
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.arrays.trees import Tree, tree_leaves
from workbench.ops.cross_entropy.op import sparse_softmax_cross_entropy
from workbench.tracing.operands import operand

# A weight for every class, in the order of the class indices or keyed by them.
ClassWeight: TypeAlias = Sequence[float] | Mapping[int, float] | np.ndarray | None


@dataclass(frozen=True)
class StrongConvexLoss(ABC):
    """A convex loss of a linear model's scores, with a penalty of ``reg_lambda``/2·‖w‖².

    A loss of your own defines `row_losses`, `slope_bound` and `curvature_bound`. The guarantee is
    only as true as those two bounds.

    >>> class Doubled(LogisticLoss):
    ...     def row_losses(self, scores, labels): return super().row_losses(2 * scores, labels)
    ...     def slope_bound(self): return 2.0
    ...     def curvature_bound(self): return 1.0
    >>> Doubled(0.1).lipschitz_constant(), Doubled(0.1).beta()
    (2.0, 1.1)
    """

    reg_lambda: float
    _: KW_ONLY
    C: float = 1.0
    data_norm: float = 1.0
    max_norm: float | None = None

    def __post_init__(self) -> None:
        check_number("reg_lambda", self.reg_lambda, at_least=0)
        check_number("C", self.C, above=0)
        check_number("data_norm", self.data_norm, at_least=1e-100, at_most=1e100)
        if self.max_norm is not None:
            check_number("max_norm", self.max_norm, above=0)

    @abstractmethod
    def row_losses(self, scores: Array, labels: Array) -> Array:
        """The unweighted loss of each row, given its scores and its class index."""

    @abstractmethod
    def slope_bound(self) -> float:
        """The largest norm of a row's gradient with respect to its scores."""

    @abstractmethod
    def curvature_bound(self) -> float:
        """The largest eigenvalue of a row's Hessian with respect to its scores."""

    def __call__(self, scores: Array, labels: Array, *, class_weight: ClassWeight = None) -> Array:
        """C·(class weight)·loss for each row, differentiable in the scores. Label −1 gives 0.

        So does a masked label.
        """
        warn_if_misaligned("scores and labels", labels_of(scores)[:1], labels_of(labels))
        if isinstance(labels, np.ma.MaskedArray) and labels.dtype.kind in "biu":
            labels = np.ma.filled(labels.astype(np.int64), -1)
        scores, labels = operand(scores, "scores"), as_array(labels, "labels")
        classes = 2 if scores.ndim == 1 else scores.shape[-1]
        if labels.dtype.kind not in "biu" or labels.shape != scores.shape[:1]:
            raise ValueError(
                f"labels must be {scores.shape[:1]} integer class indices, one for each row of "
                f"scores, but it is {labels.shape} of {labels.dtype}."
            )
        labels = labels.astype(np.int64)
        if ((labels < -1) | (labels >= classes)).any():
            raise ValueError(f"labels must be from 0 to {classes - 1}, or −1 for a missing one.")
        weights = beside(self.weights_by_label(class_weight, classes), labels)[labels]
        return weights.astype(scores.dtype) * self.row_losses(scores, np.maximum(labels, 0))

    def weights_by_label(self, class_weight: ClassWeight, classes: int) -> np.ndarray:
        """C times each class's weight, and last a 0, which is what label −1 picks."""
        weights = np.ones(classes) if class_weight is None else _weights(class_weight)
        if len(weights) != classes:
            raise ValueError(f"class_weight has {len(weights)} weights for {classes} classes.")
        return np.append(self.C * weights, 0)

    def kernel_regularizer(self) -> Callable[[Tree], Array]:
        """The penalty, as a differentiable function of the weights."""
        return lambda w: self.reg_lambda / 2 * sum(np.sum(x * x) for x in tree_leaves(w))

    def radius(self) -> float:
        """The weights are kept in a ball of this radius: ``max_norm``, or else 1/λ."""
        if self.max_norm is not None:
            return self.max_norm
        return 1 / self.reg_lambda if self.reg_lambda else math.inf

    def gamma(self) -> float:
        """γ, the strong convexity."""
        return self.reg_lambda

    def beta(self, class_weight: ClassWeight = None) -> float:
        """β, the smoothness."""
        scale = self.C * self.max_class_weight(class_weight)
        return scale * self.curvature_bound() * self.data_norm**2 + self.reg_lambda

    def lipschitz_constant(self, class_weight: ClassWeight = None) -> float:
        """L, the bound on one row's gradient."""
        return self.C * self.max_class_weight(class_weight) * self.slope_bound() * self.data_norm

    def max_class_weight(self, class_weight: ClassWeight = None) -> float:
        """The largest class weight, or 1 if there are none."""
        return 1.0 if class_weight is None else float(_weights(class_weight).max())


@dataclass(frozen=True)
class LogisticLoss(StrongConvexLoss):
    """log(1 + e⁻ᶻ) of the margin z, for scores of shape (N,) and classes 0 and 1.

    >>> loss = LogisticLoss(0.1)
    >>> loss([0.0, 40.0], [1, 1]), loss.beta()
    (array([6.93147181e-01, 4.24835426e-18]), 0.35)
    """

    def row_losses(self, scores: Array, labels: Array) -> Array:
        return np.logaddexp(0, -_margins(scores, labels))

    def slope_bound(self) -> float:
        return 1.0

    def curvature_bound(self) -> float:
        return 0.25


@dataclass(frozen=True)
class HuberLoss(StrongConvexLoss):
    """The hinge loss 1 − z, with its corner rounded within ``h`` of z = 1. Scores have shape (N,).

    >>> HuberLoss(0.1, h=0.5)([0.0, 1.0, 2.0], [1, 1, 1])
    array([1.   , 0.125, 0.   ])
    """

    _: KW_ONLY
    h: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("h", self.h, above=0)

    def row_losses(self, scores: Array, labels: Array) -> Array:
        shortfall = 1 - _margins(scores, labels)
        rounded = np.clip(shortfall + self.h, 0, None) ** 2 / (4 * self.h)
        return np.where(shortfall > self.h, shortfall, rounded)

    def slope_bound(self) -> float:
        return 1.0

    def curvature_bound(self) -> float:
        return 1 / (2 * self.h)


@dataclass(frozen=True)
class SoftmaxLoss(StrongConvexLoss):
    """Cross entropy, for scores of shape (N, classes). The weight matrix counts as one vector.

    >>> SoftmaxLoss(0.1)([[0.0, 0.0, 0.0]], [2])
    array([1.09861229])
    """

    def row_losses(self, scores: Array, labels: Array) -> Array:
        return sparse_softmax_cross_entropy(scores, labels)

    def slope_bound(self) -> float:
        return math.sqrt(2)  # ‖p − y‖ is largest when p is sure of a wrong class.

    def curvature_bound(self) -> float:
        return 0.5


def _margins(scores: Array, labels: Array) -> Array:
    if scores.ndim != 1:
        raise ValueError(
            f"scores has shape {scores.shape}, but a two-class loss takes one score for each row. "
            "For more classes, use SoftmaxLoss."
        )
    return np.where(labels == 1, scores, -scores)


def _weights(class_weight: ClassWeight) -> np.ndarray:
    if isinstance(class_weight, Mapping):
        if set(class_weight) != set(range(len(class_weight))):
            raise ValueError(
                f"class_weight has the keys {list(class_weight)}, but it must give a weight to "
                "every class index, counting from 0."
            )
        class_weight = [class_weight[k] for k in range(len(class_weight))]
    listed = np.ravel(as_array(class_weight, "class_weight")).tolist()
    weights = np.array([check_number("A class weight", w, at_least=0) for w in listed])
    if not weights.any():
        raise ValueError("class_weight must give some class a weight above 0.")
    return weights
