"""Entrywise functions at their hard points, against mpmath, NumPy and SciPy."""

import math

import mpmath as mp
import numpy as np
import onnxruntime
import pytest
from scipy import special, stats

import workbench as wb

INF, NAN = np.inf, np.nan
EDGES = np.array([-INF, -1e200, -2.5, -1, -1e-200, 0, 1e-9, 0.1, 0.5, 1, 3, 1e200, INF, NAN])


def traced(f, *args):
    return wb.vjp(f, *args)[0]


@pytest.mark.parametrize(
    ("f", "exact", "points"),
    [
        (np.sinc, mp.sincpi, [0, 1e-9, 1e-3, 0.31, 0.32, -2]),
        (np.arcsin, mp.asin, [1 - 1e-12]),
        (np.arccosh, mp.acosh, [1 + 1e-12, 1e100]),
        (np.arctanh, mp.atanh, [1e-12 - 1]),
        (special.log_expit, lambda x: -mp.log1p(mp.exp(-x)), [-50, 50]),
        (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [-1e6, -40, -11, 0, 10]),
        (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [-3, 6.9, 7, 1e6]),
        (special.rgamma, mp.rgamma, [-3, 0, 0.5, 30]),
        (special.gammaln, lambda x: mp.log(abs(mp.gamma(x))), [-2.3, 1e-8]),
        (lambda a: special.betaln(a, 0.5), lambda a: mp.log(mp.beta(a, 0.5)), [1001, 1e12]),
        (special.j1, lambda x: mp.besselj(1, x), [0]),
        (special.i1, lambda x: mp.besseli(1, x), [0, -2]),
        (lambda x: special.yn(2, x), lambda x: mp.bessely(2, x), [1.5]),
    ],
)
def test_two_derivatives_keep_their_digits(f, exact, points):
    for x in map(float, points):
        with mp.workdps(70):
            expected = [float(mp.diff(exact, x, n, h=mp.mpf("1e-25"))) for n in (1, 2)]
        found = wb.value_and_grad(wb.grad(f))(x)
        np.testing.assert_allclose(found, expected, rtol=2e-12, atol=1e-45)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.hypot, (0.0, 0.0), (0, 0)),
        (np.hypot, (3e-200, -4e-200), (0.6, -0.8)),
        (np.hypot, (3e300, 4e300), (0.6, 0.8)),
        (np.hypot, (-INF, 1.0), (-1, 0)),
        (np.arctan2, (3e200, 4e200), (0.16e-200, -0.12e-200)),
        (np.arcsinh, (-1e300,), (1e-300,)),
        (special.log_ndtr, (50.0,), (0,)),
        (np.mod, (1.0, 0.1), (1, -9)),
        (np.fmax, (NAN, 1.0), (0, 1)),
        (np.fmin, (1.0, 1.0), (0.5, 0.5)),
        (lambda y: special.xlogy(0, np.sqrt(y)), (0.0,), (0,)),
        (lambda y: special.rel_entr(0, y), (0.0,), (0,)),
        (lambda x: np.nan_to_num(x / x), (0.0,), (0,)),
        (lambda x: np.select([x > 0], [np.sqrt(abs(x))], x), (0.0,), (1,)),
        (lambda x: np.piecewise(x, [x > 0], [math.sqrt, lambda v: 3 * v]), (-1.0,), (3,)),
        (lambda x: np.interp(x, [0, 1], [0, 3], right=0), (1.0,), (3,)),
        (lambda x, y: np.interp(x, [1], [y]), (1.0, 2.0), (0, 1)),
        (lambda x: np.interp(x, [0, 1], [0, 3]), (INF,), (0,)),
        (lambda a, b: special.logsumexp([a, 0], b=[b, 1]), (1.0, 0.0), (0, math.e)),
        (lambda x: math.fsum([1e16, x, -1e16]) ** 2, (0.5,), (1,)),
        (lambda mu: stats.poisson.logpmf(0, mu), (0.0,), (-1,)),
        (lambda a: stats.gamma.pdf(-1, a), (2.0,), (0,)),
    ],
)
def test_gradients_at_hard_points(f, x, expected):
    with np.errstate(invalid="ignore"):
        found = wb.grad(f, tuple(range(len(x))))(*x)
    np.testing.assert_allclose(found, expected, rtol=1e-14)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.interp(x, [-1, 0, 0, 1, 1], [1, 2, 3, 4, 5]),
        lambda x: np.interp(x, [-3, -1, 0, 1, 4], [-INF, -INF, 0, INF, NAN]),
        lambda x: np.interp(x, [-INF, 0, INF], [1, 2, 3]),
        lambda x: np.isclose(x[:, None], x, atol=0.2, equal_nan=True) * 1.0,
        lambda x: np.fmax.outer(x, x),
        lambda x: np.round(x, 3),
        np.nan_to_num,
        special.factorial,
        lambda x: special.logsumexp(np.stack([x, 0 * x - 40]), axis=0, b=[[1], [2]]),
        lambda x: special.logsumexp(np.stack([x, np.ones_like(x)]), axis=0, b=[[0], [2]]),
        lambda x: special.softmax(np.stack([x, np.ones_like(x)]), axis=0),
        lambda x: special.log_softmax(np.stack([x, np.ones_like(x)]), axis=0),
        lambda x: stats.norm.logpdf(x[:, None], 1, x),
        lambda x: stats.expon.logpdf(x[:, None], scale=x),
        lambda x: stats.t.logpdf(0.5, x),
        lambda x: stats.gamma.logpdf(x[2:-3, None], x[2:-3]),
        lambda x: stats.beta.logpdf(x[2:-3, None], x[2:-3], 2),
        lambda x: stats.poisson.logpmf(x[2:-3, None], x[2:-3]),
        lambda x: stats.binom.logpmf(x[2:-3, None], x[2:-3, None, None], x[2:-3]),
    ],
)
@np.errstate(all="ignore")
def test_values_at_the_edges_are_the_librarys(f):
    np.testing.assert_allclose(traced(f, EDGES), f(EDGES), rtol=1e-13, atol=1e-15, strict=True)


