"""Primitives that move numbers without changing them. The gradient makes the same move backwards.

The ``_like`` primitives take their target shape from an operand when they run. A rule therefore
never decides early whether an axis was broadcast: a size that is unknown may turn out to be 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.arrays.devices import Array, beside, on_gpu
from workbench.arrays.dtypes import accumulator, dtype_of
from workbench.tracing.core import Primitive, pull
from workbench.tracing.inference import agreed, broadcast, like, shape_of
from workbench.tracing.operands import constant
from workbench.tracing.tracer import known

# For each operand, whether it has a first axis of examples.
Mapped: TypeAlias = Sequence[bool]


# These take short cuts, since on small arrays NumPy's general functions cost more than the work.
_PLAIN = np.ndarray, np.float64, np.float32
FILLED_UP_TO = 2048


def routed(primitive: Primitive, *arguments: Any, **options: Any) -> list[Array]:
    """Where a rule only sends a gradient to its place, it sends the marks of use there too."""
    return pull(primitive.rules, *arguments, **options)


_moving = partial(Primitive, uses=routed)


# Pieces of batching rules.


class Shared(NamedTuple):
    """What a batching rule gives for a result that is the same for all examples."""

    value: Array


def padded(x: Array, rank: int) -> Array:
    """A batch, with axes of length 1 after its first, so that each example has this rank."""
    missing = rank + 1 - x.ndim
    return expand_dims(x, axis=tuple(range(1, missing + 1))) if missing > 0 else x


def aligned(mapped: Mapped, operands: Sequence[Array]) -> list[Array]:
    """The operands, so that their examples broadcast as they would alone."""
    pairs = list(zip(operands, mapped, strict=True))
    rank = max(np.ndim(x) - has_axis for x, has_axis in pairs)
    return [padded(x, rank) if has_axis else x for x, has_axis in pairs]


def spread(mapped: Mapped, operands: Sequence[Array]) -> list[Array]:
    """The operands, with what all examples share repeated for each. Nothing is copied."""
    first = operands[list(mapped).index(True)]

    def repeated(x: Array) -> Array:
        if None not in (sizes := (first.shape[0], *x.shape)):
            return broadcast_to(x, shape=sizes)
        column = padded(positions(first, axis=0), x.ndim)
        return broadcast_like(x, column + np.zeros_like(x, np.int64))

    pairs = zip(operands, mapped, strict=True)
    return [x if has_axis else repeated(constant(x, first)) for x, has_axis in pairs]


def shifted(axis: Any) -> Any:
    """An example's axis or axes, as those of the batch."""
    return tuple(map(shifted, axis)) if np.iterable(axis) else axis + (axis >= 0)


def batch_entries(primitive: Primitive, mapped: Mapped, *operands: Array, **options: Any) -> Array:
    """The batching rule of a primitive that works entry by entry."""
    return primitive(*aligned(mapped, operands), **options)


def batch_along(primitive: Primitive, mapped: Mapped, *operands: Array, **options: Any) -> Array:
    """The batching rule of a primitive that works along the option ``axis``."""
    return primitive(*spread(mapped, operands), **options | {"axis": shifted(options["axis"])})


def _unchanged(g: Array, *_: Array, **options: Any) -> Array:
    return g  # The tape itself undoes broadcasting and casts.


def _reshaped_back(g: Array, out: Array, x: Array, *_: Array, **options: Any) -> Array:
    return reshape_like(g, x)


# Broadcasting, and its opposite.


def _sum_like(x: Array, like: Array) -> Array:
    shape, dtype = shape_of(like), dtype_of(like)
    x = np.asarray(x) if isinstance(x, float) else x
    extra = x.ndim - len(shape)
    stretched = [extra + i for i, n in enumerate(shape) if n == 1 and x.shape[extra + i] != 1]
    if axes := (*range(extra), *stretched):
        x = x.sum(axes, dtype=np.promote_types(accumulator(dtype), accumulator(x.dtype)))
    return (x if x.shape == shape else x.reshape(shape)).astype(dtype, copy=False)


