"""PyTorch's and JAX's own autodiff, against the real libraries."""

import importlib

import numpy as np
import pytest

import workbench as wb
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


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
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


def test_a_module_is_checked_as_a_copy_with_its_parameters(torch):
    nn = torch.nn
    model = nn.Sequential(
        nn.Linear(10, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True), nn.Linear(8, 2)
    )
    report = wb.check_gradient(model, x := torch.randn(6, 10))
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


def test_jax_trees_jit_and_second_order_leave_x64_off(jax, rng):
    params = {name: jax.numpy.asarray(rng.normal(size=(3, 3))) for name in ("a", "b")}
    f = jax.jit(lambda params: jax.nn.log_softmax(params["a"] @ params["b"]))
    assert wb.check_gradient(f, params, order=2).verdict == "right"
    assert wb.check_gradient(jax.nn.relu, jax.numpy.zeros(2)).verdict == "kink"
    assert jax.numpy.ones(1).dtype == np.float32


def test_stock_and_stubborn_modules(torch):
    class Stubborn(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x.float())

    wb.assert_gradient(torch.nn.TransformerEncoderLayer(4, 2, 4, dropout=0.0), torch.randn(3, 4))
    report = wb.check_gradient(Stubborn(3, 2), torch.randn(4, 3))
    assert (report.verdict, "own precision" in report.diagnosis) == ("right", True)


def test_random_numbers_that_follow_the_dtype_are_no_bug(jax):
    def f(x):
        return (x * jax.random.normal(jax.random.key(0), x.shape, x.dtype)).sum()

    assert wb.check_gradient(f, jax.numpy.ones(3)).verdict == "right"
