import math

import numpy as np
import pytest

import workbench as wb
from workbench.studies.formulas import UFUNCS, parse


@pytest.mark.parametrize("text", ["-x^2 + 3*y", "maximum(sin(pi*x), log1p(y)) / 2", "7", "2^-x"])
def test_a_formula_and_its_code_agree_and_differentiate(text):
    formula, point = parse(text, "f"), {"x": 0.3, "y": 2.0}
    assert formula(**point) == pytest.approx(eval(formula.code, {"np": np, **point}))
    # The sum moves even if the formula is a constant, as the checker requires.
    wb.assert_gradient(lambda x, y: formula(x, y) + x, *point.values(), order=2)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2x",
        "z",
        "x.real",
        "open(x)",
        "sin(x, y)",
        "max(x)",
        "2e",
        "e(x)",
        "tan",
        "[x]",
        "'x'",
        "x < y",
        "1j",
        "x\0",
        "-" * 99 + "x",
        "x+" * 999,
    ],
)
def test_anything_else_is_a_sentence(text):
    with pytest.raises(ValueError, match=r"^f (is not|cannot|has)"):
        parse(text, "f")


def test_a_tower_of_powers_is_only_infinite():
    with np.errstate(over="ignore"):
        assert parse("9^9^9^9", "f")(0.0, 0.0) == np.inf


@pytest.mark.parametrize("name", UFUNCS)
def test_each_function_is_the_one_that_python_knows_by_that_name(name):
    others = {"ln": math.log, "sign": lambda x: 1, "abs": abs, "power": pow, "max": max, "min": min}
    others |= {"maximum": max, "minimum": min}
    others["logaddexp"] = lambda x, y: math.log(math.exp(x) + math.exp(y))
    known = others.get(name) or getattr(math, name.replace("arc", "a"))
    point = {"x": 1.3 if name.endswith("cosh") else 0.3, "y": 2.0}
    used = list(point)[: UFUNCS[name].nin]
    formula = parse(f"{name}({', '.join(used)})", "f")
    assert formula(**point) == pytest.approx(known(*map(point.get, used)), rel=1e-14)
    assert formula(**point) == eval(formula.code, {"np": np, **point})
    wb.assert_gradient(lambda x, y: formula(x, y) + x, *point.values())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e5*e", 1e5 * math.e),
        ("1e-7 + e-7", 1e-7 + math.e - 7),
        ("1e20/e^x", 1e20 / math.e**2),
        ("exp(1) - e + expm1(0)", 0),
        ("max(2, 4)^-1 * abs(10)^30", 2.5e29),
    ],
)
def test_numbers_mean_the_same_in_the_code(text, value):
    formula = parse(text, "f")
    assert formula(2.0) == pytest.approx(value, rel=1e-14)
    assert eval(formula.code, {"np": np, "x": 2.0}) == pytest.approx(value, rel=1e-14)


def test_a_formula_of_x_alone_refuses_y():
    assert parse("3", "f")(np.zeros(2)).tolist() == [3, 3]
    assert wb.grad(parse("x*ln(x)", "f"))(1.0) == 1
    with pytest.raises(ValueError, match=r"^curve may hold only x"):
        parse("x + hypot(1, y)", "curve")(1.0)
