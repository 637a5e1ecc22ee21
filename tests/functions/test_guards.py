"""A traced function never answers with a value that has changed since it was traced."""

import argparse
import collections
import dataclasses
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats

import workbench as wb

GENERATOR = np.random.default_rng(0)
X, COUNT = np.ones(2), itertools.count()


class Layer:
    def __init__(self):
        self.weights = np.ones(2)


class Net:
    shift = 0.0

    def __init__(self):
        self.scale, self.layers, self.activation = 1.0, [Layer()], np.positive
        self.calls, self.log = 0, []

    def __call__(self, x):
        self.calls += 1
        self.log.append("traced")
        self.cache = x
        return np.sum(self.activation(self.scale * x * self.layers[-1].weights) + self.shift)

    traced = wb.function(__call__)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda net: net.traced,
        wb.function,
        lambda net: wb.function(lambda x: net(x)),
        lambda net: lambda x, f=wb.function(Net.__call__): f(net, x),  # noqa: B008
        lambda net: lambda x, f=wb.function(wb.value_and_grad(net.__call__)): f(x)[0],  # noqa: B008
    ],
)
def test_a_changed_attribute_is_seen(wrap):
    f = wrap(net := Net())
    assert (f(X), f(X), f(X[:1]), f(X), net.calls) == (2, 2, 2, 2, 2)
    net.scale = 2.0
    assert f(X) == 4
    net.layers[0].weights[0] = 3
    assert f(X) == 8
    net.layers.append(Layer())
    assert f(X) == 4
    net.activation, net.shift = np.negative, 1.0
    assert (f(X), f(X), net.calls) == (-2, -2, 6)


class Settings:
    scale = 1.0


def scaled(x):
    return x * Settings.scale


def test_a_setting_that_a_helper_names_is_seen(monkeypatch):
    f = wb.function(lambda x: scaled(x))
    f(X), f(X)
    monkeypatch.setattr(Settings, "scale", 2.0)
    assert (f(X).tolist(), f.trace_log) == ([2, 2], ["first call", "Settings.scale: has changed"])


def test_the_log_names_the_attribute():
    net = Net()
    net.traced(X)
    net.layers[0].weights *= 2
    net.traced(X)
    assert net.traced.trace_log == ["first call", "self.layers[0].weights: has changed"]


def test_a_count_that_the_body_raises_and_reads_is_never_stale():
    class Schedule:
        step = 0

        @wb.function
        def __call__(self, x):
            self.step += 1
            return x / self.step

    schedule = Schedule()
    assert [schedule(np.float64(6)) for _ in range(3)] == [6, 3, 2]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * np.random.rand(2),  # noqa: NPY002
        lambda x: x * GENERATOR.random(2),
        lambda x: x * np.random.default_rng().random(2),
        lambda x: x * random.random(),
        lambda x: x * scipy.stats.norm.rvs(size=2),
        lambda x: x * next(COUNT),
        eval("lambda x: x * np.random.rand(2)"),
        eval("lambda x: x * GENERATOR.random(2)"),
    ],
)
def test_random_numbers_are_drawn_afresh(f):
    traced = wb.function(f)
    assert len({traced(X)[0] for _ in range(3)}) == 3
    assert traced.trace_log[-1] == "it draws random numbers"
    with pytest.warns(UserWarning, match="one draw for ever"):
        traced.get_concrete_function(X)


def test_a_generator_that_is_seeded_in_the_body_is_a_constant():
    traced = wb.function(lambda x: x * np.random.default_rng(1).random(2))
    np.testing.assert_array_equal(traced(X), traced(X))
    assert traced.trace_log == ["first call"]


def test_an_iterator_that_is_made_in_the_body_is_no_draw():
    traced = wb.function(lambda x: next(iter(x)) + next(itertools.count(2)) + next(k for k in [4]))
    assert (traced(X), traced(X), traced.trace_log) == (7, 7, ["first call"])


def test_a_variable_that_another_thread_reads():
    scale = wb.Variable(1.0)

    @wb.function
    def f(x):
        with ThreadPoolExecutor(1) as pool:
            return x * pool.submit(lambda: 2 * scale.value).result()

    concrete = f.get_concrete_function(X)
    scale.assign(3.0)
    assert f(X).tolist() == [6, 6]
    with pytest.warns(UserWarning, match="another thread"):
        concrete(X)


class Lazy:
    def __init__(self):
        self.args, self.recent = argparse.Namespace(rate=1.0), collections.deque([1.0])
        self.matrix, self.losses = scipy.sparse.eye(2, format="csr"), []
        self.unread = pd.NaT, random.SystemRandom(), np.random.default_rng()

    @wb.function
    def __call__(self, x):
        if not hasattr(self, "weights"):
            self.weights = np.ones(x.shape)
        return (self.matrix @ x) @ self.weights * self.args.rate * self.recent[-1]


def test_only_what_the_body_reads_is_watched_and_all_of_that():
    model = Lazy()
    model(X), model.losses.append(1.0), model.unread[2].random()
    assert (model(X), model.__call__.trace_log) == (2, ["first call"])
    model.weights = 2 * model.weights
    assert model(X) == 4
    model.args.rate = 2.0
    assert model(X) == 8
    model.recent.append(2.0)
    assert model(X) == 16
    model.matrix *= 2
    assert model(X) == 32


def test_a_graph_that_replays_another_watches_what_that_one_read():
    net = Net()
    net.traced(X)
    outer, by_name = (
        wb.function(lambda x: net.traced(x)),
        wb.function(lambda x: net.scale * x),
    )
    given = wb.function(lambda method, x: method(x))
    outer(X), by_name(X), given(net.__call__, X)
    net.scale = 3.0
    assert (outer(X), by_name(X)[0], given(net.__call__, X)) == (6, 3, 6)


def test_a_frozen_dataclass_of_numpy_scalars_is_a_constant():
    @dataclasses.dataclass(frozen=True)
    class Options:
        count: int
        rate: float

    f = wb.function(lambda x, options: x[: options.count] if options.rate > 0 else x)
    assert len(f(X, Options(np.int64(1), np.float64(1)))) == 1


def test_setting_an_item_of_an_argument_in_vain_gets_a_warning():
    def step(params, returns):
        params["w"] = params["w"] - 1
        return params if returns else None

    assert wb.function(step)({"w": X}, True)["w"].tolist() == [0, 0]
    with pytest.warns(UserWarning, match="sets 'w'"):
        wb.function(step)({"w": X}, False)
