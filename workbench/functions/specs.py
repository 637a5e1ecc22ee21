"""What a graph's input must be like, and holding a call's value to that."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import FLOATS, as_array, is_float
from workbench.tracing.operands import as_operand
from workbench.tracing.tracer import Tracer


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """An array's shape, dtype and name. A size of None is any size, and a shape of None any rank.

    >>> TensorSpec((None, 3), name="x")
    TensorSpec((None, 3), 'float32', name='x')
    """

    shape: tuple[int | None, ...] | None
    dtype: np.dtype
    name: str | None

    def __init__(
        self, shape: Sequence[int | None] | None, dtype: Any = "float32", name: str | None = None
    ) -> None:
        if shape is not None and not (
            isinstance(shape, tuple | list)
            and all(n is None or (isinstance(n, numbers.Integral) and int(n) >= 0) for n in shape)
        ):
            raise ValueError(
                f"shape must be None or a tuple of sizes, such as (None, 3), but it is {shape!r}."
            )
        try:
            kind = np.dtype(dtype)
        except TypeError:
            kind = np.dtype(object)
        if not is_float(kind) and kind.kind not in "biu":
            floats = ", ".join(map(str, FLOATS))
            raise ValueError(f"dtype must be bool, an integer or {floats}, but it is {dtype!r}.")
        if name is not None and not (isinstance(name, str) and name):
            raise ValueError(f"name must be some text or None, but it is {name!r}.")
        sizes = None if shape is None else tuple(None if n is None else int(n) for n in shape)
        self.__dict__.update(shape=sizes, dtype=kind, name=name)

    def __repr__(self) -> str:
        named = "" if self.name is None else f", name={self.name!r}"
        return f"TensorSpec({self.shape}, {self.dtype.name!r}{named})"


def fitted(value: Any, spec: TensorSpec) -> Array:
    """``value`` as an array that fits. Lists and scalars take the spec's dtype; arrays must have it."""
    name, x = f"The input {spec.name!r}", value if value is None else as_operand(value)
    x = x if isinstance(x, Tracer) else as_array(x, name)
    if x.dtype != spec.dtype:
        if not (x.shape == () or isinstance(value, list | tuple)):
            raise ValueError(
                f"{name} holds {x.dtype}, but it must hold {spec.dtype}. Use .astype({spec.dtype.name!r})."
            )
        with np.errstate(all="ignore"):
            given, x = x, x.astype(spec.dtype)
        if not is_float(spec.dtype) and (isinstance(x, Tracer) or (x != given).any()):
            raise ValueError(f"{name} must hold {spec.dtype}, which cannot hold {value!r:.60}.")
    if spec.shape is None or x.shape == ():
        return x
    if (
        x.shape is None
        or len(x.shape) != len(spec.shape)
        or any(wanted not in (None, n) for n, wanted in zip(x.shape, spec.shape, strict=True))
    ):
        raise ValueError(f"{name} has shape {x.shape}, but it must have shape {spec.shape}.")
    return x
