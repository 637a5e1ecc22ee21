"""What a cell means must not depend on its column's dtype.

One stray cell makes a reader keep a whole column as text. If 1.0 then no longer matched "1.0", that one
row would have changed all the others, which no privacy bound allows for. So every cell is read alone,
to the same result as text or as a number, and no cell can raise.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

DECIMAL_COMMA = re.compile(
    r"(?![+-]?[1-9]\d{0,2},\d{3}$)[+-]?\d*,\d+"
)  # But 1,234 may be thousands.


def number(cell: Any) -> float:
    """The number that a cell holds or spells, or else NaN.

    >>> number(" 2,5"), number("TRUE"), number("?"), number(None)
    (2.5, 1.0, nan, nan)
    """
    if isinstance(cell, str):
        text = cell.strip().lower()
        text = text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text
        cell = {"true": 1, "false": 0}.get(text, text)
    try:
        return float(cell) if isinstance(cell, str | Real | Decimal | np.bool) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan


def by_number(known: Sequence[Any]) -> dict[float, int]:
    """The position of each value that is a number, and small enough for a float to hold exactly."""
    pairs = [(number(value), position) for position, value in enumerate(known)]
    return {x: position for x, position in reversed(pairs) if abs(x) < 2**53}


def key(value: Any) -> str:
    """The form in which names are equal: without case, spaces or a final full stop, and 1.0 as 1."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return "".join(str(value).split()).removesuffix(".").casefold()


def column_named(frame: pd.DataFrame, name: str) -> pd.Series:
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"frame is a {type(frame).__name__}. Pass a DataFrame, as from read_table."
        )
    wanted = key(name)
    found = [i for i, column in enumerate(frame.columns) if key(column) == wanted]
    if len(found) != 1:
        raise ValueError(
            f"The schema needs one column named {name!r}, but the table has {len(found)}. "
            f"Rename a column; the table's are {list(frame.columns)!s:.400}."
        )
    return frame.iloc[:, found[0]]


def positions(column: pd.Series, known: Sequence[Any]) -> np.ndarray:
    """Each cell's position in ``known``, by its spelling or else by its number, or −1."""
    spellings = {key(value): position for position, value in enumerate(known)}
    numbers = by_number(known)

    def position(cell: Any) -> int:
        try:
            return (
                -1
                if pd.isna(cell) is True
                else spellings.get(key(cell), numbers.get(number(cell), -1))
            )
        except (ValueError, ArithmeticError):  # Python will not spell a huge int, for one.
            return -1

    if column.dtype == object:  # True equals 1, so whichever came first would stand for both.
        return np.array([*map(position, column)], int)
    codes, distinct = pd.factorize(column)  # A missing cell has code −1: the last entry below.
    cells = (
        distinct.to_numpy() if distinct.dtype.kind == "f" else distinct
    )  # A float32's own digits.
    return np.array([*map(position, cells), -1])[codes]
