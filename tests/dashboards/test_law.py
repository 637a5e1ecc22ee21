"""What a page shows and hands out depends on its settings and uploads, and never on the way there."""

import json
import random
import re
import runpy
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest

from tests.support.cases import further
from tests.support.screens import Screen, words
from workbench.dashboards import BoxCox, Dashboard, Optimizers, Privacy, Slider, Training
from workbench.dashboards.graphs import fusion
from workbench.dashboards.parts import scripts
from workbench.dashboards.parts.results import Result
from workbench.dashboards.site import DASHBOARDS

OWN = runpy.run_path(str(Path(__file__).parents[2] / "apps" / "valley.py"))
PAGES = {kind._route: kind for kind in [*DASHBOARDS, OWN["valley"], OWN["Tangent"]]}
TARGET = "Column to predict"


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, size = rng.normal(size=rows).round(3), rng.lognormal(size=rows).round(3)
    kind, y = np.resize(["a", "b", "<u>"], rows), np.where(x > 0, "yes", "no")
    return pd.DataFrame({"x": x + 4, "size": size, "kind": kind, "y": y})


FILES = {
    "good": {"content": table(400)},
    "another": {"content": table(350, 1).drop(columns="x"), "filename": "other.csv"},
    "tiny": {"content": table(2, 2), "filename": "tiny.csv"},
    "empty": {"content": "", "filename": "empty.csv"},
    "too large": {"content": "", "filename": "large.csv", "size": 10**9},
}


# Steps that once left a trace.


@pytest.mark.parametrize("file", ["good", "empty", "too large"])
@pytest.mark.parametrize("way", ["link", "controls"])
def test_lambda_the_rate_and_the_score_survive_an_upload(way, file):
    chosen = {"reg_lambda": 0.3, "max_learning_rate": 2.0, "metric": "recall"}
    link = {name: str(value) for name, value in chosen.items()}
    page = Screen.served(
        Privacy, {"data": "blobs", "epochs": "1"} | (link if way == "link" else {})
    )
    if way == "controls":
        page.set(**chosen)
    page.upload(**FILES[file])
    assert page.link.items() > link.items()
    page.upload(**FILES["good"])
    assert page.link.items() > link.items()


@pytest.fixture
def editor():
    page = Screen.served(Privacy, {"view": "table", "epochs": "1"})
    page.upload(table(400))
    return page


def test_the_target_survives_an_override_and_a_bad_one(editor):
    editor.fill(TARGET, "kind")
    editor.fill("skip_footer", "many")
    editor.fill("skip_footer", "2")
    assert "It predicts “kind”" in editor.notice
    assert "398 rows" in editor.text("form")


@pytest.mark.parametrize("has_dropped", [False, True])
def test_the_column_and_design_survive_an_override_and_a_bad_one(has_dropped):
    page = Screen.served(BoxCox)
    page.upload(table(400))
    page.set(column="size", design=["x", "kind"])
    page.fill("skip_footer", "many")
    page = page.drop() if has_dropped else page
    page.fill("skip_footer", "2")
    assert (page.link["column"], page.link["design"]) == ("size", "x,kind")
    assert "398 rows" in page.text("form")


def test_schema_edits_survive_another_target(editor):
    editor.fill("Schema", words(editor.field("Schema")).replace('"a"', '"a", "zebra"'))
    editor.press("Declare all of this public")
    before = editor.text(), editor.download("Schema as JSON")
    editor.fill(TARGET, "kind")
    assert "zebra" not in editor.text()
    assert "is a draft" in editor.notice
    editor.fill(TARGET, "y")
    assert (editor.text(), editor.download("Schema as JSON")) == before
    assert "zebra" in editor.text()


@pytest.mark.parametrize("file", ["tiny", "empty", "too large"])
@pytest.mark.parametrize("kind", [BoxCox, Privacy])
def test_after_a_refused_or_tiny_file_the_old_result_is_older_and_has_no_download(kind, file):
    page = Screen.served(kind, {"epochs": "1"})
    page.upload(table(400))
    page.set(view=kind.view.default)
    files = page.downloads
    assert [bool(page.save(name)) for name in files] == [True] * 3
    page.upload(**FILES[file])
    page.set(view=kind.view.default)
    if page.state == "older":
        assert "is older" in page.errors[-1]
        assert "check: " not in page.text("verdict").replace("check: not run", "")
    else:  # /privacy puts a sentence in its place.
        assert "nothing to train on" in page.notice
        assert not page.plotted
    assert not page.downloads
    assert [page.save(name) for name in files] == [None] * 3


