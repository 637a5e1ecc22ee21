"""A run is the loop that its user would have written, and leaves all of theirs as it was."""

import copy
import pickle
import random
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import workbench as wb
from tests.support.cases import further
from tests.support.networks import (
    backward,
    blobs,
    framework,
    loss_in,
    module_loss,
    relu,
    weights,
    written_in,
)
from workbench import optim
from workbench.studies.training.runs import Run
from workbench.studies.training.trainer import Trainer, seed_of
from workbench.studies.vectors import flatten

OTHERS = ["by hand", "module", "tensors", "jax"]
LOSS = loss_in(np)


def model_in(name, dtype=np.float64, **options):
    loss, params, data, more = written_in(name, dtype)
    return wb.Model(loss, params, data, **more, **options)


def test_the_history_is_that_of_a_loop_by_hand():
    (X, y), p = blobs(), weights()
    run = wb.train(wb.Model(LOSS, p, (X, y)), optim.sgd(0.3), 5)
    assert run.history.layer.values.tolist() == ["W1", "b1", "W2", "b2"]
    for step in range(6):
        g, row = backward(p, X, y), run.history.sel(step=step)
        slopes, sizes = ([np.linalg.norm(tree[k]) for k in p] for tree in (g, p))
        np.testing.assert_allclose(row.loss, LOSS(p, X, y), 1e-13)
        np.testing.assert_allclose(row.gradient_norm, slopes, 1e-12)
        np.testing.assert_allclose(row.weight_norm, sizes, 1e-12)
        ratios = [0.3 * a / b if b else 1 for a, b in zip(slopes, sizes, strict=True)]
        np.testing.assert_allclose(row.update_ratio, ratios, 1e-12)
        last, p = p, {k: x - 0.3 * g[k] for k, x in p.items()}
    assert list(run.params) == list(last)
    np.testing.assert_allclose(flatten(run.params), flatten(last), 1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-3)])
@pytest.mark.parametrize("name", OTHERS)
def test_every_framework_gives_the_same_history(name, dtype, tolerance):
    ours, theirs = (
        wb.train(model_in(x, dtype, batch_size=32), optim.adam(0.01), 12, sharpness_every=6)
        for x in ("numpy", name)
    )
    for key, values in ours.history.items():
        np.testing.assert_allclose(
            theirs.history[key], values, 2e-3 if key == "sharpness" else tolerance, err_msg=key
        )
    assert theirs.findings == []
    given = written_in(name, dtype)[1]
    pairs = [(theirs.params, given)] if name == "module" else [(theirs.params["W1"], given["W1"])]
    assert [type(a) is type(b) for a, b in pairs] == [True]
    assert theirs._model.check_gradient().verdict == "right"


@pytest.mark.parametrize("name", ["numpy", *OTHERS])
def test_sharpness_is_the_dense_hessians(name):
    p, data = weights(), blobs()
    hessian = wb.hessian(lambda x: LOSS(_tree(x, p), *data))(
        np.concatenate([x.ravel() for x in p.values()])
    )
    run = wb.train(model_in(name), optim.sgd(0.1), 3, sharpness_every=2)
    np.testing.assert_allclose(run.history.sharpness[0], np.linalg.eigvalsh(hessian)[-1], 1e-5)
    assert np.isfinite(run.history.sharpness).values.tolist() == [True, False, True, False]


def _tree(x, like):
    ends = np.cumsum([0, *(w.size for w in like.values())])
    return {
        k: x[a:b].reshape(w.shape)
        for (k, w), a, b in zip(like.items(), ends, ends[1:], strict=False)
    }


@pytest.mark.parametrize("name", ["module", *further("tensors"), "jax"])
def test_curvature_slices_and_descent_take_other_frameworks(name):
    found = []
    for each in ("numpy", name):
        loss, params, data, _ = written_in(each)
        f = lambda p, loss=loss, data=data: loss(p, *data)  # noqa: E731
        path = wb.descend(f, params, optim.sgd(0.5), 4)
        both = wb.descend(f, params, optim.scale(-np.array([0.5, 0.1])), 4, runs=2)
        cut = wb.loss_slice(f, params, along=path, points=3)
        found.append(
            [wb.curvature(f, params), path.loss, both.loss, np.sort(cut.loss.values.ravel())]
        )
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(theirs, ours, 1e-8)


