"""The bound is tested by training on neighbours: none may exceed it, and one pair attains it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.privacy import HuberLoss, LogisticLoss, SoftmaxLoss, sensitivity
from workbench.privacy.plan import make_plan
from workbench.privacy.recipe import Recipe
from workbench.privacy.training import train

LOSSES = [LogisticLoss, HuberLoss, SoftmaxLoss]


def zeros_for(kind, width):
    return np.zeros((width, 3) if kind is SoftmaxLoss else width)


@pytest.mark.parametrize(
    ("n", "reg_lambda", "rate", "expected"),
    [
        (1000, 0.1, None, 0.02),
        (1001, 0.1, None, 0.01904761905),
        (1000, 0.001, None, 0.6835532543),
        (1000, 0, 0.5, 0.1),
        (1000, 0.01, 1, 0.1392623421),
        (1000, 0.01, 8, 0.2569961823),
    ],
)
def test_known_sensitivities(n, reg_lambda, rate, expected):
    found = sensitivity(
        LogisticLoss(reg_lambda), n_samples=n, batch_size=50, epochs=5, max_learning_rate=rate
    )
    assert found == pytest.approx(expected * (1 + 1e-9), rel=5e-10)


def test_one_pair_attains_the_bound_and_refutes_dividing_by_the_batch_size(backend):
    plan = make_plan(HuberLoss(0.1), 1000, 50, 5, None, None)
    rows, labels = np.tile([0.0, 1.0], (1000, 1)), np.ones(1000, int)
    ends = []
    for last in ([1, 0], [-1, 0]):
        rows[-1] = last
        ends.append(train(plan, rows, labels, np.zeros(2), backend))
    gap = np.linalg.norm(ends[0] - ends[1])
    assert gap == pytest.approx(0.0173820360, abs=1e-10)
    assert gap <= plan.sensitivity() <= gap * (1 + 2e-9)
    assert gap > 20 * 0.0008


@pytest.mark.parametrize("kind", LOSSES)
@given(
    seed=st.integers(0, 2**32),
    n=st.integers(1, 40),
    batch_size=st.integers(1, 50),
    reg_lambda=st.sampled_from([0, 1e-3, 0.1, 2]),
    rate=st.sampled_from([None, 0.01, 1, 12]),
    weighted=st.booleans(),
    cell=st.sampled_from([1, -50, 1e308, np.inf, np.nan]),
)
def test_no_neighbour_exceeds_the_bound(
    kind, seed, n, batch_size, reg_lambda, rate, weighted, cell
):
    rng, classes = np.random.default_rng(seed), 3 if kind is SoftmaxLoss else 2
    recipe = Recipe(loss="huber" if kind is HuberLoss else "logistic", data_norm=2)
    weights = rng.uniform(0.1, 3, classes) if weighted else None
    plan = make_plan(recipe.make_loss(reg_lambda, classes), n, batch_size, 3, rate, weights)
    X, y, ends = rng.normal(scale=3, size=(n, 2)), rng.integers(-1, classes, n), []
    for _ in range(2):
        ends.append(train(plan, recipe.rows(X, np.arange(n)), y, zeros_for(kind, 3), "fused"))
        odd = rng.integers(n)
        X[odd], y[odd] = [cell, -X[odd, 1]], rng.integers(-1, classes)
    assert np.linalg.norm(ends[0] - ends[1]) <= plan.sensitivity()


@pytest.mark.parametrize("max_norm", [None, 0.05])
@pytest.mark.parametrize("kind", LOSSES)
def test_the_kernel_takes_the_same_steps_as_autodiff(kind, max_norm, device, rng):
    start = zeros_for(kind, 5)
    classes = 3 if kind is SoftmaxLoss else 2
    plan = make_plan(kind(0.05, C=2, max_norm=max_norm), 23, 5, 3, None, rng.random(classes))
    rows, labels = rng.normal(size=(23, 5)) / 3, rng.integers(-1, classes, 23)
    expected = device.run(lambda *args: train(plan, *args, "reference"), rows, labels, start)
    np.testing.assert_allclose(train(plan, rows, labels, start, "fused"), expected, atol=1e-14)
    assert 0.01 < np.linalg.norm(expected) <= plan.loss.radius() * (1 + 1e-15)


@pytest.mark.parametrize(
    ("kind", "lipschitz", "curvature"),
    [(LogisticLoss, 2, 1), (HuberLoss, 2, 20), (SoftmaxLoss, 2**1.5, 2)],
)
def test_the_constants_are_true_and_tight(kind, lipschitz, curvature, rng):
    loss, shape = kind(0.5, C=3, data_norm=2), zeros_for(kind, 1).shape
    weights = [1, 2, 1][: 3 if kind is SoftmaxLoss else 2]
    assert loss.lipschitz_constant(weights) == pytest.approx(6 * lipschitz)
    assert (loss.beta(weights), loss.gamma(), loss.radius()) == (6 * curvature + 0.5, 0.5, 2)

    def one_row(w):
        return loss(np.array([[2.0]]) @ w.reshape(shape), [1], class_weight=weights)[0]

    points = rng.normal(scale=2, size=(300, np.prod(shape)))
    slope = max(np.linalg.norm(wb.grad(one_row)(w)) for w in points)
    bend = max(wb.curvature(one_row, w)[0] for w in points)
    assert 0.95 < slope / loss.lipschitz_constant(weights) <= 1
    assert 0.95 < bend / (loss.beta(weights) - 0.5) <= 1


def test_rows_are_clipped_without_overflow_and_never_lengthened():
    X = np.array([[3e307, 4e307], [0.3, 0], [np.nan, -7], [np.inf, 0.5], [0, 0]])
    rows = Recipe().rows(X, np.arange(5))
    np.testing.assert_allclose(rows[:, :2], [[0.6, 0.8], [0.3, 0], [0, -1], [0, 0.5], [0, 0]])
    assert (rows[:, 2] == 0.25).all()
    assert X[0, 0] == 3e307


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_learning_rate": 1000}, "overflows"),
        ({"max_learning_rate": 0}, "max_learning_rate"),
        ({"batch_size": 0}, "batch_size"),
        ({"epochs": 2.5}, "epochs"),
        ({"epochs": 10**9}, "limit"),
        ({"class_weight": [1, -1]}, "class weight"),
        ({"class_weight": {1: 0.5}}, "every class"),
    ],
)
def test_bad_settings_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        sensitivity(LogisticLoss(0), **{"n_samples": 1000, "batch_size": 10, "epochs": 5} | change)
