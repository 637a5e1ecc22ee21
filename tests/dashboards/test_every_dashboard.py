"""What all the dashboards promise."""

import io

import numpy as np
import pandas as pd
import pytest
from bokeh.models import ColumnDataSource

from workbench.dashboards import GradientCheck
from workbench.dashboards.parts.settings import Choice, Slider
from workbench.dashboards.site import DASHBOARDS

KINDS = pytest.mark.parametrize("kind", DASHBOARDS, ids=lambda kind: kind._route)
SLIDERS = [
    pytest.param(kind, name, id=f"{kind._route}-{name}")
    for kind in DASHBOARDS
    for name in kind._names()
    if isinstance(kind.param[name], Slider)
]
SETTINGS = [
    pytest.param(kind, name, id=f"{kind._route}-{name}")
    for kind in DASHBOARDS
    for name in kind._names()
    if isinstance(kind.param[name], Slider | Choice)
]


@KINDS
def test_it_opens_on_a_checked_result_with_no_empty_plot(kind):
    dashboard = kind()
    assert dashboard._result.check.verdict == ("wrong" if kind is GradientCheck else "right")
    assert not dashboard._errors.object
    sources = dashboard.__panel__().get_root().select({"type": ColumnDataSource})
    named = [source for source in sources if source.name]
    assert named or kind._route == "tracing"  # It draws SVG.
    assert not [s.name for s in named if not all(map(np.size, s.data.values()))]


@KINDS
def test_the_printed_python_repeats_the_check(kind):
    result, names = kind()._result, {}
    exec(result.code, names)
    assert (names["check"].verdict, names["check"].worst) == (
        result.check.verdict,
        result.check.worst,
    )


@pytest.mark.parametrize(("kind", "name"), SETTINGS)
def test_each_option_and_each_end_of_a_slider_gives_a_result_or_a_reason(kind, name, caplog):
    dashboard = kind()
    setting = dashboard.param[name]
    is_slider = isinstance(setting, Slider)
    for value in [setting.stops[0], setting.stops[-1]] if is_slider else list(setting.options)[:6]:
        before = dashboard._result
        unchanged = getattr(dashboard, name) == value
        setattr(dashboard, name, value)
        assert unchanged or dashboard._result is not before or dashboard._errors.object
    assert not caplog.records  # Only a fault of the workbench's own is logged.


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
    dashboard, setting = kind(), kind.param[good]
    wanted = list(setting.stops if isinstance(setting, Slider) else setting.options)[1]
    dashboard._open_link({bad: "<img src=x>", good: str(wanted)})
    dashboard._refresh()
    assert getattr(dashboard, good) == wanted
    assert "&lt;img src=x&gt;" in dashboard._errors.object
    copy = kind()
    copy._open_link(dashboard._link())
    assert copy._values() == dashboard._values()


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in DASHBOARDS for name in kind._presets]
)
def test_a_preset_shows_its_lesson_and_prints_code_that_agrees(kind, name):
    dashboard, names = kind(), {}
    dashboard._choose_preset(name)
    assert dashboard._lesson.object
    assert not dashboard._errors.object
    exec(dashboard._result.code, names)
    assert names["check"].verdict == dashboard._result.check.verdict


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        pytest.param(kind, {"view": view} if view else {}, id=f"{kind._route}-{view}")
        for kind in DASHBOARDS
        for view in (kind.param["view"].options if "view" in kind._names() else [""])
    ],
)
def test_each_view_prints_code_that_runs_and_has_its_downloads(kind, settings):
    dashboard, names = kind(**settings), {}
    exec(dashboard._result.code, names)
    assert names["check"].max_error == dashboard._result.check.max_error
    if dashboard._downloads.visible:
        assert min(pd.read_csv(io.BytesIO(dashboard._csv())).shape) > 1
        page = dashboard._html().decode()
        assert dashboard._notice.object in page


@KINDS
@pytest.mark.parametrize(
    "hostile",
    ["9" * 5000, "-1e999", "nan", "\0", "__import__('os')", '"', "(" * 199],
    ids=lambda t: ascii(t[:6]),
)
def test_a_hostile_link_gets_sentences_and_a_page(kind, hostile, caplog):
    dashboard = kind()
    dashboard._open_link(dict.fromkeys(kind._names(), hostile))
    dashboard._refresh()
    assert "In this link" in dashboard._errors.object
    assert len(dashboard._errors.object) < 10_000
    assert not caplog.records
