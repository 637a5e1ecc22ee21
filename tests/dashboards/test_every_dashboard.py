"""What all the dashboards promise."""

import functools
import io

import numpy as np
import pandas as pd
import panel as pn
import pytest
from bokeh.models import ColumnDataSource

from tests.support.cases import further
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
def test_the_printed_python_repeats_the_check(kind, reopen):
    result, names = reopen(kind)._result, {}
    exec(result.code, names)
    assert (names["check"].verdict, names["check"].worst) == (
        result.check.verdict,
        result.check.worst,
    )


def other_values():
    """Each option and each end of a slider. After the first of a setting, they are exhaustive."""
    for kind in DASHBOARDS:
        for name in kind._names():
            setting = kind.param[name]
            if isinstance(setting, Slider | Choice):
                ends = isinstance(setting, Slider)
                values = [setting.stops[0], setting.stops[-1]] if ends else setting.options
                for k, value in enumerate(v for v in values if v != setting.default):
                    marks = [pytest.mark.exhaustive] if k else []
                    yield pytest.param(
                        kind, name, value, id=f"{kind._route}-{name}-{value}", marks=marks
                    )


@pytest.fixture(scope="module")
def reopen():
    """One dashboard of each kind, put back to its defaults. Building one takes a second."""
    built = functools.cache(lambda kind: kind())

    def at_defaults(kind):
        built(kind)._choose_all(vars(kind._defaults()))
        return built(kind)

    return at_defaults


def shown(dashboard):
    """The words, the code, which panes are on view, and the numbers that are plotted."""
    panes = dashboard._plots.select()
    figures = [pane.object for pane in dashboard._plots.select(pn.pane.Bokeh)]
    sources = {s.id: repr(s.data) for f in figures for s in f.select({"type": ColumnDataSource})}
    return dashboard._result.notice, dashboard._result.code, [p.visible for p in panes], sources


@pytest.mark.parametrize(("kind", "name", "value"), list(other_values()))
def test_each_option_and_each_end_of_a_slider_gives_a_result_of_its_own(kind, name, value, reopen):
    dashboard = reopen(kind)
    before = shown(dashboard)
    setattr(dashboard, name, value)
    assert not dashboard._errors.object
    assert name in dashboard._unused() or shown(dashboard) != before


@KINDS
def test_settings_that_stay_show_the_same(kind, reopen):
    """Or else the test above could not fail."""
    assert shown(reopen(kind)) == shown(reopen(kind))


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
def test_a_preset_shows_its_lesson_and_prints_code_that_agrees(kind, name, reopen):
    dashboard, names = reopen(kind), {}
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
    ["9" * 5000, *further("-1e999", "nan", "\0", "__import__('os')", '"', "(" * 199)],
    ids=lambda t: ascii(t[:6]),
)
def test_a_hostile_link_gets_sentences_and_a_page(kind, hostile, caplog):
    dashboard = kind()
    dashboard._open_link(dict.fromkeys(kind._names(), hostile))
    dashboard._refresh()
    assert "In this link" in dashboard._errors.object
    assert len(dashboard._errors.object) < 10_000
    assert not caplog.records
