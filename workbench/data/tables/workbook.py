"""A sheet is read as the text of its cells, so that it meets the same checks as a CSV file.

A formula's value is whatever the spreadsheet last saved beside it, and a merged cell's value is
saved only in its first row.
"""

import io
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import python_calamine as calamine

from workbench.data.tables.grid import Grid, collect
from workbench.data.tables.reader import Reader
from workbench.data.tables.spelling import TEXT
from workbench.data.tables.unpacking import UNCALCULATED

XLS = b"\xd0\xcf\x11\xe0"


def read_workbook(content: bytes, reader: Reader) -> tuple[Grid, set[int]]:
    """The cells of one sheet, and the columns in which the decimal mark is ours, not the user's."""
    try:
        sheet = _choose(calamine.load_workbook(io.BytesIO(content)), reader)
    except calamine.PasswordError:
        raise ValueError("The workbook has a password. Save it without one.") from None
    except BaseException as error:
        # Some damage makes Rust panic, which arrives as no Exception, in a class that has no import.
        panicked = type(error).__name__ == "PanicException"
        if not (panicked or isinstance(error, calamine.CalamineError | OSError)):
            raise
        raise ValueError("The file is a damaged workbook. Save it as xlsx or CSV.") from error
    if content.startswith(XLS):
        reader.note("In .xls, an error is a missing value, and 7 shown as 007 is 7. Prefer xlsx.")
    reader.limit(columns=sheet.end[1] + 1)
    rows, skipped = sheet.to_python(skip_empty_area=False), reader.skip_rows or 0
    for (top, i), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if row.count("") < len(row) > i:
                reader.note("A merged cell's value was given to each row that it spans.")
                row[i] = rows[top][i]
    columns, fractional, decimal = [], set(), reader.decimal or "."
    for i, values in enumerate(zip(*rows[skipped:], strict=True)):
        columns.append(pa.array([_text(value, decimal) for value in values], TEXT))
        for row in np.flatnonzero(pc.starts_with(columns[i], UNCALCULATED)):
            place = f"Row {skipped + row + 1}, column {values[row].partition(' ')[2] or i + 1}"
            raise ValueError(
                f"{place} is a formula with no saved value. Open the file in a spreadsheet, "
                "recalculate it and save it again."
            )
        if any(isinstance(value, float) and not value.is_integer() for value in values):
            fractional.add(i)
    lines = np.arange(skipped, len(rows)) + 1
    return collect(columns, lines, np.full(len(lines), len(columns))), fractional


def _choose(book: Any, reader: Reader) -> Any:
    wanted = reader.sheet
    listed = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    titles = [sheet.name for sheet in listed]
    if wanted is None:
        used = [s.name for s in listed if s.visible == calamine.SheetVisibleEnum.Visible]
    elif wanted in titles or wanted in range(len(titles)):
        used = [wanted if isinstance(wanted, str) else titles[wanted]]
    else:
        raise ValueError(f"There is no sheet {wanted!r}. Give sheet= one of {titles}.")
    sheets = {title: book.get_sheet_by_name(title, load_merged_cells=True) for title in used}
    used = [title for title in used if sheets[title].end]
    used = [title for title in used if not _is_prose(sheets[title])] or used
    if not used:
        raise ValueError(f"The sheets {list(sheets)} are empty. Choose a file or sheet with rows.")
    if len(used) > 1:
        raise ValueError(f"The sheets {used} all hold data. Choose one, such as sheet={used[0]!r}.")
    if others := [title for title in titles if title != used[0]]:
        reader.note(f"The sheet {used[0]!r} was read, and not {others}.")
    return sheets[used[0]]


def _is_prose(sheet: Any) -> bool:
    """Whether a sheet is a few lines of text in one column, like a read-me."""
    values = [[value for value in row if value != ""] for row in sheet.to_python(nrows=200)]
    values = list(filter(None, values))
    return len(values) <= 20 and all(len(v) == 1 and isinstance(v[0], str) for v in values)


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
