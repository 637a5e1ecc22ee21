"""Writes into arrays, traced and plain. ``test_law`` holds their meaning on random programs."""

import copy
import gc
import threading
import tracemalloc
import types

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import workbench as wb
from workbench.tracing.transforms.linearized import Linearized
from workbench.tracing.transforms.reverse import Tape

LARGE = 70_000


def recurrence(n):
    def f(w):
        y = np.zeros(n)
        y[0] = w[0]
        for t in range(1, n):
            y[t] = 0.5 * y[t - 1] + w[t]
        return y[-1] + np.sum(y)

    return f


def test_filling_slots_holds_memory_in_proportion_to_their_number():
    def peak(n):
        tracemalloc.start()
        gradient = wb.grad(recurrence(n))(np.ones(n))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (gradient[0], gradient[-1]) == (2, 2)
        return found

    peak(100)
    assert peak(4000) < 5 * peak(1000)


@pytest.mark.parametrize(
    "join", [np.stack, np.array, lambda xs: np.concatenate([x[None] for x in xs])]
)
def test_the_gradient_of_a_join_moves_each_entry_a_few_times(join):
    n = 300
    gradient = wb.function(wb.grad(lambda w: join([x * x for x in w]) @ np.arange(n)))
    nodes = gradient.get_concrete_function(np.ones(n)).graph.nodes
    assert sum(node.output.size + len(node.inputs) for node in nodes) < 60 * n
    np.testing.assert_array_equal(gradient(np.ones(n)), 2 * np.arange(n))


def test_writes_work_on_any_device(device):
    def f(w):
        out, buffer = np.zeros_like(w), np.ones(3, like=w.known_now())
        other = buffer
        for i in range(3):
            out[i] = w[i] * w[i - 1]
            buffer[i:] += w[i]
        out[1] = 5.0
        np.add.at(out, [0, 0], w[:2])
        return np.sum(out * other)

    w = np.array([1.0, 2.0, 3.0])
    np.testing.assert_allclose(
        device.run(wb.grad(f), w), [3 + 2 * 4 + 5 + 6 + 3, 2 + 21 + 11, 2 + 14 + 6]
    )


@pytest.mark.parametrize(
    "trace", [lambda f: f, wb.function, lambda f: lambda w: wb.vmap(f)(w[None])[0]]
)
def test_traced_indices_and_masks(trace):
    def f(w):
        y = w * w
        y[y > 5] = 0
        y[np.argmin(w)] = 10 * w[1]
        table = np.arange(3.0)
        return np.sum(y) + table[np.argmax(w)] * w[0]

    assert trace(wb.grad(f))(np.array([1.0, 2.0, 3.0])).tolist() == [2, 14, 0]


def test_writes_with_sizes_that_are_not_known():
    def f(x):
        y = x * x
        y[1:][::2] = x[0]
        y[x > 2] *= 3
        return y

    concrete = wb.function(f).get_concrete_function(wb.TensorSpec((None,), float))
    for n in (1, 5):
        np.testing.assert_array_equal(concrete(np.arange(n) + 0.5), f(np.arange(n) + 0.5))
    assert wb.check_gradient(concrete, np.arange(5) + 0.5).verdict == "right"


def test_a_buffer_that_outlives_the_call_has_numpys_values_afterwards():
    running, holder = np.ones(2), types.SimpleNamespace(mean=0.0, log=[], cache={})
    view = running[::-1]

    def f(w):
        running[:] = 0.5 * running + w
        holder.mean = 0.5 * holder.mean + np.mean(w)
        holder.log.append(float(w[0]))
        holder.cache["pair"] = (w * 2, None)
        return view[0] * w[0] + holder.mean

    assert wb.grad(f)(np.array([1.0, 2.0])).tolist() == [3, 1.5]
    assert wb.grad(f)(np.array([1.0, 2.0])).tolist() == [3.75, 1.5]
    assert (running.tolist(), holder.mean, holder.log) == ([1.75, 3.25], 2.25, [1, 1])
    assert type(holder.cache["pair"][0]) is np.ndarray


