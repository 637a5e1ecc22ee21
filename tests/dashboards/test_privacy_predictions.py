"""New rows come back as they were written, with predictions and a score that hides nothing."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.dashboards import Privacy
from workbench.dashboards.parts.downloads import as_csv
from workbench.dashboards.privacy.predicting import Trial
from workbench.privacy.models import model_text


@pytest.fixture(scope="module")
def model():
    """It says "yes" where x is above 0."""
    x = np.linspace(-1, 1, 100)
    frame = pd.DataFrame({"x": x, "y": np.where(x > 0, "yes", "no")})
    schema = wb.data.Schema(target="y", classes=["no", "yes"], numbers={"x": (-1, 1)})
    return wb.privacy.release(frame, schema, epsilon=100.0, random_state=0)


def tried(model, rows):
    trial = Trial(lambda: None, lambda busy: None)
    trial.use(model, "model-1.json")
    trial._upload._receive("rows.csv", rows.encode())
    return trial


def saved(trial, **dialect):
    return list(csv.reader(io.StringIO(as_csv(trial._predictions).decode("utf-8-sig")), **dialect))


def test_each_cell_comes_back_as_written_with_its_own_prediction_beside_it(model):
    lines = [
        "id,phone,x,land,prediction",
        "1001,+447700900123,1.10,NA,old",
        ",,,,",
        ",+15550100,-2,DE,=1+1",
    ]
    trial = tried(model, "\n".join(lines))
    rows = saved(trial)
    assert [",".join(row[:5]) for row in rows] == [line.replace("=", "'=") for line in lines]
    assert [row[5] for row in rows] == ["prediction_2", "yes", "", "no"]
    assert float(rows[1][7]) == model.predict_proba(pd.DataFrame({"x": [1.1]}))[0, 1]
    assert "1 cell that looks like a formula: “=1+1”" in trial._words.object


def test_decimal_commas_come_back_unguarded_and_the_probabilities_follow_them(model):
    trial = tried(model, "x;n\n-1,50;1\n2,0;2\n")
    row = saved(trial, delimiter=";")[1]
    assert row[:3] == ["-1,50", "1", "no"]
    assert row[3].startswith("0,")
    assert "formula" not in trial._words.object


ROWS = "x,y\n" + "-1,no\n" * 5 + "1,yes\n-1,yes\n1,no\n" + "1,maybe\n" * 2 + "1,\n"


def test_an_undeclared_label_counts_as_wrong_and_a_blank_one_not_at_all(model):
    words = tried(model, ROWS)._words.object
    assert "predicted 11 rows. It is right on 60.0% of the 10 rows with a label" in words
    assert "“no” on 60.0%" in words
    assert "as wrong 2 rows whose label is not one of its classes, such as “maybe”" in words
    assert "finds 1 of the 2 rows of “yes”" in words
    assert "right on 0.0% of the 2 rows" in tried(model, "x,y\n1,Y\n-1,N\n")._words.object


def test_cells_that_the_model_cannot_read_are_counted(model):
    assert "2 in “x”, such as “3 min”" in tried(model, "x,y\n3 min,no\n4 min,yes\n")._words.object


def test_the_printed_code_loads_an_uploaded_model_and_spends_nothing(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("theirs.json")
    (tmp_path / "rows.csv").write_text(ROWS)
    view, names = Privacy(view="release", data="blobs"), {}
    trial = view._tabs["release"].trial
    trial._take_file("theirs.json", model_text(model).encode())
    assert "theirs.json" in view._code.object
    trial._upload._receive("rows.csv", ROWS.encode())
    assert "release(" not in view._result.code
    exec(view._result.code, names)
    assert names["accuracy"] == 0.6
    assert names["predictions"].tolist() == trial._predictions.prediction.tolist()
    trial._take_file("broken.json", b"{")
    assert "theirs.json" not in view._code.object


def test_rows_wait_for_a_model_and_do_not_hide_why_one_was_refused(model):
    trial = Trial(lambda: None, lambda busy: None)
    trial._upload._receive("rows.csv", ROWS.encode())
    assert "11 rows are waiting" in trial._words.object
    trial._take_file("model.json", b"{")
    trial._upload._receive("rows.csv", ROWS.encode())
    assert "damaged" in trial._words.object
    trial.use(model, "model-1.json")
    assert "predicted 11 rows" in trial._words.object
