"""The array that the user's code holds: a name for a value, which a write points at another value.

Handles are the tracers of one more trace, above all others. It hands each primitive the present
values of its operands, and wraps the result in a new memory, or in a view of the old one.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.arrays.devices import Array, device_of, is_array, on_gpu
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.inference import result_dtype, shape_of
from workbench.tracing.operands import as_operand
from workbench.tracing.primitives.elementwise import where
from workbench.tracing.primitives.indexing import gather
from workbench.tracing.primitives.shapes import ravel
from workbench.tracing.runs import RECORDING, RUN
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer, dispatch, innermost, known
from workbench.tracing.writing.memory import Memory


class Recipe(NamedTuple):
    """How a view was taken."""

    base: "Handle"
    primitive: Primitive
    others: Sequence[Array]
    options: dict

    def __call__(self, x: Array) -> Array:
        return self.primitive(x, *self.others, **self.options)


class Writable(Trace):
    """The trace of all handles. It keeps nothing, and never ends."""

    def __init__(self) -> None:
        self.number, self.alive = math.inf, True

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        if (primitive.view or primitive is gather) and isinstance(first := operands[0], Handle):
            recipe = Recipe(first, primitive, [current(x) for x in operands[1:]], options)
            if primitive.view and (view := first._view(recipe)) is not None:
                return view
            # To read a few entries, do not put the whole array together.
            if first.memory.pieces and not isinstance(places := recipe(first.places()), Tracer):
                first.memory.check()
                return exposed(first.memory.read(places), in_c_order=np.ndim(places) < 2)
        if Number in map(type, operands):
            operands = _promoted(primitive, operands)
        result = primitive(*[x.value if isinstance(x, Handle) else x for x in operands], **options)
        if not isinstance(result, Tracer):
            return _own(result) if primitive.view else result
        return Handle(Memory(result, _in_c_order(result, primitive, operands)))


class Handle(Tracer):
    """A traced array, with NumPy's meaning for views and writes."""

    owner = Writable()
    recipe: Recipe | None = None
    is_view = False  # If not, it is all of its memory.
    # If it has no axes: whether it is a number, which never changes, and not an array.
    is_number = True
    keeps_order = True  # Whether its axes are in the order of its memory's.
    original: Callable[[], Array] | None = (
        None  # A weak reference to the plain array that it shadows.
    )
    _places: Any = None
    _version = -1  # That of the memory, when a view's value was found.

    def __init__(self, memory: Memory, like: Any = None) -> None:
        self.memory = memory
        self.shape, self.dtype = (memory.value if like is None else like).shape, memory.value.dtype

    @classmethod
    def at(cls, memory: Memory, places: np.ndarray) -> "Handle":
        """A view of these places."""
        view = cls(memory, places)
        view.is_view, view.is_number, view._places = True, False, places
        return view

    @property
    def value(self) -> Array:
        memory = self.memory
        if memory.is_in_doubt:
            memory.check()
        if not self.is_view:
            return memory.whole() if memory.pieces else memory.value
        if self._version != memory.version:
            if memory.has_sizes and (memory.pieces or not self.recipe or self.recipe.base.is_view):
                self._value = memory.read(self.places())
            else:
                self._value = self.recipe(self.recipe.base.value)  # type: ignore[misc, union-attr]
            self._version = memory.version
        return self._value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Array:
        if method != "__call__":
            return dispatch(getattr(ufunc, method), inputs, kwargs)
        is_plain = _UNLABELLED.issuperset(map(type, inputs))
        return (dispatch if is_plain else IMPLEMENTATIONS["labels"])(ufunc, inputs, kwargs)

    def places(self) -> Array:
        """Where each of its entries is in its memory."""
        waiting, handle = [], self
        while handle._places is None and handle.recipe:
            waiting.append(handle)
            handle = handle.recipe.base
        places = handle._places if handle.is_view else self.memory.numbers()
        for handle in reversed(waiting):
            places = handle._places = handle.recipe(places)  # type: ignore[misc]
        return places

    def _view(self, recipe: Recipe) -> "Handle | None":
        """The view, or None where NumPy would give a copy or a number."""
        memory, name = self.memory, recipe.primitive.name
        if self.shape == () and self.is_number:
            return None
        is_view = self._reshapes_in_place(recipe) if name == "reshape" else True
        other = memory
        if not is_view:
            other = Memory(recipe(self.value), is_view is False or recipe.primitive is ravel)
        if name == "reshape" and RECORDING.get() and (run := RUN.get()):
            run.reshaped += [(memory, memory.version), (other, other.version)]
        if is_view is None:
            other.twin_of(memory)
        if not is_view:
            return Handle(other) if is_view is None or isinstance(other.value, Tracer) else None
        is_lazy = bool(memory.pieces)
        result = recipe(self.places() if is_lazy else self.value)
        picks = name == "einsum" or (name == "gather" and ... not in recipe.options["pattern"])
        if picks and shape_of(result) == ():
            memory.check()
            return exposed(memory.read(result) if is_lazy else result)
        view = Handle(memory, result)
        view.recipe, view.is_view, view.is_number = recipe, True, False
        view.keeps_order = self.keeps_order and name not in ("transpose", "einsum")
        if is_lazy:
            view._places = result
        else:
            view._value, view._version = result, memory.version
        return view

    def _reshapes_in_place(self, recipe: Recipe) -> bool | None:
        """Whether NumPy would give a view, or None if that depends on a layout that is not known."""
        memory, base = self.memory, self
        while base.recipe and base.recipe.primitive.name in ("reshape", "expand_dims", "squeeze"):
            base = base.recipe.base
        if not (memory.in_c_order or memory.steps):
            return None
        if not (base.is_view or memory.steps):
            return True
        return (
            np.may_share_memory(recipe(self.places()), self.places()) if memory.has_sizes else None
        )

    def copy(self, order: str = "C") -> Array:
        value = self.value
        if not isinstance(value, Tracer):
            return _own(value)
        in_order = order == "C" or (order != "F" and self._is_in_order())
        copy = Handle(Memory(value, in_order or len(self.shape or ()) < 2))
        copy.is_number = self.is_number
        return copy

    def in_order(self, order: str) -> Array:
        """Itself if it is laid out so in one block of memory, and otherwise such a copy."""
        if order == "F":
            return self.T.in_order("C").T
        return self.ravel().reshape(self.shape) if self.memory.has_sizes else self.copy()

    def item(self, *index: Any) -> Array:
        return as_number(super().item(*index))

    def _is_in_order(self) -> bool:
        return self.memory.in_c_order and self.keeps_order

    @property
    def flat(self) -> "Flat":
        return Flat(self)

    def neighbour(self) -> Array:
        return innermost(self.memory.value)

    def check_alive(self) -> None:
        if isinstance(value := self.value, Tracer):
            value.check_alive()

    # A handle may hold a plain value, as when all of it was written over. Then it has no gradient to lose.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if isinstance(self.value, Tracer):
            return super().__array__()
        array = np.array(self.value, dtype)
        array.flags.writeable = bool(copy)  # A write to it would not reach the handle.
        return array

    def __float__(self) -> float:
        return super().__float__() if isinstance(self.value, Tracer) else float(self.value)

    def __repr__(self) -> str:
        return repr(self.value)


