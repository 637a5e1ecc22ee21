"""Each tab of /training: its plots, its sentence and its Python."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

import workbench as wb
from workbench.arrays.trees import tree_leaves
from workbench.dashboards.gradientcheck import Evidence, evidence_table
from workbench.dashboards.parts import text
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.relief import Path, relief
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Values
from workbench.dashboards.training import plots, recipe
from workbench.plots.geometry import under_path
from workbench.plots.palette import ORANGE
from workbench.studies.playground import Classifier
from workbench.studies.training.model import Model
from workbench.studies.training.rates import Bounds, rate_map
from workbench.studies.training.runs import Run

BATCH_SIZES, MOMENTA = (4, 16, 64, 256), (0, 0.5, 0.9, 0.97)
BESIDE = '<div class="beside">', "</div>"


@dataclass(frozen=True, kw_only=True, eq=False)
class Trained(Result):
    curve: tuple[list[int], list[float]]  # The loss by step, to keep as an earlier run.
    has_stopped: bool


def _trained(v: Values, run: Run, lines: str = "", **fields: Any) -> Result:
    every = f", sharpness_every={recipe.SHARPNESS_EVERY}" if "sharpness" in run.history else ""
    train = f"run = wb.train(model, optimizer({v.rate}), {v.steps}{every})\nprint(run)"
    steps, losses = plots.thinned(run.history.loss, 40).values()
    fields.setdefault("table", lambda: run.history.to_dataframe().reset_index())
    return Trained(
        curve=(steps.tolist(), [float(f"{x:.4g}") for x in losses]),
        has_stopped=not run._outcome.is_finite,
        code=recipe.code(v, f"{train}\n{lines}"),
        **fields,
    )


def of_run(v: Values, model: Model, run: Run) -> Result:
    history, metric = run.history, next(iter(model._metrics), "")
    leaves = tree_leaves(model._loss.start)
    weights = np.array([leaves[k].ndim > 1 for k in model._loss.order])
    kind = plots.SignedHistory if (history.loss <= 0).any() else plots.History
    drawn = [kind.of(history, metric, weights | ~weights.any(), v.earlier)]
    if isinstance(model, Classifier) and (
        model.examples.X.shape[1],
        len(model.examples.classes),
    ) == (2, 2):
        drawn.insert(0, plots.Boundary.of(model, run.params))
    first, *more = [f"{x.kind.capitalize()}. {x.text}" for x in run.findings] or [run._summary()]
    also = list(dict.fromkeys(x.kind for x in run.findings[1:]))
    rest = [text.paragraph(words, "error") for words in more[:20]]
    figures = "wb.plots.training_curves(run)\nwb.plots.layer_map(run)"
    return _trained(
        v,
        run,
        figures,
        body=[BESIDE[0], *drawn, BESIDE[1], *rest],
        notice=f"{first} Below the plots: {text.listed(also)}." if also else first,
        footnote="In the map, grey is a gradient of exactly 0, or one that is not finite. A layer "
        "that learns well moves by about a thousandth to a hundredth of its size at each step.",
    )


def of_surface(v: Values, model: Model, run: Run) -> Result:
    try:
        surface = run.surface()
    except ValueError as error:
        return _trained(v, run, notice=f"{error} Press Play.")
    path = Path("path", surface.path.values, under_path(surface), ORANGE, 6)
    return _trained(
        v,
        run,
        "surface = run.surface()\nwb.plots.descent_paths(surface)\nwb.plots.surface_relief(surface)",
        body=[
            BESIDE[0],
            plots.Plane.of(surface),
            relief(surface, plots.LABELS, [path], distance=1.3),
            BESIDE[1],
        ],
        table=lambda: surface.loss.to_dataframe().reset_index(),
        notice=(
            f"Of all the planes through the run's end, this one is closest to its path. The loss on it "
            f"goes from {float(surface.loss.min()):.3g} to {float(surface.loss.max()):.3g}. The path "
            "is a shadow: the run itself moves in all directions."
        ),
    )


def of_sharpness(v: Values, model: Model, run: Run) -> Result:
    label, edge = {
        "sgd": ("2/η", 2 / v.rate),
        "momentum": ("2(1 + m)/η", 2 * (1 + recipe.MOMENTUM) / v.rate),
    }.get(v.optimizer, ("", np.nan))
    values = run.history.sharpness.dropna("step").values
    late = np.median(values[-5:]) if len(values) else np.nan
    if not label:
        meaning = (
            f"{v.optimizer} rescales each direction, so no line of 2/η holds for it. Choose sgd."
        )
    elif run.diverged:
        meaning = f"Above {label} = {edge:.3g} a step overshoots, and the run has diverged."
    elif late < 0.85 * edge:
        meaning = f"That is below {label} = {edge:.3g}, so the steps do not overshoot."
    else:
        meaning = (
            f"It has reached {label} = {edge:.3g}, the edge of stability. Steps overshoot along the "
            "sharpest direction, so the loss zigzags, and that holds the sharpness there."
        )
    began = f"The sharpness went from {values[0]:.3g} to {values[-1]:.3g}." if len(values) else ""
    return _trained(
        v,
        run,
        f"wb.plots.sharpness_curve(run{f', {v.rate}' if v.optimizer == 'sgd' else ''})",
        body=[plots.Sharpness.of(run.history, label, edge)],
        notice=f"{began} {meaning}",
        footnote="See Cohen et al. (2021). With minibatches, the sharpness settles below the edge.",
    )


def of_rates(v: Values, model: Model) -> Result:
    bounds = _bounds(model, v.optimizer, v.clip)
    curve = plots.Rates.of(bounds, v.rate)
    by_size = v.against == "batch size" and model._feed.rows > BATCH_SIZES[0]

    def mapped() -> list[Any]:
        ends = _map(model, v.optimizer, v.clip, by_size)
        return [BESIDE[0], curve, plots.RateMap.of(ends), BESIDE[1]]

    place = "below" if v.rate < bounds.lowest else "above" if v.rate > bounds.highest else "within"
    return Result(
        body=[BESIDE[0], curve, text.paragraph("Measuring…", "quiet"), BESIDE[1]],
        later=mapped,
        table=lambda: bounds.runs[["final_loss", "diverged"]].to_dataframe().reset_index(),
        notice=f"{bounds} Yours, {v.rate:g}, is {place} that range.",
        footnote="Each point and each cell is a real run from the same start. The map of momentum is "
        "of sgd. Progress is a tenth of the best run's.",
        code=recipe.code(
            v,
            "bounds = wb.rate_bounds(model, optimizer)\nprint(bounds)\nwb.plots.rate_curve(bounds)",
        ),
    )


@remember
def _bounds(model: Model, name: str, clip: float | None) -> Bounds:
    return wb.rate_bounds(model, partial(recipe.optimizer, name, clip))


@remember
def _map(model: Model, name: str, clip: float | None, by_size: bool) -> xr.DataArray:
    bounds = _bounds(model, name if by_size else "sgd", clip)
    middle = next(x for x in (bounds.best, bounds.highest, 0.1) if np.isfinite(x))
    rates = 10 ** (np.round(2 * np.log10(middle)) / 2 + np.arange(-5, 3) / 2)
    if by_size:
        rows: Any = [size for size in BATCH_SIZES if size <= model._feed.rows]
        optimizer = partial(recipe.optimizer, name, clip)
        ends = [rate_map(model._in_batches_of(size), optimizer, rates) for size in rows]
    else:
        rows, heavy = list(MOMENTA), partial(recipe.optimizer, "momentum", clip)
        ends = [rate_map(model, partial(heavy, momentum=m), rates) for m in rows]
    return xr.DataArray(ends, {"batch size" if by_size else "momentum": rows, "rate": rates})


def of_check(v: Values, model: Model) -> Result:
    report = model.check_gradient()
    return Result(
        body=[
            Evidence.of(report),
            f'<h3>Layer by layer</h3><div class="wide">{report._table()}</div>',
        ],
        table=partial(evidence_table, report),
        notice=report.diagnosis,
        check=report,
        footnote="The check is at the start, on one batch, against differences in float64.",
        code=recipe.code(v, "check = model.check_gradient()\nprint(check)"),
    )
