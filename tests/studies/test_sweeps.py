import multiprocessing
import time
import tracemalloc
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)

import numpy as np
import pytest
import xarray as xr

import workbench as wb
from workbench.studies import sweeps


def test_results_depend_on_the_seed_and_not_on_the_executor():
    def run(**options):
        grid = {"scale": [1, 10], "kind": ["a", "b", "c"]}
        return wb.sweep(
            lambda scale, kind, rng: {"draw": scale * rng.random(), "size": scale},
            grid,
            repeats=4,
            **options,
        )

    assert run().draw.dims == ("scale", "kind", "repeat")
    assert len(np.unique(run().draw)) == 24
    assert (run()["size"].sel(scale=10, kind="b") == 10).all()
    with ThreadPoolExecutor(4) as executor:
        xr.testing.assert_identical(run(), run(executor=executor))
    assert not run().equals(run(rng=1))


def test_points_can_run_in_other_processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        result = wb.sweep(
            wb.privacy.gaussian_sigma,
            {"epsilon": [1], "delta": [1e-5]},
            executor=executor,
            progress=False,
        )
    assert result.value.item() == pytest.approx(3.7306316)


def test_a_point_that_raises_is_nan_and_counted():
    with pytest.warns(UserWarning, match="1 of 3 points failed"):
        result = wb.sweep(lambda x: 1 / x, {"x": [0, 1, 2]})
    np.testing.assert_array_equal(result.value, [np.nan, 1, 0.5])
    assert result.error.values.tolist() == ["ZeroDivisionError: division by zero", "", ""]


@pytest.mark.parametrize("value", [None, "1", [1, 2], {"x": 1}])
def test_a_result_that_cannot_be_stored_is_explained(value):
    with pytest.warns(UserWarning, match="ValueError: fn "):
        assert np.isnan(wb.sweep(lambda x: value, {"x": [0]}).value).all()


def test_an_interrupt_returns_what_has_finished():
    def f(x):
        if x == 2:
            raise KeyboardInterrupt
        return x

    with pytest.warns(UserWarning, match="after 2 of 4"):
        np.testing.assert_array_equal(wb.sweep(f, {"x": range(4)}).value, [0, 1, np.nan, np.nan])


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        *(({key: [1]}, "Rename") for key in ("value", "error", "repeat", "rng")),
        ({"x": []}, "at least one"),
        ({"x": 3}, "at least one"),
        ({"y": [1]}, "do not fit"),
        ({"x": range(10**4), "y": range(10**4)}, "limit"),
        ({"x": range(10**12)}, "limit"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(ValueError, match=message):
        wb.sweep(lambda x: x, grid)


class Stumbling(Executor):
    """Runs each task as it comes, but for those in ``slow``, and raises at task number ``at``."""

    def __init__(self, error=None, at=None, slow=()):
        self.error, self.at, self.slow, self.count, self.waiting = error, at, slow, 0, []

    def submit(self, fn, *args):
        if self.count == self.at:
            raise self.error
        future = Future()
        if self.count in self.slow:
            self.waiting.append(future)
        else:
            future.set_result(fn(*args))
        self.count += 1
        return future


def test_an_interrupt_while_submitting_keeps_the_finished_points_and_cancels_the_rest():
    executor = Stumbling(KeyboardInterrupt, at=3, slow=[1])
    with pytest.warns(UserWarning, match="after 2 of 5"):
        result = wb.sweep(lambda x: x, {"x": range(5)}, executor=executor)
    np.testing.assert_array_equal(result.value, [0, np.nan, 2, np.nan, np.nan])
    assert [future.cancelled() for future in executor.waiting] == [True]


def test_a_pool_that_breaks_midway_loses_no_finished_point():
    with pytest.warns(UserWarning, match="2 of 4 points failed.*Broken"):
        result = wb.sweep(lambda x: x, {"x": range(4)}, executor=Stumbling(BrokenExecutor, at=2))
    np.testing.assert_array_equal(result.value, [0, 1, np.nan, np.nan])
    with pytest.raises(BrokenExecutor):
        wb.sweep(lambda x: x, {"x": range(4)}, executor=Stumbling(BrokenExecutor, at=0))


def test_only_so_many_points_wait_at_once(monkeypatch):
    monkeypatch.setattr(sweeps, "MOST_PENDING", 3)
    waiting = []

    class Watched(ThreadPoolExecutor):
        def submit(self, *args):
            futures.append(super().submit(*args))
            waiting.append(sum(not future.done() for future in futures))
            return futures[-1]

    futures = []
    with Watched(1) as executor:
        result = wb.sweep(lambda x: time.sleep(0.001) or x, {"x": range(20)}, executor=executor)
    assert max(waiting) <= 3
    assert result.value.values.tolist() == list(range(20))


@pytest.mark.parametrize("executor", [None, Stumbling()], ids=["here", "executor"])
def test_a_finished_point_holds_little_memory(executor):
    def run(size):
        grid = {"a": range(size), "b": range(size)}
        return wb.sweep(lambda a, b: a * b, grid, executor=executor, progress=False)

    run(1)
    tracemalloc.start()
    try:
        run(50)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 * 50**2
