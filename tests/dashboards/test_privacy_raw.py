"""/privacy's One call: an upload, a column and ε give a scored model."""

import io

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.support.screens import Screen
from workbench.dashboards import Privacy
from workbench.dashboards.privacy.raw import BOXES

RELEASE = "Release a model"


@pytest.fixture
def frame(rng):
    x = rng.normal(size=3000)
    columns = {"x": x, "size": 5 * x + rng.normal(size=3000), "<i>": rng.choice(["a", "<b>"], 3000)}
    return pd.DataFrame(columns | {"y": np.where(x > 0.5, "yes, <u>", "no")})


@pytest.fixture
def page(frame):
    page = Screen.served(Privacy, {"epsilon": "2", "epochs": "1"})
    page.upload(frame)
    return page


def model_of(page, k=1):
    return wb.privacy.load_model(io.BytesIO(page.save(f"model-{k}.json")))


def test_an_upload_leads_to_a_private_model_with_its_scores_and_spending(page, frame):
    assert page.link["view"] == "raw"
    page.press(RELEASE)
    model = model_of(page)
    assert (model.private, model.settings["epsilon"], model.schema.classes) == (
        True,
        2,
        ["no", "yes, <u>"],
    )
    assert np.mean(model.predict(frame) == frame.y) > 0.9
    for words in (f"{model.scores.auc.estimate:.3g}", "descent", "ε = 2 and δ = 1e-06 in all"):
        assert words in page.text("body")
    assert "disabled" in page.button(RELEASE).attrib
    page.upload(frame[:5], "rows")
    assert list(page.table("Predictions as CSV").prediction) == list(model.predict(frame[:5]))


def test_a_column_of_numbers_is_regressed_without_what_is_left_out(
    page, frame, tmp_path, monkeypatch
):
    page.fill("Column to predict", "size")
    page.fill(BOXES["without"], "y, <I>")
    page.press(RELEASE)
    assert list(model_of(page).coefficients.index) == ["x"]
    assert "R²" in page.text("body")
    monkeypatch.chdir(tmp_path)
    frame.to_csv("t.csv", index=False)
    assert list(page.printed()["model"].coefficients.index) == ["x"]
    page.upload(frame[:5], "rows")
    assert len(page.table("Predictions as CSV").prediction) == 5


def test_a_click_on_an_order_that_has_since_changed_spends_nothing(page):
    click = page.message(page.button(RELEASE))
    page.fill(BOXES["classes"], "no, maybe")
    page.act(**click)
    assert "Nothing was spent" in page.errors[0]
    assert not page.dashboard.releases


def test_a_mistake_is_a_sentence_and_can_be_mended(page):
    page.fill(BOXES["classes"], "")
    page.press(RELEASE)
    assert "give its classes" in page.errors[0]
    page.fill(BOXES["without"], "nothing")
    assert "column named 'nothing'" in page.errors[0]
    page.fill(BOXES["without"], "")
    assert not page.errors


def test_built_in_data_leaves_out_what_gives_its_target_away():
    page = Screen.served(Privacy, {"view": "raw", "data": "health"})
    assert page.field(BOXES["without"]).get("value") == "visits"
