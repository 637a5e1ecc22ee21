"""A small network with a hand-written backward pass, and the slips that people make in one.

Each bug is an edit to the source, so the code that a student reads is the code that ran.
"""

from typing import Any

import numpy as np

SOURCE = """\
rng = np.random.default_rng(0)
X, Y = rng.normal(size=(10, 4)), rng.normal(size=(10, 2))
shapes = (4, 4), (4,), (4, 2)
point = [rng.normal(size=s) / 2 for s in shapes]

def loss(W1, b1, W2):
    errors = np.tanh(X @ W1 + b1) @ W2 - Y
    penalty = 0.05 * np.sum(W2**2)
    return np.sum(errors**2) / (2 * len(X)) + penalty

def gradient(W1, b1, W2):
    H = np.tanh(X @ W1 + b1)
    dOut = (H @ W2 - Y) / len(X)
    dW2 = H.T @ dOut + 0.1 * W2
    dA = (dOut @ W2.T) * (1 - H**2)
    dW1 = X.T @ dA
    db1 = dA.sum(axis=0)
    return dW1, db1, dW2"""

# Numbered, since a name would give the answer away.
BUGS = {
    "bug 1": ("dA.sum(axis=0)", "dA.mean(axis=0)"),
    "bug 2": ("X.T @ dA", "dA.T @ X"),
    "bug 3": (" + 0.1 * W2", ""),
    "bug 4": ("(1 - H**2)", "(H**2 - 1)"),
    "bug 5": ("(1 - H**2)", "(1 - H)"),
    "bug 6": ("dA.sum(axis=0)", "dA.sum(axis=1)"),
    "bug 7": ("dA.sum(axis=0)", "(dA - dA.mean(axis=0)).sum(axis=0).round(9)"),
    "bug 8": ("X.T @ dA", "np.clip(X.T @ dA, -0.1, 0.1)"),
    "no bug": ("", ""),
}


def network(bug: str) -> tuple[str, dict[str, Any]]:
    """The source with this bug, and its ``loss``, ``gradient`` and ``point``."""
    source, names = SOURCE.replace(*BUGS[bug]), {"np": np}
    exec(source, names)
    return source, names
