"""Box-Cox as a scikit-learn transformer: a λ for each column, and then mean 0 and variance 1.

Five years near 2000 want λ = 104, and 2000¹⁰⁴ overflows. At λ = −104 the power is lost beside the 1
in (y^λ − 1)/λ, and the column comes out constant. Yet the standardized result is harmless, because
dividing y by an anchor only shifts and scales the transform, and standardizing undoes both. With the
maximum as the anchor for λ > 0, and the minimum otherwise, every power lies between 0 and 1.
"""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from workbench.arrays.arguments import check_choice, check_number
from workbench.arrays.devices import to_host
from workbench.arrays.missing import masked_as_nan, na_as_nan
from workbench.ops.boxcox import FLOOR, box_cox, from_log
from workbench.ops.inverse_boxcox import inverse_box_cox, inverse_log
from workbench.studies.likelihood import Profile, check_column, check_positive, log_ratio

_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
_ROUNDING = 4 * np.finfo(np.float64).eps


class BoxCoxTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Transform each column of (n, d) data with its own λ of highest likelihood, ``lambdas_``.

    ``X + lambda2`` must be positive, however tiny. Missing and masked values are left out of the fit,
    and give NaN. Results are float64. With ``standardize=False`` they are the plain (y^λ − 1)/λ,
    which raises if it overflows, and warns if y^λ is so small that rounding flattens a column.

    >>> years = [[2003], [1950], [1997], [2000], [2009]]
    >>> transformer = BoxCoxTransformer().fit(years)
    >>> transformer.lambdas_.round(3), transformer.transform(years).ravel().round(2)
    (array([103.979]), array([ 0.46, -1.74, -0.17,  0.12,  1.32]))
    """

    def __init__(self, *, standardize: bool = True, lambda2: float = 0.0) -> None:
        self.standardize = standardize
        self.lambda2 = lambda2

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each column's λ, and the mean and deviation of its transform. ``y`` is ignored."""
        check_choice("standardize", self.standardize, [True, False])
        lambda2 = check_number("lambda2", self.lambda2)
        X = validate_data(self, _with_nan(X), ensure_min_samples=3, **_NUMBERS)
        fits = [_fit(column, lambda2, self._name(j)) for j, column in enumerate(X.T)]
        self.lambdas_, self._anchors, self._means, self._deviations = np.array(fits).T
        largest = self.lambdas_ * np.log(self._anchors + lambda2)  # The log of the largest power.
        if not self.standardize and largest.min() < np.log(1e-12):
            warnings.warn(
                f"In {self._name(int(largest.argmin()))}, y^λ is below 1e-12, so (y^λ − 1)/λ rounds "
                "to nearly one value. Use standardize=True.",
                stacklevel=2,
            )
        return self

    @np.errstate(all="ignore")
    def transform(self, X: Any) -> np.ndarray:
        """The transformed columns, of the same shape."""
        check_is_fitted(self, "lambdas_")
        X = validate_data(self, _with_nan(X), reset=False, **_NUMBERS)
        result = np.empty_like(X)
        for j, (column, lambda1) in enumerate(zip(X.T, self.lambdas_, strict=True)):
            check_positive(np.fmin.reduce(column), self.lambda2, self._name(j))
            if self.standardize:
                values = from_log(log_ratio(column, self._anchors[j], self.lambda2), lambda1, 0)
                result[:, j] = (values - self._means[j]) / self._deviations[j]
            else:
                result[:, j] = from_log(_unclamped_log(column, self.lambda2), lambda1, 0)
            if (overflowed := np.isinf(result[:, j])).any():
                far = "It lies far outside the fitted data. Check that row, or fit with it."
                raise ValueError(
                    f"The value {column[overflowed][0]:g} in {self._name(j)} overflows at "
                    f"λ = {lambda1:g}. {far if self.standardize else 'Use standardize=True.'}"
                )
        return result

    @np.errstate(all="ignore")
    def inverse_transform(self, X: Any) -> np.ndarray:
        """The data that `transform` maps to ``X``, or NaN where none does."""
        check_is_fitted(self, "lambdas_")
        X = _with_nan(X)
        # By default `transform` returns a bare array, so check the names only if there are some.
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            X = validate_data(self, X, reset=False, **_NUMBERS)
        X = check_array(X, **_NUMBERS)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} columns, but the fit had {self.n_features_in_}. They must match."
            )
        if not self.standardize:
            return inverse_box_cox(_inside(X, self.lambdas_), self.lambdas_, self.lambda2)
        values = _inside(X * self._deviations + self._means, self.lambdas_)
        log, base = inverse_log(values, self.lambdas_), self._anchors + self.lambda2
        near = self._anchors + base * np.expm1(log)
        return np.where(np.abs(log) < 0.5, near, np.exp(log + np.log(base)) - self.lambda2)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.allow_nan = True
        return tags

    def _name(self, j: int) -> str:
        return f"column {getattr(self, 'feature_names_in_', range(j + 1))[j]!r}"


def _with_nan(X: Any) -> Any:
    """scikit-learn drops masks, and cannot read NA among objects."""
    if isinstance(X, pd.DataFrame):
        return X.where(X.notna(), np.nan)
    X = to_host(X) if isinstance(X, list | tuple) else masked_as_nan(X)
    return na_as_nan(X) if isinstance(X, np.ndarray) and X.dtype == object else X


@np.errstate(all="ignore")
def _fit(column: np.ndarray, lambda2: float, name: str) -> tuple[float, float, float, float]:
    """A column's λ and anchor, and the mean and deviation of the transform of y/anchor."""
    y = column[~np.isnan(column)]
    check_column(y, lambda2, name)
    lambda1 = Profile.of(y, lambda2).peak()
    anchor = y.max() if lambda1 > 0 else y.min()
    values = from_log(log_ratio(y, anchor, lambda2), lambda1, 0)
    size = np.abs(values).max()  # Squares of tiny values would underflow.
    return lambda1, anchor, values.mean(), size * (values / size).std()


def _unclamped_log(y: np.ndarray, lambda2: float) -> np.ndarray:
    """The op's logarithm, which keeps the digits that y + λ₂ drops, but without its clamp."""
    return np.where(y + lambda2 < FLOOR, np.log(y + lambda2), box_cox(y, 0.0, lambda2))


def _inside(values: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
    """A far outlier lands on the edge of the range, −1/λ, or is rounded past it. Bring it back in."""
    return np.where(np.abs(1 + lambdas * values) < _ROUNDING, (_ROUNDING - 1) / lambdas, values)
