"""Whether text is a number depends on its shape alone: 1,5 and 3,7 stand or fall together.

A million different cells have far fewer shapes, and the patterns here run once for each shape.
"""

import re

import numpy as np

MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])
GROUPING = " \xa0\u202f\u2009'’"  # Marks between thousands, besides the point and the comma.


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d?\d?([{thousands}{GROUPING}]\d\d\d)+)"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+−]?\d+)?"
    return re.compile(rf"[-+−]?({digits}|inf|infinity)", re.ASCII | re.IGNORECASE)


NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # By decimal mark.
WHOLE = re.compile(r"[-+]?[0-9]+")
AMOUNT = re.compile(r"[-(]?[$€£¥] ?-?[\d.,]+\)?|-?[\d.,]+\s?[%$€£¥]|\([\d.,]+\)")
_ONES = str.maketrans("23456789", "11111111")


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in NUMBER.values())


def shapes_of(cells: np.ndarray) -> np.ndarray:
    """Each cell with 1 for every digit but 0, which matters at the start of a number."""
    return np.array("\0".join(cells).translate(_ONES).split("\0"), dtype=object)


def to_plain(cells: np.ndarray, decimal: str) -> list[str]:
    """Numbers as Python writes them: a point, an ASCII minus and no marks between thousands."""
    joined = "\0".join(cells).replace("−", "-")
    for mark in GROUPING + ("," if decimal == "." else "."):
        joined = joined.replace(mark, "")
    return joined.replace(",", ".").split("\0")
