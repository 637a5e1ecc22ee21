"""Whatever /optimizers says, of its own problems or of a user's, holds for the runs that it draws."""

import re
from unittest import mock

import numpy as np
import pytest

import workbench as wb
from tests.support.cases import further
from tests.support.screens import Screen, computed
from workbench.dashboards import Optimizers
from workbench.dashboards.descent import words
from workbench.plots.geometry import downhill


def shown(preset=None, **settings):
    """The page's result, with the landscape and the runs that it speaks of."""
    with mock.patch.object(words, "notice", wraps=words.notice) as told:
        result = computed(Optimizers, preset, **settings)
    _, result.land, result.runs = told.call_args.args
    return result


def typed(f, **settings):
    return shown(**{"problem": "typed", "f": f, "constraint": "none"} | settings)


def by_name(result):
    return {run.label: run for run in result.runs}


# A typed formula.


@pytest.mark.parametrize(
    ("f", "minimum", "beta"),
    [
        ("(x-5)^2+y^2", (5, 0), 2),
        ("x - log(x) + y^2/4", (1, 0), 1),
        *further(
            ("(x-500)^2 + 3*(y+300)^2", (500, -300), 6),
            ("1e-9*(x^2+y^2)", (0, 0), 2e-9),
            ("-exp(-(x-10)^2-y^2)", (10, 0), 2),
            ("20 + x^2 + y^2 - 10*cos(2*pi*x) - 10*cos(2*pi*y)", (0, 0), 2 + 40 * np.pi**2),
        ),
    ],
)
def test_a_bowl_is_found_wherever_it_is(f, minimum, beta):
    result = typed(f, view="stability")
    (left, right), (bottom, top) = result.land.problem.x, result.land.problem.y
    np.testing.assert_allclose(result.land.minimum, minimum, atol=1e-7)
    assert left < minimum[0] < right
    assert bottom < minimum[1] < top
    assert result.drawn[0].beta == pytest.approx(beta)
    assert "100.0% do as theory says" in result.notice


@pytest.mark.parametrize("f", ["x^2-y^2", *further("x*y", "-x^2-y^2")])
def test_a_fall_without_bound_is_not_drawn_as_converged(f):
    result = typed(f)
    assert result.notice.startswith("No minimum was found, so there is no β.")
    assert "Descent runs away downhill" in result.notice
    assert "star" not in result.footnote
    for run in result.runs:
        assert run.left[-1] > 1e6
        assert run.finals.min() > 0.1


@pytest.mark.parametrize("f", ["log(x^2+y^2)", *further("exp(x)+y^2", "x^3+y^2", "1/x", "x")])
def test_no_minimum_is_invented(f):
    assert typed(f, steps=10).land.minimum is None


def test_a_run_that_falls_past_a_local_minimum_is_not_drawn_as_converged():
    result = typed("x^3 - 3*x + y^2")
    assert "Descent settles at (1.00,\N{NO-BREAK SPACE}0.00). Momentum runs away" in result.notice
    assert "only a local minimum" in result.footnote
    assert np.nanmax(result.runs[1].left) > 1e6


@pytest.mark.parametrize(
    ("f", "minimum", "shape"),
    [
        ("x^4+y^4", (0, 0), "is flatter than a bowl"),
        ("sqrt(x^2+y^2)", (0, 0), "has a kink"),
        ("abs(x)+abs(y)", (0, 0), "has a kink"),
        *further(
            ("(x-1)^4+(y+2)^4", (1, -2), "is flatter than a bowl"),
            ("abs(x-7)+y^2", (7, 0), "has a kink"),
            ("x^2 + maximum(x, 0)^2 + y^2", (0, 0), "has no one curvature"),
        ),
    ],
)
def test_without_a_bowl_there_is_no_beta_and_the_rates_still_work(f, minimum, shape):
    result = typed(f, relative_rate=0.5)
    np.testing.assert_allclose(result.land.minimum, minimum, atol=1e-9)
    assert f"the loss {shape}, so there is no β." in result.notice
    assert "β" not in result.footnote + result.code
    for run in result.runs:
        assert run.losses[-1] < run.losses[0] / 10
        assert (run.finals < run.losses[0] / 2).mean() > 0.8
    assert "no bowl to map" in typed(f, view="stability").notice


