"""Products, each of which is a matmul or an einsum."""

import string
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.operands import Like, as_operand, implements
from workbench.tracing.primitives.products import einsum, einsum_view


@implements(np.outer)
def _outer(a: Like, b: Like) -> Array:
    return np.ravel(a)[:, None] * np.ravel(b)


@implements(np.dot)
def _dot(a: Like, b: Like) -> Array:
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if a.ndim == 1 or b.ndim <= 2:
        return a @ b
    left, right = string.ascii_uppercase[: a.ndim - 1], string.ascii_lowercase[: b.ndim - 2]
    return einsum(a, b, inputs=(left + "y", right + "yz"), output=left + right + "z")


@implements(np.einsum, view=True)
def _einsum(subscripts: Any, *operands: Array, optimize: Any = False) -> Array:
    """Spell out the dots and an implicit result, so that the rule sees a letter for every axis."""
    operands = tuple(map(as_operand, operands))
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    terms = left.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"{subscripts!r} names {len(terms)} operands, but got {len(operands)}.")
    hidden = [
        np.ndim(x) - len(term) + 3 if "..." in term else 0
        for term, x in zip(terms, operands, strict=True)
    ]
    dots = "".join(c for c in string.ascii_letters if c not in subscripts)[: max(hidden)]
    inputs = tuple(
        term.replace("...", dots[len(dots) - n :]) for term, n in zip(terms, hidden, strict=True)
    )
    output = output.replace("...", dots)
    sums_nothing = len(inputs) == 1 and set(inputs[0]) == set(output)
    return (einsum_view if sums_nothing else einsum)(*operands, inputs=inputs, output=output)
