"""The precision check, as its user meets it."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.special

import workbench as wb
from tests.support.cases import a_quarter, further
from tests.support.formulas import FAILING, ORDINARY, f16, f32, normal
from tests.support.networks import framework
from tests.support.numpy_table import TABLE
from workbench.checks.precision import verdict
from workbench.checks.precision.rules import RULES


def softplus(x):
    return np.log(1 + np.exp(x))


def test_there_are_forty_formulas():
    assert len(FAILING) == 40


@pytest.mark.parametrize("name", FAILING)
def test_a_failure_gets_its_verdict_line_and_repair(name):
    f, args, gradient, expected, repaired, offered = FAILING[name]
    report = wb.check_precision(f, *args, gradient=gradient)
    culprit = report.culprit
    assert (report.verdict, bool(report)) == (expected, False)
    assert culprit.source.endswith(f"# {culprit.op}, {culprit.cause}")
    assert culprit.file == f.__code__.co_filename
    assert (offered or "No known repair") in report.advice
    assert wb.check_precision(repaired, *args, gradient=gradient)


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("dtype", ["float32", *further("float16", "bfloat16", "float64")])
@pytest.mark.parametrize("scale", [3, *further(1)])
def test_ordinary_code_and_its_gradient_raise_no_alarm(name, dtype, scale):
    f, shapes = ORDINARY[name]
    args = [normal(*(scale * n for n in s), dtype=dtype, seed=k) for k, s in enumerate(shapes)]
    if name == "layer_norm" and (dtype, scale) == ("bfloat16", 3):
        args = [
            x[..., :48] for x in args
        ]  # NumPy adds bfloat16 up in bfloat16, which fails by 144.
    wb.assert_precision(f, *args, gradient=True)


@pytest.mark.parametrize("name", a_quarter(list(TABLE), 2))
@pytest.mark.parametrize("is_large", [False, True])
def test_every_function_of_numpy_is_followed(name, is_large, rng, monkeypatch):
    if is_large:
        monkeypatch.setattr(verdict, "exactly", lambda *_: None)
    f, *shapes = TABLE[name]
    args = [rng.uniform(0.5, 1.5, shape) for shape in shapes]
    for dtype in ("float32", "float64"):
        wb.assert_precision(f, *args, dtype=dtype, gradient=True)


@pytest.mark.parametrize("dtype", ["float32", *further("float16", "bfloat16", "float64")])
@pytest.mark.parametrize(
    ("op", "x"),
    [
        (lambda z: wb.softmax_cross_entropy(z, [1, 0, 0]), [9, 0, -np.inf]),
        (lambda z: wb.sparse_softmax_cross_entropy(z, 0), [1000, 0, -3]),
        (wb.softmax, [1000, 1002, -np.inf]),
        (wb.log_softmax, [0, -8, -np.inf]),
        (wb.logsumexp, [0, -8, -1000]),
        (lambda x: wb.box_cox(x, 1e-8), [2, 1.001, 300]),
        (lambda y: wb.inverse_box_cox(y, 1e-8), [0.5, -3]),
    ],
)
def test_our_own_ops_are_accurate_on_their_hard_inputs(op, x, dtype):
    wb.assert_precision(op, np.array(x, float), dtype=dtype, gradient=True)


def test_the_digits_are_those_of_exact_fractions():
    x = normal(100, mean=300)
    given = [Fraction(float(entry)) for entry in x]
    exact = sum(entry**2 for entry in given) / 100 - (sum(given) / 100) ** 2
    f = FAILING["one_pass_variance"][0]
    report = wb.check_precision(f, x)
    assert report.digits == pytest.approx(-math.log10(abs(Fraction(float(f(x))) / exact - 1)))
    assert report.possible == pytest.approx(24 * math.log10(2))
    assert report.nodes.set_index("op").digits["subtract"] == pytest.approx(report.digits)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.log(1 + x), 1e-300),
        (lambda x: (1 + x) ** (1 / x), 1e-100),
        (lambda x: 1 - np.tanh(x), 200.0),
        (lambda x: (1 - np.cos(x)) / x / x, 1e-120),
    ],
)
def test_two_runs_that_agree_on_a_wrong_answer_are_not_believed(f, x):
    assert wb.check_precision(f, x).digits < 1


@pytest.mark.parametrize("rule", [x for x in RULES if x.is_identity], ids=lambda x: x.code[:40])
def test_each_repair_is_an_identity(rule):
    names = {"np": np, "scipy": scipy, "wb": wb, "math": math, "i": 1, "n": 3}
    names |= {"u": np.array([0.6, 0.7, 0.9]), "v": np.array([0.1, 0.2, 0.3]), "w": 0.25}
    names["u"] = np.diag(names["u"]) if "det" in rule.pattern else names["u"]
    names["u"] = -names["u"] if "1 - exp" in rule.pattern else names["u"]
    functions = vars(scipy.special) | vars(np) | {"det": np.linalg.det}
    code = rule.code.format(axis="", keep="", count=3, wide="float64", **{k: k for k in "uvwin"})
    np.testing.assert_allclose(eval(code, names), eval(rule.pattern, functions | names), 1e-13)


def test_a_repair_that_does_not_help_is_not_offered():
    report = wb.check_precision(lambda x: np.exp(x + 1 - 1) - 1, 1e-14)
    assert "No known repair" in report.advice


def test_a_repair_uses_only_names_that_hold_on_its_line_and_every_digit_of_a_constant():
    def rebound(x):
        x = np.exp(x)
        return np.log(1 + x)

    advice = wb.check_precision(rebound, f32(100)).advice
    assert "np.logaddexp(0, u) for the steps of the form log(1 + exp(u))" in advice
    advice = wb.check_precision(lambda x: x * (1 + scipy.special.erf(x / 2**0.5)), -8.0).advice
    assert f"erfc(-(x / {2**0.5})) for 1 + scipy.special.erf(x / {2**0.5})" in advice


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: x - np.sin(x), np.linspace(-3, 3, 1000)),
        (lambda x: x - np.tanh(x), normal(1000)),
        (lambda x: np.exp(x) - 1, np.append(np.linspace(-1, 1, 1000), 1e-7)),
    ],
)
def test_more_loss_than_chance_explains_is_a_fault(f, x):
    assert wb.check_precision(f, x, dtype="float32").verdict == "inaccurate"


def test_what_chance_excuses_is_still_told():
    x = np.linspace(-1, 1, 1000, dtype=f32)
    least = -np.log10(np.abs((np.exp(x) - 1) / np.expm1(x.astype(float)) - 1).max())
    assert (
        f"worst of them has {least:.1f}" in wb.check_precision(lambda x: np.exp(x) - 1, x).diagnosis
    )


def test_arrays_of_integers_and_the_numbers_of_a_mixed_table_are_followed():
    def rotary(x, position):
        return x * np.sin(position.astype(x.dtype) * 0.37)

    for n in (500, 50_000):
        assert wb.check_precision(rotary, np.ones(n, f16), np.arange(n)).culprit.op == "sin"
    frame = pd.DataFrame({"a": 1e8 + np.array([1.5, 2.5, 4]), "k": list("abc")})
    assert wb.check_precision(lambda t: (t["a"] ** 2).mean() - t["a"].mean() ** 2, frame).digits < 1
    assert wb.check_precision(lambda t: t["a"][t["k"] == "a"] * 2, frame).verdict == "inconclusive"


def test_work_on_globals_alone_is_said_to_be_unchecked():
    data = normal(5)
    assert "globals" in wb.check_precision(lambda w: w * data.mean(), f32(2)).diagnosis
    assert "globals" not in wb.check_precision(lambda w: w @ data, data, gradient=True).diagnosis


@pytest.mark.parametrize(
    ("f", "x", "op"),
    [
        (lambda x: math.log(1 - 1 / (1 + math.exp(-x))), 40.0, "log"),
        (lambda x: math.exp(x) / (1 + math.exp(x)), 800.0, "exp"),
        (lambda x: x / (x + 1 - 1), 1e-20, "divide"),
    ],
)
def test_where_python_raises_for_a_nan_there_is_a_report(f, x, op):
    report = wb.check_precision(f, x)
    assert (report.verdict, report.culprit.op) == ("not finite", op)


# Large inputs.


def large(dtype, mean=0.0, spread=1.0):
    return normal(300, 400, dtype=dtype, mean=mean, spread=spread)


@pytest.mark.parametrize(
    ("f", "x", "cause"),
    [
        (softplus, large("float32", spread=8), "absorption"),
        (softplus, large("float32", -50), "absorption"),
        (softplus, large("float64", -50), "absorption"),
        (FAILING["one_pass_variance"][0], large("float64", 1e6), "cancellation"),
        (lambda x: np.sqrt(x * x + x.T.T * x), large("float64", spread=1e-200), "underflow"),
        (lambda x: x / np.sqrt(x * x), large("float64", spread=1e200), "overflow"),
        (lambda z: np.log(np.exp(z).sum(1)), np.tile([0.0, -50], (50_000, 1)), "absorption"),
        (lambda z: np.log(np.exp(z) @ [1, 1]), np.tile([0.0, -50], (50_000, 1)), "absorption"),
    ],
)
def test_a_large_input_is_judged_though_float64_fails_too(f, x, cause):
    report = wb.check_precision(f, x)
    assert (report.verdict, report.culprit.cause) == ("inaccurate", cause)
    assert "float64" in report.method


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exact_zeros_in_a_large_input_are_no_fault(dtype):
    x = large(dtype)
    x[3] = 1
    wb.assert_precision(ORDINARY["layer_norm"][0], x, x[3], x[3] - 1)
    wb.assert_precision(lambda x: np.log(1 + np.maximum(x, 0) ** 0.25), x)
    a = x[:, :300] + 100 * np.eye(300, dtype=dtype)
    wb.assert_precision(lambda a: np.linalg.inv(a) @ a, a)


def test_what_float64_cannot_settle_is_inconclusive():
    report = wb.check_precision(lambda x: softplus(x).mean(), large("float32", -50))
    assert report.verdict == "inconclusive"
    assert "fewer entries" in report.diagnosis


def test_one_entry_that_lost_its_digits_is_no_chance_where_all_have_one_sign():
    x = large("float32")
    assert wb.check_precision(softplus, x)
    x[7, 9] = -20
    assert "result[7, 9]" in wb.check_precision(softplus, x).diagnosis


# NaN and infinity.


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.where(x > 0, np.log(x), 0), [2, 0, -1]),
        (lambda x: np.where(x > 20, x, np.log1p(np.exp(x))), [1, 200]),
        (lambda x: np.where(np.isinf(e := np.exp(x)), x, np.log1p(e)), [1, 200]),
        (lambda x: 1 / (1 + np.exp(-x)), [1, -90, -200]),
        (lambda x: x + 1, [1, -np.inf]),
    ],
)
def test_what_is_masked_away_and_harms_nothing_is_no_fault(f, x):
    wb.assert_precision(f, f32(x))


def test_a_mask_that_hides_a_wrong_answer_is_seen_through():
    report = wb.check_precision(lambda x: np.nan_to_num(np.exp(x) / (1 + np.exp(x))), f32([1, 200]))
    assert (report.verdict, report.culprit.op, report.culprit.cause) == (
        "inaccurate",
        "exp",
        "overflow",
    )


def test_a_slope_that_only_other_frameworks_trip_on_is_mentioned():
    report = wb.check_precision(
        lambda x: np.where(x > 0, np.sqrt(x), 0), f32([0, 4]), gradient=True
    )
    assert report
    assert "PyTorch and JAX" in report.diagnosis


def test_a_nan_or_an_overflow_in_the_argument_is_named_and_no_line_is_blamed():
    report = wb.check_precision(lambda data: data * 2, np.array([1, np.nan]))
    assert (report.verdict, report.culprit, report.advice) == (
        "not finite",
        None,
        "data holds NaN.",
    )
    report = wb.check_precision(lambda data: data * 2, np.array([1, 1e6]), dtype="float16")
    assert not report
    assert "cast to float16 made some of data infinite" in report.diagnosis


def test_an_overflow_inside_a_function_of_numpy_is_found():
    report = wb.check_precision(lambda x: np.std(x), normal(100, dtype=f16, spread=300))
    assert (report.verdict, report.culprit.op, report.culprit.cause) == (
        "not finite",
        "std",
        "overflow",
    )
    assert "np.std(x)" in report.culprit.source


def test_a_product_that_vanishes_is_a_fault_and_one_small_number_is_not():
    assert wb.check_precision(np.prod, np.full(200, 0.5, f32)).culprit.cause == "underflow"
    report = wb.check_precision(np.exp, f32(-200))
    assert report
    assert "too small for float32" in report.diagnosis


# What it takes.


def test_branches_follow_the_run():
    def f(x):
        return x if x + 1 == 1 else np.log(x + 1) * x / (x + 1 - 1)

    wb.assert_precision(f, 1e-10, dtype="float32", digits=7)


def test_trees_tables_and_settings_keep_their_names_and_are_left_alone():
    def f(params, frame, power, name):
        params["w"] += 1
        return np.log(params["w"]) * frame[name].to_numpy() ** power

    params, frame = {"w": f32([1e-9, 1])}, pd.DataFrame({"a": f32([1, 2])})
    assert wb.check_precision(f, params, frame, 2, "a").culprit.op == "log"
    assert "np.log1p(p['w'])" in wb.check_precision(lambda p: np.log(1 + p["w"]), params).advice
    assert params["w"][1] == 1


def test_argnums_picks_the_gradient():
    def f(w, y):
        return np.sum(w * np.sqrt(y))

    assert "gradient by y[0]" in wb.check_precision(f, f32([1]), f32([0]), gradient=True).diagnosis
    assert wb.check_precision(f, f32([1]), f32([0]), argnums=0)


@pytest.mark.parametrize(
    "wrap", [wb.function, wb.vmap, lambda f: wb.custom_gradient(lambda x: (f(x), None or abs))]
)
def test_the_line_is_found_inside_a_transform(wrap):
    assert (
        wb.check_precision(wrap(softplus), f32([-30, 1])).culprit.source
        == "return np.log(1 + np.exp(x))"
    )


def test_random_draws_are_taken_as_they_fell(rng):
    wb.assert_precision(lambda x: x * rng.uniform(size=3).astype(f32), f32([1, 2, 3]))


def test_it_runs_where_its_argument_is(device):
    report = wb.check_precision(softplus, device.put(f32([-30, 1])), gradient=True)
    assert (report.verdict, report.culprit.op) == ("inaccurate", "log")
    assert "logaddexp" in report.advice
    assert len(report.nodes) > 4
    assert wb.check_precision(softplus, device.put(large("float64")), dtype="float32")


def counting():
    calls = []
    return lambda x: (calls.append(1), x * len(calls))[1]


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda x: np.abs(np.fft.fft(x)), "cannot trace"),
        (lambda x: float(mpmath.exp(x[0])), "could not be followed"),
        (lambda x: (x * 1j).real, "complex"),
        (lambda x: np.log(1 + f32(1e-9)), "never uses"),
        (np.argmax, "no floats"),
        (lambda x: x[:0] * 2, "empty"),
        (counting(), "keeps some state"),
    ],
)
def test_code_that_cannot_be_followed_is_inconclusive(f, reason):
    report = wb.check_precision(f, np.ones(3))
    assert (report.verdict, bool(report), report.culprit) == ("inconclusive", False, None)
    assert reason in report.diagnosis
    assert math.isnan(report.digits)


def test_pytorch_is_inconclusive():
    torch = framework("torch")
    assert "NumPy" in wb.check_precision(torch.exp, torch.ones(2)).diagnosis


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: wb.check_precision(1.0, np.exp), "function first"),
        (lambda: wb.check_precision(np.exp, 1), "3.0 for 3"),
        (lambda: wb.check_precision(np.exp, 1.0, dtype="int8"), "one of float16"),
        (lambda: wb.check_precision(np.exp, 1.0, gradient=np.exp), "True or False"),
        (lambda: wb.check_precision(np.matmul, np.ones(2), np.ones(3)), "mismatch"),
        (lambda: wb.assert_precision(np.exp, f32(1), digits=9), "holds only 7.2"),
        (lambda: wb.precision_map(np.exp, (2, 1)), "high must be"),
        (lambda: wb.precision_map(np.exp, 3), "tuple"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_assert_precision_takes_a_stricter_or_a_milder_standard():
    wb.assert_precision(softplus, f32(-4))
    with pytest.raises(AssertionError, match=r"(?s)absorption.*must have 6\.9 digits"):
        wb.assert_precision(softplus, f32(-4), digits=6.9)
    wb.assert_precision(softplus, f32(-12), digits=1)


def test_a_users_text_stays_text_in_a_notebook():
    report = wb.check_precision(lambda x: np.log(1 + x) if "<b>" else x, f32(1e-9))
    assert "&lt;b&gt;" in report._repr_html_()


# The map.


@pytest.mark.parametrize("f", [softplus, lambda x: softplus(x) if x < 1e9 else x])
def test_the_map_agrees_with_single_checks(f):
    found = wb.precision_map(f, x=(-9, 21), dtypes=[np.float16, "float32"], points=6)
    assert found.dims == ("dtype", "x")
    for dtype in found["dtype"].values:
        each = [wb.check_precision(f, x, dtype=dtype).digits for x in found.x.values]
        np.testing.assert_allclose(found.sel(dtype=dtype), each)


def test_the_map_takes_the_gradient_too():
    found = [wb.precision_map(lambda x: np.sqrt(x * x), [0, 1], gradient=g) for g in (False, True)]
    assert (found[0] == found[0].possible).all()
    assert (found[1].sel(x=0) == 0).all()


def test_the_map_has_gaps_where_a_dtype_ends_and_zeros_where_math_raises():
    found = wb.precision_map(lambda x: x * x, [1e-9, 1e-3, 1, 1e3, 1e9], dtypes="float16")
    np.testing.assert_allclose(found[0], [np.nan, np.nan, 11 * math.log10(2), 0, np.nan])
    assert wb.precision_map(lambda x: math.log(x) if x else x, [-1, 2], dtypes="float64")[0, 0] == 0


# Other reports that name the line.


def test_an_inconclusive_gradient_check_names_the_line():
    report = wb.check_gradient(softplus, 800.0)
    assert report.verdict == "inconclusive"
    assert "overflow in exp" in report.diagnosis
    assert "np.logaddexp(0, x)" in report.diagnosis
    report = wb.check_gradient(FAILING["versine"][0], f32(1e-3))
    assert report.verdict == "inconclusive"
    assert "cancellation in subtract" in report.diagnosis


@pytest.mark.parametrize(
    ("name", "start", "words"),
    [("length_at_zero", [0, 0], "the slope of sqrt"), ("entropy", [0.5, 0.01], "in log")],
)
def test_a_run_that_meets_a_nan_names_the_line(name, start, words):
    f = FAILING[name][0]
    text = wb.train(wb.Model(f, f32(start)), wb.optim.sgd(0.1), progress=False).findings[-1].text
    assert words in text
    assert "formulas.py" in text
