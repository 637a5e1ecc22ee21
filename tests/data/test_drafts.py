import datetime as dt
import io
import os
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from workbench.data import Schema, read_table

SAMPLE = Path(__file__).parents[1] / "samples" / "schema-1.json"


def test_a_draft_has_typical_ranges_and_no_identifiers(rng):
    n = 2000
    frame = pd.DataFrame(
        {
            "row": np.arange(n),
            "sampled": rng.permutation(20 * n)[:n],
            "customerId": rng.integers(10**6, size=n),
            "email": [f"{k}@example" for k in range(n)],
            "day": pd.date_range("2001-01-01", periods=n),
            "same": 1.5,
            "empty": np.nan,
            "paid": np.append(np.linspace(0, 1000, n - 2), [1e12, np.inf]),
            "year": np.linspace(1990, 2010, n).round(),
            "rare": (np.arange(n) < 5) * 7,
            "job": ["Cook", "cook ", "Cook", "pilot", None] * (n // 5),
            "y": ["Yes", "no", "no.", "no", None] * (n // 5),
        }
    )
    draft = Schema.infer(frame, "Y")
    assert draft.numbers == {"paid": (50, 950), "year": (1991, 2009), "rare": (0, 7)}
    assert (draft.categories, draft.classes) == ({"job": ["Cook", "pilot"]}, ["no", "Yes"])
    assert (draft.draft, draft.declare().draft) == (True, False)
    assert draft.encode(frame)[1][:5].tolist() == [1, 0, 0, 0, -1]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"x": range(99), "y": np.linspace(0, 1, 99)}, "2 to 50"),
        ({"x": [1, 2], "y": [1, 1]}, "2 to 50"),
        ({"x": [1, 1], "y": [0, 1]}, "only constants"),
        ({"x": [1, 2]}, "named 'y'"),
    ],
)
def test_a_table_that_cannot_be_drafted_says_why(frame, message):
    with pytest.raises(ValueError, match=message):
        Schema.infer(pd.DataFrame(frame), "y")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_of_version_1_opens_whole_however_an_editor_saved_it(encoding):
    content = SAMPLE.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding)
    assert Schema.load(io.BytesIO(content)) == Schema(
        target="moved", classes=["no", "yes"], numbers={"age": (20, 70)},
        categories={"town": ["Zürich", "Łódź", 7]},
    )  # fmt: skip


def test_a_draft_stays_a_draft_in_its_file_and_odd_values_still_match(tmp_path):
    frame = pd.DataFrame(
        {0: [True, False] * 2, '"\n<b>': [1.0, 2, 3, 4], "y": np.float32([0, 1.5] * 2)}
    )
    draft = Schema.infer(frame, "y")
    draft.save(tmp_path / "schema.json")
    loaded = Schema.load(tmp_path / "schema.json")
    assert loaded == draft != draft.declare()
    X, y = loaded.encode(frame)
    assert (np.sign(X[:, 1:]).tolist(), y.tolist()) == ([[0, 1], [1, 0]] * 2, [0, 1] * 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "Upgrade"),
        (',\n  "draft": false', "", "lacks 'draft'"),
        ('"numbers"', '"nubmers"', "nubmers"),
        ('["no", "yes"]', "2", "classes"),
        ("[20, 70]", "[20, 70],", "line [78]"),
    ],
)
def test_a_damaged_or_newer_schema_is_a_clear_error(old, new, message):
    with pytest.raises(ValueError, match=message):
        Schema.load(io.StringIO(SAMPLE.read_text(encoding="utf-8").replace(old, new)))


@pytest.mark.parametrize(
    "cell",
    [10**5000, [1], 1j, "x", None, np.inf, Decimal("sNaN"), np.ma.masked],
    ids=lambda c: type(c).__name__,
)
def test_one_odd_cell_changes_no_other_row(cell):
    schema = Schema.load(SAMPLE)
    frame = pd.DataFrame({"age": [30, "61.5", 0], "town": [7, "7", 0], "moved": "no"}, dtype=object)
    before = schema.features(frame)
    frame.iat[2, 0] = frame.iat[2, 1] = cell
    np.testing.assert_array_equal(schema.features(frame)[:2], before[:2])


