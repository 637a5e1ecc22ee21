"""/precision."""

import numpy as np
import pytest

from tests.support.cases import further
from tests.support.formulas import FAILING, normal
from tests.support.screens import Screen
from workbench.dashboards import Precision
from workbench.studies.failures import FAILURES


def blamed(page):
    (row,) = page.find("div[@class='listing']/div/span[b]/..")
    return row.find("code").text.strip(), row.find("span/b").text


@pytest.mark.parametrize("name", [*list(FAILURES)[:2], *further(*list(FAILURES)[2:])])
def test_each_famous_failure_fails_and_its_repair_gains_in_its_dtype(name):
    page = Screen.served(Precision, {"formula": name})
    report = page.printed()["report"]
    assert page.notice.startswith(report.verdict.capitalize())
    assert not report
    assert blamed(page)[1] == f"{report.culprit.cause} in {report.culprit.op}"
    before, after = (page.plotted[x][FAILURES[name].dtype] for x in ("as written", "repaired"))
    assert np.nanmean(after) > np.nanmean(before) or name == "length"


def test_a_typed_formula_keeps_its_dtype_and_shows_a_step_on_each_line():
    page = Screen.served(Precision, {"f": "exp(x / sqrt(2)) - 1", "dtype": "float16", "x": "1e-3"})
    assert blamed(page) == (f"np.exp(x / {2**0.5}) - 1", "cancellation in subtract")
    assert f"np.expm1(x / {2**0.5})" in page.text("body")
    assert "line" not in page.text("body").replace("each line", "")
    assert page.printed()["report"].diagnosis in page.notice


def test_a_click_on_a_curve_moves_x_and_the_code_repeats_the_curves():
    page = Screen.served(Precision, {"formula": "roots"})
    page.tap("pick", 2, 5)
    assert page.dashboard.x == 100
    assert page.notice.startswith("Accurate")
    digits = page.printed()["digits"].sel(dtype="float32")
    np.testing.assert_allclose(page.plotted["as written"]["float32"], digits, 1e-6)


@pytest.mark.parametrize(
    ("link", "words"),
    [({"f": "2 + 3"}, "must hold x"), ({"f": "x + y"}, "only x"), ({"low": "200"}, "high must be")],
)
def test_what_cannot_be_shown_is_a_sentence(link, words):
    assert words in Screen.served(Precision, link).errors[0]


def test_your_own_function_is_listed_and_scaled():
    page = Screen(Precision.of(FAILING["one_pass_variance"][0], normal(20, mean=1000)))
    page.until(lambda: "repaired" in page.plotted)
    assert blamed(page)[0].startswith("return squares - np.mean(x) ** 2")
    assert (page.plotted["repaired"]["float32"] > 5).all()
    assert list(page.table("Steps as CSV").op)[-1] == "subtract"
