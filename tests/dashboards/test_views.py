"""Each dashboard draws the numbers that the public functions give."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats

import workbench as wb
from workbench.arrays.dtypes import FLOATS, resolution
from workbench.optim.registry import OPS


def printed(dashboard, **names):
    exec(dashboard._result.code, names)
    return names


def test_box_cox_takes_a_table_whose_names_stay_text(rng):
    name, x = '<b>"it\'s"\n{x}', rng.lognormal(size=200)
    table = pd.DataFrame({"words": "a", name: np.append(x, [np.nan, np.inf])})
    view = wb.dashboards.BoxCox(data=table, lambda1=0.5)
    assert "<b>" not in view._notice.object + view._code.object
    assert view._result.column.fit.lambda1 == pytest.approx(scipy.stats.boxcox(x)[1], abs=1e-6)
    np.testing.assert_array_equal(printed(view, data=table)["y"], view._result.after)


@pytest.mark.parametrize("lambda1", [-3, 3])
@pytest.mark.parametrize("lambda2", [0, 1e4])
@pytest.mark.parametrize("data", ["cancer", "engel", "health", "wine"])
def test_box_cox_draws_even_where_the_transform_flattens_the_data(data, lambda1, lambda2):
    view = wb.dashboards.BoxCox(data=data, lambda1=lambda1, lambda2=lambda2)
    bars = view._charts._bars["after"].data
    assert np.sum(bars["density"] * (bars["right"] - bars["left"])) == pytest.approx(1, rel=1e-3)


def test_box_cox_counts_the_clamped_values():
    zeros = (wb.data.load("health").frame["visits"] == 0).sum()
    assert f"{zeros:,} values" in wb.dashboards.BoxCox(data="health")._notice.object


@pytest.mark.parametrize(
    ("preset", "words"),
    [
        ("Just past the limit", "Descent diverges. Momentum settles"),
        ("A NaN ends the run", "Momentum is NaN from step 6"),
        ("zero_nans saves it", "Momentum settles"),
        ("zero_nans stalls it", "Momentum stalls"),
        ("Theory meets measurement", "1,600 runs"),
    ],
)
def test_optimizers_presets_show_what_they_promise(preset, words):
    view = wb.dashboards.Optimizers()
    view._choose_preset(preset)
    assert words in view._result.notice


@pytest.mark.parametrize("constraint", ["non-negative", "box", "ball", "simplex", "none"])
@pytest.mark.parametrize("problem", ["logistic_regression", "typed"])
def test_optimizers_draws_the_paths_that_its_code_runs(problem, constraint):
    racers = ["descent", "momentum", "nesterov", "adam", "rmsprop"]
    view = wb.dashboards.Optimizers(
        problem=problem,
        constraint=constraint,
        racers=racers,
        start=[1, -0.5],
        steps=10,
        nans="often",
        guard="first",
    )
    drawn, paths = view._race.paths.data, printed(view)["paths"]
    x, y = np.concatenate([path.params.values for path in paths.values()]).T
    (left, right), (bottom, top) = view._result.land.problem.x, view._result.land.problem.y
    expected = np.where((left <= x) & (x <= right) & (bottom <= y) & (y <= top), x, np.nan)
    np.testing.assert_allclose(drawn["x"][drawn["alpha"] == 1], expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("view", ["race", "3d", "stability"])
@pytest.mark.parametrize(
    "f",
    ["x", "7", "-x^2 - y^2", "log(x) + y^2", "abs(x) + abs(y)", "exp(exp(x*y))", "1/x", "9^9^9"],
)
def test_any_typed_function_is_drawn_or_explained(f, view, caplog):
    dashboard = wb.dashboards.Optimizers(problem="typed", view=view, steps=20)
    dashboard.f = f
    assert dashboard._result.values.f == f or dashboard._errors.object
    assert not caplog.records


def test_the_network_tab_prints_its_slices():
    view = wb.dashboards.Optimizers(view="network")
    assert printed(view)["along"].equals(view._result.extra[0])


@pytest.mark.parametrize(
    ("preset", "verdict", "words"),
    [
        ("A loss that rounds to zero", "right", "gives 0 in float32"),
        ("A masked class", "right", "gives nan"),
        ("Logits that overflow", "right", "gives nan"),
        ("The shortcut p − y goes wrong", "wrong", "The loss is 1.88"),
        ("Smoothing pushes back", "right", "Smoothing"),
    ],
)
def test_cross_entropy_presets_show_what_they_promise(preset, verdict, words):
    view = wb.dashboards.CrossEntropy()
    view._choose_preset(preset)
    assert view._result.check.verdict == verdict
    assert words in view._result.notice
    assert view._result.loss > 0
    np.testing.assert_allclose(view._classes.data["gradient"], printed(view)["gradient"], 1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"logits": [1, 2]}, "2 logits and 4 labels"),
        ({"logits": "1, two"}, "logits must be 2 to 12 numbers"),
        ({"labels": "0, nan, 0, 0"}, "labels must be"),
        ({"logits": "0, 0, 0, -inf", "labels": "0 0 0 1"}, "masked class has a label"),
        ({"logits": "1e6, 0, 0, 0", "dtype": "float16"}, "infinite in float16"),
        ({"logits": "6e4, 0, 0, 0", "dtype": "float16", "temperature": 0.01}, "overflows"),
    ],
)
def test_cross_entropy_names_a_row_that_it_cannot_show(settings, message):
    with pytest.raises(ValueError, match=message):
        wb.dashboards.CrossEntropy(**settings)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("kind", ["BoxCox", "CrossEntropy"])
def test_the_textbook_loses_every_digit_where_we_lose_only_the_last(kind, dtype):
    errors = getattr(wb.dashboards, kind)(dtype=dtype.name)._result.errors
    assert errors.textbook.max() == 1
    assert errors.workbench.max() < 4 * resolution(dtype)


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


@pytest.mark.parametrize("subject", ["no bug", "typed", *OPS])
def test_gradient_check_prints_what_it_checks(subject):
    view = wb.dashboards.GradientCheck(subject=subject, order=2, dtype="float32")
    assert view._result.check.verdict == "right"
    assert printed(view)["check"].max_error == view._result.check.max_error


def test_box_cox_fits_a_design_and_its_download_keeps_every_row(rng):
    dose = np.tile([1, 2, 3], 20)
    y = np.exp(np.array([0, 0, 2, 1])[dose] + rng.normal(scale=0.2, size=60))
    table = pd.DataFrame({"id": range(60), "y": np.append(np.nan, y[1:]), 'dose, "mg"': dose})
    view = wb.dashboards.BoxCox(data=table, design=['dose, "mg"'])
    expected = wb.fit_box_cox(table.y, pd.DataFrame({"dose": dose.astype(str)})).lambda1
    assert printed(view, data=table)["fit"].lambda1 == pytest.approx(expected)
    view._go_to_peak(None)
    assert view.lambda1 == pytest.approx(expected, abs=1e-6)
    saved = pd.read_csv(io.BytesIO(view._csv()))
    pd.testing.assert_frame_equal(saved.iloc[:, :3], table)
    np.testing.assert_allclose(saved.iloc[:, 3], scipy.special.boxcox(table.y, view.lambda1))
    view.codes = "numbers"
    assert view._result.column.fit.lambda1 == pytest.approx(wb.fit_box_cox(table.y, dose).lambda1)
    view.design = "y"
    assert "explain itself" in view._errors.object
    assert not view._downloads.visible


def test_a_table_that_was_changed_in_place_is_read_anew(rng):
    table = pd.DataFrame({"x": rng.lognormal(size=50)})
    before = wb.dashboards.BoxCox(data=table)._result.column.fit.lambda1
    table["x"] **= 2
    assert wb.dashboards.BoxCox(data=table)._result.column.fit.lambda1 == pytest.approx(before / 2)
