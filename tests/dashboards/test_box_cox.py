"""The page /box-cox draws the numbers that the public functions give."""

import csv
import io
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats

import workbench as wb
from tests.support.screens import Screen, computed, printed
from workbench.arrays.dtypes import FLOATS, resolution
from workbench.dashboards import BoxCox
from workbench.dashboards.boxcox.column import Shape

SAVE = "Transformed table as CSV"
DATA = [
    "cancer",
    *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("engel", "health", "wine")),
]


def shown(preset=None, **settings):
    """The page's result, with the column, its transformed shape and the transformed values."""
    with mock.patch.object(Shape, "of", wraps=Shape.of) as shape:
        result = computed(BoxCox, preset, **settings)
    _, result.column, result.shape, *_ = result.drawn
    (result.after,) = shape.call_args.args
    return result


def test_box_cox_takes_a_table_whose_names_stay_text(rng):
    name, x = '<b>"it\'s"\n{x}', rng.lognormal(size=200)
    table = pd.DataFrame({"words": "a", name: np.append(x, [np.nan, np.inf])})
    page, result = Screen(BoxCox(data=table, lambda1=0.5)), shown(data=table, lambda1=0.5)
    for view in ("plots", "table"):
        page.set(view=view)
        assert "<b>" in page.notice
        assert not page.find("b")
    assert result.column.fit.lambda1 == pytest.approx(scipy.stats.boxcox(x)[1], abs=1e-6)
    np.testing.assert_array_equal(printed(result, data=table)["y"], result.after)


@pytest.mark.parametrize("lambda1", [-3, 3])
@pytest.mark.parametrize("lambda2", [0, 1e4])
@pytest.mark.parametrize("data", DATA)
def test_box_cox_draws_even_where_the_transform_flattens_the_data(data, lambda1, lambda2):
    bars = Screen(BoxCox(data=data, lambda1=lambda1, lambda2=lambda2)).plotted["after"]
    assert np.sum(bars["density"] * (bars["right"] - bars["left"])) == pytest.approx(1, rel=1e-3)


def test_zeros_are_counted_and_pile_up_on_the_left_until_they_are_shifted():
    result = shown("Zeros need a shift")
    zeros, after = (wb.data.load("health").frame["visits"] == 0).sum(), result.after
    assert f"{zeros:,} values below 1e-06" in result.notice
    assert np.sum(after < -13) == np.sum(after < 0) == zeros
    result = shown("Zeros need a shift", lambda2=1)
    assert "below" not in result.notice
    assert result.after.min() == 0


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_textbook_loses_every_digit_where_we_lose_only_the_last(dtype):
    digits = Screen(BoxCox(dtype=dtype.name)).plotted["digits"]
    assert digits["textbook"].min() == 0
    assert 10 ** -digits["workbench"].min() < 4 * resolution(dtype)


def test_box_cox_fits_a_design_and_its_download_keeps_every_row(rng):
    dose = np.tile([1, 2, 3], 20)
    y = np.exp(np.array([0, 0, 2, 1])[dose] + rng.normal(scale=0.2, size=60))
    table = pd.DataFrame({"id": range(60), "y": np.append(np.nan, y[1:]), 'dose, "mg"': dose})
    page = Screen(view := BoxCox(data=table, design=['dose, "mg"']))
    expected = wb.fit_box_cox(table.y, pd.DataFrame({"dose": dose.astype(str)})).lambda1
    assert page.printed(data=table)["fit"].lambda1 == pytest.approx(expected)
    page.press("Move λ₁ to the peak")
    assert view.lambda1 == pytest.approx(expected, abs=1e-6)
    saved = page.table(SAVE)
    pd.testing.assert_frame_equal(saved.iloc[:, :3], table)
    np.testing.assert_allclose(saved.iloc[:, 3], scipy.special.boxcox(table.y, view.lambda1))
    page.set(codes="numbers")
    assert page.printed(data=table)["fit"].lambda1 == pytest.approx(
        wb.fit_box_cox(table.y, dose).lambda1
    )
    page.set(design=["y"])
    assert "explain itself" in page.errors[0]
    assert not page.downloads


def test_a_table_that_was_changed_in_place_is_read_anew(rng):
    table = pd.DataFrame({"x": rng.lognormal(size=50)})
    before = shown(data=table).column.fit.lambda1
    table["x"] **= 2
    assert shown(data=table).column.fit.lambda1 == pytest.approx(before / 2)


def uploaded(content, **settings):
    page = Screen(BoxCox(**settings))
    page.upload(content, filename="mine.csv")
    return page


def downloaded(page, delimiter=","):
    return list(
        csv.reader(io.StringIO(page.download(SAVE).decode("utf-8-sig")), delimiter=delimiter)
    )


