"""The whitened estimators, and labels that scikit-learn has recoded."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from workbench.privacy import (
    BoltOnClassifier,
    Budget,
    NoisyGradientClassifier,
    WhitenedClassifier,
    WhitenedRegressor,
)


@pytest.mark.filterwarnings("ignore::workbench.privacy.PrivacyWarning")
@parametrize_with_checks([WhitenedClassifier(), WhitenedRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def narrow(rng):
    """The label lies along the small difference of two features that are nearly the same."""
    shared, gap = rng.uniform(-0.6, 0.6, (2, 20_000))
    return np.column_stack([shared + gap / 12, shared - gap / 12]), gap


def test_it_learns_a_flat_direction_that_plain_noisy_descent_cannot(narrow, rng):
    X, gap = narrow
    y = rng.random(len(X)) < 1 / (1 + np.exp(-6 * gap))
    options = {"classes": [False, True], "delta": 1e-6, "random_state": 0}
    ours, plain = (
        kind(**options).fit(X, y) for kind in (WhitenedClassifier, NoisyGradientClassifier)
    )
    best = LogisticRegression(C=1e9).fit(X, y)
    assert np.abs(ours.predict_proba(X) - best.predict_proba(X)).mean() < 0.02
    assert np.abs(plain.predict_proba(X) - best.predict_proba(X)).mean() > 0.1


def test_with_no_noise_the_regressor_is_least_squares(narrow):
    X, gap = narrow
    model = WhitenedRegressor(epsilon=np.inf, target_range=(0, 10)).fit(X, 4 + gap)
    assert [*model.coef_, model.intercept_] == pytest.approx([6, -6, 4], rel=1e-3)
    assert not model.private_


def test_no_target_makes_the_regressor_raise_or_warn(narrow):
    X, gap = narrow
    y = [np.nan, np.inf, None, "?", 10**400, pd.NA, *gap[6:]]
    model = WhitenedRegressor(target_range=(-0.6, 0.6), budget=(budget := Budget(1, 1e-6))).fit(
        X, y
    )
    assert model.private_
    assert model.score(X, gap) > 0.95
    assert budget.remaining == (0, 0)


def test_class_weights_and_many_classes(narrow, device):
    X, gap = narrow
    y = np.digitize(gap, [-0.2, 0.2])
    assert WhitenedClassifier(classes=[0, 1, 2]).fit(device.put(X), y).score(X, y) > 0.9
    heavy = WhitenedClassifier(classes=[0, 1, 2], class_weight={2: 20}).fit(X, y)
    assert np.mean(heavy.predict(X) == 2) > 0.4


RECODING = {
    "probabilities": lambda model, X, y: cross_val_predict(
        model, X, y, method="predict_proba"
    ).argmax(1),
    "voting": lambda model, X, y: VotingClassifier([("one", model)]).fit(X, y).predict(X),
    "one against the rest": lambda model, X, y: OneVsRestClassifier(model).fit(X, y).predict(X),
    "bagging": lambda model, X, y: BaggingClassifier(model, 2).fit(X, y).predict(X),
}


@pytest.mark.parametrize("kind", [BoltOnClassifier, WhitenedClassifier])
@pytest.mark.parametrize("use", RECODING)
def test_recoded_labels_are_refused_and_the_repair_works(use, kind, rng):
    X = rng.uniform(-0.7, 0.7, (3000, 2))
    y, budget = 1 * (X[:, 0] > 0), Budget(1, 1e-6)
    for classes in (["a", "b"], [1, 2], [-1, 1]):
        with pytest.raises(ValueError, match="recode"):
            RECODING[use](kind(classes=classes, budget=budget), X, np.array(classes)[y])
    assert budget.spent == (0, 0)
    assert np.mean(RECODING[use](kind(classes=[0, 1]), X, y) == y) > 0.9


def test_labels_that_are_not_recoded_pass(rng):
    X = rng.uniform(-0.7, 0.7, (3000, 2))
    y = np.where(X[:, 0] > 0, "b", "a")
    assert np.mean(cross_val_predict(BoltOnClassifier(classes=["a", "b"]), X, y) == y) > 0.9
    assert BoltOnClassifier(classes=["0", "1"]).fit(X, 1 * (y == "b")).private_
    with pytest.raises(ValueError, match="dtype bool"):
        BoltOnClassifier(classes=[1, 2]).fit(X, y == "b")
