"""Name the slip behind a wrong gradient, if one of the usual ones explains every entry compared."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.checks.probing import FEW, Leaf
from workbench.checks.report import Finding


def misshapen(subject: str, found: tuple[int, ...], model: str, wanted: tuple[int, ...]) -> str:
    words = f"{subject} has the wrong shape: {found}, where {model} has {wanted}."
    if found == wanted[::-1]:
        words += " It is transposed."
    elif found[len(found) - len(wanted) :] == wanted and np.prod(found) > np.prod(wanted):
        words += " Sum it over its leading axes."
    return words


def wrong_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> Finding:
    words = misshapen(f"The gradient of {name}", found, name, wanted)
    return Finding("wrong", words, max_error=np.inf)


@dataclass(frozen=True)
class Mismatch:
    """Claimed numbers beside the true ones, as flat arrays. A slip is named if undoing it mends all."""

    subject: str
    claimed: np.ndarray
    true: np.ndarray
    tolerance: np.ndarray
    wrong: np.ndarray  # Which entries are.

    def explains(self, repaired: np.ndarray, slack: float = 1) -> bool:
        """Whether the repair mends every entry, and by far more than the tolerance alone could."""
        left, gap = np.abs(repaired - self.true), np.abs(self.claimed - self.true)
        return bool((left <= 2 * slack * self.tolerance).all() and left.max() < gap.max() / 20)

    def fit(self, x: np.ndarray, y: np.ndarray) -> float:
        """The multiple of x that is nearest to y, trusting each entry as far as it deserves."""
        x, y = x / (self.tolerance + 1e-300), y / (self.tolerance + 1e-300)
        return float((x / abs(x).max()) @ y / ((x / abs(x).max()) @ x))

    @property
    def varied(self) -> bool:
        """Any one number is some multiple of another, so a fitted pattern needs two that differ."""
        sizes = np.abs(self.true[self.wrong])
        return bool(np.ptp(sizes) > 1e-3 * sizes.max())

    @property
    def factor(self) -> float:
        """The multiple of the truth that was claimed, or 0 if it is no multiple."""
        factor = self.fit(self.true, self.claimed)
        fits = factor and self.explains(self.claimed / factor, max(1, 1 / abs(factor)))
        return factor if fits else 0.0

    def turned(self, transposed: np.ndarray | None) -> str:
        if self.explains(-self.claimed):
            return f"{self.subject} has the wrong sign."
        if transposed is not None and self.explains(transposed):
            return f"{self.subject} is transposed."
        return ""

    def scaled(self, batch_sizes: Collection[int]) -> str:
        if not (factor := self.factor):
            return ""
        fitted, slack = max(abs(factor), 1 / abs(factor)), max(1, 1 / abs(factor))

        def fits(times: float) -> bool:
            rest = (fitted / times) ** np.sign(abs(factor) - 1)
            return self.explains(self.claimed / factor * rest, slack)

        # No more digits than the evidence asks for.
        times = next(filter(fits, (float(f"{fitted:.{n}g}") for n in range(1, 8))), fitted)
        whole = round(fitted) if fits(round(fitted)) and not fits(round(fitted) + 0.5) else None
        if not ((self.varied or whole) and fitted > 1 + 1e-6):
            return ""
        size = "large" if abs(factor) > 1 else "small"
        words = f"{self.subject} is too {size} by a factor of {whole or times:.7g}"
        if whole != 1 and whole in batch_sizes:
            words += ", which is the batch size"
        return f"{words}, and has the wrong sign." if factor < 0 else f"{words}."


def _mirror(index: tuple[int, ...] | None) -> tuple[int, ...] | None:
    return index and (*index[:-2], index[-1], index[-2])


def pattern(
    evidence: Sequence[tuple[Leaf, Finding]], batch_sizes: Collection[int], cotangent: float
) -> str:
    """The slip that explains an array's findings at every point. If none does, nothing is guessed."""
    compared = [
        (leaf, e)
        for leaf, finding in evidence
        for e in finding.entries
        if e.index is not None and e.verdict in ("right", "wrong")
    ]
    leaf, finding = evidence[0]
    wrong, subject = (
        [e for _, e in compared if e.verdict == "wrong"],
        f"The gradient of {leaf.name}",
    )
    # At a kink there is no one true slope to repair towards.
    if not wrong or any(e.kink for _, e in compared):
        return ""
    # A repair may move one entry's rounding to another.
    claimed, true, tolerance = np.array(
        [(e.analytic, e.numeric, e.tolerance + at.allowance.max()) for at, e in compared]
    ).T
    point = np.array([at.point.reshape(at.shape)[e.index] for at, e in compared])
    failed = np.array([e.verdict == "wrong" for _, e in compared])
    mismatch = Mismatch(subject, claimed, true, tolerance, failed)
    explains = mismatch.explains

    if not np.isfinite(claimed).all():
        return f"{subject} holds NaN or an infinity, where the function has a slope."
    if not any(at.analytic.any() for at, _ in evidence):
        return f"{subject} is zero, but the function depends on it."
    if not true.any():
        return f"The function does not depend on {leaf.name} here. Does it use its argument?"
    swapped = None
    if len(leaf.shape) > 1 and leaf.shape[-1] == leaf.shape[-2]:
        swapped = np.array([at.analytic.reshape(at.shape).mT[e.index] for at, e in compared])
    if words := mismatch.turned(swapped):
        return words
    if swapped is not None:
        slopes = {(id(at), e.index): e.numeric for at, e in compared}
        mirrored = np.array([slopes.get((id(at), _mirror(e.index)), np.nan) for at, e in compared])
        known = ~np.isnan(mirrored)
        if known.sum() > 3 and explains(np.where(known, claimed + (true - mirrored) / 2, true)):
            return (
                f"{subject} holds only for symmetric changes, as if f read both triangles. To check "
                f"that, begin f with ({leaf.name} + {leaf.name}.T) / 2."
            )

    # Rounding, too, is some multiple of the gradient.
    if any(abs(e.numeric) > 4 * e.tolerance for e in wrong) and mismatch.factor:
        if cotangent != 1 and explains(claimed * cotangent, 2):
            return f"{subject} ignores its incoming gradient, which the pullback must multiply by."
        if words := mismatch.scaled(batch_sizes):
            return words

    strength = mismatch.fit(point, true - claimed)
    if mismatch.varied and explains(claimed + strength * point):
        if strength < 0:
            return (
                f"{subject} has a term {-strength:.4g}·{leaf.name} too many, as from a regulariser."
            )
        return (
            f"{subject} lacks the term {strength:.4g}·{leaf.name}, as from a forgotten regulariser."
        )
    places = list(dict.fromkeys(map(str, wrong)))
    if np.isfinite(finding.detectable) and len(places) <= min(FEW, leaf.point.size // 4):
        return f"{subject} is right but for isolated entries: {', '.join(places)}."
    return ""
