import numpy as np
import pytest
import scipy.optimize
import xarray as xr

import workbench as wb
from workbench.optim import chain, keep_params_nonnegative, scale, sgd, trace


@pytest.mark.parametrize("momentum", [0, 0.5, 0.9])
def test_descent_diverges_just_where_theory_says(momentum):
    bowl = wb.problems.quadratic(25)
    assert wb.curvature(bowl.loss, bowl.start) == pytest.approx((25, 1))
    multiples = np.array([0.1, 0.9, 0.99, 1.01, 1.1, 50])
    heavy = chain(trace(momentum), scale(-multiples * 2 * (1 + momentum) / 25))
    paths = wb.descend(bowl.loss, bowl.start, heavy, 300, runs=6)
    np.testing.assert_array_equal(paths.diverged, multiples > 1)
    assert np.isnan(paths.loss[-1, -1])


def test_plain_descent_is_fastest_at_two_over_beta_plus_gamma():
    bowl, rates = wb.problems.quadratic(19), np.linspace(0.09, 0.11, 21)
    paths = wb.descend(bowl.loss, bowl.start, scale(-rates), 200, runs=21)
    contraction = paths.loss.values[:, -1] / paths.loss.values[:, -2]
    assert rates[contraction.argmin()] == pytest.approx(2 / (19 + 1))


def test_runs_side_by_side_equal_runs_alone():
    valley, rates = wb.problems.rosenbrock(), [1e-3, 1.0]
    together = wb.descend(valley.loss, valley.start, scale(-np.array(rates)), 20, runs=2)
    for run, rate in enumerate(rates):
        xr.testing.assert_allclose(
            together.isel(run=run), wb.descend(valley.loss, valley.start, scale(-rate), 20)
        )


def test_a_sum_in_the_loss_does_not_add_up_the_runs():
    paths = wb.descend(lambda w: (w[0] - 1) ** 2 + np.sum(w**2), [0.0], sgd(0.1), runs=3)
    np.testing.assert_allclose(paths.params[:, -1, 0], 0.5)


@pytest.mark.parametrize("penalties", [[0.0, 1.0, 3.0], [1.0]])
def test_the_loss_may_hold_a_value_for_each_run(penalties):
    penalties = np.array(penalties)
    paths = wb.descend(lambda w: (w[0] - 1) ** 2 + penalties * w[0] ** 2, [0.0], sgd(0.1), runs=3)
    np.testing.assert_allclose(paths.params[:, -1, 0], np.ones(3) / (1 + penalties))


@pytest.mark.parametrize(
    "whole",
    [
        chain(wb.optim.clip_by_global_norm(1), sgd(0.1)),
        chain(sgd(0.1), wb.optim.keep_params_in(wb.optim.projection_l2_ball)),
        wb.optim.apply_if_finite(sgd(0.1), 5),
    ],
    ids=["global norm", "ball", "if finite"],
)
def test_a_transformation_that_mixes_the_runs_is_named(whole):
    with pytest.warns(RuntimeWarning, match="all 3 runs as one"):
        wb.descend(lambda w: w @ w, [1.0, 2.0], whole, 2, runs=3)


def test_a_box_has_limits_for_each_parameter_or_else_a_word_says_so():
    def ends(lower, upper, runs):
        box = wb.optim.keep_params_in(lambda w: wb.optim.projection_box(w, lower, upper))
        paths = wb.descend(
            lambda w: (w[0] - 1) ** 2 + (w[1] + 2) ** 2, [0.0, 0], chain(sgd(0.1), box), runs=runs
        )
        return paths.params[:, -1].values.tolist()

    lower, upper = np.array([0, -1]), np.array([0.5, 5])
    assert ends(lower[:, None], upper[:, None], 2) == [[0.5, -1]] * 2
    with pytest.warns(RuntimeWarning, match="taken as one for each run"):
        ends(lower, upper, 2)
    with pytest.raises(ValueError, match=r"lower\[:, None\]"):
        ends(lower, upper, 3)


