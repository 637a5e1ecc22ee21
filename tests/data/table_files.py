"""One small table, ways to save it, and ways to say what the reader makes of a file."""

import io
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from workbench.data.tables import read_upload

CLEAN = "name,age,height\nJosé,34,1.82\nAnn,28,\nZoë,51,1.5\n"
ROWS = [["name", "age", "height"], ["José", 34, 1.82], ["Ann", 28, None], ["Zoë", 51, 1.5]]
EXPECTED = pd.DataFrame(
    {"name": ["José", "Ann", "Zoë"], "age": [34, 28, 51], "height": [1.82, np.nan, 1.5]}
)


def read(content, **overrides):
    return read_upload(content.encode() if isinstance(content, str) else content, **overrides)


def cells(content, **overrides):
    frame = read(content, **overrides)
    return {name: [None if pd.isna(x) else x for x in frame[name]] for name in frame}


def same(frame, expected=EXPECTED):
    pd.testing.assert_frame_equal(frame, expected, check_exact=True)


def refused(content, *words, **overrides):
    with pytest.raises(ValueError, match=".*".join(map(re.escape, words))):
        read(content, **overrides)


def xlsx(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def rezip(content, old, new):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as source,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for name in source.namelist():
            target.writestr(name, re.sub(old, lambda _: new, source.read(name)))
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()
