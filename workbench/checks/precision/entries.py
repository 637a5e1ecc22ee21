"""Which entries of its operands one entry of a step is made from. A place is a number in C order."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np

from workbench.arrays.dtypes import is_float
from workbench.tracing.primitives.elementwise import same_entries
from workbench.tracing.primitives.indexing import ARRAY, gather
from workbench.tracing.primitives.products import einsum
from workbench.tracing.primitives.reductions import axes_of
from workbench.tracing.primitives.shapes import batch_entries, concatenate
from workbench.tracing.transforms.witness import Operation, needed_for, on_host


def ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


# These only put their operands' numbers in other places. All but the first have one such operand.
MOVES = ops(
    """concatenate broadcast_like broadcast_to diagonal expand_dims gather gather_along reshape
    reshape_like squeeze transpose windows"""
)
# These only choose among them, or change a sign.
CHOICES = ops(
    """absolute cleared copysign fabs max maximum min minimum negative partition positive result sort
    stop_gradient watched where"""
)
# These jump, and a second run takes their results from the first.
FLAT = ops("ceil floor floor_divide full_like gammasgn heaviside rint sign trunc")
# The error of these is the sum of their operands' errors, whatever the operands' sizes.
SUMS = ops("add cumsum fsum mean scatter subtract sum sum_like")
_ON_MATRICES = ops("""cholesky cofactors convolution det inv matrix_function pinv slogdet solve""")


def kind_of(step: Operation) -> Literal["entrywise", "move", "reduction", "matmul", "other"]:
    if step.op in MOVES:
        return "move"
    if step.op == "matmul":
        return "matmul"
    if "keepdims" in step.options or step.op == "sum_like":
        return "reduction"
    primitive = step.primitive
    is_aligned = primitive and (primitive.batch is batch_entries or primitive.uses is same_entries)
    return "entrywise" if is_aligned and step.op not in _ON_MATRICES else "other"


def data_of(step: Operation) -> list[Operation]:
    """The operands whose numbers it reads. The others give a shape, or indices."""
    has_one = step.op in MOVES - {"concatenate"} | {"scatter", "share", "sum_like"}
    return [] if step.op in FLAT else list(step.operands[:1] if has_one else step.operands)


@lru_cache(maxsize=4)
def _numbers(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)


def sources(step: Operation, places: np.ndarray) -> list[np.ndarray] | None:
    """For each of `data_of`, a row of places for each of these. None if all entries may count.

    In a row of a concatenation, −1 stands for a piece that the entry does not come from.
    """
    kind, data = kind_of(step), data_of(step)
    if kind == "other":
        return None
    if kind == "entrywise":
        if all(x.shape == step.shape for x in data):
            return [places[:, None]] * len(data)
        return [np.broadcast_to(_numbers(x.shape), step.shape).flat[places][:, None] for x in data]
    numbers = [_numbers(x.shape) for x in data]
    if kind == "move":
        return [_moved(step, numbers, k).flat[places][:, None] for k in range(len(data))]
    if kind == "reduction":
        (x,) = numbers
        if step.op == "sum_like":
            shape = (1,) * (x.ndim - len(step.shape)) + step.shape
            axes = tuple(k for k, n in enumerate(shape) if n == 1)
        else:
            axes = axes_of(x, step.options["axis"])
        return [_rows(np.moveaxis(x, axes, range(-len(axes), 0)), places, len(axes))]
    a, b = numbers
    a, b = a[..., None, :] if a.ndim == 1 else a, b[..., None] if b.ndim == 1 else b
    pair = np.broadcast_arrays(a[..., :, None, :], b.swapaxes(-1, -2)[..., None, :, :])
    return [_rows(x, places, 1) for x in pair]


def _rows(numbers: np.ndarray, places: np.ndarray, summed: int) -> np.ndarray:
    numbers = numbers[None]
    rows = numbers[np.unravel_index(places, numbers.shape[: numbers.ndim - summed])]
    return rows.reshape(len(places), -1)


def _moved(step: Operation, numbers: list[np.ndarray], k: int) -> np.ndarray:
    assert step.primitive
    marked = [
        x if j == k else np.broadcast_to(np.int32(-1), x.shape) for j, x in enumerate(numbers)
    ]
    others = map(on_host, step.operands[len(numbers) :])
    return np.asarray(step.primitive.value(*marked, *others, **step.options))


def sources_of_one(step: Operation, place: int) -> list[np.ndarray]:
    """The same for one entry. Where the step is of no known kind, its own rule of use tells."""
    if (found := sources(step, np.array([place]))) is not None:
        return [rows[rows >= 0] for rows in found]
    primitive, data = step.primitive, data_of(step)
    every = [np.arange(x.size) for x in data]
    if not (
        primitive and primitive.uses and step.op in ("convolution", "cumsum", "einsum", "scatter")
    ):
        return every
    used = (_numbers(step.shape) == place).astype(np.float32)
    values = map(on_host, (step, *step.operands))
    marks = primitive.uses(primitive, range(len(data)), used, *values, **step.options)
    pairs = zip(marks, data, every, strict=True)
    return [np.flatnonzero(mark) if np.shape(mark) == x.shape else own for mark, x, own in pairs]


def narrowed(result: Operation, places: np.ndarray, most: int) -> Operation | None:
    """A small program for just these entries of a large one, unless they need over ``most`` others."""
    steps, wanted, rows = needed_for([result], data_of), {result: [places]}, {}
    kept: dict[Operation, np.ndarray] = {}
    for step in reversed(steps):
        own = kept[step] = np.unique(np.concatenate(wanted.get(step) or [places[:0]]))
        if not (data := data_of(step)) or not is_float(step.dtype) or not len(own):
            continue
        width = data[0].size / step.size if kind_of(step) == "reduction" else 1
        if (most := most - int(len(own) * width)) < 0 or (found := sources(step, own)) is None:
            return None
        rows[step] = found
        for x, at in zip(data, found, strict=True):
            wanted.setdefault(x, []).append(at[at >= 0])

    small: dict[Operation, Operation] = {}

    def picked(x: Operation, at: np.ndarray) -> Operation:
        index = np.searchsorted(kept[x], at)
        return _indexed(small[x], index)

    for step in steps:
        value = on_host(step).flat[kept[step]]
        if step not in rows:
            small[step] = Operation(value)
            continue
        pairs, kind = list(zip(data_of(step), rows[step], strict=True)), kind_of(step)
        if kind == "move":
            pieces = [picked(x, at[at >= 0]) for x, at in pairs]
            order = np.argsort(np.concatenate([np.flatnonzero(at >= 0) for _, at in pairs]))
            small[step] = _indexed(
                Operation(value[np.argsort(order)], concatenate, pieces, {"axis": 0}), order
            )
        elif kind == "matmul":
            options: dict[str, Any] = {"inputs": ("pk", "pk"), "output": "p"}
            small[step] = Operation(value, einsum, [picked(*pair) for pair in pairs], options)
        elif step.op == "sum_like":
            options = {"inputs": ("pk",), "output": "p"}
            small[step] = Operation(value, einsum, [picked(*pairs[0])], options)
        elif kind == "reduction":
            options = {"axis": 1, "keepdims": False}
            small[step] = Operation(value, step.primitive, [picked(*pairs[0])], options)
        else:
            operands = [*(picked(x, at[:, 0]) for x, at in pairs), *step.operands[len(pairs) :]]
            small[step] = Operation(value, step.primitive, operands, step.options)
    return picked(result, places)


def _indexed(x: Operation, index: np.ndarray) -> Operation:
    return Operation(x.value[index], gather, [x, Operation(index)], {"pattern": (ARRAY,)})
