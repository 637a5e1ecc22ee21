"""A right gradient is not blamed for f's rounding or chance, and a wrong one cannot hide there."""

import numpy as np
import pytest

import workbench as wb
from tests.support.cases import further

X, KEYS = np.random.default_rng(0).normal(size=(2, 20, 3))
FIT = np.array([0.7, -1.3, 2.1])


def cross_entropy(z):
    return z.max() + np.log(np.sum(np.exp(z - z.max()))) - z[0]


def attention(q):
    return np.sum(wb.softmax((KEYS @ q).astype("float32")).astype(q.dtype) @ X)


def cosine_ratio(x):
    return (1 - np.cos(x)) / x**2


HARD = {
    "softplus": (lambda z: np.log(1 + np.exp(z)), -40.0),
    "cross entropy": (cross_entropy, np.array([30.0, 0, 1])),
    "exact fit": (lambda w: np.mean((X @ w - X @ FIT) ** 2), np.linalg.lstsq(X, X @ FIT)[0]),
    "attention": (attention, FIT),
    "half precision": (cosine_ratio, np.float16(0.01)),
}
SLIPS = {
    "sign": lambda g: -g,
    "zero": lambda g: 0 * g,
    "1%": lambda g: 1.01 * g,
    "offset": lambda g: g + 1e-3,
}


@pytest.mark.parametrize("name", list(HARD)[:-1])
def test_a_right_gradient_is_right_where_f_rounds_coarsely(name):
    f, x = HARD[name]
    assert wb.check_gradient(f, x).verdict == "right"
    assert wb.check_gradient(f, x, gradient=wb.grad(f)).verdict == "right"
    assert wb.check_gradient(f, x, gradient=wb.grad(f)(x)).verdict != "wrong"


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("name", HARD)
def test_a_wrong_gradient_is_wrong_there(name, slip):
    f, x = HARD[name]
    assert wb.check_gradient(f, x, gradient=lambda x: SLIPS[slip](wb.grad(f)(x))).verdict == "wrong"


def test_a_function_that_loses_its_digits_is_told_so():
    report = wb.check_gradient(*HARD["half precision"])
    assert report.verdict == "inconclusive"
    assert report.diagnosis.startswith("In float16 the function gives 0 where float64 gives 0.49")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_normal_equations_at_an_exact_fit(dtype):
    A, w = X.astype(dtype), FIT.astype(dtype)
    gram, moment = A.T @ A, A.T @ (y := A @ w)
    for factor, verdict in [(2, "right"), (2.002, "wrong")]:
        report = wb.check_gradient(
            lambda w: np.sum((A @ w - y) ** 2),
            w,
            gradient=lambda w, c=factor: c * (gram @ w - moment),
        )
        assert report.verdict == verdict


def test_rounding_is_no_factor():
    f, x = HARD["exact fit"]
    assert wb.check_gradient(f, x, gradient=np.full(3, 1e-3)).diagnosis.startswith("At ")


def test_a_nan_where_the_slope_is_zero_is_wrong():
    assert wb.check_gradient(lambda w: w[0], np.ones(2), gradient=[1, np.nan]).worst.index == (1,)


@pytest.mark.parametrize("size", [2, *further(20, 200)])
def test_rare_dropout_is_never_called_wrong(size):
    for rng in map(np.random.default_rng, range(20)):
        report = wb.check_gradient(
            lambda x, rng=rng: np.sum(x * (rng.random(size) > 0.02)), np.arange(size) + 0.3
        )
        assert "dropout" in report.diagnosis