def test_an_error_leaves_a_buffer_readable():
    buffer = np.zeros(2)

    def f(w):
        buffer[0] = w
        raise KeyError

    with pytest.raises(KeyError):
        wb.grad(f)(3.0)
    assert buffer.tolist() == [3, 0]


def test_parameters_may_be_copied_into_the_very_array_that_is_differentiated():
    W = np.ones(LARGE)

    def f(new):
        W[:] = 2 * new
        return np.sum(W * new)

    assert set(wb.grad(f)(W)) == {4}
    assert set(W) == {2}


def test_a_graph_says_that_it_will_not_repeat_a_write_to_an_outer_buffer():
    state = np.ones(2)

    def f(x):
        state[:] = state + x
        return np.sum(state)

    with pytest.warns(UserWarning, match="outlives the call"):
        assert wb.function(f)(np.ones(2)) == 4
    assert state.tolist() == [1, 1]


def test_a_traced_function_writes_into_its_argument_and_a_derivative_does_not():
    def step(w):
        w -= 0.25 * w
        return np.sum(w * w)

    w = np.full(2, 4.0)
    assert (wb.grad(step)(w).tolist(), w.tolist()) == ([4.5, 4.5], [4, 4])
    assert (wb.function(step)(w), w.tolist()) == (18, [3, 3])
    assert wb.grad(lambda w: 0 * wb.function(step)(w) + w[0])(w).tolist() == [0.75, 0]
    with pytest.raises(ValueError, match="shares memory"):
        wb.function(lambda a, b: step(a) + b)(w, w[:1])


def test_code_that_is_not_followed_cannot_read_a_stale_number():
    def f(w):
        buffer, found = np.zeros(2), []
        thread = threading.Thread(target=lambda: found.append(np.sum(buffer)))
        buffer[0] = w
        thread.start(), thread.join()
        return w * found[0]

    with pytest.raises(RuntimeError, match="does not follow"):
        wb.grad(f)(1.0)


def test_stop_gradient_gives_a_copy():
    def f(w):
        y = np.exp(w)
        s = wb.stop_gradient(y)
        s /= s.sum()
        return np.sum(y * s)

    value, gradient = wb.value_and_grad(f)(np.zeros(2))
    assert (value, f(np.zeros(2)), gradient.tolist()) == (1, 1, [0.5, 0.5])


class Loader:
    def __init__(self, buffer):
        self.buffer = buffer

    def __getitem__(self, i):
        self.buffer[:] = np.arange(LARGE) == i + 1


def by_items(buffer, i):
    buffer[i], buffer[i + 1] = 0, 1


def by_a_view(buffer, i):
    pair = buffer[i : i + 2]
    pair += [-pair[0], 1]


def by_an_attribute(buffer, i):
    buffer.real = np.arange(LARGE) == i + 1


def by_an_iterator(buffer, i):
    for chunk in np.nditer([buffer], ["external_loop"], [["readwrite"]]):
        chunk[...] = np.arange(LARGE) == i + 1


