import mpmath
import numba
import numpy as np
import pytest

from workbench.arrays import vector_math
from workbench.arrays.lanes import LANES, load, max_across, store, sum_across


@numba.njit
def exps(x):
    out = np.empty_like(x)
    for j in range(0, len(x), LANES):
        store(out, j, vector_math.exp(load(x, j, 0)))
    return out


@numba.njit
def logs_of_sums(a, b):
    out = np.empty_like(a)
    for j in range(0, len(a), LANES):
        x, y = load(a, j, 1), load(b, j, 0)
        store(out, j, vector_math.log(x + y, vector_math.dropped_from_sum(x, y)))
    return out


@numba.njit
def double_and_fold(x, out):
    store(out, 0, 2 * load(x, 0, 0))
    return sum_across(load(x, 0, 0)), max_across(load(x, 0, -np.inf))


def ulps(found, exact):
    rounded = np.array([float(v) for v in exact]).astype(found.dtype)
    gaps = [
        float(abs(mpmath.mpf(float(f)) - v) / float(u))
        for f, v, u in zip(found, exact, np.spacing(abs(rounded)), strict=True)
    ]
    return max(gaps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exp_is_within_two_ulps(dtype, rng):
    form = vector_math.format_of(np.ones(1, dtype))
    x = np.concatenate([rng.uniform(form.lowest, form.widest, 3000), rng.normal(size=1000)])
    x = x.astype(dtype)
    with mpmath.workdps(40):
        assert ulps(exps(x), [mpmath.exp(float(v)) for v in x]) < 2
    edges = np.array([-np.inf, -1e30, form.lowest - 1, 0, np.nan], dtype)
    np.testing.assert_array_equal(exps(edges), [0, 0, 0, 1, np.nan])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_log_is_within_two_ulps_even_where_a_sum_rounds(dtype, rng):
    a = np.concatenate([np.exp(rng.uniform(-13, 85, 2000)), np.ones(2000)]).astype(dtype)
    b = np.concatenate([np.zeros(2000), np.exp(rng.uniform(-60, 2, 2000))]).astype(dtype)
    with mpmath.workdps(70):
        exact = [mpmath.log(mpmath.mpf(float(x)) + float(y)) for x, y in zip(a, b, strict=True)]
        assert ulps(logs_of_sums(a, b), exact) < 2
    assert np.isnan(logs_of_sums(np.array([np.nan], dtype), np.ones(1, dtype)))


@pytest.mark.parametrize("length", [1, 5, LANES - 1, LANES])
def test_lanes_stop_at_the_end_of_an_array(length):
    x, out = -np.arange(1.0, 2 * LANES), np.zeros(2 * LANES)
    assert double_and_fold(x[:length], out[:length]) == (x[:length].sum(), -1)
    np.testing.assert_array_equal(out[:length], 2 * x[:length])
    assert not out[length:].any()
