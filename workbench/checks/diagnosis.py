"""Name the slip behind a wrong gradient, if one of the usual ones explains every entry compared."""

from collections.abc import Collection, Sequence

import numpy as np

from workbench.checks.probing import FEW, Leaf
from workbench.checks.report import Finding


def wrong_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> Finding:
    words = f"The gradient of {name} has the wrong shape: {found}, where {name} has {wanted}."
    if found == wanted[::-1]:
        words += " It is transposed."
    elif found[len(found) - len(wanted) :] == wanted:
        words += " Sum it over its leading axes."
    return Finding("wrong", words, max_error=np.inf)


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

    def explains(repaired: np.ndarray, slack: float = 1) -> bool:
        """Whether the repair mends every entry, and by far more than the tolerance alone could."""
        left = np.abs(repaired - true)
        return bool(
            (left <= 2 * slack * tolerance).all() and left.max() < np.abs(claimed - true).max() / 20
        )

    def fit(x: np.ndarray, y: np.ndarray) -> float:
        """The multiple of x that is nearest to y, trusting each entry as far as it deserves."""
        x, y = x / (tolerance + 1e-300), y / (tolerance + 1e-300)
        return float((x / abs(x).max()) @ y / ((x / abs(x).max()) @ x))

    if not np.isfinite(claimed).all():
        return f"{subject} holds NaN or an infinity, where the function has a slope."
    if not any(at.analytic.any() for at, _ in evidence):
        return f"{subject} is zero, but the function depends on it."
    if not true.any():
        return f"The function does not depend on {leaf.name} here. Does it use its argument?"
    if explains(-claimed):
        return f"{subject} has the wrong sign."
    if len(leaf.shape) > 1 and leaf.shape[-1] == leaf.shape[-2]:
        swapped = [at.analytic.reshape(at.shape).mT[e.index] for at, e in compared]
        if explains(np.array(swapped)):
            return f"{subject} is transposed."
        slopes = {(id(at), e.index): e.numeric for at, e in compared}
        mirrored = np.array([slopes.get((id(at), _mirror(e.index)), np.nan) for at, e in compared])
        known = ~np.isnan(mirrored)
        if known.sum() > 3 and explains(np.where(known, claimed + (true - mirrored) / 2, true)):
            return (
                f"{subject} holds only for symmetric changes, as if f read both triangles. To check "
                f"that, begin f with ({leaf.name} + {leaf.name}.T) / 2."
            )

    # Any one number is some multiple of another, so a fitted pattern needs two that differ.
    sizes = np.abs([e.numeric for e in wrong])
    varied = np.ptp(sizes) > 1e-3 * sizes.max()
    factor = fit(true, claimed)
    # Rounding, too, is some multiple of the gradient.
    measured = any(abs(e.numeric) > 4 * e.tolerance for e in wrong)
    if factor and measured and explains(claimed / factor, slack := max(1, 1 / abs(factor))):
        fitted = max(abs(factor), 1 / abs(factor))

        def fits(times: float) -> bool:
            return explains(claimed / factor * (fitted / times) ** np.sign(abs(factor) - 1), slack)

        # No more digits than the evidence asks for.
        times = next(filter(fits, (float(f"{fitted:.{n}g}") for n in range(1, 8))), fitted)
        whole = round(fitted) if fits(round(fitted)) and not fits(round(fitted) + 0.5) else None
        if cotangent != 1 and explains(claimed * cotangent, 2):
            return f"{subject} ignores its incoming gradient, which the pullback must multiply by."
        if (varied or whole) and fitted > 1 + 1e-6:
            size = "large" if abs(factor) > 1 else "small"
            words = f"{subject} is too {size} by a factor of {whole or times:.7g}"
            if whole != 1 and whole in batch_sizes:
                words += ", which is the batch size"
            return f"{words}, and has the wrong sign." if factor < 0 else f"{words}."

    strength = fit(point, true - claimed)
    if varied and explains(claimed + strength * point):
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
