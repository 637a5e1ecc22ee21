"""From a table and a choice of columns to a fit, and to the few numbers that its plots need."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import workbench as wb
from workbench.dashboards.parts.fields import split_names
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.settings import decades, evenly
from workbench.data.tables import beside
from workbench.data.tables.writing import guard_note
from workbench.ops.boxcox import FLOOR
from workbench.studies.likelihood import BoxCoxFit, check_column

LAMBDAS = evenly(-3, 3, 0.05)
SHIFTS = (0.0, *decades(-2, 12))
FEW = 12  # Whole numbers with no more values than this are often codes for categories.


@dataclass(frozen=True, eq=False)
class Shape:
    """A histogram with its best normal curve, and the standard scores of a Q-Q plot."""

    origin: float  # A strong power squeezes values into their last digits, which a plot would lose.
    edges: np.ndarray
    density: np.ndarray
    bell: tuple[np.ndarray, np.ndarray]
    skewness: float
    normal: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Shape":
        origin = values.min() if np.ptp(values) < 1e-3 * np.abs(values).max() else 0
        values = values - origin
        density, edges = np.histogram(
            values, bins=min(30, 2 + math.isqrt(2 * len(values))), density=True
        )
        mean, spread = values.mean(), values.std() or 1
        x, scores = np.linspace(edges[0], edges[-1], 120), (values - mean) / spread
        bell = np.exp(-(((x - mean) / spread) ** 2) / 2) / (spread * np.sqrt(2 * np.pi))
        normal = np.linspace(1, -1, 60) * special.ndtri(1 / len(values))
        quantiles = np.quantile(scores, special.ndtr(normal))
        return cls(origin, edges, density, (x, bell), np.mean(scores**3), normal, quantiles)


@dataclass(frozen=True, eq=False)
class Column:
    """All that does not depend on λ₁."""

    x: np.ndarray  # The finite values.
    shape: Shape
    kept: np.ndarray  # Which of them are not clamped.
    rows: np.ndarray  # Where those are in the table.
    typical: np.ndarray  # The smallest value that is not clamped, three quantiles, and the largest.
    factors: list[str]  # The design's columns of numbers that count as categories.
    fit: BoxCoxFit
    peak: float
    likelihood: np.ndarray  # At each of LAMBDAS.

    @property
    def clamped(self) -> int:
        return len(self.x) - len(self.rows)


@remember
def built_in(name: str) -> Any:
    return wb.data.load(name)


def table_of(data: str | pd.DataFrame) -> pd.DataFrame:
    """The table, with text for names."""
    return (built_in(data).frame if isinstance(data, str) else data).rename(columns=str)


@remember
def kinds_of(data: str | pd.DataFrame) -> dict[str, str]:
    """NumPy's letter for each column."""
    frame = table_of(data)
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    if len(kinds) < frame.shape[1]:
        raise ValueError("data has two columns of one name. Rename one.")
    if not set(kinds.values()) & set("iuf"):
        raise ValueError(
            "The table has no column of numbers. Check how it is read, or convert one."
        )
    return kinds


@remember
def study(data: Any, name: str, design: str, codes: str, lambda2: float) -> Column:
    frame, names = table_of(data), split_names(design)
    if name in names:
        raise ValueError(f"“{name}” cannot explain itself. Take it out of the design.")
    x = frame[name].to_numpy(float, na_value=np.nan)
    finite = np.isfinite(x)
    kept = finite & (x + lambda2 >= FLOOR)
    factors = [n for n in names if codes == "categories" and _holds_codes(frame[n])]
    if kept.sum() <= 2 < finite.sum():
        raise ValueError(
            f"A fit needs 3 values of “{name}” + λ₂ that are at least {FLOOR:g}, but there are "
            f"{kept.sum()}. {shift_advice(x[finite].min())}"
        )
    check_column(x[kept], lambda2, f"“{name}”")
    if not np.abs(x[finite]).max() < 1e30:
        raise ValueError(
            f"“{name}” goes beyond the 1e30 that this page can draw. Rescale it, or use "
            "wb.BoxCoxTransformer."
        )
    fit = wb.fit_box_cox(
        np.where(kept, x, np.nan),
        frame[names].astype(dict.fromkeys(factors, "category")),
        lambda2=lambda2,
    )
    return Column(
        x=x[finite],
        shape=Shape.of(x[finite]),
        kept=kept[finite],
        rows=np.flatnonzero(kept),
        typical=np.quantile(x[kept], [0, 0.1, 0.5, 0.9, 1]),
        factors=factors,
        fit=fit,
        peak=float(fit.log_likelihood(fit.lambda1)),
        likelihood=fit.log_likelihood(LAMBDAS),
    )


def shift_advice(smallest: float) -> str:
    """How to keep a column's smallest value from being clamped."""
    if smallest > 0 or smallest + SHIFTS[-1] < FLOOR:
        return "To keep them all, rescale the column."
    return f"To keep them all, raise λ₂ above {abs(smallest):,.15g}."


@remember
def guarded_cells(data: Any, name: str) -> str:
    """What the download's guard changes. The new column's heading starts as ``name`` does."""
    frame = table_of(data)
    return guard_note(beside(frame, {name: np.zeros(len(frame))}))


def _holds_codes(column: pd.Series) -> bool:
    return (
        column.dtype.kind in "iuf" and column.nunique() <= FEW and (column.dropna() % 1 == 0).all()
    )
