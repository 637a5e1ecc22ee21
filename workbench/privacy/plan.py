"""One plan of batches and steps, which both the trainer and the privacy bound read.

Picture two runs on tables that differ in one row, with their weights δ apart. A step on a convex,
smooth objective multiplies that gap by at most ρ = max(|1 − ηγ|, |1 − ηβ|). If the batch holds the
odd row, the two gradients also differ by up to 2L/b. So

    δ_t ≤ ρ_t·δ_{t−1} + [the row is in batch t]·2Lη_t/b,

and the sensitivity Δ is the largest final gap over the batches that the row may be in.

The bolt-on paper and TensorFlow Privacy divide their strongly convex Δ by b. That is false: larger
batches make each push smaller, but leave fewer steps in which it can fade.
"""

import math
from dataclasses import dataclass

import numpy as np

from workbench.arrays.arguments import check_count, check_number
from workbench.privacy.losses import ClassWeight, StrongConvexLoss

PADDING = 1e-9  # The bound is for real arithmetic. This share is added for rounding.
MOST_STEPS = 100_000_000


@dataclass(frozen=True, eq=False)
class Plan:
    """Step t takes batch t mod `batches`, divides its sum by `batch_size`, and has size steps[t]."""

    loss: StrongConvexLoss
    class_weight: ClassWeight
    batch_size: int
    batches: int
    steps: np.ndarray

    @np.errstate(over="ignore", invalid="ignore")
    def sensitivity(self) -> float:
        """Δ, or infinity if it overflows. The recursion is unrolled, so this is linear in steps."""
        eta, loss = self.steps, self.loss
        rho = np.maximum(abs(1 - eta * loss.gamma()), abs(1 - eta * loss.beta(self.class_weight)))
        pushes = 2 * loss.lipschitz_constant(self.class_weight) * eta / self.batch_size
        afterwards = np.append(np.cumprod(rho[:0:-1])[::-1], 1)  # The product of every later ρ.
        by_step = np.pad(pushes * afterwards, (0, -len(eta) % self.batches))  # To a whole epoch.
        gaps = by_step.reshape(-1, self.batches).sum(axis=0)
        return float(gaps.max() * (1 + PADDING)) if np.isfinite(gaps).all() else math.inf

    def finite_sensitivity(self) -> float:
        """Δ, or an error if it overflows."""
        if math.isinf(bound := self.sensitivity()):
            raise ValueError(
                f"The sensitivity overflows: steps of {self.steps[0]:.3g} are too far above "
                f"2/β = {2 / self.loss.beta(self.class_weight):.3g}. Lower max_learning_rate."
            )
        return bound


def check_loss(loss: object) -> None:
    if not isinstance(loss, StrongConvexLoss):
        raise ValueError(
            f"loss must be a StrongConvexLoss, such as LogisticLoss(0.1), not {loss!r}."
        )


def make_plan(
    loss: StrongConvexLoss,
    n_samples: int,
    batch_size: int,
    epochs: int,
    max_learning_rate: float | None,
    class_weight: ClassWeight,
) -> Plan:
    """The plan with η_t = min(max_learning_rate, 1/(γt)). A batch larger than the table is the table."""
    check_loss(loss)
    n_samples = check_count("n_samples", n_samples)
    batch_size = min(check_count("batch_size", batch_size), n_samples)
    batches = -(-n_samples // batch_size)
    count = batches * check_count("epochs", epochs)
    if count > MOST_STEPS:
        raise ValueError(
            f"That is {count:,} steps, and the limit is {MOST_STEPS:,}. Use fewer epochs or larger "
            "batches."
        )
    limit = 1 / loss.beta(class_weight) if max_learning_rate is None else max_learning_rate
    limit = check_number("max_learning_rate", limit, above=0)
    with np.errstate(divide="ignore", over="ignore"):
        steps = np.minimum(limit, 1 / (loss.gamma() * np.arange(1.0, count + 1)))
    return Plan(loss, class_weight, batch_size, batches, steps)


def sensitivity(
    loss: StrongConvexLoss,
    *,
    n_samples: int,
    batch_size: int,
    epochs: int,
    max_learning_rate: float | None = None,
    class_weight: ClassWeight = None,
) -> float:
    """Δ: the farthest that the trained weights can move when one of ``n_samples`` rows is replaced.

    It holds for any ``max_learning_rate`` (1/β by default), and grows quickly past 2/β.

    >>> from workbench.privacy import LogisticLoss
    >>> round(sensitivity(LogisticLoss(0.1), n_samples=1000, batch_size=50, epochs=5), 9)
    0.02
    """
    plan = make_plan(loss, n_samples, batch_size, epochs, max_learning_rate, class_weight)
    return plan.finite_sensitivity()


def step_sizes(
    loss: StrongConvexLoss,
    *,
    n_samples: int,
    batch_size: int,
    epochs: int,
    max_learning_rate: float | None = None,
    class_weight: ClassWeight = None,
) -> np.ndarray:
    """The size of each training step, min(max_learning_rate, 1/(γt)): one for each batch and epoch.

    >>> from workbench.privacy import LogisticLoss
    >>> step_sizes(LogisticLoss(0.25), n_samples=100, batch_size=50, epochs=2).round(2)
    array([2.  , 2.  , 1.33, 1.  ])
    """
    return make_plan(loss, n_samples, batch_size, epochs, max_learning_rate, class_weight).steps
