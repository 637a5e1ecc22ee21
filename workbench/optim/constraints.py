"""Transformations that keep a run on safe ground. Their place in a chain matters.

A constraint must see the final update, so it goes after ``scale``. A NaN must be caught before
momentum remembers it for ever, so ``zero_nans`` goes before ``trace``.
"""

from typing import NamedTuple

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.trees import Tree
from workbench.optim.leaves import map_floats, map_updates, rounded_like
from workbench.optim.transformations import GradientTransformation, stateless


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
        return np.where(p + u < 0, -p, u)

    def constrain(updates: Tree, params: Tree) -> Tree:
        if params is None:
            raise ValueError(
                "keep_params_nonnegative needs the parameters. Call update(grads, state, params)."
            )
        return map_updates(shorten, params, updates, "params")

    return stateless(constrain)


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
        cleaned = map_floats(
            lambda u: np.where(np.isnan(u), np.zeros_like(u), u), updates, "updates"
        )
        return cleaned, ZeroNansState(found)

    return GradientTransformation(init, update)