def test_the_download_gives_each_cell_back_as_it_was_written():
    lines = [
        "size,id,phone,land,size (Box-Cox 1)",
        "1.10,1001,+447700900123,NA,a",
        ",,,,",
        "2.50,,+15550100,DE,b",
        ",1003,+15550101,FR,c",
        "9,1004,+15550102,DE,d",
    ]
    page = uploaded("\n".join(lines), lambda1=1)
    rows = downloaded(page)
    assert [",".join(row[:-1]) for row in rows] == lines
    assert rows[0][-1] == "size (Box-Cox 1)_2"
    new = [float(row[-1] or "nan") for row in rows[1:]]
    np.testing.assert_allclose(new, [0.1, np.nan, 1.5, np.nan, 8])
    assert not page.text("body")


def test_the_download_keeps_the_separator_and_the_decimal_mark():
    rows = downloaded(uploaded("x;k\n1,50;a\n2,25;b\n7,00;c\n"), ";")
    assert rows[1] == ["1,50", "a", str(np.log(1.5)).replace(".", ",")]


def test_the_page_says_which_cells_the_guard_changes():
    page = uploaded("@x,note\n1.5,=A1\n2,b\n7,c\n")
    assert [cell[0] for row in downloaded(page) for cell in row].count("'") == 3
    assert "before 3 cells" in page.text("body")


def test_clamped_values_are_blank_in_the_download_and_counted():
    page = uploaded("x,k\n0,a\n-4,b\n3,c\n-250,d\n1,e\n20,f\n")
    new = [float(row[-1] or "nan") for row in downloaded(page)[1:]]
    np.testing.assert_allclose(new, np.log([np.nan, np.nan, 3, np.nan, 1, 20]))
    assert "3 values below 1e-06" in page.notice
    assert "raise λ₂ above 250." in page.notice
    code = page.code.replace("wb.data.read_table('mine.csv')", "frame")
    exec(code, names := {"frame": page.dashboard.data})
    np.testing.assert_allclose(names["new_column"], new)


@pytest.mark.parametrize("others", [[1, 2, 9], [-1, -2, -9]], ids=["some", "all"])
def test_the_advised_shift_is_on_the_slider_or_else_the_advice_is_to_rescale(others):
    page = Screen(BoxCox())
    page.assign(data=pd.DataFrame({"x": [-2.5e7, *others]}))
    assert "raise λ₂ above 25,000,000." in page.text("remarks", "notice")
    page.set(lambda2=min(stop for stop in BoxCox.lambda2.stops if stop > 2.5e7))
    assert not page.errors
    assert all(row[-1] for row in downloaded(page))
    page.assign(data=pd.DataFrame({"x": [-1e13, -3e7, *(np.array(others) * 1e9)]}))
    assert "rescale the column" in page.text("remarks", "notice")


def test_a_dtype_and_a_shift_that_stay_on_for_an_upload_are_named():
    page = uploaded("x,k\n1.5,a\n2,b\n7,c\n", **BoxCox.presets["Too few digits"], lambda2=1)
    assert "for “x” + 1 peaks" in page.notice
    assert "in bfloat16, which holds about 2 digits" in page.notice
    assert downloaded(page)[0] == ["x", "k", "x (Box-Cox -1.5 after adding 1 in bfloat16)"]


@pytest.mark.parametrize(
    ("x", "lambda2", "dtype"), [([1, 7e4, 9e6], 0, "float16"), ([-299.5, 1, 5], 300, "bfloat16")]
)
def test_values_that_a_dtype_loses_are_refused_and_not_given_one_result(x, lambda2, dtype):
    with pytest.raises(ValueError, match="Choose a wider dtype"):
        BoxCox(data=pd.DataFrame({"x": x}), lambda1=-1, lambda2=lambda2, dtype=dtype)


def test_a_shift_beyond_the_dtype_breaks_only_the_textbook():
    digits = Screen(BoxCox(lambda2=1e5, dtype="float16")).plotted["digits"]
    assert digits["textbook"].max() == 0
    assert 10 ** -digits["workbench"][:-1].min() < resolution(np.dtype("float16"))


def test_a_peak_that_the_slider_cannot_reach_is_named():
    result = shown(data=pd.DataFrame({"x": [2003, 1950, 1997, 2000, 2009]}))
    assert "past the slider's end" in result.notice


def test_the_best_power_is_at_the_peak_and_straightens_the_quantiles():
    result = shown("The best power")
    assert result.column.fit.lambda1 == pytest.approx(result.values.lambda1, abs=0.025)
    assert abs(result.shape.skewness) < 0.1 < 5 < result.column.shape.skewness
    assert np.corrcoef(result.shape.normal, result.shape.quantiles)[0, 1] > 0.995


def test_a_design_changes_the_answer():
    result = shown("A design changes the answer")
    assert "is inside it" in result.notice
    assert np.corrcoef(wb.data.load("engel").frame[["income", "food"]].T)[0, 1] ** 2 > 0.5
    assert shown("A design changes the answer", design="").column.fit.lambda1 <= 0


def test_too_few_digits_leave_a_few_numbers_beside_the_limit():
    result = shown("Too few digits")
    assert len(set(result.after)) < 12 < 500 < len(set(result.column.x))
    np.testing.assert_allclose(result.after, -1 / result.values.lambda1, rtol=0.06)
