import numpy as np
import pandas as pd
import pytest
from scipy import stats

import workbench as wb


def test_a_plain_fit_matches_scipy():
    y = wb.data.load("engel").frame["income"].to_numpy()
    _, best, interval = stats.boxcox(y, alpha=0.1)
    fit = wb.fit_box_cox(y, confidence=0.9)
    np.testing.assert_allclose([fit.lambda1, *fit.interval], [best, *interval], atol=1e-6)
    lambdas = [-2, 0, 1e-9, 1.5]
    np.testing.assert_allclose(
        fit.log_likelihood(lambdas), [stats.boxcox_llf(at, y) for at in lambdas]
    )
    for at in (-1.0, 0.0, 1.0):
        assert wb.check_gradient(fit.log_likelihood, at, order=2).verdict == "right"


def test_a_design_with_factors_and_missing_cells_matches_least_squares(rng):
    design = pd.DataFrame(
        {"group": rng.choice(list("abc"), 200), "year": rng.uniform(1e9, 1e9 + 3, 200)}
    )
    matrix = np.column_stack([pd.get_dummies(design.group), design.year - 1e9]).astype(float)
    y = (matrix @ [3, 6, 9, 1] + rng.normal(scale=0.3, size=200)) ** 2
    y[0], design.loc[1, "group"] = np.nan, None
    fit = wb.fit_box_cox(y, design)
    assert fit.dropped == 2
    assert fit.interval[0] < 0.5 < fit.interval[1] < 0.6
    rss = np.linalg.lstsq(matrix[2:], (y[2:] ** 0.3 - 1) / 0.3)[1][0]
    assert fit.log_likelihood(0.3) == pytest.approx(
        -99 * np.log(rss / 198) - 0.7 * np.log(y[2:]).sum()
    )


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_no_scale_overflows_or_meets_the_clamp(scale):
    fit = wb.fit_box_cox(scale * np.array([2003, 1950, 1997, 2000, 2009]))
    assert fit.lambda1 == pytest.approx(103.979158, abs=1e-6)
    assert np.isfinite(fit.log_likelihood([-1e5, 1e5])).all()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (([0, 1, 5],), "lambda2 above 0, such as 1"),
        (([2, 2, 2],), "constant"),
        (([1, np.nan, 2],), "at least 3"),
        (([1, np.inf, 2],), "infinity"),
        ((np.ones((3, 3)),), "one column"),
        (([1, 2, 4], [1, 2]), "design has 2 rows"),
        (([1, 2, 4], np.eye(3)), "predicts y exactly"),
        (([1, 4, 9, 16, 25], [1, 2, 3, 4, 5]), "predicts y exactly"),
    ],
)
def test_bad_data_is_explained(args, message):
    with pytest.raises(ValueError, match=message):
        wb.fit_box_cox(*args)
