"""log Σ eˣ, which adds probabilities that are stored as their logarithms.

SciPy's function of this name shares its primitive, so that is in ``tracing/numpy/exponentials``.
"""

from workbench.arrays.arguments import check_choice
from workbench.arrays.backends import BACKENDS, Backend
from workbench.arrays.devices import Array
from workbench.compiler.formulas import with_kernels
from workbench.tracing.numpy.exponentials import log_sum_exp
from workbench.tracing.operands import operand
from workbench.tracing.primitives.reductions import Axis

_BY_BACKEND = {name: with_kernels(log_sum_exp, lambda name=name, **_: name) for name in BACKENDS}


def logsumexp(
    x: Array, *, axis: Axis = None, keepdims: bool = False, backend: Backend = "auto"
) -> Array:
    """log Σ exp(x) over an axis, a tuple of axes, or all: shape (N, C) and ``axis=1`` give (N,).

    It never overflows, and keeps the digits of a tiny term. No entries, or only −inf, give −inf. The
    gradient is the softmax, in which equal infinities share alike.

    >>> logsumexp([[0.0, -40.0], [1000.0, -float("inf")]], axis=1)
    array([4.24835426e-18, 1.00000000e+03])
    """
    check_choice("backend", backend, BACKENDS)
    axis = tuple(axis) if isinstance(axis, list) else axis
    return _BY_BACKEND[backend](operand(x, "x"), axis=axis, keepdims=bool(keepdims))
