"""Private descent in whitened coordinates.

Correlated features make a loss steep in some directions and flat in others. Descent then needs many
steps, and each step costs privacy. A noisy covariance shows those directions. Rescaled by it they are all
alike, and a few dozen steps are enough. Each row's gradient is clipped there, which bounds its say.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from workbench.privacy.gaussians import Allowance

STEPS, MOMENTUM, WHITENING = 40, 0.5, 0.1
BLOCK = 8192  # Rows that are whitened at once.


@dataclass(frozen=True)
class Task:
    """A loss, by the slope of each row's loss in its scores, which have shape (rows, outputs)."""

    slopes: Callable[[np.ndarray], np.ndarray]
    outputs: int
    rate: float  # The step that suits whitened rows.
    clip: float  # The slope that is kept whole, on a row of typical length.


def classification(labels: np.ndarray, classes: int, weights: Any = None) -> Task:
    """The logistic loss, or softmax for more classes. A row with the label −1 has no slope."""
    say = np.where(labels < 0, 0, 1 if weights is None else (weights / weights.max())[labels])[
        :, None
    ]
    wanted = labels[:, None] == (np.arange(classes) if classes > 2 else 1)

    def slopes(scores: np.ndarray) -> np.ndarray:
        return say * ((softmax(scores, axis=1) if classes > 2 else expit(scores)) - wanted)

    return Task(slopes, wanted.shape[1], rate=1.0, clip=0.5)


def regression(y: np.ndarray) -> Task:
    """Squared error, for targets with a spread of about 1. A NaN has no slope."""
    return Task(lambda scores: np.nan_to_num(scores - y[:, None]), 1, rate=0.5, clip=1.0)


class Fit(NamedTuple):
    weights: np.ndarray  # (features, outputs)
    moments: np.ndarray  # XᵀX/n, with its noise.


def fitted(X: np.ndarray, task: Task, allowance: Allowance, steps: int = STEPS) -> Fit:
    """Train on finite rows. It is private whatever their norms, and does best if most are just under 1."""
    of_moments, of_steps = allowance.split(whitening=WHITENING, descent=1 - WHITENING)
    n, d = X.shape
    noise = of_moments.sigma(math.sqrt(2) / n) * math.sqrt(2 * d)  # About its largest eigenvalue.
    moments = second_moments(X, of_moments)
    values, vectors = np.linalg.eigh(moments)
    floored = np.maximum(values, max(noise, 1e-8))
    length = math.sqrt(max(float(np.sum(np.maximum(values, 0) / floored)), 1))
    whiten = vectors / np.sqrt(floored)
    # Clipping biases the fit. So it is looser where there are rows to spare for each direction.
    spare = float(np.clip(n * math.sqrt(of_steps.squared_mu) / length**2 / 100, 0.7, 3))
    return Fit(
        descended(X, whiten, task, task.clip * length * spare, of_steps.evenly(steps)), moments
    )


def second_moments(X: np.ndarray, allowance: Allowance) -> np.ndarray:
    """XᵀX/n of the rows, shortened to norm 1, with symmetric noise.

    For such rows ‖xxᵀ − yyᵀ‖² = ‖x‖⁴ + ‖y‖⁴ − 2(x·y)² ≤ 2. Averaging the noisy matrix with its
    transpose then costs nothing.
    """
    total = np.zeros((X.shape[1],) * 2)
    for start in range(0, len(X), BLOCK):
        rows = X[start : start + BLOCK]
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
        total += rows.T @ rows
    noisy = allowance.noised(total / len(X), math.sqrt(2) / len(X))
    return (noisy + noisy.T) / 2


def descended(
    X: np.ndarray, whiten: np.ndarray, task: Task, limit: float, steps: list[Allowance]
) -> np.ndarray:
    """The mean of the last half of the steps, in the rows' own coordinates.

    A row's whitened gradient is the outer product of its whitened features and its slopes. Its length is
    held to the limit, so replacing the row moves the mean by at most twice that over n.
    """
    n, blocks = len(X), range(0, len(X), BLOCK)
    lengths = np.concatenate([np.linalg.norm(X[k : k + BLOCK] @ whiten, axis=1) for k in blocks])
    w = velocity = total = np.zeros((X.shape[1], task.outputs))
    for t, allowance in enumerate(steps):
        slopes = task.slopes(X @ (whiten @ w))
        if allowance.squared_mu < math.inf:
            slopes /= np.maximum(lengths * np.linalg.norm(slopes, axis=1) / limit, 1)[:, None]
        gradient = allowance.noised(whiten.T @ (slopes.T @ X).T / n, 2 * limit / n)
        velocity = MOMENTUM * velocity + gradient
        w = w - task.rate * velocity
        total = total + w if t >= len(steps) // 2 else total
    return whiten @ total / (len(steps) - len(steps) // 2)
