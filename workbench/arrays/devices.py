"""The device follows the input.

CuPy arrays answer NumPy's own functions, so ``np.exp(x)`` runs wherever ``x`` lives. Only making a
new array, or reading one on the host, has to know the device.
"""

import importlib
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.missing import masked_as_nan

# A NumPy array, a CuPy array, or a tracer that stands for one. They share no base class.
Array: TypeAlias = Any


def on_gpu(x: object) -> bool:
    """Whether ``x`` is a CUDA array. This never imports CuPy."""
    return hasattr(x, "__cuda_array_interface__")


def is_array(x: object) -> bool:
    """Whether ``x`` is a NumPy or CUDA array, and so has memory that can be written to."""
    return isinstance(x, np.ndarray) or on_gpu(x)


def to_host(x: Array) -> np.ndarray:
    """``x`` as a NumPy array, copied from the GPU if it is there. A masked entry is NaN."""
    return np.asarray(x.get() if on_gpu(x) else masked_as_nan(x))


def beside(x: Array, like: Array) -> Array:
    """``x`` as an array on the device of ``like``."""
    return np.asarray(x, like=like) if on_gpu(like) else to_host(x)


@cache
def has_gpu() -> bool:
    """Whether CuPy is installed and sees a device."""
    try:
        return bool(importlib.import_module("cupy").cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):  # CuPy raises the second if there is no driver.
        return False


def to_gpu(x: Array) -> Array:
    """``x`` as a CuPy array. Without a GPU it is an error, never a silent stay on the CPU."""
    if not has_gpu():
        raise ValueError(
            "There is no GPU to run on. It takes an NVIDIA card with its driver, and the "
            "workbench's extra cuda12 or cuda13."
        )
    return importlib.import_module("cupy").asarray(x)
