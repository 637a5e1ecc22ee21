"""Two tables that differ in one row: what a private fit publishes for each, and an attack on that.

These are simulations on generated rows. Bolt-on noise comes after training, so each table is
trained on once, and each further output is one more draw of noise.
"""

from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from workbench.arrays.arguments import check_choice
from workbench.data import load
from workbench.privacy.auditing import Audit, audit
from workbench.privacy.estimators import BoltOnClassifier
from workbench.privacy.noise import sample_noise
from workbench.privacy.recipe import INTERCEPT

Table: TypeAlias = tuple[np.ndarray, np.ndarray]

FLAWS = ("none", "divided", "intercept", "seed")
AUDITED: dict[str, Any] = {
    "loss": "huber",
    "reg_lambda": 0.1,
    "epochs": 5,
    "max_learning_rate": None,
}


def clean_weights(table: Table, **options: Any) -> tuple[np.ndarray, float]:
    """The weights before noise, ending with that of the intercept's column, and their Δ."""
    model = BoltOnClassifier(epsilon=np.inf, classes=[0, 1], shuffle=False, **options).fit(*table)
    return np.append(model.coef_, model.intercept_ / INTERCEPT), model.sensitivity_


def with_last_label_flipped(X: np.ndarray, y: np.ndarray) -> tuple[Table, Table]:
    return (X, y), (X, np.append(y[:-1], 1 - y[-1]))


def boundary_clouds(*, epsilon: float, delta: float, draws: int, **options: Any) -> xr.Dataset:
    """Noisy weights from 200 points in the unit disc, and from the same with one label flipped."""
    frame = load("blobs", n=200).frame
    X, y = frame[["x1", "x2"]].to_numpy() / 4, (frame.blob == "right").to_numpy(int)
    X[-1] = [-0.55, 0.8]  # Far along the boundary, where a row can turn it most.
    fits = [clean_weights(table, **options) for table in with_last_label_flipped(X, y)]
    clean, bound = np.array([w for w, _ in fits]), fits[0][1]
    noise = sample_noise(3, sensitivity=bound, epsilon=epsilon, delta=delta, draws=2 * draws, rng=0)
    return xr.Dataset(
        {
            "points": (("row", "axis"), X),
            "label": ("row", y),
            "clean": (("table", "weight"), clean),
            "noisy": (("table", "draw", "weight"), clean[:, None] + noise.reshape(2, draws, 3)),
            "sensitivity": bound,
        }
    )


def audited_pair() -> tuple[Table, Table]:
    """Tables that nearly attain Δ: the last row, alone, decides the first weight."""
    return with_last_label_flipped(np.array([[0.0, 1.0]] * 999 + [[1.0, 0.0]]), np.ones(1000, int))


def attack(flaw: str, *, epsilon: float, delta: float, draws: int) -> Audit:
    """Audit bolt-on SGD, with one of the `FLAWS`, on the `audited_pair`."""
    check_choice("flaw", flaw, FLAWS)

    def mechanism(table: Table, draws: int, rng: np.random.Generator) -> np.ndarray:
        w, bound = clean_weights(table, **AUDITED)
        bound /= 50 if flaw == "divided" else 1  # The batch size.
        noise = sample_noise(
            3, sensitivity=bound, epsilon=epsilon, delta=delta, draws=draws, rng=rng
        )
        if flaw == "intercept":
            noise[:, -1] = 0
        if flaw == "seed":
            noise[:] = sample_noise(3, sensitivity=bound, epsilon=epsilon, delta=delta, rng=42)
        return w + noise

    return audit(mechanism, *audited_pair(), draws=draws, delta=delta)
