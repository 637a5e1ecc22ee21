"""A masked array or a pandas object is more than its numbers, and f may need the rest.

The checker moves bare numbers. Before f sees them they get their mask or their labels back. A
missing entry stays missing, so its slope is 0.
"""

import sys
from typing import Any

import numpy as np


def is_wrapped(x: Any) -> bool:
    return isinstance(x, np.ma.MaskedArray) or _is_labelled(x)


def gaps(x: Any) -> np.ndarray:
    """Where a wrapped array has no value."""
    return x.isna().to_numpy() if _is_labelled(x) else np.ma.getmaskarray(x)


def unwrapped(x: Any, like: Any) -> Any:
    """The numbers of an argument or its gradient, in the order of ``like``, with 0 in its gaps."""
    if not is_wrapped(like) or np.shape(x) != like.shape:
        return x
    if _is_labelled(x) and _is_labelled(like):
        pairs = list(zip(x.axes, like.axes, strict=True))
        if all(ours.is_unique and set(ours) == set(theirs) for ours, theirs in pairs):
            x = x.reindex_like(like)
    if not is_wrapped(x):
        # A number where the argument has none is a claim, and is checked.
        return np.where(gaps(like) & np.isnan(x), 0, x)
    numbers = np.array(x.fillna(0).to_numpy() if _is_labelled(x) else x.filled(0))
    numbers = numbers if numbers.dtype.kind == "f" else numbers.astype(float)
    return np.where(gaps(x) & ~gaps(like), np.nan, numbers)


def wrapped(x: np.ndarray, like: Any) -> Any:
    """``x`` with the mask or the labels of ``like``."""
    if _is_labelled(like):
        labelled = type(like)(np.where(gaps(like), np.nan, x), *like.axes)
        return labelled.rename(like.name) if like.ndim == 1 else labelled
    return np.ma.array(x, mask=gaps(like).copy()) if is_wrapped(like) else x


def _is_labelled(x: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(x, pandas.Series | pandas.DataFrame)
