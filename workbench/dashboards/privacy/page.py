"""/privacy: what private SGD costs, why it hides a row, whether that is true, and a model to keep."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import panel as pn
import param

from workbench.dashboards.parts.dashboard import Dashboard, Preset, Result, Values
from workbench.dashboards.parts.layout import Shelf
from workbench.dashboards.parts.memory import forget
from workbench.dashboards.parts.settings import Choice, Slider, Tabs, decades, evenly
from workbench.dashboards.parts.uploads import TableUpload
from workbench.dashboards.privacy import attack, clouds, describing, releasing, tradeoff
from workbench.dashboards.privacy.curves import Curves
from workbench.dashboards.privacy.dataset import (
    Data,
    DataChoice,
    Unready,
    class_counts,
    has_rare_class,
    obstacle,
)
from workbench.dashboards.privacy.shared import EPSILONS, LAMBDAS, METRICS, RATES, PrivacyResult
from workbench.data import Dataset

# Each tab's module has `compute`, `uses`, which names the settings that it reads, and with plots, `table`.
TABS: dict[str, Any] = {
    "tradeoff": tradeoff,
    "neighbours": clouds,
    "audit": attack,
    "table": describing,
    "release": releasing,
}
WANTED = {"health": 0.58, "cancer": 0.9, "wine": 0.85, "blobs": 0.85}


class Privacy(Dashboard):
    """Bolt-on private SGD on ``data``: a built-in name, or a `wb.data.Dataset` of your own.

    ``view`` is "tradeoff", "neighbours", "audit", "table" or "release". The other settings are epsilon,
    reg_lambda, max_learning_rate, delta, loss, epochs, batch_size, threshold, metric, recall_of,
    wanted, shade, flaw, method and tuning.
    """

    _route, _title = "privacy", "Private SGD"
    _summary = (
        "Train on the RAND health data, add noise once, and see what each ε costs. Find the λ and "
        "learning rate that need the least noise."
    )
    _formula = (
        r"\eta_t = \min\!\left(\eta_{\max}, \frac{1}{\lambda t}\right), \qquad "
        r"d_t \le \max(|1 - \eta_t\lambda|, |1 - \eta_t\beta|)\,d_{t-1}"
        r" + [\text{row in batch } t]\,\frac{2L\eta_t}{b}, \qquad \Delta = \max_{\text{row}} d_T"
    )

    _presets: ClassVar = {
        "Few rows drown in noise": Preset(
            "With 426 training rows, one of them can move the model over five times as far as one of "
            "the health data's 15,000 can, and the noise must hide that.",
            data="cancer",
            epsilon=0.2,
            wanted=0.9,
        ),
        "Steps past 2/β": Preset(
            "A step that is too long pushes two neighbouring runs apart, so Δ grows with every one.",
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

    view = Tabs(
        "View",
        {
            "tradeoff": "Trade-off",
            "neighbours": "Neighbours",
            "audit": "Audit",
            "table": "Table and schema",
            "release": "Release",
        },
    )
    data: Any = DataChoice(
        "Data",
        {"health": "RAND health", "cancer": "breast cancer", "wine": "wine", "blobs": "two blobs"},
        own=Dataset,
    )
    flaw = Choice("Mechanism", attack.MECHANISMS)
    method = Choice("Method", {"bolt_on": "bolt-on SGD", "noisy_gradient": "noisy gradients"})
    tuning = Choice(
        "Training settings", {"defaults": "defaults (look at no row)", "sliders": "the sliders"}
    )
    metric: Any = Choice("Score", METRICS)
    recall_of = Choice("Recall of", {"rarer": "the rarer class", "commoner": "the commoner class"})
    epsilon = Slider(1.0, "Privacy budget ε", EPSILONS)
    reg_lambda = Slider(0.01, "Regularisation λ", LAMBDAS)
    max_learning_rate = Slider(0.2, "Learning-rate bound", RATES)
    wanted: Any = Slider(WANTED["health"], "Wanted score", evenly(0.05, 1, 0.01))
    shade = Choice(
        "The map shows",
        {"private": "the private score", "clean": "the clean score", "sensitivity": "Δ"},
    )
    delta = Slider(0.0, "δ (Gaussian above 0)", (0.0, *decades(-9, -3, (1,))))
    loss = Choice("Loss", {"logistic": "logistic", "huber": "Huber (smooth hinge)"})
    epochs = Slider(10, "Epochs", (1, 2, 3, 5, 10, 20))
    batch_size = Slider(50, "Batch size", (5, 10, 20, 50, 100, 200, 500, 1000))
    threshold = Slider(0.5, "Threshold", evenly(0.05, 0.95, 0.05))

    @param.depends("data", watch=True)
    def _suit_the_data(self) -> None:
        if isinstance(self.data, Unready):
            return
        forget(self.data)
        self.metric = "auc" if has_rare_class(class_counts(self.data)) else "accuracy"
        self.wanted = WANTED[self.data] if isinstance(self.data, str) else 0.8

    def _unused(self) -> set[str]:
        return set(self._names()) - {"view"} - TABS[self.view].uses(self._values())

    @classmethod
    def _compute(cls, values: Values) -> PrivacyResult:
        tab = TABS[values.view]
        if "data" not in tab.uses(values) or not (reason := obstacle(values.data)):
            return tab.compute(values)
        # The table's own tab gives the reason beside the controls that mend it.
        more = "" if tab is describing else f" {reason} See Table and schema."
        return PrivacyResult(
            values=values,
            shown=None,
            notice=f"There is nothing to train on yet.{more}",
            check=None,
            ran="",
            footnote="",
            code="# There is nothing to run yet.",
            downloads=(),
        )

    def _verdict_line(self, result: Result) -> str:
        # A blank keeps its height, or an edit would move the button on which the user is clicking.
        return "&nbsp;" if result.check is None else super()._verdict_line(result)

    def _show(self, result: Any, problems: list[str]) -> None:
        if result is not None and result.values.view == "release":
            result = replace(result, code=self._tab("release").trial.code(result.code))
        super()._show(result, problems)

    def _table(self, result: PrivacyResult) -> pd.DataFrame:
        return TABS[result.values.view].table(result)

    def _build(self) -> pn.viewable.Viewable:
        self._upload = TableUpload("Upload a table", self._take, self._show_busy)
        self._add_control(self._upload.button, after="data")
        self._tabs: dict[str, Any] = {}
        self._open = Shelf()
        return self._open

    def _tab(self, view: str) -> Any:
        """A tab is built for the first visit to it."""
        if view not in self._tabs:
            self._tabs[view] = {
                "tradeoff": lambda: Curves(self._pick_cell),
                "neighbours": clouds.Clouds,
                "audit": attack.Attack,
                "table": lambda: describing.Editor(self._upload.form, self._use, self._show_busy),
                "release": lambda: releasing.Desk(self._values, self._refresh, self._show_busy),
            }[view]()
        return self._tabs[view]

    def _show_settings(self) -> None:
        super()._show_settings()
        self._open.bring_forward(self._tab(self.view).view)
        if "table" in self._tabs:
            self._tabs["table"].show(self.data)

    def _draw(self, result: PrivacyResult) -> None:
        self._tab(result.values.view).draw(result)

    def _take(self, frame: pd.DataFrame | None) -> None:
        # The estimator's λ, and about the rate that it would pick, suit one-hot tables better.
        self._choose_all({"view": "table", "reg_lambda": 0.001, "max_learning_rate": 0.1})
        self._tab("table").take(frame)

    def _use(self, data: Data) -> None:
        self._choose_all({"data": data})

    def _pick_cell(self, rate: float, reg_lambda: float) -> None:
        if rate > 0 and reg_lambda > 0:
            self.param.update(
                max_learning_rate=min(RATES, key=lambda stop: abs(np.log(stop / rate))),
                reg_lambda=min(LAMBDAS, key=lambda stop: abs(np.log(stop / reg_lambda))),
            )
