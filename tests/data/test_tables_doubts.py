"""What a file does not spell out is restored, or else noted."""

import io

import numpy as np
import pandas as pd
import pytest

from workbench.data.tables import beside, read_table, read_upload


def notes(frame):
    return " ".join(frame.attrs["notes"])


def test_parquet_keeps_pandas_index_periods_and_digits():
    months = pd.PeriodIndex(["2024-01", None, "2024-03"], freq="M")
    saved = pd.DataFrame({"month": months, "x": np.float32([0.78, 1.5, 2.5])})
    frame = read_upload(saved.set_axis(pd.RangeIndex(101, 104, name="id")).to_parquet())
    lines = beside(frame, {}).to_csv(index=False).split()
    assert lines == ["month,x,id", "2024-01,0.78,101", ",1.5,102", "2024-03,2.5,103"]
    assert list(read_upload(saved.to_parquet())) == ["month", "x"]


@pytest.mark.parametrize(("unit", "count"), [("us", 6e7), ("ns", 6e10)])
def test_a_duration_has_its_unit_named(unit, count):
    minute = np.array([1], "timedelta64[m]").astype(f"timedelta64[{unit}]")
    frame = read_upload(pd.DataFrame({"wait": minute}).to_parquet())
    assert frame.wait[0] == count
    assert f"in the unit {unit}" in notes(frame)


@pytest.mark.parametrize("cell", ["+491732550424", "12E3", "192.168.100.101", "+1.5", "1e5"])
def test_a_number_that_may_be_a_code_is_noted(cell):
    frame = read_table(io.StringIO(f"a,b\nx,{cell}\ny,{cell}\n"))
    assert ("text=['b']" in notes(frame)) == (cell not in ["+1.5", "1e5"])


@pytest.mark.parametrize(("last", "noted"), [("All,33.34", 1), (",100.02", 1), ("d,101", 0)])
def test_a_margin_or_a_rounded_sum_is_noted(last, noted):
    frame = read_table(io.StringIO(f"k,x\na,20.33\nb,30.33\nc,49.33\n{last}\n"))
    assert len(frame) == 4
    assert notes(frame).count("skip_footer=1") == noted


def test_the_advice_on_comment_lines_works():
    saved = "# exported 2024, by Bob\n# v2\na,b\n1,2\n3,4\n"
    with pytest.raises(ValueError, match="skip_rows=2"):
        read_table(io.StringIO(saved))
    assert read_table(io.StringIO(saved), skip_rows=2).b.tolist() == [2, 4]