def test_the_races_csv_has_where_each_rate_ends():
    page = Screen.served(Optimizers, {"problem": "quadratic", "constraint": "none"})
    ends, drawn = page.table().dropna(subset="relative_rate"), page.plotted["sweep"]
    np.testing.assert_allclose(ends.relative_rate, drawn["rate"], rtol=1e-6)
    np.testing.assert_allclose(ends.left_at_end.clip(1e-12, 1e6), drawn["excess"], rtol=1e-6)
    assert ends.optimizer.unique().tolist() == ["descent", "momentum"]


def test_the_stability_maps_csv_has_beta():
    page = Screen.served(Optimizers, {"problem": "quadratic", "view": "stability"})
    saved, drawn = page.table(), page.plotted["stability"]
    np.testing.assert_allclose(saved.beta, 10)
    np.testing.assert_allclose(np.sort(saved.rate * saved.beta), np.sort(drawn["rate"]), rtol=1e-6)


@pytest.mark.parametrize(
    ("route", "view"),
    [
        *((route, "") for route in PAGES if route not in ("tracing", "valley", "tangent")),
        ("privacy", "neighbours"),
        ("privacy", "audit"),
        ("optimizers", "stability"),
        *further(("optimizers", "network")),
    ],
)
def test_plotted_numbers_as_csv_has_every_plot(route, view):
    page = Screen.served(PAGES[route], {"view": view} if view else {})
    saved, plotted = page.table("Plotted numbers as CSV"), page.plotted
    plotted.pop("decoration", None)
    assert plotted
    for name, columns in plotted.items():
        rows = saved[saved.series == name]
        for key, drawn in columns.items():
            if np.ndim(drawn) == 1 and max(map(np.ndim, columns.values())) > 1:
                continue  # Where an image lies. Each of its cells has a row of its own.
            found = rows[key].to_numpy(np.float32)
            np.testing.assert_array_equal(
                found[-np.size(drawn) :], np.ravel(drawn), f"{name} {key}"
            )


# Random actions.

TYPED = {
    "f": ["x^2", "sin(x) + x^2", "log(x)"],
    "dx": ["2*x", "0"],
    "dy": ["0"],
    "logits": ["3, 1, 0, -inf", "1, 2"],
    "labels": ["1, 1, 0, 0", "0, 1"],
    "start": ["", "1, -0.5"],
    "shape1": ["3", "4", "None, 3"],
    "shape2": ["3", "5, 3"],
    "name1": ["", "<u>", "x"],
    "name2": ["", "u"],
    "skip_footer": ["", "1", "many"],
    "skip_rows": ["", "999"],
    "text": ["", "size"],
    "x": ["-15", "1e-8", "0"],
    "low": ["-40", "1e-3"],
    "high": ["100", "-50"],
    "classes": ["", "no, yes", "0, 1"],
    "without": ["", "size"],
}
TAPS = {"tradeoff": "cell", "stability": "cell", "race": "start", "rates": "rate"}
TIMES = re.compile(r"(took|trained in|rows in) [\d.]+ m?s\b")


def act_at_random(page, rng, but=()):
    """Use one of the controls that are on view, and say how. Each kind of control is as likely."""
    inert = page.inert
    kinds = {}
    for control in page.find("*"):
        name = control.get("data-set") or control.get("data-do") or control.get("data-upload")
        if "disabled" in control.attrib or control in inert or name in but:
            continue
        if control.get("data-set"):
            kinds.setdefault(f"set {control.tag} {control.get('type')}", []).append(control)
        elif name and (name != "override" or control.get("data-about").partition(".")[2] in TYPED):
            kinds.setdefault(f"{name} {control.tag}", []).append(control)
    if tap := TAPS.get(page.link.get("view")):
        kinds["tap"] = [None]
    if (control := rng.choice(kinds[rng.choice(list(kinds))])) is None:
        page.tap(tap, *(place := (rng.uniform(0.1, 2), rng.uniform(0.01, 0.9))))
        return f"tap {place}"
    if name := control.get("data-upload"):
        own = {"schema": "schema.json", "model": "model-1.json"}.get(name)
        file = rng.choice([*FILES, "good"])
        if own in page.downloads and page.state != "older" and rng.random() < 0.7:
            page.upload(page.save(file := own), name)
        else:
            page.upload(name=name, **FILES[file])
        return f"upload {name}: {file}"
    page.use(control, value := some_value(page, control, rng))
    return str(page.message(control, value))


