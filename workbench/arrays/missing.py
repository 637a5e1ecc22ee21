"""``np.asarray`` drops a mask in silence, and the number that was hidden then counts as data.

So whatever takes a user's array does one of two things first. Where a value may be missing, a
masked entry becomes NaN. Anywhere else it is an error.
"""

import sys
from typing import Any

import numpy as np
import optree
from numpy.ma import MaskedArray


def has_masked(x: Any) -> bool:
    """Whether an array, or a list of them, has a masked entry."""
    if isinstance(x, (list, tuple)):
        # A long list has few types, and they are found without a loop in Python.
        leaves = optree.tree_leaves(x)
        may_hide = any(issubclass(kind, MaskedArray) for kind in set(map(type, leaves)))
        return may_hide and any(map(has_masked, leaves))
    return isinstance(x, MaskedArray) and not x.dtype.names and np.ma.is_masked(x)


def refuse_masked(x: Any, name: str) -> None:
    if has_masked(x):
        raise ValueError(
            f"{name} has masked entries, but none of its values may be missing. Give them a value "
            "with .filled(value), or leave them out."
        )


def masked_as_nan(x: Any) -> Any:
    """``x`` with NaN for each masked entry. Anything without a mask comes back as it is.

    >>> masked_as_nan(np.ma.masked_equal([1, 9999], 9999))
    array([ 1., nan])
    """
    if not has_masked(x):
        return x
    if isinstance(x, list | tuple):
        return [*map(masked_as_nan, x)]
    # Only floats and objects can hold NaN.
    dtype = float if x.dtype.kind in "biu" else object if x.dtype.kind in "USTmM" else x.dtype
    filled = np.array(x.data, dtype)
    filled[x.mask] = np.nan
    return filled[()]


def na_as_nan(cells: np.ndarray) -> np.ndarray:
    """An array of objects with NaN for pandas' NA, which no float can be made from."""
    pandas = sys.modules.get("pandas")
    return np.where(pandas.isna(cells), np.nan, cells) if pandas else cells
