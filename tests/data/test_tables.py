import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest

from tests.data.table_files import CLEAN, EXPECTED, ROWS, cells, read, refused, rezip, same, xlsx
from workbench.data.tables import read_table

GERMAN = CLEAN.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": CLEAN,
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in [";", "\t", "|", " , "]},
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-32", "cp1252"]},
    **{f"line end {end!r}": CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\r\r\n"]},
    **{f"missing {mark}": CLEAN.replace("28,", f"28,{mark}") for mark in ["NA", " ?", "#N/A"]},
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"1\.(\d+)", r'"1,\1"', CLEAN),
    "spaces around quotes": re.sub(r"([^,\n]+)", r' "\1" ', CLEAN),
    "sep line": "sep=;\r\n" + GERMAN,
    "title": "Heights\n" + CLEAN,
    "padded title": "Heights;;\n;;\n" + GERMAN,
    "title with commas": "Heights, ages, names, 2024\n\n" + GERMAN,
    "comments": "# Source: a survey\n# Year: 2024\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("Ann", ",,\n\nAnn") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("height,", "height"),
    "no last line end": CLEAN.strip(),
    "gzip": gzip.compress(GERMAN.encode("cp1252")),
    "workbook": xlsx(a=ROWS),
    "workbook with a title": xlsx(a=[["Heights"], [], *([None, *row] for row in ROWS)]),
    "workbook with a read-me": xlsx(about=[["Measured in May."]], a=ROWS, empty=[]),
    "workbook of text": xlsx(a=[line.split(";") for line in GERMAN.splitlines()]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(form):
    same(read(SAVED[form]))


def test_paths_and_open_files_are_read_whatever_their_names(tmp_path):
    (path := tmp_path / "[a].xlsx").write_bytes(CLEAN.encode())
    for source in [path, str(path), io.BytesIO(xlsx(a=ROWS)), io.StringIO("\ufeff" + CLEAN)]:
        same(read_table(source))
    with pytest.raises(ValueError, match="Check the path"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="BytesIO"):
        read_table(b"a,b")


def test_the_notes_say_what_was_assumed():
    assert read(("Heights\n" + GERMAN.replace("28;", "28;?")).encode("cp1252")).attrs["notes"] == [
        "The text was read as cp1252. If letters look wrong, give encoding.",
        "Cells are separated by semicolons.",
        "The title in row 1 ('Heights') was left out.",
        "A comma is the decimal mark in 'height'.",
        "Cells that hold '?' are missing values.",
    ]


@pytest.mark.parametrize("top", ["", "|a stray line\n"])
def test_a_table_with_no_header_gets_numbered_names(top):
    frame = read(top + CLEAN.partition("\n")[2].replace(",", ", "))
    same(frame, EXPECTED.set_axis(["column1", "column2", "column3"], axis=1))
    assert any("no header" in note for note in frame.attrs["notes"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,5;2,5\n3,5;4\n", {"column1": [1.5, 3.5], "column2": [2.5, 4]}),
        ("x\n1,5\n2\n3,25\n", {"x": [1.5, 2, 3.25]}),
        ("Times\n\nx\n1\n2\n", {"x": [1, 2]}),
        ("# one\n# two\nx\n1\n2\n3\n", {"x": [1, 2, 3]}),
        ("a,b\nx,y\nx,z\n", {"a": ["x", "x"], "b": ["y", "z"]}),
        ("x,y\nx,z\n", {"column1": ["x", "x"], "column2": ["y", "z"]}),
        (",x\n0,a\n1,b\n", {"column1": [0, 1], "x": ["a", "b"]}),
        ("a,b\n1,\n2,\n", {"a": [1, 2], "b": [None, None]}),
        ("a;b\n1.234;2,5\n7;3\n", {"a": [1234, 7], "b": [2.5, 3]}),
        ("a;b\n1,234;2,5\n7;3\n", {"a": [1.234, 7], "b": [2.5, 3]}),
        ("a;b\n1.234,5;1 000\n−2;3\n", {"a": [1234.5, -2], "b": [1000, 3]}),
        ('a,b\n"1,234,567",1.234\n"1,000",1e-3\n', {"a": [1234567, 1000], "b": [1.234, 0.001]}),
        ("a,b\n-inf,0.1\n1,0.30000000000000004\n", {"a": [-np.inf, 1], "b": [0.1, 0.1 + 0.2]}),
        ("a,b\n007,9007199254740993\n12,1\n", {"a": ["007", "12"], "b": [2**53 + 1, 1]}),
        ("a,b\n12345678901234567890,1\n2,3\n", {"a": ["12345678901234567890", "2"], "b": [1, 3]}),
        ("a,b\n1,9007199254740993\n2,\n", {"a": [1, 2], "b": ["9007199254740993", None]}),
        ('a,b\n1,"x,\n""y"""\n2,5" nail\n', {"a": [1, 2], "b": ['x,\n"y"', '5" nail']}),
        ("a,b,c\nx;y,1,2\nz,3,\nw,5,6\n", {"a": ["x;y", "z", "w"], "b": [1, 3, 5], "c": [2, None, 6]}),
        ("city;price €\nKöln;1,5\nSão Paulo;2\n", {"city": ["Köln", "São Paulo"], "price €": [1.5, 2]}),
        ("a,b\n008.45,0.5\n250.10,0\n", {"a": ["008.45", "250.10"], "b": [0.5, 0]}),
        ("a,b\n+1,1e+3\n−2,+.5\n", {"a": [1, -2], "b": [1000, 0.5]}),
        ("a,b,c\n1,x;y,2\n3,z,4,\n", {"a": [1, 3], "b": ["x;y", "z"], "c": [2, 4]}),
        ("PAR1,PAR2\n1,2\n", {"PAR1": [1], "PAR2": [2]}),
    ],
)  # fmt: skip
def test_cells_are_read_by_the_evidence_of_their_column(content, expected):
    assert cells(content) == expected


@pytest.mark.parametrize(
    ("content", "words", "override", "last"),
    [
        ('a,b\nx,5\ny,"1,234"\n', ["Row 3, column 'b'", "decimal="], {"decimal": "."}, 1234),
        ('a,b\nx,5\ny,"1,234"\n', ["Row 3, column 'b'", "decimal="], {"decimal": ","}, 1.234),
        ("a;b\nx;5\ny;1.234\n", ["Row 3, column 'b'", "decimal="], {"decimal": ","}, 1234),
        ("a;b\nx;1.5\ny;2,5\n", ["Row 3, column 'b'", "text=['b']"], {"text": "b"}, "2,5"),
        ("T\n\na,b\nx,1\ny,-\n", ["Row 5, column 'b'", "missing=['-']"], {"missing": "-"}, None),
        ('a,b\n"x\ny",1\nz,<5\n', ["Row 4, column 'b'", "text=['b']"], {"text": ["b"]}, "<5"),
        ("a,b\nx,1\ny,12e345\n", ["Row 3, column 'b'", "text="], {"text": ["b"]}, "12e345"),
        ("a,b\nx,1\ny,2\nTotal,3\n", ["Row 4", "skip_footer=1"], {"skip_footer": 1}, 2),
        ("a,b\nx,1\ny,2\nTotal,3\n", ["Row 4", "skip_footer=0"], {"skip_footer": 0}, 3),
        ("a,b\nx,1\ny,2\nz,4\n,7\n", ["Row 5", "skip_footer=1"], {"skip_footer": 1}, 4),
        ("a,b\n1,1\n2,2\n3,4\n6,7\n", ["Row 5", "skip_footer=1"], {"skip_footer": 1}, 4),
        ("a\n" + "5\n" * 10 + "50\n", ["Row 12", "skip_footer=1"], {"skip_footer": 1}, 5),
        (CLEAN + "Source: us,,\n", ["Row 5", "skip_footer=1"], {"skip_footer": 1}, 1.5),
        ("0,1\n5,7\n3,9\n", ["Row 1", "header=True"], {"header": True}, 9),
        ("a,b\nx,1\ny,2\nz,3\nw,l0\n", ["Row 5, column 'b'", "text=['b']"], {"text": "b"}, "l0"),
        ("b\n1\n2\n3 kg\n4 kg\n5\n", ["Row 4, column 'b'", "text=['b']"], {"text": "b"}, "5"),
        (CLEAN + "\nSource: us,,\n", ["Row 6", "skip_footer=1"], {"skip_footer": 1}, 1.5),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", ["Row 3", "column 2", "skip_footer=2"], {"skip_footer": 2}, 3),
        ("a,b\n1,2\n4,5,6\n7,8\n", ["Row 3", "column 3", "skip_footer=2"], {"skip_footer": 2}, 2),
        ("a,a\n1,2\n", ["Columns 1 and 2", "names="], {"names": ["a", "b"]}, 2),
        ("land,2019,2020\nx,1,2\ny,3,4\n", ["Row 1", "header=True"], {"header": True}, 4),
        ("a,b\n1,2,3\n4,5,6\n", ["Row 1", "skip_rows=1"], {"skip_rows": 1}, 6),
        ("1.5  2\n3.5 4 \n", ["Row 1", "separator=' '"], {"separator": " "}, 4),
        (xlsx(a=ROWS, b=[["x"], [9]]), ["['a', 'b']", "sheet="], {"sheet": "b"}, 9),
        (xlsx(a=[["x"], [1.234], ["2,5"]]), ["Row 3, column 'x'", "decimal"], {"decimal": ","}, 2.5),
    ],
    ids=lambda value: "xlsx" if isinstance(value, bytes) else None,
)  # fmt: skip
def test_a_doubt_names_its_place_and_the_override_that_settles_it(content, words, override, last):
    refused(content, *words)
    assert list(cells(content, **override).values())[-1][-1] == last


SALES = {"region": ["North", "North", "South", "South"], "units": [1, 2, 4, 8]}
SUBTOTALS = {
    "below": "North,1\nNorth,2\nNorth Total,3\nSouth,4\nSouth,8\nSouth Total,12\n",
    "above": "Total North,3\nNorth,1\nNorth,2\nTotal South,12\nSouth,4\nSouth,8\n",
    "recurring": "North,1\nNorth,2\nSub-total:,3\n\nSouth,4\nSouth,8\nSub-total:,12\n",
    "at the top": "TOTAL,15\nNorth,1\nNorth,2\nSouth,4\nSouth,8\n",
    "German": "North,1\nNorth,2\nNorth Ergebnis,3\nSouth,4\nSouth,8\nZwischensumme,12\n",
}


@pytest.mark.parametrize("form", SUBTOTALS)
def test_subtotals_do_not_pass_for_data(form):
    content = "region,units\n" + SUBTOTALS[form]
    refused(content, "Row ", "skip_subtotals=True")
    assert cells(content, skip_subtotals=True) == SALES
    assert read(content, skip_subtotals=False).units.sum() == 30


def test_subtotals_are_still_asked_about_when_the_grand_total_is_gone():
    content = f"region,units\n{SUBTOTALS['below']}Grand Total,15\n"
    refused(content, "Row 8", "skip_footer=1")
    refused(content, "Row 4 ('North Total, 3')", "skip_subtotals", skip_footer=1)
    frame = read(content, skip_subtotals=True)
    same(frame, pd.DataFrame(SALES))
    assert "left out: row 4 ('North Total, 3') and 2 more." in frame.attrs["notes"][-1]
    assert cells("year,n\n2023,1\nTotal,1\n2024,2\n", skip_subtotals=True)["year"] == [2023, 2024]
    refused("a,b\nTotal,1\nTotal,2\n", "Every row", skip_subtotals=True)


def test_a_label_without_its_sum_is_data_with_a_note():
    frame = read("film,year\nGhost,1990\nTotal Recall,1990\nSummer,1986\nTotally,2023\n")
    assert len(frame) == 4
    assert "kept as data: row 3 ('Total Recall, 1990'). To" in frame.attrs["notes"][-1]


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize(
    "rows",
    [[[0.5, 1.5], [2.25, 0.75]], [["x", 3], ["y", 1]], [[0.5, 2, 3], [0.25, 7, 1]], [[0.5], [0.7]]],
)
def test_the_numbers_that_pandas_gives_columns_are_a_header(rows, index):
    frame = read(pd.DataFrame(rows).to_csv(index=index))
    assert list(frame)[index:] == [str(i) for i in range(len(rows[0]))]
    assert frame.to_numpy(object)[:, int(index) :].tolist() == rows


@pytest.mark.parametrize("content", ["0,1\n1,0\n0,1\n", "0,1\n0.5,1.6\n1,2.7\n", "0\n4\n2\n"])
def test_a_first_row_that_fits_the_others_is_data(content):
    assert len(read(content)) == 3


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("a\n1\n2\n3\n6\n", [6]),
        ("a,b\nw,1\nx,2\ny,3\nz,6\n", ["z", 6]),
        ("a,b,c,d\nx,1,2,3\ny,4,5,6\nz,,,\n", ["z", None, None, None]),
    ],
)
def test_a_weak_doubt_about_the_last_row_is_a_note(content, last):
    assert [column[-1] for column in cells(content).values()] == last
    assert "give skip_footer=1" in read(content).attrs["notes"][-1]


