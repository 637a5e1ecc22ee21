"""A primitive of the user's has no batching rule, and its value and its rules may be any code.

So try to trace that code, which makes one pass. If it needs plain numbers, give it those, in turn.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.core import Primitive, pull, with_rules
from workbench.tracing.inference import like
from workbench.tracing.primitives.shapes import Mapped, fit_to
from workbench.tracing.tracer import Tracer, known
from workbench.tracing.writing.handles import current


def pull_foreign(
    rules: Any, wanted: Sequence[int], g: Array, *values: Array, **options: Any
) -> list[Array]:
    """`pull`, where a rule that cannot be traced becomes a step of its own."""
    try:
        return list(map(current, pull(rules, wanted, g, *values, **options)))
    except Exception as error:
        layers = [layer for x in (g, *values) for layer in _layers(x)]
        # Such a step would have no derivative itself.
        if (
            isinstance(error, RuntimeError)
            or not layers
            or any(x.owner.differentiates for x in layers)
        ):
            raise

    def gradient(position: int, g: Array, *values: Array) -> Array:
        return fit_to(pull(rules, [position], g, *values, **options)[0], values[position + 1])

    steps = (
        Primitive("pullback", partial(gradient, k), like(k + 2, k + 2), batch=in_turn)
        for k in wanted
    )
    return [step(g, *values) for step in steps]


def _layers(x: Array) -> list[Tracer]:
    return [x, *_layers(x.value)] if isinstance(x, Tracer) else []


def in_turn(primitive: Callable[..., Array], mapped: Mapped, *operands: Array) -> Array:
    """The batching rule that loops."""
    pairs = list(zip(operands, mapped, strict=True))
    count = known(operands[list(mapped).index(True)].shape[:1])[0]
    return np.stack([primitive(*(x[i] if has else x for x, has in pairs)) for i in range(count)])


def for_many(
    primitive: Primitive,
    mapped: Mapped,
    examples: Sequence[Array],
    options: dict,
    vmap: Callable[..., Any],
) -> Primitive:
    """The primitive that does this one's work for a batch, with the same derivative."""
    axes, first = tuple(0 if has_axis else None for has_axis in mapped), list(mapped).index(True)
    one = partial(primitive.value, **options)
    formula = vmap(partial(primitive.formula or primitive.value, **options), axes)

    def value(*operands: Array) -> Array:
        try:
            return current(vmap(one, axes)(*operands))
        except Exception:  # If the fault is not the batch's, one example alone raises it again.
            return in_turn(one, mapped, *operands)

    def shape(*operands: Array) -> tuple[Any, np.dtype]:
        sizes, dtype = primitive.shape(*examples, **options)
        return (operands[first].shape[0], *sizes), dtype

    def rules(wanted: Sequence[int], *values: Array) -> list[Array]:
        def of_one(*values: Array) -> list[Array]:
            g, out, *operands = map(current, values)
            ruled = with_rules(primitive.rules, wanted)
            found = dict(
                zip(
                    ruled,
                    pull_foreign(primitive.rules, ruled, g, out, *operands, **options),
                    strict=True,
                )
            )
            return [
                fit_to(found[k], operands[k]) if k in found else np.zeros_like(operands[k])
                for k in wanted
            ]

        return vmap(of_one, (0, 0, *axes))(*values)

    return Primitive(primitive.name, value, shape, rules, formula=lambda *xs: current(formula(*xs)))
