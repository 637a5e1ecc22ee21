"""One tracer over plain NumPy.

For derivatives, read ``core``, ``reverse`` and any file of primitives. For graphs, go on with
``graph``, ``signatures`` and ``functions``.
"""

# Importing these fills the table through which NumPy's functions reach the primitives.
from workbench.tracing import elementwise, indexing, products, reductions, shapes  # noqa: F401
