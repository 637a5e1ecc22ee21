"""Borders around an array, added one axis after another, so that later axes fill the corners."""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.numpy.axes import length, picked
from workbench.tracing.numpy.repeating import plain
from workbench.tracing.operands import Like, constant, implements
from workbench.tracing.primitives.shapes import broadcast_like
from workbench.tracing.refusals import unsupported
from workbench.tracing.tracer import innermost

_COPYING = ("edge", "reflect", "symmetric", "wrap")
_STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


def _widths(pad_width: Any, rank: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        pairs = np.zeros((rank, 2), int)
        for axis, width in pad_width.items():
            pairs[axis] = width
    else:
        pairs = np.broadcast_to(plain(pad_width), (rank, 2))
    if pairs.dtype.kind not in "iu" or np.any(pairs < 0):
        raise ValueError(f"pad_width must hold whole numbers from 0 up, but it is {pad_width}.")
    return pairs.tolist()


def _border(value: Array, x: Array, axis: int, width: int) -> Array:
    """A broadcast, so that it takes no memory until it is joined to ``x``."""
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if None in shape:
        return broadcast_like(value, np.take(x, [0] * width, axis))
    return np.broadcast_to(value, shape)


@implements(np.pad)
def _pad(
    array: Like,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Like = None,
    reflect_type: str = "even",
) -> Array:
    if mode not in ("constant", "empty", *_COPYING, *_STATISTICS):
        unsupported(f"numpy.pad with mode={mode!r}")
    if reflect_type != "even":
        unsupported(f"numpy.pad with reflect_type={reflect_type!r}")
    if constant_values is not None and mode != "constant":
        raise ValueError(f"The mode {mode!r} takes no constant_values.")
    values = constant(0 if constant_values is None else constant_values, array)
    x, values = array, np.broadcast_to(values.astype(array.dtype), (array.ndim, 2))
    for axis, (before, after) in enumerate(_widths(pad_width, array.ndim)):
        if not before and not after:
            continue
        if mode in _COPYING:
            sources = np.pad(np.arange(length(x, axis)), (before, after), mode)
            x = picked(x, axis, sources)
            continue
        first, last = values[axis]
        if mode in _STATISTICS:
            found = _STATISTICS[mode](x, axis, keepdims=True)
            first = last = found if found.dtype == x.dtype else np.rint(found).astype(x.dtype)
        x = np.concatenate(
            [_border(first, x, axis, before), x, _border(last, x, axis, after)], axis
        )
    # NumPy's result is in C order, unless the array is in Fortran's.
    inner = innermost(array)
    return x.copy("F" if isinstance(inner, np.ndarray) and np.isfortran(inner) else "C")
