"""What makes the CPU kernels fast: vector instructions, and no full-size temporaries."""

import re
import tracemalloc

import numba
import numpy as np
import pytest

import workbench as wb
from workbench.arrays.compiling import OPTIONS
from workbench.ops.boxcox import cpu as boxcox
from workbench.ops.cross_entropy import cpu as cross_entropy

TABLE, COLUMN = np.ones((4, 4), "float32"), np.ones(4, "float32")


@pytest.mark.parametrize(
    ("kernel", "args"),
    [
        *(
            (k, (TABLE, TABLE, COLUMN))
            for k in (cross_entropy._wide_loss, cross_entropy._narrow_loss)
        ),
        *(
            (k, (TABLE, TABLE, COLUMN, False, TABLE))
            for k in (cross_entropy._wide_gradient, cross_entropy._narrow_gradient)
        ),
        *((k, (COLUMN,) * 4) for k in (boxcox._values, boxcox._slopes, boxcox._lambda_slopes)),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_exp_is_vectorised(kernel, args):
    fresh = numba.njit(kernel.py_func, **OPTIONS)  # Code from the disk cache cannot be inspected.
    fresh.compile(signature := tuple(map(numba.typeof, args)))
    # Only exp shifts a vector of integers into the exponent bits.
    assert re.search(r"shl (\w+ )*<\d+ x i32> [^\n]*i32 23", fresh.inspect_llvm(signature))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("width", [10, 1000])
def test_memory_is_the_outputs_and_little_else(width, dtype, monkeypatch):
    monkeypatch.setattr("workbench.arrays.threads.thread_count", lambda: 2)
    x = np.ones((20_000_000 // width, width), dtype)
    classes = np.zeros(len(x), int)
    for call in (
        lambda: wb.box_cox(x, x[0]),
        lambda: wb.grad(lambda z: wb.softmax_cross_entropy(z, x)[0])(x),
        lambda: wb.grad(
            lambda z: wb.sparse_softmax_cross_entropy(z, classes, label_smoothing=0.1)[0]
        )(x),
    ):
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.nbytes + 3 * x[:, 0].nbytes + 8e6
