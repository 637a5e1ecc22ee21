"""Writing into arrays, on top of traces whose values never change.

The user's code holds `Handle`s. A handle is a view of a `Memory`, and a memory is a value with a log
of what was written over it. A plain array that takes a traced value gets a memory too, its shadow.
"""

from workbench.tracing.writing import assignment, labels  # noqa: F401