def test_a_column_of_numbers_and_many_codes_is_text():
    tickets = [f"B/7 {4410 + i}" if i % 4 == 1 else str(349909 + i) for i in range(200)]
    frame = read("\n".join(["ticket", *tickets]))
    assert frame.ticket.tolist() == tickets
    assert "Row 3, column 'ticket' holds 'B/7 4411'" in frame.attrs["notes"][-1]


def test_a_separator_inside_every_cell_is_not_taken_on_trust():
    content = "a,b,tags\n1,2,x;y;z;w\n3,4,x;y;z;w\n"
    assert cells(content) == {"a": [1, 3], "b": [2, 4], "tags": ["x;y;z;w"] * 2}
    refused("sep=;\n" + content, "Row 2", "separator=','")


def test_overrides():
    same(read(CLEAN.encode("utf-16-le"), encoding="utf-16-le"))
    same(read('a,"b\nc,d,e\n' + CLEAN, skip_rows=2))
    assert cells("x\nМосква\n".encode("cp1251"), encoding="cp1251") == {"x": ["Москва"]}
    assert cells("a,b\nNA,-999.0\nDE,1\n", text="a", missing=[-999]) == {
        "a": ["NA", "DE"],
        "b": [None, 1],
    }
    assert cells("a,b\nc,d\n", header=False, names=["x", "y"]) == {"x": ["a", "c"], "y": ["b", "d"]}
    assert cells("a,b\n-999,-888\n1,2\n", missing=-999) == {"a": [None, 1], "b": [-888, 2]}
    assert cells('a§b\n"x§y"§1\n', separator="§") == {"a": ["x§y"], "b": [1]}
    assert cells('a  b\n "x y" 1\n', separator=" ") == {"a": ["x y"], "b": [1]}
    assert cells("1,5\n2,5\n", decimal=",") == {"column1": [1.5, 2.5]}


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ({"separator": "ab"}, "one character"),
        ({"encoding": "klingon"}, "unknown"),
        ({"encoding": "ascii"}, "Row 2 is not ascii"),
        ({"decimal": ";"}, "decimal"),
        ({"header": 0}, "True, False or None"),
        ({"skip_rows": -1}, "at least 0"),
        ({"skip_rows": 9}, "skip_rows"),
        ({"skip_footer": 9}, "skip_footer"),
        ({"skip_subtotals": "yes"}, "skip_subtotals"),
        ({"names": ["a"]}, "3 columns"),
        ({"text": ["Age"]}, "'name', 'age', 'height'"),
        ({"sep": ";"}, "no override 'sep'"),
    ],
)
def test_a_bad_override_is_refused(override, words):
    refused(CLEAN, words, **override)


BAD = {
    "is empty": b"",
    "empty": b" \n,,\n",
    "no rows below": b"a,b\n",
    "damaged workbook": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(100),
    "gzip": gzip.compress(CLEAN.encode())[:-9],
    "damaged xlsx": xlsx(a=ROWS)[:-50],
    "damaged": rezip(xlsx(a=ROWS), b"</sheetData>", b""),
    "Parquet file is damaged": b"PAR1\x15\x00" + bytes(50),
    "not xlsx, Parquet, or text": bytes(range(256)),
    "binary": b"a,b\n\x00\x01,2\n",
    "HTML": b"<html><table></table></html>",
    "JSON": b'[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]',
    "Row 2 has a quote": b'a,b\n1,"x\n2,y\n',
    "Row 3 ('a, b') repeats the header": b"a,b\n1,2\na,b\n3,4\n",
    "sheets ['a'] are empty": xlsx(a=[]),
    "Row 2, column B is a formula": xlsx(a=[["a", "b"], [1, "=A2*2"]]),
    "Row 3, column 'a' holds '#DIV/0!'": xlsx(a=[["a"], [1], ["#DIV/0!"]]),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_cause(cause):
    refused(BAD[cause], cause)