def test_the_axes_and_the_slider_name_beta_only_in_a_bowl():
    page = Screen(Optimizers(problem="typed", f="x^2-y^2", steps=10))
    assert "Learning rate × 10: 1.7" in page.text("controls")
    assert "The rate is 0.17." in page.notice
    assert "Learning rate × β: 1.7" in Screen(Optimizers(steps=10)).text("controls")
    assert "size of the gradient" in page.drawn("axis_label")
    assert len(page.plotted["minimum"]["x"]) == len(page.plotted["limit"]["rate"]) == 0

    page.set(f="(x-5)^2+y^2")
    assert "learning rate × β" in page.drawn("axis_label")
    assert page.plotted["minimum"]["x"] == [5]
    np.testing.assert_array_equal(page.plotted["limit"]["rate"], [2, 2, np.nan, 3, 3, np.nan])


def test_divergence_below_the_limit_is_explained():
    notice = typed("exp(x) + exp(-x) + y^2").notice
    assert "below 2/β = 1. Descent diverges." in notice
    assert f"The start bends {np.cosh(2):.1f} times as sharply" in notice


# A user's Problem.


def test_a_users_problem_is_raced_as_it_was_written(rng):
    X = rng.normal(size=(80, 2))  # As many rows as the page has rates.
    y = X @ [1, -2] + rng.normal(size=80) / 10
    problem = wb.problems.Problem(
        loss=lambda w: np.mean((X @ w - y) ** 2),
        start=(0, 1),
        minimum=(1, -2),
        x=(-3, 3),
        y=(-3, 3),
    )
    result, best = shown(problem=problem), np.linalg.lstsq(X, y)[0]
    assert result.values.constraint == "none"
    np.testing.assert_allclose(result.land.minimum, best, atol=1e-7)
    assert result.land.bowl.beta == pytest.approx(np.linalg.eigvalsh(X.T @ X / 40)[-1])
    for run in result.runs:
        np.testing.assert_allclose(run.points[-1], best)
    asked = shown(problem=problem, constraint="non-negative", steps=10)
    assert asked.runs[0].points.min() == 0


# How a run ends.


def test_a_run_that_creeps_along_the_valley_has_not_settled():
    notice = shown(problem="rosenbrock", relative_rate=0.1, steps=500).notice
    assert notice.count("is still moving") == 3


def test_a_run_on_the_floor_of_a_level_valley_has_settled():
    assert typed("x^2").notice.count("settles at (0.00,\N{NO-BREAK SPACE}2.20)") == 2


def test_a_run_at_rest_on_a_saddle_has_not_settled():
    assert "Descent stalls" in shown(problem="saddle", constraint="none", start="1, 0").notice


@pytest.mark.parametrize("rate", [0.1, *further(0.05, 1.0, 1.95, 2.5, 4.0)])
@pytest.mark.parametrize(
    "problem",
    ["least_squares", *further("quadratic", "rosenbrock", "saddle", "several_minima")],
)
def test_a_run_that_is_said_to_settle_stays_there(problem, rate):
    racers = "descent,momentum,nesterov,adam,rmsprop"
    settings = {"problem": problem, "relative_rate": rate, "racers": racers}
    early, late = shown(**settings, steps=200), shown(**settings, steps=500)
    for run, longer in zip(early.runs, late.runs, strict=True):
        travel = np.abs(longer.points[200:] - run.points[-1]).max()
        # Adam and RMSProp forget the size of old gradients, so they may burst out of any minimum.
        if run.ending == "settled" and run.racer not in ("adam", "rmsprop"):
            assert travel < 0.01
        if run.ending == "moving":
            assert travel > 1e-5
        if run.ending == "diverging":
            assert longer.ending != "settled"


# The summary, the presets and the footnote.


def test_descent_breaks_just_where_theory_says():
    result = shown(racers="descent,momentum,nesterov", constraint="none", steps=500)
    for run, limit in zip(result.runs, (2, 3, 1.5), strict=True):
        rates = np.array(result.drawn[3])
        assert (run.finals[rates < limit] < run.left[0]).all()
        assert not (run.finals[rates > limit] < run.left[0]).any()


def just_past_the_limit(result):
    descent, momentum = result.runs
    across = (descent.points - result.land.minimum) @ [0.6, 0.8]
    assert (across[1:] / across[:-1] < -1).all()
    assert momentum.losses[-1] < 1e-12
    assert "Descent diverges. Momentum settles" in result.notice


