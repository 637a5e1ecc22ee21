import math

import mpmath
import numpy as np
import pytest
import scipy.special
from hypothesis import example, given
from hypothesis import strategies as st

import workbench as wb

TOLERANCES = {"float32": 1e-6, "float64": 2e-15}


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


SIGNS = st.sampled_from([-1, 1])
LAMBDAS = st.just(0.0) | st.floats(-4, 4) | st.builds(float.__mul__, powers_of_ten(-12, 0), SIGNS)
DATA = powers_of_ten(-5, 6) | st.builds(lambda d, s: 1 + s * d, powers_of_ten(-12, -1), SIGNS)


@pytest.fixture
def transform(backend, device):
    def transform(data, lambda1, lambda2=0.0, dtype="float64", **options):
        args = (np.array(x, dtype) for x in (data, lambda1, lambda2))
        return device.run(wb.box_cox, *args, backend=backend, **options)

    return transform


def exact(x, lambda1, lambda2, order=0):
    """Lᵏ⁺¹·f⁽ᵏ⁾(t), where f⁽ᵏ⁾ is a confluent hypergeometric function. Also t, and u."""
    with mpmath.workdps(60):
        u = mpmath.mpf(float(x)) + float(lambda2)
        t = float(lambda1) * mpmath.log(u)
        value = mpmath.log(u) ** (order + 1) * mpmath.hyp1f1(order + 1, order + 2, t) / (order + 1)
        return float(value), float(t), u


@pytest.mark.parametrize("dtype", TOLERANCES)
@given(x=DATA, lambda1=LAMBDAS, lambda2=st.sampled_from([0.0, 1.0, 0.1]))
@example(x=2.0, lambda1=1e-7, lambda2=0.0)
@example(x=2.0, lambda1=1e-8, lambda2=0.0)
@example(x=1e-8, lambda1=0.5, lambda2=1.0)
@example(x=1e-20, lambda1=0.0, lambda2=1.0)
def test_value_and_gradients_against_mpmath(backend, device, dtype, x, lambda1, lambda2):
    args = [np.array(v, dtype) for v in (x, lambda1, lambda2)]
    both = wb.value_and_grad(lambda *args: wb.box_cox(*args, backend=backend), (0, 1, 2))
    value, (by_data, by_lambda1, by_lambda2) = device.run(both, *args)
    expected, t, u = exact(*args)
    bound = TOLERANCES[dtype] * (1 + abs(t))
    assert float(value) == pytest.approx(expected, rel=bound, abs=0)
    assert float(by_lambda1) == pytest.approx(exact(*args, order=1)[0], rel=2 * bound, abs=1e-37)
    slope = float(u ** (mpmath.mpf(float(args[1])) - 1))
    assert float(by_data) == pytest.approx(slope, rel=bound * (1 + abs(math.log(u))), abs=0)
    assert by_lambda2 == by_data


@given(x=DATA, lambda1=LAMBDAS)
def test_second_lambda_derivative_against_mpmath(backend, x, lambda1):
    found = wb.grad(wb.grad(lambda lambda1: wb.box_cox(x, lambda1, backend=backend)))(lambda1)
    expected, t, _ = exact(x, lambda1, 0, order=2)
    assert found == pytest.approx(expected, rel=1e-14 * (1 + abs(t)), abs=0)


@pytest.mark.parametrize(
    ("x", "lambda1", "lambda2", "dtype", "expected"),
    [
        (1.5e154, 2, 0, "float64", 1.125e308),
        (2.5e19, 2, 0, "float32", 3.125e38),
        (1e300, 2, 0, "float64", np.inf),
        (1.5e308, 0, 1.5e308, "float64", math.log(3) + 308 * math.log(10)),
        (1e300, -3, 0, "float64", 1 / 3),
        (0, -52, 0, "float64", -np.inf),
        (np.inf, 0.5, 0, "float64", np.inf),
        (np.inf, 0, 0, "float32", np.inf),
        (np.inf, -0.5, 1, "float32", 2),
        (np.inf, -1e-10, 0, "float64", 1e10),
        (-np.inf, 0, 0, "float64", math.log(1e-6)),
        (-3, 1, 1, "float64", 1e-6 - 1),
        (np.nan, 0, 0, "float32", np.nan),
        (np.nan, 2, 0, "float64", np.nan),
        (1, np.nan, 0, "float64", np.nan),
        (1, 2, np.nan, "float64", np.nan),
    ],
)
def test_extremes(transform, x, lambda1, lambda2, dtype, expected):
    found = transform(np.full(19, x), lambda1, lambda2, dtype)
    np.testing.assert_allclose(found, expected, rtol=100 * TOLERANCES[dtype])


@pytest.mark.parametrize(
    ("x", "lambda1", "by_data", "by_lambda"),
    [
        (-1, 0, 0, math.log(1e-6) ** 2 / 2),
        (np.inf, -2, 0, 0.25),
        (np.inf, 1, 1, np.inf),
        (np.nan, 1, np.nan, np.nan),
    ],
)
def test_gradients_at_the_clamp_and_in_the_limit(backend, device, x, lambda1, by_data, by_lambda):
    gradient = wb.grad(lambda *args: wb.box_cox(*args, backend=backend), (0, 1))
    found = device.run(gradient, np.array(x, float), np.array(lambda1, float))
    np.testing.assert_allclose(found, [by_data, by_lambda], rtol=1e-14)


