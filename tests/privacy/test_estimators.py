import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import workbench as wb
from workbench.privacy import (
    BoltOnClassifier,
    NoisyGradientClassifier,
    PrivacyWarning,
    gaussian_sigma,
)

KINDS = pytest.mark.parametrize("kind", [BoltOnClassifier, NoisyGradientClassifier])
HOSTILE = [np.nan, np.inf, -1e308, 5e-324, None, pd.NA, "?", 10**400]
HOSTILE += [1j, np.complex128(1), pd.Timestamp(0), np.datetime64("NaT", "s"), Decimal("sNaN")]


def encoded(name):
    data = wb.data.load(name)
    return data.schema.encode(data.frame)


def weights(model):
    """All that was trained, in the space where the noise is added."""
    return np.append(model.coef_, model.intercept_ / (0.25 * model.data_norm))


@pytest.mark.filterwarnings("ignore::workbench.privacy.PrivacyWarning")
@parametrize_with_checks(
    [BoltOnClassifier(), BoltOnClassifier(loss="huber"), NoisyGradientClassifier()]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("loss", "classes"), [("logistic", 2), ("huber", 2), ("logistic", 3)])
@given(
    seed=st.integers(0, 2**32),
    n=st.integers(1, 30),
    options=st.fixed_dictionaries(
        {
            "batch_size": st.integers(1, 40),
            "reg_lambda": st.sampled_from([0, 1e-3, 0.5]),
            "max_learning_rate": st.sampled_from(["auto", None, 0.1, 12]),
            "class_weight": st.sampled_from([None, {0: 4}, {1: 0.1}]),
            "fit_intercept": st.booleans(),
            "data_norm": st.sampled_from([0.1, 1, 3]),
        }
    ),
    cell=st.sampled_from([-9, *HOSTILE]),
    label=st.sampled_from([0, 1, 7, 0.5, set(), *HOSTILE]),
)
def test_no_row_moves_a_fit_past_its_sensitivity_or_makes_it_complain(
    loss, classes, seed, n, options, cell, label
):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(scale=3, size=(n, 2)).tolist(), rng.integers(classes, size=n).tolist()
    model = BoltOnClassifier(
        loss=loss, classes=range(classes), epochs=3, random_state=seed, **options
    )
    before = weights(model.fit(X, y))  # One seed gives both fits the same order and noise.
    odd = rng.integers(n)
    X[odd], y[odd] = [cell, -X[odd][1]], label
    assert np.linalg.norm(weights(model.fit(X, y)) - before) <= model.sensitivity_


@pytest.mark.parametrize("delta", [0, 1e-5])
def test_fitted_weights_carry_noise_of_the_stated_distribution(delta, rng):
    X, y = rng.normal(size=(20, 2)), rng.integers(3, size=20)
    model = BoltOnClassifier(
        classes=range(3), max_learning_rate=1, shuffle=False, epochs=1, data_norm=2
    )
    clean = weights(model.set_params(epsilon=np.inf).fit(X, y))
    model.set_params(epsilon=0.5, delta=delta)
    noise = np.array(
        [weights(model.set_params(random_state=k).fit(X, y)) - clean for k in range(600)]
    )
    lengths = np.linalg.norm(noise, axis=1) / model.sensitivity_
    expected = stats.chi(9, scale=gaussian_sigma(0.5, delta)) if delta else stats.gamma(9, scale=2)
    assert stats.kstest(lengths, expected.cdf).pvalue > 0.01
    for part in (noise**2 / (noise**2).sum(axis=1, keepdims=True)).T:  # The intercepts too.
        assert stats.kstest(part, stats.beta(0.5, 4).cdf).pvalue > 0.001


