from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
import xarray as xr
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import workbench as wb
from workbench.studies.metrics import METRICS, evaluate


def split(name):
    data = wb.data.load(name)
    X, y = data.schema.encode(data.frame)
    return X[::2], y[::2], X[1::2], y[1::2]


def test_accuracy_rises_from_chance_to_that_of_logistic_regression():
    X, y, X_test, y_test = arrays = split("health")
    study = wb.privacy_tradeoff(
        *arrays, epsilon=[0.001, 1, np.inf], reg_lambda=[1e-3, 1], max_learning_rate=0.1
    )
    assert study.accuracy.dims == ("epsilon", "reg_lambda", "max_learning_rate", "draw")
    assert "simulation" in study.note
    here = study.sel(reg_lambda=1e-3).squeeze()
    chance, private, clean = here.accuracy.mean("draw").values
    assert clean == pytest.approx(LogisticRegression().fit(X, y).score(X_test, y_test), abs=0.01)
    assert clean == pytest.approx(float(here.clean_accuracy))
    assert abs(chance - 0.5) < 0.03 < private - study.baseline_accuracy


@pytest.mark.parametrize("delta", [0, 1e-5])
def test_the_noise_is_as_large_as_the_guarantee_needs(delta):
    """One step on rows x = y gives w = 1/2 exactly, and the model is right if the noise is above −w."""
    X, y, epsilon = np.array([[1.0], [-1.0]]), [1, 0], 2
    study = wb.privacy_tradeoff(
        X,
        y,
        X,
        y,
        epsilon=epsilon,
        delta=delta,
        reg_lambda=0,
        max_learning_rate=1,
        epochs=1,
        fit_intercept=False,
        draws=20_000,
    )
    assert study.sensitivity.item() == pytest.approx(1)
    noise = (
        stats.norm(scale=wb.privacy.gaussian_sigma(epsilon, delta))
        if delta
        else stats.laplace(scale=1 / epsilon)
    )
    assert study.accuracy.mean() == pytest.approx(noise.sf(-0.5), abs=0.01)


def test_the_intercept_and_class_weights_count_in_the_sensitivity():
    arrays = split("cancer")
    study = wb.privacy_tradeoff(*arrays, epsilon=1, reg_lambda=0.01, class_weight={1: 3})
    loss = wb.privacy.LogisticLoss(0.01, data_norm=np.hypot(1, 0.25))
    expected = wb.privacy.sensitivity(
        loss, n_samples=285, batch_size=50, epochs=10, class_weight=[1, 3]
    )
    assert study.sensitivity.item() == pytest.approx(expected, rel=1e-12)


def test_an_overflowing_sensitivity_is_nan():
    study = wb.privacy_tradeoff(
        *split("health"), epsilon=1, reg_lambda=0, max_learning_rate=[1, 100]
    )
    assert np.isnan(study.sensitivity).values.tolist() == [[False, True]]
    assert np.isnan(study.accuracy).all("draw").values.ravel().tolist() == [False, True]


def test_results_depend_on_the_seed_alone():
    def run(**options):
        return wb.privacy_tradeoff(
            *split("wine"), epsilon=[5, 50], reg_lambda=[0.01, 0.1], metrics=METRICS, **options
        )

    with ThreadPoolExecutor(3) as executor:
        xr.testing.assert_identical(run(), run(executor=executor))
    xr.testing.assert_allclose(run(backend="fused"), run(backend="reference"))
    assert not run().equals(run(rng=1))
    assert run().clean_accuracy.min() > 0.9


def test_labels_may_be_text_and_the_threshold_trades_recall():
    X, y, X_test, y_test = split("cancer")
    names = np.array(["benign", "malignant"])
    options = {"epsilon": 1, "reg_lambda": 0.01, "metrics": "recall"}
    plain = wb.privacy_tradeoff(X, y, X_test, y_test, **options)
    xr.testing.assert_identical(
        plain, wb.privacy_tradeoff(X, names[y], X_test, names[y_test], **options)
    )
    eager = wb.privacy_tradeoff(X, y, X_test, y_test, threshold=0.1, **options)
    assert eager.clean_recall > plain.clean_recall


@pytest.mark.parametrize("classes", [2, 3])
def test_metrics_match_scikit_learn(classes, rng):
    y = rng.integers(classes, size=200)
    scores = (
        rng.normal(size=200).round(1) + y
        if classes == 2
        else rng.normal(size=(200, 3)) + np.eye(3)[y]
    )
    guess = scores > 0 if classes == 2 else scores.argmax(1)
    ranked = scores if classes == 2 else scipy.special.softmax(scores, 1)
    expected = [
        metrics.accuracy_score(y, guess),
        metrics.balanced_accuracy_score(y, guess),
        metrics.recall_score(y, guess, average="binary" if classes == 2 else "macro"),
        metrics.roc_auc_score(y, ranked, multi_class="ovr"),
    ]
    np.testing.assert_allclose(
        np.ravel(list(evaluate(scores[None], y, METRICS).values())), expected
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epsilon": [1, 0]}, "epsilon"),
        ({"epsilon": []}, "epsilon"),
        ({"delta": 1}, "delta"),
        ({"reg_lambda": -1}, "reg_lambda"),
        ({"max_learning_rate": "auto"}, "max_learning_rate"),
        ({"draws": 0}, "draws"),
        ({"metrics": ["f1"]}, "metric"),
        ({"epoch": 3}, "'epochs'"),
        ({"loss": "hinge"}, "loss"),
        ({"loss": "huber", "y": [0, 1, 2]}, "2 classes"),
        ({"y": [0, 1]}, "one label for each"),
        ({"y": [1, 1, 1]}, "2 distinct classes"),
        ({"y": [0, 1, -1]}, r"classes=\[0, 1\]"),
        ({"y_test": ["a", "b", "a"]}, "No label in y_test"),
        ({"X_test": np.eye(3)[:, :2]}, "features"),
        ({"class_weight": {5: 1}}, "class_weight"),
    ],
)
def test_bad_settings_are_named(change, message):
    good = {"X": np.eye(3), "y": [0, 1, 0], "X_test": np.eye(3), "y_test": [0, 1, 0]}
    with pytest.raises(ValueError, match=message):
        wb.privacy_tradeoff(**good | {"epsilon": 1, "reg_lambda": 0.1} | change)
