"""The table's tab: check how it was read, and review, edit and declare its schema.

The page keeps ``editing``: the table's source, the target, and the user's edit for each target. `described`
makes the data from that and the upload, and `edited` gives the next ``editing``. Neither remembers anything.
"""

import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from typing import Any

import pandas as pd

from workbench.dashboards.parts import text, uploads
from workbench.dashboards.parts.background import explain
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Values, menu
from workbench.dashboards.parts.uploads import File, Unready
from workbench.dashboards.privacy import shared
from workbench.dashboards.privacy.dataset import (
    NO_CLASSES,
    counted,
    dataset_of,
    misfits,
    obstacle,
)
from workbench.data import Dataset, Schema, documents
from workbench.data.drafting import MOST_CATEGORIES
from workbench.data.matching import column_named, key
from workbench.data.schema import schema_from, schema_text

EDITED = ("classes", "numbers", "categories")
LONGEST = 1_000_000  # Characters of a typed schema.
MOST_WEIGHTS = 100_000
UNEDITED: dict[str, Any] = {"source": "", "target": "", "edits": {}}  # The source "" is the upload.


@dataclass(frozen=True, eq=False, repr=False)
class Described(Dataset):
    """Data that `described` made."""

    editing: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Unfinished(Unready):
    """A table whose schema cannot be used yet, as the controls hold them."""

    frame: pd.DataFrame
    target: str
    typed: str = ""


def uses(v: Values) -> set[str]:
    return {"data"}


def compute(v: Values) -> Result:
    schema = dataset_of(v.data).schema
    state = (
        "This schema is a draft, so a release with it is not private. Edit it until it holds only "
        "public knowledge, and declare it."
        if schema.draft
        else "This schema is declared public. An edit makes it a draft again."
    )
    check, check_code = shared.check_on(v.data, "logistic", v.reg_lambda)
    return Result(
        files=files(v.data),
        is_handout=False,
        notice=f"{state} It predicts “{schema.target}” from {counted(schema.width, 'feature')}.",
        check=check,
        checked=shared.CHECKED,
        footnote=(
            "A number is clipped to its range, so give typical values, not extremes. A category that is "
            "not listed counts as none. A rare one can give a person away: delete it, as you would a "
            f"column's line to leave that out.{shared.credit(v.data)}"
        ),
        code=f"{shared.IMPORTS}\n\n{shared.loading(v.data)}\n{check_code}\nprint(schema, check)",
    )


def files(data: str | Dataset) -> dict[str, Callable[[], bytes]]:
    return {"schema.json": schema_text(dataset_of(data).schema).encode}


def form(v: Values) -> str:
    is_unread = type(v.data) is Unready
    return (text.errors([v.data.reason]) if is_unread else _editor(v.data, subject(v))) + overrides(
        v
    )


def overrides(v: Values) -> str:
    return uploads.form("upload", None if _editing(v)["source"] else v.upload)


def targets(held: Unfinished) -> str:
    names = {str(name): str(name) for name in held.frame}
    choice = menu('data-do="edit" data-about="target"', names, held.target)
    return f'<label class="target"><span>Column to predict</span>{choice}</label>'


@remember
def _editor(data: Any, shown: str) -> str:
    held, reason = as_typed(data), obstacle(data)
    buttons = text.row(
        targets(held),
        text.button("Declare all of this public", "edit", shown, 'data-about="declare"'),
        text.button("Draft anew", "edit", more='data-about="redraft"'),
        "" if isinstance(data, Unready) else text.download("Schema as JSON", "schema.json"),
        uploads.button("schema", "Upload a schema"),
    )
    box = (
        f'<label class="schema"><span>Schema</span><textarea data-do="edit" data-about="type" rows="12" '
        f'maxlength="{LONGEST}" spellcheck="false">\n{escape(held.typed)}</textarea></label>'
    )
    remarks = text.errors([reason]) if reason else text.paragraph(_remarks(data), "lesson")
    return text.preview(held.frame, 3) + buttons + remarks + box


def _remarks(data: str | Dataset) -> str:
    frame, schema = dataset_of(data).frame, dataset_of(data).schema
    used = {key(name) for name in (schema.target, *schema.numbers, *schema.categories)}
    left_out = ", ".join(f"“{name}”" for name in frame if key(name) not in used)
    return " ".join([*([f"It leaves out {left_out:.300}."] if left_out else []), *misfits(data)])


