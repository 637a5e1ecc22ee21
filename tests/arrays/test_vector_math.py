import mpmath
import numba
import numpy as np
import pytest

from workbench.arrays import vector_math


@numba.njit
def exps(x):
    return np.array([vector_math.exp(v) for v in x])


@numba.njit
def logs(a, b):
    return np.array([vector_math.log_of_sum(a[i], b[i]) for i in range(len(a))])


def ulps(found, exact):
    rounded = np.array([float(v) for v in exact]).astype(found.dtype)
    gaps = [
        float(abs(mpmath.mpf(float(f)) - v) / float(u))
        for f, v, u in zip(found, exact, np.spacing(abs(rounded)), strict=True)
    ]
    return max(gaps)


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("float32", -104, 88.7), ("float64", -745, 709.7)]
)
def test_exp_is_within_two_ulps_down_to_the_subnormals(dtype, low, high, rng):
    x = np.concatenate([rng.uniform(low, high, 3000), rng.normal(size=1000)]).astype(dtype)
    assert exps(x).dtype == dtype
    with mpmath.workdps(40):
        assert ulps(exps(x), [mpmath.exp(float(v)) for v in x]) < 2
    edges = np.array([-np.inf, -1e30, 0, 1e30, np.inf, np.nan], dtype)
    np.testing.assert_array_equal(exps(edges), [0, 0, 1, np.inf, np.inf, np.nan])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_log_of_sum_is_within_two_ulps_even_where_the_sum_rounds(dtype, rng):
    a = np.concatenate([np.exp(rng.uniform(-13, 85, 2000)), np.ones(2000)]).astype(dtype)
    b = np.concatenate([np.zeros(2000), np.exp(rng.uniform(-60, 2, 2000))]).astype(dtype)
    with mpmath.workdps(70):
        exact = [mpmath.log(mpmath.mpf(float(x)) + float(y)) for x, y in zip(a, b, strict=True)]
        assert ulps(logs(a, b), exact) < 2
    edges = np.array([np.inf, np.nan], dtype)
    np.testing.assert_array_equal(logs(edges, np.ones(2, dtype)), edges)


@pytest.mark.parametrize("row", [[-3, -1, -2], [-np.inf, -np.inf], [-1, 0.5, 2], [1, np.inf]])
def test_largest_orders_floats_by_their_bits(row):
    for dtype in ("float32", "float64"):
        assert vector_math.largest(np.array(row, dtype)) == max(row)
