"""Products of arrays. Each is linear in each factor, so its gradient is another product."""

import string
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of
from workbench.tracing.core import Primitive, pull
from workbench.tracing.inference import agreed, broadcast, result_dtype, shape_of
from workbench.tracing.operands import as_operand
from workbench.tracing.primitives.shapes import Mapped, aligned, broadcast_like, indices_along
from workbench.tracing.tracer import IMPLEMENTATIONS

# The search for a good order of contraction pays for itself from about this many entries.
WORTH_PLANNING = 4096


def factor_uses(
    primitive: Primitive,
    wanted: Sequence[int],
    used: Array,
    out: Array,
    *factors: Array,
    **options: Any,
) -> list[Array]:
    """An entry is used if it meets something other than a constant zero on its way to a used one."""
    marks = [
        np.ones_like(x, np.float32) if k in wanted else (x != 0).astype(np.float32)
        for k, x in enumerate(factors)
    ]
    return pull(primitive.rules, wanted, used, out, *marks, **options)


def _matmul_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    """g·bᵀ. A vector takes part as a matrix with one row or one column."""
    if b.ndim == 1:
        return np.expand_dims(g, -1) * b
    if a.ndim == 1 and b.ndim > 2:
        g = np.expand_dims(g, -2)
    return g @ b.swapaxes(-1, -2)


def _matmul_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    """aᵀ·g."""
    if a.ndim == 1:
        return g * a if b.ndim == 1 else np.expand_dims(a, -1) * np.expand_dims(g, -2)
    if b.ndim == 1:
        return (np.expand_dims(g, -2) if a.ndim > 2 else g) @ a
    return a.swapaxes(-1, -2) @ g


def _matmul_shape(a: Array, b: Array) -> tuple[Any, np.dtype]:
    dtype = result_dtype(np.matmul, a, b)
    if None in (left := shape_of(a), right := shape_of(b)):
        return None, dtype
    if () in (left, right):
        raise ValueError("@ needs arrays with an axis. To multiply by a number, write *.")
    agreed([left[-1], right[-2:][0]], f"In {left} @ {right}, the inner sizes")
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns), dtype


def _matmul_batch(_: Primitive, mapped: Mapped, a: Array, b: Array) -> Array:
    row, column = a.ndim - mapped[0] == 1, b.ndim - mapped[1] == 1
    # Vectors one under another are a matrix already, so one call of BLAS serves them all.
    if not mapped[1] and b.ndim <= 2:
        return a @ b
    if not mapped[0] and column and a.ndim <= 2:
        return b @ np.transpose(a)
    pair = np.expand_dims(a, -2) if row else a, np.expand_dims(b, -1) if column else b
    added = tuple(axis for axis, is_added in ((-2, row), (-1, column)) if is_added)
    return np.squeeze(matmul(*aligned(mapped, pair)), added)


matmul: Primitive = Primitive(
    "matmul",
    np.matmul,
    _matmul_shape,
    [_matmul_left, _matmul_right],
    batch=_matmul_batch,
    uses=factor_uses,
    drops=True,
)
IMPLEMENTATIONS[np.matmul] = lambda a, b: matmul(as_operand(a), as_operand(b))


def _einsum(*operands: Array, inputs: tuple[str, ...], output: str) -> Array:
    planned = len(operands) > 1 and max(map(np.size, operands)) >= WORTH_PLANNING
    return np.einsum(f"{','.join(inputs)}->{output}", *operands, optimize=planned)


def _einsum_rule(
    position: int, g: Array, *operands: Array, inputs: tuple[str, ...], output: str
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
            steps = indices_along(x, axis)
            factors.append((steps[:, None] == steps).astype(dtype_of(g)))
        target += letter
    # Ones in the operand's shape bring back any axis that it alone has.
    present = {
        pair
        for t, y in zip(terms, factors, strict=True)
        for pair in zip(t, shape_of(y), strict=True)
    }
    if None in shape_of(x) or not present.issuperset(zip(target, shape_of(x), strict=True)):
        terms.append(target)
        factors.append(broadcast_like(np.ones_like(np.sum(g)), x))
    return einsum(*factors, inputs=tuple(terms), output=target)


def _einsum_shape(*operands: Array, inputs: tuple[str, ...], output: str) -> tuple[Any, np.dtype]:
    sizes: dict[str, Any] = {}
    for term, x in zip(inputs, operands, strict=True):
        agreed([len(term), np.ndim(x)], f"The length of {term!r} and its operand's rank")
        for letter, n in zip(term, shape_of(x), strict=True):
            sizes[letter] = broadcast(sizes.get(letter, (1,)), (n,))
    return tuple(sizes[letter][0] for letter in output), np.result_type(*map(dtype_of, operands))


def _einsum_batch(
    _: Primitive, mapped: Mapped, *operands: Array, inputs: Any, output: str
) -> Array:
    example = next(letter for letter in string.ascii_letters if letter not in "".join(inputs))
    terms = tuple(example + t if has else t for t, has in zip(inputs, mapped, strict=True))
    return einsum(*operands, inputs=terms, output=example + output)


einsum: Primitive = Primitive(
    "einsum",
    _einsum,
    _einsum_shape,
    lambda wanted, g, out, *operands, **options: [
        _einsum_rule(position, g, *operands, **options) for position in wanted
    ],
    batch=_einsum_batch,
    uses=factor_uses,
    drops=True,
)
# With one operand and nothing to sum, as in "ii->i", NumPy gives a view.
einsum_view = replace(einsum, view=True)
