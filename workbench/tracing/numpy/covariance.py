"""How variables move together: the product of their centred observations with themselves."""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.operands import Like, implements
from workbench.tracing.primitives.elementwise import stop_gradient


def _in_rows(x: Array, rowvar: bool) -> Array:
    if x.ndim > 2:
        raise ValueError(f"Observations have at most 2 axes, but these have {x.ndim}.")
    return x.T if x.ndim == 2 and not rowvar else np.atleast_2d(x)


@implements(np.cov)
def _cov(
    m: Like,
    y: Like = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Like = None,
    aweights: Like = None,
    *,
    dtype: Any = None,
) -> Array:
    rows = [_in_rows(m, rowvar)]
    if y is not None:
        # NumPy reads a y of one row as one variable, whatever rowvar says.
        rows.append(_in_rows(y, rowvar or y.shape[:1] == (1,)))
    x = np.concatenate(rows).astype(np.float64 if dtype is None else dtype)
    ddof = (0 if bias else 1) if ddof is None else ddof
    reliability = 1 if aweights is None else aweights
    weights = np.ones_like(x[0]) * (1 if fweights is None else fweights) * reliability
    total = np.sum(weights)
    centred = x - np.sum(x * weights, 1, keepdims=True) / total
    freedom = np.maximum(total - ddof * np.sum(weights * reliability) / total, 0)
    found = ((centred * weights) @ centred.T / freedom).astype(x.dtype)
    return np.squeeze(found)


@implements(np.corrcoef)
def _corrcoef(x: Like, y: Like = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    c = _cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    spread = np.sqrt(np.diagonal(c))
    found = c / spread[:, None] / spread
    # The clip only mends rounding, so it must not flatten a derivative.
    return found + stop_gradient(np.clip(found, -1, 1) - found)
