"""What the page says about a race, and the Python that repeats it."""

import re
from functools import cache

import numpy as np
import xarray as xr

from workbench import optim
from workbench.dashboards.descent.racing import Run
from workbench.dashboards.parts.settings import Values
from workbench.data.built_in import load
from workbench.studies.formulas import Formula
from workbench.studies.landscapes import Landscape, steepest_bend
from workbench.studies.races import ADAPTIVE_RATE, LIMITS, Ending, Rules

NETWORK = """
network = wb.problems.digits_network()
training = wb.descend(network.loss, network.start, wb.optim.adam(0.03), 100)
trained = network.params_at(training)
along = wb.loss_slice(network.loss, trained, along=training)
across = wb.loss_slice(network.loss, trained)"""
ENDINGS: dict[Ending, str] = {
    "broken": "is NaN from step {step}",
    "falling": "runs away downhill, to a loss of {lowest:.2g}",
    "diverging": "diverges",
    "higher": "ends higher than it began, at {where}",
    "moving": "is still moving, at {where}",
    "stalled": "stalls at {where}",
    "settled": "settles at {where}",
}


def notice(v: Values, land: Landscape, runs: list[Run]) -> str:
    told = [run for run in runs if not run.faint or run.racer == runs[0].racer]
    sentences = [_opening(v, land, runs), *(_ending(run, land) for run in told)]
    if land.bowl and any(_defies_theory(run, v) for run in told):
        times = steepest_bend(land.problem.loss, runs[0].points[0]) / land.bowl.beta
        if times > 1.1:
            sentences.append(f"The start bends {times:,.1f} times as sharply as the minimum.")
    return " ".join(sentences)


def _opening(v: Values, land: Landscape, runs: list[Run]) -> str:
    scaled = any(run.racer in LIMITS for run in runs)
    rate = v.relative_rate / land.sharpness if scaled else v.relative_rate * ADAPTIVE_RATE
    if land.minimum is None and v.constraint != "none":
        return f"No free minimum was found, so there is no β. The rate is {rate:.3g}."
    if not land.bowl:
        return f"{_no_bowl(land)}, so there is no β. The rate is {rate:.3g}."
    if not scaled:
        return f"The rate is {rate:.3g}."
    side = "at" if v.relative_rate == 2 else "above" if v.relative_rate > 2 else "below"
    return f"The rate {rate:.3g} is {side} 2/β = {2 / land.bowl.beta:.3g}."


def _no_bowl(land: Landscape) -> str:
    if land.minimum is None:
        return "No minimum was found"
    growth, there = land.growth(land.minimum), f"At {_place(land.minimum, land)} the loss"
    if growth < 1.9:
        return f"{there} has a kink"
    return f"{there} is flatter than a bowl" if growth > 2.1 else f"{there} has no one curvature"


def _ending(run: Run, land: Landscape) -> str:
    name = "RMSProp" if run.racer == "rmsprop" else run.racer.capitalize()
    ending = ENDINGS[run.ending].format(
        step=np.isnan(run.losses).argmax(),
        lowest=run.losses[np.isfinite(run.losses)].min(),
        where=_place(run.points[-1], land),
    )
    return f"{name}, left free, {ending}." if run.faint else f"{name} {ending}."


def _defies_theory(run: Run, v: Values) -> bool:
    """Whether it diverges at a rate that the bowl can take."""
    limit = LIMITS[run.racer][1](v.momentum) if run.racer in LIMITS else 0
    return run.ending == "diverging" and v.relative_rate < limit


def _place(point: np.ndarray, land: Landscape) -> str:
    """With about three digits across the view."""
    digits = max(0, 2 - int(np.floor(np.log10(land.width))))
    x, y = (f"{x:.3g}" if not abs(x) < 1e9 else f"{x:z.{digits}f}" for x in point)
    return f"({x},\N{NO-BREAK SPACE}{y})"


def stability(land: Landscape, measured: xr.Dataset | None) -> str:
    if measured is None:
        return (
            f"{_no_bowl(land)}, so there is no bowl to map. “Where each rate ends” has real runs."
        )
    agreeing = float((measured.diverged == (measured.rate > measured.limit)).mean())
    theory = f"Of {measured.diverged.size:,} runs from beside the minimum, {agreeing:.1%} do as theory says."
    best = measured.contraction.where(~measured.diverged, 1).min("rate").values
    if best.min() > 0.9995:
        return f"{theory} None gets much nearer to it, since one direction is all but level."
    momentum, top = measured.momentum.values, len(best) - 1
    others = [f"{best[k]:.3g} with m = {momentum[k]:g}" for k in (0, top) if k != best.argmin()]
    return (
        f"{theory} The fastest has m = {momentum[best.argmin()]:g} and keeps {best.min():.3g} of its "
        f"distance at each step, against at best {' and '.join(others)}."
    )


