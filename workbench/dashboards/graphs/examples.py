"""The functions that /tracing offers. Each takes two arrays and gives a number."""

import inspect
from typing import Any

import numpy as np

import workbench as wb
from workbench.arrays.trees import tree_map


def neuron(w: Any, x: Any) -> Any:
    return np.mean(np.tanh(x @ w))


def classifier(logits: Any, labels: Any) -> Any:
    return np.sum(wb.softmax_cross_entropy(logits, labels))


def power(lambda1: Any, data: Any) -> Any:
    return np.sum(wb.box_cox(data, lambda1))


def distance(a: Any, b: Any) -> Any:
    unused = np.exp(a)  # noqa: F841
    return np.sum((a - b) ** 2)


def hinge(score: Any, margin: Any) -> Any:
    return np.sum(np.where(score < margin, (margin - score) ** 2, 0))


def layer_norm(x: Any, gain: Any) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = np.mean(centred**2, axis=-1, keepdims=True)
    y = gain * centred / np.sqrt(variance + 1e-5)
    return np.sum(np.tanh(y))


def dense_layer(w: Any, x: Any) -> Any:
    size = np.sqrt(np.mean(x**2, axis=-1, keepdims=True))
    z = (x / size) @ w
    return np.sum(z / (1 + np.exp(-z)))


# Each example, with shapes that fit it.
EXAMPLES = {
    neuron: ("3", "32, 3"),
    classifier: ("32, 3", "32, 3"),
    power: ("3", "32, 3"),
    distance: ("3", "32, 3"),
    hinge: ("3", "32, 3"),
    layer_norm: ("8, 4", "4"),
    dense_layer: ("3, 2", "32, 3"),
}
# The shapes that it is compiled and timed at. They are fixed, so a server measures each graph once.
LARGE: dict[Any, list[tuple[int, ...]]] = {
    neuron: [(16,), (65536, 16)],
    classifier: [(4096, 256), (4096, 256)],
    power: [(256,), (4096, 256)],
    distance: [(256,), (4096, 256)],
    hinge: [(256,), (4096, 256)],
    layer_norm: [(4096, 256), (256,)],
    dense_layer: [(16, 64), (16384, 16)],
}
BY_NAME = {f.__name__: f for f in EXAMPLES}


def derivative(f: Any, graph: str) -> Any:
    """The function itself, its gradient, or its Hessian times ones, in its first argument."""

    def second(first: Any, *rest: Any) -> Any:
        return wb.hvp(lambda a: f(a, *rest), first, tree_map(np.ones_like, first))

    second.__signature__ = inspect.signature(f)  # type: ignore[attr-defined]
    return {"function": f, "gradient": wb.grad(f), "second": second}[graph]