@pytest.mark.parametrize("last", ["02,5;1,0;0,1", "2,5;01;0,1", "2,5;1,0;00,1"])
def test_a_cell_that_makes_its_column_text_changes_no_other_row(last):
    schema = Schema(
        target="y", classes=[0, 1], numbers={"a": (-3, 3)}, categories={"c": [0.1, 0.2]}
    )
    body = "a;y;c\n" + "2,5;1,0;0,1\n-0,125;0,0;0,2\n" * 5
    clean, odd = (read_table(io.StringIO(body + row)) for row in ("2,5;1,0;0,1", last))
    assert (clean.dtypes != odd.dtypes).sum() == 1
    for ours, theirs in zip(schema.encode(clean), schema.encode(odd), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_truth_values_and_float32_match_the_numbers_that_they_stand_for():
    schema = Schema(target="y", classes=[0, 1], categories={"c": [0.1, 0.2]})
    X, y = schema.encode(pd.DataFrame({"c": np.float32([0.2, 0.1]), "y": [True, False]}))
    assert (X.tolist(), y.tolist()) == ([[0, 1], [1, 0]], [1, 0])


@pytest.mark.skipif(os.name == "nt", reason="Needs file modes.")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666], ids=oct)
def test_saving_over_a_file_keeps_who_may_read_it(mode, tmp_path):
    schema, path, plain = Schema.load(SAMPLE), tmp_path / "schema.json", tmp_path / "plain"
    schema.save(path)
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(mode)
    schema.save(path)
    assert path.stat().st_mode & 0o777 == mode


N = 400
ROWS = np.arange(N)
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS % 30, "D"))
DRAWS = np.random.default_rng(0).random(N)
NO_FEATURES = {
    "ISO dates": DAYS.dt.strftime("%Y-%m-%d"),
    "ISO times": DAYS.dt.strftime("%Y-%m-%dT08:30:00Z"),
    "ISO months": [f"2024-{k % 12 + 1:02}" for k in ROWS],
    "Arrow text": DAYS.astype(str).astype(pd.ArrowDtype(pa.string())),
    "day first": DAYS.dt.strftime("%d.%m.%Y"),
    "month by name": DAYS.dt.strftime("%d-Jan-%y"),
    "date objects": DAYS.dt.date,
    "periods": DAYS.dt.to_period("D"),
    "zoned": DAYS.dt.tz_localize("UTC"),
    "categorical dates": DAYS.astype("category"),
    "mostly never": DAYS.astype(object).where(ROWS < 60, "never"),
    "what they said": [f"The {k}th visit was too slow" if k % 5 == 0 else "none" for k in ROWS],
    "Comments": [f"reply {k % 30}" for k in ROWS],
    "lab_notes": [["", "ran it again", "cloudy"][k % 3] for k in ROWS],
    "in twos": ROWS // 2 + 1,
    "one entered twice": np.append(ROWS[:-1], 7) + 1000,
    "Sample No.": np.cumsum(1 + (DRAWS * 100).astype(int)),
    "sampleNumber": ROWS % 80 + 501,
    "codes in threes": [f"S-{k // 3}" for k in ROWS],
}
FEATURES = {
    "sorted age": np.sort(18 + (DRAWS * 70).astype(int)),
    "sorted income": np.sort((DRAWS * 1e5).astype(int)),
    "year": 1920 + ROWS // 4,
    "price": [Decimal(f"{x:.4f}") for x in DRAWS],
    "has comment": ["yes", "no"] * (N // 2),
    "hour": ROWS % 24,
    "floor number": (DRAWS * 30).astype(int),
    "answer": [f"I agree with this {k % 5} times in four" for k in ROWS],
    "job": [f"senior clerk {int(1 / x)}" for x in DRAWS],
    "band": [f"{k % 4}0-{k % 4}9" for k in ROWS],
    "version": [f"1.{k % 3}.12" for k in ROWS],
    "shift": [dt.time(8 * (k % 3)) for k in ROWS],
}


@pytest.mark.parametrize("name", NO_FEATURES | FEATURES)
def test_a_draft_leaves_out_dates_free_text_and_running_numbers_and_nothing_else(name):
    frame = pd.DataFrame({name: (NO_FEATURES | FEATURES)[name], "x": DRAWS, "y": ROWS % 2})
    draft = Schema.infer(frame, "y")
    assert (name in {*draft.numbers, *draft.categories}) == (name in FEATURES)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_draft_leaves_out_the_dates_of_any_file(suffix, tmp_path):
    columns = {"day": DAYS.dt.date, "at": DAYS + pd.Timedelta("90min"), "x": DRAWS, "y": ROWS % 2}
    write = getattr(pd.DataFrame(columns)[:90], f"to_{'excel' if suffix == 'xlsx' else suffix}")
    write(path := tmp_path / f"table.{suffix}", index=False)
    draft = Schema.infer(read_table(path), "y")
    assert [*draft.numbers, *draft.categories] == ["x"]
