"""The kernels as a server uses them: little memory, many threads, any processor, and any disk."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench.compiler.cpu import machine


@wb.function
def totals(x):
    return np.sum(x * x), np.mean(np.exp(x), axis=0)


def both_ops(x):
    loss = wb.value_and_grad(lambda z: wb.softmax_cross_entropy(z, x).sum())
    return *loss(x), wb.box_cox(x, x[0]), *totals(x)


@pytest.mark.parametrize("width", [10, 1000])
def test_results_depend_on_neither_the_callers_nor_the_threads(width, rng, monkeypatch):
    tables = [rng.random((700_000 // width, width), "float32") for _ in range(3)]
    monkeypatch.setattr("workbench.arrays.threads.thread_count", lambda: 1)
    alone = list(map(both_ops, tables))
    monkeypatch.setattr("workbench.arrays.threads.thread_count", lambda: 5)
    with ThreadPoolExecutor(12) as callers:
        for k, together in enumerate(callers.map(both_ops, tables * 8)):
            np.testing.assert_equal(together, alone[k % 3])


def in_a_new_process(script, cache):
    """The cache's folder comes from platformdirs, whose rule differs from system to system."""
    first = f"""
import pathlib, sys, numpy as np, platformdirs, workbench as wb
platformdirs.user_cache_path = lambda name: pathlib.Path({str(cache)!r})
"""
    return subprocess.check_output([sys.executable, "-c", first + script], text=True).split()


def test_a_processor_without_vector_extensions_gets_the_same_numbers(tmp_path):
    script = """
from workbench.compiler.cpu import machine
machine.processor()
machine.processor = lambda: ("generic", "")
x = np.random.default_rng(0).random((37, 101))
for op in (wb.box_cox, wb.softmax_cross_entropy):
    for z in (x, x[:, :5], x[:, :5].copy()):
        np.testing.assert_allclose(op(z, z, backend="fused"), op(z, z, backend="reference"), 1e-13)
f = lambda x: np.floor(9 * x) + np.sin(x) ** x
for z in (x.astype("float16"), x.astype("float32")):
    np.testing.assert_allclose(wb.function(f, backend="fused")(z), f(z), 9 * np.finfo(z.dtype).eps)
"""
    in_a_new_process(script, tmp_path)


def test_a_processor_with_just_avx2_gets_the_same_numbers(rng, monkeypatch):
    if not {"+avx2", "+fma"} <= set(machine.processor()[1].split(",")):
        pytest.skip("This processor cannot run AVX2.")
    monkeypatch.setattr(machine, "processor", lambda: ("haswell", "+avx2,+fma"))
    monkeypatch.setattr(machine, "function_of", machine.function_of.__wrapped__)
    assert machine.register_bytes() == 32
    x = rng.random((37, 101), "float32")
    for z in (x, x[:, :5].copy(), x[:, ::2]):
        np.testing.assert_allclose(wb.softmax(z, backend="fused"), wb.softmax(z), 1e-6)


def test_a_small_call_loads_no_compiler_and_a_second_process_compiles_nothing(tmp_path):
    script = """
wb.function(lambda x: wb.softmax(x) + 1)(np.ones((30, 30)))
print("llvmlite" in sys.modules)
from workbench.compiler.cpu import machine
compiled = machine._compiled
machine._compiled = lambda *args: print("compiled") or compiled(*args)
print(wb.box_cox(np.full(10**5, 4.0), 0.5)[0])
"""
    assert in_a_new_process(script, tmp_path) == ["False", "compiled", "2.0"]
    assert in_a_new_process(script, tmp_path) == ["False", "2.0"]


@pytest.mark.parametrize("fault", ["cut short", "changed", "no folder"])
def test_a_broken_cache_only_costs_time(fault, tmp_path, monkeypatch):
    def tripled():
        machine.function_of.cache_clear()
        return wb.function(lambda x: 3 * x, backend="fused")(np.float32(14))

    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "kernels")
    tripled()
    (path,) = (tmp_path / "kernels").iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole[:99] if fault == "cut short" else whole[:99] + bytes(len(whole) - 99))
    if fault == "no folder":
        monkeypatch.setattr("platformdirs.user_cache_path", lambda name: path / "kernels")
    assert tripled() == 42
    assert (path.read_bytes() == whole) == (fault != "no folder")


def test_a_sweep_over_a_number_or_the_rows_compiles_once():
    f = wb.function(lambda x, eps: x / (x.mean(axis=1, keepdims=True) + eps), backend="fused")
    f(np.ones((64, 7)), 0.1)
    compiled = machine.function_of.cache_info().misses
    for rows, eps in [(64, 0.3), (90, 1e-7)]:
        np.testing.assert_array_equal(f(np.ones((rows, 7)), eps), 1 / (1 + eps))
    assert machine.function_of.cache_info().misses == compiled


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("width", [10, 1000])
def test_memory_is_the_outputs_and_little_else(width, dtype, monkeypatch):
    monkeypatch.setattr("workbench.arrays.threads.thread_count", lambda: 2)
    x = np.tile(np.linspace(1, 2, width, dtype=dtype), (8_000_000 // width, 1))
    classes = np.zeros(len(x), int)
    normed = wb.function(
        wb.grad(lambda x, w: np.sum((w * x / x.std(1, keepdims=True)) ** 2), (0, 1))
    )
    for call in (
        lambda: wb.box_cox(x, x[0]),
        lambda: wb.box_cox(x.T, 0.5),
        lambda: normed(x, x[0]),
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
        assert peak < x.nbytes + 3 * x[:, 0].nbytes + 4e6
