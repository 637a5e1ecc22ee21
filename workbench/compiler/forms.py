"""The core primitives in the compiler's ops. A form gives None for what it leaves to NumPy.

A half type is computed in float32. Its result is marked ``round``, and the next step takes the value
from before the rounding. Only a step that jumps, such as a comparison, takes the rounded one: it must
agree with what NumPy's calls between the kernels see.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays.devices import Array, to_host
from workbench.arrays.dtypes import FLOATS, dtype_of, is_float
from workbench.compiler.values import LONGEST_KEPT, Call, Value, aligned, numbered, squeezed
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.inference import shape_of
from workbench.tracing.numpy.exponentials import peak
from workbench.tracing.primitives import elementwise, indexing, reductions, shapes
from workbench.tracing.recording import Symbol
from workbench.tracing.transforms.unused import cleared, watched

HALVES, BOOL, SINGLE = FLOATS[:2], np.dtype(bool), np.dtype(np.float32)


class Wire(Symbol):
    """A tracer for a value, so that a formula can be run on it."""

    def __init__(self, owner: Trace, lowered: Value) -> None:
        super().__init__(owner, lowered.shape, lowered.dtype)
        self.lowered = lowered


def next_serial() -> int:
    return Value("input", (), (), BOOL).serial


def number(x: Any, dtype: np.dtype, shape: Any = ()) -> Value:
    return Value("number", (), shape, dtype, np.asarray(x, dtype)[()])


def value_of(x: Array) -> Value:
    if isinstance(x, Wire | Value):
        return x.lowered if isinstance(x, Wire) else x
    if shape_of(x) == ():
        return number(to_host(x), dtype_of(x))
    return Value("array", (), x.shape, x.dtype, x)


def converted(x: Array, dtype: np.dtype, op: str = "round") -> Value:
    """``x`` in this dtype. A half type comes and goes by way of float32."""
    if type(x) in (int, float):
        return number(x, dtype)
    if (value := value_of(x)).dtype == dtype:
        return value
    if value.op == "round" and is_float(dtype):
        return converted(value.operands[0], dtype, op)
    if SINGLE not in (value.dtype, dtype) and (value.dtype in HALVES or dtype in HALVES):
        value = Value("cast", (value,), value.shape, SINGLE)
    return Value(op if dtype in HALVES else "cast", (value,), value.shape, dtype)


def _widened(value: Value, jumps: bool = False) -> Value:
    if value.dtype not in HALVES:
        return value
    return Value("cast", (value,), value.shape, SINGLE) if jumps else converted(value, SINGLE)


def watch(x: Wire) -> Value:
    return Value("watch", (_widened(x.lowered, jumps=True),), x.shape, BOOL)


# Entry by entry.


def loop_of(ufunc: np.ufunc, operands: Sequence[Array]) -> tuple[np.dtype, ...]:
    """The dtypes to which NumPy brings the operands."""
    kinds = [type(x) if type(x) in (int, float) else dtype_of(x) for x in operands]
    return ufunc.resolve_dtypes((*kinds, None))[:-1]


def _entrywise(ufunc: np.ufunc, kinds: str, jumps: bool, out: Symbol, *operands: Array) -> Any:
    dtype, *others = loop_of(ufunc, operands)
    if set(others) - {dtype} or ("f" if is_float(dtype) else dtype.kind) not in kinds:
        return None
    values = tuple(_widened(converted(x, dtype), jumps) for x in operands)
    working = SINGLE if out.dtype in HALVES else out.dtype
    return converted(Value(ufunc.__name__, values, out.shape, working), out.dtype)


def _logical(op: str, out: Symbol, *operands: Array) -> Value:
    return Value(op, tuple(converted(x, BOOL) for x in operands), out.shape, BOOL)


def _where(out: Symbol, condition: Array, *choices: Array) -> Value:
    x, y = (_widened(converted(choice, out.dtype)) for choice in choices)
    chosen = Value("where", (converted(condition, BOOL), x, y), out.shape, x.dtype)
    return converted(chosen, out.dtype)


def _sign(out: Symbol, x: Wire) -> Value | None:
    if not is_float(out.dtype):
        return None
    return converted(np.where(x > 0, 1, np.where(x < 0, -1, abs(x) * 0)), out.dtype)


def _astype(out: Symbol, x: Wire, dtype: Any) -> Value | None:
    """NumPy's whole number for a NaN depends on the processor. And two roundings are not one."""
    to_whole = is_float(x.dtype) and out.dtype.kind in "iu"
    twice = x.dtype == np.float64 and out.dtype in HALVES
    return None if to_whole or twice else converted(x, out.dtype, "cast")


