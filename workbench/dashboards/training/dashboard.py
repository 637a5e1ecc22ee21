"""/training: train a network live, see each layer's gradient, and read what is wrong."""

import copy
import time
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from workbench.arrays.arguments import check_count
from workbench.dashboards.parts import text, uploads
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.fields import Column, Kept, Numbers, Source, Tabs
from workbench.dashboards.parts.memory import forget
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Choice, Slider, Toggle, Values, decades, is_same
from workbench.dashboards.parts.uploads import Unready, Upload
from workbench.dashboards.training import recipe, views
from workbench.dashboards.training.presets import PRESETS
from workbench.plots.palette import BLUE, ORANGE
from workbench.studies.playground import ACTIVATIONS, LOSSES, PLANAR
from workbench.studies.training.model import Model
from workbench.studies.training.runs import Run

MOST_STEPS, MOST_EARLIER = 2000, 3
STEPS = 0, 10, 20, 50, 100, 200, 300, 500, 1000, 1500, MOST_STEPS
RATES = decades(-6, 1, (1, 1.5, 2, 3, 5, 7))
OF_RUNS = {"run": views.of_run, "surface": views.of_surface, "sharpness": views.of_sharpness}


class Steps(Slider):
    """A visitor's run has a bound. That of a model in a notebook has none."""

    def checked(self, value: Any, v: Values) -> Any:
        is_own = isinstance(getattr(v, "data", None), Model)
        return check_count(self.name, value, at_least=0) if is_own else super().checked(value, v)


class Data(Source):
    def checked(self, value: Any, v: Values) -> Any:
        return super().checked(value._anew() if isinstance(value, Model) else value, v)


class Earlier(Kept):
    """The last few runs, each as its label, its steps and its losses. The browser may give them back."""

    def checked(self, value: Any, v: Values) -> Any:
        runs = [(str(x)[:99], [*map(int, k[:99])], [*map(float, y[:99])]) for x, k, y in value]
        return tuple(run for run in runs[-MOST_EARLIER:] if len(run[1]) == len(run[2]) > 1)


def _targets(v: Values) -> list[str]:
    return [*map(str, v.data.columns)] if isinstance(v.data, pd.DataFrame) else []


