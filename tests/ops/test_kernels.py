"""The CPU kernels as a server uses them: little memory, many threads, and any processor."""

import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb


def both_ops(x):
    loss = wb.value_and_grad(lambda z: wb.softmax_cross_entropy(z, x).sum())
    return *loss(x), wb.box_cox(x, x[0])


@pytest.mark.parametrize("width", [10, 1000])
def test_results_depend_on_neither_the_callers_nor_the_threads(width, rng, monkeypatch):
    tables = [rng.random((700_000 // width, width), "float32") for _ in range(3)]
    monkeypatch.setattr("workbench.arrays.threads.thread_count", lambda: 1)
    alone = list(map(both_ops, tables))
    monkeypatch.setattr("workbench.arrays.threads.thread_count", lambda: 5)
    with ThreadPoolExecutor(12) as callers:
        for k, together in enumerate(callers.map(both_ops, tables * 8)):
            np.testing.assert_equal(together, alone[k % 3])


def test_a_processor_without_vector_extensions_gets_the_same_numbers(tmp_path):
    script = """
import numpy as np, workbench as wb
x = np.random.default_rng(0).random((37, 101))
for op in (wb.box_cox, wb.softmax_cross_entropy):
    for z in (x, x[:, :5]):
        np.testing.assert_allclose(op(z, z, backend="fused"), op(z, z, backend="reference"), 1e-13)
"""
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | plain).returncode == 0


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
