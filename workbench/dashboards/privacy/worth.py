"""What a released model says of itself: its private scores, and where its ε went."""

from html import escape

from workbench.dashboards.parts import text
from workbench.privacy.models import Model

NAMES = {"auc": "AUC", "f1": "F1", "r2": "R²", "mae": "mean error"}


def markup(model: Model) -> str:
    scores = [
        # An error has the target's units, and so no natural scale.
        _bar(
            NAMES.get(name, name),
            f"{x.estimate:.3g}",
            f"{x.low:.3g} to {x.high:.3g}".replace("inf", "∞"),
            *(x / (2 * x.estimate or 1) if name == "mae" else x),
        )
        for name, x in model.scores.items()
    ]
    steps = [
        _bar(str(step), f"{x.share:.0%}", f"{x.rows} rows", x.share, 0, x.share)
        for step, x in model.spending.iterrows()
    ]
    apart = "No row is both trained on and held out, so those spend the same share."
    return text.columns(
        f'<h3>Private scores, with 95% intervals</h3><div class="gauges">{"".join(scores)}</div>',
        f'<h3>The share of μ² that each step spent</h3><div class="gauges">{"".join(steps)}</div>'
        + text.paragraph(apart, "quiet"),
    ) + text.paragraph(" ".join(model.remarks), "lesson")


def _bar(name: str, figure: str, note: str, at: float, low: float, high: float) -> str:
    at, low, high = (100 * min(max(x, 0), 1) for x in (at, low, high))
    band = f'<i style="left: {low:.1f}%; width: {high - low:.1f}%"></i>'
    track = f'<div>{band}<b style="left: {at:.1f}%"></b></div>'
    return f'<span>{escape(name)}</span><b>{figure}</b>{track}<span class="quiet">{escape(note)}</span>'