def test_a_recipe_that_was_not_called_is_named():
    with pytest.raises(ValueError, match=r"sgd\(0.1\) has, but it is a function"):
        wb.descend(square, [1.0], sgd)


def test_there_is_no_curvature_where_there_is_no_loss():
    with pytest.raises(ValueError, match="loss is nan"):
        wb.curvature(lambda w: w[0] - np.log(w[0]), [-1.0])


def square(w):
    return w[0] ** 2


DIVERGING = {
    "one step uphill": (square, [1.0], sgd(10.0), 1),
    "on a high floor": (lambda w: w[0] ** 2 + 1e9, [1.0], sgd(10.0), 1),
    "far from the origin": (lambda w: (w[0] - 5e12) ** 2, [5e12 + 1], sgd(10.0), 1),
    "at a tiny scale": (square, [1e-30], sgd(1.1), 3),
    "onto a plateau": (lambda w: np.tanh(w[0] ** 2), [0.5], sgd(100.0), 20),
    "still below its start": (lambda w: w[0] ** 2 + w[1] ** 2 / 2, [1e-4, 1], sgd(1.05), 40),
    "without a floor": (lambda w: w[0] ** 2 - w[1] ** 2, [1.0, 1.0], sgd(0.1), 100),
    "slowly, without a floor": (lambda w: -(w[0] ** 2), [1.0], sgd(0.01), 100),
    "zigzagging off a saddle": (lambda w: w @ w + 3 * w[0] * w[1], [2, 2.2], sgd(0.04, 0.5), 100),
    "off a cliff": (lambda w: -np.exp(w[0]), [0.0], sgd(0.009), 100),
    "in a constraint": (square, [-1.0], chain(sgd(10.0), keep_params_nonnegative()), 1),
}
DECAYED = chain(wb.optim.add_decayed_weights(1), sgd(0.1))
WALLED = chain(sgd(0.1), wb.optim.keep_params_in(lambda w: wb.optim.projection_box(w, -1, 1)))
SOUND = {
    "to a far minimum": (lambda w: (w[0] - 5e12) ** 2, [0.0], sgd(0.25), 100),
    "gathering speed": (lambda w: (w[0] - 5e12) ** 2, [0.0], sgd(1e-9, 0.99), 30),
    "warming up": (square, [1.0], sgd(wb.optim.linear_schedule(0, 1e-3, 100)), 30),
    "off a saddle": (wb.problems.saddle().loss, [0, 1e-9], sgd(0.2), 100),
    "off a peak, with a floor ahead": (lambda w: w[0] ** 4 - w[0] ** 2, [1e-12], sgd(0.1), 100),
    "off a peak, with a wall ahead": (lambda w: -(w[0] ** 2), [1e-12], WALLED, 100),
    "into a constraint": (lambda w: (w[0] + 1) ** 2, [-1.0], keep_params_nonnegative(), 1),
    "under weight decay": (lambda w: (w[0] - 1) ** 2, [1.0], DECAYED, 50),
    "in rounding": (lambda w: w[0] ** 2 - 0.2 * w[0] + 0.01, [0.1 + 1e-10], sgd(0.3), 5),
    "with no step": (square, [1.0], sgd(10.0), 0),
}


@pytest.mark.parametrize("name", [*DIVERGING, *SOUND])
def test_divergence_is_judged_by_what_the_run_does(name):
    path = wb.descend(*(DIVERGING | SOUND)[name])
    assert np.isfinite(path.loss).all()
    assert path.diverged == (name in DIVERGING)


def test_the_constrained_path_solves_non_negative_least_squares():
    problem = wb.problems.least_squares()
    table = wb.data.load("cancer").frame[["mean concave points", "mean radius", "mean compactness"]]
    table = ((table - table.mean()) / table.std(ddof=0)).to_numpy()
    A, b = table[:, :2], table[:, 2]
    free = wb.descend(problem.loss, problem.start, scale(-0.9), 200)
    kept = wb.descend(problem.loss, problem.minimum, chain(scale(-0.9), keep_params_nonnegative()))
    np.testing.assert_allclose(free.params[-1], np.linalg.lstsq(A, b)[0])
    np.testing.assert_allclose(kept.params[-1], scipy.optimize.nnls(A, b)[0])
    assert free.loss[0] == pytest.approx(np.mean((A @ problem.start - b) ** 2) / 2)
    assert not kept.diverged