class Training(Dashboard):
    """Your own `Model` as it trains, or a network on ``data``: a built-in name, or a DataFrame.

    The settings are view, optimizer, rate, clip, steps and against; and for a network, target, depth,
    width, activation, scale, bias, normalize, loss and batch_size.
    """

    _route, _title = "training", "Training"
    _summary = (
        "Train a network live, and watch its boundary and each layer's gradient. Break it, read what "
        "is wrong, and find the rates that work."
    )
    _formula = (
        r"\frac{\partial L}{\partial h_k} = \frac{\partial L}{\partial h_n} \prod_{j > k} "
        r"\operatorname{diag}(\sigma'_j)\,W_j^\top, \qquad \text{descent is stable while } "
        r"\lambda_{\max}(\nabla^2 L) < \frac{2}{\eta}"
    )
    _sketch = f"""
        <g stroke-width="9" stroke-linecap="round" stroke-dasharray="0 13">
        <path d="M128 55C128 34 92 34 92 58C92 92 160 92 162 50C163 22 130 6 100 12" stroke="{BLUE}"/>
        <path d="M112 55C112 76 148 76 148 52C148 18 80 18 78 60C77 88 110 104 140 98" stroke="{ORANGE}"/>
        </g>"""
    presets: ClassVar = PRESETS

    view = Tabs(
        {
            "Run": "run",
            "Rates": "rates",
            "Surface": "surface",
            "Sharpness": "sharpness",
            "Check": "check",
        }
    )
    upload, earlier = Upload(), Earlier(())
    data = Data(
        {x: x for x in (*PLANAR, "digits")}, own=(Model, pd.DataFrame, Unready), label="Data"
    )
    target = Column(_targets, value="", label="Column to predict")
    rate = Slider(RATES, value=0.01, label="Learning rate η")
    steps = Steps(STEPS, value=300, label="Steps")
    against = Choice(["batch size", "momentum"], label="Map the rate against")
    optimizer = Choice(recipe.OPTIMIZERS, value="adam", label="Optimizer")
    clip = Choice({"none": None, "0.1": 0.1, "1": 1, "10": 10}, label="Clip norm")
    batch_size = Choice(
        {"all": None} | {str(x): x for x in (4, 16, 32, 64, 256)}, label="Batch size"
    )
    activation = Choice(list(ACTIVATIONS), label="Activation")
    depth = Slider(0, 10, value=3, label="Depth")
    width = Slider([2, 4, 8, 16, 24, 32], value=16, label="Width")
    scale = Slider([0.0, *decades(-2, 1, (1, 2, 3, 5))], value=1.0, label="Initial scale")
    bias = Slider(-3.0, 1.0, value=0.0, step=0.25, label="Initial bias")
    loss = Choice(LOSSES, label="Loss")
    normalize = Toggle(label="Layer norm")

    def __init__(self, model: Model | None = None, **settings: Any) -> None:
        self._paused: list[Any] = []
        self._pace = 0.0  # Seconds for a step, once Play has been pressed.
        super().__init__(**settings if model is None else {"data": model} | settings)
        if isinstance(self._values.data, Model) and "steps" not in settings:
            began = time.perf_counter()
            while (
                self._values.steps < 100 and time.perf_counter() - began < 2 and self._advance(100)
            ):
                pass
            self._begin()

    @classmethod
    def _implied(cls, name: str, v: Values) -> Mapping[str, Any]:
        if name == "upload":
            names = [*map(str, getattr(table := v.upload.table, "columns", ()))]
            return {"data": table} | ({"target": v.target} if v.target in names else {})
        if name != "data":
            return {}
        if isinstance(v.data, Model):
            return {"steps": 0, "rate": 0.001}
        forget(v.data)
        return {"target": _likeliest(v.data, v.target), "steps": min(v.steps, MOST_STEPS)}

    def _set(self, settings: Mapping[str, Any]) -> None:
        """A run that is on view stays as an earlier one, for as long as the losses can be compared."""
        with self._changing:
            before, outcome = self._values, getattr(self, "_outcome", None)
            super()._set(settings)
            changed = [
                name
                for name in ("data", "target", *recipe.OF_NETWORK, *recipe.OF_RUN)
                if not is_same(getattr(before, name), getattr(self._values, name))
            ]
            if not (changed and outcome and outcome.values):
                return
            if {"data", "target", "loss"} & {*changed}:
                super()._set({"earlier": ()})
            elif (
                outcome.values is before
                and not outcome.problem
                and hasattr(outcome.result, "curve")
            ):
                label = ", ".join(f"{name} {self._link(before)[name]}" for name in changed)
                super()._set({"earlier": (*before.earlier, (label, *outcome.result.curve))})

    def _unused(self, v: Values) -> set[str]:
        unused = set() if isinstance(v.data, pd.DataFrame) else {"target"}
        unused |= {*recipe.OF_NETWORK, "data", "presets"} if isinstance(v.data, Model) else set()
        unused |= {"against"} if v.view != "rates" else {"steps"}
        return unused | ({*recipe.OF_RUN, "steps"} if v.view == "check" else set())

    def _buttons(self) -> Mapping[str, str]:
        return {"data": uploads.button("upload", "Upload")}

    def _form(self, v: Values) -> str:
        is_upload = isinstance(v.data, Unready) or (v.upload and v.data is v.upload.table)
        form = uploads.form("upload", v.upload) if is_upload else ""
        if isinstance(v.data, pd.DataFrame):
            form = f"<details><summary>How the table was read</summary>{form}{text.preview(v.data)}</details>"
        if v.view not in OF_RUNS:
            return form
        (computed, _, result), is_bounded = self._outcome, not isinstance(v.data, Model)
        is_over = (is_bounded and v.steps >= MOST_STEPS) or (
            computed is v and getattr(result, "has_stopped", False)
        )
        buttons = [
            text.button(
                "Play", "advance", more=f'class="main" data-repeat{" disabled" if is_over else ""}'
            ),
            text.button("Reset", "reset", more="data-stop"),
            text.button("Forget earlier runs", "forget") if v.earlier else "",
        ]
        return f'{form}<div class="row controls-row unsaved">{"".join(buttons)}</div>'

    def _advance(self, most: float) -> bool:
        """Train for about a fifth of a second, and say whether the run can go on."""
        v, began = copy.copy(self._values), time.perf_counter()
        more = int(np.clip(0.2 / self._pace, 1, 10 + v.steps // 30)) if self._pace else 1
        before, v.steps = v.steps, int(min(v.steps + more, most))
        with self._computing:
            trainer = recipe.trained(v, self._paused)
        self._pace = (time.perf_counter() - began) / max(v.steps - before, 1)
        self._set({"steps": v.steps})
        return trainer.is_finite

    def _on_advance(self, _: str) -> None:
        self._advance(np.inf if isinstance(self._values.data, Model) else MOST_STEPS)

    def _on_reset(self, _: str) -> None:
        self._set({"steps": 0})

    def _on_forget(self, _: str) -> None:
        self._set({"earlier": ()})

    def _on_rate(self, place: str) -> None:
        self._set({"rate": float(f"{np.clip(Numbers.read(place)[0], RATES[0], RATES[-1]):.2g}")})

    def _on_power(self, place: str) -> None:
        self._on_rate(str(10 ** np.clip(Numbers.read(place)[0], -99, 99)))

    def _result_for(self, v: Values) -> Result:
        if self._is_served and not self._paused:
            return super()._result_for(v)
        return self._shown(v, self._paused)

    @classmethod
    def compute(cls, v: Values) -> Result:
        return cls._shown(v, [])

    @staticmethod
    def _shown(v: Values, paused: list[Any]) -> Result:
        model = recipe.model_of(v)
        if v.view in OF_RUNS:
            return OF_RUNS[v.view](v, model, Run(recipe.trained(v, paused)))
        return (views.of_rates if v.view == "rates" else views.of_check)(v, model)


def _likeliest(data: Any, target: str) -> str:
    """The column to predict: the present one if it is there, else the last with few values."""
    if not isinstance(data, pd.DataFrame):
        return target if isinstance(data, Unready) else ""
    few = [str(name) for name, column in data.items() if 2 <= column.nunique() <= 50]
    names = [*map(str, data.columns)]
    return target if target in names else (few or names or [""])[-1]
