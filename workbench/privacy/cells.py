"""Read each cell on its own.

NumPy gives a list one dtype, so a single "?" among the labels would turn every 1 into "1". One row
would then change all the others, which no bound on the sensitivity allows for.
"""

import inspect
import math
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from workbench.arrays.devices import on_gpu, to_host
from workbench.arrays.missing import has_masked, masked_as_nan
from workbench.data.matching import cells_of, number

_RECODING = "sklearn.ensemble", "sklearn.multiclass"


def as_numbers(X: Any) -> np.ndarray:
    """A table of shape (rows, features), with NaN for a cell that is masked or is no number."""
    if isinstance(X, pd.DataFrame):
        words = X.select_dtypes(exclude=["number", "bool"]).dtypes
        if names := [name for name, dtype in words.items() if dtype != np.dtype(object)]:
            raise ValueError(
                f"X's columns {names} are not numbers. Convert them, or encode X with a wb.data.Schema."
            )
        X = X.to_numpy() if len(words) else X.to_numpy(float, na_value=np.nan)
    X = masked_as_nan(X)
    X = np.array(X, object) if isinstance(X, list | tuple) else to_host(X) if on_gpu(X) else X
    if isinstance(X, np.ndarray) and X.dtype == object:
        X = np.array([*map(_number, X.flat)]).reshape(X.shape)
    return check_array(X, ensure_all_finite=False, input_name="X")


def as_labels(y: Any) -> np.ndarray:
    """Labels, each as it was given. A missing one must not turn the others into floats."""
    if isinstance(y, list | tuple):
        return np.array(masked_as_nan(y), object)
    if isinstance(getattr(y, "dtype", None), pd.api.extensions.ExtensionDtype):
        return np.fromiter(cells_of(pd.Series(y)), object, len(y))
    return to_host(y.astype(object) if has_masked(y) else y)


def check_holds(dtype: Any, classes: Sequence[Any], name: str) -> None:
    """A dtype is public. So this may be raised, where a label that is none of the classes may not."""
    held = [x for x in map(number, classes) if math.isfinite(x)]
    held = [
        x
        for x in held
        if dtype.kind == "f" or x in (0, 1) or (dtype.kind != "b" and x.is_integer())
    ]
    if dtype.kind in "biuf" and len(held) < 2:
        raise ValueError(
            f"{name} has the dtype {dtype}, which cannot hold the classes {list(classes)!s:.200}. Declare "
            f"the labels as they are in {name}. If scikit-learn has recoded them, encode them as 0, 1, … "
            "yourself, and declare those."
        )


def check_not_recoded(classes: Sequence[Any]) -> None:
    """Some of scikit-learn hands a classifier 0, 1, … for the labels. Who is calling is public too."""
    if list(map(number, classes)) == list(range(len(classes))):
        return
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module, method = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        for_scores = method == "_fit_and_predict" and frame.f_locals.get("method") != "predict"
        if module.startswith(_RECODING) or (module.startswith("sklearn.") and for_scores):
            raise ValueError(
                f"scikit-learn recodes the labels to 0, 1, … here, so they are not the classes "
                f"{list(classes)!s:.200}. Encode y that way yourself, and declare those classes."
            )


def _number(cell: Any) -> float:
    if isinstance(cell, dict):  # scikit-learn's checks ask for this error, in these words.
        raise TypeError("A cell of X is a dict, but the argument must be a string or a number.")
    return number(cell)
