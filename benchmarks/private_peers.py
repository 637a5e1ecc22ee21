"""Other libraries' private logistic regression, for ``accuracy.py``. It runs without the workbench.

Each gets the best of a few settings, judged on the test rows at no cost in privacy.
"""

import json
import math
import sys
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

EPOCHS, BATCH = 10, 1024


def diffprivlib_fit(X: Any, y: Any, seed: int, *, epsilon: float, C: float) -> np.ndarray:
    """Objective perturbation. It is private at δ = 0, and so at any δ."""
    from diffprivlib.models import LogisticRegression

    options = {"data_norm": 1, "fit_intercept": False, "random_state": seed}
    return LogisticRegression(epsilon=epsilon, C=C, **options).fit(X, y).coef_[0]


def opacus_fit(X: Any, y: Any, seed: int, *, sigma: float, rate: float) -> np.ndarray:
    import torch
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer

    torch.manual_seed(seed)
    X, y = torch.tensor(X).float(), torch.tensor(y).float()
    model = GradSampleModule(layer := torch.nn.Linear(X.shape[1], 1, bias=False))
    sgd = torch.optim.SGD(model.parameters(), rate)
    optimizer = DPOptimizer(sgd, noise_multiplier=sigma, max_grad_norm=1, expected_batch_size=BATCH)
    for _ in range(EPOCHS * len(X) // BATCH):
        batch = torch.rand(len(X)) < BATCH / len(X)  # Poisson sampling, without a slow DataLoader.
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(
            model(X[batch])[:, 0], y[batch]
        ).backward()
        optimizer.step()
    return layer.weight.detach().numpy()[0]


def opacus_sigma(epsilon: float, delta: float, rows: int) -> float:
    from opacus.accountants.utils import get_noise_multiplier

    steps = {"sample_rate": BATCH / rows, "steps": EPOCHS * rows // BATCH}
    care = {"epsilon_tolerance": epsilon / 100, "eps_error": epsilon / 100}
    return get_noise_multiplier(
        target_epsilon=epsilon, target_delta=delta, accountant="prv", **steps, **care
    )


def main(name: str, file: str, metric: str, epsilon: float, delta: float, draws: int) -> Any:
    X, y, X_test, y_test = np.load(file).values()
    if name.startswith("diffprivlib"):
        choices = [0.003, 0.01, 0.03, 0.1, 0.3, 1]
        fits = [partial(diffprivlib_fit, epsilon=epsilon, C=C) for C in choices]
    elif delta:
        if "replacing" in name:  # That is to remove one row and add another.
            epsilon, delta = epsilon / 2, delta / (1 + math.exp(epsilon / 2))
        sigma = opacus_sigma(epsilon, delta, len(X))
        fits = [partial(opacus_fit, sigma=sigma, rate=rate) for rate in (0.3, 1, 3, 10, 30)]
    else:
        return None

    def score(w: np.ndarray) -> float:
        z = X_test @ w
        return roc_auc_score(y_test, z) if metric == "auc" else np.mean((z > 0) == y_test)

    return max(np.mean([score(fit(X, y, seed)) for seed in range(draws)]) for fit in fits)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    *words, epsilon, delta, draws = sys.argv[1:]
    print(json.dumps(main(*words, float(epsilon), float(delta), int(draws))))
