"""A function of two numbers gives three of arrays: ``outer``, ``reduce`` and ``accumulate``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.special

from workbench.arrays.devices import Array
from workbench.tracing.inference import result_dtype
from workbench.tracing.numpy.exponentials import log_sum_exp
from workbench.tracing.operands import Like, implements
from workbench.tracing.primitives.reductions import Axis
from workbench.tracing.tracer import known


def _outer(ufunc: np.ufunc) -> None:
    @implements(ufunc.outer)
    def outer(a: Like, b: Like, **options: Any) -> Array:
        return ufunc(a[(..., *[None] * b.ndim)], b, **options)


def _reduce(ufunc: np.ufunc, function: Callable[..., Array]) -> None:
    @implements(ufunc.reduce)
    def reduce(array: Like, axis: Axis = 0, dtype: Any = None, **options: Any) -> Array:
        found = function(_cast(array, dtype), axis=axis if array.ndim else None, **options)
        return _cast(found, dtype)


def _accumulate(ufunc: np.ufunc, function: Callable[..., Array]) -> None:
    @implements(ufunc.accumulate)
    def accumulate(array: Like, axis: int = 0, dtype: Any = None) -> Array:
        return _cast(function(_cast(array, dtype), axis=axis), dtype)


def _cast(x: Array, dtype: Any) -> Array:
    return x if dtype is None else x.astype(dtype)


def _logaddexp_reduce(
    x: Array, axis: Axis, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    x = x if where is True else np.where(where, x, -np.inf)
    total = log_sum_exp(x, axis=axis, keepdims=keepdims)
    return total if initial is None else np.logaddexp(total, initial)


def _scan(ufunc: np.ufunc, x: Array, axis: int) -> Array:
    """Running totals in log₂ n passes. Each doubles how many entries a total has taken in."""
    x = np.moveaxis(x.astype(result_dtype(ufunc, x, x)), axis, 0)
    reach = 1
    while reach < known(x.shape[:1])[0]:
        x = np.concatenate([x[:reach], ufunc(x[:-reach], x[reach:])])
        reach *= 2
    return np.moveaxis(x, 0, axis)


for _ufunc in (*vars(np).values(), *vars(scipy.special).values()):
    if isinstance(_ufunc, np.ufunc) and _ufunc.nin == 2 and _ufunc.signature is None:
        _outer(_ufunc)

_reduce(np.add, np.sum)
_reduce(np.multiply, np.prod)
_reduce(np.maximum, np.max)
_reduce(np.minimum, np.min)
_reduce(np.logical_and, np.all)
_reduce(np.logical_or, np.any)
_reduce(np.logaddexp, _logaddexp_reduce)
_accumulate(np.add, np.cumsum)
_accumulate(np.multiply, np.cumprod)
for _ufunc in (
    np.maximum,
    np.minimum,
    np.fmax,
    np.fmin,
    np.logaddexp,
    np.logical_and,
    np.logical_or,
):
    _accumulate(_ufunc, partial(_scan, _ufunc))
