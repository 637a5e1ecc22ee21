"""People put titles above a table and totals below it. The rows in between tell them apart.

A title does not span the table. A header has words where the columns have numbers.
"""

import re
from collections import Counter
from itertools import pairwise, takewhile

import numpy as np

from workbench.data.tables.grid import MOST_TITLE_ROWS, SAMPLE, Grid
from workbench.data.tables.options import Options
from workbench.data.tables.spelling import MISSING, is_number
from workbench.data.tables.totals import check_footer, without_subtotals


def find_table(grid: Grid, options: Options, notes: list[str]) -> tuple[dict[int, str], Grid]:
    """The header's text for each column in use, by position in the grid, and the rows of data."""
    if options.skip_footer:
        grid = grid[: -options.skip_footer]
    if not len(grid):
        raise ValueError("skip_footer leaves no rows. Give a smaller one.")
    marks = MISSING | set(options.missing)
    titles = _count_titles(grid[:SAMPLE]) if options.skip_rows is None else 0
    above, grid = grid[:titles], grid[titles:]
    header = options.header
    if header is None:
        header = _has_header(grid[:SAMPLE], marks, notes)
    if titles:
        if not header:
            _check_titles(above, grid[:SAMPLE])
        more = f" and {titles - 1} more" if titles > 1 else ""
        notes.append(f"The title in row {above.quote(0)}{more} was left out.")
    body = grid[int(header) :]
    if not len(body):
        raise ValueError(
            f"The file has a header in row {grid.quote(0)} and no rows below it. "
            "Choose another file, or give header=False if that row is data."
        )
    if options.skip_subtotals:
        body = without_subtotals(body, notes)
    if options.skip_footer is None:
        check_footer(body)
    _check_widths(body if options.names else grid)
    used = np.flatnonzero((grid.cells != "").any(axis=0))
    if len(used) <= used[-1]:
        notes.append("Empty columns with no name were left out.")
    if len(used) == 1 and body.lines[-1] - body.lines[0] >= len(body):
        notes.append("Empty rows were left out. In a single column they may be missing values.")
    repeats = np.flatnonzero((body.cells == grid.cells[0]).all(axis=1))
    if header and len(used) > 1 and len(repeats):
        raise ValueError(
            f"Row {body.quote(repeats[0])} repeats the header. Delete it, or give "
            "header=False if both rows are data."
        )
    return {int(i): grid.cells[0, i] if header else "" for i in used}, body


def _count_titles(grid: Grid) -> int:
    """How many rows at the top are not shaped like those further down."""
    filled = grid.cells != ""
    gaps = grid.gaps()
    width = _usual(grid.widths)
    used = np.flatnonzero(filled[len(grid) // 2 :, :width].any(axis=0))
    if len(used) < 2:  # In one column, only a # or an empty line sets a title apart.
        words = list(takewhile(lambda cell: not is_number(cell), grid.cells[:, used].flat))
        ends = [i for i, word in enumerate(words[:-1]) if gaps[i] or word.startswith("#")]
        return ends[-1] + 1 if ends and len(words) < len(grid) / 2 + 1 else 0
    for row in range(min(len(grid) - 1, MOST_TITLE_ROWS)):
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


def _has_header(grid: Grid, marks: frozenset[str], notes: list[str]) -> bool:
    first = grid.cells[0]
    over_numbers, recurring = [], []  # The first row's cells above numbers, and among their like.
    for top, column in zip(first, grid.cells[1:].T, strict=True):
        cells = [cell for cell in column[:50] if cell not in marks]
        if top in marks or not cells:
            continue
        if 2 * sum(map(is_number, cells)) >= len(cells):
            over_numbers.append((top, cells[0]))
        else:
            recurring.append(top in column)
    numbers = [(top, below) for top, below in over_numbers if is_number(top)]
    if over_numbers and not numbers:
        return True
    years = [bool(re.fullmatch(r"(19|20)\d\d", t)) and len(b) != 4 for t, b in numbers]
    steps = {float(b[0]) - float(a[0]) for a, b in pairwise(numbers) if (a[0] + b[0]).isdecimal()}
    counts = len(numbers) > 1 and [top for top, _ in numbers] == list(map(str, range(len(numbers))))
    dated = bool(numbers) and all(re.fullmatch(r"(19|20)\d\d", top) for top, _ in numbers)
    labels = (dated and (any(years) or steps == {1})) or (counts and len(numbers) > 2)
    if len(numbers) < len(over_numbers) or (labels and not any(recurring)):
        raise ValueError(
            f"Row {grid.quote(0)} may be the header or data, for it has numbers such as "
            f"{numbers[0][0]}. Give header=True or header=False."
        )
    if numbers or any(recurring) or any(map(is_number, first)):
        notes.append(f"There is no header: row {grid.quote(0)} is data. If not, give header=True.")
        return False
    notes.append(f"Row {grid.quote(0)} was taken for the header. If it is data, give header=False.")
    return True


def _check_widths(grid: Grid) -> None:
    """A row with a cell too many or too few has probably slipped sideways."""
    width = _usual(grid.widths)
    needed = np.flatnonzero((grid.cells[:, :width] != "").any(axis=0)).max(initial=0) + 1
    uneven = (grid.widths < needed) | (grid.cells[:, width:] != "").any(axis=1)
    if uneven.any():
        row = int(uneven.argmax())
        repair = "Correct it, put quotes around cells that hold the separator, or give separator"
        if row == 0:
            repair += ". If it is a header, give header=True and names=[...]"
        elif len(grid) - row <= 10:
            repair += f". To leave out the rows from there on, give skip_footer={len(grid) - row}"
        raise ValueError(
            f"Row {grid.quote(row)} ends at column {grid.widths[row]}, but the table ends "
            f"at column {width}. {repair}."
        )


def _usual(widths: np.ndarray) -> int:
    """The commonest width in the lower half, where no title is. A tie goes by all the rows."""
    lower, whole = Counter(widths[len(widths) // 2 :].tolist()), Counter(widths.tolist())
    return max(whole, key=lambda width: (lower[width], whole[width]))
