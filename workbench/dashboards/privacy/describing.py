"""The table's tab: check how it was read, and review, edit and declare its schema."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pandas as pd
import panel as pn
import panel_material_ui as mui

from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import Background, explain
from workbench.dashboards.parts.dashboard import Values
from workbench.dashboards.parts.downloads import download
from workbench.dashboards.parts.picking import FileButton
from workbench.dashboards.parts.settings import BUTTON
from workbench.dashboards.privacy import shared
from workbench.dashboards.privacy.shared import PrivacyResult
from workbench.data import Dataset, Schema, documents
from workbench.data.drafting import MOST_CATEGORIES
from workbench.data.matching import column_named, key
from workbench.data.schema import schema_from

EDITED = ("classes", "numbers", "categories")
LONGEST = 1_000_000  # Characters of a typed schema.
MOST_WEIGHTS = 100_000


def uses(v: Values) -> set[str]:
    return {"data"}


def compute(v: Values) -> PrivacyResult:
    data, counts = shared.dataset_of(v.data), shared.class_counts(v.data)
    schema = data.schema
    used = {key(name) for name in (schema.target, *schema.numbers, *schema.categories)}
    left_out = ", ".join(f"“{name}”" for name in data.frame if key(name) not in used)
    as_text = [
        name for name in schema.numbers if column_named(data.frame, name).dtype.kind not in "biuf"
    ]
    state = (
        "This schema is a draft, read from the rows, so a release with it is not private. Edit it until "
        "it holds only public knowledge, and declare it."
        if schema.draft
        else "This schema is declared public."
    )
    check, check_code = shared.check_on(v.data, "logistic", v.reg_lambda)
    return PrivacyResult(
        values=v,
        shown=data,
        downloads=(),
        notice=(
            f"{state} It predicts “{schema.target}” from {schema.width:,} feature{'s' * (schema.width > 1)}."
            + f" It leaves out {left_out:.300}." * bool(left_out)
            + f" These numbers were read as text, so check them: {as_text!s:.300}." * bool(as_text)
            + f" Rows with no declared class: {counts[-1]:,}." * bool(counts[-1])
        ),
        check=check,
        ran="",
        footnote=(
            "A number is clipped to its range, so give typical values, not extremes. A category that is "
            "not listed counts as none. A rare one can give a person away: delete it, as you would a "
            f"column's line to leave that out.{shared.credit(v.data)}"
        ),
        code=f"{shared.IMPORTS}\n\n{shared.loading(v.data)}\n{check_code}\nprint(schema, check)",
    )


class Editor:
    """``on_dataset`` gets the table each time that it has a new schema."""

    def __init__(self, form: Any, on_dataset: Callable[[Dataset], None], on_busy: Any) -> None:
        self._on_dataset, self._background = on_dataset, Background(on_busy)
        self._frame, self._credit = pd.DataFrame(), ""
        self._drawn: Any = None
        self._edited: Schema | None = (
            None  # The user's latest, which outlasts a new upload that fits it.
        )
        self._preview, self._problem = text.pane(), text.pane(margin=0)
        self._target = mui.Select(
            label="Column to predict",
            size="small",
            width=200,
            margin=(6, 16, 6, 0),
            css_classes=["target"],
        )
        self._target.param.watch(self._retarget, "value")
        self._box = mui.TextAreaInput(
            label="Schema",
            rows=12,
            max_length=LONGEST,
            sizing_mode="stretch_width",
            margin=(8, 0),
            css_classes=["schema"],
            sx={"& textarea": {"font": "12.5px/1.4 monospace"}},
        )
        buttons = [
            mui.Button(label=label, on_click=partial(self._apply, draft), align="center", **BUTTON)
            for label, draft in (("Apply as a draft", True), ("Declare all of this public", False))
        ]
        save = download("Schema as JSON", "schema.json", self._file)
        load = FileButton("Upload a schema", self._take_file, self._fail, "upload-schema")
        for button in (save, load):
            button.param.update(align="center")
        self._schema_part = pn.Column(
            pn.FlexBox(self._target, *buttons, save, load, align_items="center"),
            self._problem,
            self._box,
            sizing_mode="stretch_width",
        )
        self.view = pn.Column(self._preview, self._schema_part, form, sizing_mode="stretch_width")

    def take(self, frame: pd.DataFrame | None, outgoing: Dataset) -> None:
        """Start on an uploaded table, whose last column of few values is likeliest to be the target."""
        self._drawn = outgoing  # A result for it may still come, and must not replace the upload.
        self._schema_part.visible, self._preview.object = frame is not None, ""
        if frame is not None:
            few = (
                n for n in frame.columns[::-1] if 2 <= frame[n][:5000].nunique() <= MOST_CATEGORIES
            )
            self._show_table(frame, next(few, frame.columns[-1]), "")
            self._box.value = ""
            if self._edited and _fits(self._edited, frame):
                self._submit(partial(replace, self._edited))
            else:
                self._retarget()

    def draw(self, result: PrivacyResult) -> None:
        data = result.shown
        if data is not self._drawn:  # Otherwise the box may hold edits that are not yet applied.
            self._drawn, self._schema_part.visible, self._problem.object = data, True, ""
            self._show_table(data.frame, data.schema.target, data.credit)
            self._box.value = documents.lay_out(
                {name: getattr(data.schema, name) for name in EDITED}
            )

    def _show_table(self, frame: pd.DataFrame, target: str, credit: str) -> None:
        self._frame, self._credit, self._preview.object = frame, credit, text.preview(frame, 3)
        names = [str(name) for name in frame]
        self._shown_target = next(name for name in names if key(name) == key(target))
        self._target.param.update(options=names, value=self._shown_target)

    def _retarget(self, event: Any = None) -> None:
        if event is None or event.new != self._shown_target:
            self._shown_target = self._target.value
            self._submit(partial(Schema.infer, self._frame, self._shown_target))

    def _apply(self, draft: bool, _: Any) -> None:
        self._submit(
            partial(_typed_schema, self._box.value, self._shown_target, draft), edited=True
        )

    def _take_file(self, name: str, content: bytes) -> None:
        self._submit(partial(Schema.load, io.BytesIO(content)), edited=True)

    def _fail(self, sentence: str) -> None:
        self._problem.object = text.errors([sentence])

    def _submit(self, make: Callable[[], Schema], *, edited: bool = False) -> None:
        frame, credit = self._frame, self._credit

        def attempt() -> Callable[[], None]:
            try:
                dataset = Dataset(frame, schema := make(), credit)
                if (weights := schema.width * len(schema.classes)) > MOST_WEIGHTS:
                    raise ValueError(
                        f"That makes {weights:,} weights, and a page takes {MOST_WEIGHTS:,}. Use "
                        "fewer columns."
                    )
                schema.encode(frame[:1])
            except Exception as error:
                return partial(self._fail, explain(error))
            self._edited = schema if edited else self._edited
            return partial(self._on_dataset, dataset)

        self._background.submit(attempt)

    def _file(self) -> bytes:
        return documents.as_text("schema", asdict(self._drawn.schema)).encode()


def _fits(schema: Schema, frame: pd.DataFrame) -> bool:
    try:
        return bool((schema.encode(frame[:100])[1] >= 0).any())
    except ValueError:
        return False


def _typed_schema(typed: str, target: str, draft: bool) -> Schema:
    try:
        body = json.loads(typed[:LONGEST], object_pairs_hook=documents.once_each)
        if "format" in body:  # A whole file was pasted.
            return replace(Schema.load(io.StringIO(typed)), draft=draft)
        return schema_from(
            {"numbers": {}, "categories": {}} | body | {"target": target, "draft": draft}
        )
    except json.JSONDecodeError as error:
        raise ValueError(
            f"Line {error.lineno} of the schema: {error.msg}. Text goes in double quotes, and commas "
            "go between entries but not after the last."
        ) from None
    except (TypeError, KeyError, RecursionError, OverflowError):
        raise ValueError(
            f"The schema must have the form {{…}}, with the keys {', '.join(EDITED)}."
        ) from None
