"""A loss may read and change things outside it, and data may come in an order or a shape that misleads."""

import numpy as np
import pytest

import workbench as wb
from tests.support.networks import framework
from workbench import optim


@pytest.mark.parametrize("name", ["numpy", "jax"])
def test_each_study_reads_the_losss_globals_afresh(name):
    xp, held = np if name == "numpy" else framework("jax").numpy, {"penalty": 1.0}
    model = wb.Model(lambda w: xp.sum((w - 1) ** 2 + held["penalty"] * w**2), xp.zeros(1))
    for penalty in (1.0, 0.0, 9.0):
        held["penalty"] = penalty
        run = wb.train(model, optim.sgd(0.04), 200)
        np.testing.assert_allclose(run.params, 1 / (1 + penalty), 1e-5)
        assert not run.findings
    assert wb.rate_bounds(model, optim.sgd, steps=30).highest == pytest.approx(0.1, 0.05)


def test_a_run_keeps_its_ends_and_warns_if_it_is_examined_after_a_change():
    held = {"scale": 1.0}
    run = wb.train(wb.Model(lambda w: held["scale"] * np.sum(w**2), np.ones(1)), optim.sgd(0.25), 1)
    held["scale"] = 100.0
    with pytest.warns(UserWarning, match="has changed since this run"):
        assert "from 1 to 0.25." in repr(run)


def test_a_count_in_the_loss_is_not_frozen():
    held = {"calls": 0}

    def loss(w):
        held["calls"] += 1
        return np.sum(w**2) * (1 if held["calls"] < 40 else 2)

    losses = wb.train(wb.Model(loss, np.ones(1)), optim.sgd(0.0), 60).history.loss
    assert losses.values[[0, -1]].tolist() == [1, 2]


def test_dropout_in_jax_gets_a_new_mask_at_each_step():
    jax = framework("jax")
    keys, start = [jax.random.key(0)], jax.numpy.arange(50.0)

    def seeded(w):
        key = jax.random.key(np.random.randint(2**31))  # noqa: NPY002
        return (w * jax.random.bernoulli(key, 0.5, (50,))).sum()

    def splitting(w):
        keys[0], key = jax.random.split(keys[0])
        return (w * jax.random.bernoulli(key, 0.5, (50,))).sum()

    with pytest.warns(UserWarning, match="keeps a count or a key"):
        models = wb.Model(seeded, start), wb.Model(splitting, start)
    for model in models:
        assert len(set(wb.train(model, optim.sgd(0.0), 5).history.loss.values)) > 3
    assert not isinstance(keys[0], jax.core.Tracer)


def test_a_list_of_batches_is_not_taken_for_arguments():
    batches = [{"x": np.full(2, k), "id": "a"} for k in (1.0, 2.0)]
    model = wb.Model(lambda w, *batch: np.mean(w * batch[0]["x"]), np.ones(1), batches)
    assert wb.train(model, optim.sgd(0.0), 2).history.loss.values.tolist() == [1, 2, 1]
    with pytest.raises(ValueError, match="arguments, or one batch after another"):
        wb.Model(lambda w, x, weights=1: np.mean(w * x * weights), np.ones(1), [np.ones(2)] * 2)


def test_rows_are_counted_along_the_labels_where_time_comes_first():
    tests = [(np.ones((5, 3)), np.ones(3)), (np.ones((5, 1)), np.full(1, 5.0))]
    model = wb.Model(lambda w, x, y: np.mean(w * x * y), np.ones(1), tests, test_data=tests)
    assert wb.train(model, optim.sgd(0.0), 0).history.test_loss[0] == 2


def test_the_sample_of_a_sorted_loader_holds_both_classes():
    batches = [(np.full(64, float(k >= 16)),) for k in range(32)]
    model = wb.Model(lambda w, y: np.mean((w - y) ** 2), np.zeros(1), batches)
    assert "from 0.5 to" in repr(wb.train(model, optim.sgd(0.01), 1))


def test_a_gap_in_the_test_data_is_a_finding():
    data, tests = (np.ones(2),), (np.array([1, np.nan]),)
    model = wb.Model(lambda w, y: np.mean((w - y) ** 2), np.zeros(1), data, test_data=tests)
    assert [x.kind for x in wb.train(model, optim.sgd(0.1), 5).findings] == ["not finite"]


def test_pytorchs_habits_get_a_repair():
    torch = framework("torch")
    net = torch.nn.Linear(1, 1)

    def loss(net):
        return net.weight.square().sum()

    for arguments in (net, loss), (loss, net.parameters()):
        with pytest.raises(ValueError, match="Give the loss, a function, and then params"):
            wb.Model(*arguments)
    with pytest.raises(ValueError, match=r"use wb\.optim\.adam"):
        wb.train(wb.Model(loss, net), torch.optim.Adam(net.parameters()))
    with pytest.raises(ValueError, match=r"use wb\.optim\.adam"):
        wb.rate_bounds(wb.Model(loss, net), torch.optim.Adam)
