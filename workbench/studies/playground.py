"""A classifier to learn on. Each of its options is a way to make training fail, or to cure it."""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from workbench.arrays.arguments import check_choice, check_count, check_number
from workbench.arrays.devices import Array
from workbench.data.built_in import load
from workbench.data.matching import column_named, finder, positions
from workbench.data.schema import Schema, columns_of
from workbench.ops.cross_entropy.op import softmax_cross_entropy
from workbench.studies.training.model import Model

PLANAR = ("spiral", "moons", "rings", "quadrants")
ACTIVATIONS: dict[str, Any] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": expit,
}
LOSSES = ("cross entropy", "squared error")


class Examples(NamedTuple):
    X: np.ndarray
    y: np.ndarray  # Class indices.
    classes: list[Any]


class Classifier(Model):
    """A `Model`, with the ``examples`` that it learns from and the ``scores(params, X)`` of each class."""

    examples: Examples
    scores: Any


def network(
    data: str | pd.DataFrame = "spiral",
    target: str | None = None,
    *,
    depth: int = 3,
    width: int = 16,
    activation: str = "tanh",
    scale: float = 1.0,
    bias: float = 0.0,
    normalize: bool = False,
    loss: str = "cross entropy",
    batch_size: int | None = None,
    rng: int | np.random.Generator | None = 0,
) -> Classifier:
    """A `Model` of ``depth`` hidden layers, with an accuracy. Every fourth row is held out.

    ``data`` is "spiral", "moons", "rings", "quadrants", "digits", or a table with a ``target`` column.
    Weights start at ``scale`` times the textbook's size, and hidden biases at ``bias``. With
    ``normalize``, each hidden layer has a layer norm.

    >>> network("moons", depth=1, width=8)
    Model(parameters=42, layers=['W1', 'b1', 'W2', 'b2'])
    """
    check_choice("activation", activation, ACTIVATIONS)
    check_choice("loss", loss, LOSSES)
    depth, width = check_count("depth", depth, at_least=0), check_count("width", width)
    scale, bias = check_number("scale", scale, at_least=0), check_number("bias", bias)
    X, y, classes = examples = _named(data) if isinstance(data, str) else _encoded(data, target)
    generator, params, bend = np.random.default_rng(rng), {}, ACTIVATIONS[activation]
    gain = 2 if activation == "relu" else 1  # A ReLU drops half of the signal.
    for k, (m, n) in enumerate(pairwise([X.shape[1], *[width] * depth, len(classes)]), start=1):
        params[f"W{k}"] = scale * np.sqrt(gain / m) * generator.standard_normal((m, n), np.float32)
        params[f"b{k}"] = np.full(n, bias if k <= depth else 0)

    def scores(p: dict[str, Array], h: Array) -> Array:
        for k in range(1, depth + 1):
            h = h @ p[f"W{k}"] + p[f"b{k}"]
            if normalize:
                h = h - np.mean(h, axis=1, keepdims=True)
                h = h / np.sqrt(np.mean(h * h, axis=1, keepdims=True) + 1e-5)
            h = bend(h)
        return h @ p[f"W{depth + 1}"] + p[f"b{depth + 1}"]

    def mean_loss(p: dict[str, Array], X: Array, labels: Array) -> Array:
        if loss == "squared error":
            return np.sum((scores(p, X) - labels) ** 2) / (2 * len(X))
        return np.mean(softmax_cross_entropy(scores(p, X), labels))

    def accuracy(p: dict[str, Array], X: Array, labels: Array) -> Array:
        return np.mean(scores(p, X).argmax(axis=1) == labels.argmax(axis=1))

    labels, held = np.eye(len(classes), dtype=np.float32)[y], np.arange(len(y)) % 4 == 3
    model = Classifier(
        mean_loss,
        {name: x.astype(np.float32) for name, x in params.items()},
        (X[~held], labels[~held]),
        batch_size=batch_size,
        test_data=(X[held], labels[held]),
        metrics={"accuracy": accuracy},
    )
    model.examples, model.scores = examples, scores
    return model


@cache
def _named(name: str) -> Examples:
    check_choice("data, unless it is a DataFrame,", name, [*PLANAR, "digits"])
    if name == "digits":
        digits = load("digits")
        pixels = digits.frame[list(digits.schema.numbers)].to_numpy(np.float32)
        return Examples(
            pixels / 8 - 1, digits.frame[digits.schema.target].to_numpy(int), [*range(10)]
        )
    rng = np.random.default_rng(0)
    y, t = rng.permutation(np.arange(400) % 2), rng.uniform(size=400)
    sign, noise = 2 * y - 1, rng.normal(size=400) + 1j * rng.normal(size=400)
    corner = np.exp(1j * np.pi * (0.25 + y / 2 + (t > 0.5)))
    z = {
        "spiral": sign * (0.2 + 1.7 * t**0.6) * np.exp(2.5j * np.pi * t**0.6) + 0.06 * noise,
        "moons": sign * (1.2 * np.exp(1j * np.pi * t) - 0.6 - 0.3j) + 0.14 * noise,
        "rings": (0.7 + 0.9 * y) * np.exp(2j * np.pi * t) + 0.15 * noise,
        "quadrants": 1.3 * corner + 0.36 * noise,
    }[name]
    return Examples(np.column_stack([z.real, z.imag]).astype(np.float32), y, [0, 1])


def _encoded(frame: pd.DataFrame, target: str | None) -> Examples:
    """A number's typical range becomes −1 to 1, and a category a column of 0 and 1 for each value."""
    if not isinstance(frame, pd.DataFrame) or target is None:
        raise ValueError(
            "Give a name, or a DataFrame and the column to predict, as in (frame, 'y')."
        )
    schema = Schema.infer(frame, target)
    y = positions(column_named(frame, target), schema.classes)
    if (count := np.sum(y >= 0)) < 8:
        raise ValueError(f"A network needs at least 8 rows with a target, but there are {count}.")
    X = columns_of(frame[y >= 0], schema, finder).astype(np.float32)
    return Examples(X, y[y >= 0], list(schema.classes))