def test_a_tree_of_parameters_descends(device):
    start = {"b": device.put(np.ones(1)), "w": device.put(np.ones((1, 2)))}
    path = wb.descend(lambda p: np.sum(p["w"] ** 2) + np.sum(p["b"]), start, scale(-0.5), 1)
    assert path.params.values.tolist() == [[1, 1, 1], [0.5, 0, 0]]
    assert path.gradient_norm[0] == 3


@pytest.mark.parametrize(
    "f",
    [
        lambda w: w[0] ** 2 + w[1] ** 2,
        lambda w: w @ w,
        lambda w: np.sum(w**2),
        lambda w: w[0] ** 2 + np.sum(w[1:] ** 2),  # On a whole grid this has the right shape only.
    ],
)
def test_a_surface_is_right_however_the_function_is_written(f):
    surface = wb.loss_surface(f, x=(-1, 1), y=(0, 4), points=5)
    xr.testing.assert_allclose(surface.loss, surface.y**2 + surface.x**2)
    assert surface.gradient.sel(x=-1, y=3).values.tolist() == [-2, 6]


BENDS = {
    "51 up to 1e12": np.logspace(0, 12, 51),
    "51 up to 1e8": np.logspace(0, 8, 51),
    "300 up to 1e12": np.logspace(0, 12, 300),
    "singular": np.linspace(0, 7, 300),
    "indefinite": np.append(-1e-3, np.logspace(0, 6, 300)),
    "negative": -np.linspace(1, 2, 300),
    "tiny": 1e-30 * np.linspace(1, 2, 300),
    "flat": np.zeros(300),
    "large, of low rank": np.append(np.zeros(5000), [1, 2, 1e6]),
    "large, with ends apart": np.concatenate([[-3], np.linspace(0, 1, 5000), [50]]),
}


def curvature_of(bends):
    return wb.curvature(lambda p: np.sum(bends * p["w"] ** 2) / 2, {"w": np.ones(len(bends))})


@pytest.mark.parametrize("name", BENDS)
def test_curvature_finds_both_ends(name):
    bends = BENDS[name]
    rounding = 0 if bends.all() else 1e-13 * bends.max()
    assert curvature_of(bends) == pytest.approx((bends.max(), bends.min()), rel=1e-6, abs=rounding)


def test_curvature_survives_badly_scaled_parameters(rng):
    mixing, scales = np.eye(6) + 0.3, 10.0 ** rng.permutation([0, 2, 4, 6, 8, 10])
    _, gamma = wb.curvature(lambda w: (w * scales) @ mixing @ (w * scales) / 2, np.ones(6, "f4"))
    inverse = np.linalg.inv(mixing) / np.outer(scales, scales)
    assert gamma == pytest.approx(1 / np.linalg.eigvalsh(inverse)[-1])


def test_curvature_says_which_end_it_could_not_find(monkeypatch):
    monkeypatch.setattr("workbench.studies.surfaces.PRODUCTS", 200)
    with pytest.warns(RuntimeWarning, match="smallest eigenvalue did not converge"):
        found = curvature_of(np.logspace(0, 12, 300))
    assert found == pytest.approx((1e12, np.nan), nan_ok=True)


ROUGH = {
    "rounded": (lambda w: (w[0] - 1 / 3) ** 2, [0.33], [1 / 3]),
    "a dict": (
        lambda p: np.sum((p["w"] - 1) ** 2) + 3 * p["b"] ** 2,
        {"w": np.array([1.1, 1]), "b": 0},
        [0, 1, 1],
    ),
    "float32": (lambda w: np.sum((w - 1e4) ** 2), np.float32([1e4]), [1e4]),
    "far out": (lambda w: (w[0] - 5e12) ** 2, [5.1e12], [5e12]),
    "narrow": (lambda w: -np.exp(-((1e5 * w[0]) ** 2)), [1e-6], [0]),
    "a level valley": (lambda w: (w[0] - w[1]) ** 2, [1.0, 1.0], [1, 1]),
}


