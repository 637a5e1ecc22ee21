"""Whether text is a number depends on its shape alone: 1,5 and 3,7 stand or fall together.

A million different cells have far fewer shapes, and a pattern runs once for each shape.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()  # As pandas keeps text, so that a column is handed over without a copy.
MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])
GROUPING = " \xa0\u202f\u2009'’"  # Marks between thousands, besides the point and the comma.


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d?\d?([{thousands}{GROUPING}]\d\d\d)+)"
    return rf"(?i:[-+−]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+−]?\d+)?|inf|infinity))"


NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # By decimal mark.
ANY_NUMBER = "|".join(NUMBER.values())
AMOUNT = r"[-(]?[$€£¥] ?-?[\d.,]+\)?|-?[\d.,]+[\s\pZ]?[%$€£¥]|\([\d.,]+\)"


def is_number(cell: str, pattern: str = ANY_NUMBER) -> bool:
    return bool(re.fullmatch(pattern, cell, re.ASCII))


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Whether the whole of each cell fits the pattern."""
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def shapes_of(cells: pa.Array) -> pa.DictionaryArray:
    """Each cell with 1 for every digit but 0, which matters at the start of a number."""
    return _translated(cells, b"23456789", b"11111111").dictionary_encode()


def _translated(cells: pa.Array, old: bytes, new: bytes) -> pa.Array:
    """Arrow keeps the cells' text in one piece, so one pass swaps characters in all of them."""
    present, offsets, data = cells.buffers()
    data = pa.py_buffer(data.to_pybytes().translate(bytes.maketrans(old, new)))
    return pa.Array.from_buffers(TEXT, len(cells), [present, offsets, data], offset=cells.offset)


def _bytes_of(cells: pa.Array) -> np.ndarray:
    _, offsets, data = cells.buffers()
    start, end = np.frombuffer(offsets, np.int64)[[cells.offset, cells.offset + len(cells)]]
    return np.frombuffer(data, np.int8)[start:end]


def occurring(cells: pa.Array, characters: str) -> list[str]:
    """Those of the characters that some cell holds."""
    text = _bytes_of(cells).tobytes().decode()
    return [character for character in characters if character in text]


def trim(cells: pa.Array) -> pa.Array:
    """The cells without spaces around them. As signed bytes, all spaces are at most 32."""
    return cells if _bytes_of(cells).min(initial=33) > 32 else pc.utf8_trim_whitespace(cells)


def to_plain(cells: pa.Array, decimal: str, shapes: pa.Array) -> pa.Array:
    """Numbers with a point, an ASCII minus, no plus and no marks between thousands."""
    for mark in occurring(shapes, GROUPING + "+−" + ("," if decimal == "." else ".")):
        cells = pc.replace_substring(cells, mark, "-" if mark == "−" else "")
    return cells if decimal == "." else _translated(cells, b",", b".")
