import io
import pickle
from pathlib import Path

import pandas as pd
import pytest

from workbench.data.tables import beside, read_table, read_upload

WRITTEN = "id,phone,size,land,code\n1001,+447700900123,1.10,NA,007\n,,,,\n,+15550100,2,DE,12\n"


def saved(table):
    marks = {"sep": table.attrs["separator"], "decimal": table.attrs["decimal"]}
    return table.to_csv(index=False, lineterminator="\n", **marks)


def test_each_cell_comes_back_as_it_was_written():
    table = beside(read_upload(WRITTEN.encode()), {"Size": [0.5, 1.5], "class": [1, 0]})
    assert saved(table).splitlines() == [
        "id,phone,size,land,code,Size_2,class",
        "1001,+447700900123,1.10,NA,007,0.5,1",
        ",,,,,,",
        ",+15550100,2,DE,12,1.5,0",
    ]


def test_rows_that_were_left_out_keep_their_places():
    content = b'Sales\n\n;n\n;\n"a\nb";1,0\nc;2\nTotal;3\n\nd;4\nSource: us\n'
    frame = read_upload(content, skip_subtotals=True, skip_footer=1)
    assert saved(beside(frame, {"half": frame.n / 2})) == (
        ';n;half\n;;\n"a\nb";1,0;0,5\nc;2;1,0\nTotal;3;\n;;\nd;4;2,0\n'
    )


@pytest.mark.parametrize(
    "change",
    [lambda f: f[::-1], lambda f: f[::-1].reset_index(drop=True), lambda f: f[1:], lambda f: f * 2],
    ids=["reversed", "renumbered", "cut", "edited"],
)
def test_a_frame_that_has_changed_gives_its_own_values(change):
    frame = change(read_upload(b"a,b\n1.10,1\n2.20,5\n"))
    table = beside(frame, {"copy": frame.a})
    assert table.a.tolist() == table["copy"].tolist() == frame.a.tolist()
    assert "copy" not in frame


def test_parquet_keeps_its_own_values():
    content = pd.DataFrame({"n": pd.array([2**62 + 1, None]), "land": ["NA", "DE"]}).to_parquet()
    table = beside(read_upload(content), {"p": ["x", "y"]})
    assert saved(table) == f"n,land,p\n{2**62 + 1},NA,x\n,DE,y\n"


def test_a_frame_can_still_be_saved_joined_and_pickled():
    frame, upload = read_table(io.StringIO(WRITTEN)), read_upload(WRITTEN.encode())
    assert pd.read_parquet(io.BytesIO(frame.to_parquet())).equals(frame)
    assert len(pd.concat([frame, upload])) == len(pd.concat([upload, upload])) == 4
    assert beside(pickle.loads(pickle.dumps(upload.copy())), {}).land[0] == "NA"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\n x ;1,50\n", "a;b;new\n x ;1,50;0,25\n"),
        ("a;b\nx;1\n", "a;b;new\nx;1;0,25\n"),
        ("a;b\nx;1.50\n", "a;b;new\nx;1.50;0.25\n"),
        ("a\tb\nx\t1,50\n", "a\tb\tnew\nx\t1,50\t0,25\n"),
        ("a\n1,50\n", "a;new\n1,50;0,25\n"),
        ("a\n1\n", "a,new\n1,0.25\n"),
        ("1,2.0\n", "column1,column2,new\n1,2.0,0.25\n"),
    ],
)
def test_new_numbers_are_written_as_the_owners_spreadsheet_expects(content, expected):
    assert saved(beside(read_upload(content.encode()), {"new": [0.25]})) == expected


def test_a_workbook_comes_back_as_it_shows_its_cells():
    frame = read_upload((Path(__file__).parents[1] / "samples" / "orders.xlsx").read_bytes())
    table = beside(frame, {"code": range(4)})
    assert saved(table).splitlines()[-2] == "Zürich,120,2024-05-17,tape,4,#N/A,#N/A,TRUE,2"
