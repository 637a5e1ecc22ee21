import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import workbench as wb
from workbench.data import Schema
from workbench.privacy import BoltOnClassifier, Budget, PrivacyWarning, load_model, release

SAMPLE = Path(__file__).parents[1] / "samples" / "model-1.json"
CANCER = wb.data.load("cancer")


def test_a_model_of_version_1_opens_whole(tmp_path):
    model = load_model(SAMPLE)
    rows = pd.DataFrame({"Town": ["łódź", "7", None], "age": [99, 45, 20]})
    expected = expit(np.array([1.75 / 2**0.5, 2, -1.5]) - 0.75)
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], expected)
    assert model.predict(rows).tolist() == ["yes", "yes", "no"]
    assert model.private
    model.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(SAMPLE.read_bytes())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cancer", {"threshold": 0.2, "class_weight": {"Malignant": 2}, "data_norm": 0.5}),
        ("cancer", {"loss": "huber", "fit_intercept": False, "epochs": np.int64(3)}),
        ("wine", {"method": "noisy_gradient", "delta": 1e-5}),
        ("digits", {"epsilon": np.inf}),
    ],
)
def test_a_colleague_predicts_the_same_from_the_file(name, options, tmp_path):
    data = wb.data.load(name)
    model = release(data.frame, data.schema, **{"epsilon": 100} | options)
    model.save(tmp_path / "model.json")
    loaded, rows = load_model(tmp_path / "model.json"), data.frame.drop(columns=data.schema.target)
    assert (loaded.settings, loaded.schema, loaded.private) == (
        model.settings,
        data.schema,
        model.private,
    )
    np.testing.assert_array_equal(loaded.coef, model.coef)
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))
    assert np.mean(loaded.predict(rows) == data.frame[data.schema.target]) > 0.75
    assert loaded.predict(rows[:0]).shape == (0,)


def test_a_release_is_the_estimator_on_the_encoded_rows():
    X, y = CANCER.schema.encode(CANCER.frame)
    options = {"random_state": 3, "data_norm": 0.5}
    model = release(CANCER.frame, CANCER.schema, class_weight={"malignant": 2}, **options)
    fitted = BoltOnClassifier(classes=[0, 1], class_weight={1: 2}, **options).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(CANCER.frame), fitted.predict_proba(X))


def test_each_release_has_fresh_noise_and_spends():
    budget = Budget(2)
    first, second = (
        release(CANCER.frame, CANCER.schema, shuffle=False, budget=budget) for _ in "ab"
    )
    assert not np.isclose(first.coef, second.coef, rtol=1e-12).any()
    assert budget.remaining == (0, 0)


@pytest.mark.filterwarnings("ignore", category=PrivacyWarning)
@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"random_state": 987654321}, "random_state"),
        ({"epsilon": np.inf}, "infinite"),
        ({"class_weight": "balanced"}, "class weights"),
        ({"schema": Schema.infer(CANCER.frame, "diagnosis")}, "draft"),
    ],
)
def test_the_file_says_when_it_is_not_private_and_why(options, why, tmp_path):
    release(CANCER.frame, **{"schema": CANCER.schema} | options).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text(encoding="utf-8")
    assert json.loads(text)["private"] is False
    assert why in json.loads(text)["caveats"][0]
    assert "987654321" not in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "Upgrade"),
        ('"version": 1', '"version": "1"', "damaged"),
        ("workbench model", "workbench schema", "not a model file"),
        ("-0.75]\n}", "-0.7", "not JSON"),
        ("1.5, ", "", "1 × 4 weights"),
        ("1.5, ", "NaN, ", "finite"),
        ("1.5, ", '"a", ', "damaged"),
        ('"intercept"', '"bias"', "lacks 'intercept'"),
        ('"threshold": 0.5', '"threshold": 5', "threshold"),
        ('"draft": false', '"draft": true', "contradicts"),
        ('"private": true', '"private": false', "contradicts"),
        ('"private": true', '"private": false, "private": true', "twice"),
        ("[20, 70]", "[70, 20]", "high end"),
    ],
)
def test_a_damaged_or_newer_file_is_a_clear_error(old, new, message):
    with pytest.raises(ValueError, match=message):
        load_model(io.StringIO(SAMPLE.read_text(encoding="utf-8").replace(old, new)))


@pytest.mark.parametrize("content", [b"", b"[]", b"\x80\x04\x95", b"[" * 100_000], ids=len)
def test_another_kind_of_file_is_a_clear_error(content):
    with pytest.raises(ValueError, match="model file"):
        load_model(io.BytesIO(content))


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "kept.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    for thing in (load_model(SAMPLE), CANCER.schema):
        with pytest.raises(OSError, match=r"Nothing was saved.*kept\.json"):
            thing.save(path)
    assert [*tmp_path.iterdir()] == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "laplace"}, "bolt_on"),
        ({"method": "noisy_gradient"}, "delta above 0"),
        ({"classes": [0, 1]}, "option"),
        ({"class_weight": {"unwell": 2}}, "benign"),
        ({"frame": CANCER.frame.drop(columns="diagnosis")}, "'diagnosis'"),
        ({"frame": np.eye(2)}, "DataFrame"),
        ({"schema": {}}, "Schema.infer"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        release(**{"frame": CANCER.frame, "schema": CANCER.schema} | change)


def test_a_stored_model_keeps_its_weights_for_two_categories_that_match():
    body = json.loads(SAMPLE.read_bytes())
    body["schema"]["categories"]["town"] = towns = ["1.1", "1.10", "7"]
    with pytest.warns(UserWarning, match="'1.1' and '1.10'.*counts as the first"):
        model = load_model(io.StringIO(json.dumps(body)))
    assert (model.schema.categories["town"], model.coef.tolist()) == (towns, body["coef"])
    chances = model.predict_proba(pd.DataFrame({"town": towns, "age": 45}))[:, 1]
    np.testing.assert_allclose(chances, expit(np.array(body["coef"][0][1:]) - 0.75))


def test_a_release_gives_categories_that_match_one_weight():
    with pytest.warns(UserWarning, match="counts as the first"):
        schema = Schema(target="y", classes=[0, 1], categories={"u": [7], "v": ["1.1", 2, "1.10"]})
    frame = pd.DataFrame({"u": 7, "v": ["1.1", "2", "1.10"] * 50, "y": [1, 0, 1] * 50})
    model = release(frame, schema, epsilon=100)
    assert model.coef[0, 1] == model.coef[0, 3] > model.coef[0, 2]
    as_numbers = frame.astype({"v": float})
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(as_numbers))