def test_a_module_its_buffers_and_every_generator_are_left_alone():
    torch = framework("torch")
    nn, own = torch.nn, np.random.default_rng(5)
    net = nn.Sequential(
        nn.Linear(5, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, 3)
    )
    rows = torch.utils.data.TensorDataset(*map(torch.tensor, blobs(dtype=np.float32)))
    loader = torch.utils.data.DataLoader(rows, 32, shuffle=True, generator=torch.Generator())

    def loss(net, X, y):
        return module_loss(net, X + 1e-3 * (own.normal() + np.random.rand() + random.random()), y)  # noqa: NPY002

    def everything():
        states = torch.get_rng_state(), loader.generator.get_state(), *net.state_dict().values()
        theirs = np.random.get_state(), random.getstate(), own.bit_generator.state  # noqa: NPY002
        return pickle.dumps(([x.tolist() for x in states], theirs, net.training))

    before = everything()
    model = wb.Model(loss, net, loader, test_data=loader, metrics={"again": module_loss})
    first, second, other = (
        wb.train(model, optim.adam(0.02), 30, rng=k, sharpness_every=30) for k in (0, 0, 1)
    )
    assert (first.findings, model.check_gradient().verdict in ("right", "kink")) == ([], True)
    first.surface(points=2)
    assert everything() == before
    assert [p.grad for p in net.parameters()] == [None] * 6
    xr.testing.assert_identical(first.history, second.history)
    assert (first.history.loss != other.history.loss).all()
    assert first.params[1].num_batches_tracked == 30
    # Watching does not change the run.
    bare = wb.train(wb.Model(loss, net, loader), optim.adam(0.02), 30)
    np.testing.assert_array_equal(bare.history.loss, first.history.loss)


def test_a_module_ends_as_in_pytorchs_own_loop():
    torch = framework("torch")
    nn, (X, y) = torch.nn, map(torch.tensor, blobs())
    net = nn.Sequential(
        nn.Linear(5, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 5), nn.Linear(5, 5)
    ).double()
    net[4].weight = net[3].weight
    net[0].bias.requires_grad_(False)
    run = wb.train(wb.Model(module_loss, net, (X, y)), optim.adamw(0.01, weight_decay=0.1), 10)
    assert run.history.layer.values.tolist() == [
        "0.weight",
        "1.weight",
        "1.bias",
        "3.weight",
        "3.bias",
        "4.bias",
    ]
    twin = copy.deepcopy(net)
    theirs = torch.optim.AdamW(twin.parameters(), 0.01, weight_decay=0.1)
    for _ in range(10):
        theirs.zero_grad()
        module_loss(twin, X, y).backward()
        theirs.step()
    torch.testing.assert_close(run.params.state_dict(), twin.state_dict(), rtol=1e-9, atol=1e-12)


def test_tests_are_in_eval_mode_and_weigh_each_row_alike():
    torch = framework("torch")
    net = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(5, 3))
    X, y = map(torch.tensor, blobs(dtype=np.float32))
    model = wb.Model(module_loss, net, (X, y), test_data=[(X[:90], y[:90]), (X[90:], y[90:])])
    run = wb.train(model, optim.sgd(0.1), 3)
    assert run.params.training
    expected = module_loss(run.params.eval(), X, y).item()
    np.testing.assert_allclose(run.history.test_loss[-1], expected, 1e-6)


def test_each_epoch_uses_each_row_once():
    seen = []

    def gradient(w, rows):
        seen.append(rows.copy())
        return 2 * w

    model = wb.Model(
        lambda w, rows: w @ w, [1.0], (np.arange(12),), batch_size=4, gradient=gradient
    )
    seen.clear()
    wb.train(model, optim.sgd(0.1), 5)
    first, second = np.reshape(seen, (2, 12))
    assert sorted(first) == sorted(second) == [*range(12)]
    assert first.tolist() != second.tolist()


