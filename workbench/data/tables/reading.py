"""A file's first bytes say what it is more reliably than its name does."""

import os
import re
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.data.tables.columns import Column, name_columns, to_frame
from workbench.data.tables.delimited import read_delimited
from workbench.data.tables.grid import Grid
from workbench.data.tables.layout import find_table
from workbench.data.tables.parquet import read_parquet
from workbench.data.tables.reader import Reader
from workbench.data.tables.totals import check_subtotals, check_sums
from workbench.data.tables.unpacking import ZIP, unpacked
from workbench.data.tables.workbook import XLS, read_workbook


class Written(NamedTuple):
    """A table as its file has it, from below the header to the last row of data."""

    table: pa.Table
    kept: np.ndarray  # The rows that were read as data.
    separator: str = ","
    decimal: str = "."


def read_table(
    source: str | os.PathLike[str] | IO[bytes] | IO[str],
    *,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    skip_subtotals: bool | None = None,
    sheet: str | int | None = None,
    names: Iterable[str] | None = None,
    text: Iterable[str] = (),
    missing: Iterable[str | float] = (),
) -> pd.DataFrame:
    r"""Read CSV, TSV, a workbook or Parquet, from a path or an open file, as numbers and text.

    What is left as ``None`` is found from the content, and ``frame.attrs["notes"]`` says what was
    assumed. Where the file is ambiguous, a ValueError names the place and the override to give.
    ``skip_rows`` counts the lines above the header, and ``skip_footer`` the rows at the end.
    ``skip_subtotals`` says whether to leave out the rows that are labelled as totals.
    ``text`` lists columns to keep as text, and ``missing`` further marks for a missing value.

    >>> import io
    >>> frame = read_table(io.StringIO("Prices\n\ncode;price\n007;1,5\n012;?\n"))
    >>> frame.to_dict("list")
    {'code': ['007', '012'], 'price': [1.5, nan]}
    >>> frame.attrs["notes"][0]
    'Cells are separated by semicolons.'
    """
    overrides = {name: value for name, value in locals().items() if name != "source"}
    reader = Reader(limited=False, **overrides)
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "read"):
        raise ValueError(
            f"source must be a path or an open file, but its type is {type(source).__name__}. "
            "Wrap bytes in io.BytesIO."
        )
    try:
        saved = source.read() if hasattr(source, "read") else Path(source).expanduser().read_bytes()
    except OSError as error:
        raise ValueError(f"The file cannot be read: {error}. Check the path.") from error
    except UnicodeError as error:
        raise ValueError("The file was opened with the wrong encoding. Open it as 'rb'.") from error
    return read(saved, reader)[0]


def read_upload(content: bytes, **overrides: Any) -> pd.DataFrame:
    r"""``read_table`` for a visitor's bytes: wholly in memory, and within the limits on size.

    >>> read_upload(b"1,2.5\n3,4.5\n", names=["n", "x"]).to_dict("list")
    {'n': [1, 3], 'x': [2.5, 4.5]}
    """
    known = [field.name for field in fields(Reader) if field.name != "keeps_strays"]
    if unknown := sorted(set(overrides) - set(known)):
        raise ValueError(f"There is no override {unknown[0]!r}. Choose from {', '.join(known)}.")
    frame, _ = read(content, Reader(limited=True, **overrides))
    frame.attrs["upload"] = content, overrides
    return frame


def read(content: bytes | str, reader: Reader) -> tuple[pd.DataFrame, Written]:
    """The table as numbers and text, and as it was written."""
    reader.limit(size=len(content))
    content = unpacked(content, reader) if isinstance(content, bytes) else content
    if isinstance(content, bytes) and re.match(rb"PAR1[^\t\n\r -~]", content):  # Not PAR1,PAR2.
        unused = "separator encoding decimal header sheet skip_rows skip_subtotals"
        frame, table = read_parquet(content, reader)
        written = Written(table, np.arange(len(table)))
    elif isinstance(content, bytes) and content.startswith((ZIP, XLS)):
        unused = "separator encoding"
        grid, fractional = read_workbook(content, reader)
        frame, written = _read_grid(grid, "", fractional, reader)
    else:
        unused = "sheet"
        grid, separator = read_delimited(content, reader)
        frame, written = _read_grid(grid, separator, set(), reader)
    for name in unused.split():
        if getattr(reader, name) is not None:
            reader.note(f"{name} does not apply to this kind of file, and was not used.")
    frame.attrs["notes"] = reader.notes
    return frame, written


def _read_grid(
    grid: Grid, separator: str, fractional: set[int], reader: Reader
) -> tuple[pd.DataFrame, Written]:
    head, body, used = find_table(grid, reader)
    reader.limit(rows=len(body))
    headings = [head.written[i][head.rows[0]].as_py() if head else "" for i in used]
    names, columns = name_columns(headings, reader), []
    for i, name in zip(used, names, strict=True):
        columns.append(column := Column(name, body.column(i), body.lines, reader))
        column.decimal = reader.decimal or ("." if i in fractional else None)
    frame, decimals = to_frame({column.name: column for column in columns}, reader, separator)
    if reader.skip_footer is None:
        check_sums(frame, body, reader)
    if reader.skip_subtotals is None:
        check_subtotals(frame, columns, body, reader)
    top = head.rows[0] + 1 if head else body.rows[0]
    cells = [grid.written[i][top : body.rows[-1] + 1] for i in used]
    # A spreadsheet saves with semicolons where the comma is its decimal mark.
    commas = decimals == {","} or (separator == ";" and len(used) > 1 and "." not in decimals)
    decimal = reader.decimal or ("," if commas else ".")
    if len(used) == 1 or separator not in (",", ";", "\t", "|"):
        separator = ";" if decimal == "," else ","
    table = pa.table(cells, headings if head else names)
    return frame, Written(table, body.rows - top, separator, decimal)