def exported(f, *args):
    specs = [wb.TensorSpec(x.shape, x.dtype) for x in args]
    model = wb.function(f).get_concrete_function(*specs).to_onnx()
    running = onnxruntime.InferenceSession(model.SerializeToString())
    return running.run(
        None, {spec.name: x for spec, x in zip(model.graph.input, args, strict=True)}
    )


@np.errstate(all="ignore")
def test_onnx_formulas_hold_at_the_edges():
    def f(x, y):
        ones = [np.arcsin, np.arccos, np.arctan, np.sinh, np.arcsinh, np.arccosh, np.arctanh]
        ones += [special.logit, special.entr, np.trunc, np.exp2]
        twos = [np.arctan2, np.hypot, np.mod, np.floor_divide, special.xlogy]
        return [one(x) for one in ones] + [two(y[:, None], y) for two in twos]

    args = EDGES, EDGES[1:-2]
    for found, expected in zip(exported(f, *args), f(*args), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-13)


def test_onnx_in_float32_has_erf_and_numpys_remainder():
    def f(x):
        return special.erf(x), x % 0.1, x // 0.1

    x = np.float32([0.3, 0.5, 1, -2])
    np.testing.assert_allclose(exported(f, x), f(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("f", "x", "error"),
    [
        (lambda x: math.log(x), 0.0, ValueError),
        (lambda x: math.log(2, x), 1.0, ZeroDivisionError),
        (lambda x: math.sqrt(x), -1.0, ValueError),
        (lambda x: math.pow(x, 0.5), -1.0, ValueError),
        (lambda x: math.lgamma(x), -2.0, ValueError),
        (lambda x: math.exp(x), 1000.0, OverflowError),
        (lambda x: math.exp(x), np.ones(2), TypeError),
        (lambda x: math.dist([x], [1, 2]), 1.0, ValueError),
        (lambda x: special.multigammaln(x, 3), 0.5, ValueError),
        (lambda x: np.interp(x, [0, 1], [0, 1, 2]), 0.5, ValueError),
    ],
)
def test_a_librarys_own_errors_are_kept(f, x, error):
    with pytest.raises(error):
        wb.grad(f)(x)


@pytest.mark.parametrize(
    "f",
    [
        lambda v: special.jv(v, 2.0),
        lambda a: special.gammainc(a, 2.0),
        lambda b: special.betainc(1.0, b, 0.5),
    ],
)
def test_an_order_may_be_mapped_but_has_no_slope(f):
    orders = np.array([1.0, 2.5])
    np.testing.assert_array_equal(wb.vmap(f)(orders), f(orders))
    for g in (f, wb.function(f)):
        with pytest.raises(TypeError, match="by any argument but its last"):
            wb.grad(g)(1.5)


def test_a_complex_number_is_not_taken_for_its_real_part():
    with pytest.raises(TypeError, match="complex"):
        wb.vmap(lambda x: np.exp(1j * x).real)(np.ones(2))


def test_methods_of_ufuncs_write_to_out_and_follow_where():
    def f(x):
        out = np.zeros_like(x)
        np.maximum.accumulate(x, out=(out,))
        return out * np.logaddexp.reduce(x, where=x < 3, initial=-INF)

    x = np.array([1.0, 4.0, 2.0])
    np.testing.assert_allclose(traced(f, x), f(x), rtol=1e-15)
