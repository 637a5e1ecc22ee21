"""The trainer as a formula, for any loss: w ← project(w − η·(Σ batch gradients / b + λw)).

Plans that differ only in λ and their step sizes walk the same batches, so they train together, with
one matrix product for all. That is what keeps a GPU busy.
"""

from collections.abc import Sequence

import numpy as np

from workbench.arrays.devices import Array, beside
from workbench.privacy.plan import Plan
from workbench.tracing.transforms.derivatives import grad


def train_together(plans: Sequence[Plan], rows: Array, labels: Array, start: Array) -> Array:
    """The weights after each plan, stacked along a new first axis."""
    plan, count = plans[0], len(plans)

    def data_term(w: Array, x: Array, y: Array) -> Array:
        """A short last batch is still divided by b, or its rows would weigh more."""
        scores = (x @ w).reshape(-1, *start.shape[1:])
        losses = plan.loss(scores, np.tile(y, count), class_weight=plan.class_weight)
        return np.sum(losses) / plan.batch_size

    def for_each_plan(values: list) -> Array:
        return beside(np.array(values).T[..., None, None], rows)

    reg_lambda = for_each_plan([each.loss.gamma() for each in plans])
    radius = for_each_plan([each.loss.radius() for each in plans])
    w = np.stack([start.reshape(len(start), -1)] * count)  # (plans, features, scores)
    for t, eta in enumerate(for_each_plan([each.steps for each in plans])):
        first = t % plan.batches * plan.batch_size
        batch = slice(first, first + plan.batch_size)
        w = w - eta * (grad(data_term)(w, rows[batch], labels[batch]) + reg_lambda * w)
        w = w / np.maximum(1, np.sqrt(np.sum(w * w, axis=(1, 2), keepdims=True)) / radius)
    return w.reshape(count, *start.shape)


def train(plan: Plan, rows: Array, labels: Array, start: Array) -> Array:
    return train_together([plan], rows, labels, start)[0]
