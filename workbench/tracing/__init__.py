"""One tracer over plain NumPy. Read ``core``, then ``reverse``, then any file of primitives."""

# Importing these fills the table through which NumPy's functions reach the primitives.
from workbench.tracing import elementwise, indexing, products, reductions, shapes  # noqa: F401
