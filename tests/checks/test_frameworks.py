"""PyTorch's and JAX's own autodiff, against the real libraries."""

import importlib

import numpy as np
import pytest

import workbench as wb
from tests.support.cases import further
from tests.support.tools import missing


def library(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        missing(f"Needs {name}.")


@pytest.fixture
def torch():
    library("torch").manual_seed(0)
    return library("torch")


@pytest.fixture
def jax():
    return library("jax")


@pytest.mark.parametrize("dtype", ["float32", *further("float64", "bfloat16")])
def test_torch_functions_to_second_order(torch, dtype):
    x, w, unused = (torch.randn(shape).to(getattr(torch, dtype)) for shape in [(5, 3), (3, 4), 2])

    def f(x, w, unused, labels):
        return torch.nn.functional.cross_entropy(x @ w, labels, reduction="none")

    args = x, w, unused, torch.arange(5) % 4
    report = wb.check_gradient(f, *args, argnums=(1, 2), order=2)
    assert (report.verdict, len(report.leaves)) == ("right", 4)
    assert not w.requires_grad


@pytest.mark.parametrize(
    ("backward", "words"),
    [
        (lambda g, x: g * 2 * x, "agrees"),
        (lambda g, x: g * 2.001 * x, "factor of 1.0005"),
        (lambda g, x: 2 * x, "ignores its incoming gradient"),
    ],
)
def test_custom_backward_rules(torch, jax, backward, words):
    class SumOfSquares(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return (x**2).sum()

        @staticmethod
        def backward(context, g):
            return backward(g, *context.saved_tensors)

    squares = jax.custom_vjp(lambda x: (x**2).sum())
    squares.defvjp(lambda x: ((x**2).sum(), x), lambda x, g: (backward(g, x),))
    with torch.no_grad():
        assert words in wb.check_gradient(SumOfSquares.apply, torch.arange(1.0, 4)).diagnosis
    assert words in wb.check_gradient(squares, jax.numpy.arange(1.0, 4)).diagnosis


@pytest.mark.parametrize(("inputs", "width"), [(2, 2), *further((10, 8))])
def test_a_module_is_checked_as_a_copy_with_its_parameters(torch, inputs, width):
    nn = torch.nn
    model = nn.Sequential(
        nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU(inplace=True), nn.Linear(width, 2)
    )
    report = wb.check_gradient(model, x := torch.randn(6, inputs))
    assert report.verdict == "right", report
    assert list(report.leaves) == ["input", *dict(model.named_parameters())]
    assert (model[0].weight.dtype, model[1].num_batches_tracked) == (torch.float32, 0)
    assert wb.check_gradient(nn.Embedding(4, 2), torch.tensor([1, 1, 3])).verdict == "right"
    assert "dropout" in wb.check_gradient(nn.Dropout(), x).diagnosis


def test_a_detached_path_is_wrong(torch):
    assert "zero" in wb.check_gradient(lambda x: x.detach().sum(), torch.ones(3)).diagnosis


def test_a_closed_over_float32_weight_makes_torch_refuse_float64(torch):
    weight = torch.randn(3, 3)
    report = wb.check_gradient(lambda x: torch.tanh(weight @ x), torch.rand(3))
    assert (report.verdict, "own precision" in report.diagnosis) == ("right", True)


@pytest.mark.parametrize(("name", "at"), [("log", 1e-7), ("square", 1e12), ("abs", 1e-7)])
def test_scales_that_the_frameworks_own_checkers_reject(torch, jax, name, at):
    for xp in (torch, jax.numpy):
        assert wb.check_gradient(getattr(xp, name), xp.asarray(at)).verdict == "right"


@pytest.mark.parametrize("n", [2, *further(3)])
def test_jax_trees_jit_and_second_order_leave_x64_off(jax, n, rng):
    params = {name: jax.numpy.asarray(rng.normal(size=(n, n))) for name in ("a", "b")}
    f = jax.jit(lambda params: jax.nn.log_softmax(params["a"] @ params["b"]))
    assert wb.check_gradient(f, params, order=2).verdict == "right"
    assert wb.check_gradient(jax.nn.relu, jax.numpy.zeros(2)).verdict == "kink"
    assert jax.numpy.ones(1).dtype == np.float32


@pytest.mark.exhaustive
def test_a_stock_transformer_layer(torch):
    wb.assert_gradient(torch.nn.TransformerEncoderLayer(4, 2, 4, dropout=0.0), torch.randn(3, 4))


def test_a_module_that_insists_on_float32(torch):
    class Stubborn(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x.float())

    report = wb.check_gradient(Stubborn(3, 2), torch.randn(4, 3))
    assert (report.verdict, "own precision" in report.diagnosis) == ("right", True)


def doubled_backward(torch):
    """A layer that changes nothing, and doubles the gradient."""

    class Doubling(torch.nn.Module):
        def forward(self, x):
            return 2 * x - x.detach()

    return Doubling()


@pytest.mark.filterwarnings("ignore:.*(weight_norm|torch.jit).*deprecated")
@pytest.mark.parametrize("kind", ["sparse", "weight_norm", "parametrized", "scripted"])
def test_modules_that_are_hard_to_copy_or_to_call(torch, kind):
    nn = torch.nn
    layer = {
        "sparse": lambda: nn.Embedding(3, 2, sparse=True),
        "weight_norm": lambda: nn.utils.weight_norm(nn.Linear(2, 2)),
        "parametrized": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)),
        "scripted": lambda: torch.jit.script(nn.Linear(2, 2)),
    }[kind]()
    x = torch.tensor([1, 1, 2]) if kind == "sparse" else torch.randn(2)
    report = wb.check_gradient(layer, x)
    assert report.verdict == "right"
    assert set(report.leaves) >= set(dict(layer.named_parameters()))
    spoiled = wb.check_gradient(nn.Sequential(layer, doubled_backward(torch)), x)
    assert {leaf.verdict for leaf in spoiled.leaves.values()} == {"wrong"}


