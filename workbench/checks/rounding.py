"""How coarsely f really rounds, which the dtype of its result does not tell.

Part of f may work in float32, or add a small number to a large one. Seen closely, f is then a
staircase. The smallest steps stay on one stair and agree on a slope that f does not have. So the
stairs are measured: as scatter where steps cross many, and as one jump where they cross none.
"""

from collections.abc import Callable

import numpy as np

from workbench.checks.differences import Samples

SPACINGS = 8.0 ** -np.arange(2, 8) / 2
FARTHEST = 4.0 ** np.arange(-1, 6)  # Steps past the sweep, in search of any move at all.
REAL_JUMP = 1e-5  # Beside all that f does out there, a larger jump is meant, like that of floor.


def scatter(along: Callable[[float], np.ndarray], eps: float) -> np.ndarray | float:
    """The noise in each result of f, which ``along`` gives at a distance along some line.

    Fifth differences of evenly spaced values cancel a smooth function and leave its noise (Moré and
    Wild, 2011). Curvature and kinks leave less as the spacing shrinks. Only noise stays level.
    """

    def level(spacing: float) -> np.ndarray:
        values = np.array([along(k * spacing) for k in range(2, 10)])
        # The squares of a fifth difference's coefficients sum to 252.
        left = np.abs(np.diff(values, 5, axis=0)).max(axis=0) / np.sqrt(252)
        usual = eps * (np.abs(values).max(axis=0) + np.ptp(values, axis=0) / (8 * spacing))
        return np.where(left > 16 * usual, left, 0)

    if not (second := level(SPACINGS[1])).any():
        return 0.0
    levels = np.array([level(SPACINGS[0]), second, *map(level, SPACINGS[2:])])
    low, middle, high = np.sort([levels[:-2], levels[1:-1], levels[2:]], axis=0)
    return np.where(high < 8 * low, middle, 0).max(axis=0)


def stair(change: Callable[[float], float], samples: Samples, eps: float) -> float:
    """The height of the first stair, where f stood still for the smallest steps.

    ``change`` gives how far f moves for a step. Bisection finds the spot where it starts to. If it
    starts smoothly, as a ReLU does, the height is next to nothing.
    """
    heights, far = [0.0], FARTHEST * max(samples.scale, 1)
    for sign, near in ((1, samples.ahead), (-1, samples.behind)):
        if not len(near) or near[-1] != 0:
            continue
        steps = sign * np.append(samples.steps[::-1], far)
        moves = np.nan_to_num(np.abs([*near[::-1], *map(change, sign * far)]), posinf=0)
        if not moves.any():
            continue
        first = np.flatnonzero(moves)[0]
        still, moved, height = steps[first - 1], steps[first], moves[first]
        for _ in range(48):
            if (move := abs(change(middle := (still + moved) / 2))) > 0:
                moved, height = middle, move
            else:
                still = middle
        if height <= max(REAL_JUMP, 4 * eps) * moves.max():
            heights.append(float(height))
    return max(heights)
