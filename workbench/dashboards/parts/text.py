"""Words on the page, as markup. Everything that may be a user's is escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import pandas as pd


def paragraph(words: str, kind: str) -> str:
    return f'<p class="{kind}">{escape(words)}</p>' if words else ""


def errors(sentences: list[str]) -> str:
    return "".join(f'<p class="error" role="alert">{escape(words)}</p>' for words in sentences)


def listed(words: Sequence[str]) -> str:
    """Words as a sentence lists them.

    >>> listed(["a", "b", "c"])
    'a, b and c'
    """
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def verdict_line(verdict: str, detail: str) -> str:
    return (
        f'<span class="verdict {verdict}">Gradient check: {verdict}</span>'
        f'<span class="quiet">{escape(detail)}</span>'
    )


def code_block(code: str) -> str:
    heading = '<h3>The same in Python<button class="copy">Copy</button></h3>'
    return f"{heading}<pre>{escape(code)}</pre>" if code else ""


def button(label: str, action: str, value: str = "", more: str = "") -> str:
    return f'<button data-do="{action}" value="{value}" {more}>{escape(label)}</button>'


def download(label: str, filename: str) -> str:
    return f'<button data-save="{escape(filename)}">{escape(label)}</button>'


def row(*items: str) -> str:
    return f'<div class="row">{"".join(items)}</div>'


def columns(*items: str) -> str:
    """Side by side, or one below the other where the page is narrow."""
    return f'<div class="columns">{"".join(f"<div>{item}</div>" for item in items)}</div>'


def table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """A table of words. Each line of a heading after its first is in small print."""

    def heading(words: str) -> str:
        first, *rest = escape(words).split("\n")
        return f"<th>{first}{''.join(f'<small>{line}</small>' for line in rest)}</th>"

    lines = ["".join(map(heading, headings))]
    lines += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows]
    return f'<div class="wide"><table class="rows"><tr>{"</tr><tr>".join(lines)}</tr></table></div>'


def preview(frame: pd.DataFrame, rows: int = 5, columns: int = 100) -> str:
    """How a table was read: its size, the reader's notes, each column's kind, and its first rows."""

    def heading(name: Any, column: pd.Series) -> str:
        kind, gaps = "numbers" if column.dtype.kind in "iuf" else "text", int(column.isna().sum())
        return f"{_short(name)}\n{kind}" + (f", {gaps:,} missing" if gaps else "")

    shown = frame.iloc[:, :columns]
    size = f"{len(frame):,} rows and {frame.shape[1]:,} columns."
    return paragraph(" ".join([size, *frame.attrs.get("notes", [])]), "quiet") + table(
        [heading(name, column) for name, column in shown.items()], cells(shown.head(rows))
    )


def cells(frame: pd.DataFrame, missing: str = "") -> list[Iterable[str]]:
    return [[_short(x, missing) for x in row] for row in frame.itertuples(index=False, name=None)]


def _short(value: Any, missing: str = "") -> str:
    if pd.isna(value) is True:
        return missing
    words = f"{value:.7g}" if isinstance(value, float | complex) else str(value).replace("\n", " ")
    return words if len(words) <= 80 else words[:79] + "…"
