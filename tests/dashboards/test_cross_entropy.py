"""The page /cross-entropy draws the numbers that the public functions give."""

import numpy as np
import pytest

import workbench as wb
from workbench.arrays.dtypes import FLOATS, resolution


def printed(dashboard, **names):
    exec(dashboard._result.code, names)
    return names


@pytest.mark.parametrize(
    ("preset", "verdict", "words"),
    [
        ("A loss that rounds to zero", "right", "gives 0 in float32"),
        ("A masked class", "right", "gives nan"),
        ("Logits that overflow", "right", "gives nan"),
        ("The shortcut p − y goes wrong", "wrong", "The loss is 1.88"),
        ("Smoothing pushes back", "right", "Smoothing"),
    ],
)
def test_cross_entropy_presets_show_what_they_promise(preset, verdict, words):
    view = wb.dashboards.CrossEntropy()
    view._choose_preset(preset)
    assert view._result.check.verdict == verdict
    assert words in view._result.notice
    assert view._result.loss > 0
    np.testing.assert_allclose(view._classes.data["gradient"], printed(view)["gradient"], 1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"logits": [1, 2]}, "2 logits and 4 labels"),
        ({"logits": "1, two"}, "logits must be 2 to 12 numbers"),
        ({"labels": "0, nan, 0, 0"}, "labels must be"),
        ({"logits": "0, 0, 0, -inf", "labels": "0 0 0 1"}, "masked class has a label"),
        ({"logits": "1e6, 0, 0, 0", "dtype": "float16"}, "infinite in float16"),
        ({"logits": "6e4, 0, 0, 0", "dtype": "float16", "temperature": 0.01}, "overflows"),
    ],
)
def test_cross_entropy_names_a_row_that_it_cannot_show(settings, message):
    with pytest.raises(ValueError, match=message):
        wb.dashboards.CrossEntropy(**settings)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_textbook_loses_every_digit_where_we_lose_only_the_last(dtype):
    errors = wb.dashboards.CrossEntropy(dtype=dtype.name)._result.errors
    assert errors.textbook.max() == 1
    assert errors.workbench.max() < 4 * resolution(dtype)
