import numpy as np
import pytest

import workbench as wb
from workbench.studies.formulas import parse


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
