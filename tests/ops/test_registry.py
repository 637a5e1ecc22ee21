"""What every registered op must do."""

import itertools

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.support.cases import further
from workbench.arrays.dtypes import FLOATS, is_float, resolution
from workbench.ops.registry import OPS
from workbench.optim.registry import ALL_OPS


def each_backend(ops):
    return [(name, backend) for backend in ("reference", "fused") for name in ops]


def value_and_gradients(function):
    def run(*args):
        floats = [x for x in args if is_float(x.dtype)]
        value, pullback = wb.vjp(lambda *x: function(*x, *args[len(floats) :]), *floats)
        return value, *pullback(np.ones_like(value))

    return run


@pytest.mark.parametrize(
    "device",
    ["cpu", *further("stand-in"), pytest.param("gpu", marks=pytest.mark.gpu)],
    indirect=True,
)
@pytest.mark.parametrize(("name", "backend"), each_backend(ALL_OPS))
def test_gradients_are_right_to_second_order(name, backend, device, rng):
    args = map(device.put, ALL_OPS[name].example(rng))
    assert wb.check_gradient(ALL_OPS[name].on(backend), *args, order=2).verdict == "right"


def each_case():
    """The host takes a while to build each CUDA kernel, so most of those wait for the exhaustive run."""
    product = itertools.product(each_backend(ALL_OPS), map(str, FLOATS), ("cpu", "stand-in", "gpu"))
    for k, ((name, backend), dtype, device) in enumerate(product):
        is_slow = backend == "fused" and k // 3 % 4 != k // 12 % 4
        is_slow |= backend == "fused" and device == "stand-in" and name not in (*OPS, "adam")
        marks = [pytest.mark.gpu] * (device == "gpu") + [pytest.mark.exhaustive] * is_slow
        yield pytest.param(name, backend, dtype, device, marks=marks)


@pytest.mark.parametrize("name", ALL_OPS)
def test_every_op_and_step_has_kernels_for_its_value_and_its_gradient(name, rng):
    args = ALL_OPS[name].example(rng)
    for f in (
        ALL_OPS[name].function,
        wb.value_and_grad(lambda *x: np.sum(ALL_OPS[name].function(*x) ** 2)),
    ):
        assert wb.function(f, backend="fused").get_concrete_function(*args).kernels


@pytest.mark.parametrize(
    ("name", "backend", "dtype", "device"), list(each_case()), indirect=["device"]
)
def test_every_backend_and_dtype_agrees_with_the_float64_reference(
    name, dtype, backend, device, rng
):
    op = ALL_OPS[name]
    args = [x.astype(dtype) if is_float(x.dtype) else x for x in op.example(rng)]
    wide = [x.astype(float) if is_float(x.dtype) else x for x in args]
    found = device.run(value_and_gradients(op.on(backend)), *args)
    tolerance = 8 * resolution(np.dtype(dtype))
    for ours, exact in zip(found, value_and_gradients(op.function)(*wide), strict=True):
        assert ours.dtype == dtype
        np.testing.assert_allclose(ours.astype(float), exact, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("name", "backend"), each_backend(OPS))
def test_lists_frames_and_views_work_and_are_never_changed(name, backend, rng):
    function, (first, *rest) = ALL_OPS[name].on(backend), ALL_OPS[name].example(rng)
    for x in (first, *rest):
        x.flags.writeable = False
    expected = function(first, *rest)
    for form in (first.tolist(), pd.DataFrame(first), first.repeat(2, 1)[:, ::2], first.copy("F")):
        np.testing.assert_allclose(
            function(form, *(x.tolist() for x in rest)), expected, rtol=1e-14
        )
    assert function(np.ones(first.shape, int), *rest).dtype == "float64"


@pytest.mark.parametrize(("name", "backend"), each_backend(OPS))
def test_an_empty_batch_gives_empty_results(name, backend, device, rng):
    args = [x[:0] if len(x) == 3 else x for x in ALL_OPS[name].example(rng)]
    value, *gradients = device.run(value_and_gradients(ALL_OPS[name].on(backend)), *args)
    assert value == -np.inf if name == "logsumexp" else len(value) == 0
    for gradient, x in zip(gradients, args, strict=False):
        np.testing.assert_array_equal(gradient, np.zeros_like(x), strict=True)


@pytest.mark.parametrize("bad", [["a"], [1j], [[1, 2], [3]]])
@pytest.mark.parametrize("name", OPS)
def test_input_that_is_not_numbers_is_named(name, bad, rng):
    with pytest.raises(ValueError, match=r"^(logits|data|values|x) must be a rectangular array"):
        ALL_OPS[name].function(bad, *ALL_OPS[name].example(rng)[1:])


@pytest.mark.parametrize("name", OPS)
def test_an_unknown_backend_is_an_error(name, rng):
    with pytest.raises(ValueError, match="backend must be one of 'auto', 'reference', 'fused'"):
        ALL_OPS[name].function(*ALL_OPS[name].example(rng), backend="gpu")
