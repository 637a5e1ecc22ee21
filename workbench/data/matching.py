"""What a cell means must not depend on its column's dtype.

One stray cell makes a reader keep a whole column as text. If 1.0 then no longer matched "1.0", that one
row would have changed all the others, which no privacy bound allows for. So every cell is read alone,
to the same result as text or as a number, and no cell can raise. The price is that "1.1" and "1.10"
are one value: in a column of numbers, nothing could tell them apart.
"""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

# 1,234 matches neither of these. It may be about one or about a thousand.
DECIMAL_COMMA = re.compile(r"(?![+-]?[1-9]\d{0,2},\d{3}$)[+-]?\d*,\d+(e[+-]?\d+)?")
THOUSANDS = re.compile(r"(?!.{1,4}[.,]\d{3}$)[+-]?[1-9]\d{0,2}([.,'’\s])\d{3}(\1\d{3})*([.,]\d+)?")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
# As Python prints a timedelta, without its spaces.
DURATION = re.compile(r"(?:(-?\d+)days?,)?(\d\d?:\d\d:\d\d(?:\.\d+)?)", re.ASCII)
TRUTHS = {"true": 1, "false": 0}


def number(cell: Any) -> float:
    """The number that a cell holds or spells, or else NaN.

    >>> number(" 2,5"), number("−1,234.5"), number("TRUE"), number("?"), number(None)
    (2.5, -1234.5, 1.0, nan, nan)
    """
    if isinstance(cell, str):
        text = cell.strip().lower().replace("−", "-")
        if grouped := THOUSANDS.fullmatch(text):
            whole, fraction = text.removesuffix(grouped[3] or ""), grouped[3] or ""
            # In 1.234.5 the same mark would do both jobs.
            if grouped[1] not in fraction:
                text = whole.replace(grouped[1], "") + fraction.replace(",", ".")
        elif DECIMAL_COMMA.fullmatch(text):
            text = text.replace(",", ".")
        cell = TRUTHS.get(text, text)
    elif isinstance(cell, complex) and cell.imag == 0:
        cell = cell.real
    try:
        return float(cell) if isinstance(cell, str | Real | Decimal | np.bool) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan


def quantity(cell: Any) -> float:
    """Like `number`, and microseconds for a duration or, from 1970 in UTC, for a date.

    >>> quantity("1970-01-02"), quantity(dt.timedelta(days=1))
    (86400000000.0, 86400000000.0)
    """
    try:
        if isinstance(cell, dt.timedelta | np.timedelta64):
            return pd.Timedelta(cell) / pd.Timedelta(microseconds=1)
        if isinstance(cell, str) and ISO_DATE.fullmatch(cell.strip()):
            cell = dt.datetime.fromisoformat(cell.strip())
        if isinstance(cell, dt.date | np.datetime64):
            moment = pd.Timestamp(cell).to_datetime64().astype("datetime64[us]")
            return math.nan if np.isnat(moment) else float(moment.astype(np.int64))
    except (ValueError, ArithmeticError):
        return math.nan
    return number(cell)


