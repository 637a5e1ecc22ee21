"""/privacy spends ε on the table and schema that it shows, once, and on nothing else."""

import asyncio
import io
import json

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.dashboards import Privacy


@pytest.fixture
def frame(rng):
    x = rng.normal(size=200)
    others = {"secret": rng.normal(size=200), "<i>": rng.choice(["a", "'b\\"], 200)}
    return pd.DataFrame({"x": x, **others, "y": np.where(x > 0.5, "yes", "no")})


@pytest.fixture
def view(frame):
    """A page with an uploaded table, whose schema is declared."""
    view = Privacy(view="table")
    upload(view, frame)
    view._tabs["table"]._apply(False, None)
    return view


def upload(view, frame):
    view._upload._receive("t.csv", frame.to_csv(index=False).encode())


def retype(view, old, new):
    box = view._tabs["table"]._box
    assert old in box.value
    box.value = box.value.replace(old, new)


def release(view):
    view.view = "release"
    view._tabs["release"]._release(None)
    return view._tabs["release"]._models


def printed(view, **names):
    exec(view._result.code, names)
    return names


FAILURES = {
    "an empty file": lambda view: view._upload._receive("empty.csv", b""),
    "a file too large": lambda view: view._upload._refuse("It is too large."),
    "a bad override": lambda view: view._upload._boxes["skip_rows"].param.update(value="999"),
    "a table of constants": lambda view: view._upload._receive(
        "t.csv", b"y,x\n" + b"a,1\nb,1\n" * 3
    ),
    "a target of numbers": lambda view: view._tabs["table"]._target.param.update(value="x"),
    "a broken edit": lambda view: retype(view, '"numbers": {', '"numbers": {,'),
    "a class that no row has": lambda view: retype(view, '"yes"', '"Y"'),
    "a damaged schema file": lambda view: view._tabs["table"]._take_file("schema.json", b"{"),
    "a schema file too large": lambda view: view._tabs["table"]._refuse("It is too large."),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_after_a_failure_no_tab_goes_on_with_the_earlier_table(failure, view, frame, caplog):
    view.view = "release"
    FAILURES[failure](view)
    assert release(view) == []
    assert view._tabs["release"]._button.disabled
    assert "nothing to train on" in view._notice.object
    view.view = "tradeoff"
    assert "nothing to train on" in view._notice.object
    assert not view._tabs["tradeoff"]._grid.visible
    assert not view._downloads.visible
    assert not caplog.records
    upload(view, frame)
    assert len(release(view)) == 1


def test_an_edit_needs_no_button_and_ends_the_declaration(view):
    line = next(line for line in view._tabs["table"]._box.value.splitlines() if '"x"' in line)
    retype(view, line, "")
    (model,) = release(view)
    assert [*model.schema.numbers] == ["secret"]
    assert not model.private
    about = view._tabs["release"]._about.object
    assert "2 columns: secret, &lt;i&gt;." in about
    assert "would not be private" in about
    assert "even odds" not in view._notice.object


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"numbers": {', '"numbers": {,', "Line 3"),
        ('"x"', '"z"', "one column named"),
        ('"classes"', '"labels"', "labels"),
        ('["no", "yes"]', "7", "classes"),
        (None, "[]", "must have the form"),
    ],
)
def test_a_bad_edit_is_a_sentence_and_stays_in_the_box(old, new, message, view):
    editor = view._tabs["table"]
    good = editor._box.value
    editor._box.value = typed = good.replace(old, new) if old else new
    view.epsilon = 2
    assert message in editor._problem.object
    assert editor._box.value == typed
    editor._redraft(None)
    assert (editor._box.value, view.data.schema.draft) == (good, True)


def test_a_table_with_other_labels_keeps_the_edits_but_not_the_classes_or_declaration(view, frame):
    retype(view, '"a"', '"a", "zebra"')
    view._tabs["table"]._apply(False, None)
    upload(view, frame.replace("yes", "Y"))
    schema = view.data.schema
    assert (schema.classes, schema.draft) == (["no", "Y"], True)
    assert "zebra" in schema.categories["<i>"]


@pytest.mark.parametrize(
    ("change", "remark"),
    [
        (lambda f: f.replace("a", "A1"), "in “&lt;i&gt;”, such as “A1”"),
        (lambda f: f.assign(x=[f"{x:.1f} kg" for x in f.x]), "200 in “x”, such as"),
        (lambda f: f.assign(x=100 * f.x), "are clipped, in: “x”"),
        (lambda f: f.assign(y=["Y"] * 9 + f.y.tolist()[9:]), "9 rows whose label is not"),
    ],
    ids=["categories", "text", "units", "labels"],
)
def test_a_table_that_the_schema_misses_needs_a_new_declaration(change, remark, view, frame):
    upload(view, change(frame))
    assert view.data.schema.draft
    assert remark in view._tabs["table"]._problem.object
    view.view = "release"
    assert remark in view._tabs["release"]._about.object


@pytest.mark.filterwarnings("ignore:.*If they differ, rename one")
def test_it_says_when_two_codes_count_as_one(frame):
    view = Privacy(view="table")
    upload(view, frame.assign(code=["01", "1", "2", "3"] * 50))
    assert "count as one value" in view._tabs["table"]._problem.object
    upload(view, frame)
    assert "count as one value" not in view._tabs["table"]._problem.object
    retype(view, '["no", "yes"]', '["no", "yes", "1.1", "1.10"]')
    assert "count as one value" in view._tabs["table"]._problem.object


def test_an_edited_schema_outlasts_a_new_upload_and_its_file_can_be_used_again(view, frame):
    editor = view._tabs["table"]
    retype(view, '"a"', '"zebra"')
    editor._apply(False, None)
    schema, saved = view.data.schema, editor._file()
    assert (schema.categories["<i>"], schema.draft) == (["'b\\", "zebra"], False)
    upload(view, frame)
    assert view.data.schema == schema
    editor._redraft(None)
    editor._take_file("schema.json", saved)
    assert view.data.schema == schema
    editor._redraft(None)
    editor._box.value = saved.decode()
    editor._apply(False, None)
    assert view.data.schema == schema


def test_an_upload_with_no_draft_yet_stays_until_a_target_is_chosen(view):
    late = view._result
    view._upload._receive("t.csv", b"y,x\n" + b"a,1\nb,1\n" * 3)
    (editor := view._tabs["table"]).draw(late)
    assert "only constants" in editor._problem.object
    assert editor._target.options == ["y", "x"]


def test_a_second_press_spends_nothing_until_that_is_asked_for(view):
    assert len(release(view)) == len(release(view)) == 1
    desk = view._tabs["release"]
    assert desk._button.disabled
    assert desk._again.visible
    desk._again.value = True
    assert len(release(view)) == len(release(view)) == 2
    assert "from “t.csv”" in desk._files[1][1].object


def test_a_press_spends_nothing_while_the_page_lags_behind_a_change(view):
    async def hurry():
        view._tabs["table"]._target.value = "<i>"
        desk._release(None)
        while view._result.values.data is not view.data or not hasattr(view.data, "schema"):
            await asyncio.sleep(0.01)

    view.view = "release"
    desk = view._tabs["release"]
    asyncio.run(asyncio.wait_for(hurry(), 60))
    assert desk._models == []
    assert release(view)[0].schema.target == "<i>"


def test_the_ledger_adds_releases_and_not_refusals(frame):
    data = wb.data.Dataset(frame, wb.data.Schema.infer(frame, "y"), "")
    view = Privacy(data=data, view="release", epsilon=0.5)
    release(view)
    view.method = "noisy_gradient"
    release(view)
    desk = view._tabs["release"]
    assert "Nothing was spent" in desk._problem.object
    view.param.update(delta=1e-6, tuning="sliders", epsilon=2, loss="huber", threshold=0.3)
    last = release(view)[-1]
    assert "2, with ε = 2.5 and δ = 1e-06 in all" in desk._total.object
    assert "not private" in desk._total.object
    assert printed(view, data=data)["model"].settings == last.settings
    assert last.settings["threshold"] == 0.3


def test_an_uploaded_table_has_printed_code_that_reads_it_again(frame, tmp_path, monkeypatch):
    content = frame.to_csv(index=False, sep=";", decimal=",").encode()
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


def test_the_printed_code_has_the_edits_to_a_built_in_schema():
    view = Privacy(view="table", data="blobs")
    retype(view, '"x1": [-3, 3],', "")
    assert [*printed(view)["schema"].numbers] == ["x2"]
