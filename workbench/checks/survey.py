"""Check every registered op to second order, wherever it can run on this machine."""

import itertools
from collections.abc import Iterator

import numpy as np

from workbench.arrays.backends import BACKENDS
from workbench.arrays.devices import has_gpu, to_gpu
from workbench.checks.checker import check_gradient
from workbench.checks.report import Report
from workbench.optim.registry import ALL_OPS


def survey() -> Iterator[tuple[tuple[str, ...], Report]]:
    """Each op's name, backend, device and dtype, with its report."""
    devices = {"CPU": np.asarray} | ({"GPU": to_gpu} if has_gpu() else {})
    for name, op in ALL_OPS.items():
        for backend, device, dtype in itertools.product(
            BACKENDS[1:], devices, ("float64", "float32")
        ):
            example = op.example(np.random.default_rng(0))
            args = [devices[device](x.astype(dtype) if x.dtype.kind == "f" else x) for x in example]
            yield (name, backend, device, dtype), check_gradient(op.on(backend), *args, order=2)
