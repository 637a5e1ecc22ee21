"""Where CuPy differs from NumPy. The stand-in differs in the same ways, and our results must not."""

import platform
import sys
from functools import cache

import numpy as np
import optree
import pytest

import workbench as wb
from tests.support.devices import opened
from tests.support.stand_in import Card, DeviceArray, current_card
from workbench.arrays import devices, launching
from workbench.optim.registry import ALL_OPS

SCALE = """extern "C" __global__ void scale(const float* x, long long step, float* out) {
    out[threadIdx.x] = x[threadIdx.x * step] * 0.5f;
}"""


@pytest.fixture
def cupy():
    with opened("stand-in"):
        yield sys.modules["cupy"]


def on_card(number, tree):
    with Card(number):
        return optree.tree_map(DeviceArray, tree)


def assert_same(found, expected, card):
    for x, y in zip(optree.tree_leaves(found), optree.tree_leaves(expected), strict=True):
        assert (x.device, x.dtype) == (Card(card), y.dtype)
        np.testing.assert_array_equal(x.get(), y)
    assert current_card() == Card(0)


# Whether there is a GPU.


@pytest.fixture
def unprobed(cupy, monkeypatch):
    monkeypatch.setattr(devices, "_gpu_fault", cache(devices._gpu_fault.__wrapped__))
    return cupy


def test_a_gpu_that_runs_a_kernel_is_offered(unprobed):
    assert devices.has_gpu()
    assert_same(devices.to_gpu([1.0]), np.ones(1), card=0)
    assert_same(devices.to_gpu(on_card(1, np.ones(1))), np.ones(1), card=1)


@pytest.mark.parametrize(
    ("lacking", "words"),
    [
        ("package", "cannot be imported.*extra cuda12 or cuda13"),
        ("driver", "finds no card.*not found.*its driver"),
        ("toolkit", "cannot run a kernel.*not found.*extra cuda12 or cuda13"),
    ],
)
def test_one_that_cannot_says_why(unprobed, lacking, words):
    def fail(*args, **options):
        raise OSError("A library was not found.")

    with pytest.MonkeyPatch.context() as patch:
        if lacking == "package":
            patch.setitem(sys.modules, "cupy", None)
        elif lacking == "driver":
            patch.setattr(unprobed.cuda.runtime, "getDeviceCount", fail)
        else:
            patch.setattr(DeviceArray, "__array_ufunc__", fail)
        assert not devices.has_gpu()
        with pytest.raises(ValueError, match=f"no GPU.*{words}"):
            devices.to_gpu([1.0])


# A second card.


def test_the_stand_in_works_on_the_current_card_only(cupy):
    x = on_card(1, np.ones(2))
    for made in (np.zeros_like(x), np.empty(2, like=x), x.copy()):
        assert made.device == Card(0)
    assert x[::-1].device == Card(1)
    for work in (np.exp, np.sum, lambda x: x.astype(int)):
        with pytest.raises(ValueError, match="current device"):
            work(x)


def test_beside_reaches_the_card(cupy):
    for x in (np.ones(2), on_card(0, np.ones(2))):
        assert_same(devices.beside(x, on_card(1, 0.0)), np.ones(2), card=1)


@pytest.mark.parametrize("name", ALL_OPS)
def test_ops_and_optimizers_stay_on_their_card(cupy, name, rng):
    op = ALL_OPS[name]
    args = op.example(rng)
    assert_same(op.function(*on_card(1, args)), op.function(*args), card=1)


def _loss(x):
    return np.sum(wb.softmax(x) * x[::-1] + np.maximum(x, 2))


def _trained(x):
    variable, optimizer = wb.Variable(x), wb.optim.Optimizer("adam")
    optimizer.minimize(_loss, [variable])
    return variable.value


CALLS = {
    "grad": wb.value_and_grad(_loss),
    "variable": lambda x: wb.grad(_loss)(wb.Variable(x)),
    "held argument": lambda x: wb.value_and_grad(lambda t, x: np.sum(t * x))(2.0, x=x)[0],
    "vjp": lambda x: wb.vjp(wb.softmax, x)[1](x),
    "jvp": lambda x: wb.jvp(_loss, (x,), (x,)),
    "hessian": wb.hessian(_loss),
    "hvp": lambda x: wb.hvp(_loss, x, x),
    "stop_gradient": wb.stop_gradient,
    "vmap": wb.vmap(lambda x: x * 2),
    "function": wb.function(lambda x: (x, wb.grad(_loss)(x))),
    "captured": lambda x: (lambda w: wb.function(lambda: (w.value, wb.grad(_loss)(w)))())(
        wb.Variable(x)
    ),
    "optimizer": _trained,
}


