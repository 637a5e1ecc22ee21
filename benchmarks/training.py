"""What watching costs: `wb.train` beside the loop that a user would write, on a million parameters."""

import copy
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

import workbench as wb
from benchmarks import timing

SIZES, ROWS, STEPS, RATE = (784, 800, 512, 10), 4096, 200, 1e-3
RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((ROWS, SIZES[0]), np.float32), RNG.integers(10, size=ROWS)
START = [
    [RNG.standard_normal((m, n), np.float32) / m**0.5, np.zeros(n, np.float32)]
    for m, n in pairwise(SIZES)
]


def in_numpy(size: int, name: str) -> tuple[Any, Callable[[], object]]:
    def loss(params: Any, h: Any, y: Any) -> Any:
        for W, b in params[:-1]:
            h = np.maximum(h @ W + b, 0)
        return np.mean(wb.sparse_softmax_cross_entropy(h @ params[-1][0] + params[-1][1], y))

    def bare() -> None:
        """A backward pass and an optimizer by hand, in place."""
        params = copy.deepcopy(START)
        moments = [[np.zeros((2, *x.shape), np.float32) for x in layer] for layer in params]
        for t in range(1, STEPS + 1):
            rows = RNG.integers(ROWS, size=size)
            hs = [X[rows]]
            for W, b in params[:-1]:
                hs.append(np.maximum(hs[-1] @ W + b, 0))
            z = hs[-1] @ params[-1][0] + params[-1][1]
            d = np.exp(z - z.max(axis=1, keepdims=True))
            d /= d.sum(axis=1, keepdims=True)
            d[np.arange(size), Y[rows]] -= 1
            d /= size
            for k in reversed(range(len(params))):
                slopes = hs[k].T @ d, d.sum(axis=0)
                d = (d @ params[k][0].T) * (hs[k] > 0) if k else d
                for x, g, (m, v) in zip(params[k], slopes, moments[k], strict=True):
                    if name == "adam":
                        m += 0.1 * (g - m)
                        v += 0.001 * (g * g - v)
                        g = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
                    x -= RATE * g

    return wb.Model(loss, START, (X, Y), batch_size=size), bare


def in_torch(size: int, name: str) -> tuple[Any, Callable[[], object]]:
    import torch

    layers = [x for m, n in pairwise(SIZES) for x in (torch.nn.Linear(m, n), torch.nn.ReLU())]
    net, data = torch.nn.Sequential(*layers[:-1]), (torch.tensor(X), torch.tensor(Y))

    def loss(net: Any, x: Any, y: Any) -> Any:
        return torch.nn.functional.cross_entropy(net(x), y)

    def bare() -> None:
        twin = copy.deepcopy(net)
        optimizer = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[name](
            twin.parameters(), RATE
        )
        for _ in range(STEPS):
            rows = RNG.integers(ROWS, size=size)
            optimizer.zero_grad()
            loss(twin, data[0][rows], data[1][rows]).backward()
            optimizer.step()

    return wb.Model(loss, net, data, batch_size=size), bare


def in_jax(size: int, name: str) -> tuple[Any, Callable[[], object]]:
    import jax
    import optax

    def loss(params: Any, h: Any, y: Any) -> Any:
        for W, b in params[:-1]:
            h = jax.nn.relu(h @ W + b)
        z = h @ params[-1][0] + params[-1][1]
        return optax.softmax_cross_entropy_with_integer_labels(z, y).mean()

    start, optimizer = jax.tree.map(jax.numpy.asarray, START), getattr(optax, name)(RATE)

    def bare() -> None:
        """Each run compiles its step, on both sides."""

        @jax.jit
        def step(params: Any, state: Any, x: Any, y: Any) -> Any:
            updates, state = optimizer.update(jax.grad(loss)(params, x, y), state)
            return optax.apply_updates(params, updates), state

        params, state = start, optimizer.init(start)
        for _ in range(STEPS):
            rows = RNG.integers(ROWS, size=size)
            params, state = step(params, state, X[rows], Y[rows])
        jax.block_until_ready(params)

    return wb.Model(loss, start, (X, Y), batch_size=size), bare


def seconds(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return (time.perf_counter() - began) / STEPS


def main() -> None:
    timing.heading(
        "Framework", "Optimizer", "Batch", "A bare step", "Watched", "Ratio (target: 1.3)"
    )
    for title, build in {"NumPy": in_numpy, "PyTorch": in_torch, "JAX": in_jax}.items():
        for name, size in [("adam", 128), ("sgd", 128), ("adam", 512)]:
            try:
                model, bare = build(size, name)
            except ModuleNotFoundError:
                continue

            def watched(model: Any = model, name: str = name) -> None:
                wb.train(model, getattr(wb.optim, name)(RATE), STEPS, progress=False)

            turns = [(seconds(bare), seconds(watched)) for _ in range(4)][1:]
            theirs, ours = map(statistics.median, zip(*turns, strict=True))
            times = map(timing.milliseconds, (theirs, ours))
            timing.row([title, name, str(size), *times, f"{ours / theirs:.2f}"])