class Number(Handle):
    """What ``float``, ``item`` and ``math`` give. It takes the dtype of the floats that it meets."""

    is_weak = True

    def unlabelled(self) -> Handle:
        return Handle(self.memory)


def as_number(x: Any) -> Any:
    """A result with no axes as a Python number."""
    if not isinstance(x, Handle):
        return x.item() if isinstance(x, np.generic) else x
    value = x.value.astype(float) if is_float(x.dtype) else x.value
    return Number(Memory(value, in_c_order=True))


def are_numbers(things: Sequence[Any]) -> bool:
    return {Number, float, int, bool}.issuperset(map(type, things))


def _promoted(primitive: Primitive, operands: Sequence[Array]) -> list[Array]:
    """The operands, with each `Number` in the float dtype that NumPy would give it."""
    samples = [x.dtype.type(1).item() if type(x) is Number else x for x in operands]
    if primitive is where:
        dtypes = [np.dtype(bool), *[result_dtype(where.value, *samples)] * 2]
    elif isinstance(ufunc := primitive.value, np.ufunc):
        kinds = [type(x) if type(x) in (int, float) else dtype_of(x) for x in samples]
        dtypes = list(ufunc.resolve_dtypes((*kinds, None))[:-1])
    else:
        return list(operands)
    pairs = zip(operands, dtypes, strict=True)
    return [x.astype(d, copy=False) if type(x) is Number and is_float(d) else x for x, d in pairs]


_UNLABELLED = frozenset({Handle, Number, np.ndarray, float, int, np.float64})


def _operator(ufunc: np.ufunc, name: str, is_reflected: bool) -> Callable[[Handle, Any], Array]:
    """The same as the inherited one, without the trip through NumPy."""
    inherited = getattr(Tracer, name)

    def operate(self: Handle, other: Any) -> Array:
        if name == "__pow__" and type(other) is int and other == 2 and self.dtype == bool:
            return np.square(self)  # NumPy's short cut, which gives another dtype.
        if type(self) is not Handle or type(other) not in _UNLABELLED:
            return inherited(self, other)
        ours = IMPLEMENTATIONS[ufunc]
        return ours(other, self) if is_reflected else ours(self, other)

    return operate


