"""People put titles above a table and totals below it. The rows in between tell them apart.

A title does not span the table. A header has words where the columns have numbers.
"""

import re
from itertools import pairwise, takewhile

import numpy as np
import pyarrow.compute as pc

from workbench.data.tables.grid import SAMPLE, Grid
from workbench.data.tables.reader import Reader
from workbench.data.tables.spelling import MISSING, is_number
from workbench.data.tables.totals import check_footer, without_subtotals


def find_table(grid: Grid, reader: Reader) -> tuple[Grid, Grid, list[int]]:
    """The header's row, if there is one, the rows of data, and the columns that are in use."""
    if reader.skip_footer:
        grid = grid[: -reader.skip_footer]
    if not len(grid):
        raise ValueError("skip_footer leaves no rows. Give a smaller one.")
    titles = _count_titles(grid[:SAMPLE]) if reader.skip_rows is None else 0
    above, grid = grid[:titles], grid[titles:]
    header = reader.header
    if header is None:
        header = _has_header(grid[:SAMPLE], reader)
    if titles:
        if not header:
            _check_titles(above, grid[:SAMPLE])
        more = f" and {titles - 1} more" if titles > 1 else ""
        reader.note(f"The title in row {above.quote(0)}{more} was left out.")
    head, body = grid[: int(header)], grid[int(header) :]
    if not len(body):
        raise ValueError(
            f"The file has a header in row {grid.quote(0)} and no rows below it. "
            "Choose another file, or give header=False if that row is data."
        )
    if reader.skip_subtotals:
        body = without_subtotals(body, reader)
    if reader.skip_footer is None:
        check_footer(body, reader)
    _check_widths(body if reader.names else grid)
    used = np.flatnonzero(grid.filled.any(axis=0))
    if len(used) <= used[-1]:
        reader.note("Empty columns with no name were left out.")
    if len(used) == 1 and body.lines[-1] - body.lines[0] >= len(body):
        reader.note("Empty rows were left out. In a single column they may be missing values.")
    if header and len(used) > 1:
        _check_repeats(head, body)
    return head, body, used.tolist()


def _check_repeats(head: Grid, body: Grid) -> None:
    for i, heading in enumerate(head.cells[0]):
        if not (body := body[np.flatnonzero(pc.equal(body.column(i), heading))]):
            return
    raise ValueError(
        f"Row {body.quote(0)} repeats the header. Delete it, or give "
        "header=False if both rows are data."
    )