def off_the_saddle(result):
    leaves = {name: (run.points[:, 1] > 0.5).argmax() for name, run in by_name(result).items()}
    assert leaves["descent"] > 50
    first = {name: run.points[1, 1] - run.points[0, 1] for name, run in by_name(result).items()}
    for name in ("adam", "rmsprop"):
        assert first[name] > 500 * first["descent"]
        assert 0 < leaves[name] < leaves["descent"]


def a_nan_ends_the_run(result):
    for run in result.runs:
        np.testing.assert_array_equal(np.isnan(run.points).any(axis=1), np.arange(101) > 5)
    assert "Momentum is NaN from step 6" in result.notice


def zero_nans_saves_it(result):
    clean = shown("zero_nans saves it", nans="none")
    for run, unharmed in zip(result.runs, clean.runs, strict=True):
        arrives, would = ((r.losses > 1e-4).sum() for r in (run, unharmed))
        assert arrives <= would + 2
    assert "Momentum settles" in result.notice


def zero_nans_stalls_it(result):
    momentum = by_name(result)["momentum"]
    assert np.ptp(momentum.points[5:, 0]) == 0 < np.ptp(momentum.points[5:, 1])
    assert "Momentum stalls" in result.notice


def theory_meets_measurement(result):
    measured = result.drawn[0]
    assert (measured.diverged == (measured.rate > 2 * (1 + measured.momentum) / 10)).all()
    assert "Of 1,600 runs from beside the minimum, 100.0%" in result.notice


PROMISES = {
    "Just past the limit": just_past_the_limit,
    "Off the saddle": off_the_saddle,
    "A NaN ends the run": a_nan_ends_the_run,
    "zero_nans saves it": zero_nans_saves_it,
    "zero_nans stalls it": zero_nans_stalls_it,
    "Theory meets measurement": theory_meets_measurement,
}


@pytest.mark.parametrize("preset", Optimizers.presets)
def test_each_preset_shows_what_it_promises(preset):
    PROMISES[preset](shown(preset))


@pytest.mark.parametrize("problem", ["rosenbrock", "quadratic", *further("least_squares")])
def test_the_fastest_momentum_is_the_one_that_the_recurrence_gives(problem):
    result = shown(problem=problem, view="stability")
    bends = np.linalg.eigvalsh(wb.hessian(result.land.problem.loss)(result.land.minimum))

    def kept(m):
        return min(
            max(abs(np.roots([1, rate * bend - 1 - m, m])).max() for bend in bends)
            for rate in result.drawn[0].rate.values
        )

    said = re.search(r"fastest has m = ([\d.]+) and keeps ([\d.]+)", result.notice)
    momentum, factor = map(float, said.groups())
    assert kept(momentum) == pytest.approx(
        min(map(kept, result.drawn[0].momentum.values)), rel=0.05
    )
    assert factor == pytest.approx(kept(momentum), rel=0.05)


def test_the_arrows_point_downhill():
    land = shown(problem="several_minima", steps=10).land
    x, y, dx, dy = downhill(land.surface)
    assert (land.problem.loss([x + dx / 1e3, y + dy / 1e3]) < land.problem.loss([x, y])).all()


def test_no_arrow_is_drawn_where_there_is_no_loss():
    x, *_ = downhill(typed("log(x) + y^2", steps=10).land.surface)
    assert x.min() > 0


def test_the_footnote_names_only_what_is_drawn():
    footnote = shown(problem="quadratic", view="3d", constraint="none", steps=10).footnote
    assert footnote.startswith("(1.50,\N{NO-BREAK SPACE}-0.50) is a minimum")
    assert not re.search("star|Arrows|Faint|Adam", footnote)


def test_the_footnote_gives_the_curvatures_and_adams_rate():
    result = shown(problem="quadratic", racers="adam", relative_rate=2.0, steps=10)
    assert "from γ = 1 to β = 10." in result.footnote
    assert "rate is 0.05 times the slider" in result.footnote
    assert result.notice.startswith("The rate is 0.1.")
    np.testing.assert_allclose(abs(np.diff(result.runs[0].points[:2], axis=0)), 0.1, rtol=1e-6)
