"""The trainer as a formula, for any loss: w ← project(w − η·(Σ batch gradients / b + λw))."""

import numpy as np

from workbench.arrays.devices import Array
from workbench.privacy.plan import Plan
from workbench.tracing.derivatives import grad


def objective(w: Array, plan: Plan, rows: Array, labels: Array) -> Array:
    """What one step descends. A short last batch is still divided by b, or its rows would weigh more."""
    losses = plan.loss(rows @ w, labels, class_weight=plan.class_weight)
    return np.sum(losses) / plan.batch_size + plan.loss.kernel_regularizer()(w)


def train(plan: Plan, rows: Array, labels: Array, start: Array) -> Array:
    w, radius = start, plan.loss.radius()
    for t, eta in enumerate(plan.steps):
        first = t % plan.batches * plan.batch_size
        batch = slice(first, first + plan.batch_size)
        w = w - eta * grad(objective)(w, plan, rows[batch], labels[batch])
        w = w / np.maximum(1, np.linalg.norm(w) / radius)
    return w
