"""Use a model on new rows: hand them back with their predictions, and say how good those are."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd

import workbench as wb
from workbench.dashboards.parts import text, uploads
from workbench.dashboards.parts.background import explain
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.uploads import File, Unready, loading
from workbench.dashboards.privacy import shared
from workbench.dashboards.privacy.dataset import counted, rarest
from workbench.data import Schema
from workbench.data.matching import column_named, key, positions
from workbench.data.misfits import clipped, strangers, unread
from workbench.data.tables import beside
from workbench.data.tables.writing import as_csv, guard_note
from workbench.privacy.models import Model, predicted_columns

MOST_CELLS = 60_000_000  # Of the encoded table, which takes 8 bytes for each.
SCORING = """
labels = model.schema.encode(rows)[1]  # It is −1 where a row has none of the classes.
right = (labels >= 0) & (predictions == np.array(model.schema.classes, object)[labels])
accuracy = right.sum() / rows[{column!r}].notna().sum()
print(accuracy)"""


def check_size(rows: int, schema: Schema) -> None:
    if rows * max(schema.width, len(schema.classes or ())) > MOST_CELLS:
        raise ValueError(
            f"{rows:,} rows of {schema.width:,} features are more than the {MOST_CELLS:,} cells that a "
            "page takes. Use the Python below."
        )


def describe(model: Model, origin: str) -> str:
    budget = f"ε = {model.settings['epsilon']:g} and δ = {model.settings['delta']:g}"
    claim = "is private" if model.private else "is NOT private"
    about = f"The model of “{model.schema.target}” {origin}, at {budget}, {claim}."
    return " ".join([about, *model.caveats])


def with_trial(result: Result, file: File | None, new: File | None, is_upload: bool) -> Result:
    """The result, followed by what the model in this file predicts for the new rows."""
    rows, files, code, save = new.table if new else None, {**result.files}, result.code, ""
    try:
        model = wb.privacy.load_model(io.BytesIO(file.whole())) if file else None
        if isinstance(rows, Unready):
            raise ValueError(rows.reason)
        about = (
            describe(model, f"in “{file.name:.80}”")
            if model and file
            else "Release a model, or upload one."
        )
        if model and file and (is_upload or rows is not None):
            code = _code(model, file.name, rows)
        if file and rows is not None:
            words, table = _predicted(rows, file.content, about)
            files["predictions.csv"] = lambda: as_csv(table)
            save = text.download("Predictions as CSV", "predictions.csv")
        elif rows is not None:
            words = text.paragraph(f"{about} {len(rows):,} rows are waiting for it.", "quiet")
        else:
            words = text.paragraph(f"{about} Then upload rows with the same columns.", "quiet")
    except Exception as error:
        words = text.errors([explain(error)])
    pick = uploads.button("model", "Upload a model file"), uploads.button("rows", "Upload new rows")
    trial = f'<h3>Predict with a model</h3>{text.row(*pick, save)}<div class="trial">{words}</div>'
    return replace(
        result, body=[*result.body, trial, uploads.form("rows", new)], files=files, code=code
    )


def _code(model: Model, name: str, rows: pd.DataFrame | None) -> str:
    """To use a model it releases nothing, and so spends nothing."""
    lines = [shared.IMPORTS, "", f"model = wb.privacy.load_model({name!r})"]
    if rows is None:
        return "\n".join([*lines, "print(model)"])
    lines += [loading(rows, "rows"), "predictions = model.predict(rows)"]
    if not _has_target(rows, model.schema):
        return "\n".join([*lines, "print(predictions)"])
    return "\n".join(lines) + SCORING.format(column=column_named(rows, model.schema.target).name)


@remember
def _predicted(rows: pd.DataFrame, file: bytes, about: str) -> tuple[str, pd.DataFrame]:
    schema = (model := wb.privacy.load_model(io.BytesIO(file))).schema
    check_size(len(rows), schema)
    added = predicted_columns(model, rows)
    words = [about, f"It has predicted {counted(len(rows), 'row')}."]
    if _has_target(rows, schema):
        words += _scores(added["prediction"], column_named(rows, schema.target), schema)
    table = beside(rows, added)
    remarks = " ".join([*unread(rows, schema), *clipped(rows, schema), guard_note(table)]).strip()
    markup = text.paragraph(" ".join(words), "plain") + text.paragraph(remarks, "lesson")
    # The preview shows how the rows were read, and the predictions first, where they are in view.
    preview = text.preview(pd.concat([pd.DataFrame(added, rows.index), rows], axis=1), 3)
    return markup + text.paragraph(" ".join(rows.attrs["notes"]), "quiet") + preview, table


def _has_target(rows: pd.DataFrame, schema: Schema) -> bool:
    """Whether the rows have the labels of a model with classes."""
    return bool(schema.classes) and [key(name) for name in rows].count(key(schema.target)) == 1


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
