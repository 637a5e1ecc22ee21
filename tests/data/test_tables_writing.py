import csv
import io

import pandas as pd
import pytest

from workbench.data.tables.writing import as_csv, guard_note

HARMLESS = ["+447700900123", "+44 7700 900123", "-1,5", "-1,234.50", " -2", "-3e-5", "-4%", "-", ""]
RISKY = ["=1+1", "-2+3", "+1 (555) 0100", "-e5", "-1e", "@A1", "\t-1", " =1", "-1\n", "-1|x"]


def cells(frame, **dialect):
    return list(csv.reader(io.StringIO(as_csv(frame).decode("utf-8-sig"), newline=""), **dialect))


@pytest.mark.parametrize("storage", ["python", "pyarrow"])
def test_only_formulas_change_and_the_note_counts_them(storage):
    kept = [*HARMLESS, "1.10", "NA", "007", 'a "b",\nc']
    with pd.option_context("mode.string_storage", storage):
        plain = pd.DataFrame({"a": kept, "b": kept})
        assert cells(plain) == [["a", "b"], *([cell, cell] for cell in kept)]
        assert guard_note(plain) == ""
        mixed = pd.DataFrame({"n": -1, "a": ["fine", *RISKY]})
        assert [row[1] for row in cells(mixed)[2:]] == [f"'{cell}" for cell in RISKY]
        note = guard_note(mixed)
    assert f"{len(RISKY)} cells" in note
    assert "The first is “=1+1”, in its row 3, column “a”" in note


def test_headings_are_guarded_and_may_repeat():
    frame = pd.DataFrame([[1, 2, "x"]] * 2, columns=["", "", "=a"], index=[0, 0])
    assert cells(frame) == [["", "", "'=a"], ["1", "2", "x"], ["1", "2", "x"]]
    assert "1 cell that" in guard_note(frame)
    assert "“=a”, in its row 1" in guard_note(frame)


def test_a_table_keeps_its_separator_and_decimal_mark():
    frame = pd.DataFrame({"written": ["-1,10", "v1.2"], "new": [-0.5, None]})
    frame.attrs = {"separator": ";", "decimal": ","}
    assert cells(frame, delimiter=";")[1:] == [["-1,10", "-0,5"], ["v1.2", ""]]