@pytest.mark.parametrize("name", ROUGH)
def test_the_stability_map_finds_the_minimum_and_its_scale(name):
    f, given, true = ROUGH[name]
    measured = wb.stability_map(f, given, rates=8, momenta=2)
    np.testing.assert_allclose(measured.minimum, true, rtol=1e-12, atol=1e-12)
    np.testing.assert_array_equal(measured.diverged, (measured.rate > measured.limit).T)


@pytest.mark.parametrize(
    "f",
    [
        lambda w: w[0] ** 2 - w[1] ** 2,
        lambda w: np.sum(w**4),
        lambda w: np.sum((w - 0.01) ** 4),
        lambda w: w[0] ** 2 + abs(w[1]),
        lambda w: w[0] ** 2 + w[1],
        np.linalg.norm,
    ],
    ids=["saddle", "flat", "flat nearby", "kink", "gutter", "cone"],
)
def test_the_stability_map_needs_a_bowl(f):
    with pytest.raises(ValueError, match="like a bowl"):
        wb.stability_map(f, [0.0, 0.0])


@pytest.mark.parametrize(
    "name", sorted(set(wb.problems.__all__) - {"Problem", "digits_network", "network"})
)
def test_the_measured_stability_map_meets_theory_at_each_problems_minimum(name):
    problem = getattr(wb.problems, name)()
    assert np.abs(wb.grad(problem.loss)(np.array(problem.minimum))).max() < 1e-9
    measured = wb.stability_map(problem.loss, problem.minimum, rates=20, momenta=10)
    clear = abs(measured.rate / measured.limit - 1) > 1e-9
    assert (measured.diverged == (measured.rate > measured.limit)).where(clear, True).all()


@pytest.mark.parametrize("shift", [0, 1e7])
def test_the_measured_contraction_is_the_largest_root_of_the_recurrence(shift):
    bowl = wb.problems.quadratic(10)
    # With a shift, rounding halts the runs long before they arrive.
    measured = wb.stability_map(
        lambda w: bowl.loss(w + shift - shift), bowl.minimum, rates=40, momenta=10
    )
    for cell in measured.stack(cell=["momentum", "rate"]).contraction:
        m, rate = float(cell.momentum), float(cell.rate)
        root = max(abs(np.roots([1, rate * bend - 1 - m, m])).max() for bend in (1, 10))
        assert float(cell) == pytest.approx(root, abs=0.04)


def test_the_network_learns_the_digits_and_its_slices_pass_through_it():
    network = wb.problems.digits_network()
    path = wb.descend(network.loss, network.start, wb.optim.adam(0.03), 60)
    trained = network.params_at(path)
    assert network.accuracy(network.start) < 0.3 < 0.94 < network.accuracy(trained)
    cut = wb.loss_slice(network.loss, trained, points=3)
    assert cut.loss.sel(x=0, y=0) == cut.loss.min() == pytest.approx(path.loss.values[-1])


def test_a_slice_along_a_flat_path_holds_the_path_and_the_true_slopes(rng):
    bends = np.repeat([1.0, 5.0], 10)

    def f(w):
        return np.sum(bends * w**2)

    path = wb.descend(f, rng.normal(size=20), scale(-0.05), 30)
    cut = wb.loss_slice(f, np.zeros(20), along=path, points=7)
    np.testing.assert_allclose(
        np.linalg.norm(cut.path, axis=1), np.linalg.norm(path.params, axis=1)
    )
    np.testing.assert_allclose(cut.loss.differentiate("x", 2), cut.gradient[..., 0], atol=1e-10)


def test_a_random_slice_ignores_how_each_filter_is_scaled(rng):
    w, scales = rng.normal(size=(4, 3)), np.array([1, 10, 100])
    plain = wb.loss_slice(lambda w: np.sum(np.sin(w)), w, points=3)
    xr.testing.assert_allclose(
        wb.loss_slice(lambda w: np.sum(np.sin(w / scales)), w * scales, points=3), plain
    )
