"""Which Box-Cox λ makes the residuals most nearly normal? The one with the highest likelihood.

With the regression's coefficients and variance fitted at each λ, what remains is

    ℓ(λ) = −(n/2)·log(RSS/n) + (λ − 1)·Σ log y,

where the last term is the Jacobian of the transform. Powers of raw data overflow. But rescaling y, or
taking a root of it, changes ℓ in a way that is known exactly. So with s = log(max/min), the data is
squeezed once into u = (y/min)^(1/s), which lies in [1, e] and gets the power λ·s. For λ > 0 the
maximum takes the minimum's place. Either way no power exceeds 1, and no u meets the op's clamp.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import chdtri

from workbench.arrays.arguments import check_number
from workbench.arrays.devices import Array, to_host
from workbench.arrays.dtypes import as_floats
from workbench.arrays.missing import masked_as_nan
from workbench.ops.boxcox import box_cox
from workbench.studies.designs import design_basis, design_frame
from workbench.tracing.operands import operand
from workbench.tracing.transforms.derivatives import grad


@dataclass(frozen=True, eq=False)
class Profile:
    """ℓ as a differentiable function of one λ. Whatever does not depend on λ is computed once."""

    span: float  # s
    squeezed: tuple[np.ndarray, np.ndarray]  # u, measured from the minimum and from the maximum.
    log_sums: tuple[float, float]  # Σ log u for each.
    constant: float
    basis: np.ndarray  # Orthonormal columns that span the centred design.

    @classmethod
    def of(cls, y: np.ndarray, lambda2: float, design: pd.DataFrame | None = None) -> "Profile":
        """The profile of a column that `check_column` has accepted."""
        logs = log_ratio(y, y.min(), lambda2)
        span = logs.max()
        constant = -logs.sum() - len(y) * (np.log(y.min() + lambda2) + np.log(span))
        low, high = logs / span, logs / span - 1
        basis = np.empty((len(y), 0)) if design is None else design_basis(design)
        return cls(span, (np.exp(low), np.exp(high)), (low.sum(), high.sum()), constant, basis)

    def __call__(self, lambda1: Array) -> Array:
        side, power = 1 if lambda1 > 0 else 0, lambda1 * self.span
        z = box_cox(self.squeezed[side], power)
        z = z - z.mean()
        total, explained = z @ z, z @ self.basis
        rss = total - explained @ explained
        if rss < total / 100:  # Pythagoras saves a pass over the basis, but here it would cancel.
            residuals = z - self.basis @ explained
            rss = residuals @ residuals
        rows = len(self.basis)
        return -rows / 2 * np.log(rss / rows) + power * self.log_sums[side] + self.constant

    @np.errstate(all="ignore")
    def peak(self) -> float:
        """Where the slope is zero, or NaN. It is λ·s that changes the shape, so step by 1/s."""
        slope = cache(grad(self))
        return _root(slope, 0.0, (1 if slope(0.0) > 0 else -1) / self.span)


@dataclass(frozen=True, eq=False)
class BoxCoxFit:
    """The best λ₁, its confidence interval, and how many rows were left out for missing values."""

    lambda1: float
    interval: tuple[float, float]
    lambda2: float
    confidence: float
    dropped: int
    _profile: Profile = field(repr=False)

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
    whose text and categorical columns become factors. Rows with missing or masked values are left
    out. If ``y`` and ``design`` have the same pandas labels, rows are paired by label.
    A factor makes a column for each level. The limits are 1,000 columns and 50 million cells.

    >>> round(fit_box_cox([2003, 1950, 1997, 2000, 2009]).lambda1, 3)
    103.979
    """
    lambda2 = check_number("lambda2", lambda2)
    confidence = check_number("confidence", confidence, above=0, below=1)
    column = to_host(as_floats(masked_as_nan(y), "y")).astype(np.float64)
    if column.ndim != 1:
        raise ValueError(f"y has shape {column.shape}, but it must be one column, of shape (n,).")
    frame = design_frame(design, y)
    complete = ~np.isnan(column) & frame.notna().all(axis=1).to_numpy()
    y = column[complete]
    check_column(y, lambda2)
    profile = Profile.of(y, lambda2, frame[complete])

    with np.errstate(all="ignore"):
        best = profile.peak()
        if np.isnan(best) or _fits_exactly(profile, best):
            raise ValueError(
                "The design predicts y exactly at some λ, so the likelihood has no peak. "
                "Use fewer design columns, or more rows."
            )
        low, high = _interval(profile, best, confidence)
    return BoxCoxFit(best, (low, high), lambda2, confidence, int((~complete).sum()), profile)


@np.errstate(all="ignore")
def log_ratio(y: np.ndarray, anchor: float, lambda2: float) -> np.ndarray:
    """log((y + λ₂)/(anchor + λ₂)). It keeps the digits of a ratio near 1, and never overflows."""
    excess = (y - anchor) / (anchor + lambda2)
    far = np.log(y + lambda2) - np.log(anchor + lambda2)
    return np.where(np.abs(excess) < 0.5, np.log1p(excess), far)


def check_column(y: np.ndarray, lambda2: float, name: str = "y") -> None:
    """Raise unless a λ can be fitted to these values, of which none is missing."""
    if len(y) < 3:
        raise ValueError(f"{name} has {len(y)} complete rows, but a fit needs at least 3.")
    low, high = float(y.min()), float(y.max())
    if np.isinf([low, high + lambda2]).any():
        raise ValueError(
            f"{name} holds an infinity. Remove that row, or mark it as missing with NaN."
        )
    check_positive(low, lambda2, name)
    if (high - low) / (low + lambda2) < 1e-290:
        raise ValueError(
            f"{name} + lambda2 is constant, so every λ fits alike. Use a column that varies."
        )


def check_positive(smallest: float, lambda2: float, name: str) -> None:
    """Raise unless the shift makes a column's smallest value positive."""
    if smallest + lambda2 <= 0:
        # scikit-learn expects these opening words from whatever needs positive data.
        found = "Negative values in data. " if smallest < 0 else ""
        raise ValueError(
            f"{found}Box-Cox needs positive data, but the smallest value of {name} is {smallest:g} "
            f"and lambda2 is {lambda2:g}. Shift it with a lambda2 above {0 - smallest:g}, such as "
            f"{1 - smallest:g}."
        )


def _interval(profile: Profile, best: float, confidence: float) -> list[float]:
    """Where ℓ has fallen by χ²/2. It is nearly a parabola, so the fall's root is nearly a line."""
    top, wanted = profile(best), np.sqrt(chdtri(1, 1 - confidence) / 2)
    beyond = cache(lambda at: np.sqrt(np.maximum(top - profile(at), 0)) - wanted)
    step = 10 / profile.span / np.sqrt(len(profile.basis))  # Intervals narrow as 1/√n.
    ends = [_root(beyond, best, -step), _root(beyond, best, step)]
    return np.where(np.isnan(ends), [-np.inf, np.inf], ends).tolist()


def _root(function: Callable[[float], Any], start: float, step: float) -> float:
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


def _fits_exactly(profile: Profile, lambda1: float) -> bool:
    """Whether the design leaves next to nothing of the variance that an intercept alone leaves."""
    intercept = replace(profile, basis=profile.basis[:, :0])
    return not (profile(lambda1) - intercept(lambda1)) * 2 / len(profile.basis) < np.log(1e20)