def test_forward_stands_for_its_module_and_a_closure_does_not(torch):
    model, x = torch.nn.Linear(2, 2), torch.randn(2)
    assert list(wb.check_gradient(model.forward, x).leaves) == ["input", "weight", "bias"]
    assert "never moved" in wb.check_gradient(lambda w: model(x), model.weight).diagnosis


def test_inference_mode_is_left_for_the_check(torch):
    with torch.inference_mode():
        x, weight = torch.randn(2), torch.randn(2).double()
        assert wb.check_gradient(lambda x: (weight * x).sin(), x).verdict == "right"
        assert wb.check_gradient(torch.nn.Linear(2, 2), x).verdict == "right"
        assert "factor of 2" in wb.check_gradient(doubled_backward(torch), x).diagnosis
    with pytest.raises(ValueError, match="inference_mode"):
        wb.check_gradient(torch.inference_mode()(torch.sin), x)


def test_a_stand_in_for_apples_gpu_which_has_no_float64(torch):
    class NoFloat64(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor) and result.dtype == torch.float64:
                raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
            return result

    x = torch.rand(2)
    with NoFloat64():
        for f, args in [(torch.mul, (x, x + 1)), (torch.nn.Linear(2, 2), (x,))]:
            report = wb.check_gradient(f, *args, argnums=0)
            assert (report.verdict, "own precision" in report.diagnosis) == ("right", True)
        assert wb.check_gradient(doubled_backward(torch), x).verdict == "wrong"


@pytest.mark.parametrize("shape", [(4,), *further(((2, 3),), ((100,),))])
def test_rare_dropout_is_seen_with_every_seed(torch, shape):
    for seed in range(20):
        torch.manual_seed(seed)
        assert "dropout" in wb.check_gradient(torch.nn.Dropout(0.02), torch.randn(shape)).diagnosis


@pytest.mark.parametrize("shape", [(2, 2), *further(((6, 4),), ((2, 8, 8),))])
def test_attention_with_its_softmax_in_float32(torch, shape):
    def attention(q, k, v):
        return torch.softmax(q @ k.mT / 2, -1, dtype=torch.float32).to(v.dtype) @ v

    def spoiled(q, k, v):
        return attention(1.01 * q - 0.01 * q.detach(), k, v)

    args = torch.randn(3, *shape).double()
    assert wb.check_gradient(attention, *args).verdict == "right"
    leaves = wb.check_gradient(spoiled, *args).leaves
    assert [leaf.verdict for leaf in leaves.values()] == ["wrong", "right", "right"]


@pytest.mark.parametrize("key", [0, *further(*range(1, 8))])
def test_random_numbers_that_follow_the_dtype_are_no_bug(jax, key):
    def f(x):
        return ((x + 0.01 * jax.random.normal(jax.random.key(key), x.shape, x.dtype)) ** 2).sum()

    x = jax.numpy.array([0.3, -1.2, 0.8])
    assert wb.check_gradient(f, x).verdict == "right"
    assert wb.check_gradient(f, x, gradient=lambda x: 1.05 * jax.grad(f)(x)).verdict == "wrong"


def test_a_mask_from_a_fixed_key_does_not_blame_the_gradients_values():
    jax = pytest.importorskip("jax")

    def f(x):
        return (x**2 * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape)).sum()

    x = jax.numpy.arange(1.0, 9)
    assert wb.check_gradient(f, x, gradient=jax.grad(f)(x)).verdict == "inconclusive"
    assert wb.check_gradient(f, x, gradient=2 * jax.grad(f)(x)).verdict == "wrong"
