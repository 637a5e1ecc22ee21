"""The bounds are where theory says on a quadratic, and where real runs say on a network."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
import xarray as xr

import workbench as wb
from tests.support.cases import further
from tests.support.networks import blobs, framework, loss_in, module_loss, module_of, relu, weights
from workbench import optim


def bowl(w, beta=1.0, floor=0.0):
    return floor + beta * np.sum(np.linspace(0.05, 1, 6) * w**2) / 2


@pytest.mark.parametrize(
    ("beta", "momentum", "floor"),
    [(10, 0, 0), (10, 0.9, 0), (3e9, 0, 0), *further((1e-9, 0.5, 0), (1, 0, 1e3), (7, 0.5, -50))],
)
def test_on_a_quadratic_the_highest_rate_is_theorys(beta, momentum, floor):
    model = wb.Model(partial(bowl, beta=beta, floor=floor), np.ones(6))
    bounds = wb.rate_bounds(model, partial(optim.sgd, momentum=momentum))
    np.testing.assert_allclose(bounds.theory, 2 / beta, 1e-6)
    np.testing.assert_allclose(bounds.highest, 2 * (1 + momentum) / beta, 0.05)
    assert bounds.lowest < bounds.best <= bounds.highest
    assert bounds.runs.loss.dims == ("rate", "step")
    assert "quadratic" in repr(bounds)


@pytest.mark.parametrize(
    ("bend", "optimizer", "batch_size"),
    [
        (relu, optim.sgd, None),
        *further((None, optim.sgd, 32), (relu, optim.adam, 32), (None, optim.adam, None)),
    ],
)
def test_on_a_network_the_best_is_a_fine_grids_and_four_times_the_highest_fails(
    bend, optimizer, batch_size
):
    loss, data = loss_in(np, bend), blobs(256, classes=4)
    model = wb.Model(loss, weights((5, 12, 12, 4)), data, batch_size=batch_size)
    bounds, first = wb.rate_bounds(model, optimizer), loss(weights((5, 12, 12, 4)), *data)

    def fall(rate):
        run = wb.train(model, optimizer(rate), 100)
        return -np.inf if run.diverged else first - loss(run.params, *data)

    most = max(map(fall, np.geomspace(bounds.best / 10, bounds.best * 10, 25)))
    assert fall(bounds.best) > 0.95 * most
    assert fall(4 * bounds.highest) < 0.1 * most
    assert fall(bounds.lowest / 2) < 0.1 * fall(bounds.best) <= fall(bounds.lowest)


@pytest.mark.parametrize("kind", ["threads", *further("processes")])
def test_an_executor_changes_nothing(kind):
    torch = framework("torch")
    net = torch.nn.Sequential(torch.nn.Dropout(0.2), module_of(weights()))
    model = wb.Model(module_loss, net, tuple(map(torch.tensor, blobs())), batch_size=32)
    pool = (
        ThreadPoolExecutor(2) if kind == "threads" else ProcessPoolExecutor(2, get_context("spawn"))
    )
    with pool:
        both = [wb.rate_bounds(model, optim.sgd, steps=8, executor=x) for x in (None, pool)]
    xr.testing.assert_identical(both[0].runs, both[1].runs)


def test_at_a_minimum_no_rate_helps():
    bounds = wb.rate_bounds(wb.Model(bowl, np.zeros(6)), optim.sgd, steps=3)
    assert np.isnan([bounds.lowest, bounds.best]).all()
    assert "no rate lowered the loss" in repr(bounds)


def test_ctrl_c_gives_rough_bounds():
    rates = []

    def optimizer(rate):
        rates.append(rate)
        if len(rates) == 5:
            raise KeyboardInterrupt
        return optim.sgd(rate)

    with pytest.warns(UserWarning, match="after 3 runs"):
        assert wb.rate_bounds(wb.Model(bowl, np.ones(6)), optimizer).runs.sizes["rate"] == 3


@pytest.mark.parametrize(
    ("optimizer", "words"), [(optim.sgd(0.1), "without brackets"), (abs, "init and update")]
)
def test_the_optimizer_must_be_a_function_of_the_rate(optimizer, words):
    with pytest.raises(ValueError, match=words):
        wb.rate_bounds(wb.Model(bowl, np.ones(6)), optimizer)
