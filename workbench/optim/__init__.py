"""Optimizers built from small transformations that chain. The names and results are optax's."""

from workbench.optim.adaptive import adagrad, adam, adamw, rmsprop, scale_by_adam, scale_by_rms, sgd
from workbench.optim.constraints import (
    ZeroNansState,
    apply_if_finite,
    clip,
    clip_by_global_norm,
    keep_params_in,
    keep_params_nonnegative,
    zero_nans,
)
from workbench.optim.projections import (
    projection_box,
    projection_l2_ball,
    projection_non_negative,
    projection_simplex,
)
from workbench.optim.schedules import (
    constant_schedule,
    cosine_decay_schedule,
    exponential_decay,
    gamma_beta_schedule,
    linear_schedule,
    warmup_cosine_decay_schedule,
)
from workbench.optim.stateful import Optimizer
from workbench.optim.transformations import (
    GradientTransformation,
    add_decayed_weights,
    apply_updates,
    chain,
    scale,
    scale_by_learning_rate,
    scale_by_schedule,
    trace,
)

__all__ = [
    "GradientTransformation",
    "Optimizer",
    "ZeroNansState",
    "adagrad",
    "adam",
    "adamw",
    "add_decayed_weights",
    "apply_if_finite",
    "apply_updates",
    "chain",
    "clip",
    "clip_by_global_norm",
    "constant_schedule",
    "cosine_decay_schedule",
    "exponential_decay",
    "gamma_beta_schedule",
    "keep_params_in",
    "keep_params_nonnegative",
    "linear_schedule",
    "projection_box",
    "projection_l2_ball",
    "projection_non_negative",
    "projection_simplex",
    "rmsprop",
    "scale",
    "scale_by_adam",
    "scale_by_learning_rate",
    "scale_by_rms",
    "scale_by_schedule",
    "sgd",
    "trace",
    "warmup_cosine_decay_schedule",
    "zero_nans",
]
