"""Gradients of small programs in plain NumPy, where the tracer's own cost is all there is."""

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import workbench as wb
from benchmarks import timing

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(256, 64)), np.eye(10)[RNG.integers(10, size=256)]
PARAMS = [RNG.normal(size=shape) / 8 for shape in [(64, 32), (32,), (32, 10), (10,)]]
TABLE = RNG.normal(size=(50_000, 100))


def network(params: list[Any], x: Any = X[:32], y: Any = Y[:32], xp: Any = np) -> Any:
    W1, b1, W2, b2 = params
    z = xp.tanh(x @ W1 + b1) @ W2 + b2
    return xp.mean(xp.log(xp.sum(xp.exp(z), axis=-1)) - xp.sum(y * z, axis=-1))


def recurrent(W: Any, xp: Any = np) -> Any:
    h, total = np.zeros(16), 0
    for x in X[:20, :16]:
        h = xp.tanh(xp.dot(W, h) + x)
        total = total + xp.sum(h[:4] ** 2)
    return total


def pendulum(p: Any, xp: Any = np) -> Any:
    gravity, friction, angle, speed = p[0], p[1], 1.0, 0.0
    for _ in range(100):
        speed = speed - 0.01 * (gravity * xp.sin(angle) + friction * speed)
        angle = angle + 0.01 * speed
    return angle**2


def regression(w: Any, xp: Any = np) -> Any:
    return xp.mean(xp.logaddexp(0, TABLE @ w))


def squares(x: Any, xp: Any = np) -> Any:
    return xp.sum(x * x)


def filled(w: Any) -> Any:
    y = np.zeros(len(w))
    for t in range(1, len(w)):
        y[t] = 0.5 * y[t - 1] + w[t]
    return np.sum(y)


PROGRAMS: dict[str, tuple[Callable[..., Any], Any, int]] = {
    "A 64-32-10 network, batch 32": (network, PARAMS, 50),
    "A recurrent network, 20 steps": (recurrent, RNG.normal(size=(16, 16)) / 4, 5),
    "A pendulum, 100 steps on numbers": (pendulum, np.array([1.0, 0.1]), 3),
    "A regression on 50,000 × 100": (regression, np.zeros(100), 3),
    "`np.sum(x * x)` of 3 entries": (squares, np.ones(3), 100),
}


def eager() -> None:
    timing.heading(
        "Gradient of", "`wb.grad`", "In `wb.function`", "HIPS autograd", "Speed-up (target 1×)"
    )
    for name, (f, x, calls) in PROGRAMS.items():
        gradients = {"eager": wb.grad(f), "graph": wb.function(wb.grad(f))}
        if importlib.util.find_spec("autograd"):
            xp = importlib.import_module("autograd.numpy")
            gradients["peer"] = importlib.import_module("autograd").grad(partial(f, xp=xp))
        contenders = {key: partial(gradient, x) for key, gradient in gradients.items()}
        timing.agree(contenders, 1e-12)
        times = timing.medians(contenders, calls=calls)
        cells = [timing.milliseconds(times.get(key)) for key in ("eager", "graph", "peer")]
        timing.row(
            [name, *cells, f"{times['peer'] / times['eager']:.1f}×" if "peer" in times else ""]
        )


def per_example() -> None:
    gradient = wb.grad(network)

    def loop() -> list[np.ndarray]:
        each = [gradient(PARAMS, x, y) for x, y in zip(X, Y, strict=True)]
        return list(map(np.stack, zip(*each, strict=True)))

    contenders = {"vmap": partial(wb.vmap(gradient, (None, 0, 0)), PARAMS, X, Y), "loop": loop}
    timing.agree(contenders, 1e-12)
    batched, looped = timing.medians(contenders).values()
    timing.heading("Each example's gradient", "`wb.vmap`", "A loop", "Speed-up (target 10×)")
    cells = [*map(timing.milliseconds, (batched, looped)), f"{looped / batched:.0f}×"]
    timing.row(["The 64-32-10 network, batch 256", *cells])


def growth() -> None:
    sizes = 3_000, 30_000
    timing.heading("Gradient of", *(f"n = {n:,}" for n in sizes))
    for name, f in {
        "n slots, filled in turn": filled,
        "A stack of n": lambda w: np.stack(list(w)).sum(),
    }.items():
        times = timing.medians(
            {str(n): partial(wb.grad(f), np.ones(n)) for n in sizes}, rounds=3, calls=1
        )
        timing.row([name, *map(timing.milliseconds, times.values())])


def main() -> None:
    for table in (eager, per_example, growth):
        table()
        print()
