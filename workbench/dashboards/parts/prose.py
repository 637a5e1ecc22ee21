"""A teacher's docstring is Markdown, with TeX between dollar signs. HTML in it stays text."""

from html import escape
from typing import Any

from markdown_it import MarkdownIt
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from mdit_py_plugins.dollarmath import dollarmath_plugin

_STROKES = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}


def rendered(words: str, *, links: bool = True) -> str:
    """The markup. A card on the home page is a link itself, so it can hold none.

    >>> print(rendered("**Notice** <this>, at $5 or $6."), end="")
    <p><strong>Notice</strong> &lt;this&gt;, at $5 or $6.</p>
    """
    reader = MarkdownIt("js-default").use(
        dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True, renderer=_math
    )
    for rule in () if links else ("link_open", "link_close"):
        reader.add_render_rule(rule, lambda *_: "")
    return reader.render(words)


def _math(tex: str, _: Any) -> str:
    """Outlines need no script, so they show in a notebook and in a saved page too."""
    try:
        path = TextPath((0, 0), f"${' '.join(tex.split())}$", size=100)
    except ValueError:  # It is more TeX than matplotlib knows.
        return f"<code>{escape(tex)}</code>"
    left, low, width, height = path.get_extents().padded(4).bounds
    strokes = "".join(
        _STROKES[kind] + " ".join(f"{x:.1f}" for x in points) if kind in _STROKES else "Z"
        for points, kind in path.iter_segments(simplify=False)
    )
    return (
        f'<svg role="img" aria-label="{escape(tex)}" viewBox="{left:.0f} {-low - height:.0f} '
        f'{width:.0f} {height:.0f}" style="height: {height / 100:.2f}em; margin: 0; vertical-align: '
        f'{low / 100:.2f}em"><path transform="scale(1 -1)" fill="currentColor" d="{strokes}"/></svg>'
    )
