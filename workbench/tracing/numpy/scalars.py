"""Python's ``math`` module, as NumPy's functions of float64 numbers.

Where the values are known, ``math`` is asked first, so that log(−1) raises its error. Under vmap and
in a graph they are not, and the result is NumPy's NaN or infinity.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import special

from workbench.arrays.devices import Array, beside, to_host
from workbench.tracing.operands import as_operand, constant, implements
from workbench.tracing.primitives.reductions import reduction, total
from workbench.tracing.runs import RUN
from workbench.tracing.tracer import Tracer, innermost, number
from workbench.tracing.writing.handles import are_numbers, as_number


def _numbers(given: Iterable[Any]) -> list[Array]:
    operands = [as_operand(x) for x in given]
    like = next((x for x in operands if isinstance(x, Tracer)), None)
    return [number(constant(x, like)).astype(float) for x in operands]


def _stand_in(function: Callable[..., Any], ours: Callable[..., Array]) -> None:
    @implements(function, view=True)
    def traced(*given: Any, **options: Any) -> Any:
        numbers = _numbers(given)
        plain = [innermost(x) for x in numbers]
        if any(isinstance(x, Tracer) or np.ndim(x) for x in plain):
            return as_number(ours(*numbers, **options))
        try:
            answer = function(*map(float, plain), **options)
        except (OverflowError, ValueError):
            if not ((run := RUN.get()) and run.is_lenient):
                raise
            answer = math.nan
        with np.errstate(all="ignore"):
            return as_number(ours(*numbers, **options)) if isinstance(answer, float) else answer


def _log(x: Array, base: Array = None) -> Array:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _hypot(*sides: Array) -> Array:
    return functools.reduce(np.hypot, sides, 0.0)


def _isclose(a: Array, b: Array, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Array:
    slack = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | (abs(a - b) <= slack) & np.isfinite(a - b)


_SAME_NAMES = """cbrt copysign cos cosh degrees exp exp2 expm1 fabs fmod isfinite isinf isnan log10
    log1p log2 radians sin sinh sqrt tan tanh acos acosh asin asinh atan atan2 atanh pow"""
_OTHERS: dict[Any, Any] = {
    math.log: _log, math.hypot: _hypot, math.isclose: _isclose, math.erf: special.erf,
    math.erfc: special.erfc, math.gamma: special.gamma, math.lgamma: special.gammaln,
    math.floor: lambda x: np.floor(x).astype(int), math.ceil: lambda x: np.ceil(x).astype(int),
    math.trunc: lambda x: np.trunc(x).astype(int),
}  # fmt: skip
for _name in _SAME_NAMES.split():
    _stand_in(getattr(math, _name), getattr(np, _name))
for _function, _ours in _OTHERS.items():
    _stand_in(_function, _ours)


@implements(math.dist, view=True)
def _dist(p: Iterable[Any], q: Iterable[Any]) -> Array:
    return as_number(_hypot(*(a - b for a, b in zip(_numbers(p), _numbers(q), strict=True))))


def _exact_sum(x: Array, axis: Any, keepdims: bool) -> Array:
    """Along the last axis, which is the only one that an example has."""
    return beside(np.apply_along_axis(math.fsum, -1, to_host(x)), x)[()]


_fsum = reduction("fsum", _exact_sum, *total.rules)  # type: ignore[misc]


@implements(math.fsum, view=True)
def _sum_exactly(seq: Iterable[Any]) -> Array:
    terms = seq if isinstance(seq, Tracer) and seq.ndim == 1 else np.stack(_numbers(seq))
    return as_number(_fsum(terms.astype(float), axis=0, keepdims=False))


def _extreme(builtin: Callable[..., Any], ufunc: np.ufunc) -> None:
    @implements(builtin, view=True)
    def choose(*given: Any, **options: Any) -> Any:
        """Python's own compares values. Where they are not known, NumPy's function chooses instead."""
        items = given if len(given) > 1 else list(given[0])
        plain = [innermost(x) for x in items]
        are_scalars = all(isinstance(x, Tracer | float | int) and np.shape(x) == () for x in items)
        if are_scalars and not options and any(isinstance(x, Tracer) or np.ndim(x) for x in plain):
            found = functools.reduce(ufunc, items)
            return as_number(found) if are_numbers(items) else found
        return builtin(items, **options)


_extreme(max, np.maximum)
_extreme(min, np.minimum)