@pytest.mark.parametrize("name", CALLS)
def test_transforms_stay_on_their_card(cupy, name):
    x = np.array([1.0, 3.0, 2.0])
    assert_same(CALLS[name](on_card(1, x)), CALLS[name](x), card=1)


def test_whole_numbers_and_the_checker_on_a_second_card(cupy):
    assert_same(wb.softmax(on_card(1, np.arange(3))), wb.softmax(np.arange(3)), card=1)
    assert wb.check_gradient(lambda x: np.sum(x * x), on_card(1, np.ones(2)))


def test_descent_and_private_training_on_a_second_card(cupy, rng):
    X, y = rng.normal(size=(8, 3)), np.arange(8) % 2

    def results(X):
        path = wb.descend(_loss, X[0], wb.optim.sgd(np.array([0.1, 0.2])), 2, runs=2)
        model = wb.privacy.BoltOnClassifier(epsilon=np.inf, random_state=0).fit(X, y)
        return np.append(path.params, model.coef_)

    np.testing.assert_allclose(results(on_card(1, X)), results(X), rtol=1e-12)


def test_a_kernel_is_loaded_and_launched_on_its_arrays_card(cupy):
    for card in (0, 1, 0):
        x, out = on_card(card, (np.arange(64, dtype="float32"), np.zeros(32, "float32")))
        launching.launch(SCALE, "scale", 1, (32, 1), [x[1::2], 2, out])
        assert_same(out, x.get()[1::2] / 2, card)
    assert launching._module.cache_info().misses == 2
    with pytest.raises(ValueError, match=r"cards \[0, 1\]"):
        launching.launch(SCALE, "scale", 1, (32, 1), [on_card(1, x.get()), 2, out])


# Subnormals.


def test_kernels_keep_subnormals(cupy):
    tiny = np.full(32, 2.0**-140, "float32")
    x, out = on_card(0, (tiny, np.ones_like(tiny)))
    if platform.machine() == "x86_64":
        cupy.RawKernel(SCALE, "scale")((1,), (32,), (x, np.int64(1), out))
        assert not out.any()
    launching.launch(SCALE, "scale", 1, (32, 1), [x, 1, out])
    assert_same(out, tiny / 2, card=0)


# bfloat16.


def _narrow(tree):
    return optree.tree_map(lambda x: x.astype("bfloat16") if x.dtype == float else x, tree)


@pytest.mark.parametrize("name", ALL_OPS)
def test_ops_and_optimizers_keep_bfloat16(cupy, name, rng):
    op = ALL_OPS[name]
    args = _narrow(op.example(rng))
    assert_same(op.function(*on_card(0, args)), op.function(*args), card=0)


@pytest.mark.parametrize("other", [0, 0.1, np.float32(0.1)], ids=repr)
def test_a_traced_where_has_numpys_dtype(cupy, other):
    def chosen(x):
        return np.where(x > 0, x, other)

    x = np.array([-1, 2], "bfloat16")
    assert chosen(on_card(0, x)).dtype == np.float32
    for f in (wb.function(chosen), wb.vmap(chosen), wb.value_and_grad(lambda x: chosen(x)[1])):
        assert_same(f(on_card(0, x)), f(x), card=0)


# Other libraries' arrays.


class Tensor:
    """On a GPU, as PyTorch's and JAX's arrays say it."""

    shape, dtype = (2,), np.dtype(float)

    def __init__(self, requires_grad=False):
        self.requires_grad = requires_grad

    @property
    def __cuda_array_interface__(self):
        if self.requires_grad:
            raise RuntimeError("The tensor requires a gradient.")
        return {"shape": self.shape}

    def __array__(self, *args, **options):
        return np.ones(self.shape)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    "f",
    [wb.softmax, wb.Variable, wb.grad(np.sum), wb.vmap(np.exp), wb.function(lambda x: x)],
    ids=["op", "variable", "grad", "vmap", "function"],
)
def test_another_librarys_gpu_array_is_refused_with_the_repair(cupy, f, requires_grad):
    with pytest.raises(ValueError, match=r"Tensor.*cupy\.from_dlpack"):
        f(Tensor(requires_grad))


def test_it_is_not_taken_for_cupys(cupy):
    assert not devices.on_gpu(Tensor())
    np.testing.assert_array_equal(devices.to_host(Tensor()), [1, 1])
