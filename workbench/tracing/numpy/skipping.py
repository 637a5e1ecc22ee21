"""The reductions that skip NaN. Each is its plain namesake, with those entries left out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import is_float
from workbench.tracing.numpy.axes import picked
from workbench.tracing.operands import Like, Operand, constant, implements
from workbench.tracing.primitives.reductions import Axis
from workbench.tracing.tracer import Tracer


def _filled(a: Array, fill: float) -> Array:
    return np.where(np.isnan(a), fill, a) if is_float(a.dtype) else a


def _with_neutral(plain: Callable[..., Array], neutral: float) -> Callable[..., Array]:
    def reduce(a: Like, *args: Any, **options: Any) -> Array:
        return plain(_filled(a, neutral), *args, **options)

    return reduce


def _extreme(plain: Callable[..., Array], neutral: float) -> Callable[..., Array]:
    def extreme(a: Like, axis: Axis = None, *, keepdims: bool = False, **options: Any) -> Array:
        found = plain(_filled(a, neutral), axis, keepdims=keepdims, **options)
        if not is_float(a.dtype) or options.get("initial") is not None:
            return found
        return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, found)

    return extreme


def _position(plain: Callable[..., Array], neutral: float) -> Callable[..., Array]:
    def position(a: Like, axis: int | None = None, *, keepdims: bool = False) -> Array:
        is_blank = np.all(np.isnan(a), axis, keepdims=keepdims)
        if not isinstance(is_blank, Tracer) and np.any(is_blank):
            raise ValueError("A line that is all NaN has no largest or smallest entry.")
        # Where that is not known yet, such a line indexes past this one zero, and raises then.
        zeros = picked(constant(np.zeros(1, np.intp), a), 0, is_blank.astype(np.intp))
        return plain(_filled(a, neutral), axis, keepdims=keepdims) + zeros

    return position


def _moment(plain: Callable[..., Array]) -> Callable[..., Array]:
    def moment(
        a: Like, axis: Axis = None, dtype: Any = None, *, where: Operand = True, **options: Any
    ) -> Array:
        counted = ~np.isnan(a) & where
        found = plain(a, axis, dtype, where=counted, **options)
        # With no degree of freedom left, this is NaN where np.var is infinite.
        count = np.sum(counted, axis, keepdims=options.get("keepdims", False))
        return np.where(count > options.get("correction", options.get("ddof", 0)), found, np.nan)

    return moment


implements(np.nansum)(_with_neutral(np.sum, 0))
implements(np.nanprod)(_with_neutral(np.prod, 1))
implements(np.nancumsum)(_with_neutral(np.cumsum, 0))
implements(np.nancumprod)(_with_neutral(np.cumprod, 1))
implements(np.nanargmax)(_position(np.argmax, -np.inf))
implements(np.nanargmin)(_position(np.argmin, np.inf))
implements(np.nanmax)(_extreme(np.max, -np.inf))
implements(np.nanmin)(_extreme(np.min, np.inf))
implements(np.nanmean)(_moment(np.mean))
implements(np.nanvar)(_moment(np.var))
implements(np.nanstd)(_moment(np.std))
