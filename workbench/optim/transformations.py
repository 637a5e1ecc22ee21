"""An optimizer is a pipeline that turns gradients into updates.

Each stage is a pair of pure functions: ``init`` makes its state, and ``update`` takes gradients and
a state and returns new ones. Descent with momentum is ``chain(trace(0.9), scale(-rate))``.

A coefficient may be an array that broadcasts against each leaf, to try many values at once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from workbench.arrays.arguments import check_number
from workbench.arrays.devices import Array, beside, to_host
from workbench.arrays.dtypes import as_floats, widen
from workbench.arrays.trees import Tree
from workbench.optim.leaves import (
    map_floats,
    map_updates,
    need_params,
    rounded_like,
    wide_zeros,
    zero_count,
)
from workbench.optim.schedules import Schedule
from workbench.tracing.cards import follows_device
from workbench.tracing.tracer import Tracer


class GradientTransformation(NamedTuple):
    """``state = init(params)``, then ``updates, state = update(grads, state, params)``."""

    init: Callable[[Tree], Any]
    update: Callable[..., tuple[Tree, Any]]


def check_transformation(transformation: Any, name: str) -> None:
    if not (hasattr(transformation, "init") and hasattr(transformation, "update")):
        raise ValueError(
            f"{name} must have init and update, as wb.optim.sgd(0.1) has, but it is a "
            f"{type(transformation).__name__}."
            + " For torch.optim.Adam, use wb.optim.adam."
            * hasattr(transformation, "zero_grad")
        )


class TraceState(NamedTuple):
    """The running sum of gradients."""

    trace: Tree


def stateless(function: Callable[[Tree, Tree], Tree]) -> GradientTransformation:
    """The transformation that applies ``function(updates, params)`` and remembers nothing."""

    def init(params: Tree) -> tuple[()]:
        map_floats(lambda x: x, params, "params")
        return ()

    def update(updates: Tree, state: tuple[()], params: Tree = None) -> tuple[Tree, tuple[()]]:
        return function(updates, params), state

    return GradientTransformation(init, update)


def _coefficient(name: str, value: Any, **limits: float) -> Callable[[Array], Array]:
    """A number, or an array that broadcasts against each leaf, as a function that multiplies by it.

    A zero wipes out even an infinity, where plain multiplication would leave NaN for ever.
    """
    if isinstance(value, Tracer):  # A rate that is an input of a graph, or being differentiated.
        return lambda x: rounded_like(value, x) * x
    if np.ndim(value) == 0 and not isinstance(value, np.ndarray):
        number = check_number(name, value, **limits)
        return lambda x: number * x if number else np.zeros_like(x)
    values = to_host(as_floats(value, name))
    for extreme in (values.min(), values.max()):
        check_number(name, float(extreme), **limits)

    def times(x: Array) -> Array:
        factors = (values if isinstance(x, Tracer) else beside(values, x)).astype(x.dtype)
        return factors * (x if values.all() else np.where(factors == 0, 0, x))

    return times


def trace(decay: float | Array, nesterov: bool = False) -> GradientTransformation:
    """Momentum: m ← g + decay·m. It gives m, or with ``nesterov`` g + decay·m from the new m.

    >>> momentum = trace(0.9)
    >>> update, state = momentum.update(1.0, momentum.init(0.0))
    >>> momentum.update(1.0, state)[0]
    np.float64(1.9)
    """
    decayed = _coefficient("decay", decay, at_least=0)

    def advance(m: Array, g: Array | None) -> Array:
        return m if g is None else rounded_like(widen(g) + decayed(m), m)

    def emit(m: Array, g: Array | None) -> Array:
        return None if g is None else rounded_like(advance(m, g) if nesterov else m, g)

    def init(params: Tree) -> TraceState:
        return TraceState(wide_zeros(params))

    def update(updates: Tree, state: TraceState, params: Tree = None) -> tuple[Tree, TraceState]:
        updates = map_floats(lambda g: g, updates, "updates")
        moments = map_updates(advance, state.trace, updates, "params")
        return map_updates(emit, moments, updates, "params"), TraceState(moments)

    return GradientTransformation(init, update)


def scale(step_size: float | Array) -> GradientTransformation:
    """Multiply by ``step_size``. The sign is kept, so descent needs a negative one.

    >>> scale(-0.1).update({"w": 5.0}, ())[0]
    {'w': np.float64(-0.5)}
    """
    scaled = _coefficient("step_size", step_size)
    return stateless(
        lambda updates, _: map_floats(
            lambda g: rounded_like(scaled(widen(g)), g), updates, "updates"
        )
    )


class ScaleByScheduleState(NamedTuple):
    count: Array


def scale_by_schedule(step_size_fn: Schedule) -> GradientTransformation:
    """Multiply by ``step_size_fn(count)``, counting from 0.

    >>> warming = scale_by_schedule(lambda count: count + 2)
    >>> warming.update(1.0, warming.init(0.0))
    (np.float64(2.0), ScaleByScheduleState(count=np.int64(1)))
    """
    if not callable(step_size_fn):
        raise ValueError("step_size_fn must be a function of the count. For one number, use scale.")

    @follows_device
    def update(updates: Tree, state: ScaleByScheduleState, params: Tree = None) -> tuple[Tree, Any]:
        size = step_size_fn(state.count)
        scaled = map_floats(lambda g: rounded_like(size * widen(g), g), updates, "updates")
        return scaled, ScaleByScheduleState(state.count + 1)

    return GradientTransformation(lambda params: ScaleByScheduleState(zero_count(params)), update)


def scale_by_learning_rate(learning_rate: float | Array | Schedule) -> GradientTransformation:
    """Multiply by minus the learning rate, which may be a schedule. That makes it descent.

    >>> scale_by_learning_rate(0.1).update(5.0, ())[0]
    np.float64(-0.5)
    """
    if callable(learning_rate):
        return scale_by_schedule(lambda count: -learning_rate(count))
    _coefficient("learning_rate", learning_rate, at_least=0)
    return scale(np.negative(learning_rate))


def add_decayed_weights(weight_decay: float = 0.0) -> GradientTransformation:
    """Add ``weight_decay`` times the parameters. It needs ``params``.

    >>> add_decayed_weights(0.5).update(1.0, (), 4.0)[0]
    np.float64(3.0)
    """
    decayed = _coefficient("weight_decay", weight_decay, at_least=0)

    def add(updates: Tree, params: Tree) -> Tree:
        need_params(params, "add_decayed_weights")
        return map_updates(
            lambda p, g: g if g is None else rounded_like(widen(g) + decayed(widen(p)), g),
            params,
            updates,
            "params",
        )

    return stateless(add)


def chain(*transformations: GradientTransformation) -> GradientTransformation:
    """Apply transformations from left to right. The state is a tuple of their states.

    >>> sgd = chain(trace(0.9), scale(-0.1))
    >>> sgd.update(2.0, sgd.init(0.0))[0]
    np.float64(-0.2)
    """
    for position, stage in enumerate(transformations):
        if not (hasattr(stage, "init") and hasattr(stage, "update")):
            raise ValueError(
                f"Argument {position} of chain is a {type(stage).__name__}, not a transformation. "
                "Call each one, as in chain(zero_nans(), scale(-0.1))."
            )

    def update(updates: Tree, state: tuple, params: Tree = None) -> tuple[Tree, tuple]:
        if len(state) != len(transformations):
            raise ValueError(
                f"The state has {len(state)} parts, but the chain has {len(transformations)}. "
                "Use the state from this chain's own init."
            )
        states = []
        for stage, own in zip(transformations, state, strict=True):
            updates, own = stage.update(updates, own, params)
            states.append(own)
        return updates, tuple(states)

    return GradientTransformation(
        lambda params: tuple(stage.init(params) for stage in transformations), update
    )


def apply_updates(params: Tree, updates: Tree) -> Tree:
    """params + updates, in the parameters' dtypes. An update of None leaves its parameter alone.

    >>> apply_updates({"w": 1.0, "b": 2.0}, {"w": -0.5, "b": None})
    {'w': np.float64(0.5), 'b': np.float64(2.0)}
    """
    return map_updates(
        lambda p, u: p if u is None else rounded_like(p + u, p), params, updates, "params"
    )
