"""Figures of a privacy trade-off. Each says that it shows a simulation."""

import xarray as xr
from matplotlib.axes import Axes

from workbench.arrays.arguments import check_choice
from workbench.plots.canvas import canvas
from workbench.plots.geometry import log_edges
from workbench.plots.palette import BLUE, GREEN, GREY, RED


def privacy_curve(study: xr.Dataset, *, metric: str = "accuracy", ax: Axes | None = None) -> Axes:
    """A `privacy_tradeoff` metric against ε, with the spread over draws, for one λ and one rate."""
    study = _only(study, metric, ("epsilon",)).sortby("epsilon")
    ax = canvas(ax, "ε (smaller is more private)", _score_name(study, metric))
    low, high = study[metric].quantile([0.1, 0.9], "draw", skipna=False)
    ax.fill_between(
        study.epsilon, low, high, color=BLUE, alpha=0.2, linewidth=0, label="80% of draws"
    )
    ax.plot(study.epsilon, study[metric].mean("draw"), color=BLUE, label="private, mean")
    ax.axhline(float(study[f"clean_{metric}"]), color=GREEN, linestyle="--", label="no noise")
    ax.axhline(
        float(study[f"baseline_{metric}"]), color=GREY, linestyle=":", label="majority class"
    )
    ax.set(xscale="log", title="The price of privacy (simulation)")
    ax.legend(frameon=False)
    return ax


def privacy_map(study: xr.Dataset, *, metric: str = "accuracy", ax: Axes | None = None) -> Axes:
    """A `privacy_tradeoff` metric over λ and the learning-rate bound, for one ε, with 2/β marked."""
    study = _only(study, metric, ("reg_lambda", "max_learning_rate"))
    study = study.sortby(["reg_lambda", "max_learning_rate"])
    if study.reg_lambda.min() <= 0:
        raise ValueError("The map's λ axis is logarithmic. Leave λ = 0 out, with study.sel(...).")
    ax = canvas(ax, "learning-rate bound", "λ", grid=False)
    ax.set(
        xscale="log",
        yscale="log",
        title=f"At ε = {float(study.epsilon):g} (simulation; grey: Δ overflows)",
    )
    edges = [log_edges(study[name].values) for name in ("max_learning_rate", "reg_lambda")]
    mesh = ax.pcolormesh(edges[0], edges[1], study[metric].mean("draw").values)
    ax.set_facecolor(f"{GREY}66")  # It shows where Δ overflows, and the score is NaN.
    ax.figure.colorbar(mesh, ax=ax, label=f"private {_score_name(study, metric)}")
    ax.plot(2 / study.beta, study.reg_lambda, color=RED, label="2/β")
    ax.set_xlim(edges[0][0], edges[0][-1])
    ax.legend(loc="lower left")
    return ax


def _score_name(study: xr.Dataset, metric: str) -> str:
    return study[metric].attrs.get("long_name", metric.replace("_", " "))


def _only(study: xr.Dataset, metric: str, varying: tuple[str, ...]) -> xr.Dataset:
    """The study without the settings that a figure has no axis for. Each must have one value."""
    check_choice("metric", metric, [name for name in study if f"clean_{name}" in study])
    for name in ("epsilon", "reg_lambda", "max_learning_rate"):
        count = study.sizes.get(name, 1)
        if name in varying and count < 2:
            raise ValueError(f"This figure needs a study with several values of {name}.")
        if name not in varying and count > 1:
            raise ValueError(
                f"The study has {count} values of {name}. Pick one: study.sel({name}=...)."
            )
    return study.squeeze([name for name in study.dims if name != "draw" and name not in varying])
