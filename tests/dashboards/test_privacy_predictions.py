"""New rows come back as they were written, with predictions and a score that hides nothing."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.support.screens import Screen, words
from workbench.dashboards import Privacy
from workbench.privacy.models import model_text


@pytest.fixture(scope="module")
def model():
    """It says "yes" where x is above 0."""
    x = np.linspace(-1, 1, 100)
    frame = pd.DataFrame({"x": x, "y": np.where(x > 0, "yes", "no")})
    schema = wb.data.Schema(target="y", classes=["no", "yes"], numbers={"x": (-1, 1)})
    return wb.privacy.release(frame, schema, epsilon=100.0, random_state=0)


def tried(model, rows):
    page = Screen(Privacy(view="release", data="blobs"))
    if model:
        page.upload(model_text(model), "model", "theirs.json")
    page.upload(rows, "rows", "rows.csv")
    return page


def said(page):
    return words(*page.find("div[@class='trial']"))


def saved(page, **dialect):
    return list(
        csv.reader(io.StringIO(page.download("Predictions as CSV").decode("utf-8-sig")), **dialect)
    )


def test_each_cell_comes_back_as_written_with_its_own_prediction_beside_it(model):
    lines = [
        "id,phone,x,land,prediction",
        "1001,+447700900123,1.10,NA,old",
        ",,,,",
        ",+15550100,-2,DE,=1+1",
    ]
    page = tried(model, "\n".join(lines))
    rows = saved(page)
    assert [",".join(row[:5]) for row in rows] == [line.replace("=", "'=") for line in lines]
    assert [row[5] for row in rows] == ["prediction_2", "yes", "", "no"]
    assert float(rows[1][7]) == model.predict_proba(pd.DataFrame({"x": [1.1]}))[0, 1]
    assert "1 cell that looks like a formula: “=1+1”" in said(page)


def test_decimal_commas_come_back_unguarded_and_the_probabilities_follow_them(model):
    page = tried(model, "x;n\n-1,50;1\n2,0;2\n")
    row = saved(page, delimiter=";")[1]
    assert row[:3] == ["-1,50", "1", "no"]
    assert row[3].startswith("0,")
    assert "formula" not in said(page)


ROWS = "x,y\n" + "-1,no\n" * 5 + "1,yes\n-1,yes\n1,no\n" + "1,maybe\n" * 2 + "1,\n"


def test_an_undeclared_label_counts_as_wrong_and_a_blank_one_not_at_all(model):
    told = said(tried(model, ROWS))
    assert "predicted 11 rows. It is right on 60.0% of the 10 rows with a label" in told
    assert "“no” on 60.0%" in told
    assert "as wrong 2 rows whose label is not one of its classes, such as “maybe”" in told
    assert "finds 1 of the 2 rows of “yes”" in told
    assert "right on 0.0% of the 2 rows" in said(tried(model, "x,y\n1,Y\n-1,N\n"))


def test_cells_that_the_model_cannot_read_are_counted(model):
    assert "2 in “x”, such as “3 min”" in said(tried(model, "x,y\n3 min,no\n4 min,yes\n"))


def test_the_printed_code_loads_an_uploaded_model_and_spends_nothing(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("theirs.json")
    (tmp_path / "rows.csv").write_text(ROWS)
    page = Screen(Privacy(view="release", data="blobs"))
    page.upload(model_text(model), "model", "theirs.json")
    assert "theirs.json" in page.code
    page.upload(ROWS, "rows", "rows.csv")
    assert "release(" not in page.code
    names = page.printed()
    assert names["accuracy"] == 0.6
    assert names["predictions"].tolist() == page.table("Predictions as CSV").prediction.tolist()
    page.upload("{", "model", "broken.json")
    assert "theirs.json" not in page.code
    assert page.save("predictions.csv") is None


def test_rows_wait_for_a_model_and_do_not_hide_why_one_was_refused(model):
    page = tried(None, ROWS)
    assert "11 rows are waiting" in said(page)
    page.upload("{", "model")
    page.upload(ROWS, "rows")
    assert "damaged" in said(page)
    page.upload(model_text(model), "model")
    assert "predicted 11 rows" in said(page)


def test_a_release_takes_the_place_of_an_uploaded_model(model):
    page = tried(model, "x,x1,x2\n1,2,3\n")
    assert "of “y” in “theirs.json”" in said(page)
    page.press("Release a model")
    assert "of “blob” in “model-1.json”" in said(page)
    assert said(page.drop()) == said(page)