def some_value(page, control, rng):
    name = control.get("data-set") or control.get("data-about", "").rpartition(".")[2]
    if control.tag == "select":
        return rng.choice([x.get("value") for x in control if x.get("value") not in ("", "gpu")])
    if control.tag == "textarea":
        edits = [('"a"', '"a", "zebra"'), ("{", "{,"), ("{,", "{"), ('"yes"', '"Y"'), ("[", " [")]
        return words(control).replace(*rng.choice(edits), 1)
    if control.get("type") == "range":
        return str(rng.randint(0, int(control.get("max"))))
    if control.get("type") == "checkbox" and "value" in control.attrib:
        boxes = [x.get("value") for x in page.find(f"input[@data-set='{name}']")]
        return json.dumps([x for x in boxes if rng.random() < 1.5 / len(boxes)])
    if control.get("type") == "checkbox":
        return json.dumps("checked" not in control.attrib)
    return None if control.tag == "button" else rng.choice([*TYPED[name], "<u>("])


def assert_lawful(page):
    """A new page, given only the link and what the browser keeps, must be the same."""
    new, said = page.drop(), page.dashboard._remarks
    assert not new.dashboard._remarks
    for name, typed in page.dashboard._refused.items():  # It is still in its box.
        new.act("set", name=name, value=typed)
    assert not page.find("u")
    # A remark on the last action is no part of the result, and an older result may be any.
    problems = [[x.partition("\nWhat is below")[0] for x in each.errors] for each in (page, new)]
    assert problems[0][len(said) :] == problems[1][len(new.dashboard._remarks) :]
    if page.state == "older":
        assert "is older" in page.errors[-1] or "body" not in page.parts
        assert not page.parts.get("downloads")
        for part in ("state", "link", "kept", "controls", "tabs", "form"):
            assert page.parts[part] == new.parts[part], part
        files = {
            *page.downloads,
            *(page.dashboard._route + x for x in (".csv", "-plots.csv", ".html")),
        }
        assert {page.save(name) for name in sorted(files)} == {None}
        return
    for each in (page, new):
        each.until(lambda each=each: "Measuring…" not in each.parts["body"])
    assert page.parts.keys() == new.parts.keys()
    for part in page.parts.keys() - ({"remarks"} if said else set()):
        assert untimed(page.parts[part]) == untimed(new.parts[part]), part
    for name in page.downloads:
        if not (said and name.endswith(".html")):
            first, second = (untimed(each.save(name).decode("latin-1")) for each in (page, new))
            assert first == second, name


def untimed(text):
    """A long text gives its hash, since pytest takes minutes to show how two long texts differ."""
    text = TIMES.sub("", text)
    return text if len(text) < 3000 else hash(text)


def walk(kind, seed, steps, every):
    """A notebook's page makes its own results, where the new one may use the whole class's."""
    settings = {"data": "blobs", "epochs": 1} if kind is Privacy else {}
    settings |= {"steps": 20, "depth": 1} if kind is Training else {}
    page, rng = Screen(kind(**settings)), random.Random(seed)
    for step in range(1, steps + 1):
        print(act_at_random(page, rng))
        if step % every == 0:
            assert_lawful(page)


@pytest.fixture
def _quick(monkeypatch):
    """No measured gain, which is a time, and no copy of Bokeh in each saved page."""
    monkeypatch.setattr(fusion, "_measured", lambda _: {"reference": (2, 2), "fused": (1, 1)})
    monkeypatch.setattr(scripts, "library", str)


