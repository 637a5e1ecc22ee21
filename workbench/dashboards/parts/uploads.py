"""A visitor's own file: held in memory for that visitor alone, and read as told."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from html import escape

import pandas as pd

from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import explain
from workbench.dashboards.parts.fields import Kept
from workbench.data.tables import MOST_BYTES, read_upload
from workbench.data.tables.overrides import OVERRIDES, overrides_from

TOO_LARGE = (
    f"The file has more than {MOST_BYTES / 1e6:g} MB, the limit for an upload. Upload a part of it, "
    "or read it in Python with wb.data.read_table, which has no limit."
)


@dataclass(frozen=True, eq=False)
class Unready:
    """What stands in the place of a table that cannot be used, so that no earlier one passes for it."""

    reason: str


@dataclass(frozen=True, eq=False)
class File:
    name: str
    content: bytes = field(repr=False)
    refusal: str = ""  # Why it never arrived.
    typed: Mapping[str, str] = field(default_factory=dict)  # The text of each override's box.

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest() + json.dumps(self.typed, sort_keys=True)

    @cached_property
    def table(self) -> pd.DataFrame | Unready:
        """Its ``attrs`` have the file's ``name``, and as ``code`` the call that reads it in Python."""
        try:
            overrides = overrides_from(self.typed)
            frame = read_upload(self.whole(), **overrides)
        except Exception as error:
            return Unready(f"{explain(error)} Until then, “{self.name:.80}” is not used.")
        arguments = [repr(self.name), *(f"{key}={value!r}" for key, value in overrides.items())]
        frame.attrs |= {"name": self.name, "code": f"wb.data.read_table({', '.join(arguments)})"}
        frame.attrs["notes"].insert(0, f"The file is “{self.name:.80}”.")
        return frame

    def whole(self) -> bytes:
        if self.refusal:
            raise ValueError(self.refusal)
        return self.content


class Upload(Kept):
    """A `File`, or None. The browser keeps its content too."""

    def text(self, value: File) -> str:
        return json.dumps({"name": value.name, "refusal": value.refusal, "typed": value.typed})


def button(name: str, label: str) -> str:
    """It gives its file to the `Upload` of this name, or else to the page's action."""
    box = f'<input type="file" data-upload="{name}" data-limit="{MOST_BYTES}" title="">'
    return f'<label class="button file upload-{name}">{label}{box}</label>'


def form(name: str, file: File | None) -> str:
    """The overrides that correct how the file is read."""
    if file is None or file.refusal:
        return ""
    advice = "To correct how the file is read, fill in a box: 2 for skip_rows, say."
    boxes = (
        f'<label class="override-{key}"><span>{key}</span><input data-do="override" '
        f'data-about="{name}.{key}" value="{escape(file.typed.get(key, ""))}"></label>'
        for key in OVERRIDES
    )
    return f'<div class="unsaved">{text.paragraph(advice, "quiet")}{text.row(*boxes)}</div>'


def loading(frame: pd.DataFrame, name: str) -> str:
    """The line of printed code that gives ``name`` this table."""
    code = frame.attrs.get("code")
    return f"{name} = {code}" if code else f"# {name} is your table."
