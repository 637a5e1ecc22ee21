"""The page /cross-entropy draws the numbers that the public functions give."""

import re

import numpy as np
import pytest

from tests.support.screens import Screen, computed
from workbench.arrays.dtypes import FLOATS, resolution
from workbench.dashboards import CrossEntropy


def shown(preset=None, **settings):
    """The page's result, with the row's numbers as they are given to the plots."""
    result = computed(CrossEntropy, preset, **settings)
    _, result.y, result.p, result.gradient, *_ = result.drawn
    result.loss = float(re.match(r"The loss is (\S+)\. ", result.notice)[1].replace("−", "-"))
    return result


@pytest.mark.parametrize(
    ("name", "verdict", "words"),
    [
        ("A loss that rounds to zero", "right", "gives 0 in float32"),
        ("A masked class", "right", "gives nan"),
        ("Logits that overflow", "right", "gives nan"),
        ("The shortcut p − y goes wrong", "wrong", "The loss is 1.88"),
        ("Smoothing pushes back", "right", "raises z₁, z₂ and z₃, and lowers z₀."),
    ],
)
def test_cross_entropy_presets_show_what_they_promise(name, verdict, words):
    page = Screen(CrossEntropy(**CrossEntropy.presets[name]))
    assert f"Gradient check: {verdict}" in page.text("verdict")
    assert words in page.notice
    assert shown(name).loss > 0
    np.testing.assert_allclose(
        page.plotted["classes"]["gradient"], page.printed()["gradient"], 1e-6
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"logits": [1, 2]}, "2 logits and 4 labels"),
        ({"logits": "1, two"}, "logits must be 2 to 12 numbers"),
        ({"labels": "0, nan, 0, 0"}, "labels must be"),
        ({"logits": "0, 0, 0, -inf", "labels": "0 0 0 1"}, "masked class has a label"),
        ({"logits": "1e6, 0, 0, 0", "dtype": "float16"}, "infinite in float16"),
        ({"logits": "6e4, 0, 0, 0", "dtype": "float16", "temperature": 0.01}, "overflows"),
        ({"logits": "0, 0, 0, -6e4", "dtype": "float16", "temperature": 0.01}, "overflows"),
    ],
)
def test_cross_entropy_names_a_row_that_it_cannot_show(settings, message):
    with pytest.raises(ValueError, match=message):
        CrossEntropy(**settings)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_textbook_loses_every_digit_where_we_lose_only_the_last(dtype):
    digits = Screen(CrossEntropy(dtype=dtype.name)).plotted["digits"]
    assert digits["textbook"].min() == 0
    assert 10 ** -digits["workbench"].min() < 4 * resolution(dtype)


def numbers(page):
    """The table on the page, by the names of its rows."""
    return {name: np.array([x.replace("−", "-") for x in row], float) for name, *row in page.rows()}


@pytest.mark.parametrize(
    ("logits", "labels", "smoothed"),
    [
        ("8, 0, 0, 0", "1, 0, 0, 0", [0.85, 0.05, 0.05, 0.05]),
        ("1, 2, -inf", "2, 0, 0", [1.8, 0.2, 0]),
    ],
)
def test_the_drawn_labels_are_the_smoothed_ones_that_the_formula_needs(logits, labels, smoothed):
    page = Screen(CrossEntropy(logits=logits, labels=labels, label_smoothing=0.2, temperature=2))
    drawn, saved = page.plotted["classes"], page.table()
    for p, y, gradient in [
        (drawn["probability"], drawn["label"], drawn["gradient"]),
        (saved.probability, saved.smoothed_label, saved.gradient),
        map(numbers(page).get, ["probability p", "label y, smoothed", "gradient ∂loss/∂z"]),
    ]:
        np.testing.assert_allclose(y, smoothed, rtol=1e-6)
        np.testing.assert_allclose(p * y.sum() - y, 2 * gradient, atol=1e-6)


def test_the_textbook_gets_the_same_labels_and_temperature():
    result = shown(label_smoothing=0.5, temperature=3)
    assert result.notice.count(f"{result.loss:.7g}") == 2


def test_a_tiny_loss_keeps_every_digit_and_its_gradient_can_be_read():
    page = Screen(CrossEntropy(**CrossEntropy.presets["A loss that rounds to zero"]))
    names, losers = page.printed(), np.exp([-20, -21])
    loss = names["loss"](names["z"])
    assert f"The loss is {loss:.7g}.".replace("-", "−") in page.notice
    assert loss == pytest.approx(losers.sum(), rel=2e-7, abs=0)
    np.testing.assert_allclose(numbers(page)["probability p"], [1, *losers], rtol=1e-6)
    np.testing.assert_allclose(numbers(page)["gradient ∂loss/∂z"], [-losers.sum(), *losers], 1e-6)


def test_masking_drops_a_class_and_only_differences_matter():
    def loss(logits, labels):
        return shown(logits=logits, labels=labels).loss

    assert shown("A masked class").loss == pytest.approx(loss([0, 1], [0, 1]))
    assert shown("Logits that overflow").loss == loss([-2, 0, -3], [1, 0, 0])


def test_the_shortcut_draws_p_minus_y_where_the_truth_is_2p_minus_y():
    result = shown("The shortcut p − y goes wrong")
    p, y = result.p, result.y
    np.testing.assert_allclose(result.gradient, p - y)
    np.testing.assert_allclose(
        shown("The shortcut p − y goes wrong", rule="exact").gradient, 2 * p - y
    )


@pytest.mark.parametrize(
    ("labels", "rule", "words"),
    [
        ("0, 1, 0, 0", "exact", "raises z₁, and lowers z₀, z₂ and z₃."),
        ("0, -1, 0, 0", "exact", "raises z₀, z₂ and z₃, and lowers z₁."),
        ("2, 2, 2, 2", "normalized", "raises z₀, z₁, z₂ and z₃."),
        ("0, 0, 0, 0", "exact", "moves no logit."),
    ],
)
def test_the_sentence_follows_the_signs_of_the_gradient(labels, rule, words):
    assert shown(labels=labels, rule=rule).notice.endswith(words)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "name",
    [
        name if "masked" in name else pytest.param(name, marks=pytest.mark.exhaustive)
        for name in CrossEntropy.presets
    ],
)
def test_the_verdict_depends_on_the_rule_and_not_on_the_dtype(name, dtype):
    result = shown(name, dtype=dtype.name, temperature=0.7)
    assert result.check.verdict == ("right" if result.values.rule == "exact" else "wrong")
