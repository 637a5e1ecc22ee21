"""A trace needs each plain array as it was, but its owner may reuse it as a buffer.

A small array is copied. Copying a large one would cost as much as the work itself, so it is borrowed
for as long as only rewritten code runs and writes to nothing. At the first step that might write,
a hook in ``source`` calls `recall`, and everything is copied from then on.
"""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array, is_array, on_gpu

# In entries. Below the first, a copy is cheaper than a comparison with the last one.
COMPARED_FROM, BORROWED_FROM = 1 << 12, 1 << 15


class Snapshots:
    def __init__(self) -> None:
        self.borrowed: dict[int, Array] = {}
        self._borrowing = True
        self._holders: list[tuple[Any, Any]] = []
        self._copies: dict[int, Array] = {}

    def keep(self, holder: Any, key: Any) -> None:
        """Make ``holder[key]`` safe to read later."""
        if not is_array(x := holder[key]):
            return
        # A large view of a small array, as from broadcast_to, would not be recalled at a write to that.
        if self._borrowing and x.size >= BORROWED_FROM <= getattr(
            x if x.base is None else x.base, "size", 0
        ):
            self.borrowed[id(x)] = x
            self._holders.append((holder, key))
        else:
            holder[key] = self.copy(x)

    def recall(self) -> None:
        """Give back all that is borrowed."""
        copies = {key: self.copy(x) for key, x in self.borrowed.items()}
        for holder, key in self._holders:
            holder[key] = copies.get(id(holder[key]), holder[key])
        self._borrowing, self.borrowed, self._holders = False, {}, []

    def copy(self, x: Array) -> Array:
        """A copy that nothing may write to. A loop over one table needs only one."""
        if on_gpu(x) or x.size < COMPARED_FROM or x.dtype.kind in "cO" or x.itemsize > 8:
            return x.copy("K")
        old, bits = self._copies.get(id(x)), f"u{x.itemsize}"
        if old is None or old.dtype != x.dtype or not np.array_equal(old.view(bits), x.view(bits)):
            old = self._copies[id(x)] = x.copy("K")
        return old
