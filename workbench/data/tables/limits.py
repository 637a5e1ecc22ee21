"""A small file can unpack into a huge table, so an upload is measured at every stage."""

from dataclasses import dataclass

MOST_BYTES = 50_000_000
MOST_ROWS = 1_000_000
MOST_LINES = 3 * MOST_ROWS  # Leaves room for an empty line after every row.
MOST_COLUMNS = 1_000
MOST_CELLS = MOST_BYTES // 2  # What the largest file holds, at a digit and a comma a cell.


@dataclass(frozen=True)
class Limits:
    """The limits on an upload. Unless ``enforced``, everything passes."""

    enforced: bool

    def check_bytes(self, count: int, *, unpacked: bool = False) -> None:
        if count > MOST_BYTES:
            self._refuse(f"{MOST_BYTES / 1e6:g} MB" + (" once unpacked" if unpacked else ""))

    def check_shape(self, rows: int, columns: int) -> None:
        if rows > MOST_ROWS:
            self._refuse(f"{MOST_ROWS:,} rows")
        if columns > MOST_COLUMNS:
            self._refuse(f"{MOST_COLUMNS:,} columns")
        self.check_cells(rows * columns)

    def check_line(self, line: int) -> None:
        if line > MOST_LINES:
            self._refuse(f"{MOST_LINES:,} lines, counting empty ones")

    def check_cells(self, count: int) -> None:
        if count > MOST_CELLS:
            self._refuse(f"{MOST_CELLS:,} cells, counting empty ones")

    def _refuse(self, limit: str) -> None:
        if self.enforced:
            raise ValueError(
                f"The file has more than {limit}, the limit for an upload. "
                "Upload a part of it, or call wb.data.read_table in Python, which has no limit."
            )
