"""From samples of f and a claimed slope to a verdict. "Right" is a promise, so it needs evidence."""

import numpy as np

from workbench.checks.differences import Samples, Slope, estimate
from workbench.checks.report import Verdict

SAFETY = 10  # A gap counts once it is this many times the estimated error.
BLURRED = 1e-2  # With a tolerance above this share of the slopes at stake, agreement means little.


def judge(
    samples: Samples, analytic: float, allowance: float, negligible: float
) -> tuple[Verdict, Slope, float]:
    """The verdict on ``analytic``, whose own rounding is ``allowance``; the slope; the tolerance."""
    slope = estimate(samples)
    verdict = _compare(samples, slope, analytic, allowance, negligible)
    moved = (samples.ahead != 0) & (samples.behind != 0)
    if verdict in ("wrong", "inconclusive") and len(moved) and not moved[-1]:
        # The smallest steps changed nothing. Either f is flat, or it rounds more coarsely than its
        # dtype shows, as when it works in float32 inside. Then the larger steps know better.
        coarse = estimate(samples.where(moved))
        second = _compare(samples, coarse, analytic, allowance, negligible)
        if second != "wrong" and coarse.error < abs(coarse.value - slope.value) / SAFETY:
            verdict, slope = second, coarse
    return verdict, slope, float(SAFETY * slope.error + allowance)


@np.errstate(all="ignore")
def _compare(
    samples: Samples, slope: Slope, analytic: float, allowance: float, negligible: float
) -> Verdict:
    if not np.isfinite(slope.error):
        return "inconclusive"
    tolerance = SAFETY * slope.error + allowance
    if not abs(analytic - slope.value) <= tolerance + slope.kink:  # NaN lands here too.
        return "wrong"
    if slope.kink:
        return "kink"
    # At a minimum the slope is 0, so the stakes are the slopes nearby, where the steps reached.
    nearby = np.abs([samples.ahead, samples.behind]) / samples.steps
    widest = nearby[:, np.isfinite(nearby).all(axis=0)][:, 0]
    stakes = max(abs(analytic), abs(slope.value), *widest, negligible * bool(widest.any()))
    return "right" if stakes == 0 or SAFETY * slope.error <= BLURRED * stakes else "inconclusive"
