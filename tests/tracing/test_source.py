"""Rewritten code does what the original does, and more only where a traced value meets a plain array."""

import collections
import contextlib
import dataclasses
import functools
import importlib.util
import linecache
import math
import threading
import traceback
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import scipy.stats

import workbench as wb

CALLS = 0
X = np.array([[1.0, 2.0], [3.0, 4.0]])
SPARSE = scipy.sparse.csr_matrix(np.triu(X))


def pair(w):
    return np.array([w[0] * w[1], w[1]])


class Base:
    def scaled(self, w):
        return 2 * pair(w)


class Model(Base):
    __offset = 1.0

    def __init__(self, w):
        self.__pair = np.asarray([w[0], w[1]])

    def scaled(self, w):
        return super().scaled(w) + self.__offset

    @property
    def vector(self):
        return np.array([*self.__pair])

    def __mul__(self, other):
        return np.array([self.__pair[0] * other])

    def __call__(self):
        return pair(self.__pair)

    @staticmethod
    def static(w):
        return pair(w)


@dataclasses.dataclass
class Built:
    w: object

    def __post_init__(self):
        self.made = np.array([self.w[0], self.w[0]])


@np.errstate(all="ignore")
def decorated(w):
    return pair(w)


@contextlib.contextmanager
def managed(w):
    yield np.array([w[1], w[0]])


def with_everything(w, scale=2.0, *more, shift: float = 1.0, **named):
    assert w.shape == (2,), "pytest rewrites this function too."
    total: float = 0
    match w.shape:
        case (n,):
            total += n * math.exp(w[0])
    rows = {k: np.array([w[k], scale]) for k in range(2)}
    first, *rest = (row for row in rows.values())
    with managed(w) as swapped:
        return (
            total
            + first @ rest[0]
            + (kept := swapped)[0] * kept[1]
            + shift
            + len(f"{w[0]:.1f}" + "%.1f" % w[1])  # noqa: UP031
        )


@functools.singledispatch
def by_kind(w):
    return w


by_kind.register(np.ndarray, pair)


def kinds(w):
    cycle = []
    cycle.append({"all": cycle})
    cycle.append({"all": cycle})
    answers = hasattr(w[0], "__len__"), isinstance(w[0], Iterable), type(w) is np.ndarray
    return w * np.dot([1, 2, 4], answers)


def draws(w):
    rows = np.outer([1, 2, 3, 4], w)
    for rng in (np.random.default_rng(0), np.random.RandomState(0)):
        rng.shuffle(rows)
        rows += rng.normal(w, w[0], size=(4, 2)) * rng.uniform(0, w) + rng.permutation(rows)
    return rows


REACHED = {
    "array": lambda w: np.array([[w[0], 1], [2.0, w[1] ** 2]]) @ w,
    "dot": lambda w: X.dot(w).dot(w),
    "math": lambda w: math.exp(w[0]) * float(w[1]) + w[0].item(),
    "sum of a list": lambda w: np.sum([w[0], w[1] ** 2]) + np.mean([w, w]),
    "isinstance": lambda w: w if isinstance(w, np.ndarray) and isinstance(w[0], float) else None,
    "super": lambda w: Model(w).scaled(w),
    "property": lambda w: Model(w).vector ** 2,
    "operator": lambda w: Model(w) * w[1],
    "callable": lambda w: Model(w)(),
    "static": Model.static,
    "dataclass": lambda w: Built(w).made,
    "decorated": decorated,
    "partial": functools.partial(lambda scale, w: scale * pair(w), 3),
    "callback": lambda w: sum(map(pair, [w, 2 * w])),
    "frozen": lambda w: scipy.stats.norm(w[0], scale=w[1]).logpdf(X) + scipy.stats.t(3).pdf(w),
    "frame": lambda w: np.sum((pd.DataFrame(X) @ w) * pd.DataFrame(X).dot(w)),
    "sparse": lambda w: SPARSE @ np.outer(w, w) @ SPARSE + SPARSE.dot(w) * (w @ SPARSE),
    "library callbacks": lambda w: (
        sum(map(math.exp, w)) * functools.partial(scipy.stats.norm.pdf, 1)(w)
    ),
    "kinds": kinds,
    "singledispatch": lambda w: by_kind(w),
    "deque": lambda w: np.mean(collections.deque([w, w * w]), axis=0),
    "vectorize": lambda w: np.vectorize(lambda a, b: a * b if a > 1 else math.exp(a))(w, X),
    "entries": lambda w: np.fromiter((i * t * t for (i,), t in np.ndenumerate(w)), float),
    "draws": draws,
    "syntax": with_everything,
}


@pytest.mark.parametrize("name", REACHED)
def test_the_users_code_is_reached_however_it_is_called(name):
    f, w = REACHED[name], np.array([0.5, 1.5])
    np.testing.assert_allclose(wb.vjp(f, w)[0], f(w), rtol=1e-14)
    assert wb.check_gradient(f, w, order=2).verdict == "right"


def test_pythons_max_and_min_need_no_values():
    def f(w):
        return max(0, w[0], 1 - w[1]) + min(w)

    for gradient in (
        wb.grad(f),
        wb.function(wb.grad(f)),
        lambda w: wb.vmap(wb.grad(f))(w[None])[0],
    ):
        assert gradient(np.array([3.0, 2.0])).tolist() == [1, 1]


