"""Words on the page. Panel's text panes run HTML, so everything that may be a user's is escaped."""

from html import escape
from typing import Any

import panel as pn

from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE, RED

STYLE = f"""
:host {{ font-family: Roboto, Helvetica, Arial, sans-serif; font-size: 14px; line-height: 1.45; }}
p {{ margin: 0; }}
.notice {{ font-size: 16px; min-height: 2.9em; }}
.quiet {{ opacity: .72; font-size: 13px; }}
.error {{ border-left: 4px solid {RED}; background: {RED}22; padding: 8px 12px; margin: 4px 0; }}
.lesson {{ border-left: 4px solid {BLUE}; background: {BLUE}18; padding: 8px 12px; margin: 4px 0; }}
.verdict {{ border-radius: 1em; padding: 2px 10px; margin-right: 8px; font-weight: 700;
            white-space: nowrap; background: {ORANGE}33; font-size: 13px; }}
.verdict.right {{ background: {GREEN}33; }}
.verdict.wrong {{ background: {RED}44; }}
.wide {{ overflow-x: auto; }}
h3 {{ font-size: 14px; margin: 12px 0 4px; }}
pre {{ background: {GREY}1a; padding: 12px; border-radius: 6px; overflow-x: auto; margin: 0;
       font-size: 12.5px; user-select: all; }}
.busy {{ height: 3px; background: linear-gradient(90deg, transparent, {BLUE}, transparent) 0 0/50%;
         animation: slide 1s linear infinite; }}
@keyframes slide {{ to {{ background-position: 100% 0; }} }}
"""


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


def verdict_line(verdict: str, detail: str) -> str:
    return (
        f'<span class="verdict {verdict}">Gradient check: {verdict}</span>'
        f'<span class="quiet">{escape(detail)}</span>'
    )


def code_block(code: str) -> str:
    return f"<h3>The same in Python</h3><pre>{escape(code)}</pre>"
