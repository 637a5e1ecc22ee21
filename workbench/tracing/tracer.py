"""The stand-in for an array, and how NumPy's functions and an array's methods reach it."""

import inspect
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from workbench.arrays.devices import Array
from workbench.tracing.refusals import (
    OUTSIDE,
    UNKNOWN_SIZE,
    Untraceable,
    refuse_conversion,
    unsupported,
    ways_out,
)

# Our version of each function: see `implements`. ``writing`` adds the steps "out=" and "labels".
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}


class Tracer(NDArrayOperatorsMixin):
    """A value that never changes. It forwards no unknown attribute, or CuPy would take it for an array."""

    owner: Any  # Its trace.
    shape: Any  # A tuple, in which an unknown size is None; or None, if even the rank is unknown.
    dtype: np.dtype
    # What it stands for: a plain value or an outer trace's tracer, or None if that is not known yet.
    value: Any = None
    is_weak = False  # Whether it stands for a Python number, which widens no array.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Array:
        return dispatch(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Array:
        return dispatch(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        # Every way out gives a NumPy array, which lacks pandas' methods too.
        repair = ways_out() if hasattr(np.ndarray, name) else f"or {OUTSIDE}"
        raise AttributeError(
            f"A traced array has no {name!r}. Write it with arithmetic, indexing and NumPy's "
            f"functions; {repair}"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        refuse_conversion("a plain array")

    def __float__(self) -> float:
        refuse_conversion("a Python number")

    def __format__(self, spec: str) -> str:
        """Its number, if it has just one so far."""
        try:
            return format(self.known_now(), spec)
        except Untraceable:
            return repr(self)

    def __bool__(self) -> bool:
        return bool(self.known_now())

    def __int__(self) -> int:
        return int(self.known_now())

    def __index__(self) -> int:
        return operator.index(self.known_now())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.known_now()) if digits is None else np.round(self, digits)

    def __floor__(self) -> int:
        return math.floor(self.known_now())

    def __ceil__(self) -> int:
        return math.ceil(self.known_now())

    def known_now(self) -> Array:
        """The plain value, for a use that has no slope, such as a branch."""
        return self.value.known_now() if isinstance(self.value, Tracer) else self.value

    def neighbour(self) -> Array:
        """Some value on its device, which costs nothing to find."""
        return innermost(self)

    def unlabelled(self) -> "Tracer":
        return self

    def check_alive(self) -> None:
        if not self.owner.alive:
            raise RuntimeError(
                "A traced value was used after its function returned. Return it from the "
                "function. Under wb.function and wb.vmap, an attribute or a list cannot keep one."
            )

    __pandas_priority__ = 5000  # Above a DataFrame's, so that ``series - x`` comes here.

    def __deepcopy__(self, memo: Any = None) -> Array:
        return self.copy()  # Python's own would copy the trace too, and so leave it.

    __copy__ = __deepcopy__

    def __getitem__(self, index: Any) -> Array:
        return IMPLEMENTATIONS[operator.getitem](self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        IMPLEMENTATIONS[operator.setitem](self, index, value)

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
        return IMPLEMENTATIONS[np.astype](self, dtype, copy=copy)

    def copy(self, order: str = "C") -> Array:
        return self

    def flatten(self, order: Any = "C") -> Array:
        return np.ravel(self, order).copy()

    def compress(self, condition: Any, axis: int | None = None) -> Array:
        return np.compress(condition, self, axis)

    def item(self, *index: Any) -> Array:
        """A traced number."""
        if len(index) == 1 and np.ndim(index[0]) == 0:
            return self.ravel()[index]
        return self[np.index_exp[index[0]] if len(index) == 1 else index] if index else number(self)

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def fill(self, value: Any) -> None:
        IMPLEMENTATIONS[operator.setitem](self, ..., value)

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = np.sort(self, *args, **kwargs)

    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.swapaxes(self, -1, -2))
    real = property(lambda self: np.real(self))
    imag = property(lambda self: np.imag(self))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)


def _method(function: Any) -> Callable[..., Array]:
    return lambda self, *args, **kwargs: dispatch(function, (self, *args), kwargs)


_METHODS = """all any argmax argmin argpartition argsort choose clip conj conjugate cumprod cumsum
    diagonal dot max mean min nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes
    take trace var"""
for _name in _METHODS.split():
    setattr(Tracer, _name, _method(getattr(np, _name)))
# A tracer is never written to, so ``x += y`` gives the name a new one.
for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
):
    setattr(Tracer, f"__i{_name}__", getattr(Tracer, f"__{_name}__"))


def dispatch(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call our version of a function. ``out=`` means the same for all of them, so it is done here."""
    ours = IMPLEMENTATIONS.get(function) or unsupported(_name_of(function))
    if not kwargs and type(function) is np.ufunc and len(args) == function.nin:
        return ours(*args)
    if type(function) is np.ufunc and not (function is np.vecdot and "axis" in kwargs):
        return _ufunc_with_options(function, *args, **kwargs)
    out = (kwargs := dict(kwargs)).pop("out", None)
    out = out[0] if isinstance(out, tuple) else out  # As a ufunc's methods pass it.
    try:
        result = ours(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(ours).bind(*args, **kwargs)
        except TypeError as misfit:
            unsupported(f"this call of {_name_of(function)} ({misfit})")
        raise
    return result if out is None else IMPLEMENTATIONS["out="](out, result)


def _ufunc_with_options(
    ufunc: Any, *args: Any, out: Any = None, where: Any = True, dtype: Any = None, **others: Any
) -> Array:
    if others:
        unsupported(f"{ufunc.__name__} with {', '.join(others)}=")
    inputs, out = args[: ufunc.nin], args[ufunc.nin :] or out
    out = out[0] if isinstance(out, tuple) else out
    if dtype is not None:
        inputs = tuple(x.astype(dtype) if hasattr(x, "astype") else x for x in inputs)
    if where is True:
        result = IMPLEMENTATIONS[ufunc](*inputs)
    else:
        # NumPy would not compute the other entries, and so not warn of them.
        with np.errstate(all="ignore"):
            result = np.where(where, IMPLEMENTATIONS[ufunc](*inputs), 0 if out is None else out)
    return result if out is None else IMPLEMENTATIONS["out="](out, result)


def _name_of(function: Any) -> str:
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{owner.__name__}.{function.__name__}"
    module = getattr(function, "__module__", None)
    return f"{module}.{function.__name__}" if module else function.__name__


def known(shape: Any) -> tuple[int, ...]:
    """The shape, if all of it is known."""
    if shape is None or None in shape:
        raise Untraceable(f"This step needs a size that {UNKNOWN_SIZE}.")
    return shape


def number(x: Tracer) -> Array:
    """The one entry of an array, with no axes."""
    if x.size != 1:
        raise TypeError(f"Only an array of one entry is a number, but this has shape {x.shape}.")
    return x[(0,) * x.ndim]


def innermost(x: Array) -> Array:
    """What all the tracers around ``x`` stand for: a plain value, or a graph's symbol."""
    while isinstance(x, Tracer) and (inner := x.value) is not None:
        x = inner
    return x