def described(editing: dict[str, Any], upload: File | None) -> Described | Unready:
    """The source's table, with the user's schema for the target, or its own, or else a draft."""
    if source := editing["source"]:
        frame, own, credit = (data := dataset_of(source)).frame, data.schema, data.credit
    elif isinstance(table := upload.table if upload else Unready("Upload a table."), Unready):
        return table
    else:
        frame, own, credit = table, None, ""
    if (target := editing["target"]) not in map(str, frame):
        # The last column of few values is likeliest to be it.
        few = (n for n in frame.columns[::-1] if 2 <= frame[n][:5000].nunique() <= MOST_CATEGORIES)
        target = str(next(few, frame.columns[-1]))
    edit = editing["edits"].get(target, {})
    is_as_edited = edit.get("table") == _table_name(editing, upload)
    held = Unfinished(
        edit.get("problem", "") if is_as_edited else "", frame, target, edit.get("typed", "")
    )

    def make() -> Schema:
        if "typed" not in edit:
            is_own = own and not edit and key(own.target) == key(target)
            return own if own and is_own else Schema.infer(frame, target)
        schema = _typed_schema(edit["typed"], target, edit["draft"])
        if is_as_edited:
            return schema
        return _carried_over(schema, edit["misfits"], frame) or Schema.infer(frame, target)

    return held if held.reason else _attempt(held, make, credit, editing)


def edited(v: Values, how: str, given: Any) -> dict[str, Any]:
    """The ``editing`` after a choice of "target", a "redraft", a "type", a "declare" or a "file"."""
    held, editing = as_typed(v.data), _editing(v)
    if how == "declare" and given != subject(v):
        raise ValueError(f"{shared.BEHIND} Nothing was declared.")
    if how == "target":
        return editing | {"target": given}
    edit: dict[str, Any] = {"table": _table_name(editing, v.upload)}
    if how != "redraft":
        held = replace(held, typed=given[:LONGEST] if how == "type" else held.typed)
        typed = partial(_typed_schema, held.typed, held.target, how != "declare")
        make = (lambda: Schema.load(io.BytesIO(given.whole()))) if how == "file" else typed
        data = _attempt(held, make, "", editing)
        held = as_typed(data)
        edit |= {"typed": held.typed, "problem": held.reason, "draft": True, "misfits": []}
        if isinstance(data, Dataset):
            edit |= {"draft": data.schema.draft, "misfits": misfits(data)}
    return editing | {"target": held.target, "edits": editing["edits"] | {held.target: edit}}


def is_described(v: Values) -> bool:
    """Whether the data came of the present ``editing``. Python may hand back what an earlier one made."""
    return isinstance(v.data, Unready) or getattr(v.data, "editing", None) is v.editing


def _editing(v: Values) -> dict[str, Any]:
    return v.editing if is_described(v) else UNEDITED | {"source": v.data}


def fingerprint(v: Values, *more: Any) -> str:
    """A name for the table, and for ``more``. A button carries it, to say what it was shown beside."""
    return hashlib.sha256(repr((_table_name(_editing(v), v.upload), more)).encode()).hexdigest()


def subject(v: Values) -> str:
    """It leaves out the schema's text, since the click that declares that may also end its typing."""
    return fingerprint(v, as_typed(v.data).target)


def _table_name(editing: dict[str, Any], upload: File | None) -> str:
    source = editing["source"] or (upload and upload.digest)
    return str(id(source.frame) if isinstance(source, Dataset) else source)


def as_typed(data: Any) -> Unfinished:
    if isinstance(data, Unfinished):
        return data
    if isinstance(data, Unready):
        raise ValueError(data.reason)
    frame, schema = dataset_of(data).frame, dataset_of(data).schema
    typed = documents.lay_out({name: getattr(schema, name) for name in EDITED})
    return Unfinished("", frame, str(column_named(frame, schema.target).name), typed)


def _attempt(
    held: Unfinished, make: Callable[[], Schema], credit: str, editing: dict[str, Any]
) -> Described | Unfinished:
    try:
        if (schema := make()).target_range or not schema.width:
            raise ValueError(NO_CLASSES)
        if (weights := schema.width * len(schema.classes)) > MOST_WEIGHTS:
            raise ValueError(
                f"That makes {weights:,} weights, and a page takes {MOST_WEIGHTS:,}. Use fewer columns."
            )
        schema.encode(held.frame[:1])
    except Exception as error:
        return replace(held, reason=explain(error))
    return Described(held.frame, schema, credit, editing)


def _carried_over(schema: Schema, known: list[str], frame: pd.DataFrame) -> Schema | None:
    """The user's schema for a new table. If it misses anything new there, it is a draft again."""
    try:
        if obstacle(data := Dataset(frame, schema, "")):
            return replace(schema, classes=Schema.infer(frame, schema.target).classes, draft=True)
        return schema if set(misfits(data)) <= set(known) else replace(schema, draft=True)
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
