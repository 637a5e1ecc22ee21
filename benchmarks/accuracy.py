"""Private accuracy on real tables, beside diffprivlib and Opacus on the same features.

    python -m benchmarks.accuracy FOLDER [--diffprivlib PYTHON] [--only raw]

The folder holds adult.data and adult.test (Becker and Kohavi, UCI, doi:10.24432/C5XW20), and bank.csv
(Moro, Rita and Cortez, UCI, doi:10.24432/C5K306), which are not included. diffprivlib needs
scikit-learn below 1.7, so name the Python of an environment that has it.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import workbench as wb
from benchmarks import raw_tables, timing
from workbench.privacy import BoltOnClassifier, NoisyGradientClassifier, WhitenedClassifier

DIVISORS = [100, 1.5e6, 16, 1e5, 5000, 100]
DRAWS, PEER_DRAWS = 20, 5
PEERS = Path(__file__).with_name("private_peers.py")
OURS = {
    "Whitened": WhitenedClassifier,
    "Noisy gradients": NoisyGradientClassifier,
    "Bolt-on": BoltOnClassifier,
}


def plain_encoding(frame: pd.DataFrame, schema: wb.data.Schema) -> tuple[np.ndarray, np.ndarray]:
    """Numbers over round maxima, one-hot categories and a column of ones, in rows of norm 1."""
    X, y = schema.encode(frame)
    numbers = frame[list(schema.numbers)].to_numpy(float) / DIVISORS
    X = np.column_stack([numbers, X[:, len(DIVISORS) :] > 0, np.ones(len(X))])
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def declared_encoding(frame: pd.DataFrame, schema: wb.data.Schema) -> tuple[np.ndarray, np.ndarray]:
    """The schema's features and the estimators' own intercept, in rows of norm 1."""
    X, y = schema.encode(frame)
    return np.column_stack([X, np.full(len(X), 0.25)]) / np.hypot(1, 0.25), y


def ours(kind: Any, arrays: tuple, metric: str, epsilon: float, delta: float) -> float | None:
    if kind is not BoltOnClassifier and not delta:
        return None
    X, y, X_test, y_test = arrays
    model, scores = kind(epsilon=epsilon, delta=delta, classes=[0, 1], fit_intercept=False), []
    for seed in range(DRAWS):
        z = model.set_params(random_state=seed).fit(X, y).decision_function(X_test)
        scores.append(roc_auc_score(y_test, z) if metric == "auc" else np.mean((z > 0) == y_test))
    return np.mean(scores)


def peer(python: str, name: str, arrays: tuple, metric: str, epsilon: float, delta: float) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder) / "rows.npz", *arrays)
        command = [python, PEERS, name, file, metric, epsilon, delta, PEER_DRAWS]
        return json.loads(subprocess.check_output([*map(str, command)]))


def same_features(adult: list[pd.DataFrame], bank: pd.DataFrame, diffprivlib: str | None) -> None:
    def encoded(encode: Any, train: pd.DataFrame, test: pd.DataFrame) -> tuple:
        schema = wb.data.Schema.infer(train, train.columns[-1])
        return *encode(train, schema), *encode(test, schema)

    declared, plain = (encoded(encode, *adult) for encode in (declared_encoding, plain_encoding))
    clients = encoded(declared_encoding, *train_test_split(bank, random_state=0))
    work = {
        "Adult, ε = 1": (declared, "accuracy", 1, 1e-6),
        "ε = 0.1": (declared, "accuracy", 0.1, 1e-6),
        "ε = 1, δ = 0": (declared, "accuracy", 1, 0),
        "Plain features, ε = 1": (plain, "accuracy", 1, 1e-6),
        "The same, ε = 0.1": (plain, "accuracy", 0.1, 1e-6),
        "Bank AUC, ε = 1": (clients, "auc", 1, 1e-6),
    }
    methods = {name: (ours, kind) for name, kind in OURS.items()}
    if diffprivlib:
        methods["diffprivlib"] = peer, diffprivlib, "diffprivlib"
    if importlib.util.find_spec("opacus"):
        methods |= {
            name: (peer, sys.executable, name)
            for name in ("Opacus, replacing a row", "Opacus, adding a row")
        }
    timing.heading("Method", *work)
    for name, (run, *first) in methods.items():
        scores = (run(*first, *case) for case in work.values())
        timing.row([name, *(f"{100 * score:.1f}" if score else "" for score in scores)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--diffprivlib", metavar="PYTHON")
    parser.add_argument("--only", choices=["raw", "peers"])
    options = parser.parse_args()
    *adult, bank = (
        wb.data.read_table(options.folder / x) for x in ("adult.data", "adult.test", "bank.csv")
    )
    if options.only != "peers":
        raw_tables.report(adult, bank)
    if options.only != "raw":
        same_features(adult, bank, options.diffprivlib)


if __name__ == "__main__":
    main()
