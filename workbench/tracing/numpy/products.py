"""Products, each of which is a matmul or an einsum."""

import functools
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of
from workbench.tracing.inference import agreed
from workbench.tracing.operands import Like, as_operand, implements
from workbench.tracing.primitives.products import einsum, einsum_view
from workbench.tracing.primitives.shapes import astype
from workbench.tracing.tracer import known


@implements(np.outer, np.linalg.outer)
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


@implements(np.linalg.matmul)
def _matmul(x1: Like, x2: Like) -> Array:
    return x1 @ x2


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Array:
    """Start from the narrower end, which is the cheap order if that end is a vector."""
    first, *others, last = map(as_operand, arrays)
    if last.ndim == 1 or (first.ndim == 2 and (last.shape[1] or 0) < (first.shape[0] or 0)):
        return functools.reduce(lambda right, left: left @ right, [last, *others[::-1], first])
    return functools.reduce(np.matmul, [first, *others, last])


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Like, b: Like, axes: Any = 2) -> Array:
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left = string.ascii_letters[: a.ndim]
    right = list(string.ascii_letters[a.ndim :][: b.ndim])
    for i, j in zip(*map(normalize_axis_tuple, pair, (a.ndim, b.ndim)), strict=True):
        agreed([a.shape[i], b.shape[j]], "The sizes of axes that are summed together")
        right[j] = left[i]
    output = [c for c in (*left, *right) if (c in left) != (c in right)]
    return einsum(a, b, inputs=(left, "".join(right)), output="".join(output))


@implements(np.inner)
def _inner(a: Like, b: Like) -> Array:
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def _vdot(a: Like, b: Like) -> Array:
    return np.ravel(a) @ np.ravel(b)


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Like, x2: Like, *, axis: int = -1) -> Array:
    rows, columns = np.moveaxis(x1, axis, -1)[..., None, :], np.moveaxis(x2, axis, -1)[..., None]
    return (rows @ columns)[..., 0, 0][()]


# These two came with NumPy 2.2.
if hasattr(np, "matvec"):

    @implements(np.matvec)
    def _matvec(x1: Like, x2: Like) -> Array:
        return (x1 @ x2[..., None])[..., 0]

    @implements(np.vecmat)
    def _vecmat(x1: Like, x2: Like) -> Array:
        return (x1[..., None, :] @ x2)[..., 0, :]


@implements(np.kron)
def _kron(a: Like, b: Like) -> Array:
    """Each axis of the result is one of ``a`` and one of ``b``, merged."""
    rank = max(a.ndim, b.ndim)
    a, b = (x[(None,) * (rank - x.ndim)] for x in (a, b))
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return np.reshape(blocks, [m * n for m, n in zip(known(a.shape), known(b.shape), strict=True)])


@implements(np.cross, np.linalg.cross)
def _cross(
    a: Like, b: Like, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = list(np.moveaxis(a, axisa, 0)), list(np.moveaxis(b, axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"A cross product takes vectors of 2 or 3, not {len(u)} and {len(v)}.")
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = [*u, 0], [*v, 0]
    return np.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


def _from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Array]]:
    """``a, [0, 1], b, [1], [0]`` means ``"AB,B->A", a, b``."""
    letters = string.ascii_uppercase + string.ascii_lowercase

    def term(axes: Any) -> str:
        return "".join("..." if i is ... else letters[i] for i in axes)

    result = f"->{term(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(term, arguments[1::2])) + result, arguments[:-1:2]


@implements(np.einsum, view=True)
def _einsum(*given: Any, optimize: Any = False, dtype: Any = None, casting: str = "safe") -> Array:
    """Spell out the dots and an implicit result, so that the rule sees a letter for every axis."""
    text = isinstance(given[0], str)
    subscripts, operands = (given[0], given[1:]) if text else _from_sublists(given)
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
    if dtype is not None and not sums_nothing:
        if not all(np.can_cast(dtype_of(x), dtype, casting) for x in operands):  # type: ignore[arg-type]
            raise TypeError(f"einsum cannot cast its operands to {dtype} by the rule {casting!r}.")
        operands = tuple(astype(x, dtype=np.dtype(dtype)) for x in operands)
    return (einsum_view if sums_nothing else einsum)(*operands, inputs=inputs, output=output)
