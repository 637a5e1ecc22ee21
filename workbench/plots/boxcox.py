"""Figures of a Box-Cox fit."""

import numpy as np
from matplotlib.axes import Axes

from workbench.plots.canvas import canvas
from workbench.plots.palette import BLUE, GREEN
from workbench.studies.likelihood import BoxCoxFit


def box_cox_likelihood(fit: BoxCoxFit, *, ax: Axes | None = None) -> Axes:
    """The profile log-likelihood of a `fit_box_cox` result, around its peak and its interval."""
    ax = canvas(ax, "λ₁", "log-likelihood")
    low, high = np.where(np.isfinite(fit.interval), fit.interval, fit.lambda1 + np.array([-2, 2]))
    lambdas = np.linspace(2 * low - high, 2 * high - low, 121)
    ax.plot(lambdas, fit.log_likelihood(lambdas), color=BLUE)
    label = f"{100 * fit.confidence:g}% interval"
    ax.axvspan(low, high, color=GREEN, alpha=0.15, linewidth=0, label=label)
    ax.axvline(fit.lambda1, color=GREEN, label=f"best λ₁ = {fit.lambda1:.3g}")
    ax.legend(frameon=False)
    return ax
