"""Running sums and extremes.

The error of a sum grows with its length. So only a short run of terms is simply added up. Its total
then joins ``high``, and exactly what rounding drops there joins ``low`` (Knuth's two-sum).
"""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from workbench.compiler.cpu.vectors import Code, Vector, where
from workbench.compiler.staging import neutral

RUN = 16  # Terms in each lane.


def _extreme(beats: Callable[[Vector, Vector], Vector], x: Vector, y: Vector) -> Vector:
    """As in NumPy, a NaN on either side wins."""
    return where(x != x, x, where(beats(x, y), x, y))


COMBINE: dict[str, Callable[[Vector, Vector], Vector]] = {
    "sum": operator.add,
    "max": partial(_extreme, operator.gt),
    "min": partial(_extreme, operator.lt),
}


class Total:
    """Its ``places`` hold the run, ``high`` and ``low``. Unless they are given, they are registers."""

    def __init__(self, code: Code, op: str, dtype: np.dtype, lanes: int, *places: str) -> None:
        self.code, self.op, self.has_runs = code, op, op == "sum" and dtype.kind == "f"
        self.places = places or [code.variable(dtype, lanes) for _ in range(3)]
        self.nothing = code.constant(neutral(op, dtype), dtype, lanes)

    def _read(self, k: int) -> Vector:
        return self.code.load(self.places[k], self.nothing.dtype, self.nothing.lanes)

    def clear(self) -> None:
        for place in self.places[: 3 if self.has_runs else 1]:
            self.code.store(place, self.nothing)

    def add(self, x: Vector, is_fresh: Vector | None) -> None:
        more = COMBINE[self.op](x, run := self._read(0))
        if is_fresh is not None and self.op == "sum":
            more = where(is_fresh, more, run)
        self.code.store(self.places[0], more)

    def end_run(self) -> None:
        if self.has_runs:
            run, high, low = map(self._read, range(3))
            kept = (total := high + run) - high
            dropped = (high - (total - kept)) + (run - kept)
            for place, x in zip(self.places, (self.nothing, total, low + dropped), strict=True):
                self.code.store(place, x)

    def result(self, *, folded: bool) -> Vector:
        total = self._read(0)
        if self.has_runs:  # Beside an infinity, what was dropped is NaN.
            high, low = self._read(1), self._read(2)
            total = where(low == low, high + low, high)
        return total.folded(COMBINE[self.op]) if folded else total
