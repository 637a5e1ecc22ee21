"""A schedule is a function from the count of steps so far, starting at 0, to a learning rate."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from workbench.arrays.arguments import check_count, check_number
from workbench.arrays.devices import Array

Schedule: TypeAlias = Callable[[Array], Array]


def constant_schedule(value: float) -> Schedule:
    """The same at every step.

    >>> constant_schedule(0.1)(7)
    0.1
    """
    value = check_number("value", value)
    return lambda count: value + 0 * count


def linear_schedule(init_value: float, end_value: float, transition_steps: int) -> Schedule:
    """A straight line to ``end_value``, which then stays.

    >>> linear_schedule(1.0, 0.0, 4)(np.arange(6))
    array([1.  , 0.75, 0.5 , 0.25, 0.  , 0.  ])
    """
    first, last = check_number("init_value", init_value), check_number("end_value", end_value)
    steps = check_count("transition_steps", transition_steps)
    return lambda count: last + (first - last) * (1 - np.minimum(count / steps, 1))


def exponential_decay(
    init_value: float, transition_steps: int, decay_rate: float, *, staircase: bool = False
) -> Schedule:
    """Multiplied by ``decay_rate`` every ``transition_steps``: smoothly, or all at once.

    >>> exponential_decay(8.0, 2, 0.5, staircase=True)(np.arange(5))
    array([8., 8., 4., 4., 2.])
    """
    first, rate = (
        check_number("init_value", init_value),
        check_number("decay_rate", decay_rate, above=0),
    )
    steps = check_count("transition_steps", transition_steps)
    return lambda count: first * rate ** (np.floor(count / steps) if staircase else count / steps)


def cosine_decay_schedule(init_value: float, decay_steps: int, alpha: float = 0.0) -> Schedule:
    """Half a cosine wave down to ``alpha`` times ``init_value``, which then stays.

    >>> cosine_decay_schedule(1.0, 2)(np.arange(4))
    array([1. , 0.5, 0. , 0. ])
    """
    first, alpha = check_number("init_value", init_value), check_number("alpha", alpha, at_least=0)
    steps = check_count("decay_steps", decay_steps)
    return lambda count: (
        first * (alpha + (1 - alpha) * (1 + np.cos(np.pi * np.minimum(count / steps, 1))) / 2)
    )


def warmup_cosine_decay_schedule(
    init_value: float,
    peak_value: float,
    warmup_steps: int,
    decay_steps: int,
    end_value: float = 0.0,
) -> Schedule:
    """A line up to ``peak_value``, then half a cosine wave. ``decay_steps`` counts the warm-up too.

    >>> warmup_cosine_decay_schedule(0.0, 1.0, 2, 4)(np.arange(6))
    array([0. , 0.5, 1. , 0.5, 0. , 0. ])
    """
    first, peak = check_number("init_value", init_value), check_number("peak_value", peak_value)
    last, warm = (
        check_number("end_value", end_value),
        check_count("warmup_steps", warmup_steps, at_least=0),
    )
    cool = check_count("decay_steps, with the warm-up,", decay_steps, at_least=warm + 1) - warm
    rising, wave = linear_schedule(first, peak, warm or 1), cosine_decay_schedule(peak - last, cool)
    return lambda count: np.where(count < warm, rising(count), last + wave(count - warm))[()]


def gamma_beta_schedule(beta: float, gamma: float) -> Schedule:
    """min(1/β, 1/(γ·(count + 1))): the steps for a loss whose curvature lies between γ and β.

    >>> gamma_beta_schedule(2.0, 1.0)(np.arange(4)).round(2)
    array([0.5 , 0.5 , 0.33, 0.25])
    """
    beta, gamma = check_number("beta", beta, above=0), check_number("gamma", gamma, at_least=0)
    return lambda count: 1 / np.maximum(beta, gamma * (count + 1))