def _share(out: Symbol, total: Array, x: Array, axis: Any, ddof: float = 0) -> Value | None:
    count = math.prod(x.shape[i] for i in reductions.axes_of(x, axis))
    if not is_float((wide := _widened(value_of(total))).dtype):
        return None
    divisor = number(max(count - ddof, 0), wide.dtype)
    return converted(Value("divide", (wide, divisor), out.shape, wide.dtype), out.dtype)


# The same entries in another shape.


def _view(value: Value, shape: Any, axes: Any) -> Value:
    if value.op == "round":
        return converted(_view(value.operands[0], shape, axes), value.dtype)
    return Value("view", (value,), shape, value.dtype, axes)


def _reshape(out: Any, x: Array, *_: Array, **options: Any) -> Value | None:
    """Only axes of length 1 may come and go, so that each other axis is still one loop."""
    if squeezed(shape_of(x)) != squeezed(out.shape):
        return None
    long = (axis for axis, n in enumerate(out.shape) if n != 1)
    return _view(value_of(x), out.shape, numbered(shape_of(x), long))


def _broadcast(out: Symbol, x: Array, *_: Array, **options: Any) -> Value:
    return _view(value_of(x), out.shape, aligned(shape_of(x), range(out.ndim)))


def _transpose(out: Symbol, x: Wire, axes: tuple[int, ...]) -> Value:
    return _view(x.lowered, out.shape, aligned(x.shape, map(axes.index, range(x.ndim))))


def _gather(out: Symbol, x: Array, *arrays: Array, pattern: Any) -> Value | None:
    """As in ``x[:, None]``. If no entry is lost and none is moved, it is a reshape."""
    if arrays:
        is_stored = value_of(x).op in ("input", "array", "call")
        hits = None if is_stored else _hits(out, x, arrays, pattern)
        return hits and _reshape(out, np.max(np.where(Wire(out.owner, hits), x, -np.inf), axis=-1))
    backwards = any(isinstance(part, slice) and (part.step or 1) < 0 for part in pattern)
    return None if backwards else _reshape(out, x)


def _scatter(out: Symbol, g: Array, like: Array, *arrays: Array, pattern: Any) -> Value | None:
    if not (arrays and shape_of(g) == shape_of(arrays[-1])) or not (
        hits := _hits(out, out, arrays, pattern)
    ):
        return None
    column = np.reshape(g, (*out.shape[:-1], 1))
    return converted(np.where(Wire(out.owner, hits), column + 0, 0), out.dtype)


def _hits(out: Symbol, x: Array, arrays: Sequence[Array], pattern: Any) -> Value | None:
    """``x[np.arange(n), labels]`` picks one entry of each row. That is a mask, which a kernel can make."""
    *rows, labels = arrays
    if not (
        rows
        and len(pattern) == len(arrays) == x.ndim
        and is_float(x.dtype)
        and labels.dtype != BOOL
    ):
        return None
    tail = (1,) * (labels.ndim == x.ndim)
    grid = [axis.reshape(axis.shape + tail) for axis in np.indices(x.shape[:-1], sparse=True)]
    is_grid = all(
        type(a) is np.ndarray and a.dtype != BOOL and np.array_equal(a, b)
        for a, b in zip(rows, grid, strict=True)
    )
    if not is_grid or labels.shape != x.shape[:-1] + tail:
        return None
    # NumPy's own indexing counts negative labels from the end, and refuses those that are out of range.
    columns = Wire(out.owner, value_of(np.arange(x.shape[-1], dtype=np.int32)))
    return value_of(np.reshape(columns[labels], (*x.shape[:-1], 1)) == columns)


# Reductions.


def _reduced(op: str, value: Value, axes: Sequence[int]) -> Value:
    """A kernel reduces its last axes or its first. Do the last, and then whatever is left."""
    long = [axis for axis, n in enumerate(value.shape) if n != 1]
    if not (axes := [axis for axis in long if axis in axes]):
        return value
    part = tuple(sorted(itertools.takewhile(axes.__contains__, reversed(long)))) or tuple(axes)
    shape = tuple(1 if axis in part else n for axis, n in enumerate(value.shape))
    if part[-1] == long[-1] or (axes == long[: len(axes)] and math.prod(shape) <= LONGEST_KEPT):
        return _reduced(op, Value(op, (value,), shape, value.dtype, part), axes)
    primitive = {"sum": reductions.total, "max": reductions.largest, "min": reductions.smallest}[op]
    call = Call(primitive, (None,), {"axis": part, "keepdims": True})
    # NumPy widens a sum of whole numbers.
    dtype = np.ones(1, value.dtype).sum().dtype if op == "sum" else value.dtype
    return Value("call", (value,), shape, dtype, call)


