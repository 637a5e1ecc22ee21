"""Accuracy on the Adult census data (Becker and Kohavi, UCI, doi:10.24432/C5XW20), which is not included.

    python -m benchmarks.adult adult.data adult.test [--diffprivlib PYTHON]

diffprivlib needs scikit-learn below 1.7, so name the Python of an environment that has it.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import workbench as wb
from benchmarks import timing
from workbench.privacy import BoltOnClassifier, NoisyGradientClassifier

DIVISORS = [100, 1.5e6, 16, 1e5, 5000, 100]
DRAWS, PEER_DRAWS = 50, 5
PEERS = Path(__file__).with_name("private_peers.py")


def plain_encoding(frame: pd.DataFrame, schema: wb.data.Schema) -> tuple[np.ndarray, np.ndarray]:
    """Numbers over round maxima, one-hot categories and a column of ones, in rows of norm 1."""
    X, y = schema.encode(frame)
    numbers = frame[list(schema.numbers)].to_numpy(float) / DIVISORS
    X = np.column_stack([numbers, X[:, len(DIVISORS) :] > 0, np.ones(len(X))])
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def ours(kind: Any, arrays: tuple, epsilon: float, delta: float, **options: Any) -> Any:
    if kind is NoisyGradientClassifier and not delta:
        return None
    model, scores, times = kind(epsilon=epsilon, delta=delta, classes=[0, 1], **options), [], []
    for seed in range(DRAWS if kind is BoltOnClassifier else DRAWS // 5):
        began = time.perf_counter()
        model.set_params(random_state=seed).fit(*arrays[:2])
        times.append(time.perf_counter() - began)
        scores.append(model.score(*arrays[2:]))
    return np.mean(scores), np.median(times)


def peer(python: str, name: str, file: Path, epsilon: float, delta: float) -> Any:
    command = [python, PEERS, name, file, epsilon, delta, PEER_DRAWS]
    return json.loads(subprocess.check_output([*map(str, command)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--diffprivlib", metavar="PYTHON")
    options = parser.parse_args()
    train, test = map(wb.data.read_table, (options.train, options.test))
    schema = wb.data.Schema.infer(train, train.columns[-1])
    plain = (*plain_encoding(train, schema), *plain_encoding(test, schema))
    drafted = (*schema.encode(train), *schema.encode(test))
    bolt_on = partial(ours, BoltOnClassifier, plain, fit_intercept=False)
    noisy = partial(ours, NoisyGradientClassifier, plain, fit_intercept=False)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder) / "adult.npz", *plain)
        methods: dict[str, Callable[[float, float], Any]] = {
            "Bolt-on, λ = 0, step 0.03": partial(bolt_on, reg_lambda=0, max_learning_rate=0.03),
            "Bolt-on, λ = 0, step 0.1": partial(bolt_on, reg_lambda=0, max_learning_rate=0.1),
            "Bolt-on, defaults": bolt_on,
            "Noisy descent, 100 steps of 4": partial(noisy, learning_rate=4),
            "Bolt-on, defaults, drafted schema": partial(ours, BoltOnClassifier, drafted),
            "Noisy descent, defaults, drafted schema": partial(
                ours, NoisyGradientClassifier, drafted
            ),
        }
        if options.diffprivlib:
            for name in ("diffprivlib, defaults", "diffprivlib, best C"):
                methods[name] = partial(peer, options.diffprivlib, name, file)
        if importlib.util.find_spec("opacus"):
            for name in ("Opacus, replacing a row", "Opacus, adding a row"):
                methods[name] = partial(peer, sys.executable, name, file)
        print(f"The majority class scores {np.mean(plain[3] == 0):.1%}.\n")
        timing.heading("Method", "ε = 0.1, δ = 1/n²", "ε = 1, δ = 1e-5", "ε = 1, δ = 0", "One fit")
        for name, run in methods.items():
            results = [
                run(*guarantee) for guarantee in [(0.1, len(train) ** -2), (1, 1e-5), (1, 0)]
            ]
            scores = [f"{100 * result[0]:.1f}" if result else "" for result in results]
            timing.row([name, *scores, timing.milliseconds(results[1][1])])


if __name__ == "__main__":
    main()
