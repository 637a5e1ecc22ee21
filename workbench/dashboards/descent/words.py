"""What the page says about a race, and the Python that repeats it."""

import re

import numpy as np

from workbench import optim
from workbench.dashboards.descent.racing import Run
from workbench.dashboards.parts.dashboard import Values
from workbench.studies.formulas import Formula
from workbench.studies.races import Landscape, Rules

NETWORK = """
network = wb.problems.digits_network()
training = wb.descend(network.loss, network.start, wb.optim.adam(0.03), 100)
trained = network.params_at(training)
along = wb.loss_slice(network.loss, trained, along=training)
across = wb.loss_slice(network.loss, trained)"""


def notice(v: Values, land: Landscape, runs: list[Run], diverged: list[bool]) -> str:
    side = "at" if v.relative_rate == 2 else "above" if v.relative_rate > 2 else "below"
    endings = [
        f"{_name(run.racer)}{', left free,' * run.faint} {_ending(run, lost, land, v)}."
        for run, lost in zip(runs, diverged, strict=True)
        if not run.faint or run.racer == runs[0].racer
    ]
    opening = f"The rate {v.relative_rate / land.beta:.3g} is {side} 2/β = {2 / land.beta:.3g}."
    return " ".join([opening, *endings])


def _ending(run: Run, diverged: bool, land: Landscape, v: Values) -> str:
    broken = np.isnan(run.losses)
    if broken.any() and not np.nanmax(np.abs(run.points)) > 1e3:
        return f"is NaN from step {broken.argmax()}"
    if diverged:
        return "diverges"
    where = "({:.2f},\N{NO-BREAK SPACE}{:.2f})".format(*run.points[-1].round(2) + 0.0)
    if np.abs(run.points[-1] - run.points[-2]).max() > 1e-4:
        return f"is still moving, at {where}"
    stuck = v.nans != "none" and run.points[-1, 0] == run.points[min(6, v.steps), 0]
    return f"{'stalls' if stuck and run.losses[-1] > land.floor else 'settles'} at {where}"


def code(
    v: Values, source: object, land: Landscape, start: tuple, rules: Rules, racers: list[str]
) -> str:
    if isinstance(source, Formula):
        load = f"def f(x, y):\n    return {source.code} + 0 * x\n\ndef loss(w):\n    return f(w[0], w[1])\n"
        load += f"\nminimum = {tuple(map(float, land.problem.minimum))}"
    else:
        load = (
            f"problem = wb.problems.{source}()" if isinstance(source, str) else "# problem is yours"
        )
        load += "\nloss, minimum = problem.loss, problem.minimum"
    entries = "".join(f"    {name!r}: {rules.optimizer(name, v.constraint)},\n" for name in racers)
    used = ", ".join(name for name in optim.__all__ if re.search(rf"\b{name}\b(?!')", entries))
    extra = {"stability": "\nmeasured = wb.stability_map(loss, minimum)", "network": NETWORK}
    checked = "network.loss, network.start" if v.view == "network" else "loss, np.array(start)"
    blocks = [
        "from functools import partial\n" * ("partial" in entries)
        + f"import numpy as np\nimport workbench as wb\nfrom workbench.optim import {used}",
        load,
        rules.setup(),
        f"""beta = {land.beta!r}  # From wb.curvature(loss, minimum).
start, rate, momentum = {start}, {v.relative_rate}, {v.momentum}
racers = {{
{entries}}}
paths = {{name: wb.descend(loss, start, racer, {v.steps}) for name, racer in racers.items()}}
surface = wb.loss_surface(loss, {land.problem.x}, {land.problem.y}){extra.get(v.view, "")}
check = wb.check_gradient({checked})
print({{name: path.params.values[-1] for name, path in paths.items()}}, check)""",
    ]
    return "\n\n".join(filter(None, blocks))


def _name(racer: str) -> str:
    return "RMSProp" if racer == "rmsprop" else racer.capitalize()
