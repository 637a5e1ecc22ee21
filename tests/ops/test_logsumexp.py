"""log Σ eˣ against SciPy and closed forms, at infinities, tiny terms and empty axes."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import workbench as wb

INF = np.inf


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 1, -1, (0, 2), ()])
def test_any_axes_agree_with_scipy(axis, keepdims, rng, device):
    x = rng.normal(scale=300, size=(2, 3, 4))
    expected = scipy.special.logsumexp(x, axis, keepdims=keepdims)
    found = device.run(wb.logsumexp, x, axis=axis, keepdims=keepdims)
    np.testing.assert_allclose(found, expected, rtol=1e-15, strict=True)


@pytest.mark.parametrize("compiled", [lambda f: f, wb.function], ids=["eager", "graph"])
@pytest.mark.parametrize(
    ("x", "value", "gradient"),
    [
        ([0, -40], np.exp(-40), [1, np.exp(-40)]),
        ([1e308, 1e308], 1e308, [0.5, 0.5]),
        ([2, -INF], 2, [1, 0]),
        ([-INF, -INF], -INF, [0.5, 0.5]),
        ([INF, 3, -INF], INF, [1, 0, 0]),
        ([INF, INF], INF, [0.5, 0.5]),
        ([np.nan, INF], np.nan, [np.nan, np.nan]),
        ([], -INF, []),
    ],
)
def test_hard_rows(x, value, gradient, compiled):
    found = compiled(wb.value_and_grad(wb.logsumexp))(np.array(x, float))
    np.testing.assert_allclose(found[0], value, rtol=1e-15)
    np.testing.assert_allclose(found[1], gradient, rtol=1e-15)


def test_the_curvature_of_a_tiny_term_keeps_its_digits():
    expected = np.exp(-40) * np.array([[1, -1], [-1, 1]])
    np.testing.assert_allclose(wb.hessian(wb.logsumexp)(np.array([0.0, -40])), expected, rtol=1e-14)


@pytest.mark.parametrize(
    "rows",
    [
        lambda x: wb.logsumexp(x, axis=1),
        lambda x: scipy.special.logsumexp(x, axis=1, b=[1, 1]),
        lambda x: np.logaddexp.accumulate(x, axis=1)[:, -1],
        lambda x: np.logaddexp(np.logaddexp(x[:, 0], x[:, 1]), -INF),
        lambda x: np.logaddexp2(x[:, 0] / np.log(2), x[:, 1] / np.log(2)) * np.log(2),
    ],
)
def test_an_impossible_row_adds_nothing_to_second_order(rows):
    def f(w):
        return wb.logsumexp(rows(w + np.array([[-INF, -INF], [0, 0]])))

    np.testing.assert_allclose(wb.grad(f)(np.zeros(2)), [0.5, 0.5])
    np.testing.assert_allclose(wb.hessian(f)(np.zeros(2)), [[0.25, -0.25], [-0.25, 0.25]])


def test_an_axis_that_turns_out_empty_gives_minus_infinity():
    both = wb.value_and_grad(lambda x: np.sum(wb.logsumexp(x, axis=1)))
    concrete = wb.function(both).get_concrete_function(wb.TensorSpec((None, None), float))
    value, gradient = concrete(np.ones((2, 0)))
    assert (value, gradient.shape) == (-INF, (2, 0))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_types_are_summed_wide(dtype):
    value, gradient = wb.value_and_grad(wb.logsumexp)(np.zeros(2**17, dtype))
    assert (value.dtype, value, gradient[0]) == (dtype, dtype(np.log(2**17)), 2**-17)
