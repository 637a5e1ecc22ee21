"""Typed formulas in x and y. They are parsed against a short list, and never reach ``eval``."""

import ast
import copy
import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.arrays.devices import Array

LONGEST, DEEPEST = 200, 40
OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
CONSTANTS = {"pi": np.pi, "e": np.e}
# Each function as it is typed, and its name in NumPy.
FUNCTIONS = {
    name: name
    for name in (
        "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "sqrt", "cbrt", "hypot",
        "sin", "cos", "tan", "sinh", "cosh", "tanh", "abs", "sign",
    )
} | {
    "ln": "log", "pow": "power", "max": "maximum", "min": "minimum",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2",
    "asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh",
}  # fmt: skip
UFUNCS = {
    spelling: getattr(np, name) for typed, name in FUNCTIONS.items() for spelling in (typed, name)
}


@dataclass(frozen=True)
class Formula:
    """A function of x and y, or of x alone. ``code`` is the same as Python, with NumPy as np."""

    text: str
    code: str
    _tree: ast.expr = field(compare=False)
    _name: str = field(compare=False)

    def __call__(self, x: Array, y: Array | None = None) -> Array:
        if y is None and "y" in _names(self._tree):
            raise ValueError(f"{self._name} may hold only x, but {self.text!r} holds y.")
        value = _value(self._tree, {"x": x, "y": y, **CONSTANTS})
        is_of_x = "x" in _names(self._tree) and not isinstance(self._tree, ast.Name)
        return value if is_of_x else value + np.zeros_like(x)


def parse(text: str, name: str) -> Formula:
    """Read a formula such as "x^2 + sin(3*y)", or say what is wrong with it.

    >>> parse("x^2 + sin(y)", "f").code
    'x ** 2 + np.sin(y)'
    >>> parse("ln(e^x)", "f")(2.0)
    np.float64(2.0)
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
            f"{name} cannot hold {bad}. Use x, y, pi, e, numbers, + - * / ^ and {', '.join(FUNCTIONS)}."
        )
    return Formula(text, _code(tree), tree, name)


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _code(tree: ast.expr) -> str:
    tree = copy.deepcopy(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in ("x", "y"):
            node.id = f"np.{FUNCTIONS.get(node.id, node.id)}"
        # np.abs(2) is one of NumPy's integers, which overflow and have no negative powers.
        elif isinstance(node, ast.Call) and _is_constant(node):
            for part in ast.walk(node):
                if isinstance(part, ast.Constant) and isinstance(part.value, int):
                    part.value = float(part.value)
    return ast.unparse(_Plain().visit(tree))


class _Plain(ast.NodeTransformer):
    """A constant's call gives a Python float, which takes the dtype of x."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return (
            ast.Call(ast.Name("float"), [node], [])
            if _is_constant(node)
            else self.generic_visit(node)
        )


def _refused(node: ast.expr, depth: int) -> str | None:
    """The first part that is not on the list."""
    parts: list[ast.expr]
    match node:
        case _ if depth == 0:
            return f"more than {DEEPEST} levels"
        case ast.Name("x" | "y" | "pi" | "e"):
            parts = []
        case ast.Constant(int() | float() as number) if abs(number) < 1e100:
            parts = []
        case ast.UnaryOp(op, inner) if type(op) in OPERATORS:
            parts = [inner]
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            parts = [left, right]
        case ast.Call(ast.Name(f), args, []) if f in UFUNCS:
            if len(args) != (count := UFUNCS[f].nin):
                return f"{ast.unparse(node)!r}, since {f} takes {'one number' if count == 1 else 'two'}"
            parts = args
        case _:
            return repr(ast.unparse(node))
    return next((bad for part in parts if (bad := _refused(part, depth - 1))), None)


def _value(node: Any, names: dict[str, Array]) -> Array:
    match node:
        case ast.Name(name):
            return names[name]
        case ast.UnaryOp(op, inner):
            value = OPERATORS[type(op)](_value(inner, names))
        case ast.BinOp(left, op, right):
            value = OPERATORS[type(op)](_value(left, names), _value(right, names))
        case ast.Call(ast.Name(f), args):
            value = UFUNCS[f](*(_value(part, names) for part in args))
        case _:
            value = (
                node.value
            )  # As a float, 9^9^9 is quickly infinite. As an integer it never ends.
    # One of NumPy's own numbers would widen a narrow x.
    return float(value) if _is_constant(node) else value


@functools.lru_cache(maxsize=4096)
def _is_constant(node: ast.AST) -> bool:
    return _names(node).isdisjoint("xy")
