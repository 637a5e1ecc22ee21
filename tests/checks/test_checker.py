import math
import tracemalloc

import numpy as np
import pytest

import workbench as wb
from benchmarks.gradients import cases
from tests.support.cases import further


def relu(x):
    return np.maximum(x, 0)


@pytest.mark.parametrize(
    ("f", "x", "gradient", "verdict"),
    [
        (np.log, 1e-7, 1e7, "right"),
        (math.log, 1e-7, 1e7, "right"),
        (np.square, 1e12, 2e12, "right"),
        (np.abs, 1e-7, 1.0, "right"),
        (np.exp, 1e-200, 1.0, "right"),
        (np.sin, 1e6, np.cos(1e6), "right"),
        (np.cos, 0.0, 0.0, "right"),
        (lambda x: np.exp(-1e6 * x * x), 1e-3, -2e3 / np.e, "right"),
        (lambda x: float(np.sin(np.float32(x))), 1.0, np.cos(1), "right"),
        (relu, -1e-3, 0.0, "right"),
        (relu, -1e-3, 1.0, "wrong"),
        (relu, 0.0, 0.0, "kink"),
        (relu, 0.0, 1.0, "kink"),
        (relu, 0.0, 3.0, "wrong"),
        (lambda x: 1e-6 * np.sin(x), 1.0, 0.0, "wrong"),
        (np.sin, 1.0, np.cos(1) * 1.0005, "wrong"),
        (np.sin, 1.0, np.cos(1) * (1 + 1e-8), "wrong"),
        (np.sin, 1.0, np.nan, "wrong"),
        (np.log, -1.0, -1.0, "inconclusive"),
        (np.sqrt, 0.0, 1.0, "inconclusive"),
        (np.sign, 0.0, 0.0, "inconclusive"),
        (lambda x: 1e20 + x, 1.0, 1.0, "inconclusive"),
        (lambda x: x + np.random.default_rng().random(), 1.0, 1.0, "inconclusive"),
        (np.sum, np.zeros(0), np.zeros(0), "inconclusive"),
    ],
)
def test_verdicts(f, x, gradient, verdict):
    assert wb.check_gradient(f, x, gradient=gradient).verdict == verdict


@pytest.mark.parametrize("draws", [10, *further(50)])
def test_float32_cross_entropy_raises_no_false_alarm(draws, rng):
    for _ in range(draws):
        z, y = rng.normal(size=(2, 3)).astype("float32"), rng.dirichlet(np.ones(3), 2)
        assert wb.check_gradient(wb.softmax_cross_entropy, z, y, argnums=0).verdict == "right"


def test_a_formula_that_loses_its_digits_in_float32_is_wrong():
    def textbook_slope(a):
        return (a * 2**a * np.log(np.float32(2)) - 2**a + 1) / a**2

    report = wb.check_gradient(
        lambda a: wb.box_cox(2.0, a), np.float32(1e-4), gradient=textbook_slope
    )
    assert report.verdict == "wrong"


@pytest.mark.parametrize("shape", [(8, 5), (150, 100)])
def test_one_bad_entry_is_found(shape, rng):
    def f(weights):
        return np.sum(np.sin(weights))

    x = rng.normal(size=shape)
    gradient = np.cos(x)
    assert wb.check_gradient(f, x, gradient=gradient).verdict == "right"
    gradient[6, 3] += 1
    report = wb.check_gradient(f, x, gradient=gradient)
    assert (report.verdict, report.worst.argument, report.worst.index) == (
        "wrong",
        "weights",
        (6, 3),
    )
    assert report.max_error == pytest.approx(1)
    assert "weights[6, 3]" in str(report)


def test_kinks_in_a_large_array_do_not_hide_a_bad_entry(rng):
    x = rng.normal(size=500)
    x[:3] = 0
    gradient = np.sign(x)
    assert wb.check_gradient(lambda x: np.abs(x).sum(), x, gradient=gradient).verdict == "kink"
    gradient[400] = 0
    assert wb.check_gradient(lambda x: np.abs(x).sum(), x, gradient=gradient).worst.index == (400,)


def test_each_leaf_has_a_verdict_and_integers_are_left_alone():
    def f(params, power):
        return np.sum(params["<w>"] ** power) * params["b"]

    def gradient(params, power):
        return {"<w>": power * params["<w>"] ** (power - 1), "b": np.sum(params["<w>"] ** power)}

    report = wb.check_gradient(f, {"<w>": np.array([1.0, 2.0]), "b": 3.0}, 2, gradient=gradient)
    verdicts = {name: leaf.verdict for name, leaf in report.leaves.items()}
    assert verdicts == {"params['<w>']": "wrong", "params['b']": "right"}
    assert "<w>" not in report._repr_html_()


def test_second_order_catches_what_first_order_cannot():
    def square(x):
        held = wb.stop_gradient(x)
        return 2 * x * held - held * held

    assert wb.check_gradient(square, 3.0).verdict == "right"
    assert wb.check_gradient(square, 3.0, order=2).verdict == "wrong"


def test_code_that_writes_to_its_argument_harms_nothing():
    def f(x):
        x *= 2
        return x.sum()

    x = np.ones(2)
    assert wb.check_gradient(f, x, gradient=np.full(2, 2.0)).verdict == "right"
    assert x.tolist() == [1, 1]


