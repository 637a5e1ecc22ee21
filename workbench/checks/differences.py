"""A slope from finite differences, with an honest estimate of its own error.

No single step is right. A large one feels the curvature, and a small one drowns in rounding. So
many steps are tried, and the one that agrees best with its neighbours wins. That agreement is the
error estimate, and a gradient is judged against it, never against a fixed tolerance.
"""

from dataclasses import dataclass

import numpy as np

# Powers of two, so that x + h is exact. Each is multiplied by the scale of the entry.
RELATIVE_STEPS = 4.0 ** -np.arange(2, 17)


def scales_of(x: np.ndarray) -> np.ndarray:
    """The power of two just below each |x|, or 1 where x offers no scale."""
    usable = np.isfinite(x) & (np.abs(x) > 1e-290)
    return np.where(usable, np.ldexp(0.5, np.frexp(np.where(usable, x, 1))[1]), 1)


@dataclass(frozen=True)
class Samples:
    """What happened to f at x + h and x − h, for steps h in falling order."""

    steps: np.ndarray
    ahead: np.ndarray  # f(x + h) − f(x)
    behind: np.ndarray  # f(x − h) − f(x)
    rounding: np.ndarray  # The least that rounding can have done to those two.
    scale: float  # The step that would move x by about its own size.

    @property
    def central(self) -> np.ndarray:
        return (self.ahead - self.behind) / (2 * self.steps)

    def where(self, keep: np.ndarray) -> "Samples":
        return Samples(
            self.steps[keep], self.ahead[keep], self.behind[keep], self.rounding[keep], self.scale
        )


@dataclass(frozen=True)
class Slope:
    """The numeric derivative. At a kink, the slopes on the two sides are ``value ± kink``."""

    value: float
    error: float
    kink: float = 0.0
    step: float = np.nan  # The best one.
    curvature: float = 0.0  # The size of the second derivative.


@np.errstate(all="ignore")
def estimate(samples: Samples) -> Slope:
    """The most trustworthy slope in a sweep. Its error is infinite if there is none."""
    samples = samples.where(np.isfinite(samples.central))
    if len(samples.steps) < 4:
        return Slope(np.nan, np.inf)
    steps, central = samples.steps, samples.central
    ratios = steps[:-1] / steps[1:]

    # Richardson: a central difference is off by c·h², so two steps can cancel c.
    slopes = central[1:] + np.diff(central) / (ratios**2 - 1)
    # Half the gap between the one-sided slopes is kink + c·h. Two steps cancel this c too.
    gaps = (samples.ahead + samples.behind) / (2 * steps)
    kinks = gaps[1:] + np.diff(gaps) / (ratios - 1)

    # Below any good step only rounding is left, which shows how noisy f really is.
    steps, wobble = steps[1:], np.abs(np.diff(slopes))
    smaller = np.maximum.accumulate((wobble * steps[1:])[::-1])[::-1]
    seen = smaller[np.minimum(np.arange(len(steps)), max(len(smaller) - 3, 0))]
    noise = np.maximum(samples.rounding[1:], seen) / steps
    errors = _against_neighbours(slopes) + noise
    # Large steps can agree with each other after leaping over a narrow feature. Smaller ones tell.
    contradiction = np.abs(slopes[:, None] - slopes) - 4 * errors
    errors = np.maximum(errors, np.max(np.triu(contradiction), axis=1))

    best = int(np.argmin(np.nan_to_num(errors, nan=np.inf)))
    kink_errors = _against_neighbours(kinks) + 2 * noise
    is_kink = abs(kinks[best]) > 10 * kink_errors[best]
    kink = float(abs(kinks[best])) if is_kink else 0.0
    curvature = 0.0 if is_kink else float(abs(2 * gaps[best + 1] / steps[best]))
    return Slope(float(slopes[best]), float(errors[best]), kink, steps[best], curvature)


def _against_neighbours(values: np.ndarray) -> np.ndarray:
    """How far each value is from the farther of its neighbours."""
    gaps = np.abs(np.diff(values))
    return np.maximum(np.append(gaps, gaps[-1]), np.insert(gaps, 0, gaps[0]))
