"""Typed formulas in x and y. They are parsed against a short list, and never reach ``eval``."""

import ast
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.arrays.devices import Array

LONGEST, DEEPEST = 200, 40
OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
FUNCTIONS = (
    "exp",
    "log",
    "log1p",
    "sqrt",
    "sin",
    "cos",
    "tanh",
    "abs",
    "sign",
    "maximum",
    "minimum",
)


@dataclass(frozen=True)
class Formula:
    """A function of x and y. ``code`` is the same as Python, with NumPy imported as np."""

    text: str
    code: str
    _tree: ast.expr = field(compare=False)

    def __call__(self, x: Array, y: Array) -> Array:
        return _value(self._tree, {"x": x, "y": y, "pi": np.pi}) + np.zeros_like(x)


def parse(text: str, name: str) -> Formula:
    """Read a formula such as "x^2 + sin(3*y)", or say what is wrong with it.

    >>> parse("x^2 + sin(y)", "f").code
    'x ** 2 + np.sin(y)'
    """
    if len(text) > LONGEST:
        raise ValueError(f"{name} has {len(text):,} characters, and the limit is {LONGEST}.")
    try:
        tree = ast.parse(text.strip().replace("^", "**").replace("−", "-"), mode="eval").body
    except (SyntaxError, ValueError):
        raise ValueError(
            f"{name} is not a formula: {text!r}. Write one such as 2*x^2 + sin(y), with every *."
        ) from None
    if (bad := _refused(tree, DEEPEST)) is not None:
        raise ValueError(
            f"{name} cannot hold {bad}. Use x, y, pi, numbers, + - * / ^ and {', '.join(FUNCTIONS)}."
        )
    code = re.sub(rf"\b({'|'.join(FUNCTIONS)}|pi)\b", r"np.\1", ast.unparse(tree))
    return Formula(text, code, tree)


def _refused(node: ast.expr, depth: int) -> str | None:
    """The first part that is not on the list."""
    parts: list[ast.expr]
    match node:
        case _ if depth == 0:
            return f"more than {DEEPEST} levels"
        case ast.Name("x" | "y" | "pi"):
            parts = []
        case ast.Constant(int() | float() as number) if abs(number) < 1e100:
            parts = []
        case ast.UnaryOp(op, inner) if type(op) in OPERATORS:
            parts = [inner]
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            parts = [left, right]
        case ast.Call(ast.Name(f), args, []) if f in FUNCTIONS and len(args) == getattr(np, f).nin:
            parts = args
        case _:
            return repr(ast.unparse(node))
    return next((bad for part in parts if (bad := _refused(part, depth - 1))), None)


def _value(node: Any, names: dict[str, Array]) -> Array:
    match node:
        case ast.Name(name):
            return names[name]
        case ast.UnaryOp(op, inner):
            return OPERATORS[type(op)](_value(inner, names))
        case ast.BinOp(left, op, right):
            return OPERATORS[type(op)](_value(left, names), _value(right, names))
        case ast.Call(ast.Name(f), args):
            return getattr(np, f)(*(_value(part, names) for part in args))
    return float(node.value)  # As a float, 9^9^9 is quickly infinite. As an integer it never ends.
