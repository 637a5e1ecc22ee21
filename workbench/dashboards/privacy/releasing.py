"""The release's tab: train a model to publish, and keep count of the ε spent.

The button trains on the `Order` that the tab has put in words, and on nothing else, once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import panel as pn
import panel_material_ui as mui

import workbench as wb
from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import Background, explain
from workbench.dashboards.parts.dashboard import Values
from workbench.dashboards.parts.downloads import download
from workbench.dashboards.parts.layout import Shelf
from workbench.dashboards.parts.settings import BUTTON
from workbench.dashboards.privacy import shared
from workbench.dashboards.privacy.dataset import (
    census,
    classes_of,
    counted,
    dataset_of,
    misfits,
    name_of,
)
from workbench.dashboards.privacy.predicting import Trial, check_size, describe
from workbench.dashboards.privacy.shared import PrivacyResult
from workbench.privacy.models import Model, model_text

DRAFT = (
    "The schema is a draft, so the model would not be private. Declare it under Table and schema."
)


@dataclass(frozen=True)
class Order:
    """All that decides a release, but for its noise."""

    data: Any
    request: dict[str, Any]


def uses(v: Values) -> set[str]:
    return {"data", "method", "tuning", "epsilon", "delta", *_options(v)}


def _options(v: Values) -> dict[str, Any]:
    if v.tuning == "defaults":
        return {}
    if v.method == "bolt_on":
        chosen, has_threshold = shared.training(v), shared.has_threshold(v)
    else:
        chosen, has_threshold = {"reg_lambda": v.reg_lambda}, len(classes_of(v.data)) == 2
    return chosen | ({"threshold": v.threshold} if has_threshold else {})


def _order(v: Values) -> Order:
    request = {"epsilon": v.epsilon, "delta": v.delta, "method": v.method, **_options(v)}
    return Order(v.data, request)


def compute(v: Values) -> PrivacyResult:
    data = dataset_of(v.data)
    schema = data.schema
    notice = [
        f"A release is no simulation. It trains anew on all {len(data.frame):,} rows, with fresh noise."
    ]
    if not schema.draft:
        notice.append(f"It spends its ε. {shared.in_plain_words(v.epsilon, v.delta)}")
    if _options(v):
        notice.append(
            "Settings that were chosen by looking at these rows are outside the guarantee."
        )
    columns = [*schema.numbers, *schema.categories]
    about = [
        text.paragraph(f"It predicts “{schema.target}” from {census(v.data)}.", "plain"),
        text.paragraph(
            f"The file will describe {counted(len(columns), 'column')}: {', '.join(columns)}.",
            "plain",
        ),
        text.paragraph(" ".join(misfits(v.data)), "lesson"),
        text.errors([DRAFT] if schema.draft else []),
    ]
    check, check_code = shared.check_on(v.data, _options(v).get("loss", "logistic"), v.reg_lambda)
    return PrivacyResult(
        values=v,
        shown="".join(about),
        downloads=(),
        notice=" ".join(notice),
        check=check,
        ran="",
        footnote=f"A model file holds the noisy weights, the schema and the settings.{shared.credit(v.data)}",
        code=f"""{shared.IMPORTS}

{shared.loading(v.data)}
# Each run of the next line is one more release, and spends its ε.
model = wb.privacy.release(frame, schema, {shared.keywords(_order(v).request)})
predictions = model.predict(frame)  # Keep it with model.save(path), for wb.privacy.load_model(path).
{check_code}
print(model, check)""",
    )


class Desk:
    """``on_trial`` is called when the model or the rows to predict change."""

    def __init__(
        self,
        values: Callable[[], Values],
        on_trial: Callable[[], None],
        on_busy: Callable[[bool], None],
    ) -> None:
        self._values, self._background = values, Background(on_busy)
        self._models: list[Model] = []
        self._offered: Order | None = None
        self._taken: Order | None = None
        self._about, self._problem = text.pane(css_classes=["order"]), text.pane(margin=0)
        self._total = text.pane(css_classes=["ledger"])
        self._files, self.trial = Shelf(), Trial(on_trial, on_busy)
        self._button = mui.Button(
            label="Release a model", on_click=self._release, **BUTTON | {"variant": "contained"}
        )
        # It is not the button itself, where the second half of a double click would land.
        self._again = mui.Checkbox(
            label="Spend this ε again", size="small", margin=0, align="center"
        )
        self._again.param.watch(lambda event: self._show_button(), "value")
        self.view = pn.Column(
            self._about,
            pn.Row(self._button, self._again),
            self._problem,
            self._files,
            self._total,
            self.trial.view,
            sizing_mode="stretch_width",
        )
        self._show_button()
        self._show_total()

    def draw(self, result: PrivacyResult) -> None:
        self._offered = None if result.shown is None else _order(result.values)
        self._about.object, self._problem.object = result.shown or "", ""
        self._show_button()

    def _is_open(self) -> bool:
        return self._offered is not None and (self._offered != self._taken or self._again.value)

    def _show_button(self) -> None:
        self._button.disabled = not self._is_open()
        self._again.visible = self._offered is not None and self._offered == self._taken

    def _release(self, _: Any) -> None:
        if not self._is_open():
            return
        if (order := _order(self._values())) != self._offered:
            return self._fail(
                "The page did not yet show your last change. Read it, and press again."
            )
        self._taken, self._again.value = order, False
        self._show_button()
        self._background.submit(partial(self._attempt, order))

    def _attempt(self, order: Order) -> Callable[[], None]:
        data = dataset_of(order.data)
        try:
            check_size(len(data.frame), data.schema)
            model = wb.privacy.release(data.frame, data.schema, **order.request)
        except Exception as error:
            return partial(self._withdraw, explain(error))
        return partial(self._add, model, name_of(data.frame))

    def _withdraw(self, sentence: str) -> None:
        self._taken = None
        self._show_button()
        self._fail(sentence)

    def _fail(self, sentence: str) -> None:
        self._problem.object = text.errors([f"{sentence} Nothing was spent."])

    def _add(self, model: Model, table: str) -> None:
        self._models.append(model)
        name, self._problem.object = f"model-{len(self._models)}.json", ""
        words = describe(model, f"from {table}")
        about = text.pane(
            text.paragraph(words, "plain" if model.private else "error"), align="center"
        )
        button = download(name, name, lambda: model_text(model).encode())
        self._files.append(pn.Row(button, about, sizing_mode="stretch_width"))
        self._show_total()
        self.trial.use(model, name)

    def _show_total(self) -> None:
        epsilon, delta = (
            math.fsum(m.settings[name] for m in self._models) for name in ("epsilon", "delta")
        )
        words = [
            f"Releases in this visit: {len(self._models)}, with ε = {epsilon:g} and δ = {delta:g} in all.",
            "The page knows only of this visit. Add what you or others have released from the same rows.",
        ]
        if not all(model.private for model in self._models):
            words.insert(1, "Publishing one that is not private voids that total.")
        self._total.object = text.paragraph(" ".join(words), "lesson")
