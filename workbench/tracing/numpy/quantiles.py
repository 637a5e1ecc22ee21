"""A quantile is a place in the sorted entries. Its gradient goes to the one or two entries there."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, float_dtype, is_float, widen
from workbench.tracing.numpy.axes import in_lines, with_kept_axes
from workbench.tracing.operands import Like, Operand, constant, implements
from workbench.tracing.primitives.indexing import gather_along
from workbench.tracing.primitives.reductions import Axis
from workbench.tracing.refusals import unsupported
from workbench.tracing.tracer import Tracer, innermost

# Where each method puts the quantile q of n entries, counting from 0 (Hyndman and Fan, 1996).
_BETWEEN: dict[str, Callable[[Array, Array], Array]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "interpolated_inverted_cdf": lambda n, q: n * q - 1,
    "hazen": lambda n, q: n * q - 1 / 2,
    "weibull": lambda n, q: (n + 1) * q - 1,
    "median_unbiased": lambda n, q: (n + 1 / 3) * q - 2 / 3,
    "normal_unbiased": lambda n, q: (n + 1 / 4) * q - 5 / 8,
}
_AT_AN_ENTRY: dict[str, Callable[[Array, Array], Array]] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q) - 1,
}


class _Sorted:
    """The sorted lines of an array, with any NaN at their ends, and not counted."""

    def __init__(self, a: Array, axis: Axis, skips_nan: bool) -> None:
        lines = in_lines(a, axis)
        missing = np.isnan(lines)
        self.count = np.sum(~missing, -1)
        self.is_nan = self.count == 0 if skips_nan else np.any(missing, -1)
        if is_float(a.dtype):
            lines = np.where(self.is_nan[..., None], 0, np.where(missing, np.inf, lines))
        self.lines = np.sort(lines)

    def at(self, place: Array) -> Array:
        """The entry of each line at a whole place, or at the nearer end if that is outside it."""
        index = np.maximum(np.minimum(place, self.count - 1), 0).astype(np.intp)[..., None]
        lines = self.lines[(None,) * (index.ndim - self.lines.ndim)]
        return gather_along(lines, index, axis=index.ndim - 1)[..., 0]

    def with_nan(self, found: Array) -> Array:
        return np.where(self.is_nan, np.nan, found) if is_float(found.dtype) else found


def _median(skips_nan: bool) -> Callable[..., Array]:
    def median(
        a: Like, axis: Axis = None, *, overwrite_input: bool = False, keepdims: bool = False
    ) -> Array:
        entries = _Sorted(a, axis, skips_nan)
        middle = (entries.count - 1) / 2
        low, high = widen(entries.at(np.floor(middle))), widen(entries.at(np.ceil(middle)))
        found = (low / 2 + high / 2).astype(float_dtype(a.dtype))
        return with_kept_axes(entries.with_nan(found), a, axis, keepdims)

    return median


def _interpolated(entries: _Sorted, place: Array, dtype: np.dtype) -> Array:
    low, high = (entries.at(np.floor(place) + k).astype(dtype) for k in (0, 1))
    part, gap = (place - np.floor(place)).astype(dtype), high - low
    # Start from the nearer entry, to lose the fewest digits.
    return np.where(part < 0.5, low + gap * part, high - gap * (1 - part))


def _quantile(whole: int, skips_nan: bool) -> Callable[..., Array]:
    def quantile(
        a: Like,
        q: Operand,
        axis: Axis = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        weights: Any = None,
    ) -> Array:
        if weights is not None or method not in _BETWEEN | _AT_AN_ENTRY:
            unsupported(
                f"a quantile with method={method!r}" if weights is None else "a weighted quantile"
            )
        if not isinstance(plain := innermost(q), Tracer) and not np.all(
            (plain >= 0) & (plain <= whole)
        ):
            raise ValueError(f"q must be from 0 to {whole}.")
        if method == "linear" and whole == 1 and dtype_of(q).kind in "iu":
            method = "lower"  # Only the ends are whole, and NumPy does not interpolate there.
        q = q / whole
        dtype = np.result_type(float_dtype(a.dtype), q)
        entries = _Sorted(a, axis, skips_nan)
        q = constant(q, a)[(..., *(None,) * entries.count.ndim)]
        if method in _AT_AN_ENTRY:
            found = entries.at(_AT_AN_ENTRY[method](entries.count, q))
        else:
            found = _interpolated(entries, _BETWEEN[method](entries.count, q), dtype)
        return with_kept_axes(entries.with_nan(found), a, axis, keepdims)

    return quantile


implements(np.median)(_median(skips_nan=False))
implements(np.nanmedian)(_median(skips_nan=True))
implements(np.quantile)(_quantile(1, skips_nan=False))
implements(np.nanquantile)(_quantile(1, skips_nan=True))
implements(np.percentile)(_quantile(100, skips_nan=False))
implements(np.nanpercentile)(_quantile(100, skips_nan=True))
