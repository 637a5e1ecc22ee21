"""Tracing: run ordinary NumPy code on stand-ins, and be told of every operation.

A `Tracer` stands for an array. NumPy hands any call that involves one to its ``__array_ufunc__`` or
``__array_function__``, which look up a `Primitive`. The primitive passes itself to the tracer's
`Trace`, and the kind of trace decides what happens: reverse mode computes the value and writes it
on a tape, but a trace may as well record a graph and compute nothing.

Traces nest, which is all that a second derivative needs. Each has a number from a counter that only
rises, and an operation belongs to the highest-numbered trace among its operands. There is no shared
stack of traces, so threads cannot disturb each other.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, Self, TypeAlias, TypeVar

import numpy as np
import optree
from numpy.lib.mixins import NDArrayOperatorsMixin

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import as_array, as_floats

# rule(g, out, *operands, **options) turns the gradient g of the result into one operand's gradient.
Rule: TypeAlias = Callable[..., Array]
Handler = TypeVar("Handler", bound=Callable[..., Any])

_HANDLERS: dict[Any, Callable[..., Any]] = {}
_TRACE_NUMBERS = itertools.count()


@dataclass(frozen=True, eq=False)
class Primitive:
    """An operation that a trace sees whole: its value, and a derivative rule for each operand.

    Operands are arrays and go by position. Options, such as an axis, go by keyword and are never
    traced. A rule of ``None``, or none at all, means that no gradient flows to that operand. A
    primitive with any number of operands has one rule, which is told the position first.

    Rules are written with primitives, so they can be traced and differentiated in turn. They read
    no sizes, only operands, so that they hold in a trace where a size is not known yet.
    """

    name: str
    value: Callable[..., Array]
    rules: Sequence[Rule | None] | Rule = ()

    def __call__(self, *operands: Array, **options: Any) -> Array:
        trace = None
        for x in operands:
            if isinstance(x, Tracer) and (trace is None or x.trace.number > trace.number):
                trace = x.trace
        if trace is None:
            return self.value(*operands, **options)
        if not trace.alive:
            raise RuntimeError(
                "A traced value was used after its function returned. Return it from the "
                "function, or keep wb.stop_gradient(value), which is a plain array."
            )
        return trace.apply(self, operands, options)

    def rule(self, position: int) -> Rule | None:
        """The derivative rule for the operand at this position."""
        if callable(self.rules):
            return partial(self.rules, position)
        return self.rules[position] if position < len(self.rules) else None


class Trace(ABC):
    """One run of a function under observation. It is alive inside its ``with`` block."""

    def __init__(self) -> None:
        self.number = next(_TRACE_NUMBERS)
        self.alive = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.alive = False

    @abstractmethod
    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        """Handle a primitive, of which at least one operand is this trace's tracer."""


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    """Send these NumPy functions to the decorated one whenever an argument is traced."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def _method(function: Any) -> Callable[..., Array]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _in_place(ufunc: np.ufunc, symbol: str) -> Any:
    def update(self: "Tracer", other: Array) -> Array:
        if self.ndim:  # NumPy would change the array under all its names, and a tape cannot.
            raise TypeError(f"A traced array cannot change in place. Write x = x {symbol} y.")
        return ufunc(self, other)

    return update


class Tracer(NDArrayOperatorsMixin):
    """A stand-in for an array. It forwards no unknown attribute, or CuPy would take it for one."""

    trace: Trace
    shape: tuple[int, ...]
    dtype: np.dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Array:
        if "out" in kwargs:
            raise TypeError(
                "A traced value cannot be written into a plain array, which would drop its "
                "gradient. Write x = x + y for x += y, and leave out out=."
            )
        if method != "__call__" or ufunc not in _HANDLERS:
            _unsupported(ufunc.__name__ + ("" if method == "__call__" else f".{method}"))
        if kwargs:
            _unsupported(f"{ufunc.__name__} with {', '.join(kwargs)}=")
        return _HANDLERS[ufunc](*map(as_operand, inputs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Array:
        if function not in _HANDLERS:
            _unsupported(f"{function.__module__}.{function.__name__}")
        return _HANDLERS[function](*args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "A traced value cannot become a plain array, which would drop its gradient. Write "
            "np.stack([a, b]) for np.array([a, b]), plain @ x for plain.dot(x), and "
            "np.take(plain, i) for plain[i]; or drop it on purpose with wb.stop_gradient(x)."
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "A traced value cannot become a Python float, which would drop its gradient. Write "
            "np.exp for math.exp, and np.stack to collect values; or drop it on purpose with "
            "wb.stop_gradient(x)."
        )

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError("A traced array cannot change in place. Write np.where(mask, new, x).")

    def __getitem__(self, index: Any) -> Array:
        return _HANDLERS[np.ndarray.__getitem__](self, index)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A traced scalar has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshape(self, *shape: Any) -> Array:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Array:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: Any, copy: bool = True) -> Array:
        return _HANDLERS[np.astype](self, dtype)

    T = property(np.transpose)
    sum, mean, var, std = map(_method, (np.sum, np.mean, np.var, np.std))
    max, min, argmax, argmin = map(_method, (np.max, np.min, np.argmax, np.argmin))
    any, all, cumsum, clip = map(_method, (np.any, np.all, np.cumsum, np.clip))
    ravel, flatten, squeeze = map(_method, (np.ravel, np.ravel, np.squeeze))
    swapaxes, take, dot, copy = map(_method, (np.swapaxes, np.take, np.dot, np.copy))
    __iadd__, __isub__ = _in_place(np.add, "+"), _in_place(np.subtract, "-")
    __imul__, __itruediv__ = _in_place(np.multiply, "*"), _in_place(np.divide, "/")
    __ipow__ = _in_place(np.power, "**")


def as_operand(x: Any) -> Array:
    """Read lists and pandas objects as arrays, as NumPy would. A list may hold tracers."""
    if isinstance(x, list | tuple):
        items = [as_operand(item) for item in x]
        return np.stack(items) if any(isinstance(i, Tracer) for i in items) else np.asarray(x)
    return x.to_numpy() if hasattr(x, "to_numpy") else x


def operand(x: Any, name: str, *, floats: bool = True) -> Array:
    """An argument of a public op as an array or a tracer, or an error that gives its name."""
    if any(isinstance(leaf, Tracer) for leaf in optree.tree_iter(x)):
        return as_operand(x)
    return as_floats(x, name) if floats else as_array(x, name)


def _unsupported(name: str) -> NoReturn:
    raise TypeError(
        f"The workbench cannot trace {name}. Write it with arithmetic, indexing and functions "
        "such as np.where, np.sum and np.einsum; or, if no gradient should pass through it, "
        "call it on wb.stop_gradient(x)."
    )
