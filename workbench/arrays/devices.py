"""The device follows the input.

CuPy arrays answer NumPy's own functions, so ``np.exp(x)`` runs wherever ``x`` lives. Only making a
new array, or reading one on the host, has to know the device. Among several cards, though, CuPy
always works on the current one, even with ``like=x``. So work on ``x`` goes inside `device_of`.
"""

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.missing import masked_as_nan

# A NumPy array, a CuPy array, or a tracer that stands for one. They share no base class.
Array: TypeAlias = Any


def on_gpu(x: object) -> bool:
    """Whether ``x`` is a CuPy array. This never imports CuPy."""
    return isinstance(x, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_cuda(x: object) -> bool:
    """Whether ``x`` is any library's array on a GPU: CuPy's, but also PyTorch's or JAX's."""
    try:
        return hasattr(x, "__cuda_array_interface__")
    except RuntimeError:  # PyTorch's answer for a tensor on a GPU that requires a gradient.
        return True


def refuse_foreign(x: object, name: str) -> None:
    """Another library's GPU array does not answer NumPy's functions, or leaves the GPU to do so."""
    if is_cuda(x) and not on_gpu(x):
        raise ValueError(
            f"{name} is a GPU array of type {type(x).__name__}, but only CuPy's will do. Pass "
            "cupy.from_dlpack(x), which copies nothing. For PyTorch, write x.detach() for x."
        )


def device_of(*arrays: object) -> AbstractContextManager:
    """A block in which the card of the first CuPy array is current. For others it does nothing."""
    found: Array = next(filter(on_gpu, arrays), None)
    return nullcontext() if found is None else found.device


def is_array(x: object) -> bool:
    """Whether ``x`` is a NumPy or CuPy array, and so has memory that can be written to."""
    return isinstance(x, np.ndarray) or on_gpu(x)


def to_host(x: Array) -> np.ndarray:
    """``x`` as a NumPy array, copied from the GPU if it is there. A masked entry is NaN."""
    return np.asarray(x.get() if on_gpu(x) else masked_as_nan(x))


def beside(x: Array, like: Array) -> Array:
    """``x`` as an array on the device of ``like``."""
    if not on_gpu(like):
        return to_host(x)
    with device_of(like):
        return np.asarray(x, like=like)


def has_gpu() -> bool:
    """Whether CuPy is installed, and has run a kernel."""
    return not _gpu_fault()


def to_gpu(x: Array) -> Array:
    """``x`` as a CuPy array. Without a GPU it is an error, never a silent stay on the CPU."""
    if fault := _gpu_fault():
        raise ValueError(f"There is no GPU to run on. {fault}")
    with device_of(x):
        return importlib.import_module("cupy").asarray(x)


@cache
def _gpu_fault() -> str:
    """What stops a tiny kernel, if anything. CuPy can see a card and yet have no compiler for it."""
    extra = "Install the workbench's extra cuda12 or cuda13, as nvidia-smi's CUDA version says."
    failure, repair = "CuPy cannot be imported", extra
    try:
        cupy = importlib.import_module("cupy")
        failure, repair = "CuPy finds no card", "It takes an NVIDIA card with its driver."
        cupy.cuda.runtime.getDeviceCount()
        failure, repair = "CuPy cannot run a kernel", f"It needs CUDA's libraries. {extra}"
        (cupy.asarray([1.0]) + 1).get()
    except Exception as error:  # CuPy's errors share no other base class.
        return f"{failure} ({type(error).__name__}: {error}). {repair}"
    return ""