@pytest.mark.usefixtures("_quick")
@pytest.mark.parametrize(
    ("seed", "steps", "every"), [(0, 8, 4), *further(*((seed, 30, 2) for seed in range(1, 4)))]
)
@pytest.mark.parametrize("route", PAGES)
def test_after_random_actions_a_page_equals_a_new_one(route, seed, steps, every, caplog):
    walk(PAGES[route], seed, steps, every)
    assert not caplog.records


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 20), *further(*((seed, 40) for seed in range(1, 6)))]
)
def test_random_edits_and_releases_leave_no_trace_but_the_total(seed, steps, caplog):
    """The walk above seldom stays in these two tabs."""
    page, rng = Screen(Privacy(view="table", data="blobs")), random.Random(seed)
    if seed % 2 == 0:
        page.upload(table(400))
    spent = []
    for _ in range(steps):
        page.set(view=rng.choice(["table", "release"]))
        epsilon = page.dashboard.epsilon
        print(action := act_at_random(page, rng, but=("preset", "view")))
        if "'name': 'release'" in action and not page.errors:
            spent.append(epsilon)
        if page.link["view"] == "release":
            assert f": {len(spent)}, with ε = {sum(spent):g} and" in page.text("body")
        assert_lawful(page)
    assert not caplog.records


class Trail(Dashboard):
    """Its form tells where the slider has been."""

    x = Slider(0, 99)

    @classmethod
    def compute(cls, settings):
        return f"It is {settings.x}."

    def _form(self, v):
        self._seen = {*getattr(self, "_seen", ()), v.x}
        return f"<p>{len(self._seen)} stops so far.</p>"


class Hoard(Dashboard):
    """Its screen is lawful, but its download has every result that was computed."""

    x = Slider(0, 99)
    _seen = ()

    @classmethod
    def compute(cls, settings):
        cls._seen = seen = (*cls._seen, settings.x)
        return Result(table=lambda: pd.DataFrame({"x": seen}))


@pytest.mark.parametrize(("kind", "where"), [(Trail, "form"), (Hoard, "hoard.csv")])
def test_a_page_that_remembers_its_way_is_caught(kind, where):
    with pytest.raises(AssertionError, match=f"^{where}"):
        walk(kind, 0, 4, 4)


# Links as commit f2e4b3e wrote them. They are in people's notes, so add to these and change none.

RELEASED = {
    "privacy": (
        "view=release&data=cancer&flaw=seed&method=noisy_gradient&tuning=sliders"
        "&metric=recall&epsilon=0.3&reg_lambda=3e-05&max_learning_rate=2&wanted=0.75"
        "&shade=sensitivity&delta=1e-06&loss=huber&epochs=3&batch_size=20&threshold=0.35"
    ),
    "box-cox": (
        "data=wine&column=proline&lambda1=-0.45&lambda2=10"
        "&design=ash%2C%22od280%2Fod315_of_diluted_wines%22&codes=numbers&dtype=float32"
        "&backend=reference&view=table"
    ),
    "optimizers": (
        "view=3d&problem=typed&f=%28x+-+1%29%5E2+%2B+3%2Ay%5E2&racers=nesterov%2Cadam"
        "&constraint=simplex&relative_rate=0.35&momentum=0.9&steps=20&nans=often"
        "&guard=first&start=1%2C+-0.5"
    ),
    "cross-entropy": (
        "logits=3%2C+1%2C+-inf&labels=1%2C+0%2C+0&temperature=1.5&label_smoothing=0.1"
        "&rule=normalized&dtype=bfloat16&backend=reference"
    ),
    "gradient-check": (
        "subject=typed&f=x%5E2+%2A+y+%2B+1&dx=2%2Ax%2Ay&dy=x%5E2&x=-1.2&y=2&order=2"
        "&backend=reference&dtype=float32"
    ),
    "tracing": (
        "function=distance&shape1=None%2C+4&dtype1=float64&name1=left+side&shape2="
        "&dtype2=float16&name2=%CE%BB"
    ),
}


@pytest.mark.parametrize("route", RELEASED)
def test_a_released_link_opens_with_its_values_and_no_complaint(route):
    link = dict(parse_qsl(RELEASED[route], keep_blank_values=True))
    page = Screen.served(kind := PAGES[route], link)
    assert (page.errors, page.state) == ([], "")
    for name, text in link.items():
        value = getattr(page.dashboard, name)
        assert value == (text if isinstance(value, str) else float(text)), name
        # So the link set it. /privacy opened on other data when this one was made.
        assert page.link[name] != kind._link(kind._defaults())[name] or text == "cancer", name
