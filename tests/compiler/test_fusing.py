"""What fuses, what does not, and that a compiled function still behaves as its graph does."""

import numpy as np
import pytest
import scipy.special

import workbench as wb
from tests.support.cases import further
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like


def layer_norm(x, gain):
    centred = x - x.mean(axis=-1, keepdims=True)
    return gain * centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5)


def fused(f):
    return wb.function(f, backend="fused")


def ops_of(f, *args, backend="fused"):
    kernels = wb.function(f, backend=backend).get_concrete_function(*args).kernels
    return [kernel.ops for kernel in kernels]


def test_a_norm_is_one_kernel_and_its_graph_is_as_traced(rng):
    x, gain = rng.normal(size=(300, 200)), rng.normal(size=200)
    concrete = wb.function(layer_norm).get_concrete_function(x, gain)
    (kernel,) = concrete.kernels
    names = ["mean", "subtract", "multiply", "power", "mean", "add", "sqrt", "divide"]
    assert kernel.ops == [node.op for node in concrete.graph.nodes] == names
    assert "__global__" in kernel.source("cuda")
    assert "fdiv <" in kernel.source("cpu")
    with pytest.raises(ValueError, match="device must be one of 'cpu', 'cuda'"):
        kernel.source("gpu")


def test_its_value_and_both_gradients_are_one_kernel(rng):
    both = wb.value_and_grad(lambda x, gain: np.sum(layer_norm(x, gain) ** 3), (0, 1))
    assert len(ops_of(both, rng.normal(size=(2, 30, 20)), rng.normal(size=20))) == 1


def test_an_adam_update_passes_over_each_parameter_once():
    adam, w = wb.optim.adam(0.1), np.ones(100)
    empty = adam.init(w)

    def step(w, g, count, mu, nu):
        updates, state = adam.update(g, (type(empty[0])(count, mu, nu), empty[1]), w)
        return wb.optim.apply_updates(w, updates), state

    scalars, entries = fused(step).get_concrete_function(w, w, *empty[0]).kernels
    assert "power" in scalars.ops
    assert entries.source("cuda").partition("extern")[2].count("array") == 2 * (4 + 2 + 3)


def test_a_textbook_cross_entropy_and_its_gradient_are_one_kernel():
    def loss(z, labels):
        log_p = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
        return -log_p[np.arange(len(z)), labels].sum()

    both, z = wb.value_and_grad(loss), np.zeros((3, 4))
    assert {"exp", "gather", "scatter", "add"} <= set(ops_of(both, z, np.arange(3))[0])
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        fused(both)(z, np.array([0, 4, 1]))


def test_products_and_sorts_run_between_kernels():
    x = np.ones((4, 4))
    assert ops_of(lambda x: np.exp(np.sort(np.tanh(x @ x + 1))), x)[0] == ["add", "tanh"]
    assert ops_of(lambda x: x @ x.T, x) == []


def test_the_backend_and_the_shapes_decide():
    small, large = np.ones((4, 8)), np.ones((400, 100))
    assert [len(ops_of(np.exp, x, backend="auto")) for x in (small, large)] == [0, 1]
    assert [len(ops_of(np.exp, x, backend="reference")) for x in (small, large)] == [0, 0]
    assert ops_of(lambda x: wb.softmax(x, backend="reference") + 1, large) == [["add"]]
    with pytest.raises(ValueError, match="backend must be one of"):
        wb.function(np.exp, backend="gpu")


def test_unknown_sizes_are_compiled_at_each_call(rng):
    specs = [wb.TensorSpec((None, None), float), wb.TensorSpec((None,), float)]
    f = wb.function(layer_norm, input_signature=specs, backend="fused")
    for shape in [(3, 5), (40, 1), (0, 4), (2, 70)]:
        x, gain = rng.normal(size=shape), rng.normal(size=shape[1])
        np.testing.assert_allclose(f(x, gain), layer_norm(x, gain), atol=1e-14, strict=True)
    with pytest.raises(ValueError, match="'x' has none yet"):
        _ = f.get_concrete_function().kernels


