"""A file's first bytes say what it is more reliably than its name does."""

import io
import os
import re
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from workbench.data.tables.columns import Column, name_columns, to_frame
from workbench.data.tables.delimited import decode, read_delimited
from workbench.data.tables.layout import find_table
from workbench.data.tables.limits import Limits
from workbench.data.tables.options import Options
from workbench.data.tables.parquet import read_parquet
from workbench.data.tables.totals import check_subtotals, check_sums
from workbench.data.tables.workbook import read_workbook

REFUSED = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or has a password. Save it as plain xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
}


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
    r"""Read CSV, TSV, xlsx or Parquet, from a path or an open file, as numbers and text.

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
    options = Options(
        separator=separator,
        encoding=encoding,
        decimal=decimal,
        header=header,
        skip_rows=skip_rows,
        skip_footer=skip_footer,
        skip_subtotals=skip_subtotals,
        sheet=sheet,
        names=names,
        text=text,
        missing=missing,
    )
    return _read(_content(source), options, Limits(enforced=False))


def read_upload(content: bytes, **overrides: Any) -> pd.DataFrame:
    r"""``read_table`` for a visitor's bytes: wholly in memory, and within the limits on size.

    >>> read_upload(b"1,2.5\n3,4.5\n", names=["n", "x"]).to_dict("list")
    {'n': [1, 3], 'x': [2.5, 4.5]}
    """
    known = [field.name for field in fields(Options)]
    if unknown := sorted(set(overrides) - set(known)):
        raise ValueError(f"There is no override {unknown[0]!r}. Choose from {', '.join(known)}.")
    limits = Limits(enforced=True)
    limits.check_bytes(len(content))
    options = Options(**overrides)
    frame = _read(content, options, limits)
    frame.attrs["upload"] = content, options
    return frame


def read_again(content: bytes, options: Options) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """An upload's frame, its table as written, and where the frame's rows are in that table."""
    limits = Limits(enforced=False)
    frame = _read(content, options, limits)
    if re.match(rb"PAR1[^\t\n\r -~]", content):
        table = pq.read_table(io.BytesIO(content))[: len(frame)]
        written = table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
        written.attrs = {"separator": ",", "decimal": "."}
        return frame, written, np.arange(len(frame))
    if content.startswith(b"PK\x03\x04"):
        grid, separator = read_workbook(content, options, limits, [])[0], ","
        places = grid.lines
    else:
        grid, separator = read_delimited(decode(content, options.encoding, []), options, limits, [])
        breaks = np.array(["".join(row).count("\n") for row in grid.cells])
        places = grid.lines - np.cumsum(breaks) + breaks
    headings, body = find_table(grid, options, [])
    rows = np.searchsorted(grid.lines, body.lines)
    headed = any(headings.values())
    first = places[rows[0] - 1] + 1 if headed else places[rows[0]]
    written = pd.DataFrame(grid.cells[:, list(headings)], index=places)
    written = written.reindex(range(first, places[rows[-1]] + 1), fill_value="")
    written = written.reset_index(drop=True)
    written.columns = list(headings.values()) if headed else frame.columns
    commas = options.decimal == "," or any("A comma is" in note for note in frame.attrs["notes"])
    written.attrs = {"separator": separator, "decimal": "," if commas else "."}
    return frame, written, places[rows] - first


def _content(source: Any) -> bytes | str:
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "read"):
        raise ValueError(
            f"source must be a path or an open file, but its type is {type(source).__name__}. "
            "Wrap bytes in io.BytesIO."
        )
    try:
        return source.read() if hasattr(source, "read") else Path(source).expanduser().read_bytes()
    except OSError as error:
        raise ValueError(f"The file cannot be read: {error}. Check the path.") from error
    except UnicodeError as error:
        raise ValueError("The file was opened with the wrong encoding. Open it as 'rb'.") from error


def _read(content: bytes | str, options: Options, limits: Limits) -> pd.DataFrame:
    notes: list[str] = []
    start = b"" if isinstance(content, str) else content[:8]
    for signature, reason in REFUSED.items():
        if start.startswith(signature):
            raise ValueError(f"The file is {reason}.")
    if isinstance(content, bytes) and re.match(rb"PAR1[^\t\n\r -~]", start):  # Not PAR1,PAR2.
        unused = [
            "separator",
            "encoding",
            "decimal",
            "header",
            "sheet",
            "skip_rows",
            "skip_subtotals",
        ]
        frame = read_parquet(content, options, limits, notes)
    else:
        unused = ["separator", "encoding"] if start.startswith(b"PK\x03\x04") else ["sheet"]
        frame = _read_cells(content, options, limits, notes)
    for name in unused:
        if getattr(options, name) is not None:
            notes.append(f"{name} does not apply to this kind of file, and was not used.")
    frame.attrs["notes"] = notes
    return frame


def _read_cells(
    content: bytes | str, options: Options, limits: Limits, notes: list[str]
) -> pd.DataFrame:
    separator: str | None = None
    fractional: set[int] = set()
    if isinstance(content, bytes) and content.startswith(b"PK\x03\x04"):
        grid, fractional = read_workbook(content, options, limits, notes)
    else:
        text = content if isinstance(content, str) else decode(content, options.encoding, notes)
        grid, separator = read_delimited(text, options, limits, notes)
    headings, body = find_table(grid, options, notes)
    limits.check_shape(len(body), len(headings))
    names = name_columns(list(headings.values()), options, notes)
    columns = [
        Column(name, body.cells[:, i], options.decimal or ("." if i in fractional else None))
        for i, name in zip(headings, names, strict=True)
    ]
    frame = to_frame(columns, body.lines, options, notes, separator=separator)
    if options.skip_footer is None:
        check_sums(frame, body)
    if options.skip_subtotals is None:
        check_subtotals(frame, body, notes)
    return frame
