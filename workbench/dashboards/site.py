"""The served site: a home page, and a route for each dashboard."""

from html import escape
from typing import Any

import panel as pn

from workbench.dashboards.boxcox.page import BoxCox
from workbench.dashboards.crossentropy import CrossEntropy
from workbench.dashboards.descent.page import Optimizers
from workbench.dashboards.gradientcheck import GradientCheck
from workbench.dashboards.graphs.page import Tracing
from workbench.dashboards.parts import shell
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.privacy.page import Privacy
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE

# Each dashboard, with the sketch on its card: SVG, 240 wide and 110 high.
DASHBOARDS: dict[type[Dashboard], str] = {
    Privacy: f"""
        <path d="M10 70C100 70 100 20 230 20C130 20 130 104 10 104Z" fill="{BLUE}" opacity=".2"/>
        <path d="M10 20H230" stroke="{GREEN}" stroke-dasharray="6 5"/>
        <path d="M10 88C115 88 110 20 230 20" stroke="{BLUE}" stroke-width="3"/>""",
    BoxCox: f"""
        <path d="M10 100C16 100 18 12 30 12C48 12 44 98 150 100Z" fill="{ORANGE}" opacity=".55"/>
        <path d="M90 100C135 100 135 30 160 30S185 100 230 100Z" fill="{BLUE}" opacity=".6"/>""",
    Optimizers: f"""
        <g stroke="{GREY}" opacity=".6" stroke-width="1" transform="rotate(8 140 58)">
        <ellipse cx="140" cy="58" rx="30" ry="13"/><ellipse cx="140" cy="58" rx="60" ry="28"/>
        <ellipse cx="140" cy="58" rx="94" ry="45"/></g>
        <path d="M44 10L58 86L84 26L94 70L113 44L121 61L132 54L140 58" stroke="{BLUE}"
              stroke-width="2.5" stroke-linejoin="round"/>""",
    CrossEntropy: f"""
        <path d="M45 100V22M95 100V66M145 100V86M195 100V95" stroke="{BLUE}" stroke-width="34"
              opacity=".7"/><g fill="{ORANGE}"><circle cx="45" cy="100" r="6"/>
        <circle cx="95" cy="12" r="6"/><circle cx="145" cy="100" r="6"/>
        <circle cx="195" cy="100" r="6"/></g>""",
    GradientCheck: f"""
        <path d="M20 20H220" stroke="{ORANGE}" stroke-dasharray="6 5"/>
        <path d="M20 40L38 58L52 52L70 76L86 72L104 98L220 30" stroke="{GREEN}" stroke-width="3"
              stroke-linejoin="round"/><circle cx="104" cy="98" r="6" fill="{BLUE}"/>""",
    Tracing: f"""
        <path d="M70 24L120 44M170 24L120 44M120 64V86" stroke="{GREY}"/>
        <g fill-opacity=".25"><g fill="{BLUE}" stroke="{BLUE}">
        <rect x="40" y="4" width="60" height="20" rx="5"/><rect x="140" y="4" width="60" height="20" rx="5"/>
        </g><rect x="90" y="44" width="60" height="20" rx="5" fill="{GREY}" stroke="{GREY}"/>
        <rect x="90" y="86" width="60" height="20" rx="5" fill="{GREEN}" stroke="{GREEN}"/></g>""",
}

HOME_STYLE = f"""
:host {{ font-family: Roboto, Helvetica, Arial, sans-serif; }}
main {{ max-width: 1040px; margin: 40px auto 0; }}
h1 {{ font-size: 32px; line-height: 1.2; margin: 0 0 12px; }}
p {{ font-size: 16px; line-height: 1.5; margin: 0; opacity: .8; max-width: 46em; }}
.cards {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(260px, 1fr)); gap: 20px;
          margin: 32px 0; }}
a {{ border: 1px solid {GREY}55; border-radius: 12px; padding: 20px; color: inherit !important;
     text-decoration: none !important; }}
a:hover, a:focus {{ border-color: {BLUE}; background: {BLUE}11; }}
h2 {{ font-size: 19px; margin: 12px 0 6px; }}
a p {{ font-size: 14px; }}
"""


def home_page() -> Any:
    cards = "".join(
        f'<a href="{kind._route}"><svg viewBox="0 0 240 110" fill="none" stroke-width="2" '
        f'aria-hidden="true">{sketch}</svg><h2>{escape(kind._title)}</h2>'
        f"<p>{escape(kind._summary)}</p></a>"
        for kind, sketch in DASHBOARDS.items()
    )
    content = f"""<main><h1>See, sweep and verify the numerics of machine learning</h1>
        <p>Move a slider and watch what changes. Every page checks its own gradients against finite
        differences as you go, and prints the Python that gives the same numbers.</p>
        <div class="cards">{cards}</div>
        <p>In a notebook, each page is one line: <code>wb.dashboards.Privacy()</code></p></main>"""
    pane = pn.pane.HTML(content, stylesheets=[HOME_STYLE], sizing_mode="stretch_width")
    return shell.page(pane, list(DASHBOARDS))


def page(kind: type[Dashboard]) -> Any:
    """A dashboard in the site's shell."""
    return shell.dashboard_page(kind, list(DASHBOARDS))


def warm_up() -> None:
    """Compile the kernels and fill the caches while the first visitor is still on the home page."""
    for kind in DASHBOARDS:
        kind._compute(kind._defaults())