def test_a_size_that_depends_on_values_is_left_to_numpy():
    f = fused(lambda x: np.exp(x[x * 2 > 1] - 1).sum() * x)
    np.testing.assert_array_equal(f(np.array([1.0, 0, 1])), [2, 0, 2])
    np.testing.assert_array_equal(f(np.array([1.0, 0, 0])), [1, 0, 0])


def test_checks_on_values_still_raise():
    loss = fused(wb.grad(lambda z, y: wb.sparse_softmax_cross_entropy(z, y).sum()))
    with pytest.raises(ValueError, match="labels holds 3"):
        loss(np.ones((2, 3)), np.array([0, 3]))

    def checked_root(x):
        if (x < 0).any():
            raise ValueError("x is negative.")
        return np.sqrt(x)

    for formula in (np.sqrt, checked_root):
        root = fused(
            lambda x, formula=formula: (
                Primitive("root", checked_root, like(0), formula=formula)(x) + 1
            )
        )
        assert root(np.array([4.0])) == 3
        with pytest.raises(ValueError, match="negative"):
            root(np.array([-4.0]))


def test_a_primitive_that_misstates_its_shape_never_reaches_a_kernel():
    first = Primitive("first", lambda x: x[:1], like(0))
    np.testing.assert_array_equal(
        fused(lambda x: first(x) + x)(np.arange(1.0, 99)), np.arange(2.0, 100)
    )


@wb.custom_gradient
def softplus(x):
    return np.logaddexp(x, 0), lambda g: (g * scipy.special.expit(x),)


def test_a_custom_gradient_is_fused_with_its_pullback():
    x, both = np.array([-800.0, 0, 800]), wb.value_and_grad(lambda x: softplus(x).sum())
    (ops,) = ops_of(both, x)
    assert {"softplus", "expit"} <= set(ops)
    for f in (fused(both), wb.value_and_grad(lambda x: fused(softplus)(x).sum())):
        np.testing.assert_array_equal(f(x)[1], [0, 0.5, 1])


def test_a_custom_body_that_draws_or_reads_a_variable_runs_at_every_call(rng):
    scale = wb.Variable(1.0)
    noisy = fused(wb.custom_gradient(lambda x: (x + rng.normal(size=3), lambda g: (g,))))
    scaled = fused(lambda x: Primitive("scaled", times_scale, like(0), formula=times_scale)(x))
    x, times_scale = np.ones(3), scale.__mul__
    assert (noisy(x) != noisy(x)).all()
    assert scaled(x)[0] == 1
    scale.assign(5.0)
    assert scaled(x)[0] == 5


def test_a_gradient_of_a_compiled_function_runs_no_step_in_numpy(rng, monkeypatch):
    x, w, gain = rng.normal(size=(6, 5)), rng.normal(size=(5, 5)), rng.normal(size=5)

    def block(x, w):
        y = layer_norm(np.tanh(x @ w), gain)
        return y, y.sum(0), wb.stop_gradient(y), y > 0, "text"

    def loss(block):
        return lambda x, w: (
            np.sum(block(x, w)[0] ** 3) + np.sum(np.sin(block(x, w)[1]) * block(x, w)[2])
        )

    ours, theirs = (wb.grad(loss(f), (0, 1)) for f in (fused(block), block))
    expected, _ = theirs(x, w), ours(x, w)
    with monkeypatch.context() as patch:
        patch.delattr("workbench.tracing.programs.Program.run")
        found = ours(x, w)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: wb.hessian(lambda x: f(x).sum()),
        wb.jacobian,
        lambda f: lambda x: wb.jvp(f, (x,), (x,))[1],
        lambda f: lambda x: wb.vmap(f)(np.stack([x, -x])),
        lambda f: fused(wb.grad(lambda x: f(x).sum())),
    ],
)
def test_other_transforms_see_through_it(transform, rng):
    def f(x):
        return np.sin(x) * np.sum(x * x)

    x = rng.normal(size=4)
    np.testing.assert_allclose(transform(fused(f))(x), transform(f)(x), rtol=1e-12)