def _reduction(op: str, out: Symbol, x: Wire, axis: Any, keepdims: bool) -> Value | None:
    axes, is_count = reductions.axes_of(x, axis), x.dtype == BOOL and x.size < 2**31
    value = _widened(converted(x, np.dtype(np.int32) if is_count else out.dtype))
    if op == "sum" and x.size == out.size:  # A sum starts from 0, so that of −0 alone is +0.
        value = Value("add", (value, number(0, value.dtype)), value.shape, value.dtype)
    return _reshape(out, converted(_reduced(op, value, axes), out.dtype))


def _sum_like(out: Symbol, x: Array, like: Array) -> Value | None:
    if not (is_float(out.dtype) and is_float(dtype_of(x))):
        return None
    value = converted(
        x, np.result_type(*(SINGLE if d in HALVES else d for d in (dtype_of(x), out.dtype)))
    )
    axes = [-1 - k for k, n in enumerate((*out.shape[::-1], *[1] * len(value.shape))) if n == 1]
    total = _reduced("sum", value, [axis + len(value.shape) for axis in axes])
    return _reshape(out, converted(total, out.dtype))


# For each group of ufuncs: the kinds of dtype that a kernel takes, and whether they jump.
_UFUNCS: list[tuple[str, bool, list[Any]]] = [
    ("fiu", False, [np.add, np.subtract, np.multiply, np.negative, np.maximum, np.minimum]),
    ("f", False, [np.divide, np.absolute, np.sqrt, np.power, np.exp, np.expm1, np.log, np.log1p]),
    ("f", False, [np.tanh, np.sin, np.cos, special.erf]),
    ("f", True, [np.floor, np.ceil, np.rint]),
    ("fiub", True, [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]),
    ("iub", False, [np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert]),
]
_RESHAPES = shapes.reshape, shapes.ravel, shapes.reshape_like, shapes.expand_dims, shapes.squeeze
_BROADCASTS = shapes.broadcast_like, shapes.broadcast_to, elementwise.stop_gradient, watched
# They go by a primitive's value function, since a user's primitive may have any name.
FORMS: dict[Any, Callable[..., Value | None]] = {
    **{f: partial(_entrywise, f, kinds, jumps) for kinds, jumps, group in _UFUNCS for f in group},
    **{primitive.value: _reshape for primitive in _RESHAPES},
    **{primitive.value: _broadcast for primitive in _BROADCASTS},
    np.logical_and: partial(_logical, "bitwise_and"),
    np.logical_or: partial(_logical, "bitwise_or"),
    np.logical_xor: partial(_logical, "bitwise_xor"),
    np.logical_not: partial(_logical, "invert"),
    np.sign: _sign,
    elementwise.where.value: _where,
    np.full_like: lambda out, x, fill_value, dtype: _broadcast(
        out, np.full(np.shape(fill_value), fill_value, out.dtype)
    ),
    shapes.positions.value: lambda out, x, axis: value_of(np.arange(out.size)),
    shapes.astype.value: _astype,
    shapes.transpose.value: _transpose,
    shapes.sum_like.value: _sum_like,
    indexing.gather.value: _gather,
    indexing.scatter.value: _scatter,
    reductions.share.value: _share,
    reductions.total.value: partial(_reduction, "sum"),
    reductions.smallest.value: partial(_reduction, "min"),
    reductions.largest.value: partial(_reduction, "max"),
    peak.value: partial(_reduction, "max"),
}

# Other formulas, such as those of hypot and cosh, serve ONNX but overflow early or lose a sign.
_EXACT = {
    *(np.positive, np.square, np.reciprocal, np.fabs, np.trunc, np.exp2, np.logaddexp),
    *(np.isnan, np.isinf, np.isfinite, np.mean, np.any, np.all, reductions.norm.value),
    *(special.expit, special.log_expit, special.xlogy, special.xlog1py, special.entr),
    *(elementwise.tanh_slope.value, cleared.value, indexing.gather_along.value),
}


def is_exact(primitive: Primitive, options: dict) -> bool:
    """Whether its formula may stand for its value. An op's may, unless it asks for its reference."""
    if backend_of := getattr(primitive.value, "backend_of", None):
        return backend_of(**options) != "reference"
    if is_pure := getattr(primitive.value, "is_pure", None):
        return is_pure()
    return primitive.formula is primitive.value or primitive.value in _EXACT
