"""Shapes without values. A size may be unknown (None), and so may a whole shape."""

import itertools
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of

Shape: TypeAlias = Any
ShapeRule: TypeAlias = Callable[..., tuple[Shape, np.dtype]]


class Sizes(tuple):
    """A traced shape. Two with unknown sizes are surely equal only if they are the same object."""


def shape_of(x: Array) -> Shape:
    return getattr(x, "shape", ())


def broadcast(*shapes: Shape) -> Shape:
    """``np.broadcast_shapes``. An unknown size gives way to a known one, unless that is 1."""
    if None in shapes:
        return None
    longer = [shape for shape in shapes if shape != ()]
    if all(shape is longer[0] for shape in longer):
        return longer[0] if longer else ()
    result = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(fixed := set(sizes) - {1, None}) > 1:
            raise ValueError(f"The shapes {' and '.join(map(str, shapes))} do not broadcast.")
        result.append(fixed.pop() if fixed else None if None in sizes else 1)
    return tuple(reversed(result))


def agreed(sizes: Any, what: str) -> int | None:
    """The one size that several axes must have."""
    if len(fixed := set(sizes) - {None}) > 1:
        raise ValueError(f"{what} must be equal, but they are {sorted(fixed)}.")
    return fixed.pop() if fixed else None


def result_dtype(function: Callable[..., Array], *operands: Array) -> np.dtype:
    """Ask NumPy, with arrays of one entry. Python numbers stay, since they promote differently."""
    return _result_dtype(function, *(getattr(x, "dtype", x) for x in operands))


@lru_cache(maxsize=4096, typed=True)
def _result_dtype(function: Callable[..., Array], *kinds: Any) -> np.dtype:
    with np.errstate(all="ignore"):
        return dtype_of(function(*(np.ones(1, x) if isinstance(x, np.dtype) else x for x in kinds)))


def entry_by_entry(function: Callable[..., Array]) -> ShapeRule:
    """The rule of a function whose operands broadcast."""
    return lambda *operands, **options: (
        broadcast(*map(shape_of, operands)),
        result_dtype(function, *operands),
    )


def like(shape_from: int, dtype_from: int = 0) -> ShapeRule:
    """The rule of a primitive that takes its shape and its dtype from operands, by position."""
    return lambda *operands, **options: (
        shape_of(operands[shape_from]),
        dtype_of(operands[dtype_from]),
    )
