"""The page /optimizers draws the numbers that the public functions give."""

from itertools import product

import numpy as np
import pytest

from tests.support.cases import further
from tests.support.screens import Screen, computed, printed
from workbench.dashboards import Optimizers
from workbench.studies.landscapes import landscape


@pytest.mark.parametrize(
    ("problem", "constraint"),
    [
        *(("typed", constraint) for constraint in ("non-negative", "box", "ball", "simplex")),
        ("logistic_regression", "none"),
        *further(
            ("typed", "none"),
            *product(["logistic_regression"], ["non-negative", "box", "ball", "simplex"]),
        ),
    ],
)
def test_optimizers_draws_the_paths_that_its_code_runs(problem, constraint):
    racers = ["descent", "momentum", "nesterov", "adam", "rmsprop"]
    view = Optimizers(
        problem=problem,
        constraint=constraint,
        racers=racers,
        start=[1, -0.5],
        steps=10,
        nans="often",
        guard="first",
    )
    page, problem = (
        Screen(view),
        landscape(view._values.f if problem == "typed" else problem).problem,
    )
    drawn, paths = page.plotted["paths"], page.printed()["paths"]
    x, y = np.concatenate([path.params.values for path in paths.values()]).T
    (left, right), (bottom, top) = problem.x, problem.y
    expected = np.where((left <= x) & (x <= right) & (bottom <= y) & (y <= top), x, np.nan)
    np.testing.assert_allclose(drawn["x"][drawn["alpha"] == 1], expected, rtol=1e-5, atol=1e-9)


ODD = ["x", "7", "-x^2 - y^2", "log(x) + y^2", "abs(x) + abs(y)", "exp(exp(x*y))", "1/x", "9^9^9"]
SOME = [("7", "3d"), ("log(x) + y^2", "race"), ("abs(x) + abs(y)", "stability"), ("9^9^9", "race")]


@pytest.mark.parametrize(
    ("f", "view"),
    [*SOME, *further(*(c for c in product(ODD, ["race", "3d", "stability"]) if c not in SOME))],
)
def test_any_typed_function_is_drawn_or_explained(f, view, caplog):
    page = Screen(Optimizers(problem="typed", view=view, steps=20))
    before = page.code
    page.set(f=f)
    assert page.code != before or page.errors
    assert not caplog.records


def test_the_network_tab_prints_its_slices_and_says_how_much_of_the_path_they_hold():
    result = computed(Optimizers, view="network")
    names = printed(result)
    assert names["along"].equals(result.drawn[0][0])
    path = names["training"].params.values
    spread = np.linalg.svdvals(path - path[-1]) ** 2
    assert f"holds {spread[:2].sum() / spread.sum():.0%} of its path" in result.notice


def test_a_formula_alone_is_the_problem_and_has_its_minimum_where_it_is_defined():
    minimum = Screen(Optimizers(f="x^x + y^2")).printed()["minimum"]
    np.testing.assert_allclose(minimum, [np.exp(-1), 0], atol=1e-6)
    assert Screen.served(Optimizers, {"problem": "saddle", "f": "x^2"}).link["problem"] == "saddle"
    assert Screen.served(Optimizers, {"f": "x^2"}).link["problem"] == "typed"


def test_a_run_that_climbs_ever_faster_diverges_though_it_is_below_its_start():
    result = computed(
        Optimizers, problem="typed", f="(x-2)^2 + 3*(y+1)^2", relative_rate=2.05, start="5, -0.999"
    )
    assert result.drawn[1][0].ending == "diverging"