def _broadcast_like(x: Array, like: Array) -> Array:
    if type(x) in _PLAIN and type(like) is np.ndarray and like.size <= FILLED_UP_TO:
        filled = np.empty(like.shape, x.dtype)
        filled[...] = x
        return filled
    return np.broadcast_to(x, shape_of(like))


def _expand_dims(x: Array, axis: Any) -> Array:
    if type(x) is np.ndarray and type(axis) is int and -x.ndim - 1 <= axis <= x.ndim:
        return x[(slice(None),) * (axis % (x.ndim + 1)) + (None,)]
    return np.expand_dims(x, axis)


def _sum_like_batch(_: Primitive, mapped: Mapped, *operands: Array) -> Array:
    x, like = spread(mapped, operands)
    return reshape_like(sum_like(x, padded(like, x.ndim - 1)), like)


def _broadcast_like_batch(_: Primitive, mapped: Mapped, *operands: Array) -> Array:
    x, like = spread(mapped, operands)
    return broadcast_like(padded(x, like.ndim - 1), like)


def _broadcast_to_batch(_: Primitive, mapped: Mapped, x: Array, shape: tuple[int, ...]) -> Array:
    template = np.broadcast_to(False, shape)
    return _broadcast_like_batch(_, [True, False], x, template)


sum_like: Primitive = _moving(
    "sum_like",
    _sum_like,
    like(1, 1),
    [lambda g, out, x, like: broadcast_like(g, x)],
    batch=_sum_like_batch,
)
broadcast_like: Primitive = _moving(
    "broadcast_like",
    _broadcast_like,
    like(1),
    [_unchanged],
    batch=_broadcast_like_batch,
)
broadcast_to: Primitive = _moving(
    "broadcast_to",
    np.broadcast_to,
    lambda x, shape: (broadcast(x.shape, shape) and shape, x.dtype),
    [_unchanged],
    batch=_broadcast_to_batch,
    view=True,
)


def fit_to(gradient: Array, like: Array) -> Array:
    """Give a gradient the shape and dtype of its operand, by adding up what was broadcast."""
    if type(gradient) is type(like) and type(like) in _PLAIN:  # The usual case, and quick to see.
        is_fit = gradient.shape == like.shape and gradient.dtype is like.dtype
        return gradient if is_fit else _sum_like(gradient, like)
    found, wanted = getattr(gradient, "shape", None), shape_of(like)
    same = wanted is not None and found == wanted and (None not in wanted or found is wanted)
    return gradient if same and gradient.dtype == dtype_of(like) else sum_like(gradient, like)


# New arrays.

astype = _moving(
    "astype",
    lambda x, dtype: (np.float64(x) if isinstance(x, float) else x).astype(dtype),
    lambda x, dtype: (x.shape, dtype),
    [_unchanged],
    batch=batch_entries,
)
full_like = Primitive(
    "full_like",
    np.full_like,
    lambda x, fill_value, dtype: (x.shape, np.dtype(dtype or x.dtype)),
    batch=batch_entries,
)
positions: Primitive = Primitive(
    "positions",
    lambda x, axis: np.arange(x.shape[axis], dtype=np.int64, like=x),
    lambda x, axis: ((x.shape and x.shape[axis],), np.dtype(np.int64)),
    batch=lambda _, mapped, x, axis: Shared(positions(x, axis=shifted(axis))),
)


def indices_along(x: Array, axis: int) -> Array:
    """0, 1, 2, … for one axis of ``x``: a constant if its size is known, and a node if not."""
    size = x.shape[axis]
    return positions(x, axis=axis) if size is None else constant(np.arange(size), x)


def entry_numbers(x: Array) -> Array:
    """0, 1, 2, … in the shape of ``x``."""
    return reshape_like(indices_along(np.ravel(x), 0), x)


# The same entries in another shape.


