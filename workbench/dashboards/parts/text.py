"""Words on the page. Panel's text panes run HTML, so everything that may be a user's is escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import pandas as pd
import panel as pn

from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE, RED

STYLE = f"""
:host {{ font-family: Roboto, Helvetica, Arial, sans-serif; font-size: 14px; line-height: 1.45; }}
p {{ margin: 0; }}
.notice {{ font-size: 16px; min-height: 2.9em; }}
.older {{ opacity: .35; }}
.quiet {{ opacity: .72; font-size: 13px; }}
.error {{ border-left: 4px solid {RED}; background: {RED}22; padding: 8px 12px; margin: 4px 0;
          white-space: pre-wrap; overflow-wrap: anywhere; }}
.lesson {{ border-left: 4px solid {BLUE}; background: {BLUE}18; padding: 8px 12px; margin: 4px 0; }}
.verdict {{ border-radius: 1em; padding: 2px 10px; margin-right: 8px; font-weight: 700;
            white-space: nowrap; background: {ORANGE}33; font-size: 13px; }}
.verdict.right {{ background: {GREEN}33; }}
.verdict.wrong {{ background: {RED}44; }}
.wide {{ overflow-x: auto; }}
h3 {{ font-size: 14px; margin: 12px 0 4px; }}
pre {{ background: {GREY}1a; padding: 12px; border-radius: 6px; overflow-x: auto; margin: 0;
       font-size: 12.5px; user-select: all; }}
table.rows {{ border-collapse: collapse; font-size: 12.5px; white-space: nowrap; margin: 6px 0; }}
.rows th, .rows td {{ padding: 3px 12px 3px 0; text-align: left; border-bottom: 1px solid {GREY}33; }}
.rows small {{ display: block; font-weight: 400; opacity: .72; }}
button.copy {{ font: inherit; font-weight: 400; color: {BLUE}; background: none; margin-left: 12px;
               border: 1px solid {BLUE}88; border-radius: 4px; cursor: pointer; }}
.busy {{ height: 3px; background: linear-gradient(90deg, transparent, {BLUE}, transparent) 0 0/50%;
         animation: slide 1s linear infinite; }}
@keyframes slide {{ to {{ background-position: 100% 0; }} }}
"""
# navigator.clipboard exists only under https, which a classroom's server does not have.
COPY = """const box = document.body.appendChild(document.createElement('textarea'));
box.value = this.parentNode.nextSibling.textContent; box.style.position = 'fixed'; box.select();
document.execCommand('copy'); box.remove(); this.textContent = 'Copied'; this.focus()"""


class _Pane(pn.pane.HTML):
    def _update(self, ref: Any, model: Any) -> None:
        # Panel would resend the stylesheets too, and in a notebook as links to its own website.
        model.text = self._get_properties(model.document)["text"]


def pane(html: str = "", **options: object) -> pn.pane.HTML:
    """A full-width place for the markup that the functions below make."""
    options = {"sizing_mode": "stretch_width", "margin": (2, 0), **options}
    return _Pane(html, stylesheets=[STYLE], disable_math=True, **options)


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
    button = f'<button class="copy" onclick="{COPY}">Copy</button>'
    return f"<h3>The same in Python{button}</h3><pre>{escape(code)}</pre>"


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

    def short(value: Any) -> str:
        if pd.isna(value) is True:
            return ""
        words = f"{value:.7g}" if isinstance(value, float) else str(value).replace("\n", " ")
        return words if len(words) <= 40 else words[:39] + "…"

    def heading(name: Any, column: pd.Series) -> str:
        kind, gaps = "numbers" if column.dtype.kind in "iuf" else "text", int(column.isna().sum())
        return f"{short(name)}\n{kind}" + (f", {gaps:,} missing" if gaps else "")

    shown = frame.iloc[:, :columns]
    size = f"{len(frame):,} rows and {frame.shape[1]:,} columns."
    return paragraph(" ".join([size, *frame.attrs.get("notes", [])]), "quiet") + table(
        [heading(name, column) for name, column in shown.items()],
        [map(short, row) for row in shown.head(rows).itertuples(index=False, name=None)],
    )
