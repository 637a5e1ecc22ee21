import mpmath
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import PowerTransformer
from sklearn.utils import estimator_checks, get_tags

import workbench as wb

YEARS = np.array([2003.0, 1950, 1997, 2000, 2009])
SKEWED = np.array([1.0, 1.5, 2, 3, 4, 9, 30])
HARD = {
    "years": (YEARS, 0),
    "years skewed the other way": (4000 - YEARS, 0),
    "huge years": (YEARS * 1e300, 0),
    "tiny years": (YEARS * 1e-300, 0),
    "huge": (SKEWED * 1e200, 0),
    "subnormal": (SKEWED * 1e-318, 0),
    "nearly constant": (SKEWED + 1e15, 0),
    "600 orders of magnitude": (np.array([1e-300, 1e-20, 1, 1e5, 1e300]), 0),
    "lost beside its shift": (SKEWED * 1e-200, 1),
    "negative": (SKEWED - 3, 2.5),
}


def exact(y, lambda1, lambda2):
    """The textbook formula, less its constant −1/λ, with the mean and variance of the result."""
    powers = [(mpmath.mpf(value) + lambda2) ** lambda1 / lambda1 for value in y]
    mean = mpmath.fsum(powers) / len(y)
    return powers, mean, mpmath.fsum((z - mean) ** 2 for z in powers) / len(y)


@pytest.mark.parametrize(("y", "lambda2"), HARD.values(), ids=HARD)
def test_hard_columns_against_mpmath(y, lambda2):
    transformer = wb.BoxCoxTransformer(lambda2=lambda2)
    found = transformer.fit_transform(y[:, None])
    with mpmath.workdps(500):
        logs = mpmath.fsum(mpmath.log(mpmath.mpf(value) + lambda2) for value in y)

        def likelihood(at):
            return -len(y) / 2 * mpmath.log(exact(y, at, lambda2)[2]) + (at - 1) * logs

        best = mpmath.mpf(transformer.lambdas_[0])
        assert likelihood(best * (1 - 1e-9)) < likelihood(best) > likelihood(best * (1 + 1e-9))
        powers, mean, variance = exact(y, best, lambda2)
        expected = [float((z - mean) / mpmath.sqrt(variance)) for z in powers]
    np.testing.assert_allclose(found.ravel(), expected, rtol=0, atol=1e-12)
    back = transformer.inverse_transform(found).ravel()
    np.testing.assert_allclose(back, y, rtol=1e-12, atol=1e-15 * np.ptp(y) * lambda2)


def test_ordinary_columns_match_scikit_learn():
    frame = wb.data.load("cancer").frame.iloc[:, :6]
    for standardize in (True, False):
        ours = wb.BoxCoxTransformer(standardize=standardize).fit(frame[:400])
        theirs = PowerTransformer("box-cox", standardize=standardize).fit(frame[:400])
        np.testing.assert_allclose(ours.lambdas_, theirs.lambdas_, atol=1e-6)
        np.testing.assert_allclose(
            ours.transform(frame[400:]), theirs.transform(frame[400:]), atol=1e-5
        )


@pytest.mark.parametrize(("scale", "lambda2"), [(1e-9, 0), (1e-300, 0), (1, 0.3), (1e-20, 1)])
def test_unstandardized_values_are_never_clamped(scale, lambda2):
    y = scale * SKEWED[:, None]
    transformer = wb.BoxCoxTransformer(standardize=False, lambda2=lambda2).fit(y)
    with mpmath.workdps(60):
        at = mpmath.mpf(transformer.lambdas_[0])
        expected = [float(z - 1 / at) for z in exact(y.ravel(), at, lambda2)[0]]
    np.testing.assert_allclose(transformer.transform(y).ravel(), expected, rtol=1e-12)
    np.testing.assert_allclose(
        transformer.inverse_transform(transformer.transform(y)), y, rtol=1e-12
    )


