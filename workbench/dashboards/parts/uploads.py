"""A visitor's own table: held in memory for that visitor alone, and read as told."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import panel as pn
import panel_material_ui as mui

from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import Background, explain
from workbench.dashboards.parts.layout import Shelf
from workbench.dashboards.parts.picking import FileButton
from workbench.dashboards.parts.settings import split_names
from workbench.data.tables import read_upload


def _truth(typed: str) -> bool | str:
    return {"true": True, "false": False}.get(typed.lower(), typed)


def _count(typed: str) -> int | str:
    return int(typed) if typed.isdecimal() else typed


def _listed(typed: str) -> list[str]:
    return [word.strip("'\" ") for word in split_names(typed.strip("[]"))]


# How the text of each box becomes an override of `read_table`. An empty box leaves it to the reader.
OVERRIDES: dict[str, Callable[[str], Any]] = {
    "separator": lambda typed: {"\\t": "\t", "tab": "\t", "space": " "}.get(typed, typed),
    "decimal": str,
    "encoding": str,
    "header": _truth,
    "skip_rows": _count,
    "skip_footer": _count,
    "skip_subtotals": _truth,
    "sheet": str,
    "names": _listed,
    "text": _listed,
    "missing": _listed,
}


def loading(frame: pd.DataFrame, name: str) -> str:
    """The line of printed code that gives ``name`` this table."""
    return (
        f"{name} = {frame.attrs['code']}" if "code" in frame.attrs else f"# {name} is your table."
    )


class TableUpload:
    """A ``button`` for a table, and a ``form`` with the overrides that correct how it is read.

    ``on_table`` gets each table that is read, or None if it could not be. The table's ``attrs``
    have the file's ``name``, and as ``code`` the call that reads it in Python.
    """

    def __init__(
        self,
        label: str,
        on_table: Callable[[pd.DataFrame | None], None],
        on_busy: Callable[[bool], None],
        kind: str = "upload",
    ) -> None:
        self._on_table, self._background = on_table, Background(on_busy)
        self._file: tuple[str, bytes] | None = None
        self._problem, self._boxes = text.pane(margin=0), dict[str, Any]()
        self._overrides = Shelf()
        self.button = FileButton(label, self._receive, self._refuse, kind)
        self.form = pn.Column(
            self._problem, self._overrides, sizing_mode="stretch_width", css_classes=["unsaved"]
        )

    def _receive(self, name: str, content: bytes) -> None:
        self._file = name, content
        look: Any = {"size": "small", "width": 150, "margin": (8, 8, 4, 0)}
        self._boxes = {
            name: mui.TextInput(label=name, css_classes=[f"override-{name}"], **look)
            for name in OVERRIDES
        }
        for box in self._boxes.values():
            box.param.watch(self._read, "value")
        advice = "To correct how the file is read, fill in a box: 2 for skip_rows, say."
        self._overrides[:] = [
            text.pane(text.paragraph(advice, "quiet")),
            pn.FlexBox(*self._boxes.values()),
        ]
        self._read()

    def _refuse(self, sentence: str) -> None:
        """The file never arrived. The last one must not pass for it."""
        self._background.cancel()
        self._file, self._overrides[:] = None, []
        self._fail(sentence)

    def _read(self, *_: Any) -> None:
        typed = {name: box.value.strip() for name, box in self._boxes.items() if box.value.strip()}
        if self._file:
            self._background.submit(partial(self._attempt, self._file, typed))

    def _attempt(self, file: tuple[str, bytes], typed: dict[str, str]) -> Callable[[], None]:
        name, content = file
        # A message says decimal=",", and whoever copies that brings the quotes along.
        overrides = {key: OVERRIDES[key](_unquoted(value)) for key, value in typed.items()}
        try:
            frame = read_upload(content, **overrides)
        except Exception as error:
            return partial(self._fail, explain(error))
        arguments = [repr(name), *(f"{key}={value!r}" for key, value in overrides.items())]
        frame.attrs["code"] = f"wb.data.read_table({', '.join(arguments)})"
        frame.attrs["name"] = name
        frame.attrs["notes"].insert(0, f"The file is “{name:.80}”.")
        return partial(self._succeed, frame)

    def _succeed(self, frame: pd.DataFrame) -> None:
        self._problem.object = ""
        try:
            self._on_table(frame)
        except ValueError as error:
            self._fail(str(error))

    def _fail(self, sentence: str) -> None:
        self._problem.object = text.errors([f"{sentence} Until then, this file is not used."])
        self._on_table(None)


def _unquoted(typed: str) -> str:
    is_quoted = typed[0] in "'\"" and typed.count(typed[0]) == 2 and typed[-1] == typed[0]
    return typed[1:-1] if is_quoted else typed
