"""Compile CUDA text on first use, and launch its kernels on the card that holds their arrays.

A source includes no CUDA headers, so NVRTC alone can build it.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, device_of, on_gpu

# Round as NumPy does: no fast-math, and a·b + c rounds twice.
OPTIONS = ("--std=c++17", "--fmad=false")
MOST_MODULES = 256  # The one unused for longest goes first.


def launch(
    source: str,
    name: str,
    blocks: int,
    threads: tuple[int, int],
    arguments: Sequence[Array],
) -> None:
    """Run the ``extern "C"`` kernel ``name`` on its arrays' card, in that card's current stream.

    An array goes as a pointer to its first entry, an int as ``long long``, a float as ``double``.
    """
    if len(cards := {x.device.id for x in arguments if on_gpu(x)}) > 1:
        raise ValueError(
            f"The arrays are on cards {sorted(cards)}, but a kernel runs on one. Move them there "
            "with cupy.asarray(x), inside that card's `with cupy.cuda.Device(number)`."
        )
    if blocks:  # A launch of nothing is an error in CUDA.
        with device_of(*arguments):
            kernel = _module(source, *cards).get_function(name)
            kernel((blocks,), threads, tuple(map(_packed, arguments)))


def _packed(x: Array) -> Any:
    if isinstance(x, int | float):
        return np.int64(x) if isinstance(x, int) else np.float64(x)
    return x.data if on_gpu(x) else x


@lru_cache(MOST_MODULES)
def _module(source: str, card: int) -> Any:
    """It is built for the current card, and is of no use on another.

    ``cupy.RawKernel`` would add ``-ftz=true``, which turns float32's subnormals into zeros.
    """
    import cupy

    binary, _ = cupy.cuda.compiler.compile_using_nvrtc(source, OPTIONS)
    module = cupy.cuda.Module()
    module.load(binary)
    return module
