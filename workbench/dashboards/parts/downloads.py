"""A page as one HTML file, for a visitor to take away."""

import json
from collections.abc import Mapping
from html import escape

from workbench.dashboards.parts import scripts

BRACKET = r"\u003c"  # In JSON, where a plain < could end the script.


def as_html(title: str, screen: Mapping[str, str], step: int | None) -> bytes:
    """One page of what is on the screen, with every script inside it."""
    link = ", ".join(f"{name} = {value}" for name, value in json.loads(screen["link"]).items())
    parts = "".join(screen[name] for name in ("remarks", "notice", "verdict", "body", "below"))
    plots = {key: x for key, x in screen.items() if key.startswith("plots ")}
    needed = ["Bokeh"] if plots else ["Plotly"] if "data-relief" in parts else []
    held = {"plots": plots, "step": step, "scripts": [*map(scripts.library, needed)]}
    return f"""<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>
<meta name="viewport" content="width=device-width"><style>{scripts.own("page.css")}</style>
<main class="workbench saved"><h1>{escape(title)}</h1>{parts}<p class="quiet">{escape(link)}</p></main>
<script type="application/json" id="held">{json.dumps(held).replace("<", BRACKET)}</script>
<script type="module">{scripts.own("plots.js")}
showSaved(document.querySelector("main"), JSON.parse(held.textContent))</script></html>""".encode()
