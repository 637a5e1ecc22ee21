"""The digits that a formula keeps over a range of inputs, and the textbook's beside our own ops'."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from workbench.arrays.arguments import check_count, check_number
from workbench.arrays.dtypes import accumulator, as_floats
from workbench.arrays.trees import tree_flatten
from workbench.checks.precision.checker import check_precision
from workbench.checks.precision.digits import possible_in
from workbench.checks.precision.given import float_named, holds_floats
from workbench.checks.precision.pointwise import digits_at, digits_in
from workbench.ops.boxcox import box_cox
from workbench.ops.cross_entropy.op import sparse_softmax_cross_entropy

DTYPES = "float16", "bfloat16", "float32", "float64"


def precision_map(
    f: Callable[[Any], Any],
    x: Any,
    *,
    dtypes: Sequence[Any] = DTYPES,
    points: int = 61,
    gradient: bool = False,
) -> xr.DataArray:
    """The correct digits of ``f`` at each of many numbers, with dimensions ``dtype`` and ``x``.

    ``x`` is a tuple (low, high), or a list or array of the numbers themselves. A range of one sign
    that spans a factor of 100 is spaced in logarithms. A result that is not finite has 0 digits, and
    an input or an answer that the dtype cannot hold has NaN. The coordinate ``possible`` gives each
    dtype's most.

    >>> found = precision_map(lambda x: np.log(1 + x), (1e-9, 0.1), dtypes=["float32"], points=3)
    >>> found.round(1).values
    array([[0. , 2.9, 6.8]])
    """
    if not callable(f):
        raise ValueError("Give the function first, and then a range: precision_map(f, (0, 1)).")
    grid = _spaced(x, check_count("points", points, at_least=2))
    kinds = list(map(float_named, dtypes if isinstance(dtypes, list | tuple) else [dtypes]))
    rows = np.full((len(kinds), len(grid)), np.nan)
    for row, dtype in zip(rows, kinds, strict=True):
        with np.errstate(all="ignore"):
            cast = grid.astype(dtype)
        if (fits := np.isfinite(cast) & ((cast != 0) | (grid == 0))).any():
            found = digits_at(f, cast[fits], gradient)
            row[fits] = _one_by_one(f, cast[fits], gradient) if found is None else found
    coordinates = {
        "dtype": [dtype.name for dtype in kinds],
        "x": grid,
        "possible": ("dtype", list(map(possible_in, kinds))),
    }
    return xr.DataArray(rows, coordinates, ("dtype", "x"), name="digits")


def _spaced(x: Any, points: int) -> np.ndarray:
    if not (isinstance(x, tuple) and len(x) == 2):
        if (grid := as_floats(x, "x").astype(float)).ndim != 1 or not grid.size:
            raise ValueError("x must be a tuple (low, high), or a list of numbers.")
        return grid
    high = check_number("high", x[1], above=(low := check_number("low", x[0])))
    return (np.geomspace if is_wide(low, high) else np.linspace)(low, high, points)


def is_wide(low: float, high: float) -> bool:
    return (low > 0 and high >= 100 * low) or (high < 0 and low <= 100 * high)


def _one_by_one(f: Callable[[Any], Any], points: np.ndarray, gradient: bool) -> list[float]:
    digits, reasons, errors = [], [], []
    for point in points:
        try:
            report = check_precision(f, point, gradient=gradient)
        except (ArithmeticError, ValueError) as error:  # The function refuses this number.
            digits.append(0.0)
            errors.append(error)
        else:
            digits.append(digits_in(report))
            reasons += [report.diagnosis] if math.isnan(report.digits) else []
    if len(errors) == len(points):
        raise errors[0]
    if reasons:
        warnings.warn(
            f"{len(reasons)} points in {points.dtype} are NaN. {reasons[0]}", stacklevel=3
        )
    return digits


@np.errstate(all="ignore")
def digits_by_scale(f: Callable[..., Any], args: Sequence[Any], *, gradient: bool) -> xr.DataArray:
    """Those of ``f(*args)`` in each dtype, as its first array of floats is scaled."""
    leaves, structure = tree_flatten(tuple(args))
    first = next(k for k, x in enumerate(leaves) if holds_floats(x))
    scales, rows = 10.0 ** np.arange(-4, 5), np.full((len(DTYPES), 9), np.nan)
    for (i, dtype), (j, scale) in itertools.product(enumerate(DTYPES), enumerate(scales.tolist())):
        scaled = structure.unflatten(x * scale if k == first else x for k, x in enumerate(leaves))
        # The function may refuse such numbers, or this dtype.
        with contextlib.suppress(ArithmeticError, ValueError, TypeError):
            rows[i, j] = digits_in(check_precision(f, *scaled, dtype=dtype, gradient=gradient))
    return xr.DataArray(rows, {"dtype": list(DTYPES), "scale": scales}, name="digits")


@lru_cache(maxsize=4)
def cross_entropy_digits(dtype: str) -> xr.Dataset:
    """Those of the loss, when the right class leads the other by ``x``."""

    def textbook(lead: Any) -> Any:
        return -np.log(np.exp(lead) / (np.exp(lead) + 1))

    def workbench(lead: Any) -> Any:
        return sparse_softmax_cross_entropy(np.stack([lead, 0 * lead]), 0)

    reach = -np.log(float(np.finfo("float32" if dtype == "bfloat16" else dtype).tiny))
    return _side_by_side(np.geomspace(0.5, 0.99 * reach, 61), dtype, textbook, workbench)


@lru_cache(maxsize=128)
def box_cox_digits(x: float, dtype: str, lambda2: float = 0.0) -> xr.Dataset:
    """Those of the transform of one number, as λ₁ nears 0."""
    data = np.asarray(x, dtype)
    shift = np.asarray(lambda2, accumulator(data.dtype))

    def textbook(lambda1: Any) -> Any:
        return ((data + shift).astype(dtype) ** lambda1 - 1) / lambda1

    def workbench(lambda1: Any) -> Any:
        return box_cox(data, lambda1, shift)

    return _side_by_side((1e-7 if dtype == "float16" else 1e-18, 1), dtype, textbook, workbench)


def _side_by_side(x: Any, dtype: str, *formulas: Callable[[Any], Any]) -> xr.Dataset:
    return xr.Dataset({f.__name__: precision_map(f, x, dtypes=[dtype])[0] for f in formulas})
