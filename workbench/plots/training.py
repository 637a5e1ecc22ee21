"""Figures of a model's runs, and of the rates that suit it."""

from itertools import cycle

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from workbench.arrays.arguments import check_choice
from workbench.plots.canvas import canvas
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE, RED, SERIES
from workbench.studies.training.model import FIGURES
from workbench.studies.training.rates import Bounds
from workbench.studies.training.runs import Run


def training_curves(run: Run, name: str = "loss", *, ax: Axes | None = None) -> Axes:
    """The loss or a metric by step, with its value on the test data."""
    history = run.history
    check_choice("name", name, [x for x in history if x not in FIGURES])
    ax, names = canvas(ax, "step", name), [x for x in (name, f"test_{name}") if x in history]
    for each, label, color in zip(names, ("training", "test"), cycle(SERIES), strict=False):
        values = _floored(history[each].where(abs(history[each]) < 1e24).dropna("step"))
        ax.plot(values.step, values, color=color, label=label)
    if name == "loss" and history.loss.min() > 0:
        ax.set_yscale("log")
    if len(names) > 1:
        ax.legend(frameon=False)
    return ax


def layer_map(run: Run, name: str = "gradient_norm", *, ax: Axes | None = None) -> Axes:
    """One of the figures by layer and step. On a log scale, an exact 0 is grey."""
    check_choice("name", name, FIGURES)
    values, ax = run.history[name].T, canvas(ax, "step", "", grid=False)
    is_share = name == "zero_gradients"
    values = values if is_share else values.where((values > 0) & (values < 1e100))
    norm = Normalize(0, 1) if is_share or not values.count() else LogNorm()
    image = ax.imshow(values, aspect="auto", interpolation="nearest", norm=norm)
    ax.set_facecolor("#d9dbde")
    if values.isnull().any():
        ax.set_xlabel("step (grey is 0, or not finite)")
    ticks = np.arange(0, len(values), -(-len(values) // 24))
    ax.set_yticks(ticks, values.layer.values[ticks], parse_math=False)
    ax.figure.colorbar(image, ax=ax, label=name.replace("_", " "))
    return ax


def sharpness_curve(run: Run, rate: float | None = None, *, ax: Axes | None = None) -> Axes:
    """The Hessian's top eigenvalue by step, beside 2/``rate``, where plain descent turns unstable."""
    if "sharpness" not in run.history:
        raise ValueError("This run has no sharpness. Train with sharpness_every=10, say.")
    ax, values = canvas(ax, "step", "sharpness"), run.history.sharpness.dropna("step")
    ax.plot(values.step, values, ".-", color=BLUE)
    if rate is not None:
        ax.axhline(2 / rate, color=RED, linestyle="--", label="2/η")
        ax.legend(frameon=False)
    return ax


def rate_curve(bounds: Bounds, *, ax: Axes | None = None) -> Axes:
    """The final loss against the rate, with the three bounds and 2/β. A cross is a run that diverged."""
    runs, ax = bounds.runs, canvas(ax, "learning rate", "final loss")
    ends = _floored(runs.final_loss.where(~runs.diverged))
    ax.plot(runs.rate, ends, "o-", color=BLUE, markersize=4)
    failed = runs.rate[runs.diverged]
    top = np.full(len(failed), 0.97)
    ax.plot(failed, top, "x", color=RED, transform=ax.get_xaxis_transform(), label="diverged")
    styles = {"lowest": ORANGE, "best": GREEN, "highest": RED, "theory": GREY}
    for name, color in styles.items():
        if np.isfinite(rate := getattr(bounds, name)):
            label = f"{'2/β' if name == 'theory' else name} {rate:.3g}"
            ax.axvline(rate, color=color, linestyle=":" if name == "theory" else "--", label=label)
    ax.set(xscale="log", yscale="log" if ends.min() > 0 else "linear")
    ax.legend(edgecolor="none", framealpha=0.9, loc="lower left")
    return ax


def _floored(values: xr.DataArray) -> xr.DataArray:
    """On a quadratic a loss falls to 1e-300, which would leave the rest of a log axis no room."""
    return values.where(~((values > 0) & (values < 1e-30)), 1e-30)