@dataclass
class Layer:
    weights: np.ndarray
    bias: np.ndarray


@pytest.mark.parametrize("form", ["pandas", "lists", "list of arrays", "batches", "dicts"])
def test_data_comes_in_many_forms(form):
    X, y = blobs(12, 2)
    data = {
        "pandas": (pd.DataFrame(X, index=range(5, 17)), pd.Series(y, index=range(5, 17))),
        "lists": (X.tolist(), y.tolist()),
        "list of arrays": [X, y],
        "batches": [(X, y), (X, y)],
        "dicts": ({"X": X}, y),
    }[form]

    def loss(p, X, y):
        X = np.asarray(X["X"] if isinstance(X, dict) else X)
        return np.mean((X @ p[0].weights + p[0].bias - np.asarray(y)) ** 2)

    size, start = None if form == "batches" else 6, [Layer(np.ones(2), np.zeros(()))]
    ours, plain = (
        wb.train(wb.Model(loss, start, x, batch_size=size), optim.sgd(0.1), 4)
        for x in (data, (X, y))
    )
    xr.testing.assert_allclose(ours.history, plain.history)
    assert ours.history.layer.values.tolist() == ["0.weights", "0.bias"]


def test_on_each_device(device):
    def history(params, X, y):
        return wb.train(wb.Model(LOSS, params, (X, y), batch_size=32), optim.adam(0.01), 3).params

    found = device.run(history, weights(), *blobs())
    np.testing.assert_allclose(flatten(found), flatten(history(weights(), *blobs())), 1e-9)


def test_an_optimizer_may_be_optaxs_or_look_at_values():
    optax = framework("optax")
    model = model_in("jax", np.float32)
    halved = optim.adam(lambda count: 0.01 if count < 2 else 0.005)
    ours, theirs = (
        wb.train(model, x, 4) for x in (halved, optax.adam(lambda k: 0.01 - 0.005 * (k >= 2)))
    )
    np.testing.assert_allclose(theirs.history.loss, ours.history.loss, 1e-5)


def test_where_a_run_pauses_has_no_effect():
    model = model_in("numpy", batch_size=16, test_data=blobs(200, seed=0))
    trainer = Trainer(model, optim.adam(0.01), seed_of(0))
    for step in (0, 7, 8, 41, 60):
        trainer.reach(step)
        paused = Run(trainer)
    whole = wb.train(model, optim.adam(0.01), 60)
    xr.testing.assert_identical(paused.history, whole.history)
    xr.testing.assert_identical(paused.surface(points=2), whole.surface(points=2))


def test_ctrl_c_returns_what_has_finished():
    calls = iter(range(99))

    def gradient(w):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return 2 * w

    model = wb.Model(lambda w: w @ w, [1.0], gradient=gradient)
    with pytest.warns(UserWarning, match="Interrupted after 3 of 50"):
        run = wb.train(model, optim.sgd(0.25), 50)
    assert (run.history.loss.values.tolist(), run.params) == ([1, 1 / 4, 1 / 16, 1 / 64], [1 / 8])


