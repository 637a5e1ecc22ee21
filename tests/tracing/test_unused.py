"""An entry that the result does not use adds nothing. One that it uses keeps its infinity or NaN."""

import numpy as np
import pytest

import workbench as wb

X = np.array([[np.nan, 1.0], [2.0, 3.0]])
MASK = np.array([False, True])


def adam_step(w):
    gradient = wb.grad(lambda w: w[1] ** 2)(w)
    adam = wb.optim.adam(0.1)
    return np.sum(w + adam.update(gradient, adam.init(w), w)[0])


# Each is differentiated at [0, 4].
CASES = {
    "where": (lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)), [0, 0.25]),
    "a mask as an index": (lambda x: np.sum(np.sqrt(x)[MASK]), [0, 0.25]),
    "a mask as a factor": (lambda x: np.sum(MASK * np.sqrt(x)), [0, 0.25]),
    "a mask in a product": (lambda x: np.sqrt(x) @ MASK, [0, 0.25]),
    "a slice": (lambda x: np.log(x)[1], [0, 0.25]),
    "entropy": (lambda x: np.sum(np.where(x > 0, x * np.log(x), 0)), [0, 1 + np.log(4)]),
    "a maximum": (lambda x: np.max(np.log(x)) + np.sum(np.maximum(np.log(x), 0)), [0, 0.5]),
    "overwritten": (lambda x: (y := 1 / x, y.__setitem__(0, 0.0), np.sum(y))[2], [0, -1 / 16]),
    "a row of NaN": (lambda x: np.sum(np.where(MASK, (X @ x) ** 2, 0)), [48, 72]),
    "a row of logits": (lambda x: wb.softmax_cross_entropy(X + x - [2, 7], [1, 0])[1], [-0.5, 0.5]),
    "distances": (lambda x: np.sum(np.sqrt((x - x[:, None]) ** 2) * (1 - np.eye(2))), [-2, 2]),
    "adam": (adam_step, [1, 1]),
    "a root": (lambda x: np.sum(np.sqrt(x)), [np.inf, 0.25]),
    "a squared root": (lambda x: np.sum(np.sqrt(x) ** 2), [np.nan, 1]),
    "a root times a root": (lambda x: np.sum(np.sqrt(x) * np.sqrt(x)), [np.nan, 1]),
    "roots in a product": (lambda x: np.sqrt(x) @ np.sqrt(x), [np.nan, 1]),
    "exp of log": (lambda x: np.sum(np.exp(np.log(x))), [np.nan, 1]),
}
WAYS = {
    "grad": wb.grad,
    "function of grad": lambda f: wb.function(wb.grad(f)),
    "grad of function": lambda f: wb.grad(wb.function(f)),
    "vmap": lambda f: lambda x: wb.vmap(wb.grad(f))(np.stack([x + 1, x]))[1],
    "vmap of function": lambda f: (
        lambda x: wb.vmap(wb.function(wb.grad(f)))(np.stack([x + 1, x]))[1]
    ),
    "function of vmap": lambda f: (
        lambda x: wb.function(wb.vmap(wb.grad(f)))(np.stack([x + 1, x]))[1]
    ),
    "jvp": lambda f: lambda x: [wb.jvp(f, (x,), (v,))[1] for v in np.eye(2)],
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CASES)
def test_gradients(name, way):
    f, expected = CASES[name]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(WAYS[way](f)(np.array([0.0, 4.0])), expected, atol=1e-8)


def test_second_derivatives_and_jacobians(device):
    x = np.array([0.0, 4.0])
    hessian = wb.hessian(CASES["where"][0])
    np.testing.assert_array_equal(device.run(hessian, x), [[0, 0], [0, -1 / 32]])
    np.testing.assert_array_equal(device.run(wb.jacobian(np.sqrt), x), [[np.inf, 0], [0, 0.25]])


def test_a_graph_shows_only_the_work_of_its_usual_run():
    gradient = wb.function(wb.grad(CASES["a mask as a factor"][0]))
    nodes = gradient.get_concrete_function(np.ones(2)).graph.nodes
    assert {node.op for node in nodes} == {"sqrt", "multiply", "broadcast_like", "divide"}
