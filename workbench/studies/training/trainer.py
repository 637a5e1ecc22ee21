"""The training loop. It can stop and go on, and where it stopped has no effect on what it finds."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from workbench.arrays.devices import on_gpu, to_host
from workbench.arrays.trees import Tree, tree_flatten, tree_leaves, tree_map
from workbench.functions.traced import function
from workbench.optim.transformations import (
    GradientTransformation,
    apply_updates,
    check_transformation,
)
from workbench.studies.training.feeding import Batch, rows_in
from workbench.studies.training.model import Model, View, watching
from workbench.studies.training.sharpness import largest_eigenvalue

MOST_SNAPSHOTS, MOST_SNAPSHOT_BYTES = 24, 2**28


class Place(NamedTuple):
    """Where a run stands. Nothing in it is ever written to."""

    step: int
    point: Tree
    state: Any
    buffers: dict[str, Any]


class Trainer:
    """After ``reach(n)``, ``numbers`` and ``figures`` have a row for each step up to ``here.step``."""

    def __init__(
        self,
        model: Model,
        transformation: GradientTransformation,
        seed: int,
        sharpness_every: int | None = None,
        *,
        watches: bool = True,
    ) -> None:
        check_transformation(transformation, "transformation")
        self.model, self.transformation, self.seed = model, transformation, seed
        self._loss, self._watches = model._loss.fork(), watches
        self.sharpness_every = sharpness_every
        # Metrics have a stream of their own, so that watching does not change the run.
        self._draws, self._aside = model._draws(seed), model._draws(seed + 1)
        self._batches = model._feed.endless(np.random.default_rng(seed))
        self._update = _Update(transformation)
        # Tests cost about as much as the steps between them.
        self._test_every = -(-model._tests.count(model._feed.size) // 3) if model._tests else 0
        start = tree_map(lambda x: x.copy(), self._loss.start)
        with watching(self._loss):
            self.here = self._next = Place(0, start, transformation.init(start), self._loss.buffers)
        self.numbers: list[dict[str, float]] = []
        self.figures: list[np.ndarray] = []  # By leaf: three sums of squares, and a count of zeros.
        self.snapshots: dict[int, Tree] = {}
        self.trials: dict[
            Any, Any
        ] = {}  # Short runs at other rates, which hold for later steps too.
        self.batch: Batch = ()
        self.is_finite = True
        room = MOST_SNAPSHOT_BYTES // sum(x.nbytes for x in tree_leaves(start))
        self._most_snapshots = min(max(room, 4), MOST_SNAPSHOTS) if watches else 2

    def reach(self, steps: int, tick: Callable[[], object] = lambda: None) -> None:
        """Go on to this step, or to the first at which something is not finite."""
        with watching(self._loss):
            while self.is_finite and self._next.step <= steps:
                self._step()
                tick()

    def _step(self) -> None:
        loss, (step, point, state, buffers) = self._loss, self._next
        with self._draws.borrowed():
            batch, loss.buffers = next(self._batches), buffers
            value, gradient = loss.value_and_grad(point, batch)
            moved, state, figures = self._update(gradient, state, point)
        following = Place(step + 1, moved, state, loss.buffers_now())
        is_finite = bool(np.isfinite(value) and np.isfinite(figures[:2]).all())
        numbers = {"loss": float(value)}
        if self._watches and is_finite:
            numbers |= self._watched(self._next, batch)
        # Ctrl-C may come between any two of these lines. So `here` is last, and says what counts.
        self.numbers[step:], self.figures[step:] = [numbers], [figures]
        self.here, self._next, self.batch, self.is_finite = self._next, following, batch, is_finite
        if is_finite:
            self._remember(step, point)

    def _watched(self, place: Place, batch: Batch) -> dict[str, float]:
        numbers = self._scores(self.model._metrics, place, [batch])
        if self._test_every and place.step % self._test_every == 0:
            numbers |= self.tested(place)
        if self.sharpness_every and place.step % self.sharpness_every == 0:
            view = View(self.model, place.buffers)
            numbers["sharpness"] = largest_eigenvalue(view.hessian_times(place.point), place.point)
        return numbers

    def tested(self, place: Place) -> dict[str, float]:
        model = self.model
        functions = {f"test_{k}": f for k, f in ({"loss": self._loss.f} | model._metrics).items()}
        size = 0 if model._feed.is_whole else max(model._feed.size, 4096)
        return self._scores(functions, place, model._tests.once(size)) if model._tests else {}

    def _scores(self, functions: dict[str, Any], place: Place, batches: Any) -> dict[str, float]:
        """The mean of each function over the rows of these batches."""
        if not functions:
            return {}
        loss, totals, rows = self._loss, dict.fromkeys(functions, 0.0), 0
        loss.buffers = place.buffers
        with self._aside.borrowed(advances=False):
            for batch in batches:
                rows += (count := rows_in(batch))
                for name, f in functions.items():
                    result = loss.call(f, place.point, batch, testing=True)
                    totals[name] += count * float(loss.number(result, f"Metric {name!r}"))
        return {name: total / rows for name, total in totals.items()}

    def _remember(self, step: int, point: Tree) -> None:
        """Keep a few points, about evenly in the root of the step, since a run moves most at first."""
        kept = self.snapshots | {step: point}
        if len(kept) > self._most_snapshots:
            roots = np.sqrt(steps := list(kept))
            del kept[steps[1 + int(np.argmin(roots[2:] - roots[:-2]))]]
        self.snapshots = kept


class _Update:
    """The optimizer's step and the figures of each layer, which compile into one pass over memory."""

    def __init__(self, transformation: GradientTransformation) -> None:
        def update(gradient: Tree, state: Any, point: Tree) -> tuple[Tree, Any, Any]:
            updates, state = transformation.update(gradient, state, point)
            return _applied(gradient, updates, state, point)

        # The quickest that works is kept. An optimizer that looks at values cannot be compiled.
        self._ways = [function(update), partial(_as_written, transformation.update)]
        if getattr(transformation.update, "__module__", "").startswith("optax"):
            self._ways[0] = partial(_as_written, sys.modules["jax"].jit(transformation.update))

    def __call__(self, gradient: Tree, state: Any, point: Tree) -> tuple[Tree, Any, np.ndarray]:
        try:
            moved, state, figures = self._ways[0](gradient, state, point)
        except Exception:  # If the optimizer is at fault, it raises again.
            del self._ways[:-1]
            moved, state, figures = self._ways[0](gradient, state, point)
        return moved, state, to_host(figures).reshape(4, -1)


def _as_written(update: Callable, gradient: Tree, state: Any, point: Tree) -> tuple[Tree, Any, Any]:
    updates, state = update(gradient, state, point)
    updates = tree_map(lambda u: u if on_gpu(u) else np.asarray(u), updates)
    return _applied(gradient, updates, state, point)


def _applied(gradient: Tree, updates: Tree, state: Any, point: Tree) -> tuple[Tree, Any, Any]:
    (leaves, structure), slopes = tree_flatten(point), tree_leaves(gradient)
    pairs = zip(leaves, structure.flatten_up_to(updates), strict=True)
    moves = [np.zeros_like(x) if u is None else u for x, u in pairs]
    # In float32, the square of a vanishing gradient would be 0, and that of an exploding one infinite.
    sums = [np.sum(np.square(x.astype(np.float64))) for x in (*slopes, *leaves, *moves)]
    zeros = [np.sum((g == 0).astype(np.float64)) for g in slopes]
    return apply_updates(point, updates), state, np.stack([*sums, *zeros])


def seed_of(rng: int | np.random.Generator | None) -> int:
    return int(np.random.default_rng(rng).integers(2**31))
