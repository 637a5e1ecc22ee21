"""Cells stay text, and keep their row numbers, until the whole table has been seen.

A reader that converts as it goes has turned 007 into 7 before it learns that the column holds
codes, and cannot say where in the file a bad cell was.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from workbench.data.tables.limits import Limits

MOST_TITLE_ROWS = 100
SAMPLE = 300  # The rows that decide on a title, a header or a footer.


@dataclass(frozen=True)
class Grid:
    """The rows that are not empty, padded with "" to one width."""

    cells: np.ndarray  # (rows, columns) of str
    lines: np.ndarray  # Each row's number in the file, from 1.
    widths: np.ndarray  # How many cells each row had before it was padded.

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | np.ndarray) -> "Grid":
        return Grid(self.cells[rows], self.lines[rows], self.widths[rows])

    def gaps(self) -> np.ndarray:
        """Whether an empty line follows each row but the last. Double spacing does not count."""
        steps = np.diff(self.lines)
        return steps > steps.min() if len(steps) else steps > 0

    def quote(self, row: int) -> str:
        """A row's number and its first words, for a message."""
        words = ", ".join(filter(None, self.cells[row]))
        return f"{self.lines[row]} ({shorten(words)})"


def collect(rows: Iterable[tuple[int, Sequence[str]]], limits: Limits) -> Grid:
    """Gather numbered rows, without the spaces around cells."""
    strip = lru_cache(2**16)(str.strip)  # So equal cells share one string, which saves memory.
    flat: list[str] = []
    lines: list[int] = []
    widths, widest = [], 0
    for count, (line, row) in enumerate(rows):
        if len(row) > widest or count % 1024 == 0:
            limits.check_line(line)
            widest = max(widest, len(row))
            limits.check_shape(len(lines) - MOST_TITLE_ROWS, widest)
        if any(cells := list(map(strip, row))):
            flat += cells
            lines.append(line)
            widths.append(len(cells))
    if not lines:
        raise ValueError(
            "The file is empty, or skip_rows skips all of it. Choose a file with rows."
        )
    padded = np.full((len(lines), max(widths)), "", dtype=object)
    padded[np.arange(max(widths)) < np.array(widths)[:, None]] = np.array(flat, dtype=object)
    return Grid(padded, np.array(lines), np.array(widths))


def shorten(text: str) -> str:
    """The text in quotes, cut to a length that suits a message."""
    return repr(text if len(text) <= 40 else text[:39] + "…")