def test_noisy_descent_adds_the_stated_noise_at_each_step():
    """Rows of zeros have no gradient, so the weights are the sum of the steps' noise."""
    options = {"reg_lambda": 0, "steps": 9, "learning_rate": 0.5, "fit_intercept": False}
    model = NoisyGradientClassifier(classes=[0, 1], class_weight={1: 3}, random_state=0, **options)
    model.fit(np.zeros((10, 4000)), [0, 1] * 5)
    assert model.sensitivity_ == pytest.approx(2 * 3 / 10)
    sigma = gaussian_sigma(1, 1e-5) * 3 * model.sensitivity_
    assert stats.kstest(model.coef_[0], stats.norm(scale=0.5 * 3 * sigma).cdf).pvalue > 0.01


@pytest.mark.parametrize("name", ["cancer", "wine"])
def test_without_noise_descent_reaches_scikit_learns_optimum(name):
    X, y = encoded(name)
    ours = NoisyGradientClassifier(epsilon=np.inf, reg_lambda=0.05, steps=20, fit_intercept=False)
    far = np.abs(ours.fit(X, y).coef_)
    theirs = LogisticRegression(fit_intercept=False, tol=1e-10).fit(
        X, y, np.full(len(X), 20 / len(X))
    )
    ours.set_params(steps=400).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert not np.allclose(far, np.abs(ours.coef_), atol=1e-6)
    assert not ours.private_