def test_side_effects_happen_once_and_the_function_is_left_as_it_was():
    count, order = 0, []

    def note(k):
        order.append(k)
        return k

    def f(w):
        global CALLS
        nonlocal count
        CALLS, count = CALLS + 1, count + 1
        buffer = np.zeros(3)
        buffer[note(1)] += note(2) * w
        buffer[note(0)] = note(3)
        return buffer[1], sorted(locals()), set(globals()) == names

    calls, code, names = CALLS, f.__code__, set(globals())
    gradient, (variables, same_globals) = wb.grad(
        lambda w: (lambda r: (r[0], r[1:]))(f(w)), has_aux=True
    )(1.0)
    assert (gradient, CALLS - calls, count, order) == (2, 1, 1, [1, 2, 3, 0])
    assert (variables, same_globals, f.__code__) == (f(1.0)[1], True, code)


def test_a_global_or_a_nonlocal_keeps_a_value_and_not_a_tracer():
    mean = 0.0

    def f(w):
        nonlocal mean
        mean = 0.5 * mean + w
        return mean * w

    assert ([wb.grad(f)(2.0) for _ in range(2)], mean, type(mean)) == ([4, 5], 3, np.float64)


def stores_past_the_end(w):
    np.zeros(2)[5] = 1.0


def adds_to_nothing(w):
    Base().missing += 1


@pytest.mark.parametrize(
    "f",
    [
        stores_past_the_end,
        adds_to_nothing,
        lambda w: X[7],
        lambda w: np.zeros(-1),
        lambda w: {}[1],
        lambda w: CALLS(1),
    ],
)
def test_a_traceback_is_the_originals(f):
    def frames(run):
        with pytest.raises((LookupError, TypeError, ValueError, AttributeError)) as caught:
            run(1.0)
        last = traceback.extract_tb(caught.tb)[-1]
        return str(caught.value), last.filename, last.lineno, last.name, last.colno

    assert frames(wb.grad(f)) == frames(f)


def test_a_warning_names_the_users_line():
    def f(w):
        return w * np.log(np.zeros(()))

    with warnings.catch_warnings(record=True, action="always") as caught:
        wb.grad(f)(1.0)
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, f.__code__.co_firstlineno + 1)]


def test_another_thread_may_call_a_function_while_it_is_followed():
    inside, done, found = threading.Event(), threading.Event(), []

    def f(w):
        result = pair(w)
        inside.set(), done.wait(30)
        return np.sum(result * pair(w))

    code = pair.__code__
    thread = threading.Thread(target=lambda: found.append(wb.grad(f)(np.ones(2))))
    thread.start(), inside.wait(30)
    assert pair(np.ones(2)).tolist() == [1, 1]
    assert wb.jacobian(pair)(np.ones(2)).tolist() == [[1, 1], [0, 1]]
    done.set(), thread.join()
    assert (found[0].tolist(), pair.__code__) == ([2, 4], code)


def test_without_source_the_hooks_work_and_the_error_says_why_the_rest_does_not():
    text = "def fill(w):\n out = np.zeros_like(w)\n out[0] = w[1]\n out += w\n return out @ out"
    exec(text, namespace := {"np": np})
    assert wb.grad(namespace["fill"])(np.ones(2)).tolist() == [4, 6]
    for body in (
        "np.array([w[0]])",
        "X.dot(w)",
        "math.exp(w[0])",
        "np.zeros(2).__setitem__(0, w[0])",
    ):
        with pytest.raises((TypeError, ValueError), match="could not read this function's source"):
            wb.vjp(eval(f"lambda w: {body}"), np.ones(2))


def test_a_file_that_has_changed_is_not_mistaken_for_the_code_that_runs(tmp_path):
    (path := tmp_path / "edited.py").write_text("def f(w):\n    return w * 2 + w\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text("def f(w):\n    return w * 2 - w\n")
    linecache.checkcache()
    assert wb.grad(module.f)(1.0) == 3


def test_a_notebooks_cell_has_source():
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell()
    shell.run_cell(
        "import numpy as np\n%time pass\ndef f(w):\n    return np.array([w, w]).sum()\nf(1)"
    )
    assert wb.grad(shell.user_ns["f"])(1.0) == 2


def test_a_library_that_needs_numbers_is_named_at_the_users_line():
    def f(w):
        return scipy.optimize.brentq(lambda x: x - 1, 0, w)

    with pytest.raises(
        (TypeError, RuntimeError), match=r"brentq in scipy\.optimize.*custom_gradient"
    ) as caught:
        wb.grad(f)(2.0)
    lines = [frame.lineno for frame in traceback.extract_tb(caught.tb) if frame.name == "f"]
    assert lines == [f.__code__.co_firstlineno + 1]


def test_an_except_that_swallows_a_refusal_gets_a_warning():
    def f(w):
        try:
            return np.sum(np.fft.fft(w).real)
        except Exception:
            return 1e10 + w[0]

    with pytest.warns(UserWarning, match="caught this error.*numpy.fft.fft"):
        wb.grad(f)(np.ones(2))


def test_each_node_knows_the_users_line():
    def f(x):
        y = np.exp(x)
        return np.std(y)

    first = f.__code__.co_firstlineno
    for traced in (wb.value_and_grad(f), wb.value_and_grad(wb.function(f))):
        nodes = wb.function(traced).get_concrete_function(np.ones(2)).graph.nodes
        assert {node.line.file for node in nodes} == {__file__}
        assert (nodes[0].op, nodes[0].line[1:]) == ("exp", (first + 1, "value"))
        assert (nodes[-1].op, nodes[-1].line[1:]) == ("multiply", (first + 1, "gradient"))
        assert {node.line.number for node in nodes[1:-1]} == {first + 2}
