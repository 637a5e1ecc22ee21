import numpy as np
import pytest

import workbench as wb

figure = pytest.importorskip("matplotlib.figure")


@pytest.fixture
def ax():
    axes = figure.Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


@pytest.fixture(scope="module")
def study():
    data = wb.data.load("blobs")
    arrays = data.schema.encode(data.frame)
    return wb.privacy_tradeoff(
        *arrays, *arrays, epsilon=[1, 0.1], reg_lambda=[0.01, 0.1], max_learning_rate=[0.1, 1, 4]
    )


def test_a_run_and_its_bounds_draw_their_own_numbers():
    params = {"w": np.ones(2), "idle $": np.ones(1)}
    model = wb.Model(lambda p: np.sum(p["w"] ** 2), params)
    run = wb.train(model, wb.optim.sgd(0.25), 3, sharpness_every=2)
    bounds, axes = wb.rate_bounds(model, wb.optim.sgd), figure.Figure().subplots(5)
    for ax in (
        wb.plots.training_curves(run, ax=axes[0]),
        wb.plots.loss_curves({"a": run}, ax=axes[1]),
    ):
        assert ax.lines[0].get_ydata().tolist() == [2, 0.5, 0.125, 0.03125]
    cells = wb.plots.layer_map(run, ax=axes[2]).images[0].get_array()
    np.testing.assert_allclose(cells[0], 8**0.5 / 2 ** np.arange(4))
    assert cells.mask[1].all()
    sharpness, edge = wb.plots.sharpness_curve(run, 0.25, ax=axes[3]).lines
    np.testing.assert_allclose(sharpness.get_xydata(), [[0, 2], [2, 2]])
    assert edge.get_ydata() == [8, 8]
    marks = [x.get_xdata()[0] for x in wb.plots.rate_curve(bounds, ax=axes[4]).lines[2:]]
    assert marks == [bounds.lowest, bounds.best, bounds.highest, bounds.theory]
    axes[0].figure.draw_without_rendering()


def test_the_curve_plots_the_mean_over_draws(study, ax):
    chosen = study.sel(reg_lambda=0.01, max_learning_rate=1)
    line = wb.plots.privacy_curve(chosen, ax=ax).lines[0]
    np.testing.assert_allclose(line.get_ydata(), chosen.accuracy.mean("draw").sel(epsilon=[0.1, 1]))
    assert "simulation" in ax.get_title()
    with pytest.raises(ValueError, match=r"study.sel\(reg_lambda"):
        wb.plots.privacy_curve(study, ax=ax)


def test_the_map_has_a_cell_for_each_setting(study, ax):
    mesh = wb.plots.privacy_map(study.sel(epsilon=[1]), ax=ax).collections[0]
    np.testing.assert_allclose(mesh.get_array(), study.accuracy.sel(epsilon=1).mean("draw"))


def test_an_audits_figure_shows_both_tables_and_the_bound(ax):
    found = wb.privacy.audit(lambda x, draws, rng: rng.normal(x, size=draws), 0, 3, draws=2000)
    first, second = wb.plots.audit_scores(found, ax=ax).containers
    assert first.datavalues.argmax() < second.datavalues.argmax()
    assert f"{found.epsilon_lower_bound:.2f}" in ax.get_title()


def test_the_likelihood_peaks_at_the_fit(ax):
    fit = wb.fit_box_cox(wb.data.load("engel").frame["food"])
    x, y = wb.plots.box_cox_likelihood(fit, ax=ax).lines[0].get_data()
    assert x[y.argmax()] == pytest.approx(fit.lambda1, abs=0.01)


@pytest.mark.parametrize("kind", ["paths", "curves"])
def test_divergence_is_drawn_and_named(kind, ax):
    bowl = wb.problems.quadratic()
    paths = {"wild": wb.descend(bowl.loss, bowl.start, wb.optim.scale(-5))}
    if kind == "paths":
        wb.plots.descent_paths(wb.loss_surface(bowl.loss, bowl.x, bowl.y), paths, ax=ax)
        assert ax.get_xlim() == bowl.x
    else:
        wb.plots.loss_curves(paths, ax=ax)
    assert ax.get_legend().get_texts()[0].get_text() == "wild (diverged)"


def test_the_feasible_set_the_relief_and_the_stability_map_hold_their_data():
    bowl = wb.problems.quadratic()
    surface = wb.loss_surface(bowl.loss, bowl.x, bowl.y, points=11)
    paths = {"sgd": wb.descend(bowl.loss, bowl.start, wb.optim.sgd(0.1), 3)}
    ax = wb.plots.descent_paths(surface, paths, projection=wb.optim.projection_l2_ball)
    np.testing.assert_allclose(np.linalg.norm(ax.patches[0].get_xy(), axis=1), 1)
    x, _, height = wb.plots.surface_relief(surface, paths).lines[0].get_data_3d()
    np.testing.assert_array_equal(x, paths["sgd"].params[:, 0])
    assert (np.diff(height) < 0).all()
    measured = wb.stability_map(bowl.loss, bowl.minimum, rates=6, momenta=3)
    drawn = wb.plots.stability_regions(measured).collections[0].get_array()
    np.testing.assert_array_equal(drawn.mask, measured.diverged)
