"""The trainer as one CPU kernel.

A linear model's gradient is each row times the slope of its loss. So a step is three short loops
over a batch that stays in cache: scores, slopes, and the weighted sum of rows.
"""

import math
from typing import Any

import numpy as np

from workbench.arrays.compiling import add_in_any_order, inline, kernel
from workbench.privacy.losses import HuberLoss, LogisticLoss
from workbench.privacy.plan import Plan

LOGISTIC, HUBER, SOFTMAX = range(3)


def train(plan: Plan, rows: np.ndarray, labels: np.ndarray, start: np.ndarray) -> np.ndarray:
    """See ``reference.train``."""
    loss = plan.loss
    kind = {LogisticLoss: LOGISTIC, HuberLoss: HUBER}.get(type(loss), SOFTMAX)
    w = np.array(np.atleast_2d(start.T), np.float64, order="C")  # A row of weights for each score.
    _descend(
        np.ascontiguousarray(rows, np.float64),
        np.ascontiguousarray(labels, np.float64),
        loss.weights_by_label(plan.class_weight, max(len(w), 2)),
        plan.steps,
        plan.batch_size,
        float(loss.gamma()),
        float(loss.radius()),
        kind,
        float(getattr(loss, "h", 0)),
        w,
    )
    return w.T.reshape(start.shape)


@inline
def _scores_to_slopes(scores: Any, labels: Any, kind: int, h: float) -> None:
    """Replace each score, of shape (scores, rows), with the derivative of its row's loss."""
    for i, y in enumerate(labels):
        if kind == SOFTMAX:  # p − y
            top, total = -np.inf, 0.0
            for k in range(len(scores)):
                top = max(top, scores[k, i])
            for k in range(len(scores)):
                scores[k, i] = math.exp(scores[k, i] - top)
                total += scores[k, i]
            for k in range(len(scores)):
                scores[k, i] = scores[k, i] / total - (y == k)
            continue
        sign = 1.0 if y == 1 else -1.0
        margin = sign * scores[0, i]
        if kind == LOGISTIC:
            scores[0, i] = -sign / (1 + math.exp(margin))
        else:
            scores[0, i] = -sign * min(max((1 + h - margin) / (2 * h), 0.0), 1.0)


@kernel
def _descend(
    rows: np.ndarray,
    labels: np.ndarray,
    weights_by_label: np.ndarray,
    steps: np.ndarray,
    batch_size: int,
    reg_lambda: float,
    radius: float,
    kind: int,
    h: float,
    w: np.ndarray,
) -> None:
    scores, flat = np.empty((len(w), batch_size)), w.reshape(-1)
    first = 0
    for eta in steps:
        x, y = rows[first : first + batch_size], labels[first : first + batch_size]
        first = first + batch_size if first + batch_size < len(rows) else 0
        for i in range(len(x)):
            for k in range(len(w)):
                score = 0.0
                for j in range(x.shape[1]):
                    score = add_in_any_order(score, x[i, j] * w[k, j])
                scores[k, i] = score
        _scores_to_slopes(scores, y, kind, h)

        for j in range(len(flat)):
            flat[j] *= 1 - eta * reg_lambda
        for i in range(len(x)):
            for k in range(len(w)):
                push = eta / batch_size * weights_by_label[int(y[i])] * scores[k, i]
                for j in range(x.shape[1]):
                    w[k, j] -= push * x[i, j]

        squares = 0.0
        for j in range(len(flat)):
            squares = add_in_any_order(squares, flat[j] * flat[j])
        if np.sqrt(squares) > radius:
            shrink = radius / np.sqrt(squares)
            for j in range(len(flat)):
                flat[j] *= shrink
