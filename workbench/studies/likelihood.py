"""Which Box-Cox λ makes the residuals most nearly normal? The one with the highest likelihood.

With the regression's coefficients and variance fitted at each λ, what remains is

    ℓ(λ) = −(n/2)·log(RSS/n) + (λ − 1)·Σ log y,

where the last term is the Jacobian of the transform. Powers of raw data overflow, so ℓ is computed
from u = y/min(y) for λ ≤ 0, and from u = max(y)/y, with −λ, for λ > 0. Either way u ≥ 1 is raised to
a power of at most 0, which neither overflows nor meets the op's clamp. The scale comes out exactly.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.optimize import brentq
from scipy.special import chdtri

from workbench.arrays.arguments import check_number
from workbench.arrays.devices import Array, to_host
from workbench.arrays.dtypes import as_floats
from workbench.ops.boxcox.op import box_cox
from workbench.tracing.derivatives import grad
from workbench.tracing.tracer import operand


@dataclass(frozen=True, eq=False)
class _Profile:
    """ℓ as a differentiable function of one λ."""

    y: np.ndarray
    basis: np.ndarray  # Orthonormal columns that span the intercept and the design.

    def __call__(self, lambda1: Array) -> Array:
        y = self.y
        u, power = (y.max() / y, -lambda1) if lambda1 > 0 else (y / y.min(), lambda1)
        z = box_cox(u, power)
        residuals = z - self.basis @ (z @ self.basis)
        fit = -len(y) / 2 * np.log(np.mean(residuals**2))
        return fit + power * np.log(u).sum() - np.log(y).sum()


@dataclass(frozen=True, eq=False)
class BoxCoxFit:
    """The best λ₁, its confidence interval, and how many rows were left out for missing values."""

    lambda1: float
    interval: tuple[float, float]
    lambda2: float
    confidence: float
    dropped: int
    _profile: _Profile = field(repr=False)

    def log_likelihood(self, lambdas: Array) -> Array:
        """The profile log-likelihood at each λ₁, in the same shape. It can be differentiated."""
        lambdas = operand(lambdas, "lambdas").astype(np.float64)
        if lambdas.ndim == 0:
            return self._profile(lambdas)
        values = [self._profile(value) for value in lambdas.ravel()]
        return np.stack(values).reshape(lambdas.shape) if values else lambdas


def fit_box_cox(
    y: Any, design: Any = None, *, lambda2: float = 0.0, confidence: float = 0.95
) -> BoxCoxFit:
    """Find the λ₁ of highest likelihood for a column ``y`` of shape (n,), with its interval.

    The model is least squares on an intercept and ``design``: an array with n rows, or a DataFrame
    whose text and categorical columns become factors. Rows with missing values are left out.

    >>> round(fit_box_cox([2003, 1950, 1997, 2000, 2009]).lambda1, 3)
    103.979
    """
    lambda2 = check_number("lambda2", lambda2)
    confidence = check_number("confidence", confidence, above=0, below=1)
    y = to_host(as_floats(y, "y")).astype(np.float64)
    if y.ndim != 1:
        raise ValueError(f"y has shape {y.shape}, but it must be one column, of shape (n,).")
    columns = _design_matrix(design, len(y))
    complete = ~np.isnan(y) & ~np.isnan(columns).any(axis=1)
    y, columns = _shifted(y[complete], lambda2), columns[complete]
    profile = _Profile(y, _basis(columns))

    # λ·log(max/min) is what changes the shape, so its inverse is the natural step for a search.
    unit = 1 / np.log(y.max() / y.min())
    with np.errstate(all="ignore"):
        slope = grad(profile)
        best = _root(slope, 0.0, unit if slope(0.0) > 0 else -unit)
        if np.isnan(best) or _fits_exactly(profile, best):
            raise ValueError(
                "The design predicts y exactly at some λ, so the likelihood has no peak. "
                "Use fewer design columns, or more rows."
            )
        level = profile(best) - chdtri(1, 1 - confidence) / 2
        ends = [_root(lambda at: profile(at) - level, best, step) for step in (-unit, unit)]
    low, high = np.where(np.isnan(ends), [-np.inf, np.inf], ends).tolist()
    return BoxCoxFit(best, (low, high), lambda2, confidence, int((~complete).sum()), profile)


def _root(function: Any, start: float, step: float) -> float:
    """Walk in doubling steps until the sign changes, and close in on that place. NaN if it never does."""
    near, sign = start, np.sign(function(start))
    for far in start + step * 2.0 ** np.arange(40):
        value = function(far)
        if not np.isfinite(value):
            break
        if np.sign(value) != sign:
            return float(brentq(function, near, far, xtol=abs(step) * 1e-12))
        near = far
    return np.nan


def _fits_exactly(profile: _Profile, lambda1: float) -> bool:
    """Whether the design leaves next to nothing of the variance that an intercept alone leaves."""
    intercept = _Profile(profile.y, _basis(np.empty((len(profile.y), 0))))
    return not (profile(lambda1) - intercept(lambda1)) * 2 / len(profile.y) < np.log(1e20)


def _shifted(y: np.ndarray, lambda2: float) -> np.ndarray:
    if np.isinf(y).any():
        raise ValueError("y holds an infinity. Remove that row, or mark it as missing with NaN.")
    if len(y) < 3:
        raise ValueError(f"y has {len(y)} complete rows, but a fit needs at least 3.")
    if (shifted := y + lambda2).min() <= 0:
        raise ValueError(
            f"Box-Cox needs positive data, but the smallest value is {y.min():g} and lambda2 is "
            f"{lambda2:g}. Shift it with a lambda2 above {0 - y.min():g}, such as {1 - y.min():g}."
        )
    if shifted.min() == shifted.max():
        raise ValueError(
            "y + lambda2 is constant, so every λ fits alike. Use a column that varies."
        )
    if np.log(shifted.max()) - np.log(shifted.min()) > np.log(1e300):
        raise ValueError("y + lambda2 spans over 300 orders of magnitude. Use a larger lambda2.")
    return shifted


def _design_matrix(design: Any, rows: int) -> np.ndarray:
    """A column for each number and for each level of each factor, with NaN where a cell is missing."""
    if design is None:
        return np.empty((rows, 0))
    frame = pd.DataFrame(design)
    if len(frame) != rows:
        raise ValueError(f"design has {len(frame)} rows, but y has {rows}. They must match.")
    if frame.shape[1] == 0:
        return np.empty((rows, 0))
    matrix = pd.get_dummies(frame).to_numpy(np.float64, na_value=np.nan, copy=True)
    matrix[frame.isna().any(axis=1).to_numpy()] = np.nan
    if np.isinf(matrix).any():
        raise ValueError(
            "design holds an infinity. Remove that row, or mark it as missing with NaN."
        )
    return matrix


def _basis(columns: np.ndarray) -> np.ndarray:
    """Centre and scale first, or a column of years or of millions would pass for a redundant one."""
    centred = columns - columns.mean(axis=0)
    centred = centred[:, np.ptp(columns, axis=0) > 0]
    scaled = centred / np.abs(centred).max(axis=0)
    return scipy.linalg.orth(np.column_stack([np.ones(len(columns)), scaled]), rcond=1e-10)
