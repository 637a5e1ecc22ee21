"""A function with a gradient of its own is just one more primitive."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import optree

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of
from workbench.tracing.core import Primitive, Rules
from workbench.tracing.inference import shape_of
from workbench.tracing.tracer import Holder, Tracer, as_operand


def custom_gradient(f: Callable[..., tuple[Array, Callable[..., Any]]]) -> Callable[..., Array]:
    """Give a function its own derivative. ``f`` returns one array and a pullback, as `vjp` does.

    For first derivatives ``f`` gets plain arrays, so it may be any code. A second derivative, or a
    trace of the gradient, traces ``f`` and its pullback. A gradient of None counts as zero.

    >>> from workbench import grad
    >>> @custom_gradient
    ... def straight_through(x):
    ...     return np.round(x), lambda g: (g,)
    >>> grad(lambda x: straight_through(x) ** 2)(2.7)
    np.float64(6.0)
    """
    name = getattr(f, "__name__", "custom_gradient")

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Array:
        leaves, structure = optree.tree_flatten(args)
        traced = [k for k, x in enumerate(leaves) if isinstance(x, Tracer | Holder)]
        if any(isinstance(x, Tracer) for x in optree.tree_leaves(kwargs)):
            raise TypeError(
                f"Pass traced values to {name} by position, as its pullback counts them."
            )
        fixed = [None if k in traced else x for k, x in enumerate(leaves)]

        def forward(*operands: Array) -> tuple[Array, Rules]:
            given = dict(zip(traced, operands, strict=True))
            result = f(*structure.unflatten(given.get(k, x) for k, x in enumerate(fixed)), **kwargs)
            if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
                raise TypeError(f"{name} must return a pair: its value and a pullback function.")
            value, pullback = result
            _check_value(name, value, operands)
            latest: list[Any] = [None, None]  # One call of the pullback serves all the operands.

            def rule(position: int, g: Array, out: Array, *operands: Array) -> Array:
                cotangent, gradients = latest
                if cotangent is not g:  # It gets a copy, since it may write to its argument.
                    latest[:] = _, gradients = (
                        g,
                        _gradients(name, pullback(copy.copy(g)), structure),
                    )
                return _fitted(name, gradients[traced[position]], operands[position])

            return value, rule

        def infer(*operands: Array) -> tuple[Any, np.dtype]:
            # Its body may be any code, so try it, with two guesses at each unknown size.
            with np.errstate(all="ignore"):
                a, b = (forward(*(_sample(x, guess) for x in operands))[0] for guess in (2, 3))
            sizes = zip(np.shape(a), np.shape(b), strict=True)
            return tuple(m if m == n else None for m, n in sizes), dtype_of(a)

        primitive = Primitive(
            name,
            lambda *operands: forward(*operands)[0],
            infer,
            lambda position, g, out, *operands: forward(*operands)[1](position, g, out, *operands),  # type: ignore[operator]
            forward=forward,
            formula=lambda *operands: forward(*operands)[0],
        )
        return primitive(*(as_operand(leaves[k]) for k in traced))

    return wrapped


def _check_value(name: str, value: Any, operands: tuple[Array, ...]) -> None:
    if not optree.tree_is_leaf(value):
        raise TypeError(f"The value of {name} must be one array. Join several with np.stack.")
    if isinstance(value, Tracer) and not any(isinstance(x, Tracer) for x in operands):
        raise TypeError(
            f"{name} uses a traced value that is not one of its arguments, so its pullback cannot "
            "give that gradient. Pass the value in."
        )


def _gradients(name: str, returned: Any, structure: Any) -> list[Any]:
    """A gradient for each leaf of the arguments. None stands for a whole argument too."""
    parts = structure.children()
    if not isinstance(returned, tuple) or len(returned) != len(parts):
        raise TypeError(
            f"The pullback of {name} must return a tuple of {len(parts)}: a gradient for each "
            "argument, or None. For one argument, write (gradient,)."
        )
    return [
        leaf
        for part, gradient in zip(parts, returned, strict=True)
        for leaf in ([None] * part.num_leaves if gradient is None else part.flatten_up_to(gradient))
    ]


def _fitted(name: str, gradient: Any, x: Array) -> Array:
    if gradient is None:
        return np.zeros_like(x)
    found, wanted = shape_of(gradient := as_operand(gradient)), shape_of(x)
    if found is not None and wanted is not None:
        pairs = zip(found[::-1], wanted[::-1], strict=False)
        if len(found) < len(wanted) or any(
            None not in (m, n) and n not in (m, 1) for m, n in pairs
        ):
            raise ValueError(
                f"The pullback of {name} gave shape {found} for an argument of shape {wanted}."
            )
    return gradient


def _sample(x: Array, guess: int) -> Array:
    if not isinstance(x, Tracer):
        return x
    shape = [guess if x.shape[i] is None else x.shape[i] for i in range(x.ndim)]
    return np.ones(shape, x.dtype) if x.dtype.kind not in "iu" else np.zeros(shape, x.dtype)
