"""The rules of wb.function: what becomes an input, its name, and when a trace is made."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench.functions.traced import MOST_TRACES

Spec = wb.TensorSpec
ANY = Spec(None)


def names(f, /, *args, **kwargs):
    traced = f if hasattr(f, "trace_log") else wb.function(f)
    return [spec.name for spec in traced.get_concrete_function(*args, **kwargs).inputs]


def ops(f, *specs):
    return [node.op for node in wb.function(f).get_concrete_function(*specs).graph.nodes]


@pytest.fixture
def fn():
    @wb.function
    def fn(a, b):
        return a + b, a * b

    return fn


def test_a_concrete_function_shows_its_parts(fn):
    concrete = fn.get_concrete_function(Spec((None,)), Spec((), name="<rate>"))
    assert "fn" in concrete.name
    assert [x.shape for x in concrete.graph.structured_outputs] == [(None,), (None,)]
    assert [node.op for node in concrete.graph.nodes] == ["add", "multiply"]
    assert "<svg" in concrete._repr_html_()
    assert "<rate>" not in concrete._repr_html_()


def test_arrays_scalars_specs_and_variables_are_inputs_and_python_values_are_not():
    def f(a, b, c, d, e, x=4.0):
        return a + b + c + d + e + x

    assert names(f, np.ones(2), np.float32(1), ANY, wb.Variable(1.0), 5) == ["a", "b", "c", "d"]


def test_the_order_and_names_of_inputs():
    def f(x, *args, **kwargs):
        return x

    given = ANY, Spec(None, name="y"), ANY, Spec(None, name="second_variadic")
    found = names(f, *given, zz=Spec(None, name="cust"), z=ANY)
    assert found == ["x", "y", "args_1", "second_variadic", "z", "cust"]
    assert names(lambda b, größe, *, a: b, a=ANY, größe=ANY, b=ANY) == ["b", "größe", "a"]
    tree = {"q": Spec(None, name="q"), "p": (1.0, ANY)}
    assert names(lambda x, tree, y: x, ANY, tree, ANY) == ["x", "tree", "q", "y"]


def test_inputs_follow_their_values_through_keywords_and_trees():
    f = wb.function(lambda tree, **named: list(tree.values())[0] - 2 * named["a"] + named["b"])  # noqa: RUF015
    one, ten = np.float64(1), np.float64(10)
    assert f({"y": one, "x": ten}, b=ten, a=one) == 9
    assert f({"x": ten, "y": one}, a=one, b=ten) == 18


def test_two_inputs_with_one_name_are_refused_only_where_names_matter():
    f = wb.function(lambda z: z[0] + z[1])
    with pytest.raises(ValueError, match=r"two arguments named 'z': z\[0\] and z\[1\].*name="):
        f.get_concrete_function((ANY, ANY))
    assert f((np.ones(1), np.ones(1))) == 2


def test_variables_are_read_afresh_and_never_assigned_in_a_trace():
    passed, closed = wb.Variable(2.0), wb.Variable([1.0, 1.0])
    inner = wb.function(lambda: np.sum(closed))
    f = wb.function(lambda v: v.value * closed.value + v * inner())
    assert f(passed).tolist() == [6, 6]
    passed.assign(3), closed.assign([1, 2])
    assert (f(passed).tolist(), names(f, passed), len(f.trace_log)) == ([12, 15], ["v"], 1)
    for slip in (lambda v: v.assign(1.0), lambda v: closed.assign([0, 0]), wb.Variable):
        with pytest.raises(RuntimeError, match="while a function is traced"):
            wb.function(slip)(passed)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        closed.assign(1.0)
    with pytest.raises(TypeError, match="assign"):
        closed += 1


class Model:
    def __init__(self, scale):
        self.scale = scale

    def __eq__(self, other):
        return True

    @wb.function
    def method(self, x):
        assert type(self) is Model
        return self.scale * x

    @wb.function(input_signature=[Spec((None,), name="rows"), ANY])
    def declared(self, x, *rest):
        return self.scale * x + rest[0]


def test_each_instance_has_its_own_traces_and_is_not_kept_alive():
    two, three, x = Model(2), Model(3), np.ones(1)
    assert (two.method(x), three.method(x), Model.method(three, x)) == (2, 3, 3)
    assert three.method.trace_log == ["first call"]
    assert names(two.method, ANY) == names(Model.method, two, ANY) == ["x"]
    kept, gone = two.method.get_concrete_function(ANY), weakref.ref(two)
    del two
    gc.collect()
    assert (gone(), kept(4)) == (None, 8)


def test_an_input_signature_gives_one_trace_and_checks_each_call():
    model = Model(2)
    assert names(model.declared) == names(Model.declared, model) == ["rows", "rest_0"]
    assert model.declared.get_concrete_function() is model.declared.get_concrete_function()
    assert model.declared([1, 2], 1).tolist() == [3, 5]
    assert model.declared(np.ones(3, "float32"), [[0], [1]]).shape == (2, 3)
    assert len(model.declared.trace_log) == 1
    for args, message in [
        ((np.ones(2), 1), "'rows' holds float64"),
        (([[1]], 1), r"'rows' has shape \(1, 1\)"),
        (([1],), "does not fit"),
        (([1], 1, 2), "Add a TensorSpec"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.declared(*args)
    with pytest.raises(TypeError, match="no arguments"):
        model.declared.get_concrete_function(ANY, ANY)


def test_a_concrete_function_takes_positions_names_and_scalars(fn):
    concrete = fn.get_concrete_function(Spec((None,)), Spec((), name="rate"))
    assert concrete(1, 2) == concrete(rate=2, a=1) == (3, 2)
    assert concrete([1, 2], rate=2)[1].tolist() == [2, 4]
    assert wb.function(lambda x: np.sum(x, axis=0)).get_concrete_function(Spec((3,)))(2) == 6
    for args, kwargs, message in [
        ((1,), {}, "'rate' is missing"),
        ((1,), {"b": 2}, "'b' is not one"),
        ((1, 2), {"a": 2}, "'a' came twice"),
        ((1, 2, 3), {}, "got 3"),
        ((1, [1, 2]), {}, "'rate' has shape"),
        ((None, 1), {}, "'a' must be"),
        (("x", 1), {}, "'a' must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            concrete(*args, **kwargs)
    with pytest.raises(ValueError, match=r"'a' must hold int32.*1\.5"):
        fn.get_concrete_function(Spec((), "int32"), 1)(1.5)


def test_names_types_and_bits_are_in_the_key_and_the_log_says_so(fn):
    x = np.ones(3)
    for args in [(x, 1), (x, 1.0), (x, True), (x, 0.0), (x, -0.0), (np.ones(4), -0.0)]:
        fn(*args)
        fn(b=args[1], a=args[0])
    assert names(fn, Spec((4,), float, "y"), -0.0) == ["y"]
    assert fn.trace_log == [
        "first call",
        "b: 1 became 1.0",
        "b: 1.0 became True",
        "b: True became 0.0",
        "b: 0.0 became -0.0",
        "a: shape (3,) became (4,)",
        "a: name a became y",
    ]


def test_the_cache_is_bounded(fn):
    first = weakref.ref(fn.get_concrete_function(ANY, -1))
    for b in range(MOST_TRACES):
        fn.get_concrete_function(ANY, b)
    assert first() is None


def test_branching_needs_values():
    def f(x):
        return x if x > 0 else -2 * x

    assert wb.grad(f)(-1.0) == -2
    with pytest.raises(TypeError, match=r"np\.where"):
        wb.function(f)(np.float64(1))


def test_ops_are_single_nodes_and_unused_work_is_dropped():
    def loss(z):
        np.exp(z)
        return wb.softmax_cross_entropy(z, [1.0, 0.0])

    z = Spec((2,))
    assert ops(loss, z) == ["softmax_cross_entropy"]
    assert ops(wb.grad(loss), z) == ["softmax_cross_entropy_gradient"]
    assert "softmax_cross_entropy_hvp" in ops(wb.hessian(loss), z)


def test_values_are_checked_at_replay():
    f = wb.function(wb.sparse_softmax_cross_entropy)
    f(np.ones((1, 2)), np.array([1]))
    with pytest.raises(ValueError, match="labels holds 2"):
        f(np.ones((1, 2)), np.array([2]))


def test_gradients_and_traces_compose_in_either_order(device, rng):
    a, x = rng.normal(size=(3, 3)), rng.normal(size=3)

    def f(x):
        return np.sum(np.tanh(a @ x) ** 2)

    traced = wb.function(f)
    for second in (wb.hessian(traced), wb.function(wb.hessian(traced))):
        np.testing.assert_allclose(second(x), wb.hessian(f)(x))
    np.testing.assert_allclose(device.run(wb.function(wb.grad(f)), x), wb.grad(f)(x))


def test_a_body_may_close_over_a_value_that_is_being_differentiated():
    box = []
    inner = wb.function(lambda x: x * box[-1])

    def f(w):
        box.append(w)
        return inner(np.float64(3)) * w

    assert [wb.grad(f)(w) for w in (1.0, 2.0)] == [6, 12]


def test_constants_are_frozen_and_results_are_the_callers_own():
    table = np.ones(2)
    f = wb.function(lambda x: (x + table, table))
    f(np.float64(0))[1][:] = table[:] = 9
    np.testing.assert_array_equal(f(np.float64(0)), np.ones((2, 2)))


def test_an_optimizer_step_is_the_same_inside_a_trace(device):
    optim = wb.optim
    sgd = optim.chain(
        optim.zero_nans(), optim.trace(0.9), optim.scale(-0.3), optim.keep_params_nonnegative()
    )

    def step(params, state):
        updates, state = sgd.update(
            wb.grad(lambda p: np.sum((p["w"] + 1) ** 2))(params), state, params
        )
        return optim.apply_updates(params, updates), state

    def train(params, step):
        state = sgd.init(params)
        for _ in range(3):
            params, state = step(params, state)
        return params, state

    traced, start = wb.function(step), {"w": np.array([0.5, 90.0])}
    np.testing.assert_equal(device.run(train, start, step=traced), train(start, step))
    assert len(traced.trace_log) == 1


def test_threads_trace_at_once():
    scale = wb.Variable(2.0)
    f = wb.function(wb.grad(lambda x: np.sum(x * x * scale)))
    with ThreadPoolExecutor(8) as pool:
        totals = list(pool.map(lambda n: f(np.ones(n % 40)).sum(), range(400)))
    assert totals == [4 * (n % 40) for n in range(400)]


def test_a_long_chain_replays():
    def f(x):
        for _ in range(100_000):
            x = x + 1
        return x

    assert wb.function(f)(np.float64(0)) == 100_000


@pytest.mark.parametrize(
    ("f", "spec", "message"),
    [
        (lambda x: np.sum(x) / len(x), Spec((None,)), "np.mean"),
        (lambda x: np.sum(x) / x.shape[0], Spec((None,)), "np.mean"),
        (lambda x: x.reshape(x.shape[0], -1), Spec((None, 2)), "reshape"),
        (lambda x: x.T, ANY, "rank"),
        (lambda x: x @ x, Spec((2, 3)), "inner sizes"),
        (lambda x: x + np.ones(2), Spec((3,)), "do not broadcast"),
        (lambda x: wb.softmax_cross_entropy(x, [1, 0]), Spec((None, 3)), "labels has shape"),
        (lambda x: object(), ANY, "returned object"),
        (lambda x: x, {1, 2}, "x is a set"),
        (lambda x: x, np.array(["a"]), "x cannot be an input"),
    ],
)
def test_mistakes_are_named_while_tracing(f, spec, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wb.function(f).get_concrete_function(spec)


@pytest.mark.parametrize("args", [(3,), ((-1,),), ((), "text"), ((), "complex64"), ((), "f4", 5)])
def test_a_bad_spec_is_refused(args):
    with pytest.raises(ValueError, match="must be"):
        Spec(*args)


def test_no_two_results_share_memory():
    x = np.ones(2)
    assert not np.shares_memory(
        *wb.function(wb.grad(lambda a, b: np.sum((a + b) ** 2), (0, 1)))(x, x)
    )


def test_a_concrete_function_holds_a_dict_to_its_keys():
    specs = {key: Spec((), name=key) for key in "ab"}
    concrete = wb.function(lambda d: d["a"] - d["b"]).get_concrete_function(specs)
    assert concrete({"b": 1, "a": 3}) == concrete(3, 1) == 2
    with pytest.raises(ValueError, match="the key 'c'"):
        concrete({"a": 1, "c": 3})


def test_a_numpy_function_can_be_traced_as_it_is():
    assert (wb.function(np.sum)(np.ones(3)), wb.function(np.argmax)(np.arange(3))) == (3, 2)
