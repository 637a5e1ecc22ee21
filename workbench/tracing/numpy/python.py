"""Python's own ways to ask about an array, and to go through its entries."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of
from workbench.tracing.operands import Like, as_operand, implements
from workbench.tracing.refusals import unsupported
from workbench.tracing.source.calling import call
from workbench.tracing.tracer import Tracer, known


def _example(x: Any) -> Any:
    """A traced value answers as the array or the number that it stands for."""
    if not isinstance(x, Tracer):
        return x
    return x.dtype.type(0) if x.shape == () else np.empty(0, x.dtype)


@implements(isinstance)
def _isinstance(x: Any, kinds: Any) -> bool:
    is_about_tracers = isinstance(kinds, type) and issubclass(kinds, Tracer)
    return isinstance(x if is_about_tracers else _example(x), kinds)


implements(type)(lambda x: type(_example(x)))
implements(hasattr)(lambda x, name: hasattr(_example(x), name))


@implements(np.ndenumerate, view=True)
def _ndenumerate(arr: Like) -> Iterator[tuple[Any, Array]]:
    return ((index, arr[index]) for index in np.ndindex(known(arr.shape)))


@implements(np.fromiter)
def _fromiter(iter: Iterable[Any], dtype: Any, count: int = -1) -> Array:
    return as_operand(list(iter)[: None if count < 0 else count]).astype(dtype)


@implements(np.vectorize.__call__)
def _vectorized(self: Any, *args: Like) -> Array:
    if self.signature or self.excluded:
        unsupported("np.vectorize with a signature or with excluded arguments")
    arrays = np.broadcast_arrays(*args)
    results = [call(self.pyfunc, *entries) for entries in zip(*map(np.ravel, arrays), strict=True)]
    # NumPy gives all results the dtype of the first.
    dtype = self.otypes[0] if self.otypes else dtype_of(results[0])
    return as_operand(results).astype(dtype).reshape(arrays[0].shape)
