"""Products of arrays. Each is linear in each factor, so its gradient is another product."""

import string
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, beside
from workbench.arrays.dtypes import dtype_of
from workbench.tracing.core import Primitive
from workbench.tracing.inference import agreed, broadcast, result_dtype, shape_of
from workbench.tracing.shapes import broadcast_like
from workbench.tracing.tracer import as_operand, handles


def _matmul_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    """g·bᵀ. A vector takes part as a matrix with one row or one column."""
    if b.ndim == 1:
        return np.expand_dims(g, -1) * b
    return (np.expand_dims(g, -2) if a.ndim == 1 else g) @ np.swapaxes(b, -1, -2)


def _matmul_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    """aᵀ·g."""
    if a.ndim == 1:
        return g * a if b.ndim == 1 else np.expand_dims(a, -1) * np.expand_dims(g, -2)
    return np.expand_dims(g, -2) @ a if b.ndim == 1 else np.swapaxes(a, -1, -2) @ g


def _einsum_rule(
    position: int, g: Array, out: Array, *operands: Array, inputs: tuple[str, ...], output: str
) -> Array:
    """Swap the operand with the result: for "ij,jk->ik", the first gradient is "ik,jk->ij"."""
    own, x = inputs[position], operands[position]
    terms = [*inputs[:position], output, *inputs[position + 1 :]]
    factors = [*operands[:position], g, *operands[position + 1 :]]
    # A result cannot repeat a letter, so a diagonal gets a new one, tied to it by an identity.
    spare = (letter for letter in string.ascii_letters if letter not in "".join(inputs))
    target = ""
    for axis, letter in enumerate(own):
        if letter in target:
            terms.append(letter + (letter := next(spare)))
            factors.append(identity(x, axis=axis))
        target += letter
    # Ones in the operand's shape bring back any axis that it alone has.
    ones = broadcast_like(np.ones_like(np.sum(g)), x)
    return einsum(*factors, ones, inputs=(*terms, target), output=target)


def _matmul_shape(a: Array, b: Array) -> tuple[Any, np.dtype]:
    dtype = result_dtype(np.matmul, a, b)
    if None in (left := shape_of(a), right := shape_of(b)):
        return None, dtype
    if () in (left, right):
        raise ValueError("@ needs arrays with an axis. To multiply by a number, write *.")
    agreed([left[-1], right[-2:][0]], f"In {left} @ {right}, the inner sizes")
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns), dtype


def _einsum_shape(*operands: Array, inputs: tuple[str, ...], output: str) -> tuple[Any, np.dtype]:
    sizes: dict[str, Any] = {}
    for term, x in zip(inputs, operands, strict=True):
        agreed([len(term), np.ndim(x)], f"The length of {term!r} and its operand's rank")
        for letter, n in zip(term, shape_of(x), strict=True):
            sizes[letter] = broadcast(sizes.get(letter, (1,)), (n,))
    return tuple(sizes[letter][0] for letter in output), np.result_type(*map(dtype_of, operands))


identity = Primitive(
    "identity",
    lambda x, axis: beside(np.eye(x.shape[axis], dtype=x.dtype), x),
    lambda x, axis: ((x.shape[axis],) * 2, x.dtype),
)
einsum = Primitive(
    "einsum",
    lambda *operands, inputs, output: np.einsum(f"{','.join(inputs)}->{output}", *operands),
    _einsum_shape,
    _einsum_rule,
)
handles(np.matmul)(Primitive("matmul", np.matmul, _matmul_shape, [_matmul_left, _matmul_right]))
handles(np.outer)(lambda a, b: np.ravel(as_operand(a))[:, None] * np.ravel(as_operand(b)))


@handles(np.dot)
def _dot(a: Array, b: Array) -> Array:
    a, b = as_operand(a), as_operand(b)
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return a * b
    if a.ndim == 1 or b.ndim <= 2:
        return a @ b
    left, right = string.ascii_uppercase[: a.ndim - 1], string.ascii_lowercase[: b.ndim - 2]
    return einsum(a, b, inputs=(left + "y", right + "yz"), output=left + right + "z")


@handles(np.einsum)
def _einsum(subscripts: Any, *operands: Array, optimize: Any = False) -> Array:
    """Spell out the dots and an implicit result, so that the rule sees a letter for every axis."""
    if not isinstance(subscripts, str):
        raise TypeError("Give np.einsum its subscripts as a string, such as 'ij,jk->ik'.")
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
    return einsum(*operands, inputs=inputs, output=output.replace("...", dots))
