"""Every guess has an override, and leaves a note. Every stage measures an upload against its limits.

The overrides are checked up front. The limits cannot be, since a small file may unpack into a huge table.
"""

from collections.abc import Iterable
from dataclasses import InitVar, dataclass
from typing import Any

from workbench.arrays.arguments import check_choice, check_count

MOST_BYTES = 50_000_000
LIMITS = {
    "size": (MOST_BYTES, "50 MB"),
    "unpacked": (MOST_BYTES, "50 MB once unpacked"),
    "rows": (1_000_000, "1,000,000 rows"),
    "columns": (1_000, "1,000 columns"),
    # Room for an empty line after every row, and for the largest file at two bytes a cell.
    "lines": (3_000_000, "3,000,000 lines, counting empty ones"),
    "cells": (MOST_BYTES // 2, "25,000,000 cells, counting empty ones"),
}


@dataclass(kw_only=True)
class Reader:
    """One reading of a file, and what the caller said about it. ``None`` leaves a matter open."""

    limited: InitVar[bool]
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    skip_subtotals: bool | None = None
    sheet: str | int | None = None
    names: Any = None
    text: Any = ()
    missing: Any = ()
    keeps_strays: bool = (
        False  # Whether a word among numbers stays in its cell, for the caller to count.
    )

    def __post_init__(self, limited: bool) -> None:
        self.notes, self.is_limited = list[str](), limited
        check_choice("decimal", self.decimal, [None, ".", ","])
        check_choice("skip_subtotals", self.skip_subtotals, [None, True, False])
        if self.header is not None and not isinstance(self.header, bool):
            raise ValueError(
                f"header must be True, False or None, but it is {self.header!r}. "
                "For a header further down, give skip_rows."
            )
        mark = self.separator
        if mark is not None and (not isinstance(mark, str) or len(mark) != 1 or mark in '"\r\n'):
            raise ValueError(
                rf"separator must be one character, such as ';' or '\t', but it is {mark!r}."
            )
        for name in ("skip_rows", "skip_footer"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), at_least=0)
        for name in ("names", "text", "missing"):  # Each becomes a tuple of strings.
            given = getattr(self, name)
            if isinstance(given, str) or not isinstance(given, Iterable):
                given = [] if given is None else [given]
            setattr(self, name, tuple(str(item).strip() for item in given))

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def limit(self, **counts: int) -> None:
        for name, count in counts.items():
            most, words = LIMITS[name]
            if self.is_limited and count > most:
                raise ValueError(
                    f"The file has more than {words}, the limit for an upload. "
                    "Upload a part of it, or call wb.data.read_table in Python, which has no limit."
                )


def shorten(text: str) -> str:
    """The text in quotes, cut to a length that suits a message."""
    return repr(text if len(text) <= 40 else text[:39] + "…")
