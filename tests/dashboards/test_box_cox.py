"""The page /box-cox draws the numbers that the public functions give."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats

import workbench as wb
from workbench.arrays.dtypes import FLOATS, resolution

DATA = [
    "cancer",
    *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("engel", "health", "wine")),
]


def preset(name):
    kind = wb.dashboards.BoxCox
    return kind(**kind._presets[name].settings)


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
@pytest.mark.parametrize("data", DATA)
def test_box_cox_draws_even_where_the_transform_flattens_the_data(data, lambda1, lambda2):
    view = wb.dashboards.BoxCox(data=data, lambda1=lambda1, lambda2=lambda2)
    bars = view._charts._bars["after"].data
    assert np.sum(bars["density"] * (bars["right"] - bars["left"])) == pytest.approx(1, rel=1e-3)


def test_zeros_are_counted_and_pile_up_on_the_left_until_they_are_shifted():
    view = preset("Zeros need a shift")
    zeros, after = (wb.data.load("health").frame["visits"] == 0).sum(), view._result.after
    assert f"{zeros:,} values below 1e-06" in view._notice.object
    assert np.sum(after < -13) == np.sum(after < 0) == zeros
    view.lambda2 = 1
    assert "below" not in view._notice.object
    assert view._result.after.min() == 0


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


def uploaded(content, view=None):
    view = view or wb.dashboards.BoxCox()
    view._upload._receive("mine.csv", content.encode())
    return view


def downloaded(view, delimiter=","):
    return list(csv.reader(io.StringIO(view._csv().decode("utf-8-sig")), delimiter=delimiter))


def test_the_download_gives_each_cell_back_as_it_was_written():
    lines = [
        "size,id,phone,land,size (Box-Cox 1)",
        "1.10,1001,+447700900123,NA,a",
        ",,,,",
        "2.50,,+15550100,DE,b",
        ",1003,+15550101,FR,c",
        "9,1004,+15550102,DE,d",
    ]
    view = uploaded("\n".join(lines), wb.dashboards.BoxCox(lambda1=1))
    rows = downloaded(view)
    assert [",".join(row[:-1]) for row in rows] == lines
    assert rows[0][-1] == "size (Box-Cox 1)_2"
    new = [float(row[-1] or "nan") for row in rows[1:]]
    np.testing.assert_allclose(new, [0.1, np.nan, 1.5, np.nan, 8])
    assert not view._guarded.object


def test_the_download_keeps_the_separator_and_the_decimal_mark():
    rows = downloaded(uploaded("x;k\n1,50;a\n2,25;b\n7,00;c\n"), ";")
    assert rows[1] == ["1,50", "a", str(np.log(1.5)).replace(".", ",")]


def test_the_page_says_which_cells_the_guard_changes():
    view = uploaded("@x,note\n1.5,=A1\n2,b\n7,c\n")
    assert [cell[0] for row in downloaded(view) for cell in row].count("'") == 3
    assert "before 3 cells" in view._guarded.object


def test_clamped_values_are_blank_in_the_download_and_counted():
    view = uploaded("x,k\n0,a\n-4,b\n3,c\n-250,d\n1,e\n20,f\n")
    new = [float(row[-1] or "nan") for row in downloaded(view)[1:]]
    np.testing.assert_allclose(new, np.log([np.nan, np.nan, 3, np.nan, 1, 20]))
    assert "3 values below 1e-06" in view._result.notice
    assert "raise λ₂ above 250." in view._result.notice
    code = view._result.code.replace("wb.data.read_table('mine.csv')", "frame")
    exec(code, names := {"frame": view.data})
    np.testing.assert_allclose(names["new_column"], new)


@pytest.mark.parametrize("others", [[1, 2, 9], [-1, -2, -9]], ids=["some", "all"])
def test_the_advised_shift_is_on_the_slider_or_else_the_advice_is_to_rescale(others):
    view = wb.dashboards.BoxCox()
    view.data = pd.DataFrame({"x": [-2.5e7, *others]})
    assert "raise λ₂ above 25,000,000." in view._errors.object + view._notice.object
    view.lambda2 = min(stop for stop in view.param["lambda2"].stops if stop > 2.5e7)
    assert not view._errors.object
    assert all(row[-1] for row in downloaded(view))
    view.data = pd.DataFrame({"x": [-1e13, -3e7, *(np.array(others) * 1e9)]})
    assert "rescale the column" in view._errors.object + view._notice.object


def test_a_dtype_and_a_shift_that_stay_on_for_an_upload_are_named():
    view = preset("Too few digits")
    view.lambda2 = 1
    uploaded("x,k\n1.5,a\n2,b\n7,c\n", view)
    assert "for “x” + 1 peaks" in view._notice.object
    assert "in bfloat16, which holds about 2 digits" in view._notice.object
    assert downloaded(view)[0] == ["x", "k", "x (Box-Cox -1.5 after adding 1 in bfloat16)"]


@pytest.mark.parametrize(
    ("x", "lambda2", "dtype"), [([1, 7e4, 9e6], 0, "float16"), ([-299.5, 1, 5], 300, "bfloat16")]
)
def test_values_that_a_dtype_loses_are_refused_and_not_given_one_result(x, lambda2, dtype):
    with pytest.raises(ValueError, match="Choose a wider dtype"):
        wb.dashboards.BoxCox(data=pd.DataFrame({"x": x}), lambda1=-1, lambda2=lambda2, dtype=dtype)


def test_a_shift_beyond_the_dtype_breaks_only_the_textbook():
    errors = wb.dashboards.BoxCox(lambda2=1e5, dtype="float16")._result.errors
    assert errors.textbook.min() == 1
    assert errors.workbench[:-1].max() < resolution(np.dtype("float16"))


def test_a_peak_that_the_slider_cannot_reach_is_named():
    view = wb.dashboards.BoxCox(data=pd.DataFrame({"x": [2003, 1950, 1997, 2000, 2009]}))
    assert "past the slider's end" in view._result.notice


def test_the_best_power_is_at_the_peak_and_straightens_the_quantiles():
    result = preset("The best power")._result
    assert result.column.fit.lambda1 == pytest.approx(result.values.lambda1, abs=0.025)
    assert abs(result.shape.skewness) < 0.1 < 5 < result.column.shape.skewness
    assert np.corrcoef(result.shape.normal, result.shape.quantiles)[0, 1] > 0.995


def test_a_design_changes_the_answer():
    view = preset("A design changes the answer")
    assert "is inside it" in view._result.notice
    assert np.corrcoef(wb.data.load("engel").frame[["income", "food"]].T)[0, 1] ** 2 > 0.5
    view.design = ""
    assert view._result.column.fit.lambda1 <= 0


def test_too_few_digits_leave_a_few_numbers_beside_the_limit():
    result = preset("Too few digits")._result
    assert len(set(result.after)) < 12 < 500 < len(set(result.column.x))
    np.testing.assert_allclose(result.after, -1 / result.values.lambda1, rtol=0.06)
