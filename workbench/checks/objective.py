"""Reduce f to one number, Σ weights·results, so that it has one gradient to check."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.checks.given import Backward
from workbench.checks.subject import Subject, blaming

# It takes the checked arrays and ``wide=``, and gives a list of arrays.
Results = Callable[..., Sequence[Array]]


class Objective:
    """The results, and a gradient that is claimed for them: the user's if any, else autodiff's.

    ``wide`` says whether f takes float64, and ``own`` is what it gives in the user's dtypes.
    """

    def __init__(
        self, subject: Subject, results: Results, gradient: Any, rng: np.random.Generator
    ) -> None:
        self.subject, self._results, self.gradient = subject, results, gradient
        with blaming("f"):
            self._likes = list(results(subject.native(subject.point), wide=False))
        self.own = list(map(subject.engine.to_numpy, self._likes))
        shapes = [y.shape for y in self.own]
        self.scalar = len(shapes) == 1 and np.prod(shapes[0]) == 1
        is_weighted = gradient is None or isinstance(gradient, Backward)
        if not shapes or not (is_weighted or self.scalar):
            raise ValueError(
                f"f must return one number, but it returned shapes {shapes}. Return their np.sum, "
                "or of a loss and other results, only the loss. For a layer, pass backward=."
            )
        # Signed and of like size. Even one number gets a weight, or a pullback could ignore it unseen.
        self._weights = [
            np.array(rng.uniform(0.55, 0.95, y.shape) * rng.choice([-1, 1], y.shape), y.dtype)
            for y in self.own
        ]
        self.cotangent = float(self._weights[0].item()) if self.scalar and is_weighted else 1.0
        if isinstance(gradient, Backward):
            gradient.weights = self._weights
        self.weights = np.ones(1) if self.scalar else joined(self._weights)
        self.wide = True
        try:
            self.dtypes = [y.dtype for y in self.values(self.widened(subject.point))]
        except Exception:
            self.wide, self.dtypes = False, [y.dtype for y in self.own]

    def in_own_precision(self) -> "Objective":
        narrow = copy.copy(self)
        narrow.wide, narrow.dtypes = False, [y.dtype for y in self.own]
        return narrow

    def widened(self, point: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The point in the dtypes that differences are taken in."""
        return [x.astype(np.float64) if self.wide else x for x in point]

    def values(self, point: Sequence[np.ndarray]) -> list[np.ndarray]:
        results = self._results(self.subject.native(point), wide=self.wide)
        return list(map(self.subject.engine.to_numpy, results))

    def analytic(self, arrays: Sequence[Array], *, wide: bool) -> Sequence[Array]:
        """The gradient in the engine's own arrays. It is the ``results`` of a second-order check."""
        if self.gradient is not None:
            return self.subject.hand_written(self.gradient, arrays, wide=wide)
        engine = self.subject.engine
        weights = [
            engine.from_numpy(w.astype(dtype) if wide else w, like)
            for w, dtype, like in zip(self._weights, self.dtypes, self._likes, strict=True)
        ]
        return engine.pullback(lambda x: self._results(x, wide=wide), arrays, weights)

    def claimed(self, point: Sequence[np.ndarray], *, wide: bool) -> list[np.ndarray]:
        found = self.analytic(self.subject.native(point), wide=wide)
        # A copy, since a hand-written gradient may fill the same buffer at each call.
        return [self.subject.engine.to_numpy(g).copy() for g in found]


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([x.ravel() for x in arrays], dtype=np.float64)


def largest(x: np.ndarray) -> float:
    return float(np.max(np.abs(x[np.isfinite(x)]), initial=0))
