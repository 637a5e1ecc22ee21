import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import workbench as wb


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
