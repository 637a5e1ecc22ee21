"""Compile a ``.cu`` file with CuPy on first use, and launch its kernels.

A source is written once for all dtypes. It is compiled after ``numbers.cu`` and a typedef for each
kind of array, so it needs no CUDA headers, and NVRTC alone can build it.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from workbench.arrays.devices import Array

C_TYPES = {"float16": "Half", "bfloat16": "BFloat", "float32": "float", "float64": "double"}
OPTIONS = ("--std=c++17",)  # No fast-math: infinities, NaN and the order of sums all matter here.


def source(path: Path, dtypes: Mapping[str, np.dtype]) -> str:
    """The whole text to compile, with a typedef for each name in ``dtypes``."""
    typedefs = [f"typedef {C_TYPES[dtype.name]} {name};" for name, dtype in dtypes.items()]
    return "\n".join([_read(Path(__file__).with_name("numbers.cu")), *typedefs, _read(path)])


def launch(
    path: Path,
    name: str,
    dtypes: Mapping[str, np.dtype],
    blocks: int,
    threads: tuple[int, ...],
    arguments: Sequence[Array | int | float],
) -> None:
    """Run a kernel on the current stream. An int goes as ``long long``, and a float as ``double``."""
    if blocks:  # A launch of nothing is an error in CUDA.
        packed = tuple(
            np.int64(x) if isinstance(x, int) else np.float64(x) if isinstance(x, float) else x
            for x in arguments
        )
        _kernel(path, name, tuple(dtypes.items()))((blocks,), threads, packed)


@cache
def _kernel(path: Path, name: str, dtypes: tuple[tuple[str, np.dtype], ...]) -> Any:
    import cupy

    return cupy.RawKernel(source(path, dict(dtypes)), name, OPTIONS)


def _read(path: Path) -> str:
    return path.read_text(encoding="ascii")