def network(training: xr.Dataset, accuracy: float, along: xr.Dataset, across: xr.Dataset) -> str:
    lower = float((across.loss < training.loss[-1] * (1 - 1e-9)).mean())
    held = float((along.path**2).sum() / ((training.params - training.params[-1]) ** 2).sum())
    return (
        f"Adam trains {training.sizes['parameter']:,} weights to {accuracy:.0%} on unseen digits. "
        f"One plane holds {held:.0%} of its path, on which the loss falls from "
        f"{training.loss.values[0]:.2g} to {training.loss.values[-1]:.2g}. Of a random plane through "
        f"its end, {lower:.0%} lies lower."
    )


def footnote(v: Values, land: Landscape) -> str:
    if v.view == "network":
        return f"Data: {_credit('digits')}"
    mapped = v.view == "stability" and land.bowl is not None
    flat = not mapped and v.view != "3d"
    sentences = []
    if land.minimum is not None:
        floor = land.problem.loss(land.minimum)
        lowest = np.nanmin(land.surface.loss.values) >= floor - 1e-9 * (1 + abs(floor))
        kind = "a minimum, and no point in view is lower" if lowest else "only a local minimum"
        sentences.append(f"{'The star' if flat else _place(land.minimum, land)} is {kind}.")
    if land.bowl:
        beta, gamma = land.bowl.beta, land.bowl.gamma
        gamma = gamma if gamma > 1e-14 * beta else 0
        sentences.append(f"There the curvature runs from γ = {gamma:.4g} to β = {beta:.4g}.")
    if flat:
        sentences.append(
            "Arrows point downhill. Curves are cut off at their plot's top and bottom."
        )
    if not mapped and v.constraint != "none":
        sentences.append("Faint paths ignore the constraint.")
    if not mapped and not set(v.racers.split(",")) <= set(LIMITS):
        sentences.append(f"Adam's and RMSProp's rate is {ADAPTIVE_RATE} times the slider.")
    if v.problem in ("least_squares", "logistic_regression"):
        sentences.append(f"Data: {_credit('cancer')}")
    return " ".join(sentences)


@cache
def _credit(name: str) -> str:
    return load(name).credit


def code(
    v: Values, source: object, land: Landscape, start: tuple, rules: Rules, racers: list[str]
) -> str:
    if isinstance(source, Formula):
        define = f"def f(x, y):\n    return {source.code} + 0 * x\n\ndef loss(w):\n    return f(w[0], w[1])"
    elif isinstance(source, str):
        define = f"problem = wb.problems.{source}()\nloss = problem.loss"
    else:
        define = "# problem is yours\nloss = problem.loss"
    if land.minimum is not None:
        define += f"\n\nminimum = {tuple(land.minimum.tolist())}"
    entries = "".join(f"    {name!r}: {rules.optimizer(name, v.constraint)},\n" for name in racers)
    used = ", ".join(name for name in optim.__all__ if re.search(rf"\b{name}\b(?!')", entries))
    measure = "\nmeasured = wb.stability_map(loss, minimum)" if land.bowl else ""
    extra = {"stability": measure, "network": NETWORK}
    tools = "from functools import partial\n" if "partial" in entries else ""
    why = "β, from wb.curvature(loss, minimum)." if land.bowl else "It suits the start."
    x, y = (tuple(map(float, ends)) for ends in (land.problem.x, land.problem.y))
    checked = "network.loss, network.start" if v.view == "network" else "loss, np.array(start)"
    blocks = [
        f"{tools}import numpy as np\nimport workbench as wb\nfrom workbench.optim import {used}",
        define,
        rules.setup(),
        f"""sharpness = {land.sharpness!r}  # {why}
start, rate, momentum = {start}, {v.relative_rate}, {v.momentum}
racers = {{
{entries}}}
paths = {{name: wb.descend(loss, start, racer, {v.steps}) for name, racer in racers.items()}}
surface = wb.loss_surface(loss, {x}, {y}){extra.get(v.view, "")}
check = wb.check_gradient({checked})
print({{name: path.params.values[-1] for name, path in paths.items()}}, check)""",
    ]
    return "\n\n".join(filter(None, blocks))
