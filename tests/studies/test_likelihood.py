import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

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


@pytest.mark.parametrize("noise", [1, 1e-6])
def test_redundant_columns_and_unused_levels_change_nothing(noise, rng):
    x, group = rng.normal(size=300), rng.integers(3, size=300)
    y = 20 + x + group + noise * rng.normal(size=300)
    design = pd.DataFrame(
        {
            "x": x,
            "again": 1e-200 * (3 - x),
            "group": pd.Categorical(group, categories=range(5000)),
            "first": group == 0,
            "same": "text",
            "one": pd.array([1] * 300, "Int64"),
        }
    )
    rss = np.linalg.lstsq(np.column_stack([x, np.eye(3)[group]]), y)[1][0]
    found = wb.fit_box_cox(y, design).log_likelihood(1)
    assert found == pytest.approx(-150 * np.log(rss / 300), rel=1e-9)


@pytest.mark.parametrize(
    ("rows", "levels", "message"),
    [(5000, 5000, "'id' has 5,000 levels"), (600_000, 90, "600,000 rows and 91 columns.*'id'")],
)
def test_a_huge_design_is_refused_before_it_is_built(rows, levels, message, rng):
    design = pd.DataFrame({"x": rng.random(rows), "id": (np.arange(rows) % levels).astype(str)})
    with traced_memory() as peak, pytest.raises(ValueError, match=message):
        wb.fit_box_cox(rng.lognormal(size=rows), design)
    assert peak[0] < 8 * rows * levels / 4


def test_too_many_numeric_columns_are_refused(rng):
    with pytest.raises(ValueError, match=r"1,001 columns.*Use fewer columns"):
        wb.fit_box_cox([1, 2, 4], rng.random((3, 1001)))


@pytest.mark.parametrize("rows", [100_000, pytest.param(1_000_000, marks=pytest.mark.exhaustive)])
def test_many_rows_need_one_copy_of_the_design_and_a_few_columns(rows, rng):
    levels = 20
    group = rng.integers(levels, size=rows)
    y, design = (10 + group + rng.normal(size=rows)) ** 2, pd.Categorical(group)
    wb.fit_box_cox(y[:50_000])  # The compiler's memory is not the subject.
    with traced_memory() as peak:
        fit = wb.fit_box_cox(y, design)
        likelihood = fit.log_likelihood([*fit.interval, fit.lambda1, *np.linspace(-3, 3, 31)])
    assert peak[0] < 8 * rows * (levels + 15)
    z = pd.Series(special.boxcox(y, fit.lambda1))
    variance = np.mean((z - z.groupby(group).transform("mean")) ** 2)
    expected = -rows / 2 * np.log(variance) + (fit.lambda1 - 1) * np.log(y).sum()
    assert likelihood[2] == pytest.approx(expected, rel=1e-12)
    assert likelihood.argmax() == 2
    np.testing.assert_allclose(likelihood[2] - likelihood[:2], stats.chi2.ppf(0.95, 1) / 2)


@contextmanager
def traced_memory():
    """A list that gets the most bytes that were in use at once."""
    peak = []
    tracemalloc.start()
    try:
        yield peak
        peak.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
