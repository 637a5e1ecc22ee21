"""Simplify: compute nothing twice, and nothing that is already known.

A rule has to hold for NaN, the infinities and both zeros. So x·1 is x, but x·0 and x + 0 stay, since
∞·0 is NaN and −0 + 0 is +0. No rule changes the order of additions.
"""

import math
import pickle
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.special

from workbench.compiler.values import LONGEST_KEPT, REDUCTIONS, Value, aligned, rewritten

_NOT_ENTRYWISE = ("input", "array", "number", "call", "view", "watch", *REDUCTIONS)


def simplified(outputs: list[Value]) -> list[Value]:
    known: dict[Any, Value] = {}

    def merged(value: Value) -> Value:
        """The first value that was like this one."""
        return known.setdefault(
            (value.op, value.operands, value.shape, value.dtype, _key(value)), value
        )

    def make(like: Value, op: str, *operands: Value, **changes: Any) -> Value:
        shape = np.broadcast_shapes(*(x.shape for x in operands))
        return simplest(replace(like, op=op, operands=operands, shape=shape, **changes))

    def simplest(value: Value) -> Value:
        shorter = _shorter(value, make)
        if shorter is not None and shorter.shape != value.shape:
            axes = aligned(shorter.shape, range(len(value.shape)))
            return simplest(replace(value, op="view", operands=(shorter,), detail=axes))
        return merged(shorter or value)

    with np.errstate(all="ignore"):
        return rewritten(outputs, simplest)


def _key(value: Value) -> Any:
    if value.op == "number":
        return value.detail.tobytes()
    if value.op == "array":
        is_small = isinstance(value.detail, np.ndarray) and value.size <= LONGEST_KEPT
        return value.detail.tobytes() if is_small else id(value.detail)
    if value.op != "call":
        return value.detail
    # A primitive with no batching rule is the user's, and may draw random numbers.
    primitive, *settings = value.detail
    try:
        return (primitive, pickle.dumps(settings)) if primitive.batch else value
    except (pickle.PicklingError, AttributeError, TypeError):
        return value


def _shorter(value: Value, make: Any) -> Value | None:
    """The same entries in fewer or cheaper steps, or None. It may still have to be broadcast."""
    op, operands = value.op, value.operands
    if op == "view":
        return _shorter_view(value, operands[0])
    if op in _NOT_ENTRYWISE:
        return None
    numbers = [x.detail if x.op == "number" else None for x in operands]
    if None not in numbers:
        return replace(value, op="number", operands=(), detail=_evaluated(value, numbers))

    if op == "cast" and operands[0].op == "array" and value.size <= LONGEST_KEPT:
        return replace(
            value, op="array", operands=(), detail=operands[0].detail.astype(value.dtype)
        )

    def constant(x: float) -> Value:
        return make(value, "number", detail=value.dtype.type(x))

    x, y = operands[0], numbers[-1]
    if op == "where" and numbers[0] is not None:
        return operands[1 if numbers[0] else 2]
    if op == "multiply" and numbers[0] == 1:
        return operands[1]
    if op in ("multiply", "divide", "power") and y == 1:
        return x
    # The reciprocal of a power of two is exact.
    if op == "divide" and y is not None and abs(math.frexp(y)[0]) == 0.5 and np.isfinite(1 / y):
        return make(value, "multiply", x, constant(1 / y))
    if op == "power" and y in (2, 3, 4):
        lower = make(value, "power", x, constant(y - y // 2))
        return make(value, "multiply", lower, x if y == 3 else lower)
    if op == "power" and y in (0.5, -1):
        return make(value, "sqrt", x) if y == 0.5 else make(value, "divide", constant(1), x)
    if op in ("negative", "absolute") and x.op == "negative":
        return x.operands[0] if op == "negative" else make(value, op, *x.operands)
    # Cast a row's few values, and not the many entries that are chosen from them.
    if op == "cast" and x.op == "where" and all(choice.size < x.size for choice in x.operands[1:]):
        return make(value, "where", x.operands[0], *(make(value, op, z) for z in x.operands[1:]))
    return None


def _shorter_view(view: Value, x: Value) -> Value | None:
    if x.op == "number":
        return replace(x, shape=view.shape)
    if x.op == "view":
        axes = tuple(None if axis is None else view.detail[axis] for axis in x.detail)
        joined = replace(view, operands=x.operands, detail=axes)
        return _shorter_view(joined, *x.operands) or joined
    return (
        x if (x.shape, view.detail) == (view.shape, aligned(x.shape, range(len(x.shape)))) else None
    )


def _evaluated(value: Value, numbers: list[Any]) -> Any:
    if value.op not in ("cast", "round"):
        numbers = [(getattr(np, value.op, None) or getattr(scipy.special, value.op))(*numbers)]
    return np.asarray(numbers[0]).astype(value.dtype)[()]
