"""Files that a visitor takes away. Each is made in memory, when its button is pressed."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import panel as pn
import panel_material_ui as mui
from bokeh.embed import file_html
from bokeh.models import Spacer
from bokeh.resources import INLINE

from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import in_thread

# How a formula starts. A lone sign before digits and their marks is harmless, as in -1,5 or +44 20 7946.
FORMULA = r"\s*[=+\-@]|[\t\r]"
SIGNED = r" *[+-][0-9.,'’ \xa0]*(?:[0-9.][eE][+-]?[0-9]+)?%? *"
PAGE = """
{% block postamble %}<meta name="viewport" content="width=device-width"><style>{{ style }}
html, body { display: block; height: auto; }
main { max-width: 1200px; margin: 24px auto; padding: 0 16px; }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(380px, 100%), 1fr));
          gap: 16px; margin: 16px 0; }
</style>{% endblock %}
{% block contents %}<main>{{ above }}<section>
{% for root in roots %}<div>{{ embed(root) }}</div>{% endfor %}
</section>{{ below }}</main>{% endblock %}
"""


def download(label: str, filename: str, make: Callable[[], bytes], *, threaded: bool = True) -> Any:
    """A button for a file. A large table takes seconds to write, so ``make`` runs in a thread.

    One that reads the live plots must not, since only the page's own thread may.
    """

    def made(content: bytes) -> io.BytesIO:
        # The browser saves a file only when its data changes, so the media type counts the presses.
        kind = {filename.rpartition(".")[2]: f"octet-stream;press={button._clicks}"}
        button._mime_types = {"application": kind}
        return io.BytesIO(content)

    async def in_the_background() -> io.BytesIO:
        return made(await in_thread(make))

    button: Any = mui.FileDownload(
        callback=in_the_background if threaded else lambda: made(make()),
        filename=filename,
        label=label,
        size="small",
        margin=(6, 8, 6, 0),
        sx={"textTransform": "none"},
    )
    return button


def as_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8 with the mark that Excel needs. Text that looks like a formula gets a leading quote.

    Other cells stay as they are. ``frame.attrs`` may give the ``separator`` and ``decimal`` mark.

    >>> as_csv(pd.DataFrame({"=a": ["@b", "-1", None], "c": [-1, 2, 3]})).decode("utf-8-sig").split()
    ["'=a,c", "'@b,-1", '-1,2', ',3']
    """

    def inert(cells: pd.Series) -> pd.Series:
        if not (risky := _formulas(cells)).any():
            return cells
        words = cells.astype("string")
        return words.mask(risky, "'" + words)

    table = pd.concat([inert(cells) for _, cells in frame.items()], axis=1)
    return table.to_csv(
        index=False,
        header=inert(_headings(frame)).tolist(),
        sep=frame.attrs.get("separator", ","),
        decimal=frame.attrs.get("decimal", "."),
        lineterminator="\r\n",
    ).encode("utf-8-sig")


def guard_note(frame: pd.DataFrame) -> str:
    """A sentence on the cells that `as_csv` changes, or "" if it changes none.

    >>> print(guard_note(pd.DataFrame({"note": ["+3", "=A1"]})))
    The download puts a ' before 1 cell that looks like a formula: “=A1”, in its row 3, column “note”.
    """
    headings = _headings(frame)
    body = np.column_stack([_formulas(column) for _, column in frame.items()])
    risky = np.vstack([_formulas(headings), body])
    if not (count := risky.sum()):
        return ""
    row, column = np.unravel_index(risky.argmax(), risky.shape)
    first = frame.iat[row - 1, column] if row else headings[column]
    which = (
        "1 cell that looks like a formula:"
        if count == 1
        else f"{count:,} cells that look like formulas. The first is"
    )
    place = f"in its row {row + 1:,}, column “{headings[column]:.40}”"
    return f"The download puts a ' before {which} “{first!s:.40}”, {place}."


def _formulas(cells: pd.Series) -> np.ndarray:
    """Which cells a spreadsheet would run."""
    if cells.dtype.kind in "biuf":
        return np.zeros(len(cells), bool)
    words = cells.astype("string").fillna("")
    return (words.str.match(FORMULA) & ~words.str.fullmatch(SIGNED)).to_numpy(bool)


def _headings(frame: pd.DataFrame) -> pd.Series:
    return pd.Series([str(name) for name in frame.columns], dtype=object)


def as_html(title: str, above: str, view: Any, below: str) -> bytes:
    """One page, with every script inside it, of what ``view`` shows between two pieces of markup."""
    plots, markup = [], []
    for pane in _shown(view):
        if isinstance(pane, pn.pane.Bokeh) and hasattr(pane.object, "renderers"):
            plots.append(pane.object)
        elif isinstance(pane, pn.pane.Plotly):
            markup.append(pane.object.to_html(full_html=False, default_height=520))
        elif isinstance(pane, pn.pane.HTML):
            markup.append(pane.object)
    page = file_html(
        plots or [Spacer()],
        INLINE,
        title,
        template=PAGE,
        template_variables={
            "style": text.STYLE.replace(":host", "body"),
            "above": above,
            "below": "".join([*markup, below]),
        },
        suppress_callback_warning=True,
    )
    return page.encode()


def _shown(view: Any) -> list[Any]:
    if not view.visible or "unsaved" in view.css_classes:
        return []
    is_layout = isinstance(view, pn.layout.ListLike)
    return [pane for child in view for pane in _shown(child)] if is_layout else [view]
