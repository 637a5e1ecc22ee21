"""From samples of f and a claimed slope to a verdict. "Right" is a promise, so it needs evidence."""

import numpy as np

from workbench.checks.differences import Samples, Slope, estimate
from workbench.checks.report import Verdict

SAFETY = 10  # A gap counts once it is this many times the estimated error.
FLOAT32_SEES = 4.0**-8  # Steps down to this share of an entry survive rounding to float32.
BLURRED = 1e-2  # With a tolerance above this share of the slopes at stake, agreement means little.


def judge(
    samples: Samples, analytic: float, allowance: float, negligible: float
) -> tuple[Verdict, Slope, float]:
    """The verdict on ``analytic``, whose own rounding is ``allowance``; the slope; the tolerance."""
    slope = estimate(samples)
    verdict = _compare(samples, slope, analytic, allowance, negligible)
    # f may round more coarsely than its dtype shows, as when some of it works in float32. The
    # smallest steps then miss that part, and agree with each other. The larger ones know better.
    moved = (samples.ahead != 0) & (samples.behind != 0)
    for keep in (moved, samples.steps >= FLOAT32_SEES * samples.scale):
        if verdict in ("wrong", "inconclusive") and not keep.all():
            coarse = estimate(samples.where(keep))
            second = _compare(samples, coarse, analytic, allowance, negligible)
            apart = coarse.error < abs(coarse.value - slope.value) / SAFETY
            if apart and (second == "right" or (second != "wrong" and keep is moved)):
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
    stakes = max(abs(analytic), abs(slope.value), *widest, negligible)
    return "right" if stakes == 0 or SAFETY * slope.error <= BLURRED * stakes else "inconclusive"
