"""A colleague's table, handed back as it was written, with a model's predictions at its right."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.data import documents
from workbench.data.misfits import clipped, unread
from workbench.data.tables import beside
from workbench.data.tables.overrides import overrides_from
from workbench.data.tables.reader import Reader
from workbench.data.tables.reading import read
from workbench.data.tables.writing import as_csv, guard_note
from workbench.privacy.models import load_model, predicted_columns

NOT_CSV = (".xlsx", ".xls", ".ods", ".parquet", ".json", ".gz", ".zip")


def predict_file(
    model_path: Path, source: Path, output: Path | None, typed: Mapping[str, str]
) -> tuple[bytes, list[str]]:
    """The CSV, which is also written to any ``output``, and what the user should know of it."""
    if output and output.exists() and any(map(output.samefile, (model_path, source))):
        raise ValueError(f"{output} is one of the inputs. Name another file to write.")
    if output and output.suffix.lower() in NOT_CSV:
        raise ValueError(f"The predictions are written as CSV. Name {output.with_suffix('.csv')}.")
    model, content = load_model(model_path), source.read_bytes()
    overrides: dict[str, Any] = overrides_from(typed) | {"keeps_strays": True}
    try:
        frame, _ = read(content, Reader(limited=False, **overrides))
    except ValueError as error:
        raise ValueError(f"{error} Here an override is given as --read NAME=VALUE.") from None
    frame.attrs["upload"] = content, overrides
    written = as_csv(table := beside(frame, predicted_columns(model, frame)))
    if output:
        documents.write(output, written.decode())
    doubts = [*unread(frame, model.schema), *clipped(frame, model.schema), guard_note(table)]
    done = f"Rows predicted: {len(frame):,}."
    return written, [repr(model), *frame.attrs["notes"], *filter(None, doubts), done]
