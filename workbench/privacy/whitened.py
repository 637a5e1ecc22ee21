"""Whitened descent as scikit-learn estimators. The method is in ``whitening``."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from workbench.arrays.arguments import check_count, check_number
from workbench.arrays.devices import Array, to_host
from workbench.data.matching import number
from workbench.privacy import whitening
from workbench.privacy.budget import Budget
from workbench.privacy.gaussians import Allowance
from workbench.privacy.linear import Mechanism, PrivateLinear, PrivateLinearClassifier
from workbench.privacy.losses import ClassWeight, StrongConvexLoss
from workbench.privacy.noise import gaussian_sigma

RANGE = "The target's range was read from the data, which is not private. Declare target_range=(…)."


class WhitenedClassifier(PrivateLinearClassifier):
    """Logistic or softmax regression by private descent in whitened coordinates, for 0 < δ < 1.

    It is the most accurate of the classifiers, and has nothing to tune. Its other options, and what
    fitting sets, are those of `BoltOnClassifier`, but for the rate and the sensitivity.

    >>> from workbench.data import load
    >>> blobs = load("blobs")
    >>> X, y = blobs.schema.encode(blobs.frame)
    >>> WhitenedClassifier(classes=[0, 1]).fit(X, y).score(X, y) > 0.8
    True
    """

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        steps: int = whitening.STEPS,
        classes: Sequence[Any] | None = None,
        data_norm: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        threshold: float = 0.5,
        budget: Budget | None = None,
        random_state: Any = None,
    ) -> None:
        self.epsilon, self.delta, self.steps = epsilon, delta, steps
        self.classes, self.data_norm, self.fit_intercept = classes, data_norm, fit_intercept
        self.class_weight, self.threshold = class_weight, threshold
        self.budget, self.random_state = budget, random_state

    def _mechanism(
        self, loss: StrongConvexLoss, weights: ClassWeight, n: int, d: int
    ) -> tuple[Mechanism, dict[str, float]]:
        squared_mu, norm = _squared_mu(self), loss.data_norm
        loss.max_class_weight(weights)  # It checks them.

        def run(rows: Array, labels: Array, start: Array, rng: np.random.Generator) -> Array:
            task = whitening.classification(
                to_host(labels), start[0].size + (start.ndim == 1), weights
            )
            fit = whitening.fitted(
                to_host(rows) / norm, task, Allowance(squared_mu, rng), self.steps
            )
            return fit.weights / norm

        return run, {}


class WhitenedRegressor(RegressorMixin, PrivateLinear):
    """Least squares by private descent in whitened coordinates, for ε > 0 and 0 < δ < 1.

    Declare ``target_range``, to which targets and predictions are clipped. Rows are clipped to
    ``data_norm``. A target that is missing or is no number gives no gradient.

    >>> X = np.random.default_rng(0).uniform(-0.7, 0.7, (5000, 2))
    >>> WhitenedRegressor(target_range=(7, 13)).fit(X, 10 + X @ [3, -1]).coef_.round()
    array([ 3., -1.])
    """

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        steps: int = whitening.STEPS,
        target_range: tuple[float, float] | None = None,
        data_norm: float = 1.0,
        budget: Budget | None = None,
        random_state: Any = None,
    ) -> None:
        self.epsilon, self.delta, self.steps = epsilon, delta, steps
        self.target_range, self.data_norm = target_range, data_norm
        self.budget, self.random_state = budget, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train on rows ``X`` (n, d) and targets ``y`` (n,). The budget is charged before training."""
        recipe = self._recipe_for_fit()
        allowance = Allowance(_squared_mu(self), self._generators()[1])
        cells, y = self._read(X, y)
        y = np.array([*map(number, y.tolist())])
        low, high = self._limits = self._range(y)
        middle, unit = low / 2 + high / 2, high / 4 - low / 4

        self._charge(leaks := [RANGE] if self.target_range is None else [])
        norm = recipe.make_loss(0, 2).data_norm
        with np.errstate(all="ignore"):
            rows = recipe.rows(cells, np.arange(len(cells))) / norm
            task = whitening.regression((y.clip(low, high) - middle) / unit)
            w = whitening.fitted(rows, task, allowance, self.steps).weights * unit / norm
        self._keep(X, cells, recipe, w, leaks)
        self.coef_: Any = self.coef_[0]
        self.intercept_: Any = float(self.intercept_[0] + middle)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A number for each row."""
        return self._scores(X).clip(*self._limits)

    def _range(self, y: np.ndarray) -> tuple[float, float]:
        if self.target_range is None:
            if not np.isfinite(y).all():
                raise ValueError("y holds a NaN or an infinity, so its range must be declared.")
            return y.min(), y.max() if np.ptp(y) else y.max() + 1
        if np.shape(self.target_range) != (2,):
            raise ValueError(f"target_range must be (low, high), but it is {self.target_range!r}.")
        low = check_number("The low end of target_range", self.target_range[0])
        return low, check_number("The high end of target_range", self.target_range[1], above=low)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.regressor_tags.poor_score = True
        return tags


def _squared_mu(estimator: Any) -> float:
    check_count("steps", estimator.steps)
    if estimator.epsilon == math.inf:
        return math.inf
    if not estimator.delta:
        raise ValueError("Whitened descent needs delta above 0, such as 1e-6. Bolt-on does not.")
    if (sigma := gaussian_sigma(estimator.epsilon, estimator.delta)) > 1e50:
        raise ValueError("The noise overflows. Raise epsilon or delta.")
    return max(sigma, 1e-50) ** -2
