"""Views in which one entry stands in many places. Its gradient is the sum over those places."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive
from workbench.tracing.inference import agreed
from workbench.tracing.operands import Like, implements
from workbench.tracing.primitives.indexing import Part, scattered
from workbench.tracing.primitives.shapes import batch_along, routed
from workbench.tracing.refusals import Untraceable
from workbench.tracing.tracer import known
from workbench.tracing.writing.handles import Handle


def _columns(size: int, axis: int) -> list[tuple[slice, ...]]:
    """For each place in a window, the index of the entries that ever stand there."""
    return [(*(slice(None),) * axis, slice(k, k + 1 - size or None)) for k in range(size)]


def _windows_shape(x: Array, size: int, axis: int, writeable: bool) -> tuple[Any, np.dtype]:
    count = None if x.shape[axis] is None else x.shape[axis] - size + 1
    if size < 1 or (count is not None and count < 1):
        raise ValueError(f"A window of {size} does not fit an axis of {x.shape[axis]} entries.")
    return (*x.shape[:axis], count, *x.shape[axis + 1 :], size), x.dtype


def _windows_rule(g: Array, out: Array, x: Array, size: int, axis: int, writeable: bool) -> Array:
    return scattered(
        [Part(g[..., k], [], index) for k, index in enumerate(_columns(size, axis))], x
    )


windows = Primitive(
    "windows",
    lambda x, size, axis, writeable: sliding_window_view(x, size, axis, writeable=writeable),
    _windows_shape,
    [_windows_rule],
    batch=batch_along,
    uses=routed,
    view=True,
    formula=lambda x, size, axis, writeable: np.stack([x[i] for i in _columns(size, axis)], -1),
)


@implements(sliding_window_view, view=True)
def _sliding_window_view(
    x: Like, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    sizes = np.ravel(window_shape).tolist()
    axes = (
        range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    )
    agreed([len(sizes), len(axes)], "The numbers of window sizes and of axes")
    for size, k in zip(sizes, axes, strict=True):
        x = windows(x, size=size, axis=k, writeable=writeable)
    return x


def _places(x: Array) -> np.ndarray:
    """The numbers of its entries. Their strides are its own, in another unit."""
    if not isinstance(x, Handle) or not x.memory.in_c_order:
        raise Untraceable(
            "Strides depend on the layout in memory, which is not known for this traced array. Take "
            "x = x.copy() first, which is in C order, or use sliding_window_view."
        )
    known(x.memory.value.shape)
    return x.places()


def _strides(x: Array) -> tuple[int, ...]:
    places = _places(x)
    return tuple(step // places.itemsize * x.itemsize for step in places.strides)


Handle.strides = property(_strides)  # type: ignore[attr-defined]


@implements(as_strided, view=True)
def _as_strided(
    x: Like, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Array:
    places = _places(x)
    shape = x.shape if shape is None else tuple(map(operator.index, shape))
    if strides is None:
        # NumPy reads an array in C order as if it had the new shape.
        strides = np.empty(shape, x.dtype).strides if places.flags.c_contiguous else x.strides
    steps, rest = np.divmod(np.array(strides, int), x.itemsize)
    reach, start = steps * (np.array(shape, int) - 1), places.flat[0] if places.size else 0
    lowest, highest = start + reach[reach < 0].sum(), start + reach[reach > 0].sum()
    if rest.any() or (0 not in shape and (lowest < 0 or highest >= x.memory.numbers().size)):
        raise ValueError(
            f"The shape {shape} and strides {tuple(strides)} reach outside the array, or between "
            f"its entries. Strides count bytes, and an entry has {x.itemsize}."
        )
    steps = (steps * places.itemsize).tolist()
    view = Handle.at(x.memory, as_strided(places, shape, steps, writeable=writeable))
    view.keeps_order = False
    return view
