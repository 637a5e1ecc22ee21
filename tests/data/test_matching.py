"""A row's encoding depends on that row and the schema, whatever dtype the other rows bring about."""

import datetime as dt
import io
import math
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.data import Schema, read_table
from workbench.data.matching import number

# Each list is one cell, as different readers and dtypes would give it.
CELLS = [
    [1.1, "1.1", "1.10", "1,10", " 11e-1", np.float32(1.1)],
    [1, 1.0, "1", "01", "+1", "1.0", 1 + 0j],
    [0, -0.0, "0", "-0"],
    [-2.5, "-2.5", "−2,5"],
    [1234.5, "1,234.5", "1.234,5", "1 234,5", "1'234.5"],
    [2**53 + 1, float(2**53 + 1), str(2**53 + 1)],
    [math.inf, "inf", "Infinity"],
    [True, np.True_, "TRUE", "true"],
    ["Zürich", "Zu\u0308rich", "ZÜRICH."],
    ["1_1"],
    [dt.date(2024, 5, 1), "2024-05-01", "2024-05-01T00:00:00", np.datetime64("2024-05-01", "ns")],
    [dt.timedelta(1), pd.Timedelta("1D"), np.timedelta64(24, "h"), "1 day, 0:00:00"],
    [None, math.nan, pd.NA, pd.NaT],
]
ANY_CELL = st.sampled_from([form for forms in CELLS for form in forms])


def columns_of(cells):
    yield pd.Series(cells, dtype=object)
    yield pd.Series(cells)
    yield pd.concat([pd.Series([cell]) for cell in cells], ignore_index=True)
    if all(isinstance(cell, str) for cell in cells):
        yield pd.Series(cells, dtype="category")
    with suppress(TypeError, ValueError):
        yield pd.Series(pd.array(cells))


def encoded(schema, column):
    X, y = schema.encode(pd.DataFrame({"c": column, "n": column, "y": column}))
    return X[0], y[0]


@pytest.mark.filterwarnings("ignore:.*counts as the first")
@given(
    forms=st.sampled_from(CELLS),
    others=st.lists(ANY_CELL | st.text(max_size=3), max_size=2),
    known=st.lists(st.sampled_from(["1.1", "1.10", "01", 1, 0, "-2.5", 1234.5, 2**53, "inf", 11, "Zürich",
                                    "2024-05-01", "1 days 00:00:00"]), min_size=2, unique=True),
    high=st.sampled_from([2000, 2e15]),
)  # fmt: skip
def test_a_row_encodes_alike_in_every_form_and_company(forms, others, known, high):
    schema = Schema(target="y", classes=known, numbers={"n": (-3, high)}, categories={"c": known})
    X, y = encoded(schema, pd.Series(forms[:1]))
    for form in forms:
        for column in columns_of([form, *others]):
            found = encoded(schema, column)
            # A float32 is not quite the number that it prints as.
            np.testing.assert_allclose(found[0], X, rtol=1e-7 if type(form) is np.float32 else 0)
            assert found[1] == y


def test_different_cells_stay_different():
    known = [forms[0] for forms in CELLS[:-1]] + [11]
    schema = Schema(target="y", classes=known, numbers={"n": (0, 1)})
    for position, forms in enumerate(CELLS[:-1]):
        assert {encoded(schema, pd.Series([form]))[1] for form in forms} == {position}


@pytest.mark.parametrize("read", [read_table, pd.read_csv])
def test_a_stray_cell_in_a_file_changes_no_other_row(read):
    with pytest.warns(UserWarning, match="'1.1' and '1.10', which match"):
        schema = Schema(target="y", classes=[0, 1], categories={"v": ["1.1", "1.10", "2"]})
    strays = ["2", "01" if read is read_table else "x"]
    clean, odd = (read(io.StringIO(f"v,y\n1.1,0\n1.10,1\n2,0\n{cell},1\n")) for cell in strays)
    assert clean.v.dtype != odd.v.dtype
    np.testing.assert_array_equal(schema.features(clean)[:3], schema.features(odd)[:3])


def test_names_match_in_either_unicode_form():
    schema = Schema(target="Größe", classes=["é", "e"], categories={"Bürö": ["Zürich"]})
    X, y = schema.encode(
        pd.DataFrame({"Bu\u0308ro\u0308": ["Zu\u0308rich"], "Gro\u0308ße": "e\u0301"})
    )
    assert (X.tolist(), y.tolist()) == ([[1]], [0])


def test_a_name_prefers_its_own_unicode_form():
    schema = Schema(target="y", classes=[0, 1], numbers={"é": (0, 1), "e\u0301": (0, 1)})
    assert schema.features(pd.DataFrame({"e\u0301": [1], "é": 0.5})).tolist() == [[0, 1]]


def test_a_draft_lists_each_value_once():
    towns = ["Zürich", "Zürich", "Zu\u0308rich", "1.10", "1.10", "1.1"] * 2
    with pytest.warns(UserWarning, match="'town' holds both '1.10' and '1.1'"):
        draft = Schema.infer(pd.DataFrame({"town": towns, "y": [0, 1] * 6}), "y")
    assert draft.categories == {"town": ["1.10", "Zürich"]}


@pytest.mark.parametrize("text", ["1,234", "1.234.5", "1,23,4", "12 34", "2024-13-45"])
def test_a_doubtful_number_is_missing(text):
    assert math.isnan(number(text))
