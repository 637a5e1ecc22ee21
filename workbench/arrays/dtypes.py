"""Store in the dtype that was given, but never add up in fewer than 32 bits.

A float16 sum of ones stops growing at 2,048, and a bfloat16 sum at 256.
"""

from numbers import Integral
from typing import Any

import ml_dtypes
import numpy as np

from workbench.arrays.devices import Array, device_of, on_gpu, refuse_foreign
from workbench.arrays.missing import na_as_nan, refuse_masked

FLOATS = tuple(map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)))
# To tell two dtypes apart takes NumPy far longer than to see that they are the same.
_COMMONEST_FIRST = FLOATS[::-1]


def is_float(dtype: np.dtype) -> bool:
    """Whether this is one of the four float dtypes. NumPy does not count bfloat16 as a float."""
    return dtype in _COMMONEST_FIRST


def dtype_of(x: Array) -> np.dtype:
    """The dtype of an array, a tracer or a Python number."""
    return x.dtype if hasattr(x, "dtype") else np.dtype(type(x))


def float_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype of an op's result: a float keeps its own, and integers become float64."""
    return dtype if is_float(dtype) else np.dtype(np.float64)


def accumulator(dtype: np.dtype) -> np.dtype:
    """The dtype to compute in: float64 for float64, and float32 for anything narrower."""
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def widen(x: Array) -> Array:
    """A half-precision array or tracer as float32. Any other comes back as it is."""
    return x.astype(np.float32) if dtype_of(x) in FLOATS[:2] else x


def where(condition: Array, x: Array, y: Array) -> Array:
    """``np.where``, with NumPy's dtype on a GPU too. CuPy's own turns bfloat16 into float32."""
    chosen: Array = np.where(condition, x, y)
    if on_gpu(chosen) and ml_dtypes.bfloat16 in (dtype_of(x), dtype_of(y)):
        samples = (np.zeros(1, z.dtype) if on_gpu(z) else z for z in (x, y))
        return chosen.astype(np.where(True, *samples).dtype, copy=False)
    return chosen


def resolution(dtype: np.dtype) -> float:
    """The gap between 1 and the next number of this dtype."""
    return float(ml_dtypes.finfo(dtype).eps)


def as_array(x: Any, name: str) -> Array:
    """Lists and pandas objects as an array of real numbers. An array stays on its device.

    pandas' NA becomes NaN. A masked entry is an error: see `masked_as_nan`.
    """
    if type(x) is np.ndarray and is_float(x.dtype):
        return x
    expected = f"{name} must be a rectangular array of real numbers"
    if x is None:  # NumPy would read it as NaN.
        raise ValueError(f"{expected}, but it is None.")
    refuse_masked(x, name)
    refuse_foreign(x, name)
    try:
        x = x if on_gpu(x) else _unboxed(x)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{expected}: {error}") from None
    if not is_float(x.dtype) and x.dtype.kind not in "biuf":
        raise ValueError(
            f"{expected}, but it holds {'text' if x.dtype.kind in 'UST' else x.dtype}."
        )
    return x


def as_floats(x: Any, name: str) -> Array:
    """Like `as_array`, in one of the four float dtypes. Integers become float64.

    >>> as_floats([1, 2], "data")
    array([1., 2.])
    """
    x = as_array(x, name)
    if is_float(x.dtype):
        return x
    with device_of(x):
        return x.astype(np.float64)


def _unboxed(x: Any) -> np.ndarray:
    """``np.asarray``, with numbers where it would give Python objects."""
    array = np.asarray(x)
    if array.dtype != object:
        return array
    if hasattr(x, "columns") and array.size:
        # Nullable columns give objects together, and their own dtypes one by one.
        return np.column_stack([_unboxed(column) for _, column in x.items()])
    whole = all(isinstance(cell, Integral) and abs(int(cell)) < 2**63 for cell in array.flat)
    return array.astype(np.int64) if whole else na_as_nan(array).astype(np.float64)