@pytest.mark.parametrize("width", range(1, 8))
def test_the_block_size_changes_nothing(transform, width, rng):
    x, lambda1 = rng.lognormal(size=(23, width)), rng.normal(size=width) * (np.arange(width) % 2)
    naive = transform(x, lambda1, 0.5, min_block_size=0)
    np.testing.assert_allclose(naive, scipy.special.boxcox(x + 0.5, lambda1), rtol=1e-12)
    for size in (1, 6, 256, 10**12):
        np.testing.assert_array_equal(transform(x, lambda1, 0.5, min_block_size=size), naive)


@pytest.mark.parametrize(
    "shapes",
    [
        ((), (), ()),
        ((5, 3), (5, 1), (3,)),
        ((5, 1), (3,), ()),
        ((), (4,), (2, 1)),
        ((2, 5, 3), (5, 1), ()),
        ((5, 3), (1, 1, 3), (1,)),
        ((1, 4), (4,), (4,)),
        ((5, 0), (0,), ()),
    ],
)
def test_broadcasting(transform, shapes, rng):
    x, lambda1, lambda2 = (rng.uniform(0.5, 2, shape) for shape in shapes)
    expected = scipy.special.boxcox(x + lambda2, lambda1)
    np.testing.assert_allclose(transform(x, lambda1, lambda2), expected, atol=1e-14, strict=True)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("shape", "lambdas"), [((99_999, 7), (7,)), ((9, 70_000), (9, 1)), ((2, 300_000), (300_000,))]
)
def test_inputs_that_span_several_slabs(shape, lambdas, order, rng):
    x, lambda1 = (
        rng.uniform(1, 9, shape).astype("float16", order=order),
        rng.uniform(-1, 1, lambdas),
    )
    np.testing.assert_allclose(
        wb.box_cox(x, lambda1), scipy.special.boxcox(x.astype(float), lambda1), rtol=1e-3
    )


@given(y=st.floats(-5, 5), lambda1=LAMBDAS)
def test_the_inverse_against_mpmath(device, y, lambda1):
    found = device.run(wb.inverse_box_cox, np.array(y), np.array(lambda1))
    if (w := y * lambda1) < -1:
        assert np.isnan(found)
    elif w > -0.99:
        with mpmath.workdps(60):
            log = mpmath.log1p(mpmath.mpf(y) * lambda1) / lambda1 if lambda1 else y
            assert float(found) == pytest.approx(
                float(mpmath.exp(log)), rel=1e-14 / min(1, 1 + w), abs=0
            )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("lambda1", [-2, -0.5, 0.25, 0.5, 1, 2])
def test_the_inverses_gradient_at_the_edge_is_its_limit(device, lambda1, dtype):
    def inverse(y, at):
        return (1 + at * y) ** (1 / at)

    with mpmath.workdps(400):  # So near the edge that a float rounds each slope to its limit.
        near = (mpmath.mpf(10) ** -200 - 1) / lambda1
        limits = [mpmath.diff(inverse, (near, lambda1), order) for order in [(1, 0), (0, 1)]]
        inside = [mpmath.diff(inverse, (0.25, lambda1), order) for order in [(1, 0), (0, 1)]]
    limits = [float(x * mpmath.inf if abs(x) > 1e50 else mpmath.chop(x, 1e-50)) for x in limits]
    gradient = wb.grad(lambda *args: wb.inverse_box_cox(*args).sum(), (0, 1))
    y, lambdas = np.array([-1 / lambda1, 0.25, -2 / lambda1], dtype), np.full(3, lambda1, dtype)
    expected = np.array([limits, inside, [np.nan] * 2], float).T
    np.testing.assert_allclose(device.run(gradient, y, lambdas), expected, rtol=TOLERANCES[dtype])


@pytest.mark.parametrize(
    ("x", "lambda1", "lambda2"), [(1e-20, 0.5, 1), (1.5e154, 2, 0), (3, 0, 0), (np.inf, 0, 0)]
)
def test_round_trips(x, lambda1, lambda2):
    back = wb.inverse_box_cox(wb.box_cox(x, lambda1, lambda2), lambda1, lambda2)
    assert back == pytest.approx(x, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((np.ones((4, 3)), np.ones(2)), {}, r"lambda1 has shape \(2,\).*\(4, 3\)"),
        ((np.ones((4, 3)), 1, np.ones(4)), {}, "lambda2 has shape"),
        ((1, "half"), {}, "lambda1.*text"),
        ((1, None), {}, "lambda1"),
        ((1, 1), {"min_block_size": -1}, "min_block_size"),
    ],
)
def test_bad_arguments_are_named(args, options, message):
    with pytest.raises(ValueError, match=message):
        wb.box_cox(*args, **options)