def test_memory_does_not_grow_with_the_steps():
    model, peaks = wb.Model(lambda w: np.sum(w**2), np.ones(30_000)), []
    for steps in (40, 40, 400):
        tracemalloc.start()
        wb.train(model, optim.adam(1e-3), steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2 * 30_000 * 8


def test_the_surface_goes_through_the_end_and_holds_the_path():
    run = wb.train(wb.Model(lambda w: w[0] ** 2 + 3 * w[1] ** 2, [2.0, 1.0]), optim.sgd(0.1), 8)
    surface = run.surface(points=41)
    assert surface.step.values.tolist() == [*range(9)]
    np.testing.assert_allclose(surface.path[-1], 0, atol=1e-15)
    under = surface.loss.interp(x=surface.path[:, 0], y=surface.path[:, 1], method="cubic")
    np.testing.assert_allclose(under, run.history.loss, atol=1e-4)


@pytest.mark.parametrize("name", ["numpy", "module", *further("by hand", "jax")])
def test_divergence_is_a_result(name):
    run = wb.train(model_in(name, np.float32), optim.sgd(1e38, 0.9), 30, sharpness_every=1)
    assert run.diverged
    assert "rate too high" in repr(run)


def test_full_batch_descent_reaches_the_edge_of_stability():
    model = wb.problems.network(depth=2, loss="squared error")
    sharpness = wb.train(model, optim.sgd(0.1), 1500, sharpness_every=100).history.sharpness.dropna(
        "step"
    )
    assert sharpness[1] < 0.5 * 2 / 0.1
    np.testing.assert_allclose(sharpness[-5:], 2 / 0.1, 0.1)


X, Y = blobs()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"loss": lambda p, X, y: p["W9"]}, "raised KeyError on the first batch"),
        ({"loss": lambda p, X: 0.0}, r"called with \(params, \(96, 5\), \(96,\)\)"),
        (
            {"loss": lambda p, X, y: X @ p["W1"]},
            r"one number, but it is an array of shape \(96, 8\)",
        ),
        ({"loss": lambda p, X, y: None}, "return missing"),
        ({"loss": lambda p, X, y: (LOSS(p, X, y), 1)}, "one number, but it is a tuple"),
        ({"loss": lambda p, X, y: LOSS(weights(), X, y)}, "ignores its parameters"),
        ({"loss": lambda p, X, y: np.mean(np.round(X @ p["W1"]) ** 2)}, "0 everywhere"),
        ({"loss": 3}, "loss must be a function"),
        ({"params": {}}, "nothing to train"),
        ({"data": (X, Y[1:])}, r"data\[0\] has 96 and data\[1\] has 95"),
        ({"data": (X[:0], Y[:0])}, "above 0"),
        ({"data": (X, 3)}, "functools.partial"),
        ({"data": iter([(X, Y)])}, "iterator"),
        ({"data": [], "loss": lambda p, X: 0.0}, "no batch"),
        ({"data": [(X, Y)], "batch_size": 4}, "batch_size needs"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"test_data": (X[:, :2], Y)}, "On test_data"),
        ({"metrics": {"loss": LOSS}}, "Rename"),
        ({"metrics": [LOSS]}, "map names"),
        ({"metrics": {"each": lambda p, X, y: y}}, "Metric 'each' must be one number"),
        ({"gradient": lambda *a: (LOSS(*a), backward(*a))}, "and no loss"),
        ({"gradient": lambda *a: backward(*a) | {"W1": np.ones((8, 5))}}, "transpose"),
    ],
)
def test_a_mistake_is_named_before_training(changes, words):
    with pytest.raises(ValueError, match=words):
        wb.Model(**{"loss": LOSS, "params": weights(), "data": (X, Y)} | changes)


def test_pytorchs_mistakes_are_named_too():
    loss, net, data, _ = written_in("module")
    for wrong, words in [
        (lambda _, X, y: loss(net, X, y), "ignores its parameters"),
        (lambda m, X, y: loss(m, X, y) + net[0].weight.norm(), "your own module"),
        (lambda m, X, y: loss(m, X, y).item(), "no gradient"),
    ]:
        with pytest.raises(ValueError, match=words):
            wb.Model(wrong, net, data)
    with pytest.raises(ValueError, match="DataLoader"):
        wb.Model(loss, net, framework("torch").utils.data.TensorDataset(*data))


def test_a_start_with_no_slope_is_no_mistake():
    assert not wb.train(wb.Model(lambda w: w @ w, np.zeros(3)), optim.sgd(0.1), 30).findings
    dead = weights() | {"b1": np.full(8, -99.0)}
    assert wb.train(wb.Model(loss_in(np, relu), dead, (X, Y)), optim.sgd(0.1), 1).findings
