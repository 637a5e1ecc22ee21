"""A plain array cannot hold a traced value, so a `Memory` holds its contents for it: its shadow.

Rewritten code looks for a shadow whenever it reads a name, so all names and views see the write.
Other code would still read the plain array. That is filled with a NaN of our own, which arithmetic
carries along, and a result that holds this NaN is an error.
"""

import operator
import weakref
from collections import deque
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from workbench.arrays.devices import Array, beside, is_array, on_gpu, to_host
from workbench.arrays.dtypes import is_float
from workbench.tracing.lines import author_of_class
from workbench.tracing.refusals import Untraceable
from workbench.tracing.tracer import innermost
from workbench.tracing.writing.handles import Handle
from workbench.tracing.writing.memory import Memory

# Its mark is in the first bits, which every float dtype keeps.
MARKED_NAN = np.uint64(0x7FFA_A000_0000_0000).view(np.float64)
UNSEEN = (
    "A plain array took a traced value, and was then used by code that the workbench does not follow: "
    "a library's, another thread's, or code with no source. Make that array with np.zeros_like(x) "
    "from a traced x, or collect its values in a list for np.stack."
)


class Shadow(NamedTuple):
    """It holds the plain array weakly, so that a buffer that is dropped needs no last values."""

    owner: "weakref.ref[Any]"  # The array that owns the memory, of which others are views.
    memory: Memory
    before: Array
    handles: dict[int, Handle]


class Shadows:
    def __init__(self) -> None:
        self.active: dict[int, Shadow] = {}
        self._used = self._written_unseen = False

    def find(self, x: Array) -> Array:
        """The handle for a plain array whose memory has a shadow, and otherwise the array."""
        shadow = self.active.get(id(owner := _owner_of(x)))
        if shadow is None or shadow.owner() is not owner:
            return x
        handle = shadow.handles.get(id(x))
        if handle is None or handle.original() is not x:  # type: ignore[misc]
            handle = shadow.handles[id(x)] = _handle_for(x, owner, shadow.memory)
        return handle

    def find_all(self, x: Any) -> Any:
        """The same, inside lists and tuples too."""
        if type(x) in (list, tuple):
            return type(x)(map(self.find_all, x))
        return self.find(x) if is_array(x) else x

    def put_into(self, x: Any, note: Callable[[Any, Any], None], depth: int = 5) -> Any:
        """``x``, with shadows in the place of their arrays, for a library that will look inside it.

        Lists, dicts and the user's objects are changed, and ``note`` is told where, to change them back.
        """
        if type(x) in (float, int, str) or not depth:
            return x
        if is_array(x):
            return self.find(x)
        if type(x) is tuple or (isinstance(x, tuple) and hasattr(x, "_make")):
            parts = tuple(self.put_into(part, note, depth - 1) for part in x)
            return x if all(map(operator.is_, parts, x)) else getattr(x, "_make", tuple)(parts)
        is_users = type(x) is SimpleNamespace or author_of_class(type(x)) == "user"
        holder: Any = getattr(x, "__dict__", None) if is_users else x
        if type(holder) in (list, dict, deque):
            for key, old in list(holder.items() if type(holder) is dict else enumerate(holder)):
                if (new := self.put_into(old, note, depth - 1)) is not old:
                    holder[key] = new
                    note(holder, key)
        return x

    def cast(self, x: Array) -> Handle:
        """Give a plain array's memory a shadow."""
        if isinstance(found := self.find(x), Handle):
            return found
        if isinstance(x, np.ndarray) and not x.flags.writeable:
            raise ValueError("assignment destination is read-only")
        owner = _owner_of(x)
        if owner.dtype != x.dtype or not _is_block(_in_memory_order(owner)):
            raise Untraceable(
                "This array views memory of another dtype or layout, so it cannot take a traced "
                "value. Write into a .copy() of it."
            )
        before = beside(_in_memory_order(owner).copy(), x)
        self.active[id(owner)] = Shadow(weakref.ref(owner), Memory(before, True), before, {})
        if is_float(owner.dtype):
            owner[...] = MARKED_NAN
        self._used = True
        return self.find(x)

    def lift(self, key: int, contents: Array) -> None:
        """End a shadow, and put these contents in its array."""
        owner: Array = self.active.pop(key).owner()
        self._written_unseen |= is_float(owner.dtype) and not _is_marked(owner).all()
        _in_memory_order(owner)[...] = contents if on_gpu(owner) else to_host(contents)

    def check(self, results: list[Array]) -> None:
        if self._used:
            values = (innermost(x) for x in results)
            if self._written_unseen or any(
                _is_marked(x).any()
                for x in values
                if is_array(x) or isinstance(x, float | np.floating)
            ):
                raise RuntimeError(UNSEEN)


def _is_marked(x: Array) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        bits = to_host(x).astype(np.float64).view(np.uint64)
    return (bits >> 45) & 0x3FFFF == MARKED_NAN.view(np.uint64) >> 45


def _owner_of(x: Array) -> Array:
    base = x
    while (base := getattr(base, "base", None)) is not None:
        x = base if is_array(base) else x
    return x


def _address(x: Array) -> int:
    return (x.__cuda_array_interface__ if on_gpu(x) else x.__array_interface__)["data"][0]


def _is_block(x: Array) -> bool:
    """Whether its entries lie side by side in C order."""
    steps = np.cumprod([x.itemsize, *x.shape[:0:-1]])[::-1]
    return (
        all(n < 2 or a == b for n, a, b in zip(x.shape, x.strides, steps, strict=False))
        or not x.size
    )


def _in_memory_order(owner: Array) -> Array:
    axes = sorted(range(owner.ndim), key=lambda axis: -owner.strides[axis])
    return owner if _is_block(owner) else owner.transpose(axes)


def _handle_for(x: Array, owner: Array, memory: Memory) -> Handle:
    if x is owner and _is_block(x):
        handle = Handle(memory)
        handle.is_number = False
    else:
        numbers = memory.numbers().ravel()
        start = (_address(x) - _address(owner)) // x.itemsize
        steps = [step // x.itemsize * numbers.itemsize for step in x.strides]
        writeable = on_gpu(x) or x.flags.writeable
        handle = Handle.at(memory, as_strided(numbers[start:], x.shape, steps, writeable=writeable))
        handle.keeps_order = _is_block(x)
    handle.original = weakref.ref(x)
    return handle
