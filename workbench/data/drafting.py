"""Draft a schema's ranges and categories from a table, for a person to review.

A range is the typical one, the 5th to 95th percentile. From minimum to maximum, one outlier would
squeeze all other rows together, under the noise.
"""

import math
import warnings
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from workbench.data.matching import column_named, key, meaning, merged
from workbench.data.nonfeatures import is_date, is_free_text, is_identifier

MOST_CATEGORIES = 50


def draft_fields(frame: pd.DataFrame, target: str) -> dict[str, Any]:
    """The keywords of a `Schema`. Constants, dates, free text and identifiers are left out."""
    labels = column_named(frame, target)
    classes = _values(labels)
    if not 2 <= len(classes) <= MOST_CATEGORIES:
        raise ValueError(
            f"A target needs 2 to {MOST_CATEGORIES} distinct values, but {target!r} has "
            f"{len(classes):,}. Choose another column, or group its values."
        )
    numbers, categories = {}, {}
    for name, column in frame.items():
        name, column = str(name), _present(column)
        if key(name) == key(target) or is_identifier(name, column):
            continue
        if is_date(column) or is_free_text(name, column):
            continue
        if column.dtype.kind in "iuf":
            if limits := _typical_range(column.to_numpy(float)):
                numbers[name] = limits
        elif len(values := _values(column)) > 1:
            categories[name] = _in_order(values[:MOST_CATEGORIES])
    if not numbers and not categories:
        raise ValueError(
            f"Beside {target!r} the table has only constants, dates, free text and identifiers. "
            "Add a column to predict from, or write the Schema by hand."
        )
    features = {"numbers": numbers, "categories": categories}
    return {"target": str(labels.name), "classes": _in_order(classes), **features}


def _present(column: pd.Series) -> pd.Series:
    """The cells that are not missing, with a dtype for numbers if they are numbers."""
    column = column.dropna().infer_objects()
    decimals = column.dtype.kind == "O" and all(isinstance(x, Decimal) for x in column)
    return column.astype(float) if decimals else column


def _values(column: pd.Series) -> list[Any]:
    """The distinct values, commonest first, each in its commonest spelling."""
    if both := merged(column):
        warnings.warn(
            f"The column {column.name!r} holds both {both}, which count as one value. If they "
            "differ, rename one.",
            stacklevel=4,
        )
    counts, spellings = column.value_counts(), dict[Any, Any]()
    for value in counts.index[counts > 0].tolist():
        spellings.setdefault(meaning(value), int(value) if _is_whole(value) else value)
    return [value for meant, value in spellings.items() if meant not in ("", None)]


def _is_whole(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer()


def _in_order(values: list[Any]) -> list[Any]:
    numeric = all(isinstance(value, int | float) for value in values)
    return sorted(values, key=None if numeric else key)


def _typical_range(x: np.ndarray) -> tuple[float, float] | None:
    """A column that is nearly all one value needs wider percentiles. A constant one has no range."""
    x = x[np.isfinite(x)]
    for tail in (5, 1, 0) if len(x) else ():
        low, high = np.percentile(x, [tail, 100 - tail], method="nearest").tolist()
        if high / 2 - low / 2 > 0:
            # Two digits of the width, so that the years 1993 to 2008 do not both become 2000.
            digits = 1 - math.floor(math.log10(high / 2 - low / 2) + math.log10(2))
            return round(low, digits) + 0.0, round(high, digits) + 0.0
    return None
