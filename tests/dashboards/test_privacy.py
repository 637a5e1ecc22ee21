import io
import json

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.dashboards import Privacy
from workbench.dashboards.privacy import releasing
from workbench.dashboards.privacy.shared import EPSILONS


def printed(dashboard, **names):
    exec(dashboard._result.code, names)
    return names


def own(rng, rows=600, rare=0.5):
    frame = pd.DataFrame({"x": rng.normal(size=rows), "<i>": rng.choice(["a", "'b\\"], rows)})
    frame["y"] = frame.x + rng.normal(size=rows) / 2 > frame.x.quantile(1 - rare)
    return wb.data.Dataset(frame, wb.data.Schema.infer(frame, "y"), "")


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"threshold": 0.3}])
def test_the_curves_are_those_of_the_printed_code(options):
    view = Privacy(data="cancer", epsilon=0.3, delta=1e-6, **options)
    names, curves = printed(view), view._tabs["tradeoff"]
    assert curves._point.data["mean"] == pytest.approx(names["study"].accuracy.mean().item())
    assert curves._point.data["sensitivity"] == pytest.approx(names["study"].sensitivity.item())
    assert curves._rival.data["mean"][3] == pytest.approx(np.mean(names["accuracies"]))
    assert "simulation" in view._footnote.object


def test_the_smallest_epsilon_is_the_first_stop_that_reaches_the_wanted_score():
    view = Privacy(data="cancer", wanted=0.85)
    first = np.array(EPSILONS)[view._tabs["tradeoff"]._curve.data["mean"] >= 0.85][0]
    assert f"A mean of 85% takes ε = {first:g}" in view._notice.object
    view.wanted = 1
    assert "No setting reaches 100%" in view._notice.object


def test_a_rare_class_opens_on_auc_and_says_that_accuracy_misleads(rng):
    view = Privacy(data=own(rng, rare=0.05))
    assert view.metric == "auc"
    assert "Accuracy misleads" in view._notice.object


def test_it_says_when_no_private_model_exists():
    assert "overflows" in Privacy(reg_lambda=1e-5, max_learning_rate=15)._notice.object


def test_settings_that_do_not_fit_together_keep_the_last_plots():
    view = Privacy(data="wine")
    before = view._result
    view.loss = "huber"
    assert "2 classes" in view._errors.object
    assert view._result is before
    view.loss = "logistic"
    assert not view._errors.object
    with pytest.raises(ValueError, match="2 classes"):
        Privacy(data="wine", loss="huber")


def test_a_sweep_too_large_is_refused_with_python_that_runs_it_and_a_release_still_works():
    data = wb.data.load("blobs", n=600_000)
    view, names = Privacy(data=data, view="release"), {"data": data}
    view._tabs["release"]._release(None)
    assert "ε = 1 and" in view._tabs["release"]._total.object
    with pytest.raises(ValueError, match="too large to serve") as refusal:
        Privacy(data=data)
    exec(str(refusal.value).partition("Python:")[2], names)
    assert names["study"].accuracy.mean() > 0.85


def test_the_clouds_are_those_of_the_printed_code():
    view = Privacy(view="neighbours", delta=1e-5, loss="huber")
    np.testing.assert_array_equal(printed(view)["noisy"], view._result.shown.noisy)


@pytest.mark.parametrize("flaw", Privacy.param["flaw"].options)
def test_the_audit_is_that_of_the_printed_code(flaw):
    view = Privacy(view="audit", flaw=flaw)
    np.testing.assert_array_equal(printed(view)["found"].scores, view._result.shown.scores)
    assert view._result.notice.startswith("Not refuted" if flaw == "none" else "Caught")
    view.epsilon = 50
    assert view._result.notice.startswith("Out of reach")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"numbers": {', '"numbers": {,', "Line 3"),
        ('"x"', '"z"', "one column named"),
        ('"classes"', '"labels"', "labels"),
        ("[false, true]", "7", "classes"),
        (None, "[]", "must have the form"),
    ],
)
def test_a_bad_edit_is_a_sentence_and_stays_in_the_box(old, new, message, rng):
    view = Privacy(data=(data := own(rng)), view="table")
    editor = view._tabs["table"]
    editor._box.value = typed = editor._box.value.replace(old, new) if old else new
    editor._apply(False, None)
    assert message in editor._problem.object
    view.epsilon = 2
    assert (editor._box.value, view.data) == (typed, data)


def test_the_ledger_adds_releases_and_not_refusals(rng):
    view = Privacy(data=own(rng), view="release", epsilon=0.5)
    desk = view._tabs["release"]
    desk._release(None)
    view.method = "noisy_gradient"
    desk._release(None)
    assert "Nothing was spent" in desk._problem.object
    view.param.update(delta=1e-6, tuning="sliders", epsilon=2)
    desk._release(None)
    assert "2, with ε = 2.5 and δ = 1e-06 in all" in desk._total.object
    assert "not private" in desk._total.object  # The schema is a draft.
    assert printed(view, data=view.data)["model"].settings == desk._models[1].settings


def test_an_uploaded_table_has_printed_code_that_reads_it_again(rng, tmp_path, monkeypatch):
    content = own(rng).frame.to_csv(index=False, sep=";", decimal=",").encode()
    (tmp_path / "it's.csv").write_bytes(content)
    monkeypatch.chdir(tmp_path)
    view = Privacy(view="table")
    view._upload._receive("it's.csv", content)
    view._upload._boxes["decimal"].value = '","'
    assert "decimal=','" in view._result.code
    assert printed(view)["schema"] == view.data.schema
    assert "<i>" not in view._code.object + view._tabs["table"]._preview.object
    assert wb.data.Schema.load(io.BytesIO(view._tabs["table"]._file())) == view.data.schema
    assert json.loads(view._tabs["table"]._box.value)["categories"] == {"<i>": ["'b\\", "a"]}


def test_an_edited_schema_outlasts_a_new_upload_and_its_file_can_be_used_again(rng):
    content = own(rng).frame.to_csv(index=False).encode()
    views = [Privacy(view="table") for _ in range(3)]
    for view in views:
        view._upload._receive("t.csv", content)
    first, second, third = (view._tabs["table"] for view in views)
    first._box.value = first._box.value.replace('"a"', '"zebra"')
    first._apply(False, None)
    schema = views[0].data.schema
    views[0]._upload._receive("again.csv", content)
    second._take_file("schema.json", first._file())
    third._box.value = first._file().decode()
    third._apply(False, None)
    assert [view.data.schema for view in views] == [schema] * 3
    assert "zebra" in schema.categories["<i>"]


def test_an_upload_with_no_draft_yet_stays_until_a_target_is_chosen():
    view = Privacy()
    late = Privacy(view="table")._result
    view._upload._receive("t.csv", b"y,x\n" + b"a,1\nb,1\n" * 3)
    (editor := view._tabs["table"]).draw(late)
    assert "only constants" in editor._problem.object
    assert editor._target.options == ["y", "x"]


def test_rows_wait_for_a_model_and_do_not_hide_why_one_was_refused():
    data, trial = wb.data.load("blobs", n=200), releasing.Trial(lambda busy: None)
    rows = data.frame.to_csv(index=False).encode()
    trial._upload._receive("rows.csv", rows)
    assert "200 rows are waiting" in trial._words.object
    trial._take_file("model.json", b"{")
    trial._upload._receive("rows.csv", rows)
    assert "damaged" in trial._words.object
    trial.use(wb.privacy.release(data.frame, data.schema, epsilon=1))
    assert "predicted 200 rows" in trial._words.object
