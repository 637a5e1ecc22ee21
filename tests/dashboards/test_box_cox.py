"""The page /box-cox draws the numbers that the public functions give."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats

import workbench as wb
from workbench.arrays.dtypes import FLOATS, resolution


def printed(dashboard, **names):
    exec(dashboard._result.code, names)
    return names


def test_box_cox_takes_a_table_whose_names_stay_text(rng):
    name, x = '<b>"it\'s"\n{x}', rng.lognormal(size=200)
    table = pd.DataFrame({"words": "a", name: np.append(x, [np.nan, np.inf])})
    view = wb.dashboards.BoxCox(data=table, lambda1=0.5)
    assert "<b>" not in view._notice.object + view._code.object
    assert view._result.column.fit.lambda1 == pytest.approx(scipy.stats.boxcox(x)[1], abs=1e-6)
    np.testing.assert_array_equal(printed(view, data=table)["y"], view._result.after)


@pytest.mark.parametrize("lambda1", [-3, 3])
@pytest.mark.parametrize("lambda2", [0, 1e4])
@pytest.mark.parametrize("data", ["cancer", "engel", "health", "wine"])
def test_box_cox_draws_even_where_the_transform_flattens_the_data(data, lambda1, lambda2):
    view = wb.dashboards.BoxCox(data=data, lambda1=lambda1, lambda2=lambda2)
    bars = view._charts._bars["after"].data
    assert np.sum(bars["density"] * (bars["right"] - bars["left"])) == pytest.approx(1, rel=1e-3)


def test_box_cox_counts_the_clamped_values():
    zeros = (wb.data.load("health").frame["visits"] == 0).sum()
    assert f"{zeros:,} values" in wb.dashboards.BoxCox(data="health")._notice.object


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_textbook_loses_every_digit_where_we_lose_only_the_last(dtype):
    errors = wb.dashboards.BoxCox(dtype=dtype.name)._result.errors
    assert errors.textbook.max() == 1
    assert errors.workbench.max() < 4 * resolution(dtype)


def test_box_cox_fits_a_design_and_its_download_keeps_every_row(rng):
    dose = np.tile([1, 2, 3], 20)
    y = np.exp(np.array([0, 0, 2, 1])[dose] + rng.normal(scale=0.2, size=60))
    table = pd.DataFrame({"id": range(60), "y": np.append(np.nan, y[1:]), 'dose, "mg"': dose})
    view = wb.dashboards.BoxCox(data=table, design=['dose, "mg"'])
    expected = wb.fit_box_cox(table.y, pd.DataFrame({"dose": dose.astype(str)})).lambda1
    assert printed(view, data=table)["fit"].lambda1 == pytest.approx(expected)
    view._go_to_peak(None)
    assert view.lambda1 == pytest.approx(expected, abs=1e-6)
    saved = pd.read_csv(io.BytesIO(view._csv()))
    pd.testing.assert_frame_equal(saved.iloc[:, :3], table)
    np.testing.assert_allclose(saved.iloc[:, 3], scipy.special.boxcox(table.y, view.lambda1))
    view.codes = "numbers"
    assert view._result.column.fit.lambda1 == pytest.approx(wb.fit_box_cox(table.y, dose).lambda1)
    view.design = "y"
    assert "explain itself" in view._errors.object
    assert not view._downloads.visible


def test_a_table_that_was_changed_in_place_is_read_anew(rng):
    table = pd.DataFrame({"x": rng.lognormal(size=50)})
    before = wb.dashboards.BoxCox(data=table)._result.column.fit.lambda1
    table["x"] **= 2
    assert wb.dashboards.BoxCox(data=table)._result.column.fit.lambda1 == pytest.approx(before / 2)
