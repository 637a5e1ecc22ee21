"""From a table of numbers and factors to the orthonormal columns that least squares projects on."""

import warnings
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from workbench.arrays.missing import masked_as_nan
from workbench.arrays.pairing import labels_of, warn_if_misaligned

# A design has a column for each number and for each level of each factor, and 8 bytes in each cell.
MOST_COLUMNS = 1_000
MOST_CELLS = 50_000_000


def design_frame(design: Any, y: Any) -> pd.DataFrame:
    """The design, with a row for each of ``y``. Pandas objects with the same labels pair by label."""
    if design is None:
        return pd.DataFrame(index=range(len(y)))
    if isinstance(design, np.ndarray) and design.dtype.names:
        design = {name: design[name] for name in design.dtype.names}
    if np.isscalar(design):
        raise ValueError(
            f"design must have a row for each of y, but it is {design!r}. For a shift, give lambda2=."
        )
    frame = pd.DataFrame(masked_as_nan(design))
    if len(frame) != len(y):
        raise ValueError(f"design has {len(frame)} rows, but y has {len(y)}. They must match.")
    if isinstance(design, np.ndarray) and design.dtype.kind in "UT":
        _warn_of_spelt_numbers(frame)
    parts = design.values() if isinstance(design, Mapping) else [design]
    if labels_of(y) and any(map(labels_of, parts)):
        rows = frame.index.get_indexer(y.index) if frame.index.is_unique else np.array([-1])
        if np.array_equal(np.sort(rows), np.arange(len(y))):
            return frame.iloc[rows]
        warn_if_misaligned("y and design", [y.index], [frame.index])
    return frame


def _warn_of_spelt_numbers(frame: pd.DataFrame) -> None:
    """An array has one dtype, so stacking numbers beside words turns them into text too."""
    spelt = [j for j, cells in frame.items() if pd.to_numeric(cells, "coerce").notna().all()]
    if 0 < len(spelt) < frame.shape[1]:
        warnings.warn(
            f"design is an array of text, so the numbers in its columns {spelt} are factors. Pass "
            "a DataFrame, which has a dtype for each column.",
            stacklevel=4,
        )


def _holds_numbers(name: Any, column: pd.Series) -> bool:
    """Objects may be numbers as well as text, so there the cells decide."""
    if column.dtype.kind in "biufcmM":
        return True
    if isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
        return False
    cells = column.tolist()
    kinds = set(map(type, cells))
    others = {kind for kind in kinds if not issubclass(kind, Real | Decimal | np.bool)}
    if others and others != kinds:
        stray = next(cell for cell in cells if type(cell) in others)
        warnings.warn(
            f"The design's column {name!r} has {stray!r:.60} among numbers, so it is a factor. If "
            "that marks a missing value, write NaN. If a factor is meant, use "
            ".astype('category').",
            stacklevel=2,
        )
    return not others


def _encoded(name: Any, column: pd.Series) -> tuple[np.ndarray, int]:
    """A column's numbers and 0, or a factor's codes and how many levels it has."""
    if not _holds_numbers(name, column):
        codes, levels = pd.factorize(column)
        return codes, len(levels)
    numbers = column.to_numpy(np.float64)
    if np.isinf(numbers).any():
        raise ValueError(
            f"The design's column {name!r} holds an infinity. Remove that row, or mark it as "
            "missing with NaN."
        )
    return numbers, 0


def _check_size(design: pd.DataFrame, levels: list[int]) -> None:
    rows, width = len(design), sum(max(count, 1) for count in levels)
    if width <= MOST_COLUMNS and rows * width <= MOST_CELLS:
        return
    repair = "Use fewer columns, or a sample of the rows."
    if max(levels) > 1:
        repair = (
            f"Its column {design.columns[np.argmax(levels)]!r} has {max(levels):,} levels, and each "
            "makes a column. Leave it out if it identifies rows, or merge its rare levels."
        )
    raise ValueError(
        f"The design would have {rows:,} rows and {width:,} columns, but the limits are "
        f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. {repair}"
    )


def design_basis(design: pd.DataFrame) -> np.ndarray:
    """Orthonormal columns that span the centred design, worked out in the one large array."""
    encoded = [_encoded(name, column) for name, column in design.items()]
    _check_size(design, [levels for _, levels in encoded])
    columns = [
        (values, level)
        for values, levels in encoded
        if values.min() < values.max()
        for level in (range(1, levels) if levels else [None])  # The intercept covers level 0.
    ]
    matrix = np.empty((len(design), len(columns)), order="F")
    if not columns:
        return matrix
    for column, (values, level) in zip(matrix.T, columns, strict=True):
        # Centre and scale, or a column of years or of millions would pass for a redundant one.
        column[:] = values - values[0] if level is None else values == level
        column -= column.mean()
        column /= np.abs(column).max()
    q, r = scipy.linalg.qr(matrix, mode="economic", overwrite_a=True, check_finite=False)
    turn = scipy.linalg.orth(r, rcond=1e-10)  # It has fewer columns if some were redundant.
    if (rank := turn.shape[1]) < q.shape[1]:
        for block in np.array_split(q, 100):
            block[:, :rank] = block @ turn
    return q[:, :rank]
