"""The stand-in for an array: how NumPy's functions reach it, and what it refuses to do.

Whatever would lose a gradient is an error that says what to write instead.
"""

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np
import optree
from numpy.lib.mixins import NDArrayOperatorsMixin

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import as_array, as_floats

Handler = TypeVar("Handler", bound=Callable[..., Any])

_HANDLERS: dict[Any, Callable[..., Any]] = {}
_ON_PURPOSE = "or drop it on purpose with wb.stop_gradient(x)"
_UNKNOWN = (
    "is not known in this trace. Give it in the TensorSpec, or use np.mean and reshape(-1, n)"
)


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    """Send these NumPy functions to the decorated one whenever an argument is traced."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


class Holder:
    """Not an array, but read as its ``value`` wherever it meets one."""

    value: Array


@dataclass
class Memory:
    """What an array and its views would share in NumPy."""

    overwritten: bool = False


def _method(function: Any) -> Callable[..., Array]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _in_place(ufunc: np.ufunc) -> Any:
    def update(self: "Tracer", other: Array) -> Array:
        result = ufunc(self, other)
        if self.shape == ():  # A NumPy scalar never changes either.
            return result
        if self.shape and None not in self.shape and result.shape != self.shape:
            raise ValueError(f"An array of shape {self.shape} cannot take on shape {result.shape}.")
        result = result if result.dtype == self.dtype else result.astype(self.dtype)
        self.memory = self.memory or Memory()
        self.memory.overwritten = True
        return result

    return update


class Tracer(NDArrayOperatorsMixin):
    """A stand-in for an array. It forwards no unknown attribute, or CuPy would take it for one."""

    trace: Any
    shape: Any  # A tuple, in which an unknown size is None; or None, if even the rank is unknown.
    dtype: np.dtype
    memory: Memory | None = None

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
        try:
            return _HANDLERS[function](*args, **kwargs)
        except TypeError:
            try:
                inspect.signature(_HANDLERS[function]).bind(*args, **kwargs)
            except TypeError as misfit:
                _unsupported(f"this call of np.{function.__name__} ({misfit})")
            raise

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"A traced array has no {name!r}. Write it with arithmetic, indexing and NumPy's "
            f"functions; or, if no gradient should pass, use wb.stop_gradient(x).{name}."
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "A traced value cannot become a plain array, which would drop its gradient. Write "
            "np.stack([a, b]) for np.array([a, b]), plain @ x for plain.dot(x), "
            f"frame.to_numpy() for a frame, and np.take(plain, i) for plain[i]; {_ON_PURPOSE}."
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "A traced value cannot become a Python number, which would drop its gradient. Write "
            f"np.exp for math.exp, and np.stack to collect values; {_ON_PURPOSE}."
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        self.__float__()

    __int__ = __float__
    __pandas_priority__ = 5000  # Above a DataFrame's, so that ``series - x`` comes here.

    def __deepcopy__(self, memo: Any = None) -> Array:
        return self.copy()  # Python's own would copy the trace too, and so leave it.

    __copy__ = __deepcopy__

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError("A traced array cannot change in place. Write np.where(mask, new, x).")

    def __getitem__(self, index: Any) -> Array:
        return _HANDLERS[np.ndarray.__getitem__](self, index)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("A traced scalar has no length.")
        return known(self.shape[:1])[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    @property
    def ndim(self) -> int:
        if self.shape is None:
            raise TypeError("This step needs the array's rank. Give its TensorSpec a shape.")
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(known(self.shape))

    def reshape(self, *shape: Any, **options: Any) -> Array:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Array:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: Any, copy: bool = True) -> Array:
        return _HANDLERS[np.astype](self, dtype)

    def flatten(self) -> Array:
        return self.ravel().copy()

    T = property(np.transpose)
    sum, mean, var, std = map(_method, (np.sum, np.mean, np.var, np.std))
    max, min, argmax, argmin = map(_method, (np.max, np.min, np.argmax, np.argmin))
    any, all, cumsum, clip = map(_method, (np.any, np.all, np.cumsum, np.clip))
    ravel, squeeze, argsort = map(_method, (np.ravel, np.squeeze, np.argsort))
    swapaxes, take, dot, copy = map(_method, (np.swapaxes, np.take, np.dot, np.copy))
    __iadd__, __isub__, __imul__ = map(_in_place, (np.add, np.subtract, np.multiply))
    __itruediv__, __ipow__, __imatmul__ = map(_in_place, (np.divide, np.power, np.matmul))
    __iand__, __ior__ = map(_in_place, (np.bitwise_and, np.bitwise_or))

    def share_memory(self, base: "Tracer") -> None:
        self.memory = base.memory = base.memory or Memory()

    def check_usable(self) -> None:
        if not self.trace.alive:
            raise RuntimeError(
                "A traced value was used after its function returned. Return it from the "
                "function, or keep wb.stop_gradient(value), which is a plain array."
            )
        if self.memory and self.memory.overwritten:
            raise RuntimeError(
                "This array, or a view of it, was changed in place under another name, which a "
                "trace cannot follow. Write x = x + y for x += y, or take x.copy() first."
            )


def known(shape: Any) -> tuple[int, ...]:
    """The shape, if all of it is known."""
    if shape is None or None in shape:
        raise TypeError(f"This step needs a size that {_UNKNOWN}.")
    return shape


def as_operand(x: Any) -> Array:
    """Read lists, variables and pandas objects as arrays. A list may hold tracers."""
    if isinstance(x, Tracer | np.ndarray | float):
        return x
    if x is None:
        raise TypeError(f"An operand is None. If it came from x.shape, that size {_UNKNOWN}.")
    if isinstance(x, list | tuple):
        items = [as_operand(item) for item in x]
        return np.stack(items) if any(isinstance(i, Tracer) for i in items) else np.asarray(items)
    if isinstance(x, Holder):
        return x.value
    if not hasattr(x, "to_numpy"):
        return x
    # Nullable columns come out of pandas as objects.
    return as_array(x, "A pandas object") if (array := x.to_numpy()).dtype == object else array


def operand(x: Any, name: str, *, floats: bool = True) -> Array:
    """An argument of a public op as an array or a tracer, or an error that gives its name."""
    if any(issubclass(kind, (Tracer, Holder)) for kind in set(map(type, optree.tree_leaves(x)))):
        return as_operand(x)
    return as_floats(x, name) if floats else as_array(x, name)


def _unsupported(name: str) -> NoReturn:
    raise TypeError(
        f"The workbench cannot trace {name}. Write it with arithmetic, indexing and functions "
        "such as np.where, np.sum and np.einsum; give it a rule with wb.custom_gradient; or, if no "
        "gradient should pass through it, call it on wb.stop_gradient(x)."
    ) from None
