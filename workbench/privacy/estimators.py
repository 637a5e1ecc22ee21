"""Two private linear classifiers: noise once after SGD, or noise on every gradient."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_choice, check_count, check_number
from workbench.arrays.backends import FUSED_FROM
from workbench.arrays.devices import Array, beside, on_gpu, to_host
from workbench.privacy.budget import Budget
from workbench.privacy.linear import Mechanism, PrivateLinearClassifier
from workbench.privacy.losses import ClassWeight, StrongConvexLoss
from workbench.privacy.noise import noise_scale, noise_size, rounded, unit_noise
from workbench.privacy.plan import make_plan
from workbench.privacy.training import train


class BoltOnClassifier(PrivateLinearClassifier):
    """A linear classifier that is (ε, δ)-private, for ε > 0 and 0 ≤ δ < 1 (Wu et al., SIGMOD 2017).

    It trains by SGD, and adds noise once. ``loss`` is "logistic" (softmax for more than two classes)
    or "huber". ``max_learning_rate`` is a number, None for 1/β, or "auto", which keeps the noise
    small beside the scores and looks at no row. ``epsilon=inf`` gives the clean model.

    Declare ``classes``: to read them from ``y`` is not private. Rows are clipped to ``data_norm``.
    A cell that is not finite counts as 0, and an undeclared label gives no gradient. The second of
    two declared classes is predicted where its probability is above ``threshold``. A known
    ``random_state`` voids the privacy.

    Fitting sets ``coef_``, ``intercept_``, ``classes_``, ``sensitivity_`` (Δ), ``max_learning_rate_``,
    ``private_``, and in ``caveats_`` the reasons why that is False.

    >>> from workbench.data import load
    >>> blobs = load("blobs")
    >>> X, y = blobs.schema.encode(blobs.frame)
    >>> model = BoltOnClassifier(epsilon=1.0, classes=[0, 1]).fit(X, y)
    >>> model.private_, model.score(X, y) > 0.8
    (True, True)
    """

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 0.0,
        loss: str = "logistic",
        reg_lambda: float = 1e-3,
        epochs: int = 10,
        batch_size: int = 50,
        max_learning_rate: float | str | None = "auto",
        shuffle: bool = True,
        classes: Sequence[Any] | None = None,
        data_norm: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        threshold: float = 0.5,
        budget: Budget | None = None,
        random_state: Any = None,
    ) -> None:
        self.epsilon, self.delta, self.loss, self.reg_lambda = epsilon, delta, loss, reg_lambda
        self.epochs, self.batch_size = epochs, batch_size
        self.max_learning_rate, self.shuffle = max_learning_rate, shuffle
        self.classes, self.data_norm, self.fit_intercept = classes, data_norm, fit_intercept
        self.class_weight, self.threshold = class_weight, threshold
        self.budget, self.random_state = budget, random_state

    def _mechanism(
        self, loss: StrongConvexLoss, weights: ClassWeight, n: int, d: int
    ) -> tuple[Mechanism, dict[str, float]]:
        rate = self.max_learning_rate
        if isinstance(rate, str):
            check_choice("max_learning_rate, unless it is a number or None,", rate, ["auto"])
            rate = self._quiet_rate(loss, weights, n, d)
        plan = make_plan(loss, n, self.batch_size, self.epochs, rate, weights)
        bound = plan.finite_sensitivity()
        size = 0 if self.epsilon == math.inf else noise_size(bound, self.epsilon, self.delta)
        _check_reach(loss, loss.lipschitz_constant(weights) * float(plan.steps.sum()))

        def run(rows: Array, labels: Array, start: Array, rng: np.random.Generator) -> Array:
            noise = size * unit_noise(d, self.delta, rng).reshape(start.shape)
            w = to_host(train(plan, rows, labels, start)) + noise
            return rounded(w, size) if self.random_state is None else w

        return run, {"sensitivity_": bound, "max_learning_rate_": rate or 1 / loss.beta(weights)}

    def _quiet_rate(self, loss: StrongConvexLoss, weights: ClassWeight, n: int, d: int) -> float:
        """The largest safe rate at which the noise moves a row's score by no more than about 0.2.

        Steps of η give Δ ≤ 2Lη·epochs/b. Along any one direction the noise is about Δ·√d/ε for
        δ = 0, and Δ·s for δ > 0, where it does not grow with d.
        """
        safe = 1 / loss.beta(weights)
        if self.epsilon == math.inf:
            return safe
        spread = noise_scale(self.epsilon, self.delta) * (1 if self.delta else math.sqrt(d))
        reach = 2 * loss.lipschitz_constant(weights) * self.epochs / min(self.batch_size, n)
        return min(safe, 0.2 / (self.data_norm * spread * reach))


class NoisyGradientClassifier(PrivateLinearClassifier):
    """Full-batch descent with Gaussian noise on every gradient, for ε > 0 and 0 < δ < 1.

    It costs more than `BoltOnClassifier`, whose other options it shares, and is more accurate at
    small ε. One row moves a mean gradient by at most ``sensitivity_`` = 2L/n, and T Gaussian steps
    compose exactly as one with √T times that. ``learning_rate=None`` is 1/β.

    >>> from workbench.data import load
    >>> blobs = load("blobs")
    >>> X, y = blobs.schema.encode(blobs.frame)
    >>> NoisyGradientClassifier(classes=[0, 1]).fit(X, y).score(X, y) > 0.8
    True
    """

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-5,
        reg_lambda: float = 1e-4,
        steps: int = 100,
        learning_rate: float | None = None,
        classes: Sequence[Any] | None = None,
        data_norm: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        threshold: float = 0.5,
        budget: Budget | None = None,
        random_state: Any = None,
    ) -> None:
        self.epsilon, self.delta, self.reg_lambda = epsilon, delta, reg_lambda
        self.steps, self.learning_rate = steps, learning_rate
        self.classes, self.data_norm, self.fit_intercept = classes, data_norm, fit_intercept
        self.class_weight, self.threshold = class_weight, threshold
        self.budget, self.random_state = budget, random_state

    def _mechanism(
        self, loss: StrongConvexLoss, weights: ClassWeight, n: int, d: int
    ) -> tuple[Mechanism, dict[str, float]]:
        steps, clean = check_count("steps", self.steps), self.epsilon == math.inf
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, above=0)
        if not (self.delta or clean):
            raise ValueError("Noisy gradients need delta above 0, such as 1e-5. Bolt-on does not.")
        one_step = make_plan(loss, n, n, 1, self.learning_rate, weights)
        bound = one_step.finite_sensitivity()  # 2Lη/n: the gradient's, times the step.
        size = 0 if clean else noise_size(bound * math.sqrt(steps), self.epsilon, self.delta)
        _check_reach(loss, steps * (n * bound + size * d))

        def run(rows: Array, labels: Array, w: Array, rng: np.random.Generator) -> Array:
            backend: Any = "fused" if n * d * steps >= FUSED_FROM and not on_gpu(rows) else "auto"
            for _ in range(steps):
                noise = beside(size * rng.standard_normal(w.shape), w)
                w = train(one_step, rows, labels, w, backend) + noise
            return rounded(to_host(w), size) if self.random_state is None else w

        return run, {"sensitivity_": bound / float(one_step.steps[0])}


def _check_reach(loss: StrongConvexLoss, reach: float) -> None:
    """Refuse where the weights *could* overflow. Whether they *did* would tell of the rows."""
    if not reach * max(1, loss.data_norm) < 1e140:
        raise ValueError(
            "Training overflows with these settings. Lower the learning rate, or raise epsilon."
        )
