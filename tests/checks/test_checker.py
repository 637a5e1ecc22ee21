import math

import numpy as np
import pytest

import workbench as wb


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


def test_float32_cross_entropy_raises_no_false_alarm(rng):
    for _ in range(50):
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
    assert "shape (3, 2)" in report.diagnosis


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
