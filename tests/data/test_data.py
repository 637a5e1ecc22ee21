import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import workbench as wb

SCHEMA = {
    "target": "y",
    "classes": [0, 1],
    "numbers": {"age": (20, 70)},
    "categories": {"job": ["cook", "air pilot"]},
}


@pytest.mark.parametrize("name", wb.data.names())
def test_every_data_set_encodes_to_unit_rows_with_known_labels(name):
    data = wb.data.load(name)
    X, y = data.schema.encode(data.frame)
    np.testing.assert_allclose(np.linalg.norm(X, axis=1), 1)
    assert set(y) == set(range(len(data.schema.classes)))
    assert data.credit


@pytest.mark.parametrize("name", wb.data.names())
def test_each_load_is_a_fresh_copy(name):
    original = wb.data.load(name).frame.iloc[0, 0]
    frame = wb.data.load(name).frame
    frame.iloc[0, 0] = -99
    assert wb.data.load(name).frame.iloc[0, 0] == original


def test_health_is_the_task_that_it_claims_to_be():
    health = wb.data.load("health")
    X, y = health.schema.encode(health.frame)
    assert len(y) == 20_190
    assert max(y.mean(), 1 - y.mean()) == pytest.approx(0.501, abs=1e-3)
    assert LogisticRegression().fit(X, y).score(X, y) == pytest.approx(0.605, abs=5e-3)


def test_blobs_come_in_any_size():
    assert len(wb.data.load("blobs", n=7).frame) == 7


def test_encoding_reads_only_the_row():
    frame = pd.DataFrame(
        {
            " AGE": [20, 1e308, None, "old", 57.5],
            "job": ["Cook.", " AirPilot", None, "judge", None],
            "y": [0.0, "1", None, 7, 1.0],
        }
    )
    schema, half = wb.data.Schema(**SCHEMA), 0.5**0.5
    X, y = schema.encode(frame)
    np.testing.assert_allclose(
        X, [[-half, half, 0], [half, 0, half], [0, 0, 0], [0, 0, 0], [1, 0, 0]]
    )
    assert y.tolist() == [0, 1, -1, -1, 1]
    for i in range(len(frame)):
        np.testing.assert_equal(schema.encode(frame[i : i + 1]), (X[i : i + 1], y[i : i + 1]))


def test_a_cell_is_read_alike_whatever_stands_above_it():
    schema = wb.data.Schema(target="y", classes=["True", "1"], numbers={"x": (0, 1)})
    for cells, expected in [([True, 1], [0, 1]), ([1, True], [1, 0])]:
        assert schema.encode(pd.DataFrame({"x": 0, "y": cells}))[1].tolist() == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": ["yes"]}, "at least 2"),
        ({"classes": ["yes", "Yes."]}, "which match"),
        ({"numbers": {"age": (70, 20)}}, "high end of 'age'"),
        ({"numbers": {"age": 70}}, r"\(low, high\)"),
        ({"numbers": {"Y": (0, 1)}}, "which match"),
        ({"categories": {"job": "cook"}}, "must be a list"),
        ({"numbers": {}, "categories": {}}, "needs a feature"),
    ],
)
def test_a_bad_schema_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        wb.data.Schema(**SCHEMA | change)


def test_missing_names_are_listed():
    with pytest.raises(ValueError, match="one column named 'job'"):
        wb.data.Schema(**SCHEMA).encode(pd.DataFrame({"age": [1], "y": [0]}))
    with pytest.raises(ValueError, match="'health'"):
        wb.data.load("adult")
