"""Cells stay text, and keep their row numbers, until the whole table has been seen.

A reader that converts as it goes has turned 007 into 7 before it learns that the column holds
codes, cannot say where in the file a bad cell was, and cannot hand the table back as it was written.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.data.tables.reader import shorten
from workbench.data.tables.spelling import trim

SAMPLE = 300  # The rows that decide on a title, a header or a footer.


@dataclass(frozen=True)
class Grid:
    """Some of a file's rows that are not empty, padded with "" to one width."""

    written: list[pa.Array]  # The whole of each column.
    trimmed: list[pa.Array]  # The same without the spaces around cells.
    rows: np.ndarray  # Where in those columns each row is.
    lines: np.ndarray  # Its line in the file, from 1.
    widths: np.ndarray  # How many cells it had before it was padded.
    filled: np.ndarray  # (rows, columns): whether a cell holds more than spaces.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Grid":
        by_row = self.rows, self.lines, self.widths, self.filled
        return Grid(self.written, self.trimmed, *(array[chosen] for array in by_row))

    def column(self, i: int) -> pa.Array:
        span = self.trimmed[i][self.rows[0] : self.rows[-1] + 1]
        return span if len(span) == len(self) else self.trimmed[i].take(self.rows)

    @cached_property
    def cells(self) -> np.ndarray:
        """(rows, columns) of Python strings, for looking at a few rows."""
        return np.array([cells.take(self.rows).to_pylist() for cells in self.trimmed], object).T

    def gaps(self) -> np.ndarray:
        """Whether an empty line follows each row but the last. Double spacing does not count."""
        steps = np.diff(self.lines)
        return steps > steps.min() if len(steps) else steps > 0

    def quote(self, row: int) -> str:
        """A row's number and its first words, for a message."""
        words = ", ".join(filter(None, self[np.array([row])].cells[0]))
        return f"{self.lines[row]} ({shorten(words)})"


def collect(columns: list[pa.Array], lines: np.ndarray, widths: np.ndarray) -> Grid:
    """The grid of these columns of text."""
    trimmed = list(map(trim, columns))
    filled = np.array([np.asarray(pc.binary_length(cells)) > 0 for cells in trimmed]).T
    if not filled.any():
        raise ValueError("The file is empty, or skip_rows skips it all. Choose a file with rows.")
    grid = Grid(columns, trimmed, np.arange(len(lines)), lines, widths, filled)
    used = np.flatnonzero(filled.any(axis=1))
    return grid if len(used) == len(grid) else grid[used]
