"""Optimizers that size each step by the gradients so far, and the usual chains by name."""

from typing import NamedTuple

import numpy as np

from workbench.arrays.arguments import check_number
from workbench.arrays.devices import Array
from workbench.arrays.dtypes import widen
from workbench.arrays.trees import Tree
from workbench.optim.leaves import map_floats, map_updates, rounded_like, wide_zeros, zero_count
from workbench.optim.schedules import Schedule
from workbench.optim.transformations import (
    GradientTransformation,
    add_decayed_weights,
    chain,
    scale_by_learning_rate,
    trace,
)
from workbench.tracing.cards import follows_device


class ScaleByRmsState(NamedTuple):
    nu: Tree  # The running mean of squared gradients.


class ScaleByRssState(NamedTuple):
    sum_of_squares: Tree


class ScaleByAdamState(NamedTuple):
    count: Array
    mu: Tree  # The running mean of gradients.
    nu: Tree


def _averaged(means: Tree, updates: Tree, decay: float, power: int) -> Tree:
    def mix(mean: Array, g: Array | None) -> Array:
        if g is None:
            return mean
        new = (1 - decay) * rounded_like(g, mean) ** power
        return new + decay * mean if decay else new

    return map_updates(mix, means, updates, "params")


def scale_by_rms(decay: float = 0.9, eps: float = 1e-8) -> GradientTransformation:
    """g/√(ν + eps), where ν is a running mean of g².

    >>> rms = scale_by_rms(decay=0.75)
    >>> rms.update(300.0, rms.init(0.0))[0].round(6)
    np.float64(2.0)
    """
    decay, eps = (
        check_number("decay", decay, at_least=0, below=1),
        check_number("eps", eps, at_least=0),
    )

    def emit(nu: Array, g: Array | None) -> Array:
        return None if g is None else rounded_like(widen(g) / np.sqrt(nu + eps), g)

    def update(
        updates: Tree, state: ScaleByRmsState, params: Tree = None
    ) -> tuple[Tree, ScaleByRmsState]:
        nu = _averaged(state.nu, updates := map_floats(lambda g: g, updates, "updates"), decay, 2)
        return map_updates(emit, nu, updates, "params"), ScaleByRmsState(nu)

    return GradientTransformation(lambda params: ScaleByRmsState(wide_zeros(params)), update)


def scale_by_adam(b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8) -> GradientTransformation:
    """μ/(√ν + eps), from running means of g and g². Both start at 0, and are scaled up to make good.

    >>> adam = scale_by_adam()
    >>> adam.update(300.0, adam.init(0.0))[0].round(6)
    np.float64(1.0)
    """
    b1, b2 = (check_number(k, b, at_least=0, below=1) for k, b in (("b1", b1), ("b2", b2)))
    eps = check_number("eps", eps, at_least=0)

    def init(params: Tree) -> ScaleByAdamState:
        return ScaleByAdamState(zero_count(params), wide_zeros(params), wide_zeros(params))

    @follows_device
    def update(
        updates: Tree, state: ScaleByAdamState, params: Tree = None
    ) -> tuple[Tree, ScaleByAdamState]:
        updates, count = map_floats(lambda g: g, updates, "updates"), state.count + 1
        mu, nu = _averaged(state.mu, updates, b1, 1), _averaged(state.nu, updates, b2, 2)
        first, second = 1 - b1**count, 1 - b2**count

        def ratio(m: Array, v: Array) -> Array:
            return m / rounded_like(first, m) / (np.sqrt(v / rounded_like(second, v)) + eps)

        ratios = map_updates(ratio, mu, nu, "params")
        steps = map_updates(
            lambda r, g: g if g is None else rounded_like(r, g), ratios, updates, "params"
        )
        return steps, ScaleByAdamState(count, mu, nu)

    return GradientTransformation(init, update)


def sgd(
    learning_rate: float | Array | Schedule,
    momentum: float | Array | None = None,
    nesterov: bool = False,
) -> GradientTransformation:
    """Gradient descent, with momentum if it is given.

    >>> descent = sgd(0.5)
    >>> descent.update(4.0, descent.init(0.0))[0]
    np.float64(-2.0)
    """
    memory = [] if momentum is None else [trace(momentum, nesterov)]
    return chain(*memory, scale_by_learning_rate(learning_rate))


def adam(
    learning_rate: float | Array | Schedule, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8
) -> GradientTransformation:
    """Adam (Kingma and Ba, 2015). Each entry moves by about the learning rate, whatever its slope.

    >>> adam(0.5).update(4.0, adam(0.5).init(0.0))[0].round(6)
    np.float64(-0.5)
    """
    return chain(scale_by_adam(b1, b2, eps), scale_by_learning_rate(learning_rate))


def adamw(
    learning_rate: float | Array | Schedule,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    *,
    weight_decay: float = 1e-4,
) -> GradientTransformation:
    """Adam with a decay that its scaling does not touch (Loshchilov and Hutter, 2019).

    >>> adamw(0.5, weight_decay=0.1).update(4.0, adamw(0.5).init(2.0), 2.0)[0].round(6)
    np.float64(-0.6)
    """
    stages = scale_by_adam(b1, b2, eps), add_decayed_weights(weight_decay)
    return chain(*stages, scale_by_learning_rate(learning_rate))


def adagrad(
    learning_rate: float | Array | Schedule,
    initial_accumulator_value: float = 0.1,
    eps: float = 1e-7,
) -> GradientTransformation:
    """Adagrad (Duchi et al., 2011): each slope is divided by the root of all its squares so far.

    >>> adagrad(0.5, 9.0).update(4.0, adagrad(0.5, 9.0).init(0.0))[0].round(6)
    np.float64(-0.4)
    """
    first = check_number("initial_accumulator_value", initial_accumulator_value, at_least=0)
    eps = check_number("eps", eps, at_least=0)

    def init(params: Tree) -> ScaleByRssState:
        return ScaleByRssState(
            map_floats(lambda zeros: zeros + first, wide_zeros(params), "params")
        )

    def add(total: Array, g: Array | None) -> Array:
        return total if g is None else total + rounded_like(g, total) ** 2

    def emit(total: Array, g: Array | None) -> Array:
        root = np.sqrt(np.where(total == 0, 1, total + eps))
        return None if g is None else rounded_like(widen(g) / root, g)

    def update(
        updates: Tree, state: ScaleByRssState, params: Tree = None
    ) -> tuple[Tree, ScaleByRssState]:
        updates = map_floats(lambda g: g, updates, "updates")
        totals = map_updates(add, state.sum_of_squares, updates, "params")
        return map_updates(emit, totals, updates, "params"), ScaleByRssState(totals)

    return chain(GradientTransformation(init, update), scale_by_learning_rate(learning_rate))


def rmsprop(
    learning_rate: float | Array | Schedule, decay: float = 0.9, eps: float = 1e-8
) -> GradientTransformation:
    """RMSProp: descent with each slope divided by its recent size.

    >>> rmsprop(0.5, 0.75).update(4.0, rmsprop(0.5).init(0.0))[0].round(6)
    np.float64(-1.0)
    """
    return chain(scale_by_rms(decay, eps), scale_by_learning_rate(learning_rate))
