import gzip
import io
import os
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter

from tests.data.table_files import (
    CLEAN,
    EXPECTED,
    ROWS,
    cells,
    parquet,
    read,
    refused,
    rezip,
    same,
    xlsx,
)
from workbench.data.tables import MOST_BYTES, read_table, read_upload, reader

SAMPLES = Path(__file__).parents[1] / "samples"
SALES = {"region": ["North", "North", "South", "South"], "units": [1, 2, 4, 8]}


def by_xlsxwriter(rows, results=()):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(rows):
            sheet.write_row(i, 0, row)
        for place, result in results:
            sheet.write_formula(place, "=A2*2", None, result)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "codes"),
    [("orders.xlsx", ["007", "012", "120", "009"]), ("orders.xls", [7, 12, 120, 9])],
)
def test_a_workbook_that_libreoffice_saved(name, codes):
    """LibreOffice 7.4 calculated the costs. It has a title, merged cells and a read-me sheet."""
    content = (SAMPLES / name).read_bytes()
    assert cells(content) == {
        "region": ["North", "North", "Zürich", "South"],
        "code": codes,
        "day": ["2024-05-02", "2024-05-03", "2024-05-17", "2024-05-31"],
        "item": ["nails", "glue,\nlarge", "tape", "R&D <kit>"],
        "units": [3, 0, 4, 10],
        "price": [1.5, 2.25, None, 0.1],
        "cost": [4.5, 0, None, 1],
        "paid": ["TRUE", "FALSE", "TRUE", "TRUE"],
    }
    assert ("007 is 7" in " ".join(read(content).attrs["notes"])) == (name == "orders.xls")
    for size in range(500, len(content) - 500, 500):
        refused(content[:size], "damaged")


def test_a_workbook_gives_saved_values_dates_and_codes():
    def show_zeros(book):
        book["a"]["A2"].number_format = "000"

    rows = [["code", "twice", "day", "ok"], [7, "=A2*2", datetime(2024, 1, 31), True]]
    content = rezip(xlsx(show_zeros, a=rows), rb"<v ?/>|<v></v>", b"<v>14</v>")
    assert cells(content) == {"code": ["007"], "twice": [14], "day": ["2024-01-31"], "ok": ["TRUE"]}
    refused(content, "no sheet 'b'", "['a']", sheet="b")


def test_a_merged_cell_stands_in_each_of_its_rows():
    def merging(*ranges):
        return lambda book: [book["a"].merge_cells(span) for span in ranges]

    rows = [list(SALES), *zip(*SALES.values(), strict=True)]
    frame = read(xlsx(merging("A2:A3", "A4:A5"), a=rows))
    same(frame, pd.DataFrame(SALES))
    assert "merged" in frame.attrs["notes"][0]
    last = xlsx(merging("B2:B3"), a=[row[::-1] for row in [*rows[:3], [None, 4]]])
    assert cells(last)["region"] == ["North", "North", None]
    two_row_header = xlsx(merging("A1:A2"), a=[["region", "=TODAY()"], *rows])
    assert cells(two_row_header, skip_rows=1) == SALES
    same(read(xlsx(merging("A1:C2"), a=[["Heights"], [], *ROWS])))


def test_a_formula_that_nothing_calculated_is_not_zero():
    rows = [["a", "b"], [1, "=A2*2"], [2, "=A3*2"]]
    refused(by_xlsxwriter(rows), "Row 2, column B is a formula", "recalculate")
    assert cells(by_xlsxwriter([["=TODAY()"], ["a"], [0]]), skip_rows=1) == {"a": [0]}
    frame = read(by_xlsxwriter(rows, [("B2", 2), ("B3", 0)]))
    assert frame.b.tolist() == [2, 0]
    assert "saved as 0" in frame.attrs["notes"][0]


def test_escaped_characters_come_back():
    words = ["one\r\ntwo", "a_x000D_b"]
    assert cells(by_xlsxwriter([["n", "a"], *enumerate(words)]))["a"] == words


def test_long_whole_numbers_keep_every_digit():
    content = rezip(xlsx(a=[["a"], [77], [1]]), b"<v>77<", b"<v>%d<" % (2**53 + 1))
    assert cells(content) == {"a": [2**53 + 1, 1]}


def test_strict_open_xml_gives_the_same_table():
    def as_text(book):
        book.iso_dates = True

    content = xlsx(as_text, a=[["day", "n"], [date(2024, 1, 31), 1.5]])
    for old, new in [
        (b"spreadsheetml/2006/main", b"spreadsheetml/main"),
        (b"officeDocument/2006/relationships", b"officeDocument/relationships"),
    ]:
        content = rezip(
            content, b"schemas.openxmlformats.org/" + old, b"purl.oclc.org/ooxml/" + new
        )
    assert cells(content) == {"day": ["2024-01-31"], "n": [1.5]}