def _reshape_shape(x: Array, shape: tuple[int, ...]) -> tuple[Any, np.dtype]:
    if x.shape is None or None in x.shape:
        return tuple(None if n == -1 else n for n in shape), x.dtype
    return np.broadcast_to(0, x.shape).reshape(shape).shape, x.dtype


def _reshape_batch(_: Primitive, mapped: Mapped, x: Array, shape: tuple[int, ...]) -> Array:
    if -1 in shape and None not in x.shape[1:]:
        shape = np.broadcast_to(0, x.shape[1:]).reshape(shape).shape
    count = -1 if x.shape[0] is None and -1 not in shape else x.shape[0]
    return reshape(x, shape=known((count, *shape)))


def _expand_dims_shape(x: Array, axis: Any) -> tuple[Any, np.dtype]:
    if x.shape is None:
        return None, x.dtype
    rank, sizes = x.ndim + np.size(axis), iter(x.shape)
    new = normalize_axis_tuple(axis, rank)
    return tuple(1 if i in new else next(sizes) for i in range(rank)), x.dtype


def _squeeze_shape(x: Array, axis: tuple[int, ...]) -> tuple[Any, np.dtype]:
    agreed([1, *(x.shape[i] for i in axis)], "A squeezed axis's size and 1")
    return tuple(n for i, n in enumerate(x.shape) if i not in axis), x.dtype


_reshaping: Callable[..., Primitive] = partial(_moving, rules=[_reshaped_back], view=True)
reshape = _reshaping(
    "reshape", lambda x, shape: np.reshape(x, shape), _reshape_shape, batch=_reshape_batch
)
# The same but for its memory: ravel copies a strided array, of which reshape would give a view.
ravel = replace(reshape, value=lambda x, shape: np.ravel(x))
reshape_like: Primitive = _reshaping(
    "reshape_like",
    lambda x, like: np.reshape(x, shape_of(like)),
    like(1),
    batch=lambda _, mapped, *operands: reshape_like(*spread(mapped, operands)),
    view=False,
)
expand_dims = _reshaping("expand_dims", _expand_dims, _expand_dims_shape, batch=batch_along)
squeeze = _reshaping("squeeze", np.squeeze, _squeeze_shape, batch=batch_along)
transpose: Primitive = _moving(
    "transpose",
    np.transpose,
    lambda x, axes: (tuple(x.shape[i] for i in axes), x.dtype),
    [lambda g, out, x, axes: transpose(g, axes=tuple(map(axes.index, range(len(axes)))))],
    batch=lambda _, mapped, x, axes: transpose(x, axes=(0, *shifted(axes))),
    view=True,
)


# Joining.


def _concatenate(*pieces: Array, axis: int) -> Array:
    device = next(filter(on_gpu, pieces), None)
    return np.concatenate(pieces if device is None else [beside(x, device) for x in pieces], axis)


def _concatenate_shape(*pieces: Array, axis: int) -> tuple[Any, np.dtype]:
    agreed(map(np.ndim, pieces), "The ranks of joined arrays")
    along = list(zip(*map(shape_of, pieces), strict=True))
    shape = [agreed(n, f"The sizes of axis {i}") for i, n in enumerate(along) if i != axis]
    shape.insert(axis, None if None in along[axis] else sum(along[axis]))
    return tuple(shape), np.result_type(*set(map(dtype_of, pieces)))


def _concatenate_rules(
    wanted: Sequence[int], g: Array, out: Array, *pieces: Array, axis: int
) -> list:
    """Each piece's part of the gradient. One pass finds where they all start."""
    parts, start, chosen = [], 0, set(wanted)
    for position, piece in enumerate(pieces):
        size = piece.shape[axis]
        if size is not None and isinstance(start, int):
            place = slice(start, start + size)
        else:
            place = start + (steps := indices_along(piece, axis))
            size = np.sum(np.ones_like(steps))
        if position in chosen:
            parts.append(g[(slice(None),) * axis + (place,)])
        start = start + size
    return parts


concatenate: Primitive = _moving(
    "concatenate", _concatenate, _concatenate_shape, _concatenate_rules, batch=batch_along
)