def test_a_wrong_shape_is_said_plainly():
    report = wb.check_gradient(np.sum, np.ones((2, 3)), gradient=np.ones((3, 2)))
    assert report.verdict == "wrong"
    assert "shape: (3, 2)" in report.diagnosis


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((np.sin, 3), {}, "Write 3.0"),
        ((np.sin, 1.0), {"order": 3}, "order"),
        ((np.sin, 1.0), {"order": 2, "gradient": np.cos}, "hand-written"),
        ((np.sin, np.ones(2)), {"gradient": np.cos}, "one number"),
        ((np.multiply, 1.0, 2.0), {"gradient": 2.0}, "each checked argument"),
    ],
)
def test_bad_calls_say_what_to_do(args, options, message):
    with pytest.raises(ValueError, match=message):
        wb.check_gradient(*args, **options)


def test_one_bad_entry_among_a_million_is_found_in_little_memory(rng):
    x = rng.normal(size=10**6)
    gradient = 2 * x
    gradient[123_456] += 1
    tracemalloc.start()
    report = wb.check_gradient(lambda x: x @ x, x, gradient=gradient)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report.verdict, report.worst.index) == ("wrong", (123_456,))
    assert "isolated" in report.diagnosis
    assert peak < 30 * x.nbytes


@pytest.mark.parametrize("size", [5, 3000])
def test_an_error_as_large_as_the_report_says_it_would_see_is_seen(size, rng):
    x = rng.normal(size=size)
    report = wb.check_gradient(lambda x: np.sin(x).sum(), x, gradient=np.cos)
    assert report.detectable < 1e-5
    for i in (0, np.abs(x).argmin()):
        spoiled = np.cos(x) + report.detectable * (np.arange(size) == i)
        assert wb.check_gradient(lambda x: np.sin(x).sum(), x, gradient=spoiled).verdict == "wrong"


@pytest.mark.parametrize("pairs", [14, *further(56)])
def test_generated_gradients_are_all_classified(pairs):
    for case in cases(pairs, seed=2):
        verdict = wb.check_gradient(case.f, case.x, gradient=case.gradient).verdict
        assert verdict == ("right" if case.right else "wrong"), case.label


def test_the_curve_falls_with_the_square_of_the_step():
    steps, gaps = wb.check_gradient(np.exp, 1.0).worst.curve[:4].T
    np.testing.assert_allclose(gaps, np.e * steps**2 / 6, rtol=1e-3)


def test_many_kinks_never_let_an_error_pass():
    def f(x):
        return np.abs(x).sum()

    x = np.repeat([0.0, 1.0], [500, 1000])
    assert wb.check_gradient(f, x).verdict == "inconclusive"
    assert wb.check_gradient(f, x, gradient=np.append(x[:-1], -1)).worst.index == (1499,)


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize(
    "f",
    [
        lambda w: np.sum(w.astype("float32") ** 2) + np.sum(w**2),
        lambda w: w / np.sqrt(np.mean(w.astype("float32") ** 2)).astype(w.dtype),
    ],
)
def test_a_function_that_works_partly_in_float32_is_not_called_wrong(f, size, rng):
    verdicts = {wb.check_gradient(f, rng.uniform(0.3, 2, size)).verdict for _ in range(3)}
    assert verdicts <= ({"right"} if size == 3 else {"right", "inconclusive"})


@pytest.mark.parametrize("noise", [0, 1])
def test_float32_at_a_minimum_is_right(noise, rng):
    X = rng.normal(size=(32, 5)).astype("float32")
    y = X.sum(axis=1) / 3 + noise * rng.normal(size=32).astype("float32")
    wb.assert_gradient(lambda w: np.mean((X @ w - y) ** 2), np.linalg.lstsq(X, y)[0])


def test_a_small_entry_beside_a_large_one_is_never_called_right_unseen():
    def f(w):
        return 1e6 * w[0] ** 2 + w[1] ** 2

    given = np.float32([2e6, -2])
    assert wb.check_gradient(f, np.ones(2, "float32"), gradient=given).verdict == "inconclusive"


def test_a_function_that_refuses_float64_is_checked_in_its_own_precision(rng):
    def f(x):
        if x.dtype != "float32":
            raise TypeError("float32 only")
        return np.sum(np.sin(x))

    for size in (4, 100):
        x = rng.uniform(0.2, 1, size).astype("float32")
        report = wb.check_gradient(f, x, gradient=np.cos)
        assert (report.verdict, "own precision" in report.diagnosis) == ("right", True)
        assert wb.check_gradient(f, x, gradient=np.sin).verdict == "wrong"


@pytest.mark.parametrize("culprit", ["f", "The gradient"])
def test_an_exception_says_whose_it_is(culprit):
    def broken(x):
        raise KeyError("oops")

    f, gradient = (broken, np.cos) if culprit == "f" else (np.sin, broken)
    with pytest.raises(KeyError, match=f"{culprit} raised this at the given point"):
        wb.check_gradient(f, 1.0, gradient=gradient)


def test_assert_gradient_passes_right_and_kink_only():
    wb.assert_gradient(np.sin, 1.0)
    wb.assert_gradient(relu, 0.0, gradient=1.0)
    for f, words in [(np.sin, "wrong: "), (lambda x: np.nan * x, "inconclusive: .*NaN")]:
        with pytest.raises(AssertionError, match=words):
            wb.assert_gradient(f, 1.0, gradient=2.0)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("width", [5, 100])
def test_a_bias_that_batch_norm_cancels_is_right(dtype, width, rng):
    def f(x, bias):
        h = x + bias
        return np.sum(np.tanh((h - h.mean(0)) / h.std(0)))

    wb.assert_gradient(f, *(rng.normal(size=s).astype(dtype) for s in [(7, width), width]))
