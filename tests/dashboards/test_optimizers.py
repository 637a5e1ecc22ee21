"""The page /optimizers draws the numbers that the public functions give."""

import numpy as np
import pytest

import workbench as wb


def printed(dashboard, **names):
    exec(dashboard._result.code, names)
    return names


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
