"""One point is thin evidence, so a gradient that can be run is tried at others too.

At w = 0, −2w agrees with 2w. At x = ½, 3x looks like twice 3x². A point close by, with no round
numbers, tells them apart. And where f is so flat that rounding hides its slope, the formula can
still be tested nearer the origin. Another point may be outside f's domain, and then says nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.arrays.dtypes import resolution
from workbench.checks.comparison import Comparison
from workbench.checks.differences import RELATIVE_STEPS, scales_of
from workbench.checks.objective import largest
from workbench.checks.probing import along
from workbench.checks.report import Finding
from workbench.checks.subject import arrays_seen_by

NEAR, FAR = 1 / 64, 1 / 4
# The user did not choose these points, so a formula may lose half of its digits there unblamed.
SLACK = 1e-8


def far(here: Comparison) -> Comparison | None:
    """A point about a fifth further out, which keeps nothing but each entry's sign."""
    x = here.flat
    amounts = FAR * here.rng.uniform(0.5, 1, x.size) * np.maximum(np.abs(x), 1)
    return _at(here, x + np.where(x < 0, -amounts, amounts), alike=False)


def nearby(here: Comparison, side: int = 1) -> Comparison | None:
    """A point of the same kind about 1% inwards, with zeros made positive. Or the other ``side``."""
    x = here.flat
    moves = NEAR * here.rng.uniform(0.5, 1, x.size) * np.where(x == 0, 1, -x)
    # Beside other arrays, one of zeros and ones is a mask or labels.
    for part in here.parts if len(here.parts) > 1 else ():
        if np.array_equal(np.unique(x[part]), (0, 1)):
            moves[part] = 0
    return _at(here, x + side * moves) or (None if side < 0 else _at(here, x + np.abs(moves)))


def gentler(here: Comparison) -> Comparison | None:
    """A point nearer the origin, where little saturates."""
    shrunk = here.flat / max(16, largest(here.flat))
    return _at(here, shrunk * here.rng.uniform(0.9, 1, shrunk.size))


def _at(here: Comparison, flat: np.ndarray, *, alike: bool = True) -> Comparison | None:
    wide = here.objective.wide and (here.precise is not here.native or here.coarsest == np.float64)
    point = []
    for part, x in zip(here.parts, here.point, strict=True):
        moved = flat[part].reshape(x.shape)
        point.append(
            (_of_its_kind(moved, x) if alike else moved).astype(float if wide else x.dtype)
        )
    try:
        there = Comparison(here.objective, point, here.rng, wide=wide).claim()
    except Exception:
        return None
    there.slack = max(SLACK, 64 * there.constants_eps)
    finite = all(np.isfinite(x).all() for x in (there.centre, *there.native))
    return there if finite and there.fits else None


def _of_its_kind(moved: np.ndarray, given: np.ndarray) -> np.ndarray:
    """A formula may hold only for symmetric or triangular matrices, probabilities or unit vectors."""
    if given.ndim == 0 or given.shape[-1] < 2 or not given.any():
        return moved
    near, given = 8 * resolution(given.dtype), given.astype(np.float64)
    if given.ndim > 1 and given.shape[-2] == given.shape[-1] and np.ptp(given) > 0:
        cuts = [cut for cut in (np.tril, np.triu) if (cut(given) == given).all()]
        for cut in cuts:
            moved = cut(moved)
        # The rows of an identity are unit vectors too, but then it could not move at all.
        if len(cuts) == 2:
            return moved
        if largest(given - given.mT) <= near * largest(given):
            moved = (moved + moved.mT) / 2
    for power in (1, 2) if given.min() >= 0 else (2,):
        if largest(np.linalg.norm(given, power, axis=-1) - 1) <= near:
            return moved / np.linalg.norm(moved, power, axis=-1, keepdims=True)
    return moved


def agrees(there: Comparison) -> bool:
    """A quick look, along one direction that moves every entry of every array."""
    size = there.flat.size
    weights = there.rng.integers(8, 16, size) * there.rng.choice([-1, 1], size) / 16
    direction = scales_of(there.flat) * weights
    return along(there.whole(), np.arange(size), direction, RELATIVE_STEPS[1:9]).verdict == "right"


def place(there: Comparison, names: Sequence[str]) -> str:
    if there.flat.size > 4:
        return "another point"
    values = (np.array2string(x, precision=4, separator=", ") for x in there.point)
    return " ".join(", ".join(f"{k} = {x}" for k, x in zip(names, values, strict=True)).split())


def faults(there: Comparison, names: Sequence[str]) -> dict[str, Finding]:
    """The arrays whose gradient is wrong there, with words that say where that is."""
    words = f"This is at {place(there, names)}: the given point hides the mistake."
    if arrays_seen_by(there.objective.gradient):
        words += " If the gradient uses results stored at the given point, pass its values instead."
    return {
        name: replace(finding, diagnosis=f"{finding.diagnosis} {words}")
        for name, finding in there.findings(names).items()
        if finding.verdict == "wrong"
    }