@KINDS
def test_rows_on_a_device_train_there_to_the_same_weights(kind, device):
    X, y = (x[::10] for x in encoded("wine"))
    model = kind(classes=range(3), random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(
        model.fit(device.put(X), device.put(y)).predict_proba(device.put(X)), expected
    )


def test_a_sweep_on_a_device_trains_all_settings_at_once_to_the_same_scores(device):
    X, y = encoded("wine")
    grid = {"epsilon": 9, "reg_lambda": [0, 0.01, 2], "max_learning_rate": [0.1, 1], "epochs": 2}
    together = wb.privacy_tradeoff(*map(device.put, (X, y, X, y)), backend="reference", **grid)
    assert together.equals(wb.privacy_tradeoff(X, y, X, y, backend="fused", **grid))


def test_the_simulation_is_of_this_estimator():
    X, y = encoded("cancer")
    options = {"epsilon": 0.3, "reg_lambda": 0.01, "max_learning_rate": 0.5, "threshold": 0.3}
    options |= {"classes": [1, 0], "class_weight": {1: 2}}
    study = wb.privacy_tradeoff(X, y, X, y, draws=1, rng=0, **options | {"epsilon": np.inf})
    model = BoltOnClassifier(random_state=0, **options | {"epsilon": np.inf}).fit(X, y)
    assert model.score(X, y) == study.accuracy.item()
    options["classes"] = [0, 1]
    study = wb.privacy_tradeoff(X, y, X, y, draws=1, rng=0, **options)
    assert (
        BoltOnClassifier(random_state=0, **options).fit(X, y).score(X, y) == study.accuracy.item()
    )


@pytest.mark.parametrize("delta", [0, 1e-5])
@pytest.mark.parametrize(("name", "least"), [("health", 0.59), ("cancer", 0.88)])
def test_the_defaults_are_good(name, least, delta):
    X, X_test, y, y_test = train_test_split(*encoded(name), random_state=0)
    models = [BoltOnClassifier(delta=delta, classes=[0, 1], random_state=k) for k in range(20)]
    assert np.mean([m.fit(X, y).score(X_test, y_test) for m in models]) > least


def test_the_automatic_rate_comes_from_public_numbers(rng):
    def rate(**options):
        model = BoltOnClassifier(classes=[0, 1], fit_intercept=False, **options)
        return model.fit(rng.normal(size=(60, 25)), rng.integers(2, size=60)).max_learning_rate_

    assert rate() == pytest.approx(0.1 * 50 / (10 * 5))
    assert rate(delta=1e-5) == pytest.approx(0.1 * 50 / (10 * 3.7306316))
    assert rate(epsilon=1000) == rate(max_learning_rate=None) == pytest.approx(1 / 0.251)


@KINDS
def test_a_fitted_model_keeps_no_trace_but_its_noisy_weights(kind):
    X, y = encoded("cancer")
    first, second = kind(classes=[0, 1]).fit(X, y), kind(classes=[0, 1]).fit(-X, np.zeros_like(y))
    assert first.private_
    assert not np.allclose(first.coef_, kind(classes=[0, 1]).fit(X, y).coef_)
    first.coef_, first.intercept_ = second.coef_, second.intercept_
    assert pickle.dumps(first) == pickle.dumps(second)


@KINDS
@pytest.mark.parametrize(
    ("options", "what"),
    [({}, "classes"), ({"classes": [0, 1], "class_weight": "balanced"}, "weights")],
)
def test_reading_settings_from_the_data_warns(kind, options, what):
    with pytest.warns(PrivacyWarning, match=what):
        assert not kind(**options).fit(np.eye(2), [0, 1]).private_


def test_prediction_clips_rows_and_scorers_read_the_classes_rightly():
    X, y = encoded("cancer")
    names = np.array(["no", "yes"])[y]
    model = make_pipeline(Normalizer(), BoltOnClassifier(epsilon=10, classes=["yes", "no"])).fit(
        X, names
    )
    np.testing.assert_allclose(model[-1].predict_proba(X * 1e307), model.predict_proba(X))
    assert (
        get_scorer("roc_auc")(model, X, names) == roc_auc_score(y, model.decision_function(X)) > 0.9
    )
    assert not hasattr(BoltOnClassifier(loss="huber"), "predict_proba")


def test_a_column_of_text_is_refused_by_its_dtype():
    frame = pd.DataFrame({"age": [1, 2], "job": pd.Categorical(["a", "b"])})
    with pytest.raises(ValueError, match=r"'job'.*Schema"):
        BoltOnClassifier(classes=[0, 1]).fit(frame, [0, 1])


@pytest.mark.parametrize(("no", "yes"), [("0", "1"), ("0.0", "1.0"), ("False", "True")])
def test_a_stray_label_that_makes_the_column_text_changes_no_other_row(no, yes):
    def fitted(last):
        table = pd.read_csv(io.StringIO("a,y\n" + f"0.5,{yes}\n-0.5,{no}\n" * 500 + f"0.5,{last}"))
        return BoltOnClassifier(classes=[0, 1], random_state=0).fit(table[["a"]], table.y)

    assert (
        0 < np.linalg.norm(weights(fitted(yes)) - weights(fitted("?"))) <= fitted(yes).sensitivity_
    )


@pytest.mark.parametrize("classes", [[0, 1], [1, 0]])
@pytest.mark.parametrize("kind", [BoltOnClassifier, NoisyGradientClassifier])
def test_scores_probabilities_and_predictions_agree_at_any_threshold(kind, classes):
    X, y = encoded("cancer")
    model = kind(epsilon=np.inf, classes=classes, threshold=0.8).fit(X, y)
    predicted, chance = model.predict(X), model.predict_proba(X)[:, classes[1]]
    assert ((chance > 0.5) & (chance < 0.8)).any()
    np.testing.assert_array_equal(predicted, model.decision_function(X) > 0)
    np.testing.assert_array_equal(predicted == classes[1], chance > 0.8)


def test_a_label_matches_alike_as_text_and_as_a_number():
    def fitted(y, classes):
        return BoltOnClassifier(epsilon=np.inf, classes=classes).fit(np.eye(3), y).coef_

    with pytest.warns(UserWarning, match="'1.1' and '1.10' match"):
        text, numbers = (fitted(y, ["1.1", "1.10", "2"]) for y in (["1.10", "2", "?"], [1.1, 2, 9]))
    np.testing.assert_array_equal(text, numbers)
    towns = ["Bern", "Zürich"]
    np.testing.assert_array_equal(
        fitted(["Zu\u0308rich"] * 3, towns), fitted(["Zürich"] * 3, towns)
    )
    assert fitted(["1.1", "1.10", "2"], None).argmax(axis=1).tolist() == [0, 1, 2]
