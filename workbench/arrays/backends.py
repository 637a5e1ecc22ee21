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


def implementation(package: str | None, backend: Backend, x: Array, elements: int) -> ModuleType:
    """The module of ``package`` that does work on ``elements`` numbers, on the device of ``x``.

    Numba and CuPy are imported only when a kernel is first needed.
    """
    check_choice("backend", backend, BACKENDS)
    if backend == "fused" or (backend == "auto" and elements >= FUSED_FROM):
        return importlib.import_module(f"{package}.{'cuda' if on_gpu(x) else 'cpu'}")
    return importlib.import_module(f"{package}.reference")
