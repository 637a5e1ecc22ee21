"""The small core. Each primitive has its value, shape, derivative and batching rule side by side."""

from workbench.tracing.primitives import (  # noqa: F401
    elementwise,
    indexing,
    products,
    reductions,
    shapes,
)
