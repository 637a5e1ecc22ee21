"""Launch the Box-Cox kernels of ``kernels.cu`` on CuPy arrays."""

from pathlib import Path

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.launching import launch, source
from workbench.ops.boxcox.layout import shapes

SOURCE = Path(__file__).with_name("kernels.cu")
THREADS = 256
PER_THREAD = 8  # As in the source.


def evaluate(
    formula: str, data: Array, lambda1: Array, lambda2: Array, dtype: np.dtype, min_block_size: int
) -> Array:
    """See ``cpu.evaluate``. A GPU has no use for ``min_block_size``: its blocks ignore rows."""
    whole, row = shapes(data, lambda1, lambda2)
    out = np.empty(whole, dtype, like=data)
    x, first, second = (
        np.ascontiguousarray(np.broadcast_to(array, shape), like=data)
        for array, shape in [(data, whole), (lambda1, row), (lambda2, row)]
    )
    launch(
        source(SOURCE, {"Data": data.dtype, "Result": dtype}),
        formula,
        -(-out.size // (THREADS * PER_THREAD)),
        (THREADS, 1),
        [x, out.size, first, second, first.size, THREADS % max(first.size, 1), out],
    )
    return out
