"""Every guess that the reader makes has an override, and every override is checked up front."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from workbench.arrays.arguments import check_choice, check_count


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the caller said about the file. ``None`` leaves the matter to the reader."""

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

    def __post_init__(self) -> None:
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
            if given is None:
                given = ()
            elif isinstance(given, str) or not isinstance(given, Iterable):
                given = [given]
            object.__setattr__(self, name, tuple(str(item).strip() for item in given))
