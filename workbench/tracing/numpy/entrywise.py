"""Functions that work entry by entry."""

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.operands import Like, Operand, implements


@implements(np.clip)
def _clip(
    a: Like,
    a_min: Operand = None,
    a_max: Operand = None,
    *,
    min: Operand = None,
    max: Operand = None,
) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)
