import json

import numpy as np
import pytest

import workbench as wb
from workbench import optim
from workbench.arrays.devices import to_host


def loss(w, b):
    return np.sum((w - 1) ** 2) + b**4


@pytest.mark.parametrize(
    ("name", "options"), [("sgd", {"momentum": 0.5}), ("adam", {}), ("rmsprop", {"decay": 0.5})]
)
@pytest.mark.parametrize("rate", [0.1, optim.linear_schedule(0.1, 0, 9)])
def test_it_follows_the_transformations_path(name, options, rate, device):
    start = [np.array([3.0, -1.0]), np.array(0.5)]
    variables = [wb.Variable(device.put(x)) for x in start]
    optimizer = optim.Optimizer(name, rate, **options)
    path = wb.descend(lambda p: loss(*p), start, getattr(optim, name)(rate, **options), 5)
    for step in range(5):
        planned = optimizer.get_updates(loss, variables)
        np.testing.assert_allclose(to_host(planned[0]), np.diff(path.params, axis=0)[step, :2])
        assert float(optimizer.minimize(loss, variables)) == pytest.approx(path.loss.values[step])
    assert optimizer.iterations == 5


def test_the_rate_can_be_set_and_the_config_makes_a_twin():
    w, optimizer = wb.Variable(0.0), optim.Optimizer("sgd", learning_rate=1, momentum=0.5)
    optimizer.apply_gradients([(1.0, w)])
    optimizer.learning_rate = 10
    assert (optimizer.apply_gradients([(1.0, w)]), w.value) == (2, -16)
    twin = optim.Optimizer.from_config(json.loads(json.dumps(optimizer.get_config())))
    assert (twin.get_config(), twin.iterations) == (
        {"name": "sgd", "learning_rate": 10, "momentum": 0.5},
        0,
    )


def test_a_bad_step_changes_nothing():
    a, b, optimizer = wb.Variable(1.0), wb.Variable([1.0]), optim.Optimizer()
    for pairs, message in [
        ([(1.0, a), ([1.0, 2.0], b)], r"variables\[1\] has shape"),
        ([(1.0, a), (1.0, a)], "twice"),
        ([(1.0, a), (1.0, 2.0)], "wb.Variable"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.apply_gradients(pairs)
    assert (a.value, optimizer.iterations) == (1, 0)
    with pytest.raises(ValueError, match="'momentum', 'nesterov'"):
        optim.Optimizer("sgd", b1=0.9)
