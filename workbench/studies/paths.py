"""Run an optimizer and keep everything that happened, divergence included."""

import warnings
from functools import partial

import numpy as np
import xarray as xr

from workbench.arrays.arguments import check_count
from workbench.arrays.devices import beside, to_host
from workbench.arrays.dtypes import resolution
from workbench.arrays.trees import Tree, tree_leaves, tree_map
from workbench.optim.transformations import (
    GradientTransformation,
    apply_updates,
    check_transformation,
)
from workbench.studies.batches import Pointwise, in_turns
from workbench.studies.frameworks import loss_of
from workbench.studies.frameworks.plain import Loss
from workbench.studies.vectors import flatten, unflatten
from workbench.tracing.cards import follows_device
from workbench.tracing.transforms.derivatives import Function

RUN_AXIS = (
    "With runs, each parameter gains a last axis. Give a projection the other axes (axis=0 for a "
    "vector, axis=(0, 1) for a matrix), and a box its limits as lower[:, None]."
)


@np.errstate(all="ignore")
@follows_device
def descend(
    f: Function,
    start: Tree,
    transformation: GradientTransformation,
    steps: int = 100,
    *,
    runs: int | None = None,
) -> xr.Dataset:
    """Minimise ``f`` from ``start``, and give ``params``, ``loss`` and ``gradient_norm`` by step.

    Step 0 is the start, and ``params`` holds a tree's leaves end to end. ``diverged`` says that the
    run stopped being finite, after which its steps are NaN; that it ended higher than it began, by
    more than a constraint or weight decay explains; or that it is running away, uphill or down.

    ``runs`` makes that many runs, often at the cost of one, along a dimension ``run``. ``f`` still
    takes one point. For the transformation each parameter gains a last axis of that length, so it
    may hold a value for each run, as in ``scale(-rates)``. So give a projection the other axes
    (``axis=0`` for a vector), and a box's limits a last axis of length 1.

    >>> from workbench.optim import scale
    >>> descend(lambda w: w[0] ** 2, [1.0], scale(-0.25), steps=3).params.values.ravel()
    array([1.   , 0.5  , 0.25 , 0.125])
    >>> descend(lambda w: w[0] ** 2, [1.0], scale([-0.9, -1.1]), runs=2).diverged.values
    array([False,  True])
    """
    steps, count = check_count("steps", steps, at_least=0), 1
    check_transformation(transformation, "transformation")
    objective = loss_of(f, start, "start")
    start, differentiate = objective.start, objective.value_and_grad
    if runs is not None:
        count = check_count("runs", runs)
        start, differentiate = _side_by_side(objective, count)
    params, state, going = start, transformation.init(start), np.ones(count, bool)
    visited = np.full((count, steps + 1, flatten(params).size // count), np.nan)
    losses, norms = np.full((2, count, steps + 1), np.nan)

    for step in range(steps + 1):
        loss, gradient = differentiate(params)
        visited[going, step] = flatten(params).reshape(-1, count).T[going]
        losses[going, step] = to_host(loss).reshape(count)[going]
        norms[going, step] = np.linalg.norm(flatten(gradient).reshape(-1, count), axis=0)[going]
        going &= np.isfinite(losses[:, step]) & np.isfinite(visited[:, step]).all(axis=1)
        if step == steps or not going.any():
            break
        try:
            updates, state = transformation.update(gradient, state, params)
            params = apply_updates(params, updates)
        except ValueError as error:
            error.add_note(f"Several rates need runs= their number. {RUN_AXIS}")
            raise

    rounding = max(resolution(leaf.dtype) for leaf in tree_leaves(start))
    higher = (
        going & _moved(visited, norms, rounding) & _above(losses[:, -1], losses[:, 0], rounding)
    )
    if higher.any():
        # A constraint or weight decay may lead uphill, and would do so with no gradient at all.
        for idle in _without_gradients(transformation, start, steps):
            forced = to_host(differentiate(idle)[0]).astype(float).reshape(count)
            higher &= _above(losses[:, -1], np.fmax(forced, losses[:, 0]), rounding)
    if count > 1 and steps and (doubt := _doubt(transformation, start, count)):
        warnings.warn(f"{doubt} {RUN_AXIS}", RuntimeWarning, stacklevel=4)
    faster, climbing = _gathering_speed(visited, losses)
    if (plunging := going & faster & ~climbing).any():
        plunging &= _bottomless(differentiate, transformation, start, visited, plunging)
    paths = xr.Dataset(
        {
            "params": (("run", "step", "parameter"), visited),
            "loss": (("run", "step"), losses),
            "gradient_norm": (("run", "step"), norms),
            "diverged": ("run", ~going | higher | climbing | plunging),
        },
        {"step": np.arange(steps + 1)},
    )
    return paths.squeeze("run") if runs is None else paths


def _moved(visited: np.ndarray, norms: np.ndarray, rounding: float) -> np.ndarray:
    """Whether a run went far enough for a change in its loss to be more than noise.

    Beside a minimum that takes the root of the rounding, unless the slope has grown as well.
    """
    start, end = visited[:, 0], visited[:, -1]
    least = np.where(norms[:, -1] > norms[:, 0], 16 * rounding, rounding**0.5)
    return (abs(end - start) > least[:, None] * abs(start)).any(axis=1)


def _above(loss: np.ndarray, other: np.ndarray, rounding: float) -> np.ndarray:
    return loss > other + 16 * rounding * abs(other)


def _gathering_speed(visited: np.ndarray, losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each step of the second half was longer than the one before, and went uphill too."""
    half = losses.shape[1] // 2
    if half < 5:  # Too few steps to show a trend.
        return np.zeros(len(losses), bool), np.zeros(len(losses), bool)
    strides, rises = abs(np.diff(visited, axis=1)).max(axis=2), np.diff(losses[:, half:])
    faster = (np.diff(strides[:, half:]) > 0).all(axis=1)
    return faster, faster & (rises > 0).all(axis=1) & (rises[:, -1] > rises[:, 0])


def _bottomless(
    differentiate: Function,
    transformation: GradientTransformation,
    start: Tree,
    visited: np.ndarray,
    asked: np.ndarray,
) -> np.ndarray:
    """Whether the loss falls ever more steeply along the last step, however far that is continued.

    Momentum gathers speed downhill too, and so does a run that leaves a saddle, but those have a
    floor or a constraint ahead.
    """
    end, stride = visited[:, -1], np.where(asked[:, None], visited[:, -1] - visited[:, -2], 0)
    zeros, state = tree_map(np.zeros_like, start), transformation.init(start)
    floor, drop = to_host(differentiate(unflatten(end.T.ravel(), start))[0]).ravel(), 0.0
    reach = 1 + abs(end).max(axis=1, keepdims=True)
    onward, open_ = np.nan_to_num(reach * stride / abs(stride).max(axis=1, keepdims=True)), asked
    for far in 10.0 ** np.arange(9):
        there = unflatten((end + far * onward).T.ravel(), start)
        there = apply_updates(there, transformation.update(zeros, state, there)[0])
        loss = to_host(differentiate(there)[0]).ravel().astype(float)
        # Ten times as far down a straight slope is only ten times the drop.
        open_ = open_ & ((floor - loss > 11 * drop) | (loss == -np.inf) | (drop == np.inf))
        drop = np.fmax(drop, floor - loss)
        if not open_.any():
            break
    return open_


def _without_gradients(
    transformation: GradientTransformation, start: Tree, steps: int
) -> list[Tree]:
    """Where the transformation takes the start by itself: in one step, and in all of them."""
    zeros, state, first = tree_map(np.zeros_like, start), transformation.init(start), None
    params = start
    for _ in range(steps):
        updates, state = transformation.update(zeros, state, params)
        if not flatten(updates).any():
            break
        params = apply_updates(params, updates)
        first = params if first is None else first
    return [] if first is None else [first, params]


def _side_by_side(objective: Loss, count: int) -> tuple[Tree, Function]:
    """Copies of the start along a new last axis, and a function for their losses and gradients."""
    f, start = objective.f, objective.start
    copies = tree_map(lambda x: np.repeat(x[..., None], count, axis=-1), start)
    if type(objective) is not Loss:
        return copies, partial(in_turns, objective.value_and_grad)
    if np.shape(f(start)) not in [(1,), (count,)]:
        return copies, Pointwise(f)

    # f holds a value for each run, as in penalties * w[0] ** 2, and each run takes its own loss.
    each = Pointwise(lambda pair: np.sum(np.where(pair[1] == np.arange(count), f(pair[0]), 0)))
    numbers = beside(np.arange(count, dtype=float), tree_leaves(start)[0])

    def differentiate(params: Tree) -> tuple[Tree, Tree]:
        losses, (gradients, _) = each((params, numbers))
        return losses, gradients

    return copies, differentiate


def _doubt(transformation: GradientTransformation, start: Tree, count: int) -> str:
    """Why the runs may not be what each would be alone, or ""."""
    if _mixes_runs(transformation, start, count):
        return (
            f"The transformation treats all {count} runs as one, so each differs from what it would "
            "be alone. With clip_by_global_norm or apply_if_finite, call descend once for each run."
        )
    if any(x.shape[-2:] == (count, count) for x in tree_leaves(start)):
        # With no gradient a rate does nothing, so what parts the runs is a constraint or a decay.
        zeros, state = tree_map(np.zeros_like, start), transformation.init(start)
        for far in (-1e4, 1e4):
            there = tree_map(partial(np.full_like, fill_value=far), start)
            moves = flatten(transformation.update(zeros, state, there)[0]).reshape(-1, count)
            if np.ptp(moves, axis=1).max() > 0:
                return (
                    f"A constraint or decay has {count} values, which were taken as one for each "
                    f"run, though a parameter has {count} entries too. If that was meant, add a run."
                )
    return ""


def _mixes_runs(transformation: GradientTransformation, start: Tree, count: int) -> bool:
    """Whether a wild gradient in the first run changes the updates of the others."""

    def others(wild: float) -> np.ndarray:
        gradients = np.ones((flatten(start).size // count, count))
        gradients[:, 0] = wild
        gradient = unflatten(gradients.ravel(), start)
        updates, _ = transformation.update(gradient, transformation.init(start), start)
        return flatten(apply_updates(start, updates)).reshape(-1, count)[:, 1:]

    calm, *rest = map(others, (1, 1, -1e4, np.nan))
    repeats, *unmoved = (np.array_equal(calm, other, equal_nan=True) for other in rest)
    return repeats and not all(unmoved)
