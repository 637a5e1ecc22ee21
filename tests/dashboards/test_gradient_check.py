"""The page /gradient-check draws the numbers that the public functions give."""

import pytest

from tests.support.cases import further
from tests.support.screens import computed, printed
from workbench.compiler.running import Plan
from workbench.dashboards import BoxCox, CrossEntropy, GradientCheck
from workbench.optim.registry import ALL_OPS

OTHER_OPS = [name for name in ALL_OPS if name != "softmax"]
DTYPES = ["float64", "float32", "float16", "bfloat16"]
BACKENDS = ["reference", *further("fused")]


@pytest.mark.parametrize("subject", ["no bug", "typed", "softmax", *further(*OTHER_OPS)])
def test_gradient_check_prints_what_it_checks(subject):
    result = computed(GradientCheck, subject=subject, order=2, dtype="float32")
    assert result.check.verdict == "right"
    assert printed(result)["check"].max_error == result.check.max_error


@pytest.mark.parametrize("backend", ["reference", "fused"])
def test_an_optimizers_step_runs_on_the_chosen_backend(backend, monkeypatch):
    runs, run = [], Plan.run
    monkeypatch.setattr(Plan, "run", lambda *args: runs.append(1) or run(*args))
    result = computed(GradientCheck, subject="trace", backend=backend)
    on_the_page = len(runs)
    assert printed(result)["check"].verdict == result.check.verdict == "right"
    assert bool(on_the_page) == (backend == "fused")
    assert len(runs) == 2 * on_the_page


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_missing_factor_of_y_is_found_though_y_is_1(dtype):
    report = computed(GradientCheck, "One point can hide a bug", dtype=dtype).check
    assert [leaf.verdict for leaf in report.leaves.values()] == ["wrong", "right"]
    assert "hides the mistake" in report.diagnosis


def test_3x_is_not_twice_the_slope_of_a_cube():
    report = computed(GradientCheck, subject="typed", f="x^3", dx="3*x", dy="0").check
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
    assert computed(GradientCheck, name).check.verdict == verdict


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("power", [-2.25, *further(-3.0, -1.5, -0.75, 0.0, 0.05, 1.0, 1.5)])
def test_the_box_cox_page_passes_its_own_check(power, dtype, backend):
    result = computed(BoxCox, lambda1=power, dtype=dtype, backend=backend)
    assert result.check.verdict == "right"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "name", ["A loss that rounds to zero", *further(*list(CrossEntropy.presets)[1:])]
)
def test_the_cross_entropy_page_blames_only_the_shortcut(name, dtype, backend):
    report = computed(CrossEntropy, name, dtype=dtype, backend=backend).check
    assert report.verdict == ("wrong" if "shortcut" in name else "right")
