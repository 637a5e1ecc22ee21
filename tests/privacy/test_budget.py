import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from workbench.privacy import BoltOnClassifier, Budget, NoisyGradientClassifier

X, Y = np.tile(np.eye(2), (500, 1)), [0, 1] * 500


def test_clones_share_a_ledger_that_ten_tenths_fill():
    budget = Budget(1.0)
    model = BoltOnClassifier(epsilon=0.1, classes=[0, 1], budget=budget)
    cross_val_score(model, X, Y, cv=9)
    copy.deepcopy(model).fit(X, Y)
    with pytest.raises(ValueError, match="left"):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert budget.spent == pytest.approx((1, 0))


def test_slack_is_a_share_so_a_tiny_delta_cannot_be_spent_twice():
    budget = Budget(10, 1e-10)
    model = NoisyGradientClassifier(delta=1e-10, classes=[0, 1], budget=budget).fit(X, Y)
    with pytest.raises(ValueError, match="δ = 0 left"):
        model.fit(X, Y)


def test_threads_cannot_overspend():
    budget = Budget(1.0)
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(budget.spend, 0.01) for _ in range(300)]
    assert sum(attempt.exception() is None for attempt in attempts) == 100


def test_a_copy_in_another_process_or_from_a_pickle_refuses():
    budget = Budget(1.0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert "n_jobs=1" in str(pool.submit(budget.spend, 0.1).exception())
    with pytest.raises(ValueError, match="n_jobs=1"):
        pickle.loads(pickle.dumps(budget)).spend(0.1)
    assert budget.remaining == (1, 0)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        *(
            (kind, {name: value}, name)
            for kind in (BoltOnClassifier, NoisyGradientClassifier)
            for name, values in {
                "epsilon": [0, -1, np.nan, "1"],
                "delta": [-0.1, 1],
                "reg_lambda": [-1],
                "classes": [[0], "01"],
                "class_weight": [{5: 1}],
                "random_state": [-1],
                "fit_intercept": ["no"],
            }.items()
            for value in values
        ),
        (BoltOnClassifier, {"reg_lambda": 0, "max_learning_rate": 1e4}, "overflows"),
        (BoltOnClassifier, {"epsilon": 1e-308, "max_learning_rate": 1}, "overflows"),
        (
            BoltOnClassifier,
            {"reg_lambda": 0, "max_learning_rate": 1e160, "epochs": 1, "batch_size": 1000},
            "overflows",
        ),
        (NoisyGradientClassifier, {"reg_lambda": 0, "learning_rate": 1e160}, "overflows"),
        (BoltOnClassifier, {"max_learning_rate": "fast"}, "auto"),
        (BoltOnClassifier, {"epsilon": np.inf}, "left"),
        (NoisyGradientClassifier, {"delta": 0}, "delta above 0"),
        (NoisyGradientClassifier, {"learning_rate": 0}, "learning_rate"),
    ],
)
def test_a_bad_setting_is_an_error_before_anything_is_spent(kind, change, message):
    budget = Budget(5, 0.1)
    with pytest.raises(ValueError, match=message):
        kind(**{"classes": [0, 1], "budget": budget} | change).fit(X, Y)
    assert budget.spent == (0, 0)


def test_column_names_that_scikit_learn_refuses_cost_nothing():
    with pytest.raises(TypeError, match="names"):
        BoltOnClassifier(classes=[0, 1], budget=(budget := Budget(1))).fit(
            pd.DataFrame(X, columns=["a", 1]), Y
        )
    assert budget.spent == (0, 0)
