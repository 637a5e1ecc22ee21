import functools
import math
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import workbench as wb

A = np.array([[1.0, 2, 4], [-3, 5, 0.5], [7, -1, 9]])


def doubled(x):
    return 2 * x


def said(solution, answer, *args):
    mark = wb.Exercise(solution, [args]).check(answer)
    assert not mark
    return repr(mark)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (None, "Put a function of (x) in the place of None"),
        (..., "in the place of the dots"),
        (3, "must be a function of (x), but it is a number"),
        (2 * A, "but it is an array of shape (3, 3)"),
        ("2 * x", "but it is text"),
        (lambda: 0, "but it takes ()"),
        (lambda x, y: 0, "but it takes (x, y)"),
        (lambda x: len(1), "It raised TypeError"),
        (lambda x: sys.exit(2), "It raised SystemExit: 2"),
        (lambda x: print(2 * x), "to print a value is not to return it"),
        (lambda x: ..., "The result is an ellipsis"),
        (lambda x: "2x", "The result is text"),
        (lambda x: doubled, "The result is a function"),
        (lambda x: (row for row in x), "The result is a generator"),
        (lambda x: {"x": x}, "a dict with the keys ['x']"),
        (lambda x: [x, 1], "a list of 2"),
        (lambda x: -2 * x, "has the wrong sign"),
        (lambda x: 2 * x.T, "is transposed"),
        (lambda x: 6 * x, "too large by a factor of 3, which is the batch size"),
        (lambda x: -x, "too small by a factor of 2, and has the wrong sign"),
        (lambda x: 0 * x, "is zero"),
        (lambda x: 2 * np.sqrt(x) ** 2, "NaN or an infinity. The result[1, 0] is nan"),
        (lambda x: x[0], "wrong shape: (3,), where the solution's has (3, 3)"),
        (lambda x: np.stack([x, x], axis=-1), "lacks a sum over axis 2"),
        (
            lambda x: 2 * x + (x == 5),
            "[1, 1] is 11, where the solution has 10. Wrong entries: 1 of 9",
        ),
        (lambda x: 2 * x + 1j, "is 2+1j"),
        (lambda x: 2 * x + 1e-7, "is 2.0000001, where"),
        (lambda x: 1e-310 * x, "is 1e-310, where"),
        (lambda x: np.ma.masked_less(2 * x, 0), "NaN"),
    ],
)
def test_each_slip_is_named(answer, words):
    assert words in said(doubled, answer, A)


@pytest.mark.parametrize("form", [np.ndarray.tolist, pd.DataFrame, np.float32, tuple])
def test_the_same_numbers_in_another_form_are_right(form):
    assert wb.Exercise(np.exp, [(A,)]).check(lambda x: form(np.exp(x)))


def test_a_tables_labels_count():
    errors = pd.Series({"euler": 0.1, "rk4": 1e-5})
    swapped = errors.set_axis(["rk4", "euler"])
    assert "has the rows ['rk4', 'euler']" in said(lambda: errors, lambda: swapped)
    assert "Put them in that order" in said(lambda: errors, lambda: errors[::-1])
    assert "has the columns" in said(errors.to_frame().transpose, swapped.to_frame().transpose)
    assert wb.Exercise(lambda: errors, [()]).check(lambda: errors.reset_index(drop=True))
    mixed = errors.reset_index(name="error")
    assert wb.Exercise(lambda: mixed, [()]).check(lambda: mixed.assign(error=[0.3 - 0.2, 1e-5]))
    assert "result['error']" in said(lambda: mixed, lambda: mixed.assign(error=1.0))


def test_it_shows_the_first_input_that_fails_and_the_hint_until_it_is_right():
    exercise = wb.Exercise(lambda x, n: x**n, [(2.0, 2), (3.0, 2), (4.0, 2)], hint="Not a product.")
    assert repr(exercise.check(lambda a, b: a * b)).endswith("x = 3.0, n = 2\nHint: Not a product.")
    assert repr(exercise.check(pow)) == "right: It passes all 3 cases."


def test_an_exception_is_named_with_the_students_line_and_escaped():
    def helper(x):
        return np.linalg.inv(0 * x)

    class UnprintableError(BaseException):
        def __str__(self):
            raise RuntimeError

    def throws(x, error):
        raise error

    words = said(doubled, lambda x: helper(x), A)
    assert "LinAlgError: Singular matrix" in words
    assert f"line {helper.__code__.co_firstlineno + 1}: return np.linalg.inv(0 * x)" in words
    check = wb.Exercise(doubled, [(1.0,)]).check
    assert "UnprintableError" in repr(check(functools.partial(throws, error=UnprintableError())))
    page = check(functools.partial(throws, error=ValueError("<script>")))._repr_html_()
    assert "&lt;script&gt;" in page
    assert "raise error" in page
    with pytest.raises(KeyboardInterrupt):
        check(functools.partial(throws, error=KeyboardInterrupt()))


