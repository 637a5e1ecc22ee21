"""What the private estimators share: from scikit-learn's conventions to bounded rows, and back.

Whether a fit raises or warns is an output too, and one that gets no noise. So once the classes are
declared, only the settings and the table's shape, index and dtypes can decide it.
"""

import dataclasses
import math
import warnings
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from workbench.arrays.arguments import check_number
from workbench.arrays.devices import Array, beside, device_of, on_gpu, to_host
from workbench.arrays.missing import refuse_masked
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.ops.cross_entropy.op import softmax
from workbench.privacy.budget import PrivacyWarning, check_budget
from workbench.privacy.cells import as_labels, as_numbers, check_holds, check_not_recoded
from workbench.privacy.losses import ClassWeight, StrongConvexLoss
from workbench.privacy.noise import generator
from workbench.privacy.recipe import Recipe, class_order

SEEDED = "The noise has a random_state or an rng, and whoever knows it can subtract the noise."
CLEAN = "epsilon is infinite, so no noise was added."
# From rows, labels, zero weights and a generator for the noise, to the weights to publish.
Mechanism: TypeAlias = Callable[[Array, Array, Array, np.random.Generator], Array]


class PrivateLinear(BaseEstimator):
    """What a classifier and a regressor share. A subclass holds the settings."""

    def _recipe_for_fit(self) -> Recipe:
        if self.epsilon != math.inf:
            check_number("epsilon, unless it is inf,", self.epsilon, above=0)
        check_number("delta", self.delta, at_least=0, below=1)
        check_budget(self.budget)
        names = {field.name for field in dataclasses.fields(Recipe)}
        return Recipe(**{k: v for k, v in self.get_params(deep=False).items() if k in names})

    @np.errstate(all="ignore")  # A cast may overflow.
    def _read(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        if y is None:
            raise ValueError("An estimator requires y to be passed, but the target y is None.")
        warn_if_misaligned("X and y", labels_of(X)[:1], labels_of(y))
        cells, y = as_numbers(X), as_labels(y)
        # Bad names must cost nothing.
        validate_data(BaseEstimator(), cells if on_gpu(X) else X, skip_check_array=True)
        y = column_or_1d(y, warn=True) if y.ndim != 1 else y
        if len(y) != len(cells):
            raise ValueError(f"X has {len(cells)} rows and y has {len(y)}. Give a label for each.")
        return cells, y

    def _generators(self) -> list[np.random.Generator]:
        """One for the order of the rows, and one for the noise."""
        seed = self.random_state
        if seed is None:
            return [generator(None), generator(None)]
        try:
            is_old = isinstance(seed, np.random.RandomState)
            return np.random.default_rng(seed.randint(2**31, size=4) if is_old else seed).spawn(2)
        except (TypeError, ValueError):
            raise ValueError(
                f"random_state must be None, a whole number from 0, or a generator, not {seed!r}."
            ) from None

    def _charge(self, leaks: list[str]) -> None:
        """``leaks`` say what is read from the data without noise."""
        if leaks and self.epsilon != math.inf:
            warnings.warn(" ".join(leaks), PrivacyWarning, stacklevel=3)
        if self.budget is not None:
            self.budget.spend(self.epsilon, self.delta, what=type(self).__name__)

    def _keep(
        self, X: Any, cells: np.ndarray, recipe: Recipe, w: np.ndarray, leaks: list[str]
    ) -> None:
        validate_data(self, cells if on_gpu(X) else X, skip_check_array=True)  # It notes the names.
        self._recipe, (self.coef_, self.intercept_) = recipe, recipe.coefficients(w)
        waived = (
            [CLEAN] if self.epsilon == math.inf else [] if self.random_state is None else [SEEDED]
        )
        self.caveats_ = leaks + waived
        self.private_ = not self.caveats_

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        cells = as_numbers(X)
        validate_data(self, cells if on_gpu(X) else X, skip_check_array=True, reset=False)
        return self._recipe.scores(cells, np.atleast_2d(self.coef_), self.intercept_)


class PrivateLinearClassifier(ClassifierMixin, PrivateLinear):
    """A subclass gives `_mechanism`."""

    reg_lambda = 0.0  # For one that has no such setting.

    def _mechanism(
        self, loss: StrongConvexLoss, weights: ClassWeight, n: int, d: int
    ) -> tuple[Mechanism, dict[str, float]]:
        """How to train d weights on n rows, and the attributes that say so. It sees no row."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Train on rows ``X`` (n, d) and labels ``y`` (n,). The budget is charged before training."""
        recipe, (order_rng, noise_rng) = self._recipe_for_fit(), self._generators()
        dtype = getattr(y, "dtype", None)
        cells, y = self._read(X, y)
        declared = recipe.class_list(y)
        classes = sorted(declared, key=class_order)  # scikit-learn's scorers count on this order.
        if self.classes is None:
            check_classification_targets(declared)
        else:
            check_holds(dtype if hasattr(dtype, "kind") else y.dtype, classes, "y")
            check_not_recoded(classes)
        labels = recipe.class_indices(y, classes)
        loss = recipe.make_loss(self.reg_lambda, len(classes))
        start = np.zeros((cells.shape[1] + bool(self.fit_intercept), len(classes)))
        start = start[:, 0] if len(classes) == 2 else start
        weights = recipe.class_weights(classes, labels)
        mechanism, facts = self._mechanism(loss, weights, len(cells), start.size)

        self._charge(leaks := self._leaks())
        order = order_rng.permutation(len(cells)) if recipe.shuffle else np.arange(len(cells))
        arrays = (recipe.rows(cells, order), labels[order], start)
        with np.errstate(all="ignore"), device_of(X):
            w = to_host(mechanism(*(beside(x, X) for x in arrays), noise_rng))  # type: ignore[call-arg]

        self._keep(X, cells, recipe, w, leaks)
        self.classes_ = np.array(classes, None if len(set(map(type, classes))) == 1 else object)
        self._cut = logit(self.threshold) * (1 if classes == declared else -1)
        for name, value in facts.items():
            setattr(self, name, value)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (n,) for two classes, or else (n, classes). Rows are clipped as in training.

        Two classes' scores are measured from ``threshold``: above 0, `predict` gives ``classes_[1]``.
        """
        return self._scores(X) - self._cut

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        scores = self.decision_function(X)
        return self.classes_[choose(scores)]

    @available_if(lambda self: getattr(self, "loss", None) != "huber")
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of ``classes_``, of shape (n, classes)."""
        return probabilities(self._scores(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        warn_if_misaligned("X and y", labels_of(X)[:1], labels_of(y))
        refuse_masked(y, "y")
        refuse_masked(sample_weight, "sample_weight")
        return super().score(X, y, sample_weight)

    def _leaks(self) -> list[str]:
        """What is read from the data without noise."""
        classes = "The classes were read from the data, which is not private. Declare classes=[…]."
        weights = "The class weights were read from the data, which is not private. Give a dict."
        leaks = {classes: self.classes is None, weights: self.class_weight == "balanced"}
        return [sentence for sentence, holds in leaks.items() if holds]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.classifier_tags.poor_score = True
        tags.classifier_tags.multi_class = getattr(self, "loss", None) != "huber"
        return tags


def choose(scores: np.ndarray, cut: float = 0.0) -> np.ndarray:
    """The index of each row's class. With two classes it is 1 where the score is above the cut."""
    return (scores > cut).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)


def probabilities(scores: np.ndarray) -> np.ndarray:
    return expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else softmax(scores)