def test_tags_with_a_prefix_are_read_as_closely():
    content = xlsx(a=[["a"], [1], ["#DIV/0!"]])
    content = rezip(content, b"<worksheet xmlns=", b"<x:worksheet xmlns:x=")
    content = rezip(content, rb"(?<=<)(?=(c|v|row|sheetData)\b)", b"x:")
    content = rezip(content, rb"(?<=</)(?=(c|v|row|sheetData|worksheet)>)", b"x:")
    refused(content, "Row 3, column 'a' holds '#DIV/0!'")


def test_a_zip_of_one_file_is_unpacked():
    def zipped(*names):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name in names:
                archive.writestr(name, CLEAN)
        return file.getvalue()

    same(read(zipped("a.csv", "__MACOSX/._a.csv")))
    refused(zipped("a.csv", "b.csv"), "a zip, but not xlsx")


def test_parquet_gives_the_same_table():
    content = EXPECTED.to_parquet()
    same(read(content))
    same(read_table(io.BytesIO(content)))
    refused(content[:-9], "damaged")
    content = parquet(
        a=["12"],
        b=pa.array([2**64 - 1], "uint64"),
        c=pa.array([0.5], "float32"),
        d=[Decimal("1.234")],
        e=[date(2024, 1, 31)],
        f=[True],
    )
    assert read(content).iloc[0].tolist() == [
        "12",
        str(2**64 - 1),
        0.5,
        1.234,
        "2024-01-31",
        "true",
    ]
    assert cells(parquet(a=pa.array([0.1, 2], "float32")), text="a") == {"a": ["0.1", "2.0"]}
    refused(parquet(a=[[1, 2]]), "Column 'a' holds a list")
    refused(parquet(a=pa.array([], "int64")), "no rows")


def test_parquets_times_are_the_same_in_every_zone(tmp_path):
    noon = pd.Timestamp("2024-01-31 12:00:00.5")
    (path := tmp_path / "p").write_bytes(parquet(a=[noon], b=[noon.tz_localize("Europe/Berlin")]))
    script = "import sys, workbench.data as d; print(*d.read_table(sys.argv[1]).iloc[0], sep='|')"
    environment = {**os.environ, "TZ": "Asia/Tokyo"}
    printed = subprocess.check_output([sys.executable, "-c", script, path], env=environment)
    assert printed.strip() == b"2024-01-31 12:00:00.5|2024-01-31 11:00:00.5+00"


def test_uploads_stop_at_the_limits():
    refused(bytes(MOST_BYTES + 1), "50 MB")
    refused(gzip.compress(bytes(MOST_BYTES + 1), 1), "50 MB once unpacked")
    refused("1," * 1000 + "1\n", "1,000 columns")
    assert read(("1," * 999 + "1\n") * 2).shape == (2, 1000)
    refused("a\n1" + "\n" * 3_000_000, "3,000,000 lines")
    refused("1,2\n" * 30_000 + "," * 999, "25,000,000 cells")
    refused(rezip(xlsx(a=ROWS), b'r="C4"', b'r="C999999999"'), "3,000,000 lines")
    refused(rezip(xlsx(a=ROWS), b'r="C4"', b'r="ZZ999999"'), "25,000,000 cells")
    refused(xlsx(a=[[1] * 1001]), "1,000 columns")
    refused(rezip(xlsx(a=ROWS), b"<sheetData>", b" " * MOST_BYTES), "50 MB once unpacked")
    refused(parquet(a=pa.repeat(1, 1_000_001)), "1,000,000 rows")
    content = parquet(a=pa.repeat("x" * 1000, 60_000))
    assert len(content) < 100_000  # One dictionary entry.
    refused(content, "50 MB once unpacked")


def test_only_uploads_have_limits_and_the_header_does_not_count(monkeypatch):
    monkeypatch.setitem(reader.LIMITS, "rows", (3, "3 rows"))
    same(read(CLEAN))
    refused(CLEAN + "Al,1,2\n", "3 rows")
    assert len(read_table(io.StringIO(CLEAN + "Al,1,2\n"))) == 4


def test_uploads_stay_in_memory_and_apart(tmp_path, monkeypatch):
    contents = [parquet(a=[i]) for i in range(4)] + [b"a;b\n4;0\n", xlsx(a=[["a"], [5]])]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with ThreadPoolExecutor(6) as pool:
        assert [frame.a[0] for frame in pool.map(read_upload, contents)] == list(range(6))
    assert not list(tmp_path.iterdir())


def test_damage_that_makes_the_parser_panic_is_a_message():
    content = bytearray((SAMPLES / "orders.xls").read_bytes())
    content[4731] = 105
    with pytest.raises(ValueError, match="damaged workbook"):
        read_upload(bytes(content))