def _count_titles(grid: Grid) -> int:
    """How many rows at the top are not shaped like those further down."""
    filled, gaps, width = grid.filled, grid.gaps(), _usual(grid.widths)
    used = np.flatnonzero(filled[len(grid) // 2 :, :width].any(axis=0))
    if len(used) < 2:  # In one column, only a # or an empty line sets a title apart.
        words = list(takewhile(lambda cell: not is_number(cell), grid.cells[:, used].flat))
        ends = [i for i, word in enumerate(words[:-1]) if gaps[i] or word.startswith("#")]
        return ends[-1] + 1 if ends and len(words) < len(grid) / 2 + 1 else 0
    for row in range(min(len(grid) - 1, 100)):
        count = filled[row].sum()
        misfit = grid.widths[row] <= used[-1] or filled[row, width:].any()
        sparse = count <= len(used) / 2 or (gaps[row] and count < len(used))
        if not (misfit or (sparse and filled[row, : used[0] + 1].any())):
            return row
    return 0


def _check_titles(above: Grid, grid: Grid) -> None:
    """With no header below them, rows that pass for a title may be the header, or data."""
    for row, cells in enumerate(above.cells):
        words = list(filter(None, cells))
        alone = above.widths[row] == 1 or any(map(is_number, grid.cells[:, 0]))
        if not words[0].startswith("#") and (len(words) > 1 or is_number(words[0]) or not alone):
            raise ValueError(
                f"Row {above.quote(row)} does not have the cells that row {grid.lines[0]} has. Give "
                f"skip_rows={grid.lines[0] - 1} if the table starts below it, or skip_rows="
                f"{above.lines[row] - 1} if it is part of the table, or another separator."
            )


def _has_header(grid: Grid, reader: Reader) -> bool:
    first, marks = grid.cells[0], MISSING | set(reader.missing)
    below = [[cell for cell in column[:50] if cell not in marks] for column in grid.cells[1:].T]
    # The first row's cells that stand above numbers, and whether any other is seen again below.
    over_numbers, recurring = [], False
    for top, cells, column in zip(first, below, grid.cells[1:].T, strict=True):
        if top in marks or not cells:
            continue
        if 2 * sum(map(is_number, cells)) >= len(cells):
            over_numbers.append((top, cells[0]))
        else:
            recurring |= top in column
    numbers = [(top, below) for top, below in over_numbers if is_number(top)]
    if over_numbers and not numbers:
        return True
    numbered = _numbered(first.tolist(), below)
    years = [len(below) != 4 for top, below in numbers if re.fullmatch(r"(19|20)\d\d", top)]
    steps = {float(b[0]) - float(a[0]) for a, b in pairwise(numbers) if (a[0] + b[0]).isdecimal()}
    dated = len(years) == len(numbers) and (any(years) or steps == {1})
    counts = len(numbers) > 2 and all(top == str(i) for i, (top, _) in enumerate(numbers))
    doubtful = len(numbers) < len(over_numbers) or ((dated or counts) and not recurring)
    if numbered is None or (doubtful and not numbered):
        raise ValueError(
            f"Row {grid.quote(0)} may be the header or data, for it has numbers such as "
            f"{next(filter(is_number, first))}. Give header=True or header=False."
        )
    if not numbered and (recurring or any(map(is_number, first))):
        reader.note(f"There is no header: row {grid.quote(0)} is data. If not, give header=True.")
        return False
    reader.note(f"Row {grid.quote(0)} was taken for the header. If it is data, give header=False.")
    return True


def _numbered(first: list[str], below: list[list[str]]) -> bool | None:
    """Whether the first row is 0, 1, … as pandas names columns, or None if that may be chance."""
    names = list(filter(None, first))
    if not names or names != [str(i) for i in range(len(names))] or not all(below):
        return False
    if not first[0]:  # Above pandas' index.
        return below[0][:2] == ["0", "1"]
    start = [float(cell) for cell in below[0][:2] if re.fullmatch(r"\d+\.?\d*", cell)]
    runs_on = len(start) == 2 and start[1] == 2 * start[0]  # As times do: 0, 0.5, 1.
    if runs_on or all(map(list.__contains__, below, first)):
        return False
    if not all(any(map(str.isdecimal, cells)) for cells in below):
        return True
    return None if len(names) > 1 else False


def _check_widths(grid: Grid) -> None:
    """A row with a cell too many or too few has probably slipped sideways."""
    width = _usual(grid.widths)
    needed = np.flatnonzero(grid.filled[:, :width].any(axis=0)).max(initial=0) + 1
    uneven = (grid.widths < needed) | grid.filled[:, width:].any(axis=1)
    if uneven.any():
        row = int(uneven.argmax())
        repair = "Correct it, put quotes around cells that hold the separator, or give separator"
        if row == 0:
            repair += ". If it is a header, give header=True and names=[...]"
        elif row < min(10, len(grid) / 2) and grid[:10].cells[row, 0].startswith("#"):
            repair += f". If the table starts below it, give skip_rows={grid.lines[row]}"
        elif len(grid) - row <= 10:
            repair += f". To leave out the rows from there on, give skip_footer={len(grid) - row}"
        raise ValueError(
            f"Row {grid.quote(row)} ends at column {grid.widths[row]}, but the table ends "
            f"at column {width}. {repair}."
        )


def _usual(widths: np.ndarray) -> int:
    """The commonest width in the lower half, where no title is. A tie goes by all the rows."""
    lower = np.bincount(widths[len(widths) // 2 :])
    tied = np.flatnonzero(lower == lower.max())
    return int(max(tied, key=lambda width: ((widths == width).sum(), -(widths == width).argmax())))
