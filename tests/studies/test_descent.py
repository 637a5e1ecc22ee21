import numpy as np
import pytest
import scipy.optimize
import xarray as xr

import workbench as wb
from workbench.optim import chain, keep_params_nonnegative, scale, trace


@pytest.mark.parametrize("momentum", [0, 0.5, 0.9])
def test_descent_diverges_just_where_theory_says(momentum):
    bowl = wb.problems.quadratic(25)
    assert wb.curvature(bowl.loss, bowl.start) == pytest.approx((25, 1))
    multiples = np.array([0.1, 0.9, 0.99, 1.01, 1.1, 50])
    sgd = chain(trace(momentum), scale(-multiples * 2 * (1 + momentum) / 25))
    paths = wb.descend(bowl.loss, bowl.start, sgd, 300, runs=6)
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
    with pytest.raises(ValueError, match="separate runs"):
        wb.descend(lambda w: w[0] * np.sum(w), [1.0, 2.0], scale(-0.1), runs=2)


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


def test_curvature_of_many_parameters():
    bends = np.linspace(0, 7, 200)
    found = wb.curvature(lambda p: np.sum(bends * p["w"] ** 2) / 2, {"w": np.ones(200)})
    assert found == pytest.approx((7, 0), abs=1e-6)


@pytest.mark.parametrize("name", sorted(set(wb.problems.__all__) - {"Problem", "digits_network"}))
def test_the_measured_stability_map_meets_theory_at_each_problems_minimum(name):
    problem = getattr(wb.problems, name)()
    assert np.abs(wb.grad(problem.loss)(np.array(problem.minimum))).max() < 1e-9
    measured = wb.stability_map(problem.loss, problem.minimum, rates=20, momenta=10)
    clear = abs(measured.rate / measured.limit - 1) > 1e-9
    assert (measured.diverged == (measured.rate > measured.limit)).where(clear, True).all()


def test_the_measured_contraction_is_the_largest_root_of_the_recurrence():
    bowl = wb.problems.quadratic(4)
    measured = wb.stability_map(bowl.loss, bowl.minimum, rates=8, momenta=4)
    for cell in measured.stack(cell=["momentum", "rate"]).contraction:
        m, rate = float(cell.momentum), float(cell.rate)
        root = max(abs(np.roots([1, rate * bend - 1 - m, m])).max() for bend in (1, 4))
        assert root > 0.99 or float(cell) == pytest.approx(root, abs=0.06)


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
