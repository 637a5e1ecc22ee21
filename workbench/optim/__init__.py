"""Optimizers built from small transformations that chain. The names and results are optax's."""

from workbench.optim.constraints import ZeroNansState, keep_params_nonnegative, zero_nans
from workbench.optim.transformations import (
    GradientTransformation,
    apply_updates,
    chain,
    scale,
    trace,
)

__all__ = [
    "GradientTransformation",
    "ZeroNansState",
    "apply_updates",
    "chain",
    "keep_params_nonnegative",
    "scale",
    "trace",
    "zero_nans",
]
