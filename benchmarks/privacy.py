"""Private training on a synthetic table of the size of the Adult census data."""

from typing import Any

import numpy as np
from sklearn.linear_model import SGDClassifier

import workbench as wb
from benchmarks import timing


def census(rows: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(rows).standard_normal((rows, 106))
    y = (X[:, :5].sum(axis=1) + X[:, -1] ** 3 > 0).astype(int)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def main() -> None:
    (X, y), (X_test, y_test) = census(32_561), census(16_281)

    def private_fit() -> Any:
        return wb.privacy.BoltOnClassifier(epsilon=10, classes=[0, 1]).fit(X, y)

    def plain_fit() -> Any:
        return SGDClassifier("log_loss", alpha=1e-3, max_iter=10, tol=None).fit(X, y)

    def whole_sweep() -> Any:
        grid = {
            "epsilon": np.logspace(-2, 2, 20),
            "reg_lambda": np.logspace(-5, -1, 5),
            "max_learning_rate": [0.01, 0.1, 1, 3],
        }
        return wb.privacy_tradeoff(X, y, X_test, y_test, draws=20, **grid)

    scores = {
        "workbench": lambda: private_fit().score(X_test, y_test),
        "scikit-learn": lambda: plain_fit().score(X_test, y_test),
    }
    timing.agree(scores, 0.01)
    work = {"fit": private_fit, "plain": plain_fit, "refit": scores["workbench"]}
    times = timing.medians(work | {"sweep": whole_sweep}, rounds=5, calls=2)
    timing.heading("Work", "Workbench", "Against", "Speed-up", "Target", "Peak / data")
    for name, run, ours, rival, theirs, target in [
        ("Private fit", private_fit, "fit", "`SGDClassifier`", times["plain"], 2),
        ("Sweep of 8,000 points", whole_sweep, "sweep", "8,000 fits", 8000 * times["refit"], 100),
    ]:
        timing.row(
            [
                name,
                timing.milliseconds(times[ours]),
                f"{rival}, {timing.milliseconds(theirs)}",
                f"**{theirs / times[ours]:.1f}×**",
                f"{target}×",
                f"{timing.peak_megabytes(run):.0f} / {X.nbytes / 1e6:.0f} MB",
            ]
        )
