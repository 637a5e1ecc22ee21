"""A sheet is read as the text of its cells, so that it meets the same checks as a CSV file.

A formula's value is whatever the spreadsheet last saved beside it. A program that writes formulas
saves no value, and that must not pass for an empty cell. Nor must the lower rows of a merged cell.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from typing import Any, TypeAlias

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils import column_index_from_string

from workbench.data.tables.grid import Grid, collect
from workbench.data.tables.limits import Limits
from workbench.data.tables.options import Options

DAMAGED = "The file is a damaged xlsx workbook, or another kind of zip. Save it as xlsx or CSV."
MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,9}):[A-Z]{1,3}(\d{1,9})""")

Rows: TypeAlias = Iterator[tuple[int, list[Any]]]  # Each row's number, and its cells.


def read_workbook(
    content: bytes, options: Options, limits: Limits, notes: list[str]
) -> tuple[Grid, set[int]]:
    """The cells of one sheet, and the columns in which the decimal mark is ours, not the user's."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise ValueError(DAMAGED) from error
    limits.check_bytes(size, unpacked=True)  # zipfile unpacks no more than a member declares.
    fractional: set[int] = set()

    def texts(sheet: Any) -> Iterator[tuple[int, list[str]]]:
        skip = options.skip_rows or 0
        for line, row in _unmerged(_with_values(content, sheet, skip, limits), sheet, notes):
            if line > skip:
                fractional.update(i for i, cell in enumerate(row) if isinstance(cell.value, float))
                yield line, [_text(cell, options.decimal or ".") for cell in row]

    with closing(_open(content, data_only=False)) as book:
        sheet = _choose(book, options.sheet, limits)
        if others := [other.title for other in book.worksheets if other is not sheet]:
            notes.append(f"The sheet {sheet.title!r} was read, and not {others}.")
        grid = collect(texts(sheet), limits)
    grid.widths[:] = grid.cells.shape[1]  # A sheet has no short rows, only empty cells.
    return grid, fractional


def _open(content: bytes, *, data_only: bool) -> Any:
    try:
        return openpyxl.load_workbook(
            io.BytesIO(content), read_only=True, data_only=data_only, keep_links=False
        )
    except Exception as error:  # openpyxl passes on whatever zlib and the XML parser raise.
        raise ValueError(DAMAGED) from error


def _parse(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs declare the wrong size.
    try:
        yield from sheet.iter_rows()
    except Exception as error:
        raise ValueError(DAMAGED) from error


def _rows(sheet: Any, limits: Limits) -> Rows:
    """The numbered rows that hold something, without the empty cells at their ends."""
    seen = 0
    for line, cells in enumerate(_parse(sheet), 1):
        limits.check_line(line)
        limits.check_cells(seen := seen + len(cells))
        row = list(cells)
        while row and row[-1].value is None:
            row.pop()
        if row:
            yield line, row


def _choose(book: Any, wanted: str | int | None, limits: Limits) -> Any:
    if wanted is not None:
        titles = [sheet.title for sheet in book.worksheets]
        if wanted in titles:
            return book[wanted]
        if isinstance(wanted, int) and 0 <= wanted < len(titles):
            return book.worksheets[wanted]
        raise ValueError(f"There is no sheet {wanted!r}. Give sheet= one of {titles}.")
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    tops = {sheet.title: list(islice(_rows(sheet, limits), 100)) for sheet in visible}
    used = [title for title, rows in tops.items() if rows]
    used = [title for title in used if not _is_prose(tops[title])] or used
    if not used:
        raise ValueError("The workbook's visible sheets are empty. Choose a file with rows.")
    if len(used) > 1:
        raise ValueError(f"The sheets {used} all hold data. Choose one, such as sheet={used[0]!r}.")
    return book[used[0]]


def _is_prose(rows: list[tuple[int, list[Any]]]) -> bool:
    """Whether a sheet is a few lines of text in one column, like a read-me."""
    values = [[cell.value for cell in row if cell.value is not None] for _, row in rows]
    return len(rows) <= 20 and all(len(v) == 1 and isinstance(v[0], str) for v in values)


def _with_values(content: bytes, sheet: Any, skip: int, limits: Limits) -> Rows:
    """Rows with each formula's saved value. openpyxl shows one or the other, so it reads twice."""
    saved = None
    for line, row in _rows(sheet, limits):
        if formulas := [i for i, cell in enumerate(row) if cell.data_type == "f"]:
            saved = saved or enumerate(_parse(_open(content, data_only=True)[sheet.title]), 1)
            values = next(cells for number, cells in saved if number == line)
            for i in formulas:
                if values[i].value is None and values[i].data_type != "str" and line > skip:
                    raise ValueError(
                        f"Row {line}, column {row[i].column_letter} is a formula with no saved "
                        "value. Open the file in a spreadsheet and save it again."
                    )
                row[i] = values[i]
        yield line, row


def _unmerged(rows: Rows, sheet: Any, notes: list[str]) -> Rows:
    """Rows in which a cell that is merged downwards stands in each row that it spans."""
    try:
        with sheet._get_source() as source:  # A streamed sheet does not list its merged cells.
            merges = MERGE.findall(source.read())
    except Exception as error:
        raise ValueError(DAMAGED) from error
    starting: dict[int, list[tuple[int, int]]] = {}
    for letters, top, bottom in merges:
        column = column_index_from_string(letters.decode()) - 1
        starting.setdefault(int(top), []).append((column, int(bottom)))
    spanning: dict[int, tuple[int, Any]] = {}  # By column, the last row and the cell.
    note = "A merged cell's value was given to each row that it spans."
    for line, row in rows:
        spanning = {column: span for column, span in spanning.items() if span[0] >= line}
        if spanning and note not in notes:
            notes.append(note)
        for column, (_, cell) in spanning.items():
            row += [EMPTY_CELL] * (column + 1 - len(row))
            row[column] = cell
        for column, bottom in starting.get(line, ()):
            if column < len(row):
                spanning[column] = bottom, row[column]
        yield line, row


def _text(cell: Any, decimal: str) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    if isinstance(value, int) and cell.has_style:
        try:
            shown = cell.number_format
        except IndexError as error:
            raise ValueError(DAMAGED) from error
        if re.fullmatch("00+", shown):  # A code that the sheet shows as 007.
            return str(value).zfill(len(shown))
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
