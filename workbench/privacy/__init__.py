"""Bolt-on private SGD (Wu et al., SIGMOD 2017): train a convex model as usual, then add noise once.

The noise is scaled to the sensitivity Δ: the most that the weights can move when one row is replaced.
"""

from workbench.privacy.losses import HuberLoss, LogisticLoss, SoftmaxLoss, StrongConvexLoss
from workbench.privacy.noise import gaussian_sigma, sample_noise
from workbench.privacy.plan import sensitivity, step_sizes

__all__ = [
    "HuberLoss",
    "LogisticLoss",
    "SoftmaxLoss",
    "StrongConvexLoss",
    "gaussian_sigma",
    "sample_noise",
    "sensitivity",
    "step_sizes",
]
