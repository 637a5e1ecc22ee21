"""What privacy costs in accuracy, over ε, λ and the learning-rate bound.

Bolt-on noise comes after training, so one clean model serves every ε and every draw. Scores are
linear in the weights as well: X·(w + s·u) = X·w + s·X·u. So the noise's scores X·u are computed
once, and each further point of the sweep is one multiplication and a comparison.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logit

from workbench.arrays.arguments import check_choice, check_count, check_number
from workbench.arrays.devices import Array, beside, on_gpu, to_host
from workbench.arrays.missing import refuse_masked
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.arrays.threads import run_in_threads
from workbench.privacy.noise import noise_scale, unit_noise
from workbench.privacy.plan import Plan, make_plan
from workbench.privacy.recipe import Recipe, table
from workbench.privacy.training import train
from workbench.privacy.training.reference import train_together
from workbench.studies.metrics import METRICS, evaluate
from workbench.tracing.cards import follows_device

MOST_TASKS = 32  # An executor sends the rows along with each task, so settings share tasks.
SIMULATION = (
    "This is a simulation. It sees the clean model, and settings chosen on private rows are "
    "outside the guarantee."
)


def privacy_tradeoff(
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    epsilon: float | Sequence[float] | np.ndarray,
    reg_lambda: float | Sequence[float] | np.ndarray,
    max_learning_rate: float | Sequence[float] | np.ndarray | None = None,
    delta: float = 0.0,
    draws: int = 20,
    metrics: str | Sequence[str] = ("accuracy",),
    rng: int | np.random.Generator | None = 0,
    executor: Executor | None = None,
    **estimator_options: Any,
) -> xr.Dataset:
    """Simulate bolt-on private SGD on rows ``X`` (n, d) and labels ``y``, and score it on test rows.

    Each metric has the dimensions (epsilon, reg_lambda, max_learning_rate, draw), and comes with
    ``clean_<metric>`` and the majority class's ``baseline_<metric>``. ``sensitivity`` is Δ; where
    it overflows, it and the private scores are NaN. The rate defaults to 1/β. All settings share
    the same draws of noise, rescaled, so that they differ by the setting and not by luck.

    Options: loss, epochs, batch_size, shuffle, classes, data_norm, fit_intercept, class_weight,
    threshold and backend. **The result is not private**: see ``attrs["note"]``.

    >>> from workbench.data import load
    >>> blobs = load("blobs")
    >>> X, y = blobs.schema.encode(blobs.frame)
    >>> study = privacy_tradeoff(X, y, X, y, epsilon=[0.01, 10], reg_lambda=0.01)
    >>> study.accuracy.mean("draw").round(1).values.ravel()
    array([0.5, 0.9])
    """
    for option in estimator_options:
        check_choice("An option", option, [field.name for field in dataclasses.fields(Recipe)])
    recipe = Recipe(**estimator_options)
    metrics = [metrics] if isinstance(metrics, str) else list(metrics)
    for metric in metrics or [""]:
        check_choice("A metric", metric, METRICS)
    epsilons, lambdas = _axis("epsilon", epsilon), _axis("reg_lambda", reg_lambda)
    rates = [None] if max_learning_rate is None else _axis("max_learning_rate", max_learning_rate)
    check_number("delta", delta, at_least=0, below=1)
    scales = [0.0 if e == math.inf else noise_scale(e, delta) for e in epsilons]
    draws = check_count("draws", draws)

    home = X if on_gpu(X) else None
    warn_if_misaligned("The columns of X and X_test", labels_of(X)[1:], labels_of(X_test)[1:])
    (X, y), (X_test, y_test) = table(X, y), table(X_test, y_test, "_test")
    if X.shape[1] != X_test.shape[1]:
        raise ValueError(
            f"X has {X.shape[1]} features and X_test has {X_test.shape[1]}. Encode both alike."
        )
    classes = recipe.class_list(y)
    labels, test_labels = (recipe.class_indices(each, classes) for each in (y, y_test))
    scored = np.flatnonzero(test_labels >= 0)
    for name, found in (("y", labels), ("y_test", test_labels)):
        if found.max() < 0:
            raise ValueError(f"No label in {name} is one of the classes, {classes}.")
    weights = recipe.class_weights(classes, labels)
    losses = [recipe.make_loss(value, len(classes)) for value in lambdas]
    plans = [
        make_plan(loss, len(X), recipe.batch_size, recipe.epochs, rate, weights)
        for loss, rate in itertools.product(losses, rates)
    ]

    order_rng, noise_rng = np.random.default_rng(rng).spawn(2)
    order = order_rng.permutation(len(X)) if recipe.shuffle else np.arange(len(X))
    test_rows = recipe.rows(X_test, scored)
    shape = (test_rows.shape[1], len(classes))[: 1 if len(classes) == 2 else 2]
    noise = [unit_noise(math.prod(shape), delta, noise_rng).reshape(shape) for _ in range(draws)]
    experiment = _Experiment(
        recipe,
        recipe.rows(X, order),
        labels[order],
        test_rows,
        test_labels[scored],
        np.stack([test_rows @ u for u in noise]),
        scales,
        metrics,
    )
    results: list[Any] = [None] * len(plans)
    if executor is None and (on_gpu(home) or recipe.backend == "reference"):
        results = experiment.run_together(plans, home)
    elif executor is None:
        run_in_threads(
            lambda i: results.__setitem__(i, experiment.run(plans[i])), range(len(plans))
        )
    else:
        size = math.ceil(len(plans) / MOST_TASKS)
        batches = [plans[start : start + size] for start in range(0, len(plans), size)]
        results = list(itertools.chain(*executor.map(experiment.run_each, batches)))

    def over_settings(key: str, *inner: str) -> xr.DataArray:
        values = np.array([result[key] for result in results])
        values = values.reshape(len(lambdas), len(rates), *values.shape[1:])
        return xr.DataArray(values, dims=("reg_lambda", "max_learning_rate", *inner))

    variables: dict[str, Any] = {}
    baselines = experiment.majority_baseline()
    for metric in metrics:
        variables[metric] = over_settings(metric, "epsilon", "draw").transpose("epsilon", ...)
        variables[f"clean_{metric}"] = over_settings(f"clean_{metric}")
        variables[f"baseline_{metric}"] = baselines[metric][0]
    variables["sensitivity"] = over_settings("sensitivity")
    variables["beta"] = ("reg_lambda", [loss.beta(weights) for loss in losses])
    coords = {
        "epsilon": np.array(epsilons, float),
        "reg_lambda": np.array(lambdas, float),
        "max_learning_rate": ["1/β"] if max_learning_rate is None else np.array(rates, float),
        "draw": np.arange(draws),
    }
    return xr.Dataset(variables, coords, {"note": SIMULATION, "delta": delta})


@dataclasses.dataclass(frozen=True, eq=False)
class _Experiment:
    """What all the settings share. It can be sent to another process."""

    recipe: Recipe
    rows: np.ndarray
    labels: np.ndarray
    test_rows: np.ndarray
    test_labels: np.ndarray
    noise_scores: np.ndarray  # (draws, test rows), and classes if there are more than two.
    scales: Sequence[float]  # For each ε, the noise for each unit of Δ.
    metrics: Sequence[str]

    @property
    def start(self) -> np.ndarray:
        return np.zeros((self.rows.shape[1], *self.noise_scores.shape[2:]))

    @np.errstate(over="ignore", invalid="ignore")
    def run(self, plan: Plan) -> dict[str, Any]:
        """Train once, and score the clean model and every noisy one."""
        return self._score(
            plan, train(plan, self.rows, self.labels, self.start, self.recipe.backend)
        )

    def run_each(self, plans: Sequence[Plan]) -> list[dict[str, Any]]:
        return [self.run(plan) for plan in plans]

    @np.errstate(over="ignore", invalid="ignore")
    @follows_device
    def run_together(self, plans: Sequence[Plan], home: Array) -> list[dict[str, Any]]:
        """The same for many plans at once, as array code on the device of ``home``."""
        arrays = (beside(x, home) for x in (self.rows, self.labels, self.start))
        return list(map(self._score, plans, to_host(train_together(plans, *arrays))))

    def _score(self, plan: Plan, w: np.ndarray) -> dict[str, Any]:
        clean = self.test_rows @ w - logit(self.recipe.threshold)
        bound = plan.sensitivity()
        result: dict[str, Any] = {"sensitivity": bound if math.isfinite(bound) else math.nan}
        for metric, value in evaluate(clean[None], self.test_labels, self.metrics).items():
            result[f"clean_{metric}"] = value[0]
            result[metric] = np.full((len(self.scales), len(self.noise_scores)), np.nan)
        noisy = np.empty_like(self.noise_scores)
        for i, scale in enumerate(self.scales):
            if scale * bound < 1e300:
                np.multiply(self.noise_scores, scale * bound, out=noisy)
                noisy += clean
                for metric, values in evaluate(noisy, self.test_labels, self.metrics).items():
                    result[metric][i] = values
        return result

    def majority_baseline(self) -> dict[str, np.ndarray]:
        """The metrics of always answering with the commonest training class."""
        majority = np.bincount(self.labels[self.labels >= 0]).argmax()
        shape = self.noise_scores[:1].shape
        answer = majority if len(shape) == 2 else np.arange(shape[2]) == majority
        return evaluate(np.zeros(shape) + answer, self.test_labels, self.metrics)


def _axis(name: str, values: Any) -> list[Any]:
    refuse_masked(values, name)
    if np.ndim(values) > 1 or np.size(values) == 0:
        raise ValueError(f"{name} must be a number or a flat list of them, but it is {values!r}.")
    return np.ravel(values).tolist()