@pytest.mark.parametrize(
    ("outer", "expected"),
    [
        (lambda x, root: np.where(x > 0, root, 0), [0, 0, 0.25]),
        (lambda x, root: root**2, [np.nan, np.nan, 1]),
    ],
)
def test_only_the_nan_of_an_unused_entry_is_cleared(outer, expected, device):
    x = np.array([-1.0, 0, 4])
    inside = fused(wb.grad(lambda x: outer(x, np.sqrt(x)).sum()))
    outside = wb.grad(lambda x: outer(x, fused(np.sqrt)(x)).sum())
    for gradient in (inside, outside):
        np.testing.assert_array_equal(device.run(gradient, x), expected)


def test_a_watched_gradient_need_not_be_an_output():
    step = fused(lambda x: x - wb.grad(lambda x: np.where(x > 0, np.sqrt(x), 0).sum())(x))
    np.testing.assert_array_equal(step(np.array([-1.0, 4])), [-1, 3.75])


def test_results_are_the_callers_own():
    x, f = np.ones((2, 3)), fused(lambda x: (x * 1, x + 1, x + 1, x.T, np.zeros_like(x)))
    for y in f(x):
        y += 5
    assert [y.max() for y in f(x)] == [1, 2, 2, 1, 0]


def test_a_tape_keeps_its_own_copy_of_what_is_written_later():
    def loss(w):
        scratch = np.full(40_000, 2.0)
        y, twice = fused(lambda w, x: (w * np.cumsum(x), np.cumsum(x)))(w, scratch)
        scratch[:] = twice[:] = 0
        return y[0]

    assert wb.grad(loss)(1.0) == 2


def test_halves_are_computed_in_float32_but_compared_as_they_are_stored():
    x = np.float16([300, 400])
    assert fused(lambda x: np.sqrt(np.sum(x * x)))(x) == 500
    x = np.linspace(1, 2, 50, dtype="float16")
    is_among = fused(lambda x: (x / 3)[:, None] == np.sort(x / 3))(x)
    assert is_among.any(axis=1).all()


def test_a_record_array_and_an_unaligned_one():
    records = np.zeros(40, [("flag", "u1"), ("x", "f8")])
    records["x"] = np.arange(40)
    shifted = np.frombuffer(b" " + records["x"].tobytes(), "f8", offset=1)
    for x in (records["x"], shifted):
        np.testing.assert_array_equal(fused(lambda x: x + 1)(x), np.arange(1, 41))


def test_a_long_chain_and_many_arrays_are_cut_into_kernels():
    def chain(xs):
        total = xs[0]
        for x in xs * 9:
            total = total * 0.75 + x
        return total

    xs = list(np.arange(240.0).reshape(80, 3))
    np.testing.assert_array_equal(fused(chain)(xs), chain(xs))


TURNED = [
    lambda x: (x * 2 + x[0], x.sum(), x > 0),
    lambda x: (x.sum(0), x * x, x.max(0), x.sum()),
    lambda x: (x - x.mean(-1, keepdims=True), x.max(-1), (x * x).sum(0)),
    lambda x: (x.sum(0), x[:, 0] * 2, x + x.copy()),
    lambda x: (wb.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0).sum(0) ** 2))(x),),
]


@pytest.mark.parametrize(
    "shape", [(1100, 301), *further([33, 2], [70, 70], [40, 3, 50], [99999, 5])]
)
@pytest.mark.parametrize("f", TURNED)
@np.errstate(invalid="ignore")
def test_a_transposed_array_is_read_down_its_columns(f, shape, rng):
    x = rng.integers(-9, 9, shape[::-1]).astype(float).T
    for ours, numpys in zip(fused(f)(x), f(x), strict=True):
        np.testing.assert_allclose(ours, numpys, rtol=1e-12, atol=1e-12, strict=True)
    assert fused(lambda x: x + 1)(x).flags.f_contiguous


def test_sorts_and_stencils_make_no_lists_of_places(rng):
    def heat(u):
        u = u.copy()
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[1:, :-1] = u[:-1, 1:] ** 2
        return np.sort(u)

    u = rng.normal(size=(9, 8))
    concrete = wb.function(heat).get_concrete_function(u)
    assert all(len(x.inputs) == 1 for x in concrete.graph.nodes if x.op.startswith("gather"))
    np.testing.assert_array_equal(concrete(u), heat(u))
    assert wb.check_gradient(heat, u).verdict == "right"
