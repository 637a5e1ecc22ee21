"""Products with a DataFrame or a sparse matrix, whose own ``@`` would ask for a plain array."""

import operator
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.tracing.operands import implements
from workbench.tracing.primitives.indexing import ARRAY, scatter
from workbench.tracing.tracer import IMPLEMENTATIONS, known


@implements(
    operator.matmul,
    "pandas.core.frame.DataFrame.dot",
    "pandas.core.series.Series.dot",
    "scipy.sparse.csr_array.dot",
    view=True,
)
def _matmul(a: Any, b: Any) -> Array:
    if hasattr(type(b), "tocoo"):
        return _matmul(b.T, a.T).T
    if not hasattr(type(a), "tocoo"):
        return IMPLEMENTATIONS["labels"](np.matmul, (a, b), {})
    if a.ndim != 2 or b.ndim not in (1, 2) or a.shape[1] != b.shape[0]:
        raise ValueError(f"A sparse matrix of shape {a.shape} cannot multiply shape {b.shape}.")
    entries = a.tocoo()
    terms = entries.data.reshape(-1, *(1,) * (b.ndim - 1)) * b[entries.col]
    like = np.broadcast_to(terms.dtype.type(0), known((a.shape[0], *b.shape[1:])))
    return scatter(terms, like, entries.row, pattern=(ARRAY,))
