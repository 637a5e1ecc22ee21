"""Right and subtly wrong gradients, over many functions, sizes, scales and dtypes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import workbench as wb

# Each takes x of shape (n, n), and fixed random data of the same shape.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "least squares": lambda x, a: np.mean((a @ x - a.T) ** 2),
    "sines": lambda x, a: np.sum(a * np.sin(x)),
    "logarithms": lambda x, a: np.sum(a * np.log(np.abs(x))),
    "roots": lambda x, a: np.sum(a * np.sqrt(np.abs(x))),
    "cubic": lambda x, a: np.sum(a * x**3),
    "norm": lambda x, a: np.linalg.norm(a * x),
    "ratio": lambda x, a: np.sum(a * x) / np.sum(x * x),
    "softplus": lambda x, a: np.sum(np.logaddexp(0, a * x)),
    "cross entropy": lambda x, a: np.sum(wb.softmax_cross_entropy(x, wb.softmax(a))),
    "Box-Cox": lambda x, a: np.sum(wb.box_cox(1 + x * x, a[0] / 4)),
    "tanh layer": lambda x, a: np.sum(a * np.tanh(a @ x / len(a))),
    "ReLU layer": lambda x, a: np.sum(np.maximum(a @ x, 0) @ a),
    "batch norm": lambda x, a: np.sum(a * (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)),
    "attention": lambda x, a: np.sum(a * (wb.softmax(a @ x / len(a)) @ x)),
}
# Powers of ten: the range of x, that of f, and that of a slip beside the gradient's largest entry.
RANGES = {
    "float64": ((-6, 1), (-8, 8), (-5, -2)),
    "float32": ((-3, 1), (-6, 6), (-3, -1)),
    "float16": ((-0.5, 0.3), (-1, 0), (-1, -0.5)),
}


@dataclass(frozen=True)
class Case:
    label: str
    right: bool
    f: Callable[[np.ndarray], Any]
    gradient: Callable[[np.ndarray], np.ndarray]
    x: np.ndarray


def cases(pairs: int, seed: int = 0) -> Iterator[Case]:
    """A right gradient from autodiff, then the same with one slip, again and again."""
    for k in range(pairs):
        yield from _pair(k, np.random.default_rng([seed, k]))


def _pair(k: int, rng: np.random.Generator) -> Iterator[Case]:
    name = list(FUNCTIONS)[k % len(FUNCTIONS)]
    dtype, n = rng.choice(list(RANGES), p=[0.55, 0.35, 0.1]), rng.choice([3, 5, 12])
    spread, height, size = (10 ** float(rng.uniform(*limits)) for limits in RANGES[dtype])
    a, x = rng.normal(size=(n, n)).astype(dtype), (spread * rng.normal(size=(n, n))).astype(dtype)

    def f(x: np.ndarray) -> Any:
        return height * FUNCTIONS[name](x, a.astype(x.dtype))

    right = wb.grad(f)
    exact = right(x.astype(float))
    slips = {
        "factor": exact,
        "one entry": np.eye(n * n)[rng.integers(n * n)].reshape(n, n),
        "regulariser": x.astype(float),
        "one row": exact * (np.arange(n) == abs(exact).max(axis=1).argmax())[:, None],
        "noise": rng.normal(size=(n, n)),
        "part transposed": exact.T - exact,
    }
    kind = rng.choice(list(slips))
    slip = size * abs(exact).max() * slips[kind] / abs(slips[kind]).max()
    label = f"{k}: {name}, {dtype}, {n} × {n}, x ~ {spread:.0e}"
    yield Case(label, True, f, right, x)
    yield Case(
        f"{label}, {kind} {size:.0e}", False, f, lambda x: (right(x) + slip).astype(x.dtype), x
    )
