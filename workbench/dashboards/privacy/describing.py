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
from workbench.dashboards.privacy.dataset import (
    Data,
    Unready,
    counted,
    dataset_of,
    misfits,
    obstacle,
)
from workbench.dashboards.privacy.shared import PrivacyResult
from workbench.data import Dataset, Schema, documents
from workbench.data.drafting import MOST_CATEGORIES
from workbench.data.matching import column_named, key
from workbench.data.schema import schema_from

EDITED = ("classes", "numbers", "categories")
LONGEST = 1_000_000  # Characters of a typed schema.
MOST_WEIGHTS = 100_000
DRAFTING = "The schema is being drafted."


def uses(v: Values) -> set[str]:
    return {"data"}


def compute(v: Values) -> PrivacyResult:
    data = dataset_of(v.data)
    schema = data.schema
    used = {key(name) for name in (schema.target, *schema.numbers, *schema.categories)}
    left_out = ", ".join(f"“{name}”" for name in data.frame if key(name) not in used)
    remarks = [f"It leaves out {left_out:.300}."] if left_out else []
    state = (
        "This schema is a draft, so a release with it is not private. Edit it until it holds only "
        "public knowledge, and declare it."
        if schema.draft
        else "This schema is declared public. An edit makes it a draft again."
    )
    check, check_code = shared.check_on(v.data, "logistic", v.reg_lambda)
    return PrivacyResult(
        values=v,
        shown=remarks + misfits(v.data),
        downloads=(),
        notice=f"{state} It predicts “{schema.target}” from {counted(schema.width, 'feature')}.",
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
    """Shows the page's data. Every change here, even one that fails, goes to ``on_data`` at once."""

    def __init__(self, form: Any, on_data: Callable[[Data], None], on_busy: Any) -> None:
        self._form, self._on_data, self._background = form, on_data, Background(on_busy)
        self._data: Any = None
        # What the controls were given, by which to tell the user's changes from the page's.
        self._given = Unready("")
        # The user's latest schema, with its table. It outlasts an upload that has its columns.
        self._edited: Dataset | None = None
        self._preview, self._problem = text.pane(), text.pane(margin=0)
        self._target = mui.Select(
            label="Column to predict",
            size="small",
            width=200,
            margin=(6, 16, 6, 0),
            css_classes=["target"],
        )
        self._target.param.watch(self._retargeted, "value")
        self._box = mui.TextAreaInput(
            label="Schema",
            rows=12,
            max_length=LONGEST,
            sizing_mode="stretch_width",
            margin=(8, 0),
            css_classes=["schema"],
            sx={"& textarea": {"font": "12.5px/1.4 monospace"}},
        )
        self._box.param.watch(self._retyped, "value")
        actions = {
            "Declare all of this public": partial(self._apply, False),
            "Draft anew": self._redraft,
        }
        buttons = [mui.Button(label=label, on_click=f, **BUTTON) for label, f in actions.items()]
        self._save = download("Schema as JSON", "schema.json", self._file)
        load = FileButton("Upload a schema", self._take_file, self._refuse, "upload-schema")
        for button in (*buttons, self._save, load):
            button.param.update(align="center")
        self._schema_part = pn.Column(
            pn.FlexBox(self._target, *buttons, self._save, load, align_items="center"),
            self._problem,
            self._box,
            sizing_mode="stretch_width",
        )
        self.view = pn.Column(self._preview, self._schema_part, form, sizing_mode="stretch_width")

    def show(self, data: Data) -> None:
        if data is self._data:
            return
        self._background.cancel()
        self._data = data
        self._given = given = data if isinstance(data, Unready) else _as_typed(dataset_of(data))
        self._form.visible = not isinstance(data, str)
        self._save.disabled = isinstance(data, Unready)
        self._schema_part.visible = bool(given.target)
        self._preview.object = text.preview(given.frame, 3) if given.target else ""
        self._target.param.update(options=[*map(str, given.frame)], value=given.target or None)
        self._box.param.update(value=given.typed, value_input=given.typed)

    def draw(self, result: PrivacyResult) -> None:
        if result.values.data != self._data:
            return
        if result.shown is not None:
            self._problem.object = text.paragraph(" ".join(result.shown), "lesson")
        else:
            reason = obstacle(result.values.data)
            self._problem.object = "" if reason == DRAFTING else text.errors([reason])

    def take(self, frame: pd.DataFrame | None) -> None:
        """Start on an uploaded table, whose last column of few values is likeliest to be the target."""
        if frame is None:
            return self._on_data(Unready("The last file that was uploaded could not be read."))
        few = (n for n in frame.columns[::-1] if 2 <= frame[n][:5000].nunique() <= MOST_CATEGORIES)
        target, kept = str(next(few, frame.columns[-1])), self._edited
        self._draft(
            Unready(DRAFTING, frame, target=target),
            lambda: _carried_over(kept, frame) or Schema.infer(frame, target),
        )

    def _retargeted(self, event: Any) -> None:
        if event.new and event.new != self._given.target:
            self._redraft(event)

    def _redraft(self, _: Any) -> None:
        self._edited = None
        state = replace(self._given, reason=DRAFTING, target=self._target.value, typed="")
        self._draft(state, partial(Schema.infer, state.frame, state.target))

    def _draft(self, state: Unready, make: Callable[[], Schema]) -> None:
        """A draft reads every row, so it is made in the background. Meanwhile there is no schema."""
        self._on_data(state)
        self._background.submit(lambda: partial(self._on_data, _attempt(state, make)))

    def _retyped(self, event: Any) -> None:
        if event.new != self._given.typed:
            self._apply(True, event)

    def _apply(self, draft: bool, _: Any) -> None:
        self._edit(partial(_typed_schema, self._box.value, self._given.target, draft))

    def _take_file(self, name: str, content: bytes) -> None:
        self._edit(partial(Schema.load, io.BytesIO(content)))

    def _refuse(self, sentence: str) -> None:
        self._on_data(replace(self._given, reason=sentence))

    def _edit(self, make: Callable[[], Schema]) -> None:
        data = _attempt(replace(self._given, typed=self._box.value), make)
        if isinstance(data, Dataset):
            self._edited = data
        self._on_data(data)

    def _file(self) -> bytes:
        return documents.as_text("schema", asdict(dataset_of(self._data).schema)).encode()


def _as_typed(data: Dataset) -> Unready:
    """A table and its schema, as the controls hold them."""
    typed = documents.lay_out({name: getattr(data.schema, name) for name in EDITED})
    target = str(column_named(data.frame, data.schema.target).name)
    return Unready("", data.frame, data.credit, target, typed)


def _attempt(state: Unready, make: Callable[[], Schema]) -> Dataset | Unready:
    try:
        schema = make()
        if (weights := schema.width * len(schema.classes)) > MOST_WEIGHTS:
            raise ValueError(
                f"That makes {weights:,} weights, and a page takes {MOST_WEIGHTS:,}. Use fewer columns."
            )
        schema.encode(state.frame[:1])
    except Exception as error:
        return replace(state, reason=explain(error))
    return Dataset(state.frame, schema, state.credit)


def _carried_over(edited: Dataset | None, frame: pd.DataFrame) -> Schema | None:
    """The user's schema for a new table. If it misses anything new there, it is a draft again."""
    if edited is None:
        return None
    schema = edited.schema
    try:
        if obstacle(data := Dataset(frame, schema, "")):
            return replace(schema, classes=Schema.infer(frame, schema.target).classes, draft=True)
        return schema if set(misfits(data)) <= set(misfits(edited)) else replace(schema, draft=True)
    except ValueError:
        return None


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
