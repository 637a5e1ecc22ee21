"""The audit's tab: an attack on the real mechanism, and on three broken ones."""

import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.dashboards.parts import charts
from workbench.dashboards.parts.drawing import Plots
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Values
from workbench.dashboards.privacy import shared
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE, RED
from workbench.privacy.auditing import lower_bound
from workbench.privacy.recipe import INTERCEPT
from workbench.studies.neighbours import AUDITED, attack, audited_pair, clean_weights

DRAWS = 20_000
MECHANISMS = {
    "none": "the real one",
    "divided": "Δ divided by the batch size",
    "intercept": "no noise on the intercept",
    "seed": "one seed for every fit",
}


def uses(v: Values) -> set[str]:
    return {"flaw", "epsilon", "delta"}


def compute(v: Values) -> Result:
    began = time.perf_counter()
    found = attack(v.flaw, epsilon=v.epsilon, delta=v.delta, draws=DRAWS)
    seconds, bound = time.perf_counter() - began, found.epsilon_lower_bound
    reach = float(lower_bound(found.trials, 0, found.trials, v.delta))
    if bound > v.epsilon:
        verdict = f"Caught: it claims ε = {v.epsilon:g}, but its true ε is at least {bound:.2f}"
    elif v.epsilon >= reach:
        verdict = f"Out of reach: these draws can refute no ε above {reach:.2f}, and they show {bound:.2f}"
    else:
        verdict = f"Not refuted: it claims ε = {v.epsilon:g}, and the attack shows only {bound:.2f}"
    loss = shared.make_loss(AUDITED["loss"], AUDITED["reg_lambda"])
    check, check_code = shared.check_training(loss, *audited_pair()[0])
    return Result(
        body=[Attack.of(v, found)],
        table=partial(_table, found),
        notice=(
            f"{verdict}, at 95% confidence. Of {found.trials:,} fresh outputs from each table, the test "
            f"fires on {found.hits:,} from one and {found.false_alarms:,} from the other. "
            + _cause(v.flaw)
        ),
        check=check,
        checked=shared.CHECKED,
        ran=f"Auditing {2 * DRAWS:,} outputs took {1000 * seconds:.0f} ms.",
        footnote=(
            "This is a simulation on two generated tables of 1,000 rows, built so that their one "
            "different label moves the weights by nearly Δ. An audit can refute a guarantee, never prove one."
        ),
        code=_code(v, check_code),
    )


def _cause(flaw: str) -> str:
    """What lets the attack through, or stops it, in the audited tables' own numbers."""
    (first, bound), (second, _) = (clean_weights(table, **AUDITED) for table in audited_pair())
    moves = f"One label moves the weights by {np.linalg.norm(first - second):.3g}"
    intercepts = f"{INTERCEPT * first[-1]:.4f} from one table and {INTERCEPT * second[-1]:.4f}"
    return {
        "none": f"{moves}, and the noise is made to hide Δ = {bound:.3g}.",
        "divided": f"{moves}, but the noise is made to hide only Δ/50 = {bound / 50:.3g}.",
        "intercept": f"The intercept has no noise, so it is always {intercepts} from the other.",
        "seed": "Every fit adds the same noise, so each table always gives the same output.",
    }[flaw]


def _table(found: Any) -> pd.DataFrame:
    return pd.DataFrame(found.scores.T, columns=["table", "neighbour"]).assign(note="simulation")


class Attack(Plots):
    _layout = "pairs"

    def __init__(self) -> None:
        self._bars = charts.source("scores", "left right first second")
        self._cut = charts.source("threshold", "x y")
        self._rates = charts.source("rates", "false_alarms hits allowed")
        scores = charts.chart(
            "What the attacker sees (simulation)", "an output's score", "outputs", height=440
        )
        bars = {
            name: scores.quad(
                "left", "right", column, 0, color=colour, alpha=0.6, line_width=0, source=self._bars
            )
            for name, column, colour in (
                ("the table", "first", BLUE),
                ("its neighbour", "second", ORANGE),
            )
        }
        cut = scores.line("x", "y", color=RED, width=2, source=self._cut)
        charts.add_legend(scores, bars | {"the test's threshold": cut})
        ranges = {"x_range": charts.fixed(0, 1), "y_range": charts.fixed(0, 1.02)}
        rates = charts.chart(
            "Every threshold", "share of false alarms", "share of hits", height=440, **ranges
        )
        on = {"source": self._rates}
        allowed = rates.varea(
            "false_alarms", "false_alarms", "allowed", color=GREEN, alpha=0.25, **on
        )
        chance = rates.line("false_alarms", "false_alarms", color=GREY, line_dash="dashed", **on)
        measured = rates.line("false_alarms", "hits", color=RED, width=3, **on)
        charts.add_legend(
            rates, {"the attack": measured, "what ε allows": allowed, "guessing": chance}
        )
        self.view = scores, rates

    def draw(self, v: Values, found: Any) -> None:
        scores = found.scores
        low, high = np.quantile(scores, [0.001, 0.999])
        edges = np.linspace(low - 0.2, high + 0.2, 61)
        first, second = (np.histogram(side, edges)[0] for side in scores)
        charts.fill(self._bars, left=edges[:-1], right=edges[1:], first=first, second=second)
        charts.fill(self._cut, x=[found.threshold] * 2, y=[0, max(*first, *second)])
        false_alarms, growth = np.linspace(0, 1, 201), np.exp(v.epsilon)
        thresholds = np.quantile(scores[0], 1 - false_alarms)
        hits = 1 - np.searchsorted(np.sort(scores[1]), thresholds, "right") / scores.shape[1]
        allowed = np.minimum(
            growth * false_alarms + v.delta, 1 - (1 - v.delta - false_alarms) / growth
        )
        charts.fill(
            self._rates, false_alarms=false_alarms, hits=hits, allowed=np.minimum(allowed, 1)
        )


def _code(v: Values, check_code: str) -> str:
    mistake = {
        "intercept": "\n    noise[:, -1] = 0  # The mistake.",
        "seed": "\n    noise[:] = wb.privacy.sample_noise(3, rng=42, **size)  # The mistake.",
    }
    divided = " / 50)  # The mistake." if v.flaw == "divided" else ")"
    return f"""{shared.IMPORTS}

def mechanism(y, draws, rng):
    model = wb.privacy.BoltOnClassifier(
        epsilon=np.inf, classes=[0, 1], shuffle=False,
        {shared.keywords(AUDITED)},
    ).fit(X, y)
    size = dict(epsilon={v.epsilon}, delta={v.delta}, sensitivity=model.sensitivity_{divided}
    noise = wb.privacy.sample_noise(3, draws=draws, rng=rng, **size){mistake.get(v.flaw, "")}
    return np.append(model.coef_, model.intercept_ / 0.25) + noise

X, y = np.array([[0.0, 1.0]] * 999 + [[1.0, 0.0]]), np.ones(1000, int)
found = wb.privacy.audit(mechanism, y, np.append(y[:-1], 0), draws={DRAWS}, delta={v.delta})
{check_code}
print(found, check)"""
