import numpy as np
import pytest
import scipy.special

import workbench as wb


@wb.custom_gradient
def dawson(x):
    y = scipy.special.dawsn(x)
    return y, lambda g: (g * (1 - 2 * x * y),)


@wb.custom_gradient
def scaled(params, x, *, power=1):
    return params["w"] * x**power, lambda g: ({"w": g * x**power}, None)


def test_the_body_may_be_any_code_even_in_a_graph(rng):
    x = rng.normal(size=3)
    assert wb.check_gradient(dawson, x).verdict == "right"
    concrete = wb.function(dawson).get_concrete_function(wb.TensorSpec((None,), float))
    assert concrete.graph.structured_outputs.shape == (None,)
    assert wb.check_gradient(concrete, x).verdict == "right"


def test_trees_none_broadcasting_and_second_derivatives():
    def f(w, x):
        return np.sum(scaled({"w": w}, x, power=2)) ** 2

    x = np.array([1.0, 2.0])
    for gradient in (wb.grad(f, (0, 1)), wb.function(wb.grad(f, (0, 1)))):
        np.testing.assert_equal(gradient(np.float64(1), x), (50, [0, 0]))
    assert wb.grad(wb.grad(f))(1.0, x) == 50


def test_the_forward_pass_runs_once_so_randomness_is_shared(rng):
    @wb.custom_gradient
    def dropout(x):
        kept = rng.random(x.shape) < 0.5
        return x * kept, lambda g: (g * kept,)

    value, pullback = wb.vjp(dropout, np.ones(100))
    np.testing.assert_array_equal(pullback(np.ones(100))[0], value)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x, "a pair"),
        (lambda x: (x, lambda g: g), r"\(gradient,\)"),
        (lambda x: (x, lambda g: (g[:2],)), r"shape \(2,\)"),
        (lambda x: ((x, x), lambda g: (g,)), "one array"),
    ],
)
def test_a_malformed_rule_is_named(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wb.grad(lambda x: np.sum(wb.custom_gradient(f)(x)))(np.ones(3))


def test_a_gradient_is_never_dropped_through_a_closure():
    def f(x):
        return wb.custom_gradient(lambda y: (x * y, lambda g: (g,)))(x)

    with pytest.raises(TypeError, match="not one of its arguments"):
        wb.grad(f)(1.0)


def test_a_pullback_may_write_to_its_cotangent():
    @wb.custom_gradient
    def relu(x):
        def pullback(g):
            g[x < 0] = 0
            return (g,)

        return np.maximum(x, 0), pullback

    assert wb.grad(lambda x: np.sum(relu(x) + x))(np.array([-1.0, 1.0])).tolist() == [1, 2]


@wb.custom_gradient
def clipped(x):
    kept = x > 1
    x[~kept] = 0
    return x, lambda g: (g * kept,)


def test_a_body_may_write_to_its_argument():
    def f(w, reads_again):
        y = np.exp(w)
        return np.sum(y * y) + np.sum(clipped(y)) + (np.sum(y) if reads_again else 0)

    w = np.log([0.5, 2.0])
    for gradient in (wb.grad(f), wb.function(wb.grad(f)), wb.grad(wb.function(f))):
        np.testing.assert_allclose(gradient(w, False), [0.5, 10])
    with pytest.raises(RuntimeError, match="clipped wrote into this array"):
        wb.grad(f)(w, True)


def test_a_plain_argument_is_read_as_it_was_and_may_be_updated():
    @wb.custom_gradient
    def weighted(x, weights, calls):
        calls += 1
        return x * weights, lambda g: (g * weights, None, None)

    def f(x):
        first = weighted(x, weights, calls)
        weights[:] = 5
        return np.sum(first + weighted(x, weights, calls))

    weights, calls = np.ones(2), np.zeros(1)
    assert (wb.grad(f)(np.ones(2)).tolist(), calls) == ([6, 6], 2)


def test_a_random_body_that_would_run_twice_is_refused(rng):
    @wb.custom_gradient
    def dropout(x):
        kept = rng.random(x.shape) < 0.5
        return x * kept, lambda g: (g * kept,)

    with pytest.raises(RuntimeError, match="draws random numbers"):
        wb.function(wb.grad(lambda x: np.sum(dropout(x))))(np.ones(9))


def test_a_keyword_is_read_as_it_was():
    @wb.custom_gradient
    def masked(x, *, mask):
        return x * mask, lambda g: (g * mask,)

    def f(x):
        mask, total = np.zeros(2), 0
        for i in range(2):
            mask[:] = np.arange(2) == i
            total = total + (i + 1) * np.sum(masked(x, mask=mask))
        return total

    assert wb.grad(f)(np.ones(2)).tolist() == wb.grad(wb.function(f))(np.ones(2)).tolist() == [1, 2]


@pytest.mark.parametrize("transform", [wb.function, wb.vmap, wb.jacobian])
def test_a_body_that_would_read_a_changed_value_the_second_time_is_refused(transform):
    def f(x):
        scaled = wb.custom_gradient(lambda x: (x * k, lambda g, k=k: (g * k,)))
        k = 2
        x = scaled(x)
        k = 5
        return np.sum(scaled(x))

    assert wb.grad(f)(1.0) == 10
    with pytest.raises(RuntimeError, match="has changed since"):
        transform(wb.grad(f))(np.ones(2))


def test_a_pullback_that_clips_has_no_jvp():
    clipping = wb.custom_gradient(lambda x: (x, lambda g: (np.clip(g, -0.5, 0.5),)))
    with pytest.raises(ValueError, match="not linear"):
        wb.jvp(clipping, (1.0,), (0.1,))
