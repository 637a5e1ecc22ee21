"""What all the dashboards promise."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.support.cases import further
from tests.support.screens import Screen, computed, printed
from workbench.dashboards import GradientCheck, Training
from workbench.dashboards.parts.settings import Choice, Slider
from workbench.dashboards.site import DASHBOARDS

KINDS = pytest.mark.parametrize("kind", DASHBOARDS, ids=lambda kind: kind._route)
SLIDERS = [
    pytest.param(kind, name, id=f"{kind._route}-{name}")
    for kind in DASHBOARDS
    for name in kind._names()
    if isinstance(kind._settings[name], Slider)
]
SETTINGS = [
    pytest.param(kind, name, id=f"{kind._route}-{name}")
    for kind in DASHBOARDS
    for name in kind._names()
    if isinstance(kind._settings[name], Slider | Choice)
]


def checking(kind):
    """A network's check takes seconds, so it has a tab of its own."""
    return {"view": "check"} if kind is Training else {}


@KINDS
def test_it_opens_on_a_checked_result_with_no_empty_plot(kind):
    page = Screen.served(kind)
    checked = Screen.served(kind, checking(kind))
    assert f"check: {'wrong' if kind is GradientCheck else 'right'}" in checked.text("verdict")
    assert not page.errors
    plotted = page.plotted
    assert plotted or kind._route == "tracing"  # It draws SVG.
    plotted.pop("decoration", None)  # Such as earlier runs, of which there are none yet.
    assert not [name for name, data in plotted.items() if not all(map(np.size, data.values()))]


@KINDS
def test_the_printed_python_repeats_the_check(kind):
    names = printed(result := computed(kind, **checking(kind)))
    assert (names["check"].verdict, names["check"].worst) == (
        result.check.verdict,
        result.check.worst,
    )


def other_values():
    """Each option and each end of a slider. After the first of a setting, they are exhaustive."""
    for kind in DASHBOARDS:
        for name in kind._names():
            setting = kind._settings[name]
            if isinstance(setting, Slider | Choice):
                ends = isinstance(setting, Slider)
                values = [setting.stops[0], setting.stops[-1]] if ends else setting.options
                usual = setting.default, setting.text(setting.default)
                for k, value in enumerate(v for v in values if v not in usual):
                    marks = [pytest.mark.exhaustive] if k else []
                    yield pytest.param(
                        kind, name, value, id=f"{kind._route}-{name}-{value}", marks=marks
                    )


def shown(page):
    """The words, the code, and the numbers that are plotted."""
    wanted = ("notice", "form", "body", "below", "plots")
    return {key: text for key, text in page.parts.items() if key.startswith(wanted)}


@pytest.mark.parametrize(("kind", "name", "value"), list(other_values()))
def test_each_option_and_each_end_of_a_slider_gives_a_result_of_its_own(kind, name, value):
    page = Screen.served(kind)
    before, has_control = shown(page), page.find(f"*[@data-set='{name}']")
    (page.set if has_control else page.assign)(**{name: value})
    assert not page.errors
    assert not has_control or shown(page) != before


@KINDS
def test_settings_that_stay_show_the_same(kind):
    """Or else the test above could not fail."""
    assert shown(Screen.served(kind)) == shown(Screen(kind()))


@pytest.mark.parametrize(("kind", "name"), SLIDERS)
@pytest.mark.parametrize("bad", [np.nan, 1e30, "3", None])
def test_a_bad_number_is_a_value_error_that_names_it(kind, name, bad):
    with pytest.raises(ValueError, match=name):
        kind(**{name: bad})


@KINDS
def test_an_unknown_setting_lists_the_known_ones(kind):
    with pytest.raises(ValueError, match=kind._names()[0]):
        kind(colour="red")


@KINDS
def test_a_link_keeps_its_good_values_and_names_the_bad_as_text(kind):
    bad, good = kind._names()[0], [n for k, n in (p.values for p in SETTINGS) if k is kind][-1]
    setting = kind._settings[good]
    wanted = list(setting.stops if isinstance(setting, Slider) else setting.options)[1]
    page = Screen.served(kind, {bad: "<img src=x>", good: str(wanted)})
    assert getattr(page.dashboard, good) == wanted
    assert "<img src=x>" in page.errors[0]
    assert not page.find("img")
    copy = Screen.served(kind, page.link)
    assert (copy.link, copy.errors) == (page.link, [])


@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind in DASHBOARDS if not checking(kind) for name in kind.presets],
)
def test_a_preset_shows_its_lesson_and_prints_code_that_agrees(kind, name):
    page = Screen.served(kind)
    page.fill("Presets", name)
    assert page.text("remarks") == kind.presets[name].lesson
    assert f"check: {page.printed()['check'].verdict}" in page.text("verdict")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        pytest.param(
            kind,
            {"view": view} if view else {},
            id=f"{kind._route}-{view}",
            marks=[pytest.mark.exhaustive] if view in ("network", "rates") else [],
        )
        for kind in DASHBOARDS
        for view in (kind.view.options if "view" in kind._names() else [""])
    ],
)
def test_each_view_prints_code_that_runs_and_has_its_downloads(kind, settings):
    page = Screen.served(kind, settings)
    names, check = page.printed(), page.dashboard._outcome.result.check
    has_none = kind is Training or settings == {"view": "raw"}
    assert has_none if check is None else names["check"].max_error == check.max_error
    for name in page.downloads:
        content = page.save(name)
        assert content
        if name.endswith(".csv"):
            assert min(pd.read_csv(io.BytesIO(content), dtype=str).shape) > 1
        if name.endswith(".html"):
            assert page.parts["notice"] in content.decode()


@KINDS
@pytest.mark.parametrize(
    "hostile",
    ["9" * 5000, *further("-1e999", "nan", "\0", "__import__('os')", '"', "(" * 199)],
    ids=lambda t: ascii(t[:6]),
)
def test_a_hostile_link_gets_sentences_and_a_page(kind, hostile, caplog):
    page = Screen.served(kind, dict.fromkeys(kind._names(), hostile))
    assert "In this link" in page.errors[0]
    assert len(page.parts["remarks"]) < 10_000
    assert not caplog.records
