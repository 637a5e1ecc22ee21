"""How the kernels see any broadcast: as flat data, along which one row of λs repeats."""

import numpy as np

from workbench.arrays.devices import Array


def shapes(data: Array, lambda1: Array, lambda2: Array) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The result's shape, and the same with 1 for the leading axes along which no λ varies."""
    varying = np.broadcast_shapes(lambda1.shape, lambda2.shape)
    whole = np.broadcast_shapes(data.shape, varying)
    while varying[:1] == (1,):
        varying = varying[1:]
    repeated = len(whole) - len(varying)
    return whole, (1,) * repeated + whole[repeated:]
