"""Choose between a readable formula and its fused kernels."""

import importlib
from types import ModuleType
from typing import Literal, TypeAlias

from workbench.arrays.arguments import check_choice
from workbench.arrays.devices import Array, on_gpu

Backend: TypeAlias = Literal["auto", "reference", "fused"]
BACKENDS: tuple[Backend, ...] = ("auto", "reference", "fused")

# Below this many elements the reference takes about a millisecond: not worth a compiler's seconds.
FUSED_FROM = 1 << 15


def choose(backend: Backend, x: Array, elements: int) -> Literal["reference", "cpu"]:
    """Which module does work on ``elements`` numbers, on the device of ``x``."""
    check_choice("backend", backend, BACKENDS)
    if on_gpu(x) and backend == "fused":
        raise ValueError(
            "The fused kernels run on the CPU, but this array is on a GPU. "
            "Use backend='reference', which stays on the device."
        )
    large = backend == "auto" and elements >= FUSED_FROM and not on_gpu(x)
    return "cpu" if backend == "fused" or large else "reference"


def implementation(package: str | None, backend: Backend, x: Array, elements: int) -> ModuleType:
    """The chosen module of ``package``. Numba is imported only when a kernel is first needed."""
    return importlib.import_module(f"{package}.{choose(backend, x, elements)}")
