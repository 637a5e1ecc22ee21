"""The page /gradient-check draws the numbers that the public functions give."""

import pytest

import workbench as wb
from workbench.optim.registry import ALL_OPS


def printed(dashboard, **names):
    exec(dashboard._result.code, names)
    return names


@pytest.mark.parametrize("subject", ["no bug", "typed", *ALL_OPS])
def test_gradient_check_prints_what_it_checks(subject):
    view = wb.dashboards.GradientCheck(subject=subject, order=2, dtype="float32")
    assert view._result.check.verdict == "right"
    assert printed(view)["check"].max_error == view._result.check.max_error