WRITERS = {
    "items": by_items,
    "a view": by_a_view,
    "a method": lambda buffer, i: (buffer.fill(0), buffer.put(i + 1, 1)),
    "a function": lambda buffer, i: np.equal(np.arange(LARGE), i + 1, buffer),
    "out": lambda buffer, i: np.equal(np.arange(LARGE), i + 1, out=(buffer,)),
    "an attribute": by_an_attribute,
    "an iterator": by_an_iterator,
    "an operator": lambda buffer, i: Loader(buffer)[i],
    "no source": eval("lambda buffer, i: (buffer.fill(0), buffer.put(i + 1, 1))"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_large_buffer_may_be_reused(writer):
    one_hot, write = np.zeros(LARGE), WRITERS[writer]
    one_hot[0] = 1

    def f(w):
        total = 0
        for i in range(3):
            total = total + (i + 1) * (w @ one_hot)
            write(one_hot, i)
        return total

    assert wb.grad(f)(np.ones(LARGE))[:5].tolist() == [1, 2, 3, 0, 0]


def test_a_large_buffer_may_be_reused_on_any_device(device):
    def f(w, buffer):
        first = np.sum(w * buffer.astype(float, copy=False))
        buffer[5] = 0
        return first + np.sum(w * buffer)

    assert device.run(wb.grad(f), np.ones(LARGE), np.ones(LARGE))[4:6].tolist() == [2, 1]


def test_a_small_buffer_may_be_reused_under_a_large_view():
    def f(w):
        row = np.ones(2)
        total = np.sum(np.broadcast_to(row, (LARGE, 2)) @ w)
        row[0] = 5
        return total

    assert wb.grad(f)(np.ones(2)).tolist() == [LARGE, LARGE]


def test_a_large_table_is_copied_only_if_something_might_write_to_it():
    X = np.ones((LARGE, 2))
    linear = Linearized(lambda w: np.mean(np.tanh(X @ w)), [np.ones(2)])
    assert linear.tape.steps[0].values[1] is X
    w = np.ones(LARGE)
    out, pullback = wb.vjp(lambda w: w[1:] ** 2 * X[1:, 0], w)
    X[:] = w[:] = out[:] = 7
    assert set(pullback(np.ones(LARGE - 1))[0]) == {0, 2}


def test_a_write_after_a_reshape_of_unknown_kind_is_refused_only_if_it_matters():
    def f(x, reads_both):
        y = x.T * 2
        flat = y.reshape(-1)
        flat += 1
        return np.sum(flat) + (np.sum(y) if reads_both else 0)

    assert wb.function(f)(np.ones((2, 2)), False) == 12
    with pytest.raises(RuntimeError, match=r"Take \.copy\(\) first"):
        wb.function(f)(np.ones((2, 2)), True)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda y: y.__setitem__(0, y), "could not broadcast"),
        (lambda y: y.__setitem__(5, 1.0), "out of bounds"),
        (lambda y: np.broadcast_to(y, (2, 2)).__setitem__(0, 1.0), "read-only"),
        (lambda y: y.__iadd__(np.ones((2, 2))), "cannot take on shape"),
        (lambda y: np.add(y, 1, out=np.zeros(2, int)), "Make it a float"),
    ],
)
def test_what_numpy_refuses_is_refused(write, message):
    with pytest.raises((ValueError, IndexError, TypeError), match=message):
        wb.grad(lambda w: write(w * 1))(np.ones(2))


def test_series_keep_their_labels():
    a, b = pd.Series([1.0, 2, 4], [2, 1, 0]), pd.Series([10.0, 20, 40])
    for misaligned in (lambda w: (a * w + b)[0], lambda w: np.exp(w * a) @ b):
        with pytest.raises(TypeError, match="different labels"):
            wb.grad(misaligned)(1.0)
    with pytest.raises(TypeError, match="different labels"):
        wb.grad(lambda s: np.sum(s * b))(a)
    add = wb.function(lambda s, t: s + t)
    assert add(b, b).tolist() == [20, 40, 80]
    with pytest.raises(TypeError, match="different labels"):
        add(a, b)
    frame = pd.DataFrame({"p": a, "q": a * a})
    for f in (
        lambda w: (a * w + b.reindex(a.index))[0],
        lambda w: (frame * w).cumsum().sum().sum() + np.std(a * w) + np.sum(frame * w),
        lambda w: (a * w).copy().clip(0, 99).std() + np.diff(a * w)[0],
        lambda w: (a.diff() * w).sum() + np.mean(a.shift() * w),
        lambda w: (a * w).std() + (frame * w).mean()["q"],
        lambda w: ((frame @ np.array([w, 1]) - a) ** 2).values[0],
    ):
        value, slope = wb.value_and_grad(f)(2.0)
        assert (value, slope) == pytest.approx((f(2.0), (f(2.5) - f(1.5))))


