"""/privacy spends ε on the table and schema that it shows, once, and on nothing else."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.support.screens import Screen, words
from workbench.dashboards import Privacy

DECLARE, RELEASE = "Declare all of this public", "Release a model"
TARGET, AGAIN = "Column to predict", "Spend this ε again"
CONSTANTS = "y,x\n" + "a,1\nb,1\n" * 3


@pytest.fixture
def frame(rng):
    x = rng.normal(size=200)
    others = {"secret": rng.normal(size=200), "<i>": rng.choice(["a", "'b\\"], 200)}
    return pd.DataFrame({"x": x, **others, "y": np.where(x > 0.5, "yes", "no")})


@pytest.fixture
def page(frame):
    """A page with an uploaded table, whose schema is declared."""
    page = Screen.served(Privacy, {"view": "table"})
    page.upload(frame)
    page.press(DECLARE)
    return page


def typed(page):
    return page.field("Schema").text


def retype(page, old, new):
    assert old in typed(page)
    page.fill("Schema", typed(page).replace(old, new))


def schema_of(page):
    return wb.data.Schema.load(io.BytesIO(page.download("Schema as JSON")))


def models(page):
    files = [page.save(name) for name in page.downloads if name.startswith("model-")]
    return [wb.privacy.load_model(io.BytesIO(file)) for file in files]


def click(page):
    """The message of a press on the button as it now stands. It may arrive late, or twice."""
    page.set(view="release")
    return page.message(page.button(RELEASE))


def release(page):
    page.act(**click(page))
    return models(page)


FAILURES = {
    "an empty file": lambda page: page.upload("", filename="empty.csv"),
    "a file too large": lambda page: page.upload("", size=10**9),
    "a bad override": lambda page: page.fill("skip_rows", "999"),
    "a table of constants": lambda page: page.upload(CONSTANTS),
    "a target of numbers": lambda page: page.fill(TARGET, "x"),
    "a broken edit": lambda page: retype(page, '"numbers": {', '"numbers": {,'),
    "a class that no row has": lambda page: retype(page, '"yes"', '"Y"'),
    "a damaged schema file": lambda page: page.upload("{", "schema"),
    "a schema file too large": lambda page: page.upload("", "schema", size=10**9),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_after_a_failure_no_tab_goes_on_with_the_earlier_table(failure, page, frame, caplog):
    late = click(page)
    page.set(view="table")
    FAILURES[failure](page)
    for each in (page.drop(), page):
        each.set(view="release")
        each.act(**late)
        assert "Nothing was spent" in each.errors[0]
        assert models(each) == []
        assert not each.find("button[@data-do='release']")
        assert "nothing to train on" in each.notice
        each.set(view="tradeoff")
        assert "nothing to train on" in each.notice
        assert not each.plotted
        assert not each.downloads
    assert not caplog.records
    page.set(view="table")
    page.upload(frame)
    # A target and an edit outlast an upload, bad ones too.
    if "nothing to train on" in page.notice:
        page.fill(TARGET, "y")
        page.press("Draft anew")
    assert len(release(page)) == 1


def test_an_edit_needs_no_button_and_ends_the_declaration(page):
    line = next(line for line in typed(page).splitlines() if '"x"' in line)
    retype(page, line, "")
    (model,) = release(page)
    assert [*model.schema.numbers] == ["secret"]
    assert not model.private
    about = page.text("body")
    assert "2 columns: secret, <i>." in about
    assert not page.find("i")
    assert "would not be private" in about
    assert "even odds" not in page.notice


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
def test_a_bad_edit_is_a_sentence_and_stays_in_the_box(old, new, message, page):
    good = typed(page)
    page.fill("Schema", bad := good.replace(old, new) if old else new)
    page.assign(epsilon=2)
    assert message in words(*page.find("p[@class='error']"))
    assert typed(page) == bad
    page.press("Draft anew")
    assert (typed(page), schema_of(page).draft) == (good, True)


def test_a_table_with_other_labels_keeps_the_edits_but_not_the_classes_or_declaration(page, frame):
    retype(page, '"a"', '"a", "zebra"')
    page.press(DECLARE)
    page.upload(frame.replace("yes", "Y"))
    schema = schema_of(page)
    assert (schema.classes, schema.draft) == (["no", "Y"], True)
    assert "zebra" in schema.categories["<i>"]


@pytest.mark.parametrize(
    ("change", "remark"),
    [
        (lambda f: f.replace("a", "A1"), "in “<i>”, such as “A1”"),
        (lambda f: f.assign(x=[f"{x:.1f} kg" for x in f.x]), "200 in “x”, such as"),
        (lambda f: f.assign(x=100 * f.x), "are clipped, in: “x”"),
        (lambda f: f.assign(y=["Y"] * 9 + f.y.tolist()[9:]), "9 rows whose label is not"),
    ],
    ids=["categories", "text", "units", "labels"],
)
def test_a_table_that_the_schema_misses_needs_a_new_declaration(change, remark, page, frame):
    page.upload(change(frame))
    assert schema_of(page).draft
    assert remark in page.text("form")
    page.set(view="release")
    assert remark in page.text("body")


@pytest.mark.filterwarnings("ignore:.*If they differ, rename one")
def test_it_says_when_two_codes_count_as_one(frame):
    page = Screen(Privacy(view="table"))
    page.upload(frame.assign(code=["01", "1", "2", "3"] * 50))
    assert "count as one value" in page.text("form")
    page.upload(frame)
    assert "count as one value" not in page.text("form")
    retype(page, '["no", "yes"]', '["no", "yes", "1.1", "1.10"]')
    assert "count as one value" in page.text("form")


def test_an_edited_schema_outlasts_a_new_upload_and_its_file_can_be_used_again(page, frame):
    retype(page, '"a"', '"zebra"')
    page.press(DECLARE)
    schema, saved = schema_of(page), page.download("Schema as JSON")
    assert (schema.categories["<i>"], schema.draft) == (["'b\\", "zebra"], False)
    page.upload(frame)
    assert schema_of(page) == schema
    page.press("Draft anew")
    page.upload(saved, "schema")
    assert schema_of(page) == schema
    page.press("Draft anew")
    page.fill("Schema", saved.decode())
    page.press(DECLARE)
    assert schema_of(page) == schema


def test_an_upload_with_no_draft_yet_stays_until_a_target_is_chosen(page):
    page.upload(CONSTANTS)
    assert "only constants" in page.text("form")
    assert [option.text for option in page.field(TARGET)] == ["y", "x"]


def test_a_second_press_spends_nothing_until_that_is_asked_for(page):
    press = click(page)
    for count in (1, 2):
        page.ask(**press)
        page.act(**press)
        assert len(models(page)) == count
        assert "disabled" in page.button(RELEASE).attrib
        page.fill(AGAIN, True)
        assert "disabled" not in page.button(RELEASE).attrib
    assert page.text("body").count("from “t.csv”, at ε = 1") == 2


def test_a_drop_keeps_the_models_and_the_total_and_a_repeated_press_spends_nothing(page):
    page.act(**(press := click(page)))
    back = page.drop()
    back.act(**press)
    assert "1, with ε = 1 and" in back.text("body")
    assert back.save("model-1.json") == page.save("model-1.json")
    back.set(epsilon=2)
    assert [model.private for model in release(back)] == [True, True]
    back.upload("", size=10**9)
    back.set(view="release")
    assert "2, with ε = 3 and" in back.drop().text("body")


def test_a_press_that_a_drop_cut_short_is_made_on_the_same_table(page):
    press, back = click(page), page.drop()
    back.act(**press)
    assert [model.schema for model in models(back)] == [page.dashboard.data.schema]


def test_one_visitors_releases_are_not_anothers():
    first, second = (Screen.served(Privacy, {"view": "release", "data": "blobs"}) for _ in "ab")
    assert len(release(first)) == 1
    second.assign()
    assert models(second) == models(Screen.served(Privacy, first.link)) == []


def test_a_declaration_is_only_of_the_table_and_target_that_were_shown(page, frame):
    for change in (
        lambda: page.upload(frame.assign(name=["Ann", "Bo"] * 100)),
        lambda: page.fill(TARGET, "<i>"),
    ):
        page.press("Draft anew")
        late = page.message(page.button(DECLARE))
        change()
        page.act(**late)
        assert schema_of(page).draft
        assert "Read it, and press again" in page.errors[0]


def test_a_declaration_takes_in_the_edit_that_its_own_click_ends(page):
    press = page.message(page.button(DECLARE))
    retype(page, '"a"', '"zebra"')
    page.act(**press)
    assert "zebra" in schema_of(page).categories["<i>"]
    assert not schema_of(page).draft


def test_an_earlier_table_that_python_hands_back_is_the_one_that_is_edited_and_released(
    page, frame
):
    earlier = page.dashboard.data
    page.upload(frame[:150])
    later = page.dashboard.data
    page.assign(data=earlier)
    assert not page.find("input[@data-do='override']")
    page.press(DECLARE)
    assert page.dashboard.data.frame is earlier.frame

    page.assign(data=wb.data.Dataset(later.frame[:99], earlier.schema, ""))
    late = click(page)
    page.assign(data=earlier)  # It has the same file's name, and the same schema.
    page.act(**late)
    assert models(page) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda page, frame: page.fill(TARGET, "<i>"),
        lambda page, frame: page.upload(frame[1:]),
        lambda page, frame: page.fill("skip_footer", "1"),
        lambda page, frame: retype(page, '"a"', '"a" '),
        lambda page, frame: page.set(data="blobs"),
        lambda page, frame: page.assign(epsilon=100),
    ],
    ids=["target", "upload", "override", "edit", "data", "epsilon"],
)
def test_a_press_spends_nothing_while_the_page_lags_behind_a_change(change, page, frame):
    late = click(page)
    page.set(view="table")
    change(page, frame)
    page.act(**late)
    assert "Nothing was spent" in page.errors[0]
    (model,) = release(page)
    assert model.settings["epsilon"] == page.dashboard.epsilon
    page.set(view="table")
    assert model.schema == schema_of(page)


def test_the_ledger_adds_releases_and_not_refusals(frame):
    data = wb.data.Dataset(frame, wb.data.Schema.infer(frame, "y"), "")
    page = Screen(Privacy(data=data, view="release", epsilon=0.5))
    release(page)
    page.set(method="noisy_gradient")
    page.press(RELEASE)
    assert "Nothing was spent" in page.errors[0]
    page.assign(delta=1e-6, tuning="sliders", epsilon=2, loss="huber", threshold=0.3)
    last = release(page)[-1]
    assert "2, with ε = 2.5 and δ = 1e-06 in all" in page.text("body")
    assert "not private" in page.text("body")
    assert page.printed(data=data)["model"].settings == last.settings
    assert last.settings["threshold"] == 0.3


def test_an_uploaded_table_has_printed_code_that_reads_it_again(frame, tmp_path, monkeypatch):
    content = frame.to_csv(index=False, sep=";", decimal=",").encode()
    (tmp_path / "it's.csv").write_bytes(content)
    monkeypatch.chdir(tmp_path)
    page = Screen(Privacy(view="table"))
    page.upload(content, filename="it's.csv")
    page.fill("decimal", '","')
    assert "decimal=','" in page.code
    assert page.printed()["schema"] == schema_of(page)
    assert not page.find("i")
    assert schema_of(page) == page.dashboard.data.schema
    assert json.loads(typed(page))["categories"] == {"<i>": ["'b\\", "a"]}


def test_the_printed_code_has_the_edits_to_a_built_in_schema():
    page = Screen(Privacy(view="table", data="blobs"))
    retype(page, '"x1": [-3, 3],', "")
    assert [*page.printed()["schema"].numbers] == ["x2"]


def test_an_override_that_is_taken_back_is_the_same_table_and_is_not_released_twice(page):
    release(page)
    page.set(view="table")
    page.fill("skip_footer", "1")
    page.fill("skip_footer", "")
    assert len(release(page)) == 1
