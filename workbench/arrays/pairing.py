"""NumPy pairs entries by position, and pandas by label. Where the two disagree, say so.

After ``y.sort_values()`` the rows of ``y`` are no longer beside those of ``X``, though the labels
still tell which belong together. But after ``X.reset_index()`` it is the labels that mislead.
"""

import warnings
from typing import Any


def labels_of(x: Any) -> list[Any]:
    """The index of a Series, or the index and the columns of a DataFrame. An array has none."""
    return x.axes if hasattr(x, "iloc") else []


def warn_if_misaligned(names: str, first: list[Any], second: list[Any]) -> None:
    """Warn if two lists of axes, paired from the left, differ though they have labels in common."""
    for ours, theirs in zip(first, second, strict=False):
        if ours is None or theirs is None or len(ours) != len(theirs) or ours.equals(theirs):
            continue
        ours, theirs = ours.to_flat_index(), theirs.to_flat_index()
        if ours.isin(theirs).any():
            warnings.warn(
                f"{names} have different pandas labels, so the wrong entries may be paired. To "
                "pair by label, use .reindex first. To pair by position, pass .to_numpy().",
                stacklevel=3,
            )
            return
