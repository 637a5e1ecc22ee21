"""The vector functions, against mpmath and over the whole range of floats."""

import ml_dtypes
import mpmath
import numpy as np
import pytest
import scipy.special

import workbench as wb

FUNCTIONS = {
    "exp": (np.exp, mpmath.exp, 2),
    "expm1": (np.expm1, mpmath.expm1, 2),
    "log": (np.log, mpmath.log, 2),
    "log1p": (np.log1p, mpmath.log1p, 2),
    "tanh": (np.tanh, mpmath.tanh, 2),
    "sin": (np.sin, mpmath.sin, 2),
    "cos": (np.cos, mpmath.cos, 2),
    "erf": (scipy.special.erf, mpmath.erf, 2),
    "power": (lambda x: x**2.625, lambda x: x**2.625, 2),
    "cube": (lambda x: x**3, lambda x: x**3, 2),
    "exp2": (np.exp2, lambda x: 2**x, 2),
    "expit": (scipy.special.expit, lambda x: 1 / (1 + mpmath.exp(-x)), 3),
}


def fused(function, *arrays):
    compiled = wb.function(function, backend="fused")
    (kernel,) = compiled.get_concrete_function(*arrays).kernels
    assert len(kernel.ops) == len(compiled.get_concrete_function(*arrays).graph.nodes)
    return compiled(*arrays)


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 1e6, info.max, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)], dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_their_ulps_from_underflow_to_overflow(name, dtype, rng):
    function, exact, bound = FUNCTIONS[name]
    info = np.finfo(dtype)
    low, high = np.log(float(info.smallest_subnormal)), np.log(float(info.max))
    spread = np.exp(rng.uniform(low, high, 200)) * rng.choice([-1, 1], 200)
    ends = rng.uniform(low - 2, low + 40, 50), rng.uniform(high - 1, high + 1, 50)
    x = np.concatenate([spread, rng.normal(size=300), rng.uniform(-30, 30, 100), *ends]).astype(
        dtype
    )
    found = fused(function, x := np.concatenate([x, edges(dtype)]))
    with np.errstate(all="ignore"):
        wide = function(x.astype(float))
        rounded = wide.astype(dtype)
    # Far out, the exact value is too large or too small for mpmath too.
    is_plain = np.isfinite(rounded) & np.isfinite(x) & ((rounded != 0) | (abs(x) < 1e3)) & (x != 0)
    np.testing.assert_allclose(found[~is_plain], rounded[~is_plain], rtol=0, atol=0)
    assert (np.signbit(found) == np.signbit(rounded))[~np.isnan(rounded)].all()
    with mpmath.workdps(40), np.errstate(over="ignore"):
        for at, ours, near in zip(x[is_plain], found[is_plain], rounded[is_plain], strict=True):
            truth = (
                exact(mpmath.mpf(float(at))) if abs(at) < 1e3 or dtype == "float32" else float(near)
            )
            assert abs(float(ours) - truth) <= bound * mpmath.mpf(float(np.spacing(abs(near)))), at


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_have_numpys_special_cases(dtype):
    x, y = edges(dtype)[:, None], edges(dtype)
    with np.errstate(all="ignore"):
        expected = np.power(*map(np.ascontiguousarray, np.broadcast_arrays(x, y)))
    found = fused(np.power, x, y)
    np.testing.assert_allclose(found, expected, rtol=np.finfo(dtype).eps)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_every_half_widens_and_every_midpoint_rounds_as_in_numpy(half, device):
    def cast(x, dtype):
        return wb.function(lambda x: x.astype(dtype), backend="fused")(x)

    halves = np.arange(2**16, dtype="uint16").view(half)
    with np.errstate(all="ignore"):
        wide = halves.astype("float32")
        middle = wide[:-1] + (wide[1:] - wide[:-1]) / 2
        near = [np.nextafter(middle, end) for end in np.float32([-np.inf, np.inf])]
        x = np.concatenate([wide, middle, *near, edges("float32"), np.float32([65519.9, 65520])])
        expected = x.astype(half).astype("float32")
    rounded = device.run(cast, x, dtype=half).astype("float32")
    for found, exact in ((device.run(cast, halves, dtype="float32"), wide), (rounded, expected)):
        np.testing.assert_array_equal(found, exact)
        assert (np.signbit(found) == np.signbit(exact))[~np.isnan(exact)].all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2_000_000,), None),
        ((3, 600_000), 1),
        ((9, 30_000), 1),
        ((300_000, 5), 0),
        ((40_000, 50), 0),
    ],
)
def test_long_sums_are_as_good_as_pairwise_ones(shape, axis, dtype):
    """Equal terms are the worst case: each addition rounds the same way."""
    x = np.full(shape, 0.1, dtype)
    found = fused(lambda x: np.sum(x, axis), x)
    exact = float(x.flat[0]) * (x.size // found.size)
    np.testing.assert_allclose(found.astype(float), exact, rtol=3 * np.finfo(dtype).eps)
