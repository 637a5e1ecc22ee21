"""A figure of a privacy audit."""

import numpy as np
from matplotlib.axes import Axes

from workbench.plots.canvas import canvas
from workbench.plots.palette import BLUE, ORANGE, RED
from workbench.privacy.auditing import Audit


def audit_scores(found: Audit, *, ax: Axes | None = None) -> Axes:
    """What the attacker of an `audit` sees from each table. The more they overlap, the better."""
    ax = canvas(ax, "an output's score", "outputs")
    low, high = np.quantile(found.scores, [0.001, 0.999])
    edges = np.linspace(low - 0.2, high + 0.2, 61).tolist()
    ax.hist(found.scores[0], edges, color=BLUE, alpha=0.6, label="the table")
    ax.hist(found.scores[1], edges, color=ORANGE, alpha=0.6, label="its neighbour")
    ax.axvline(found.threshold, color=RED, label="threshold")
    ax.set(
        title=f"The true ε is at least {found.epsilon_lower_bound:.2f} (95% confidence)",
        ylim=(0, 1.25 * ax.get_ylim()[1]),
    )
    ax.legend(loc="upper center", ncols=3, fontsize="small", framealpha=1, edgecolor="none")
    return ax