def _in_place(ufunc: np.ufunc) -> Callable[[Handle, Any], Array]:
    def update(self: Handle, other: Any) -> Array:
        result = ufunc(self, other)
        is_number = self.shape == () and self.is_number
        return result if is_number else IMPLEMENTATIONS["out="](self, result)

    return update


_OPERATORS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power,
    "floordiv": np.floor_divide, "mod": np.remainder, "matmul": np.matmul,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift,
}  # fmt: skip
for _name, _ufunc in _OPERATORS.items():
    setattr(Handle, f"__i{_name}__", _in_place(_ufunc))
    setattr(Handle, f"__{_name}__", _operator(_ufunc, f"__{_name}__", False))
    setattr(Handle, f"__r{_name}__", _operator(_ufunc, f"__r{_name}__", True))


def _among_numbers(name: str) -> None:
    """Python's arithmetic on Python's numbers gives one more."""
    inherited = getattr(Handle, name)

    def operate(*given: Any) -> Array:
        return as_number(inherited(*given)) if are_numbers(given) else inherited(*given)

    setattr(Number, name, operate)


for _name in ("neg", "pos", "abs", "round", *(k + x for k in ("", "r", "i") for x in _OPERATORS)):
    _among_numbers(f"__{_name}__")


class Flat:
    """``x.flat``: the entries in C order, to read and to write."""

    def __init__(self, x: Array) -> None:
        self._x = x

    def __getitem__(self, index: Any) -> Array:
        return self._x[self._index(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        IMPLEMENTATIONS[operator.setitem](self._x, self._index(index), value)

    def _index(self, index: Any) -> tuple[Any, ...]:
        numbers = range if isinstance(index, int | np.integer) else np.arange
        return np.unravel_index(numbers(self._x.size)[index], known(self._x.shape))

    def __iter__(self) -> Any:
        return iter(self._x.flatten())


def current(x: Any) -> Any:
    """The value that a handle has now. Anything else is its own value."""
    return x.value if isinstance(x, Handle) else x


def read(x: Any) -> Array:
    """Any of the user's arrays as a value that a trace can take."""
    return x.value if isinstance(x, Handle) else current(as_operand(x))


def exposed(x: Array, *, in_c_order: bool | None = None) -> Array:
    """A value as the user's code may hold it, and write to."""
    if not isinstance(x, Tracer) or isinstance(x, Handle):
        return x if isinstance(x, Handle) else _own(x)
    if in_c_order is None:
        in_c_order = _layout_of(x) is not False
    return Handle(Memory(x, in_c_order))


def steps_of(x: Array) -> tuple[int, ...] | None:
    """An argument's strides, in entries: none for C order, and None if they are not known."""
    if isinstance(x, Handle):
        memory = x.memory
        if not (memory.in_c_order or memory.steps) or (x.is_view and not memory.has_sizes):
            return None
        x = x.places() if x.is_view or memory.steps else None
    if not is_array(x) or x.flags.c_contiguous:
        return ()
    return tuple(stride // math.gcd(x.itemsize, *x.strides) for stride in x.strides)


def laid_out(x: Tracer, steps: tuple[int, ...] | None) -> Handle:
    """The handle for an argument with these strides, which decide whether a reshape is a view."""
    memory = Memory(x, in_c_order=steps == ())
    if steps and memory.has_sizes:
        memory.steps = steps
        memory.in_c_order = list(steps) == sorted(steps, key=abs, reverse=True)
    return Handle(memory)


def _own(x: Array) -> Array:
    if on_gpu(x):
        with device_of(x):
            return x.copy()
    return x.copy() if isinstance(x, np.ndarray) else x


def _layout_of(x: Array) -> bool | None:
    """Whether NumPy has it in C order, where there is an array to ask."""
    inner = innermost(x)
    return (
        inner.flags.c_contiguous
        if isinstance(inner, np.ndarray) and inner.shape == x.shape
        else None
    )


def _in_c_order(result: Tracer, primitive: Primitive, operands: Sequence[Array]) -> bool:
    """Whether NumPy would surely lay out this result in C order. It follows its operands' order."""
    if result.shape is not None and len(result.shape) < 2:
        return True
    if type(array := result.value) is np.ndarray and array.shape == result.shape:
        return array.flags.c_contiguous
    if (layout := _layout_of(result)) is not None:
        return layout
    if primitive.name in ("gather", "einsum"):
        return False
    return primitive.name == "reshape" or all(
        np.ndim(x) < 2 or (isinstance(x, np.ndarray) and x.flags.c_contiguous)
        if not isinstance(x, Handle)
        else x._is_in_order()
        for x in operands
        if shape_of(x) is not None
    )
