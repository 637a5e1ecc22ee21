"""The release's tab: train a model to publish, keep count of the ε spent, and use a model file."""

import io
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import panel as pn
import panel_material_ui as mui

import workbench as wb
from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import Background, explain
from workbench.dashboards.parts.dashboard import Values
from workbench.dashboards.parts.downloads import as_csv, download
from workbench.dashboards.parts.layout import Shelf
from workbench.dashboards.parts.picking import FileButton
from workbench.dashboards.parts.settings import BUTTON
from workbench.dashboards.parts.uploads import TableUpload
from workbench.dashboards.privacy import shared
from workbench.dashboards.privacy.shared import PrivacyResult
from workbench.data.matching import key, positions
from workbench.privacy.models import Model, model_text

MOST_CELLS = 60_000_000  # Of the encoded table, which takes 8 bytes for each.


def uses(v: Values) -> set[str]:
    return {"data", "method", "tuning", "epsilon", "delta", *_options(v)}


def _options(v: Values) -> dict[str, Any]:
    if v.tuning == "defaults":
        return {}
    chosen = shared.training(v) if v.method == "bolt_on" else {"reg_lambda": v.reg_lambda}
    return chosen | ({"threshold": v.threshold} if shared.has_threshold(v) else {})


def _request(v: Values) -> dict[str, Any]:
    return {"epsilon": v.epsilon, "delta": v.delta, "method": v.method, **_options(v)}


def compute(v: Values) -> PrivacyResult:
    data = shared.dataset_of(v.data)
    warning = (
        " The schema is still a draft, so the model would not be private: declare it under Table and schema."
        if data.schema.draft
        else " Settings that were chosen by looking at these rows are outside the guarantee."
        if _options(v)
        else ""
    )
    check, check_code = shared.check_on(v.data, _options(v).get("loss", "logistic"), v.reg_lambda)
    return PrivacyResult(
        values=v,
        shown=None,
        downloads=(),
        notice=(
            f"A release is no simulation. It trains anew on all {len(data.frame):,} rows, with fresh "
            f"noise, and spends its ε. {shared.in_plain_words(v.epsilon, v.delta)}{warning}"
        ),
        check=check,
        ran="",
        footnote=f"A model file holds the noisy weights, the schema and the settings.{shared.credit(v.data)}",
        code=f"""{shared.IMPORTS}

{shared.loading(v.data)}
model = wb.privacy.release(frame, schema, {shared.keywords(_request(v))})
predictions = model.predict(frame)  # Keep it with model.save(path), for wb.privacy.load_model(path).
{check_code}
print(model, check)""",
    )


def _check_size(rows: int, schema: wb.data.Schema) -> None:
    if rows * max(schema.width, len(schema.classes)) > MOST_CELLS:
        raise ValueError(
            f"{rows:,} rows of {schema.width:,} features are more than the {MOST_CELLS:,} cells that a "
            "page takes. Use the Python below."
        )


class Desk:
    def __init__(self, values: Callable[[], Values], on_busy: Callable[[bool], None]) -> None:
        self._values, self._background = values, Background(on_busy)
        self._models: list[Model] = []
        self._problem, self._total = text.pane(margin=0), text.pane(css_classes=["ledger"])
        self._files, self._trial = Shelf(), Trial(on_busy)
        button = mui.Button(
            label="Release a model", on_click=self._release, **BUTTON | {"variant": "contained"}
        )
        self.view = pn.Column(
            button,
            self._problem,
            self._files,
            self._total,
            self._trial.view,
            sizing_mode="stretch_width",
        )
        self._show_total()

    def draw(self, result: PrivacyResult) -> None:
        self._problem.object = ""

    def _release(self, _: Any) -> None:
        self._background.submit(partial(self._attempt, self._values()))

    def _attempt(self, v: Values) -> Callable[[], None]:
        data = shared.dataset_of(v.data)
        try:
            _check_size(len(data.frame), data.schema)
            return partial(self._add, wb.privacy.release(data.frame, data.schema, **_request(v)))
        except Exception as error:
            sentence = f"{explain(error)} Nothing was spent."
            return partial(self._problem.param.update, object=text.errors([sentence]))

    def _add(self, model: Model) -> None:
        self._models.append(model)
        name, self._problem.object = f"model-{len(self._models)}.json", ""
        words = text.pane(
            text.paragraph(_describe(model), "plain" if model.private else "error"), align="center"
        )
        button = download(name, name, lambda: model_text(model).encode())
        self._files.append(pn.Row(button, words, sizing_mode="stretch_width"))
        self._show_total()
        self._trial.use(model)

    def _show_total(self) -> None:
        epsilon, delta = (
            math.fsum(m.settings[name] for m in self._models) for name in ("epsilon", "delta")
        )
        void = any(not model.private for model in self._models)
        self._total.object = text.paragraph(
            f"Releases in this visit: {len(self._models)}, with ε = {epsilon:g} and δ = {delta:g} in all."
            + " Publishing one that is not private voids that total." * void
            + " The page knows only of this visit. Add what you or others have released from the same rows.",
            "lesson",
        )


