import numpy as np
import pytest

import workbench as wb
from workbench.checks import planted

WORDS = ("sign", "factor", "transposed", "shape", "zero", "regulariser", "isolated", "NaN")


def spoil_two(g, w):
    return g + np.isin(np.arange(g.size).reshape(g.shape), (3, 7))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("n", [4, 20])
@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda g, w: -g, "wrong sign"),
        (lambda g, w: 17 * g, "too large by a factor of 17, which is the batch size."),
        (lambda g, w: g / 17, "too small by a factor of 17, which is the batch size."),
        (lambda g, w: g / 2, "too small by a factor of 2."),
        (lambda g, w: g.T, "transposed"),
        (lambda g, w: g[0], "wrong shape"),
        (lambda g, w: 0 * g, "is zero"),
        (lambda g, w: g - 0.2 * w, "0.2·w, as from a forgotten regulariser"),
        (spoil_two, "isolated entries"),
        (lambda g, w: g * np.nan, "NaN"),
        (lambda g, w: np.sin(5 * g), ""),
    ],
)
def test_each_slip_is_named_and_no_other(slip, words, n, dtype, rng):
    X, w = rng.normal(size=(17, n)), (rng.normal(size=(n, n)) / n).astype(dtype)

    def f(w):
        return np.mean(np.sum(np.tanh(X @ w), axis=1)) + 0.1 * np.sum(w**2)

    report = wb.check_gradient(f, w, gradient=lambda w: slip(wb.grad(f)(w), w))
    assert report.verdict == "wrong"
    assert words in report.diagnosis
    assert [word for word in WORDS if word in report.diagnosis] == [
        word for word in WORDS if word in words
    ]


def test_one_number_gets_a_factor_only_if_it_is_whole():
    assert "factor of 2." in wb.check_gradient(np.square, 3.0, gradient=3.0).diagnosis
    assert "factor" not in wb.check_gradient(np.square, 3.0, gradient=5.0).diagnosis


def test_a_pullback_that_ignores_its_cotangent_is_caught():
    lazy = wb.custom_gradient(lambda x: (np.sum(x**2), lambda g: (2 * x,)))
    assert "ignores its incoming gradient" in wb.check_gradient(lazy, np.arange(3.0)).diagnosis


@pytest.mark.parametrize(
    ("bug", "wrong", "words"),
    [
        ("bug 1", "b1", "batch size"),
        ("bug 2", "W1", "transposed"),
        ("bug 3", "W2", "regulariser"),
        ("bug 4", "W1 b1", "sign"),
        ("bug 5", "W1 b1", "At "),
        ("bug 6", "b1", "shape"),
        ("bug 7", "b1", "zero"),
        ("bug 8", "W1", "isolated"),
        ("no bug", "", "agrees"),
    ],
)
def test_the_planted_bugs(bug, wrong, words):
    _, names = planted.network(bug)
    report = wb.check_gradient(names["loss"], *names["point"], gradient=names["gradient"])
    assert [
        name for name, leaf in report.leaves.items() if leaf.verdict != "right"
    ] == wrong.split()
    assert words in report.diagnosis


@pytest.mark.parametrize(
    ("f", "x", "gradient", "words"),
    [
        (lambda x: np.sum(np.tanh(x)), np.ones(3), np.tanh, "At "),
        (lambda x: np.sum(np.maximum(x, 0)), np.zeros(3), np.full(3, 3.0), "At "),
        (lambda x: 1.0, np.arange(3.0), lambda x: 2 * x, "The function does not depend on x"),
        (np.sum, np.arange(3.0), lambda x: 1 + x * (x - 1) + 0.1 * x, "At "),
        (
            lambda x: np.sum(np.exp(x)),
            np.arange(3.0),
            lambda x: np.exp(x) + x / 10,
            "The gradient of x has a term 0.1·x too many",
        ),
    ],
)
def test_a_coincidence_is_no_pattern(f, x, gradient, words):
    assert wb.check_gradient(f, x, gradient=gradient).diagnosis.startswith(words)
