"""Use a model on new rows: hand them back with their predictions, and say how good those are."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import panel as pn

import workbench as wb
from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import Background, explain
from workbench.dashboards.parts.downloads import as_csv, download, guard_note
from workbench.dashboards.parts.picking import FileButton
from workbench.dashboards.parts.uploads import TableUpload, loading
from workbench.dashboards.privacy import shared
from workbench.dashboards.privacy.dataset import counted, feature_misfits, rarest, strangers
from workbench.data import Schema
from workbench.data.matching import column_named, key, positions
from workbench.data.tables import beside
from workbench.privacy.models import Model

MOST_CELLS = 60_000_000  # Of the encoded table, which takes 8 bytes for each.
SCORING = """
labels = model.schema.encode(rows)[1]  # It is −1 where a row has none of the classes.
right = (labels >= 0) & (predictions == np.array(model.schema.classes, object)[labels])
accuracy = right.sum() / rows[{column!r}].notna().sum()
print(accuracy)"""


def check_size(rows: int, schema: Schema) -> None:
    if rows * max(schema.width, len(schema.classes)) > MOST_CELLS:
        raise ValueError(
            f"{rows:,} rows of {schema.width:,} features are more than the {MOST_CELLS:,} cells that a "
            "page takes. Use the Python below."
        )


def describe(model: Model, origin: str) -> str:
    budget = f"ε = {model.settings['epsilon']:g} and δ = {model.settings['delta']:g}"
    claim = "is private" if model.private else "is NOT private"
    about = f"The model of “{model.schema.target}” {origin}, at {budget}, {claim}."
    return " ".join([about, *model.caveats])


class Trial:
    """A model, released here or uploaded, and new rows for it to predict."""

    def __init__(self, on_change: Callable[[], None], on_busy: Callable[[bool], None]) -> None:
        self._on_change, self._background = on_change, Background(on_busy)
        self._model: Model | None = None
        self._name, self._is_upload = "", False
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
        self._wait()

    def use(self, model: Model, name: str, *, is_upload: bool = False) -> None:
        self._model, self._name, self._is_upload = model, name, is_upload
        self._predict()

    def code(self, releasing: str) -> str:
        """The tab's printed code. To use a model it releases nothing, and so spends nothing."""
        if self._model is None or (self._rows is None and not self._is_upload):
            return releasing
        lines = [shared.IMPORTS, "", f"model = wb.privacy.load_model({self._name!r})"]
        if self._rows is None:
            return "\n".join([*lines, "print(model)"])
        lines += [loading(self._rows, "rows"), "predictions = model.predict(rows)"]
        if not _has_target(self._rows, self._model.schema):
            return "\n".join([*lines, "print(predictions)"])
        labels = column_named(self._rows, self._model.schema.target)
        return "\n".join(lines) + SCORING.format(column=labels.name)

    def _take_file(self, name: str, content: bytes) -> None:
        try:
            self.use(wb.privacy.load_model(io.BytesIO(content)), name, is_upload=True)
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
        self._on_change()
        if self._model is None and self._refusal:
            self._fail(self._refusal)
        elif self._model is not None and self._rows is not None:
            self._save.disabled = True
            self._background.submit(partial(self._attempt, self._model, self._about(), self._rows))
        else:
            self._wait()

    def _about(self) -> str:
        if self._model is None:
            return "Release a model, or upload one."
        return describe(self._model, f"in “{self._name:.80}”")

    def _wait(self) -> None:
        rows = (
            "Then upload rows with the same columns."
            if self._rows is None
            else f"{len(self._rows):,} rows are waiting for it."
        )
        self._show(text.paragraph(f"{self._about()} {rows}", "quiet"))

    def _attempt(self, model: Model, about: str, rows: pd.DataFrame) -> Callable[[], None]:
        schema = model.schema
        try:
            check_size(len(rows), schema)
            added = {"prediction": model.predict(rows)}
            if model.settings.get("loss") != "huber":
                names = [f"probability of {name}" for name in schema.classes]
                added |= zip(names, model.predict_proba(rows).T, strict=True)
            words = [about, f"It has predicted {counted(len(rows), 'row')}."]
            if _has_target(rows, schema):
                words += _scores(added["prediction"], column_named(rows, schema.target), schema)
            table = beside(rows, added)
            remarks = " ".join([*feature_misfits(rows, schema), guard_note(table)]).strip()
        except Exception as error:
            return partial(self._fail, explain(error))
        markup = text.paragraph(" ".join(words), "plain") + text.paragraph(remarks, "lesson")
        # The preview shows how the rows were read, and the predictions first, where they are in view.
        preview = pd.concat([pd.DataFrame(added, rows.index), rows], axis=1)
        notes = text.paragraph(" ".join(rows.attrs["notes"]), "quiet")
        return partial(self._show, markup + notes, table, text.preview(preview, 3))

    def _fail(self, sentence: str) -> None:
        self._show(text.errors([sentence]))

    def _show(self, words: str, predictions: pd.DataFrame | None = None, preview: str = "") -> None:
        self._words.object, self._preview.object, self._predictions = words, preview, predictions
        self._save.param.update(visible=predictions is not None, disabled=False)


def _has_target(rows: pd.DataFrame, schema: Schema) -> bool:
    return [key(name) for name in rows].count(key(schema.target)) == 1


def _scores(predictions: np.ndarray, labels: pd.Series, schema: Schema) -> list[str]:
    """A label that is none of the classes is one that the model cannot give, so it counts as wrong."""
    truth, chosen = (positions(cells, schema.classes) for cells in (labels, pd.Series(predictions)))
    counts = np.bincount(truth[truth >= 0], minlength=len(schema.classes))
    odd, right = strangers(labels, truth >= 0), chosen == truth
    if not (scored := counts.sum() + len(odd)):
        return []
    words = [
        f"It is right on {right.sum() / scored:.1%} of the {counted(scored, 'row')} with a label, and "
        f"always answering “{schema.classes[int(counts.argmax())]}” on {counts.max() / scored:.1%}."
    ]
    if len(odd):
        words.append(
            f"That counts as wrong {counted(len(odd), 'row')} whose label is not one of its classes, "
            f"such as “{odd.iloc[0]:.40}”."
        )
    if counts.any():
        k = rarest(counts)
        words.append(
            f"It finds {right[truth == k].sum():,} of the {counted(counts[k], 'row')} of "
            f"“{schema.classes[k]}”."
        )
    return words
