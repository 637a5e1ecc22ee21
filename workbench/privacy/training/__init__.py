"""Plain mini-batch SGD that follows a `Plan` to the letter.

There is no early stopping, averaging or momentum, because each of them would break the bound.
"""

import numpy as np

from workbench.arrays.arguments import check_choice
from workbench.arrays.backends import BACKENDS, FUSED_FROM, Backend
from workbench.arrays.devices import Array, on_gpu
from workbench.privacy.losses import HuberLoss, LogisticLoss, SoftmaxLoss
from workbench.privacy.plan import Plan
from workbench.privacy.training import reference


def train(plan: Plan, rows: Array, labels: Array, start: Array, backend: Backend = "auto") -> Array:
    """The weights after the plan's steps from ``start``, with shape (d,) or (d, classes).

    The float64 rows, (n, d), must already be clipped and in their final order. Labels are class
    indices, with −1 for a row that gives no gradient.
    """
    has_kernel = type(plan.loss) in (LogisticLoss, HuberLoss, SoftmaxLoss) and not on_gpu(rows)
    if backend == "fused" and not has_kernel:
        raise ValueError("The fused trainer runs built-in losses on the CPU. Use backend='auto'.")
    work = len(plan.steps) * plan.batch_size * np.size(start) if has_kernel else 0
    check_choice("backend", backend, BACKENDS)
    if backend == "fused" or (backend == "auto" and work >= FUSED_FROM):
        from workbench.privacy.training import cpu  # Numba takes a while to load.

        return cpu.train(plan, rows, labels, start)
    return reference.train(plan, rows, labels, start)
