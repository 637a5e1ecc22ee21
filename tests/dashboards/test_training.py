"""/training, and the other pages on the user's own code."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.support.cases import further
from tests.support.networks import backward, blobs, loss_in, weights, written_in
from tests.support.screens import Screen
from workbench.dashboards import GradientCheck, Optimizers, Tracing, Training

pytestmark = pytest.mark.usefixtures("_no_figures")
SMALL = {"depth": "1", "steps": "20"}
PRESETS = {
    "A deep sigmoid network": "Vanishing. The gradient of W1",
    "A bad initial scale": "Exploding",
    "Dead ReLUs": "Dead. 100% of the units",
    "The edge of stability": "It has reached 2/η = 20",
    "…avoided by a lower rate": "That is below 2/η = 100",
}


@pytest.fixture
def _no_figures():
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("name", [*[*Training.presets][:2], *further(*[*Training.presets][2:])])
def test_each_preset_shows_its_fault_or_its_cure(name):
    page = Screen.served(Training)
    page.fill("Presets", name)
    assert PRESETS.get(name, "No rule finds a fault") in page.notice
    run = page.printed()["run"]
    np.testing.assert_allclose(page.plotted["loss"]["value"][-1], run.history.loss[-1], 1e-6)
    if "cured" in name:
        assert run.history.test_accuracy[-1] > 0.9


def test_play_goes_on_and_gives_what_a_link_to_that_step_gives():
    page = Screen.served(Training, SMALL | {"batch_size": "16"})
    for _ in range(3):
        page.press("Play")
    assert int(page.link["steps"]) > 22
    pd.testing.assert_frame_equal(page.table(), Screen.served(Training, page.link).table())
    page.press("Reset")
    assert page.plotted["loss"]["step"].tolist() == [0]


def test_a_visitor_cannot_pass_the_last_step():
    page = Screen.served(Training, {"depth": "0", "steps": "1999"})
    for _ in range(3):
        page.act("do", name="advance", value="")
    assert (page.link["steps"], "disabled" in page.button("Play").attrib) == ("2000", True)
    assert "at most 2000" in Screen.served(Training, {"steps": "2001"}).errors[0]


def test_earlier_runs_stay_until_the_data_changes_and_outlive_a_drop():
    page = Screen.served(Training, SMALL)
    first = page.plotted["loss"]["value"]
    page.set(rate=0.1)
    page.set(steps=50)
    ((label, _, losses),) = page.drop().dashboard.earlier
    assert label == "rate 0.01"
    np.testing.assert_allclose(losses, first, 1e-3)
    page.set(data="moons")
    assert page.dashboard.earlier == ()


@pytest.mark.parametrize("against", ["batch size", *further("momentum")])
def test_a_click_takes_a_rate_and_the_map_holds_real_runs(against):
    page = Screen.served(
        Training, {"view": "rates", "depth": "0", "optimizer": "sgd", "against": against}
    )
    page.tap("rate", 0.0512, 1)
    assert page.link["rate"] == "0.051"
    page.until(lambda: "Measuring…" not in page.parts["body"])
    cells, size = page.plotted["rate map"], 4 if against == "batch size" else None
    model = wb.problems.network(depth=0, batch_size=size)
    run = wb.train(model, wb.optim.sgd(10 ** (cells["left"][0] + 0.25)), 100)
    np.testing.assert_allclose(10 ** cells["value"][0][0, 0], run._outcome.last, 1e-4)


def test_an_uploaded_table_trains_and_is_freed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"size": rng.normal(size=2100) * 1e6, "kind": rng.choice(["a", "<u>"], 2100)}
    )
    table["sold"] = np.where((table["size"] > 0) == (table.kind == "a"), "yes", "no")
    table.loc[::50, ["size", "sold"]] = np.nan
    page = Screen.served(Training, {"steps": "100"})
    page.upload(table)
    assert (page.link["target"], page.errors, page.find("u")) == ("sold", [], [])
    assert page.plotted["test metric"]["value"][-1] > 0.95
    assert "sample(2000" in page.code
    page.press("Play")
    page.set(target="size")
    assert "2 to 50 distinct values" in page.errors[0]
    held = weakref.ref(page.dashboard.data)
    page.dashboard._catch_up()
    del page
    gc.collect()
    assert held() is None


@pytest.mark.parametrize("name", ["module", *further("numpy", "jax")])
def test_every_tab_takes_the_users_own_model(name):
    loss, params, data, _ = written_in(name, np.float32)
    model = wb.Model(loss, params, data, batch_size=48, metrics={"<u>": loss})
    page = Screen(Training(model, rate=0.05))
    assert 0 < page.dashboard.steps <= 100
    assert not page.find("*[@data-set='depth']")
    page.assign(steps=30)
    run = page.printed(model=model)["run"]
    np.testing.assert_allclose(page.plotted["loss"]["value"], run.history.loss, 1e-6)
    for view in ("surface", "sharpness", "check"):
        page.set(view=view)
        assert (page.errors, page.find("u")) == ([], [])
    assert [row[0] for row in page.rows()] == run.history.layer.values.tolist()


def test_a_models_run_has_no_bound_and_may_be_negative():
    page = Screen(Training(wb.Model(lambda w: w @ w - 3, np.ones(2)), steps=2500))
    assert page.plotted["loss"]["value"][-1] < -2.9


def test_the_gradient_check_page_takes_a_model_or_a_call():
    def doubled(*args):
        return backward(*args) | {"b1": 2 * backward(*args)["b1"]}

    model = wb.Model(loss_in(np), weights(), blobs(), gradient=doubled)
    pages = (
        GradientCheck(subject=model),
        GradientCheck.of(loss_in(np), weights(), *blobs(), gradient=doubled, argnums=0),
    )
    for page in map(Screen, pages):
        assert "too large by a factor of 2" in page.notice
        assert "def doubled" in page.text("body")
    assert "check: right" in Screen(GradientCheck.of(np.tanh, np.ones(3))).text("verdict")


def layer(p, x, power):
    return np.tanh(x @ p["w"] + p["b"]) ** power


def test_the_tracing_page_takes_a_call():
    page = Screen(Tracing.of(layer, {"w": np.ones((3, 2)), "b": np.zeros(2)}, np.ones((4, 3)), 2))
    assert "check: right" in page.text("verdict")
    assert {"matmul", "tanh"} < set(page.table().op)
    assert page.table().graph.nunique() == 3
    page.set(view="kernels", graph="gradient")
    page.until(lambda: "Measuring…" not in page.parts["body"])
    assert "times as fast" in page.text("body")
    assert "no derivative" in Tracing.of(np.cumsum, np.arange(3))._outcome.result.notice


def bowl(w):
    return (w[0] - 1) ** 2 + 4 * (w[1] - 2) ** 2


def bowl_with_a_branch(w):
    return bowl(w) + ((w[0] - 3) ** 2 if w[0] > 3 else 0)


@pytest.mark.parametrize(
    ("loss", "given"),
    [
        (bowl, {}),
        (bowl, {"start": (-4, 6)}),
        pytest.param(bowl_with_a_branch, {}, marks=pytest.mark.exhaustive),
    ],
)
def test_the_optimizers_page_finds_what_a_problem_leaves_out(loss, given):
    page = Screen(Optimizers(problem=wb.problems.Problem(loss, **given), relative_rate=1.0))
    path = page.table().dropna(subset="step")[["x", "y"]].to_numpy()
    np.testing.assert_allclose(path[-1], [1, 2], atol=1e-6)
    assert not given or path[0].tolist() == [-4, 6]