def test_no_one_can_change_the_cases():
    def in_place(x):
        x *= 2
        return x

    mine = A.copy()
    exercise = wb.Exercise(in_place, [(mine,)])
    assert (mine == A).all()
    mine[:] = 0
    assert all(exercise.check(answer) for answer in (in_place, in_place, doubled))
    assert not exercise.check(np.zeros_like)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_small_number_is_not_zero_even_beside_a_large_one(dtype):
    assert "is 0, where the solution has 4.2" in said(
        lambda d: np.log1p(np.exp(-d)), lambda d: np.log(1 + np.exp(-d)), dtype(40)
    )
    assert "[1] is 0" in said(np.exp, lambda z: dtype([1, 0]), np.array([0, -40.0]))
    assert "[1] is 0" in said(np.exp, lambda z: np.float16([1, 0]), dtype([0, -40]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("solution", "answer"),
    [
        (np.sum, lambda x: sum(x.ravel()[::-1])),
        (lambda x: (x - x.mean(0)).sum(0), lambda x: x.sum(0) - len(x) * x.mean(0)),
        (lambda x: (x - x.mean(0)).sum(0), lambda x: np.zeros(4)),
        (lambda x: np.zeros(4), lambda x: (x - x.mean(0)).mean(0)),
        (lambda x: np.linalg.inv(x.T @ x) @ x.T @ x, lambda x: np.eye(4)),
        (lambda x: x.var(0), lambda x: np.float32(x).var(0)),
    ],
)
def test_another_order_is_right_at_any_size(solution, answer, dtype):
    rng = np.random.default_rng(0)
    cases = [(dtype(size * rng.normal(size=(30, 4))),) for size in (1e-9, 1, 1e9) for _ in range(3)]
    exercise = wb.Exercise(solution, cases)
    assert exercise.check(answer)
    assert not exercise.check(lambda x: answer(x) * 1.01 + 0.01 * abs(x).max())


@pytest.mark.parametrize(
    ("solution", "answer", "x"),
    [
        (lambda x: np.cosh(x) ** -2, lambda x: 1 - np.tanh(x) ** 2, 8.0),
        (lambda x: x - (x / 10).sum() * 10 / 9, lambda x: x - x.mean(), 7 * np.arange(9)),
        (np.exp, lambda x: np.exp(np.float32(x)), np.array([0, -200.0])),
        (wb.softmax, lambda x: wb.softmax(np.float64(x)), np.float16(A)),
    ],
    ids=["a textbook formula", "integers as data", "underflow in float32", "half precision"],
)
def test_rounding_is_forgiven_and_a_tenth_is_not(solution, answer, x):
    exercise = wb.Exercise(solution, [(x,)])
    assert exercise.check(answer)
    assert not exercise.check(lambda x: 1.1 * answer(x))


def test_a_jump_in_the_solution_and_a_large_count_excuse_nothing():
    assert "is 1.9999" in said(np.floor, lambda x: x - 1e-4, 2.0)
    assert "is 1000000000000001," in said(doubled, lambda n: 2 * n + 1, 5 * 10**14)


def test_nan_and_infinity_are_right_only_where_the_solution_has_them():
    x = np.array([-1.0, 0, 2])
    assert wb.Exercise(np.log, [(x,)]).check(lambda x: [math.nan, -math.inf, math.log(2)])
    assert "where the solution has nan" in said(np.log, lambda x: np.log(abs(x)), x)
    assert "where the solution has -inf" in said(np.log, lambda x: np.log(x + 1e-300), x)


@dataclass
class Fit:
    slope: float
    name: str


def test_trees_are_compared_part_by_part():
    def solution(x):
        return {"pair": (x, x[0]), "fit": Fit(x.sum(), "line")}

    def changed(**parts):
        return lambda x: solution(x) | parts

    assert wb.Exercise(solution, [(A,)]).check(changed(pair=[A.tolist(), pd.Series(A[0])]))
    words = said(solution, changed(pair=(-A, A[0]), fit=Fit(2 * A.sum(), "line")), A)
    assert "result['pair'][0] has the wrong sign" in words
    assert "result['fit'].slope is too large by a factor of 2" in words
    assert "tuple of 1, where the solution has a tuple of 2" in said(
        solution, changed(pair=(A,)), A
    )
    assert "'curve', where" in said(solution, changed(fit=Fit(A.sum(), "curve")), A)
    assert "keys ['pair', 'fit']" in said(solution, lambda x: {"pair": 1}, A)


def is_near_two(number):
    assert abs(number - 2) < 0.1, f"It is off by {number - 2:g}."


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (np.array(2.05), "right"),
        (3, "It is off by 1."),
        (None, "Put a number in the place of None"),
        (np.nan, "finite number"),
        ("2", "but it is text"),
        ([2], "but it is a list of 1"),
        (True, "but it is a bool"),
        (doubled, "but it is a function"),
    ],
)
def test_a_test_gets_only_a_number_where_the_solution_is_one(answer, words):
    mark = wb.Exercise(2, [is_near_two]).check(answer)
    assert words in repr(mark)
    assert bool(mark) == (words == "right")


def test_a_test_tells_its_own_assertion_from_the_students():
    def is_odd(f):
        if f(-1) != -f(1):
            raise AssertionError

    def asserts(x):
        assert x > 0, "mine"

    check = wb.Exercise(doubled, [is_odd]).check
    assert repr(check(abs)) == "wrong: It fails this test: raise AssertionError"
    assert "It raised AssertionError: mine" in repr(check(asserts))
    assert not wb.Exercise(2, [lambda n: None if n == 2 else False]).check(3)


@pytest.mark.parametrize(
    ("solution", "cases", "words"),
    [
        (doubled, [], "at least one"),
        (doubled, None, "at least one"),
        (None, [(1.0,)], "solution is None"),
        (doubled, [1.0], r"cases\[0\] is a number. Make it a tuple"),
        (doubled, (A,), r"as in \(x,\)"),
        (doubled, [(1.0,), (None,)], r"fails on cases\[1\]. It raised TypeError"),
        (lambda x: None, [(1.0,)], "returns None"),
        (lambda x: np.random.default_rng().random(), [(1.0,)], "Two runs"),
        (2, [()], "must be a test"),
        (3, [is_near_two], "off by 1"),
        (3, [lambda n: n == 3], "must assert"),
    ],
)
def test_a_teachers_mistake_is_an_error_at_once(solution, cases, words):
    with pytest.raises(ValueError, match=words):
        wb.Exercise(solution, cases)
