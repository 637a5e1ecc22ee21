"""The backward pass needs each plain array as it was, but its owner may reuse it as a buffer.

A small array is copied. Copying a large one would cost as much as the work itself, so a sample of
it is kept instead, and a change that shows in the sample is an error.
"""

import warnings

import numpy as np

from workbench.arrays.devices import Array, on_gpu
from workbench.arrays.missing import has_masked

COPIED_UP_TO = 1 << 16


class Snapshots:
    def __init__(self) -> None:
        self._copies: dict[int, np.ndarray] = {}
        self._watched: list[tuple[np.ndarray, bytes]] = []

    def keep(self, x: Array) -> Array:
        """``x``, in a form that is safe to read later."""
        if not isinstance(x, np.ndarray):
            return x.copy() if on_gpu(x) and x.size <= COPIED_UP_TO else x
        if type(x) is not np.ndarray and has_masked(x):
            warnings.warn(
                "An array has masked entries, which derivatives do not follow, so the gradient may "
                "be wrong. Select the others, as in x[~x.mask].data, or use .filled(value).",
                stacklevel=2,
            )
        if x.size > COPIED_UP_TO:
            self._watched.append((x, _sample(x)))
            return x
        old = self._copies.get(id(x))  # A loop over one table needs only one copy of it.
        if old is None or (old.shape, old.dtype, old.tobytes()) != (x.shape, x.dtype, x.tobytes()):
            old = self._copies[id(x)] = x.copy("K")
        return old

    def check(self) -> None:
        for x, sample in self._watched:
            if _sample(x) != sample:
                raise RuntimeError(
                    f"An array of shape {x.shape} was changed in place after it was used, so the "
                    "gradient would be wrong. Pass a .copy() of it."
                )


def _sample(x: np.ndarray) -> bytes:
    return x.flat[:: x.size // 128 | 1].tobytes()
