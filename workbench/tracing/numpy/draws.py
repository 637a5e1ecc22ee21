"""Random draws that take a traced value. Each uses the generator just as NumPy's own does."""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.inference import broadcast, shape_of
from workbench.tracing.operands import Like, Operand, implements
from workbench.tracing.tracer import known

_NEW, _OLD = np.random.Generator, np.random.RandomState


def _size(size: Any, *parameters: Array) -> Any:
    return known(broadcast(*map(shape_of, parameters))) or None if size is None else size


@implements(_NEW.normal, _OLD.normal)
def _normal(rng: Any, loc: Operand = 0.0, scale: Operand = 1.0, size: Any = None) -> Array:
    return loc + scale * np.float64(rng.standard_normal(_size(size, loc, scale)))


@implements(_NEW.uniform, _OLD.uniform)
def _uniform(rng: Any, low: Operand = 0.0, high: Operand = 1.0, size: Any = None) -> Array:
    return low + (high - low) * np.float64(rng.random(_size(size, low, high)))


@implements(_NEW.permutation, _OLD.permutation)
def _permutation(rng: Any, x: Like, axis: int = 0) -> Array:
    return np.take(x, rng.permutation(known(x.shape)[axis]), axis)


@implements(_NEW.shuffle, _OLD.shuffle)
def _shuffle(rng: Any, x: Any, axis: int = 0) -> None:
    if isinstance(x, list):
        rng.shuffle(x)
    else:
        x[...] = _permutation(rng, x, axis)