def test_a_traced_function_reads_a_frame_as_pandas_does():
    def f(d):
        return ((d - d.mean()) / d.std())["q"][0] * d.p.sum()

    frame = pd.DataFrame({"p": [1.0, 2, 4], "q": [3.0, 9, 1]}, [2, 0, 1])
    for d in (frame, frame.reset_index(drop=True)):
        assert wb.function(f)(d) == pytest.approx(f(d))


@pytest.mark.parametrize("trace", [lambda f: f, wb.function])
def test_a_library_sees_a_shadow_inside_a_container(trace):
    def copied(w):
        state = types.SimpleNamespace(parts={"v": np.zeros(2)})
        state.parts["v"][:] = w
        return np.sum(copy.deepcopy(state).parts["v"] * w)

    def framed(w):
        columns = {"a": np.zeros(2)}
        columns["a"][:] = w
        return pd.DataFrame(columns).a.sum() + w @ w

    assert trace(wb.grad(copied))(np.ones(2)).tolist() == [2, 2]
    with pytest.raises(TypeError, match="in pandas"):
        trace(wb.grad(framed))(np.ones(2))


def test_a_matrix_is_refused():
    for A in (scipy.sparse.csr_matrix(np.eye(2)), scipy.sparse.csr_matrix(np.eye(2)).todense()):
        with pytest.raises(TypeError, match="toarray"):
            wb.grad(lambda k, A=A: np.sum(k * A))(1.0)


def test_a_masked_array_is_refused():
    x = np.ma.masked_equal([1.0, 9999], 9999)
    for f in (lambda w: np.sum(w * x), lambda w: np.sum(x * w), lambda w: np.dot(w, x)):
        with pytest.raises(TypeError, match="masked array"):
            wb.grad(f)(np.ones(2))


def test_a_loop_over_a_vector_sees_what_is_written_on_the_way():
    def f(w):
        A = np.array([1.0, -1, 2])
        for i, a in enumerate(A):
            if a > 0:
                A[i] = a * w[i]
        B = np.ones(3)
        for b in B:
            B[1:] = b * w[0]
        return A.sum() + B[2]

    assert wb.grad(f)(np.ones(3)).tolist() == [4, 0, 2]


def test_pythons_own_functions_see_shadows_in_containers():
    def f(w):
        named, listed = {"a": np.zeros(2)}, [np.zeros(2), np.ones(2)]
        named["a"][:] = w
        listed[0][:] = 3 * w
        return w @ (sum(named.values()) > 0) + sorted(listed, key=np.linalg.norm)[1][0]

    assert wb.grad(f)(np.ones(2)).tolist() == [4, 1]


@pytest.mark.parametrize(
    "f", [recurrence(9), lambda w: np.sum(np.exp(w) * np.ones(LARGE)[:, None]), wb.function(np.sum)]
)
def test_a_tape_is_freed_without_the_collector(f):
    gc.collect()
    others = [x for x in gc.get_objects() if type(x) is Tape]
    gc.disable()
    try:
        wb.grad(f)(np.ones(9))
        assert sum(type(x) is Tape for x in gc.get_objects()) == len(others)
    finally:
        gc.enable()


@pytest.mark.parametrize("read", [lambda y, i: np.take(y, i, axis=0), lambda y, i: y.flat[i]])
def test_a_read_of_one_slot_does_not_put_the_array_together(read):
    def f(w):
        y = np.zeros(50)
        for i in range(1, 50):
            y[i] = w + read(y, i - 1)
        return y[-1]

    assert max(np.size(step.values[0]) for step in Linearized(f, [1.0]).tape.steps) == 1
