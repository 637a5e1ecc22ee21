import collections
import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.tracing.core import Trace
from workbench.tracing.tracer import Tracer
from workbench.tracing.writing.handles import current


def test_nested_derivatives_do_not_confuse_their_variables():
    assert wb.grad(lambda x: x * wb.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert wb.grad(lambda x: x * wb.grad(lambda y: x)(1.0))(1.0) == 0
    assert wb.grad(wb.grad(wb.grad(lambda x: x**4)))(2.0) == 48


def test_threads_can_interleave_nested_traces():
    barrier = threading.Barrier(4, timeout=30)

    def inner(x, y):
        barrier.wait()
        return x * y * y

    def run(at):
        return wb.grad(lambda x: x * wb.grad(inner, 1)(x, x))(at)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, [1.0, 2.0, 3.0, 4.0])) == [6, 24, 54, 96]


def test_a_very_long_chain_needs_no_recursion():
    def f(x):
        for _ in range(100_000):
            x += 1.0
        return x

    assert wb.grad(f)(0.0) == 1


def test_trees_argnums_and_keywords():
    Pair = collections.namedtuple("Pair", "a b")

    def f(params, count, scale, *, shift):
        return count * scale * (params["pair"].a * np.sum(params["pair"].b) + shift)

    params = {"pair": Pair(2.0, np.ones(2)), "unused": [np.ones(3, "float32")]}
    value, (by_params, by_scale) = wb.value_and_grad(f, (0, -1))(params, 3, 1.0, shift=1)
    assert (value, by_scale, by_params["pair"].a) == (15, 15, 6)
    np.testing.assert_array_equal(by_params["unused"][0], np.zeros(3, "float32"), strict=True)


def test_gradients_share_memory_with_nothing():
    cotangent = np.ones(3)
    first, second = wb.vjp(np.add, np.ones(3), np.ones(3))[1](cotangent)
    summed = wb.grad(np.sum)(np.ones(3))
    first += 1
    summed[0] = 5
    assert (second.tolist(), cotangent.tolist(), summed.tolist()) == ([1] * 3, [1] * 3, [5, 1, 1])


def test_jacobian_hessian_and_hvp(rng):
    A, x, v = rng.normal(size=(3, 3)), rng.normal(size=3), rng.normal(size=3)
    np.testing.assert_allclose(wb.jacobian(lambda x: A @ x)(x), A)
    np.testing.assert_allclose(wb.hessian(lambda x: x @ A @ x)(x), A + A.T)
    np.testing.assert_allclose(wb.hvp(lambda x: x @ A @ x, x, v), (A + A.T) @ v)
    assert wb.jacobian(lambda x: x[:0])(x).shape == (0, 3)
    blocks = wb.hessian(lambda p: p["a"] ** 2 * p["b"])({"a": 3.0, "b": 2.0})
    assert blocks == {"a": {"a": 4, "b": 6}, "b": {"a": 6, "b": 0}}


def test_branching_and_printing_work_under_grad():
    shown = []
    assert wb.grad(lambda x: shown.append(f"{x:.1f}") or (x * x if x > 0 else -x))(3.0) == 6
    assert shown == ["3.0"]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (np.fft.fft, "cannot trace numpy.fft.fft"),
        (lambda x: x * 1j, "real floats"),
        (lambda x: collections.UserList([x]), "returned UserList"),
    ],
)
def test_a_gradient_is_never_silently_dropped(f, message):
    with pytest.raises(TypeError, match=message):
        wb.vjp(f, np.ones(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wb.grad(np.sin)(np.ones(2)), r"shape \(2,\).*np.sum"),
        (lambda: wb.grad(np.sin)(3), "Write 3.0"),
        (lambda: wb.grad(np.sin, 1)(3.0), "argnums"),
        (lambda: wb.grad(np.sin, (0, -1))(3.0), "only once"),
        (lambda: wb.vjp(np.sin, np.ones(2))[1](np.ones(3)), "cotangent"),
    ],
)
def test_bad_calls_say_what_to_do(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_tracer_that_escapes_is_an_error():
    kept = []
    wb.function(lambda x: kept.append(x) or x)(np.ones(1))
    with pytest.raises(RuntimeError, match="after its function returned"):
        kept[0] + 1


class Recording(Trace):
    """A second kind of trace. It writes down a graph, using examples only for their shapes."""

    def __init__(self):
        super().__init__()
        self.nodes = []

    def input(self, example):
        node = Tracer()
        node.owner, node.example, node.shape, node.dtype = (
            self,
            example,
            example.shape,
            example.dtype,
        )
        return node

    def apply(self, primitive, operands, options):
        out = self.input(primitive(*(getattr(x, "example", x) for x in operands), **options))
        self.nodes.append((out, primitive, operands, options))
        return out


def record(f, example):
    with Recording() as trace:
        result = current(f(source := trace.input(example)))

    def replay(x):
        values = {id(source): x}
        for out, primitive, operands, options in trace.nodes:
            values[id(out)] = primitive(*(values.get(id(x), x) for x in operands), **options)
        return values[id(result)]

    return replay, [primitive.name for _, primitive, *_ in trace.nodes]


def test_a_graph_can_share_the_tracer_in_either_order(rng):
    def f(z):
        return np.mean(wb.softmax_cross_entropy(np.tanh(z), [0.0, 1.0]))

    z = rng.normal(size=(5, 2))
    replay_gradient, first = record(wb.grad(f), np.ones((3, 2)))
    np.testing.assert_allclose(replay_gradient(z), wb.grad(f)(z))
    np.testing.assert_allclose(wb.grad(record(f, np.ones((3, 2)))[0])(z), wb.grad(f)(z))
    second = record(lambda z: wb.hvp(f, z, z), z)[1]
    assert "softmax_cross_entropy_hvp" in set(second) - set(first)


def test_copies_survive_a_change_in_place():
    def f(x):
        y = x * 1
        kept = [y.copy(), y.flatten(), y[[0, 1]], y[0], np.take(y[None], 0, axis=0)]
        y += 10 * x
        return sum(map(np.sum, kept)) + np.sum(y)

    assert wb.grad(f)(np.ones(2)).tolist() == [16, 15]


def test_a_pullback_can_be_called_again_after_the_fused_gradient_is_handed_over(rng):
    z, y, g = rng.normal(size=(5, 3)), rng.random((5, 3)), rng.normal(size=5)
    _, fused = wb.vjp(lambda z: wb.softmax_cross_entropy(z, y, backend="fused"), z)
    _, plain = wb.vjp(lambda z: wb.softmax_cross_entropy(z, y, backend="reference"), z)
    np.testing.assert_allclose([fused(g), fused(2 * g)], [plain(g), plain(2 * g)])


def test_a_plain_array_may_be_reused_as_a_buffer():
    def f(w):
        buffer, total = np.zeros(len(w)), 0
        for i in range(3):
            buffer[:] = i + 1
            total = total + np.sum(w * buffer)
        return total

    assert wb.grad(f)(np.ones(2)).tolist() == [6, 6]
    x = np.zeros(2)
    out, pullback = wb.vjp(lambda x: np.exp(x) * (x + 1), x)
    out[:] = x[:] = 7
    assert pullback(np.ones(2))[0].tolist() == [2, 2]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pd.Series([0, 0]) + x])
def test_copies_and_pandas_keep_the_gradient(duplicate):
    assert wb.grad(lambda x: np.sum(duplicate(x) ** 2))(np.ones(2)).tolist() == [2, 2]


def test_the_spread_of_equal_numbers_has_a_zero_gradient():
    assert not wb.grad(np.std)(np.ones(3)).any()
