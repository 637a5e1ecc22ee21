"""Where entries are, and how many. An index has no slope, but what it then picks has."""

import math
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive
from workbench.tracing.inference import agreed
from workbench.tracing.numpy.axes import picked
from workbench.tracing.numpy.repeating import plain
from workbench.tracing.operands import Like, constant, implements
from workbench.tracing.primitives.indexing import ARRAY, scatter
from workbench.tracing.primitives.shapes import Mapped, broadcast_like, indices_along, padded
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer, known


@implements(np.nonzero)
def _nonzero(a: Like) -> tuple[Array, ...]:
    if a.ndim == 0:
        raise ValueError("np.nonzero needs an array with an axis. Use np.atleast_1d first.")
    mask = a != 0
    grids = (indices_along(a, k)[(..., *(None,) * (a.ndim - 1 - k))] for k in range(a.ndim))
    return tuple(picked(broadcast_like(grid, mask), 0, mask) for grid in grids)


@implements(np.flatnonzero)
def _flatnonzero(a: Like) -> Array:
    return _nonzero(np.ravel(a))[0]


@implements(np.argwhere)
def _argwhere(a: Like) -> Array:
    return np.stack(_nonzero(np.atleast_1d(a)), 1)[:, : a.ndim]


_where_of_three = IMPLEMENTATIONS[np.where]
IMPLEMENTATIONS[np.where] = lambda *args: _where_of_three(*args) if args[1:] else _nonzero(*args)


def _count_before(a: Array, v: Array, side: str) -> Array:
    """A search that looks at every entry. NaN comes after all numbers."""
    v = v[..., None]
    before = (a < v) | (np.isnan(v) & ~np.isnan(a)) if side == "left" else (a <= v) | np.isnan(v)
    return np.sum(before, -1)


def _search_batch(primitive: Primitive, mapped: Mapped, a: Array, v: Array, side: str) -> Array:
    if not mapped[0]:
        return primitive(a, v, side=side)
    return _count_before(padded(a, v.ndim - mapped[1] + 1), v, side)


searchsorted = Primitive(
    "searchsorted",
    np.searchsorted,
    lambda a, v, side: (v.shape, np.dtype(np.intp)),
    batch=_search_batch,
    formula=_count_before,
)


@implements(np.searchsorted)
def _searchsorted(a: Like, v: Like, side: str = "left", sorter: Like = None) -> Array:
    if side not in ("left", "right") or a.ndim != 1:
        raise ValueError("np.searchsorted takes a sorted vector, and the side 'left' or 'right'.")
    return searchsorted(a if sorter is None else picked(a, 0, sorter), v, side=side)


@implements(np.digitize)
def _digitize(x: Like, bins: Like, right: bool = False) -> Array:
    if not isinstance(bins, Tracer):
        np.digitize(0, plain(bins))  # It raises unless the edges only rise or only fall.
    below = _searchsorted(np.sort(bins), x, "left" if right else "right")
    is_falling = np.any(bins[:1] > bins[-1:])
    return np.where(is_falling, np.sum(np.ones_like(bins, np.intp)) - below, below)


@implements(np.isin)
def _isin(
    element: Like,
    test_elements: Like,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Array:
    ordered = np.sort(test_elements, None)
    first, after = (_searchsorted(ordered, element, side) for side in ("left", "right"))
    found = (after > first) & ~np.isnan(element)
    return ~found if invert else found


@implements(np.unique)
def _unique(
    ar: Like,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """Of equal entries, the first gets the gradient."""
    repair = (
        "Call np.unique before, and pass its result in; or count with np.bincount(x, minlength=n)."
    )
    _, *found = np.unique(plain(ar, repair), True, True, True, axis, equal_nan=equal_nan)
    wanted = zip(found, (return_index, return_inverse, return_counts), strict=True)
    values, extras = (
        np.take(ar, constant(found[0], ar), axis),
        [constant(x, ar) for x, on in wanted if on],
    )
    return (values, *extras) if extras else values


@implements(np.unravel_index)
def _unravel_index(indices: Like, shape: Any, order: str = "C") -> tuple[Array, ...]:
    sizes = known(tuple(shape) if np.iterable(shape) else (shape,))
    if order == "F":
        return _unravel_index(indices, sizes[::-1])[::-1]
    # The first is not wrapped around, so an index that is too large stays too large.
    steps = [indices.astype(np.intp) // math.prod(sizes[k + 1 :]) for k in range(len(sizes))]
    return (*steps[:1], *(step % size for step, size in zip(steps[1:], sizes[1:], strict=True)))


@implements(np.bincount)
def _bincount(x: Like, weights: Like = None, minlength: int = 0) -> Array:
    """Where the values of ``x`` are not known yet, ``minlength`` is the length, and they must fit it."""
    if isinstance(x, Tracer) and minlength:
        size, x = minlength, np.where(x < 0, minlength, x.astype(np.intp))
    else:
        values = plain(x, "Give np.bincount its length, with minlength=.")
        size, x = len(np.bincount(values, minlength=minlength)), x.astype(np.intp)
    terms = np.ones_like(x) if weights is None else weights.astype(np.float64)
    agreed([*x.shape, *terms.shape], "The numbers of entries and of weights")
    return scatter(terms, constant(np.zeros(size, terms.dtype), terms), x, pattern=(ARRAY,))
