"""/privacy: what private SGD costs, why it hides a row, whether that is true, and a model to keep."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from workbench.dashboards.parts import uploads
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.fields import (
    Kept,
    Numbers,
    Source,
    Tabs,
    worded,
)
from workbench.dashboards.parts.memory import forget
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Choice, Slider, Values, decades
from workbench.dashboards.parts.state import Preset
from workbench.dashboards.parts.uploads import File, Unready, Upload
from workbench.dashboards.privacy import attack, clouds, describing, raw, releasing, tradeoff
from workbench.dashboards.privacy.dataset import (
    class_counts,
    has_rare_class,
    obstacle,
)
from workbench.dashboards.privacy.shared import EPSILONS, LAMBDAS, METRICS, RATES
from workbench.data import Dataset
from workbench.plots.palette import BLUE, GREEN

# Each tab's module has `compute`, and `uses`, which names the settings that it reads.
TABS: dict[str, Any] = {
    "tradeoff": tradeoff,
    "neighbours": clouds,
    "audit": attack,
    "raw": raw,
    "table": describing,
    "release": releasing,
}
WANTED = {"health": 0.58, "cancer": 0.9, "wine": 0.85, "blobs": 0.85}


class Privacy(Dashboard):
    """Private training on ``data``: a built-in name, or a `wb.data.Dataset` of your own.

    ``view`` is "tradeoff", "neighbours", "audit", "raw", "table" or "release". The other settings are
    epsilon, reg_lambda, max_learning_rate, delta, loss, epochs, batch_size, threshold, metric,
    recall_of, wanted, shade, flaw, method and tuning.
    """

    _route, _title = "privacy", "Private SGD"
    _summary = (
        "See what each ε costs, and which λ and learning rate need the least noise. Or upload a "
        "table, and release a private model with its scores."
    )
    _formula = (
        r"\eta_t = \min\!\left(\eta_{\max}, \frac{1}{\lambda t}\right), \qquad "
        r"d_t \le \max(|1 - \eta_t\lambda|, |1 - \eta_t\beta|)\,d_{t-1}"
        r" + [\text{row in batch } t]\,\frac{2L\eta_t}{b}, \qquad \Delta = \max_{\text{row}} d_T"
    )

    _sketch = f"""
        <path d="M10 70C100 70 100 20 230 20C130 20 130 104 10 104Z" fill="{BLUE}" opacity=".2"/>
        <path d="M10 20H230" stroke="{GREEN}" stroke-dasharray="6 5"/>
        <path d="M10 88C115 88 110 20 230 20" stroke="{BLUE}" stroke-width="3"/>"""
    presets: ClassVar = {
        "Few rows drown in noise": Preset(
            "With 426 training rows, one of them can move the model over five times as far as one of "
            "the health data's 15,000 can, and the noise must hide that.",
            epsilon=0.2,
        ),
        "Steps past 2/β": Preset(
            "A step that is too long pushes two neighbouring runs apart, so Δ grows with every one.",
            data="health",
            wanted=0.58,
            reg_lambda=0.001,
            max_learning_rate=15.0,
        ),
        "A large ε gives the row away": Preset(
            "The noise is now smaller than the move that one row makes, so one look at the published "
            "weights tells which table was used. Lower ε until the clouds mix.",
            view="neighbours",
            epsilon=70.0,
        ),
        "Dividing Δ by the batch size": Preset(
            "The bolt-on paper and TensorFlow Privacy do this. With 50 times too little noise, the "
            "audit names the right table every time.",
            view="audit",
            flaw="divided",
        ),
        "Forgetting the intercept": Preset(
            "The intercept is learnt from the rows like any other weight. Left without noise, it names "
            "the right table every time, however small ε is.",
            view="audit",
            flaw="intercept",
            epsilon=0.01,
        ),
        "Reusing a seed": Preset(
            "Noise hides nothing from someone who can repeat it. With one seed the audit names the right "
            "table every time, however small ε is.",
            view="audit",
            flaw="seed",
            epsilon=0.01,
        ),
    }

    upload, rows, model = Upload(), Upload(), Upload()
    editing = Kept(describing.UNEDITED)
    releases, again, declared = Kept([]), Kept(""), Kept({})
    view = Tabs(
        {
            "Trade-off": "tradeoff",
            "Neighbours": "neighbours",
            "Audit": "audit",
            "One call": "raw",
            "Table and schema": "table",
            "Release": "release",
        }
    )
    data = Source(
        {"breast cancer": "cancer", "RAND health": "health", "wine": "wine", "two blobs": "blobs"},
        own=(Dataset, Unready),
        label="Data",
    )
    flaw = Choice(worded(attack.MECHANISMS), label="Mechanism")
    method = Choice(
        {
            "bolt-on SGD": "bolt_on",
            "noisy gradients": "noisy_gradient",
            "whitened descent": "whitened",
        },
        label="Method",
    )
    tuning = Choice(
        {"defaults (look at no row)": "defaults", "the sliders": "sliders"},
        label="Training settings",
    )
    metric = Choice(worded(METRICS), label="Score")
    recall_of = Choice(
        {"the rarer class": "rarer", "the commoner class": "commoner"}, label="Recall of"
    )
    epsilon = Slider(EPSILONS, value=1, label="Privacy budget ε")
    reg_lambda = Slider(LAMBDAS, value=0.01, label="Regularisation λ")
    max_learning_rate = Slider(RATES, value=0.2, label="Learning-rate bound")
    wanted = Slider(0.05, 1, value=WANTED["cancer"], step=0.01, label="Wanted score")
    shade = Choice(
        {"the private score": "private", "the clean score": "clean", "Δ": "sensitivity"},
        label="The map shows",
    )
    delta = Slider([0.0, *decades(-9, -3, (1,))], label="δ (Gaussian above 0)")
    loss = Choice({"logistic": "logistic", "Huber (smooth hinge)": "huber"}, label="Loss")
    epochs = Slider([1, 2, 3, 5, 10, 20], value=10, label="Epochs")
    batch_size = Slider([5, 10, 20, 50, 100, 200, 500, 1000], value=50, label="Batch size")
    threshold = Slider(0.05, 0.95, value=0.5, step=0.05, label="Threshold")

    @classmethod
    def _implied(cls, name: str, v: Values) -> Mapping[str, Any]:
        if name == "upload":
            return {
                "editing": v.editing | {"source": ""},
                "view": "table" if v.view == "table" else "raw",
            }
        if name == "editing":
            return {"data": describing.described(v.editing, v.upload)}
        if name != "data" or describing.is_described(v):
            return {}
        forget(v.data)
        return _suited(v.data)

    def _set(self, settings: Mapping[str, Any]) -> None:
        """An upload or an edit moves only those settings that the user has left alone."""
        with self._changing:
            super()._set(settings)
            if settings.keys() & {"upload", "editing"} and isinstance(self._values.data, Dataset):
                suited = _suited(self._values.data)
                if "upload" in settings:
                    # The estimator's λ, and about its rate, suit one-hot tables.
                    suited |= {"reg_lambda": 0.001, "max_learning_rate": 0.1}
                left = {name: x for name, x in suited.items() if name not in self._chosen}
                self._values = self._changed(self._values, left)

    def _screen(self) -> dict[str, str]:
        return super()._screen() | ({"formula": raw.FORMULA} if self.view == "raw" else {})

    def _unused(self, v: Values) -> set[str]:
        return set(self._names()) - {"view"} - TABS[v.view].uses(v)

    def _buttons(self) -> Mapping[str, str]:
        return {"data": uploads.button("upload", "Upload a table")}

    def _form(self, v: Values) -> str:
        return TABS[v.view].form(v) if v.view in ("table", "raw") else ""

    def _take(self, name: str, file: File) -> None:
        if name == "schema":
            return self._set({"editing": describing.edited(self._values, "file", file)})
        super()._take(name, file)

    def _on_edit(self, value: str, how: str) -> None:
        self._set({"editing": describing.edited(self._values, how, value)})

    def _on_declare(self, typed: str, name: str) -> None:
        if name in raw.BOXES:
            self._set({"declared": raw.declared(self._values, name, typed)})

    def _on_again(self, is_ticked: str, order: str) -> None:
        self._set({"again": order if is_ticked == "true" else ""})

    def _on_release(self, order: str) -> None:
        if made := releasing.release(v := self._values, order, (releasing, raw)):
            self._set({"releases": [*v.releases, made], "again": "", "model": None})

    def _on_cell(self, place: str) -> None:
        if (point := Numbers.read(place)).min() > 0:
            stops = {"max_learning_rate": RATES, "reg_lambda": LAMBDAS}
            pairs = zip(stops.items(), point, strict=True)
            self._set({name: xs[abs(np.log(xs / at)).argmin()] for (name, xs), at in pairs})

    @classmethod
    def compute(cls, v: Values) -> Result:
        tab = TABS[v.view]
        if tab is raw or "data" not in tab.uses(v) or not (reason := obstacle(v.data)):
            return tab.compute(v)
        # The table's own tab gives the reason beside the controls that mend it.
        more = "" if tab is describing else f" {reason} See Table and schema."
        result = Result(notice=f"There is nothing to train on yet.{more}", is_handout=False)
        if tab is describing and not isinstance(v.data, Unready):
            return replace(result, files=describing.files(v.data))
        return releasing.with_models(result, v) if tab is releasing else result


def _suited(data: Any) -> dict[str, Any]:
    metric = "auc" if has_rare_class(class_counts(data)) else "accuracy"
    return {"metric": metric, "wanted": WANTED[data] if isinstance(data, str) else 0.8}
