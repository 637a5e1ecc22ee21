"""The page /tracing draws the numbers that the public functions give."""

import pytest

import workbench as wb


def printed(dashboard, **names):
    exec(dashboard._result.code, names)
    return names


def test_tracing_keeps_names_as_text_and_says_why_it_retraced():
    view = wb.dashboards.Tracing(shape2="None, 3", name1="<i>'w\"")
    shown = [view._log, view._notice, view._code, *view._pictures.values()]
    assert all("<i>" not in pane.object and "&lt;i&gt;" in pane.object for pane in shown)
    assert "shape (8, 3) became (None, 3)" in view._log.object
    assert printed(view)["traced"].trace_log == view._result.log


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape1": "4"}, "inner sizes"),
        ({"shape1": "10**9"}, "shape1 must be"),
        ({"name1": "x"}, "two arguments named 'x'"),
    ],
)
def test_tracing_names_a_signature_that_does_not_fit(settings, message):
    with pytest.raises(ValueError, match=message):
        wb.dashboards.Tracing(**settings)
