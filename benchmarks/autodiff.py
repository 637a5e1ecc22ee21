"""The gradient of a small network in plain NumPy, where the tracer's own cost is all there is."""

import importlib.util
from typing import Any

import numpy as np

import workbench as wb
from benchmarks import timing


def main() -> None:
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(32, 64)), np.eye(10)[rng.integers(10, size=32)]
    params = [rng.normal(size=shape) / 8 for shape in [(64, 32), (32,), (32, 10), (10,)]]

    def loss(params: list[Any], xp: Any = np) -> Any:
        W1, b1, W2, b2 = params
        z = xp.tanh(X @ W1 + b1) @ W2 + b2
        return xp.mean(xp.log(xp.sum(xp.exp(z), axis=1)) - xp.sum(Y * z, axis=1))

    gradients = {
        "`wb.grad`": wb.grad(loss),
        "`wb.function(wb.grad(…))`": wb.function(wb.grad(loss)),
    }
    if importlib.util.find_spec("autograd"):
        xp = importlib.import_module("autograd.numpy")
        gradients["HIPS autograd"] = importlib.import_module("autograd").grad(lambda p: loss(p, xp))
    contenders = {name: lambda g=g: g(params) for name, g in gradients.items()}
    timing.agree(contenders, 1e-12)
    times = timing.medians(contenders, calls=50)
    timing.heading("Gradient of a 64-32-10 network, batch 32", "Time", "Speed-up (target 1×)")
    for name, seconds in times.items():
        peer = times.get("HIPS autograd")
        timing.row([name, f"{1e6 * seconds:.0f} µs", f"{peer / seconds:.1f}×" if peer else ""])
