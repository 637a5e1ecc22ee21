"""The checker says "right" only of what it has seen."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize

import workbench as wb


class Model:
    def __init__(self):
        self.w = np.array([0.5, -2.0])

    def forward(self, x):
        return np.sum(np.tanh(self.w * x))


def squares(w):
    return np.sum(np.square(w))


@pytest.mark.parametrize(
    ("f", "gradient", "passes"),
    [(np.sin, 1.0, True), (np.abs, 0.5, True), (np.sin, 2.0, False), (np.sqrt, 1.0, False)],
)
def test_a_report_is_true_where_assert_gradient_passes(f, gradient, passes):
    assert bool(wb.check_gradient(f, 0.0, gradient=gradient)) is passes


def test_a_function_that_never_moves_is_no_evidence():
    model = Model()
    report = wb.check_gradient(lambda w: model.forward(np.ones(2)), model.w)
    assert (report.verdict, "never moved" in report.diagnosis) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (squares, np.zeros(3)),
        (lambda w: np.sum(w**4), np.zeros(3)),
        (lambda w: w[0] * w[1] * w[2], np.zeros(3)),
        (lambda w: np.sum(np.maximum(w, 0)), np.array([-500.0, -1])),
        (lambda w: np.sum(np.tanh(w)), np.array([500.0, 600])),
    ],
)
def test_a_right_gradient_passes_where_it_is_zero(f, x):
    for gradient in (None, wb.grad(f), np.zeros_like(x)):
        assert wb.check_gradient(f, x, gradient=gradient).verdict == "right"


def test_a_method_names_the_arrays_that_were_not_checked():
    assert "not the object's w." in wb.check_gradient(Model().forward, np.ones(2)).diagnosis


@pytest.mark.parametrize(
    ("f", "args", "gradient", "entry"),
    [
        (squares, ([1, 2.5],), lambda w: [999, 2 * w[1]], "w[0]"),
        (squares, ([1, 2.5],), [999, 5.0], "w[0]"),
        (squares, ([1, 2.5],), lambda w: np.array([0, 2 * w[1]]), "w[0]"),
        (lambda p: p["w"] + p["b"], ({"w": 1.5, "b": 0},), {"w": 1, "b": 999}, "p['b']"),
        (lambda x, y: x * y, (1, 2.5), lambda x, y: (999, x), "x"),
    ],
)
def test_a_whole_number_with_a_slope_is_checked(f, args, gradient, entry):
    report = wb.check_gradient(f, *args, gradient=gradient)
    assert (report.verdict, str(report.worst)) == ("wrong", entry)


def test_an_array_may_be_the_gradient_of_a_list():
    report = wb.check_gradient(scipy.optimize.rosen, [1, 1.0], gradient=scipy.optimize.rosen_der)
    assert (report.verdict, list(report.leaves)) == ("right", ["x[0]", "x[1]"])


@pytest.mark.parametrize(
    ("f", "args", "gradient", "skipped"),
    [
        (lambda w, k: w[k] ** 2, (np.ones(2), 1), lambda w, k: 2 * w * np.eye(2)[k], "k"),
        (lambda w, y: squares(w - y), (np.ones(2), np.arange(2)), lambda w, y: 2 * (w - y), "y"),
        (lambda w, n: w[0] * w[1] * n, ((1.0, 2.0), 3), lambda w, n: (w[1] * n, w[0] * n), "n"),
        (lambda w, n: squares(w) / n, (np.ones(2), 3), None, "n"),
        (
            lambda p: p["w"] / p["n"],
            ({"w": 1.5, "n": 3},),
            lambda p: {"w": 1 / p["n"], "n": 0},
            "p['n']",
        ),
    ],
)
def test_labels_indices_and_sizes_are_skipped_and_named(f, args, gradient, skipped):
    report = wb.check_gradient(f, *args, gradient=gradient)
    assert report.verdict == "right"
    assert f"Whole numbers with no slope are not checked: {skipped}." in report.diagnosis


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize(
    ("f", "x", "gradient"),
    [
        (squares, [0, 0, 0], lambda w: -2 * w),
        (squares, [0] * 100, lambda w: -2 * w),
        (lambda w: w[0] ** 2 * w[1], [0.5, 1], lambda w: np.array([2 * w[0], w[0] ** 2])),
        (lambda w: w**3, 1, lambda w: 3 * w),
        (lambda A: np.sum(A**3), np.eye(2), lambda A: 3 * A),
        (lambda w: np.sum(np.abs(w)), [0, 0], lambda w: -np.sign(w)),
    ],
)
def test_a_mistake_that_the_point_hides_is_found_nearby(f, x, gradient, dtype):
    report = wb.check_gradient(f, np.array(x, dtype), gradient=gradient)
    assert (report.verdict, "hides the mistake" in report.diagnosis) == ("wrong", True)


@pytest.mark.parametrize("gradient", [np.zeros(2), lambda w: np.zeros(2)])
def test_values_cannot_be_tried_elsewhere_so_they_get_a_hint(gradient):
    report = wb.check_gradient(squares, np.zeros(2), gradient=gradient)
    assert (report.verdict, "can hide a mistake" in report.diagnosis) == ("right", True)


def test_a_cause_must_hold_at_a_second_point():
    report = wb.check_gradient(lambda x: x**3, 0.5, gradient=lambda x: 3 * x)
    assert (report.verdict, "factor" in report.diagnosis) == ("wrong", False)


SYMMETRIC = np.array([[2.0, 0.5], [0.5, 3]])


@pytest.mark.parametrize(
    ("f", "x", "gradient"),
    [
        (lambda A: np.linalg.slogdet(A)[1], SYMMETRIC, np.linalg.inv),
        (
            lambda A: np.linalg.slogdet(A)[1],
            np.tril(SYMMETRIC),
            lambda A: np.linalg.inv(np.tril(A)).T,
        ),
        (lambda p: p[0] / p.sum(), np.array([1.0, 0]), lambda p: np.array([1, 0]) - p[0]),
        (
            lambda u: u[0] / np.hypot(*u),
            np.array([0.6, -0.8]),
            lambda u: np.array([1, 0]) - u[0] * u,
        ),
    ],
)
def test_the_nearby_point_keeps_a_constraint_that_the_formula_needs(f, x, gradient):
    assert wb.check_gradient(f, x, gradient=gradient).verdict == "right"


@pytest.mark.parametrize(
    ("f", "x", "gradient", "verdict"),
    [
        (np.max, [1, 1, 1], [0, 0, 0], "wrong"),
        (np.max, [1, 1, 1], [1, 1, 1], "wrong"),
        (np.max, [1, 1, 1], [0.5, 0.4, 0], "wrong"),
        (np.max, [1, 1, 1], [0, 1, 0], "kink"),
        (np.max, [1, 1, 0], [0.5, 0.5, 0], "kink"),
        (np.linalg.norm, [0, 0, 0], [1, 1, 1], "wrong"),
        (np.linalg.norm, [0, 0, 0], [0.5, 0.5, 0.5], "kink"),
        (np.median, [1, 1, 1], [0, 1, 0], "kink"),
        (np.median, [1, 1, 1], [0, 0, 0], "wrong"),
        (np.median, [1, 1, 1], [1, 1, 1], "wrong"),
        (np.median, [1, 1, 1], [2, -1, 0], "inconclusive"),
    ],
)
def test_only_a_subgradient_is_a_kink(f, x, gradient, verdict):
    assert wb.check_gradient(f, np.array(x, float), gradient=np.array(gradient)).verdict == verdict


def test_a_tie_may_span_arguments():
    assert wb.check_gradient(np.maximum, 1.0, 1.0, gradient=(1.0, 1.0)).verdict == "wrong"
    assert wb.check_gradient(np.maximum, 1.0, 1.0).verdict == "kink"


@pytest.mark.parametrize("gradient", [lambda x: 0 * x, lambda x: np.ones_like(x), lambda x: x > 0])
def test_relu_at_zero_may_have_either_slope(gradient):
    assert wb.check_gradient(lambda x: np.maximum(x, 0), 0.0, gradient=gradient).verdict == "kink"


GAPPED = [
    np.ma.masked_equal([1.0, 9999, 4], 9999),
    pd.Series([1.0, None, 4]),
    pd.Series([1.0, None, 4], dtype="Float64"),
]


@pytest.mark.parametrize("data", GAPPED)
def test_a_missing_entry_stays_missing(data):
    def f(d):
        return (d**2).mean()

    assert wb.check_gradient(f, data, gradient=lambda d: d).verdict == "right"
    assert wb.check_gradient(f, data, gradient=lambda d: 2 * d / 3).verdict == "wrong"
    assert wb.check_gradient(f, data, gradient=np.array([1.0, 9999, 4])).worst.index == (1,)
    wb.assert_gradient(lambda w, d: (w * d).sum(), 1.0, data, argnums=0, gradient=5.0)
    with pytest.raises(ValueError, match="d has masked or missing entries"):
        wb.check_gradient(f, data)


def test_pandas_objects_keep_their_labels_and_their_methods():
    s = pd.Series([1.0, 2, 4], index=list("abc"))
    wb.assert_gradient(lambda s: s.var(), s, gradient=lambda s: (s - s.mean())[::-1])
    frame = pd.DataFrame({"a": [1.0, 2], "b": [3, 5]})
    wb.assert_gradient(lambda d: d.a @ d.b, frame, gradient=lambda d: d.assign(a=d.b, b=d.a))
    wb.assert_gradient(squares, frame)


@pytest.mark.parametrize(
    ("f", "gradient"),
    [
        (lambda x: np.sum(np.maximum(x, 0)), lambda x: 1.0 * (x < 0)),
        (lambda x: np.sum(np.maximum(x, x / 10)), lambda x: np.where(x < 0, 0.5, 1)),
    ],
)
def test_a_kink_hides_no_mistake_on_either_side(f, gradient):
    assert wb.check_gradient(f, np.zeros(3), gradient=gradient).verdict == "wrong"


def test_a_whole_number_at_its_minimum_is_checked():
    assert wb.check_gradient(lambda x: (x - 3) ** 2, 3, gradient=lambda x: 2 * (x - 3))
    report = wb.check_gradient(lambda x, y: x * x + y * y, 1, 0, gradient=lambda x, y: (2 * x, y))
    assert (report.verdict, str(report.worst)) == ("wrong", "y")


@pytest.mark.parametrize(
    ("f", "args", "gradient"),
    [
        (lambda p: np.log(p.clip(0, 1)).sum(), [np.array([0.2, 0.995])], lambda p: 1 / p),
        (
            lambda p, t: t @ np.log(p),
            [np.array([0.2, 0.6]), np.array([0.0, 1])],
            lambda p, t: (np.where(t == 1, 1 / p, 0), np.log(p)),
        ),
        (lambda A: np.linalg.det(A), [np.diag([2.0, 3])], lambda A: np.diag(np.diag(A)[::-1])),
        (lambda W: squares(W), [SYMMETRIC], lambda W: 2 * W.T),
    ],
    ids=["probabilities", "labels", "diagonal", "symmetric"],
)
def test_a_formula_that_holds_only_for_points_of_this_kind_passes_with_a_word(f, args, gradient):
    report = wb.check_gradient(f, *args, gradient=gradient)
    assert (report.verdict, "but wrong at" in report.diagnosis) == ("right", True)


def test_a_gradient_for_symmetric_changes_is_named():
    report = wb.check_gradient(
        lambda A: np.log(np.linalg.eigvalsh(A)).sum(), SYMMETRIC, gradient=np.linalg.inv
    )
    assert "begin f with (A + A.T) / 2" in report.diagnosis


def test_a_slope_too_steep_for_any_step_is_not_blamed():
    report = wb.check_gradient(lambda x: x / max(abs(x), 1e-14), 0.0, gradient=1e14)
    assert report.verdict == "inconclusive"
    assert wb.check_gradient(lambda x: np.tanh(1e4 * x), 0.0, gradient=2e4).verdict == "wrong"


@pytest.mark.parametrize("size", [5, 8])
def test_a_tie_in_float32_has_its_subgradients(size):
    x = np.ones(size, np.float32)
    assert wb.check_gradient(np.max, x).verdict == "kink"
    assert wb.check_gradient(lambda x: np.sort(x)[3], x, gradient=x / size).verdict == "kink"


def test_a_loss_beside_its_gradient_is_named():
    with pytest.raises(ValueError, match="and nothing else"):
        wb.check_gradient(squares, np.ones(2), gradient=lambda w: (squares(w), 2 * w))


def test_a_gradient_that_sees_stored_arrays_is_told_to_pass_values():
    w = np.array([0.3, -0.6])
    kept = 2 * w

    def gradient(x):
        return kept + 0 * x

    assert "pass its values" in wb.check_gradient(squares, w, gradient=gradient).diagnosis
    assert wb.check_gradient(squares, w, gradient=gradient(w))
    assert "values" not in wb.check_gradient(squares, 0.0, gradient=lambda x: -x).diagnosis
