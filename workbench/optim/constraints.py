"""Transformations that keep a run on safe ground. Their place in a chain matters.

A constraint must see the final update, so it goes after ``scale``. A NaN must be caught before
momentum remembers it for ever, so ``zero_nans`` goes before ``trace``.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from workbench.arrays.arguments import check_count, check_number
from workbench.arrays.devices import Array
from workbench.arrays.dtypes import where
from workbench.arrays.trees import Tree, tree_leaves, tree_map
from workbench.optim.leaves import map_floats, map_updates, need_params, rounded_like, zero_count
from workbench.optim.projections import projection_box, projection_l2_ball
from workbench.optim.transformations import GradientTransformation, apply_updates, stateless
from workbench.tracing.cards import follows_device


class ZeroNansState(NamedTuple):
    """For each leaf, whether the latest update held a NaN."""

    found_nan: Tree


def keep_params_nonnegative() -> GradientTransformation:
    """Shorten any update that would take its parameter below zero, so that it lands on zero.

    >>> keep_params_nonnegative().update(np.array([-3.0, -3.0]), (), np.array([1.0, 5.0]))[0]
    array([-1., -3.])
    """

    def shorten(p: Array, u: Array | None) -> Array:
        if u is None:
            return None
        # In the parameter's dtype −p is exact. A narrower update would round past zero.
        u = rounded_like(u, p)
        return where(p + u < 0, -p, u)

    def constrain(updates: Tree, params: Tree) -> Tree:
        need_params(params, "keep_params_nonnegative")
        return map_updates(shorten, params, updates, "params")

    return stateless(constrain)


def keep_params_in(projection: Callable[[Tree], Tree]) -> GradientTransformation:
    """Change the update so that the parameters land on ``projection(params + update)``.

    >>> keep_params_in(projection_l2_ball).update(np.array([0.0, 5.0]), (), np.zeros(2))[0]
    array([0., 1.])
    """
    if not callable(projection):
        raise ValueError(
            "projection must be a function, such as lambda p: projection_box(p, 0, 1)."
        )

    def constrain(updates: Tree, params: Tree) -> Tree:
        need_params(params, "keep_params_in")
        target = projection(apply_updates(params, updates))
        return map_updates(lambda p, there: rounded_like(there - p, p), params, target, "params")

    return stateless(constrain)


def clip(max_delta: float) -> GradientTransformation:
    """Limit each entry to ±``max_delta``.

    >>> clip(1.0).update(np.array([-3.0, 0.5]), ())[0]
    array([-1. ,  0.5])
    """
    limit = check_number("max_delta", max_delta, at_least=0)
    return stateless(lambda updates, _: projection_box(_floats(updates), -limit, limit))


def clip_by_global_norm(max_norm: float) -> GradientTransformation:
    """Shrink all the updates together, if their joint norm is above ``max_norm``.

    >>> clip_by_global_norm(5.0).update(np.float16([300, 400]), ())[0]
    array([3., 4.], dtype=float16)
    """
    limit = check_number("max_norm", max_norm, at_least=0)
    return stateless(lambda updates, _: projection_l2_ball(_floats(updates), limit))


def _floats(updates: Tree) -> Tree:
    return map_floats(lambda u: u, updates, "updates")


class ApplyIfFiniteState(NamedTuple):
    notfinite_count: Array  # Bad steps in a row.
    last_finite: Array
    total_notfinite: Array
    inner_state: Any


def apply_if_finite(
    inner: GradientTransformation, max_consecutive_errors: int
) -> GradientTransformation:
    """Skip any step with a NaN or an infinity: no update, and no change to ``inner``'s state.

    After ``max_consecutive_errors`` in a row it lets the next through, so that the fault shows.

    >>> careful = apply_if_finite(clip(1.0), 3)
    >>> careful.update(np.array([np.inf, 1.0]), careful.init(np.zeros(2)))[0]
    array([0., 0.])
    """
    patience = check_count("max_consecutive_errors", max_consecutive_errors, at_least=0)

    @follows_device
    def init(params: Tree) -> ApplyIfFiniteState:
        count = zero_count(params)
        return ApplyIfFiniteState(count, count == 0, count, inner.init(params))

    @follows_device
    def update(updates: Tree, state: ApplyIfFiniteState, params: Tree = None) -> tuple[Tree, Any]:
        checks = (np.all(np.isfinite(u)) for u in tree_leaves(_floats(updates)))
        finite = functools.reduce(np.bitwise_and, checks, state.last_finite | True)
        in_a_row = (state.notfinite_count + 1) * ~finite
        use = finite | (in_a_row > patience)
        with np.errstate(invalid="ignore"):
            new, inner_state = inner.update(updates, state.inner_state, params)
        new = map_floats(lambda u: where(use, u, np.zeros_like(u)), new, "updates")
        kept = tree_map(lambda a, b: where(use, a, b), inner_state, state.inner_state)
        return new, ApplyIfFiniteState(in_a_row, finite, state.total_notfinite + ~finite, kept)

    return GradientTransformation(init, update)


def zero_nans() -> GradientTransformation:
    """Replace NaN with 0, and note in the state which leaves had one. Infinities pass.

    >>> guard = zero_nans()
    >>> guard.update(np.array([np.nan, np.inf]), guard.init(np.zeros(2)))
    (array([ 0., inf]), ZeroNansState(found_nan=np.True_))
    """

    def init(params: Tree) -> ZeroNansState:
        return ZeroNansState(map_floats(lambda p: np.any(np.zeros_like(p)), params, "params"))

    def update(
        updates: Tree, state: ZeroNansState, params: Tree = None
    ) -> tuple[Tree, ZeroNansState]:
        found = map_floats(lambda u: np.any(np.isnan(u)), updates, "updates")
        cleaned = map_floats(lambda u: where(np.isnan(u), np.zeros_like(u), u), updates, "updates")
        return cleaned, ZeroNansState(found)

    return GradientTransformation(init, update)
