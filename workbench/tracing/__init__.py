"""One tracer over plain NumPy.

Read ``core``, any file of ``primitives`` and ``transforms/reverse``, and you have autodiff. ``numpy``
writes the rest of NumPy with those primitives. ``writing`` lets a program assign into its arrays,
and ``source`` reaches the calls for which NumPy has no hook.
"""

# Importing these fills the table through which NumPy's functions reach the primitives.
from workbench.tracing import numpy, primitives, writing  # noqa: F401
