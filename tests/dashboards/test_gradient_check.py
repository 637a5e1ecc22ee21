"""The page /gradient-check draws the numbers that the public functions give."""

import pytest

import workbench as wb
from tests.support.cases import further
from workbench.compiler.running import Plan
from workbench.optim.registry import ALL_OPS

OTHER_OPS = [name for name in ALL_OPS if name != "softmax"]
DTYPES = ["float64", "float32", "float16", "bfloat16"]
BACKENDS = ["reference", *further("fused")]


def printed(dashboard, **names):
    exec(dashboard._result.code, names)
    return names


@pytest.mark.parametrize("subject", ["no bug", "typed", "softmax", *further(*OTHER_OPS)])
def test_gradient_check_prints_what_it_checks(subject):
    view = wb.dashboards.GradientCheck(subject=subject, order=2, dtype="float32")
    assert view._result.check.verdict == "right"
    assert printed(view)["check"].max_error == view._result.check.max_error


@pytest.mark.parametrize("backend", ["reference", "fused"])
def test_an_optimizers_step_runs_on_the_chosen_backend(backend, monkeypatch):
    runs, run = [], Plan.run
    monkeypatch.setattr(Plan, "run", lambda *args: runs.append(1) or run(*args))
    view = wb.dashboards.GradientCheck(subject="trace", backend=backend)
    on_the_page = len(runs)
    assert printed(view)["check"].verdict == view._result.check.verdict == "right"
    assert bool(on_the_page) == (backend == "fused")
    assert len(runs) == 2 * on_the_page


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_missing_factor_of_y_is_found_though_y_is_1(dtype):
    page = wb.dashboards.GradientCheck
    report = page(**page._presets["One point can hide a bug"].settings, dtype=dtype)._result.check
    assert [leaf.verdict for leaf in report.leaves.values()] == ["wrong", "right"]
    assert "hides the mistake" in report.diagnosis


def test_3x_is_not_twice_the_slope_of_a_cube():
    report = wb.dashboards.GradientCheck(subject="typed", f="x^3", dx="3*x", dy="0")._result.check
    assert report.diagnosis == "At x the gradient says 1.5, but finite differences say 0.75."


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("No step is right for all", "right"),
        ("A kink is not a bug", "kink"),
        ("Small is not zero", "wrong"),
        ("Rounding hides the answer", "inconclusive"),
    ],
)
def test_presets_get_the_verdict_that_they_speak_of(name, verdict):
    page = wb.dashboards.GradientCheck
    assert page(**page._presets[name].settings)._result.check.verdict == verdict


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("power", [-2.25, *further(-3.0, -1.5, -0.75, 0.0, 0.05, 1.0, 1.5)])
def test_the_box_cox_page_passes_its_own_check(power, dtype, backend):
    view = wb.dashboards.BoxCox(lambda1=power, dtype=dtype, backend=backend)
    assert view._result.check.verdict == "right"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "name", ["A loss that rounds to zero", *further(*list(wb.dashboards.CrossEntropy._presets)[1:])]
)
def test_the_cross_entropy_page_blames_only_the_shortcut(name, dtype, backend):
    page = wb.dashboards.CrossEntropy
    report = page(
        **page._presets[name].settings | {"dtype": dtype, "backend": backend}
    )._result.check
    assert report.verdict == ("wrong" if "shortcut" in name else "right")
