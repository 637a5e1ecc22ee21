"""From samples of f and a claimed slope to a verdict. "Right" is a promise, so it needs evidence."""

from dataclasses import dataclass

import numpy as np

from workbench.checks.differences import Samples, Slope, estimate
from workbench.checks.report import Verdict

SAFETY = 10  # A gap counts once it is this many times the estimated error.
FLOAT32_SEES = 4.0**-8  # Steps down to this fraction of an entry survive rounding to float32.
BLURRED = 1e-2  # Past this fraction of the slopes at stake, a tolerance confirms nothing.


@dataclass(frozen=True)
class Claim:
    """An analytic slope. The other fields are those of a `Leaf`, for this slope."""

    value: float
    allowance: float
    cancelling: float
    negligible: float

    def tolerance(self, slope: Slope) -> float:
        own = self.allowance + 16 * self.cancelling * np.sqrt(slope.curvature)
        return float(SAFETY * slope.error + own)


def judge(samples: Samples, claim: Claim) -> tuple[Verdict, Slope, float]:
    """The verdict on the claim, the numeric slope, and the tolerance."""
    slope = estimate(samples)
    verdict = _compare(samples, slope, claim)
    # Stairs can be too wide to measure, as when some of f works in half precision. The smallest
    # steps then miss that part, and agree with each other. The larger ones know better.
    moved = (samples.ahead != 0) & (samples.behind != 0)
    for keep in (moved, samples.steps >= FLOAT32_SEES * samples.scale):
        if verdict in ("wrong", "inconclusive") and not keep.all():
            coarse = estimate(samples.where(keep))
            second = _compare(samples, coarse, claim)
            apart = coarse.error < abs(coarse.value - slope.value) / SAFETY
            if apart and (second == "right" or (second != "wrong" and keep is moved)):
                verdict, slope = second, coarse
    return verdict, slope, claim.tolerance(slope)


@np.errstate(all="ignore")
def _compare(samples: Samples, slope: Slope, claim: Claim) -> Verdict:
    if not np.isfinite(slope.error):
        return "inconclusive"
    # NaN lands here too.
    if not abs(claim.value - slope.value) <= claim.tolerance(slope) + slope.kink:
        return "inconclusive" if _steeper_than_the_steps(samples, claim) else "wrong"
    if slope.kink:
        return "kink"
    # At a minimum the slope is 0, so the stakes are the slopes nearby, where the steps reached.
    nearby = np.abs([samples.ahead, samples.behind]) / samples.steps
    widest = nearby[:, np.isfinite(nearby).all(axis=0)][:, 0]
    stakes = max(abs(claim.value), abs(slope.value), *widest, claim.negligible)
    return "right" if stakes == 0 or SAFETY * slope.error <= BLURRED * stakes else "inconclusive"


def _steeper_than_the_steps(samples: Samples, claim: Claim) -> bool:
    """Whether each smaller step gives over twice the slope, and even the last is short of the claim."""
    last = samples.central[-5:] / claim.value
    return len(last) == 5 and bool(
        last[0] > 0 and (last[1:] > 2 * last[:-1]).all() and last[-1] < 1
    )