def test_an_overflow_is_an_error():
    years = pd.DataFrame({"built": YEARS})
    with pytest.raises(ValueError, match=r"2003 in column 'built' overflows.*standardize=True"):
        wb.BoxCoxTransformer(standardize=False).fit_transform(years)
    with pytest.raises(ValueError, match="far outside the fitted data"):
        wb.BoxCoxTransformer().fit(years).transform(years * 1e4)


def test_a_column_that_rounding_flattens_is_reported():
    years = pd.DataFrame({"fine": SKEWED[:5], "built": 4000 - YEARS})
    with pytest.warns(UserWarning, match=r"column 'built'.*standardize=True"):
        values = wb.BoxCoxTransformer(standardize=False).fit_transform(years)
    assert np.ptp(values[:, 1]) == 0


@pytest.mark.parametrize("outlier", [1e-3, 1e9])
def test_an_outlier_on_the_edge_of_the_range_inverts_to_a_number(outlier, rng):
    X = rng.normal(1000, 1, size=(300, 20))
    X[0] = outlier
    transformer = wb.BoxCoxTransformer().fit(X)
    values = transformer.transform(X)
    back = transformer.inverse_transform(values)
    np.testing.assert_allclose(back[1:], X[1:], rtol=1e-13)
    np.testing.assert_allclose(transformer.transform(back), values, atol=1e-11)
    assert np.isnan(transformer.inverse_transform(values[:1] * 1.001)).all()


def test_names_are_kept_and_nan_passes_through():
    frame = pd.DataFrame({"a": [*YEARS, np.nan, np.nan], "b": SKEWED}, index=list("tuvwxyz"))
    original = frame.copy()
    transformer = wb.BoxCoxTransformer().set_output(transform="pandas")
    result = transformer.fit_transform(frame)
    pd.testing.assert_frame_equal(result.isna(), frame.isna())
    np.testing.assert_allclose(
        result.a[:5], [0.461716, -1.735666, -0.165724, 0.123815, 1.315859], atol=1e-6
    )
    assert transformer.lambdas_.tolist() == [wb.fit_box_cox(frame[c]).lambda1 for c in frame]
    assert transformer.transform(frame[5:]).a.isna().all()
    for values in (result, result.to_numpy()):
        np.testing.assert_allclose(transformer.inverse_transform(values), frame, rtol=1e-13)
    with pytest.raises(ValueError, match="same order"):
        transformer.inverse_transform(result[["b", "a"]])
    with pytest.raises(ValueError, match="X has 1 columns, but the fit had 2"):
        transformer.inverse_transform([[0.0]])
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ([0, 1, 2], {}, "column 'b' is 0 .* lambda2 above 0, such as 1"),
        ([-4, 1, 2], {"lambda2": 1}, "lambda2 above 4, such as 5"),
        ([2, 2, 2], {}, r"column 'b' \+ lambda2 is constant"),
        ([1, 2, np.nan], {}, "column 'b' has 2 complete rows"),
        ([1, 2, np.inf], {}, "infinity"),
        ([1, 2, 4], {"lambda2": np.nan}, "lambda2 must be a finite number"),
        ([1, 2, 4], {"standardize": "no"}, "standardize must be one of"),
    ],
)
def test_bad_input_is_explained(column, options, message):
    transformer, frame = (
        wb.BoxCoxTransformer(**options),
        pd.DataFrame({"a": [1, 2, 5], "b": column}),
    )
    with pytest.raises(ValueError, match=message):
        transformer.fit(frame)
    with pytest.raises(NotFittedError):
        transformer.transform(frame)


def test_new_data_must_be_positive_too():
    with pytest.raises(ValueError, match="smallest value of column 0 is 0"):
        wb.BoxCoxTransformer().fit(SKEWED[:, None]).transform([[np.nan], [0]])


@estimator_checks.parametrize_with_checks(
    [wb.BoxCoxTransformer(lambda2=1), wb.BoxCoxTransformer(lambda2=1, standardize=False)]
)
def test_scikit_learns_checks(estimator, check):
    tags = get_tags(estimator).input_tags
    assert (tags.positive_only, tags.allow_nan) == (True, True)
    check(estimator)
