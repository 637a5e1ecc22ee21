"""The user's data as batches, whether it came as arrays, as a loader, or not at all."""

import inspect
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.arguments import check_count
from workbench.arrays.trees import named_leaves, tree_leaves, tree_map

Batch: TypeAlias = tuple[Any, ...]  # The loss's arguments after the parameters.


class Feed:
    """``size`` is the number of rows in a batch, and ``rows`` in all. A loader has neither."""

    def __init__(self, data: Any, name: str, loss: Any, batch_size: int | None = None) -> None:
        self.name = name
        self.loader: Any = None
        self.rows = self.size = 0
        if _is_array(data) or isinstance(data, dict):
            data = (data,)
        if data is None or _is_columns(data, loss):
            self.columns = tuple(np.asarray(x) if isinstance(x, list) else x for x in data or ())
            self.rows = self.size = _rows(self.columns, name)
        elif isinstance(data, Iterator):
            raise ValueError(
                f"{name} is an iterator, which would be empty after one pass. Give a list of its "
                "batches, or an object whose __iter__ starts again."
            )
        elif isinstance(data, Iterable) and not isinstance(data, str):
            self.loader = data
        else:
            raise ValueError(
                f"{name} must be a tuple of arrays, such as (X, y), or batches that can be gone through "
                f"again, but it is a {type(data).__name__}. Put a PyTorch Dataset in a DataLoader."
            )
        if batch_size is not None:
            if not self.rows:
                raise ValueError(f"batch_size needs {name} as a tuple of arrays. Leave it out.")
            self.size = min(check_count("batch_size", batch_size), self.rows)
        self.is_whole = self.loader is None and self.size == self.rows

    def once(self, size: int = 0) -> Iterator[Batch]:
        """Every row, in order, and at most ``size`` of them at a time."""
        if self.loader is not None:
            yield from (tuple(x) if isinstance(x, list | tuple) else (x,) for x in self.loader)
        elif not 0 < size < self.rows:
            yield self.columns
        else:
            yield from map(self._taken, np.array_split(np.arange(self.rows), -(-self.rows // size)))

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Shuffled batches of one size. The rows that are left over get their turn in other epochs."""
        if self.loader is not None or self.is_whole:
            return self.once()
        order = rng.permutation(self.rows)[: self.rows - self.rows % self.size]
        return map(self._taken, order.reshape(-1, self.size))

    def endless(self, rng: np.random.Generator) -> Iterator[Batch]:
        while True:
            batch = None
            for batch in self.epoch(rng):
                yield batch
            if batch is None:
                raise ValueError(f"{self.name} gives no batch. It must start again for each pass.")

    def count(self, size: int) -> int:
        """How many batches of this size a pass is worth."""
        if self.loader is None:
            return -(-self.rows // (size or self.rows or 1))
        return len(self.loader) if isinstance(self.loader, Sized) else 30

    def _taken(self, rows: np.ndarray) -> Batch:
        return tree_map(lambda x: (x.iloc if hasattr(x, "iloc") else x)[rows], self.columns)


def rows_in(batch: Batch) -> int:
    """Counted in the array with the fewest axes, since a sequence may have time on its first."""
    shapes = [x.shape for x in tree_leaves(batch) if getattr(x, "shape", ())]
    return min(shapes, key=len, default=[1])[0]


def _is_array(x: Any) -> bool:
    return hasattr(x, "shape") and hasattr(x, "ndim")


def _is_columns(data: Any, loss: Any) -> bool:
    """``[X, y]`` is the loss's arguments, where it takes two. ``[(X1, y1), (X2, y2)]`` is batches."""
    if not isinstance(data, list | tuple):
        return False
    if any(isinstance(x, list | tuple) and x and _is_array(x[0]) and x[0].ndim for x in data):
        return False
    if isinstance(data, tuple) or not _takes(loss, len(data)):
        return isinstance(data, tuple)
    if not (data and _takes(loss, 1)):
        return True
    # The loss would take all of the list, or one item of it.
    if all(isinstance(x, dict) for x in data):
        return False
    kinds = {(tuple(x.shape[1:]), x.dtype) if hasattr(x, "dtype") else id(x) for x in data}
    if len(data) > 1 and len(kinds) == 1:
        raise ValueError(
            "This list of arrays may be the loss's arguments, or one batch after another. Write "
            "(A, B) for arguments, and [(A,), (B,)] for batches."
        )
    return True


def _takes(loss: Any, count: int) -> bool:
    try:
        inspect.signature(loss).bind(None, *[None] * count)
    except (TypeError, ValueError):
        return False
    return True


def _rows(columns: Batch, name: str) -> int:
    lengths = {}
    for path, x in named_leaves(columns, name):
        if not getattr(x, "shape", ()):
            raise ValueError(
                f"{path} is {x!r:.40}, but it must be an array with a row for each example. Give a "
                "constant to the loss itself, as with functools.partial."
            )
        lengths[path] = x.shape[0]
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        listed = " and ".join(f"{path} has {n:,}" for path, n in lengths.items())
        raise ValueError(
            f"The arrays of {name} must have one number of rows, above 0, but {listed}. Examples go "
            "along the first axis."
        )
    return next(iter(lengths.values()), 0)