def spelling(value: Any) -> str:
    """Text without case, spaces or a final full stop, and 1.0 as 1."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return "".join(str(value).split()).removesuffix(".").casefold()


def key(value: Any) -> str:
    """The form in which names are equal: their `spelling`, whether ü is one character or two."""
    return unicodedata.normalize("NFC", spelling(value))


def meaning(cell: Any) -> float | str | None:
    """The form in which cells are equal: a number if they can be one, else text. None if missing.

    >>> meaning("01"), meaning("1.10"), meaning(" Air pilot."), meaning(True), meaning(math.nan)
    (1.0, 1.1, 'airpilot', 'true', None)
    """
    try:
        if pd.isna(cell) is True:
            return None
        if isinstance(cell, dt.timedelta | np.timedelta64):
            return key(pd.Timedelta(cell))
        text = key(cell)
        if spelt := DURATION.fullmatch(text):
            return key(pd.Timedelta(days=int(spelt[1] or 0)) + pd.Timedelta(spelt[2]))
    except Exception:  # Python will not spell a huge int or a deep list, for two.
        return None
    # Python reads 1_2 as twelve, but no reader of tables does.
    if text in TRUTHS or "_" in text:
        return text
    return next((x for x in map(quantity, (cell, text)) if not math.isnan(x)), text)


def twins(values: Iterable[Any], form: Callable[[Any], Any]) -> str:
    """The first two values that have one form, in words, or ""."""
    seen: dict[Any, Any] = {}
    for value in values:
        if (formed := form(value)) in seen:
            return f"{seen[formed]!r} and {value!r}"
        seen[formed] = value
    return ""


def merged(column: pd.Series) -> str:
    """Two cells of text that differ in more than case or spaces, and yet are one value, or ""."""
    texts = {key(cell): cell for cell in column.dropna().unique() if isinstance(cell, str)}
    return twins(texts.values(), meaning)


def finder(known: Sequence[Any]) -> Callable[[Any], int]:
    """A function from a cell to the position of the first value that it matches, or −1."""
    places: dict[Any, int] = {}
    for position, value in enumerate(known):
        places.setdefault(meaning(value), position)
    places.pop(None, None)
    for value, position in list(places.items()):
        for stand_in in _stand_ins(value):
            places.setdefault(stand_in, position)
    return lambda cell: places.get(meaning(cell), -1)


def finder_by_spelling(known: Sequence[Any]) -> Callable[[Any], int]:
    """Like `finder`, but the text "1.10" prefers "1.10" to "1.1". So it is not for training."""
    find, places = finder(known), {spelling(value): k for k, value in enumerate(known)}
    return lambda cell: -1 if (first := find(cell)) < 0 else places.get(spelling(cell), first)


def _stand_ins(value: float | str) -> list[float | str]:
    """What also matches, unless it is declared itself: True for 1, or 0.1 as a float32 holds it."""
    if isinstance(value, str):
        return [TRUTHS[value]] if value in TRUTHS else []
    if value.is_integer():
        return [word for word, truth in TRUTHS.items() if truth == value]
    narrow = np.float32(value) if abs(value) < 2**24 else math.nan
    return [float(narrow)] if float(str(narrow)) == value else []


def read_each(column: pd.Series, read: Callable[[Any], Any]) -> np.ndarray:
    """``read`` of every cell. A value that repeats is read once."""
    dtype = column.dtype
    is_arrow_text = getattr(dtype, "storage", "") == "pyarrow" and dtype.type is str
    if dtype.kind in "biufmM" or is_arrow_text or isinstance(dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(column)
        # A missing cell has the code −1, which picks the last entry.
        return np.array([*map(read, cells_of(distinct)), read(None)])[codes]
    # Of Python's objects, pandas would merge True with 1, and before 3.1 texts that differ after a NUL.
    once = cache(read)
    return np.array([once(x) if type(x) in (str, int) else read(x) for x in cells_of(column)])


def cells_of(values: pd.Series | pd.Index) -> list[Any]:
    """With None for what Arrow holds and Python cannot, such as bytes that are no UTF-8."""
    try:
        return values.tolist()
    except (ValueError, ArithmeticError):
        if len(values) == 1:
            return [None]
        halves = np.array_split(np.arange(len(values)), 2)
        return [cell for half in halves for cell in cells_of(values.take(half))]


def positions(column: pd.Series, known: Sequence[Any]) -> np.ndarray:
    """Each cell's position in ``known``, or −1."""
    return read_each(column, finder(known)).astype(int)


def column_named(frame: pd.DataFrame, name: str) -> pd.Series:
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"frame is a {type(frame).__name__}. Pass a DataFrame, as from read_table."
        )
    wanted = key(name)
    found = [i for i, column in enumerate(frame.columns) if key(column) == wanted]
    found = [i for i in found if spelling(frame.columns[i]) == spelling(name)] or found
    if len(found) != 1:
        raise ValueError(
            f"The table needs one column named {name!r}, but has {len(found) or 'none'}. "
            f"Check the name, or rename a column; the table's are {list(frame.columns)!s:.400}."
        )
    return frame.iloc[:, found[0]]
