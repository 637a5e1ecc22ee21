"""Find a formula, such as "log(1 + u)", among the steps of a run."""

import ast
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from workbench.tracing.transforms.witness import Operation

# The step that each letter stands for. "reduced" is a sum or the like, and "picked" an indexing.
Bound: TypeAlias = dict[str, Operation]
_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power",
}  # fmt: skip
_REDUCTIONS = "sum", "mean", "prod", "cumsum"


@cache
def _parsed(pattern: str) -> ast.expr:
    return ast.parse(pattern, mode="eval").body


def last_op(pattern: str) -> str:
    """The op of the pattern's last step."""
    node: Any = _parsed(pattern)
    return node.func.id if hasattr(node, "func") else _OPERATORS[type(node.op)]


def matched(pattern: str, step: Operation) -> tuple[Bound, list[Operation]] | None:
    """The letters' steps, and the steps that the pattern itself stands for."""
    return next(_matches(_parsed(pattern), step, {}), None)


def _matches(node: Any, step: Operation, bound: Bound) -> Iterator[tuple[Bound, list[Operation]]]:
    operands, parts = list(step.operands), list[Any]()
    match node:
        case ast.Name(letter):
            if _is_same(bound.get(letter, step), step):
                yield bound | {letter: step}, []
            return
        case ast.Constant(number):
            if _is_number(step, number):
                yield bound, []
            return
        case ast.BinOp(base, ast.Pow(), ast.Constant(2)):
            is_product = step.op == "multiply" and _is_same(operands[0], operands[1])
            if (
                is_product
                or step.op == "square"
                or (step.op == "power" and _is_number(operands[1], 2))
            ):
                parts = [base]
        case ast.BinOp(left, op, right) if step.op == _OPERATORS[type(op)]:
            parts = [left, right]
        case ast.UnaryOp(ast.USub(), inner) if step.op == "negative":
            parts = [inner]
        case ast.Subscript(inner) if step.op in ("gather", "gather_along"):
            parts, bound = [inner], bound | {"picked": step}
        case ast.Call(ast.Name(name), arguments) if step.op == name:
            parts = arguments
            bound = {"reduced": step} | bound if step.options else bound
        # An axis that was put back after a sum, as by [:, None].
        case ast.Call(ast.Name(name)) if name in _REDUCTIONS and step.op in (
            "gather",
            "expand_dims",
            "reshape",
        ):
            if operands[0].size == step.size:
                yield from _matches(node, operands[0], bound)
    if parts:
        for order in (operands, operands[::-1])[
            : 1 + (step.op in ("add", "multiply") and len(parts) == 2)
        ]:
            for found, inside in _all_match(parts, order, bound):
                yield found, [step, *inside]


def _all_match(
    nodes: list[Any], steps: list[Operation], bound: Bound
) -> Iterator[tuple[Bound, list[Operation]]]:
    if not nodes:
        yield bound, []
        return
    for first, inside in _matches(nodes[0], steps[0], bound):
        for found, more in _all_match(nodes[1:], steps[1:], first):
            yield found, inside + more


def _is_number(step: Operation, number: Any) -> bool:
    return not (step.primitive or step.name) and step.size == 1 and bool(step.value == number)


def _is_same(a: Operation, b: Operation, depth: int = 6) -> bool:
    """The same step, or the same formula written twice."""
    if a is b or a.primitive is not b.primitive or a.name or b.name or not depth:
        return a is b
    if not a.primitive:
        return a.shape == b.shape and bool(np.all(a.value == b.value))
    pairs = zip(a.operands, b.operands, strict=False)
    return a.options == b.options and all(_is_same(x, y, depth - 1) for x, y in pairs)
