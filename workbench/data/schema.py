"""A schema encodes each row from that row alone.

Standardising a column, or collecting its categories, reads every row, so replacing one person would
change everybody's features and break a privacy bound. A schema states ranges and categories up
front, as public knowledge.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from workbench.arrays.arguments import check_number


@dataclass(frozen=True, kw_only=True)
class Schema:
    """The target and its classes, each number's typical range, and each category's values.

    Names and categories match regardless of case, spaces and a final full stop.

    >>> schema = Schema(target="y", classes=["no", "yes"], numbers={"age": (20, 70)},
    ...                 categories={"job": ["cook", "pilot"]})
    >>> X, y = schema.encode(pd.DataFrame({"Age": [99], "job": ["Pilot"], "y": ["yes."]}))
    >>> X.round(3), y
    (array([[0.707, 0.   , 0.707]]), array([1]))
    """

    target: str
    classes: Sequence[Any]
    numbers: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    categories: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.numbers and not self.categories:
            raise ValueError("A schema needs a feature. Give it numbers, categories or both.")
        _check_distinct("The columns", [self.target, *self.numbers, *self.categories], at_least=2)
        _check_distinct("classes", self.classes, at_least=2)
        for name, values in self.categories.items():
            _check_distinct(f"The categories of {name!r}", values, at_least=1)
        for name, limits in self.numbers.items():
            if np.shape(limits) != (2,):
                raise ValueError(f"The range of {name!r} is {limits!r}. Give (low, high).")
            low = check_number(f"The low end of {name!r}", limits[0])
            check_number(f"The high end of {name!r}", limits[1], above=low)

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Features of shape (rows, features), each row of norm 1 or all zero, and class indices.

        A number is clipped to its range, which is mapped to [−1, 1]. A category is one-hot. Missing
        and unknown values give zeros, and a missing or undeclared label gives −1.
        """
        blocks = []
        for name, (low, high) in self.numbers.items():
            values = pd.to_numeric(_column(frame, name), errors="coerce")
            clipped = np.clip(values.to_numpy(np.float64, na_value=np.nan), low, high)
            centred = (clipped - (low / 2 + high / 2)) / (high / 2 - low / 2)
            blocks.append(np.nan_to_num(centred)[:, None])
        for name, known in self.categories.items():
            blocks.append(_positions(_column(frame, name), known)[:, None] == np.arange(len(known)))
        X = np.hstack(blocks, dtype=np.float64)
        norms = np.linalg.norm(X, axis=1, keepdims=True)
        X /= np.where(norms == 0, 1, norms)
        return X, _positions(_column(frame, self.target), self.classes)


def _key(value: Any) -> str:
    """The form in which two spellings of a name are equal. 1, 1.0 and "1" are one category."""
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        value = int(float(value)) if isinstance(value, float | np.floating) else value
    return "".join(str(value).split()).removesuffix(".").casefold()


def _check_distinct(what: str, values: Sequence[Any], *, at_least: int) -> None:
    if isinstance(values, str) or len(values) < at_least:
        raise ValueError(f"{what} must be a list of at least {at_least}, but got {values!r}.")
    seen: dict[str, Any] = {}
    for value in values:
        if _key(value) in seen:
            raise ValueError(
                f"{what} include both {seen[_key(value)]!r} and {value!r}, which match. Keep one."
            )
        seen[_key(value)] = value


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    found = [i for i, column in enumerate(frame.columns) if _key(column) == _key(name)]
    if len(found) != 1:
        raise ValueError(
            f"The schema needs one column named {name!r}, but the table has {len(found)}. "
            f"Rename a column; the table's are {list(frame.columns)}."
        )
    return frame.iloc[:, found[0]]


def _positions(column: pd.Series, known: Sequence[Any]) -> np.ndarray:
    """Each cell's position in ``known``, or −1."""
    lookup = {_key(value): position for position, value in enumerate(known)}
    if column.dtype == object:  # True equals 1, so whichever came first would stand for both.
        return np.array(
            [-1 if pd.isna(x) is True else lookup.get(_key(x), -1) for x in column], int
        )
    codes, distinct = pd.factorize(column)  # A missing cell has code −1: the last entry below.
    return np.array([*(lookup.get(_key(value), -1) for value in distinct), -1])[codes]