class Trial:
    """A model, released here or uploaded, and new rows for it to predict."""

    def __init__(self, on_busy: Callable[[bool], None]) -> None:
        self._background = Background(on_busy)
        self._model: Model | None = None
        self._refusal = ""  # Why there is no model, if a file was meant to give one.
        self._rows: pd.DataFrame | None = None
        self._predictions = pd.DataFrame()
        self._words, self._preview = text.pane(css_classes=["trial"]), text.pane()
        self._upload = TableUpload("Upload new rows", self._take_rows, on_busy, "upload-rows")
        self._save = download(
            "Predictions as CSV", "predictions.csv", lambda: as_csv(self._predictions)
        )
        pick = FileButton("Upload a model file", self._take_file, self._refuse, "upload-model")
        self.view = pn.Column(
            text.pane("<h3>Predict with a model</h3>"),
            pn.Row(pick, self._upload.button, self._save),
            self._words,
            self._preview,
            self._upload.form,
            sizing_mode="stretch_width",
        )
        self._predict()

    def use(self, model: Model) -> None:
        self._model = model
        self._predict()

    def _take_file(self, name: str, content: bytes) -> None:
        try:
            self.use(wb.privacy.load_model(io.BytesIO(content)))
        except ValueError as error:
            self._refuse(str(error))

    def _refuse(self, sentence: str) -> None:
        self._model, self._refusal = None, sentence
        self._predict()

    def _take_rows(self, frame: pd.DataFrame | None) -> None:
        self._rows = frame
        self._predict()

    def _predict(self) -> None:
        self._background.cancel()
        if self._model is None and self._refusal:
            self._fail(self._refusal)
        elif self._model is not None and self._rows is not None:
            self._background.submit(partial(self._attempt, self._model, self._rows))
        else:
            model = _describe(self._model) if self._model else "Release a model, or upload one."
            rows = (
                "Then upload rows with the same columns."
                if self._rows is None
                else f"{len(self._rows):,} rows are waiting for it."
            )
            self._show(text.paragraph(f"{model} {rows}", "quiet"))

    def _attempt(self, model: Model, rows: pd.DataFrame) -> Callable[[], None]:
        schema = model.schema
        try:
            _check_size(len(rows), schema)
            added = pd.DataFrame({"prediction": model.predict(rows)}, rows.index)
        except Exception as error:
            return partial(self._fail, explain(error))
        chosen = positions(added.prediction, schema.classes)
        if model.settings.get("loss") != "huber":
            added[[f"probability of {name}" for name in schema.classes]] = model.predict_proba(rows)
        words = f"{_describe(model)} It has predicted {len(rows):,} rows."
        for name in [name for name in rows if key(name) == key(schema.target)][:1]:
            labels = positions(rows[name], schema.classes)
            if (known := labels >= 0).any():
                right = np.mean((chosen == labels)[known])
                majority = np.bincount(labels[known]).max() / known.sum()
                words += f" It is right on {right:.1%}, and the majority class on {majority:.1%}."
        markup = text.paragraph(words, "plain") + text.paragraph(
            " ".join(rows.attrs["notes"]), "quiet"
        )
        return partial(self._show, markup, pd.concat([added, rows], axis=1))

    def _fail(self, sentence: str) -> None:
        self._show(text.errors([sentence]))

    def _show(self, words: str, predictions: pd.DataFrame | None = None) -> None:
        self._words.object, self._save.visible = words, predictions is not None
        self._predictions = predictions
        self._preview.object = "" if predictions is None else text.preview(predictions, 3)


def _describe(model: Model) -> str:
    s = model.settings
    claim = "is private" if model.private else "is NOT private"
    about = f"The model of “{model.schema.target}”, at ε = {s['epsilon']:g} and δ = {s['delta']:g}, {claim}."
    return " ".join([about, *model.caveats])
