"""New arrays, conversions, and questions about an array's kind."""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array, is_array
from workbench.arrays.dtypes import dtype_of
from workbench.tracing.operands import Like, Operand, constant, implements
from workbench.tracing.primitives.shapes import astype, broadcast_like, full_like
from workbench.tracing.runs import RUN
from workbench.tracing.tracer import Tracer, known, number
from workbench.tracing.writing.handles import Handle, as_number
from workbench.tracing.writing.memory import Memory


@implements(np.astype, view=True)
def _astype(x: Like, dtype: Any, copy: bool = True) -> Array:
    if np.dtype(dtype) != x.dtype:
        return astype(x, dtype=np.dtype(dtype))
    return x.copy("K") if copy else x


@implements(np.copy, view=True)
def _copy(a: Like, order: str = "K", subok: bool = False) -> Array:
    return a.copy(order)


@implements(np.array, view=True)
def _array(
    object: Like,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    x = object.astype(object.dtype if dtype is None else dtype, copy=bool(copy))
    x = x.in_order(order) if order in ("C", "F") and isinstance(x, Handle) else x
    if isinstance(x, Handle) and x.shape == () and x.is_number:
        x = x.copy()
        x.is_number = False
    return x[(None,) * (ndmin - x.ndim)] if ndmin and ndmin > x.ndim else x


@implements(np.asarray, np.asanyarray, np.asarray_chkfinite, view=True)
def _asarray(
    a: Like, dtype: Any = None, order: str | None = None, *, copy: bool | None = None
) -> Array:
    return _array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray, view=True)
def _ascontiguousarray(a: Like, dtype: Any = None, *, like: Any = None) -> Array:
    return _array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray, view=True)
def _asfortranarray(a: Like, dtype: Any = None) -> Array:
    return _array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.full_like, view=True)
def _full_like(a: Like, fill_value: Operand, dtype: Any = None, *, shape: Any = None) -> Array:
    dtype = dtype_of(a) if dtype is None else np.dtype(dtype)
    if shape is not None:
        a = constant(np.broadcast_to(False, shape), a)
    if not isinstance(fill_value, int | float):
        return astype(broadcast_like(fill_value, a), dtype=dtype)
    filled = full_like(a, fill_value=fill_value, dtype=dtype)
    # Code that is not rewritten can write a traced value only into a handle.
    if isinstance(a, Handle) and is_array(filled) and (run := RUN.get()) and run.blind:
        return Handle(Memory(filled, in_c_order=a.memory.in_c_order and a.keeps_order))
    return filled


@implements(np.zeros_like, np.empty_like, view=True)
def _zeros_like(a: Like, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like, view=True)
def _ones_like(a: Like, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, 1, dtype, shape=shape)


@implements(np.full)
def _full(shape: Any, fill_value: Like, dtype: Any = None) -> Array:
    return np.broadcast_to(fill_value, shape).astype(fill_value.dtype if dtype is None else dtype)


for _kind in (np.float16, np.float32, np.float64, np.int32, np.int64):
    implements(_kind)(lambda x, kind=_kind: _astype(x, kind))
implements(float, view=True)(lambda x: as_number(number(x).astype(float)))


@implements(np.shape)
def _shape(a: Like) -> Any:
    return a.shape


@implements(np.ndim)
def _ndim(a: Like) -> int:
    return a.ndim


@implements(np.size)
def _size(a: Like, axis: int | None = None) -> int:
    return a.size if axis is None else known([a.shape[axis]])[0]


implements(np.isscalar)(lambda element: getattr(element, "shape", None) == ())
implements(np.iscomplexobj)(lambda x: False)
implements(np.isrealobj)(lambda x: True)
implements(np.result_type)(lambda *things: np.result_type(*map(_kind_of, things)))


def _kind_of(x: Any) -> Any:
    if not isinstance(x, Tracer):
        return x
    return x.dtype.type(0).item() if x.is_weak else x.dtype
