"""The device follows the input.

CuPy arrays answer NumPy's own functions, so ``np.exp(x)`` runs wherever ``x`` lives. Only making a
new array, or reading one on the host, has to know the device.
"""

from typing import Any, TypeAlias

import numpy as np

# A NumPy array, a CuPy array, or a tracer that stands for one. They share no base class.
Array: TypeAlias = Any


def on_gpu(x: object) -> bool:
    """Whether ``x`` is a CUDA array. This never imports CuPy."""
    return hasattr(x, "__cuda_array_interface__")


def to_host(x: Array) -> np.ndarray:
    """``x`` as a NumPy array, copied from the GPU if it is there."""
    return np.asarray(x.get() if on_gpu(x) else x)


def beside(x: Array, like: Array) -> Array:
    """``x`` as an array on the device of ``like``."""
    return np.asarray(x, like=like) if on_gpu(like) else to_host(x)
