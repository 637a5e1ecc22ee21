"""Launch the cross entropy kernels of ``kernels.cu`` on CuPy arrays."""

from pathlib import Path

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.launching import launch, source

SOURCE = Path(__file__).with_name("kernels.cu")


def loss(logits: Array, labels: Array, smoothing: float, ignore_index: int | None) -> Array:
    """See ``reference.loss``."""
    out = np.empty(logits.shape[:-1], logits.dtype, like=logits)
    _launch("loss", logits, labels, smoothing, ignore_index, out)
    return out


def gradient(
    g: Array,
    logits: Array,
    labels: Array,
    smoothing: float,
    ignore_index: int | None,
    assume_normalized: bool,
) -> Array:
    """See ``reference.gradient``."""
    out, g = np.empty(logits.shape, logits.dtype, like=logits), g.reshape(-1)
    rest = assume_normalized, g, g.strides[0] // g.itemsize, out
    _launch("gradient", logits, labels, smoothing, ignore_index, *rest)
    return out


def threads_for(classes: int) -> tuple[int, int]:
    """Threads in a row, a power of two that gives each about eight classes, and rows in a block."""
    across = 1 << (max(classes - 1, 0) // 8).bit_length()
    return (min(across, 512), 1) if across > 32 else (across, 128 // across)


def _launch(
    name: str,
    logits: Array,
    labels: Array,
    smoothing: float,
    ignore_index: int | None,
    *rest: Array,
) -> None:
    classes, sparse = logits.shape[-1], labels.ndim < logits.ndim
    z = np.ascontiguousarray(logits.reshape(-1, classes), like=logits)
    y = labels.reshape(len(z), 1 if sparse else classes)  # Broadcast labels stay a view.
    steps = [stride // y.itemsize for stride in y.strides]
    ignoring = ignore_index is not None, int(ignore_index or 0)
    threads = threads_for(classes)
    launch(
        source(SOURCE, {"Data": z.dtype, "Label": z.dtype if sparse else y.dtype}),
        name,
        -(-len(z) // threads[1]),
        threads,
        [z, *z.shape, y, sparse, *steps, float(smoothing), *ignoring, *rest],
    )
