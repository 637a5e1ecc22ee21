"""Cross entropy and Box-Cox in float32, through the public API."""

import importlib.util
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

import workbench as wb
from benchmarks import timing
from workbench.arrays.threads import run_in_threads, thread_count

OURS = ("workbench", "compiled")
PEERS = ("PyTorch", "JAX", "SciPy")
torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None


def cross_entropy(z: np.ndarray, y: np.ndarray) -> timing.Contenders:
    """The mean loss, and its gradient in the logits."""
    dense = y.ndim == 2
    op = wb.softmax_cross_entropy if dense else wb.sparse_softmax_cross_entropy
    ours = wb.value_and_grad(lambda z, y: np.mean(op(z, y)))
    compiled = wb.function(ours)

    def in_jax(z: Any, y: Any) -> Any:
        if dense:
            return -jnp.mean(jnp.sum(y * jax.nn.log_softmax(z), axis=1))
        return jnp.mean(jax.nn.logsumexp(z, axis=1) - jnp.take_along_axis(z, y[:, None], 1)[:, 0])

    def in_torch() -> Any:
        logits = torch.from_numpy(z).requires_grad_()
        loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(y))
        return loss.detach(), torch.autograd.grad(loss, logits)[0]

    contenders = {"workbench": lambda: ours(z, y), "compiled": lambda: compiled(z, y)}
    contenders["JAX"] = jitted(jax.value_and_grad(in_jax), z, y)
    return contenders | ({"PyTorch": in_torch} if torch else {})


def box_cox(x: np.ndarray, lambda1: np.ndarray) -> timing.Contenders:
    """The transform. Peers get exp(λ·log u), which is faster for them than a power."""

    def formula(xp: Any, x: Any, lambda1: Any) -> Any:
        log = xp.log(xp.clip(x, min=1e-6))
        return xp.where(lambda1 == 0, log, (xp.exp(lambda1 * log) - 1) / lambda1)

    contenders = {
        "workbench": lambda: wb.box_cox(x, lambda1),
        "JAX": jitted(lambda *args: formula(jnp, *args), x, lambda1),
        "SciPy": lambda: scipy.special.boxcox(x, lambda1),
    }
    if torch:
        contenders["PyTorch"] = lambda: formula(torch, *map(torch.from_numpy, (x, lambda1)))
    return contenders


def jitted(function: Callable[..., Any], *arrays: np.ndarray) -> Callable[[], Any]:
    compiled, placed = jax.jit(function), jax.device_put(arrays)
    return lambda: jax.block_until_ready(compiled(*placed))


def copy(x: np.ndarray) -> None:
    """The floor: read the input and write a new array of its size, on the same threads."""
    halves = (np.array_split(array, thread_count()) for array in (np.empty_like(x), x))
    run_in_threads(lambda pair: np.copyto(*pair), zip(*halves, strict=True))


def report(work: str, x: np.ndarray, contenders: timing.Contenders, target: float | None) -> None:
    timing.agree(contenders, 1e-4)
    times = timing.medians({**contenders, "copy": lambda: copy(x)})
    best = min(times[peer] for peer in PEERS if peer in times)
    ratios = [f"{best / times[name]:.1f}×" for name in OURS if name in times]
    peak = timing.peak_megabytes(contenders["workbench"])
    timing.row(
        [
            f"{work}, {x.shape[0]:,} × {x.shape[1]:,}",
            *(timing.milliseconds(times.get(name)) for name in (*OURS, *PEERS, "copy")),
            f"**{', '.join(ratios)}**",
            f"{target:g}×" if target else "",
            f"{peak:.1f} / {x.nbytes / 1e6:.1f} MB",
        ]
    )


def main() -> None:
    if torch:
        torch.set_num_threads(thread_count())
    rng = np.random.default_rng(0)
    timing.heading(
        "Work", "Eager", "In `wb.function`", *PEERS, "A copy", "Speed-up", "Target", "Peak / output"
    )
    for shape, target in [((4096, 1000), 2), ((512, 32768), 2), ((65536, 10), 1.2)]:
        z, y = rng.standard_normal(shape, np.float32), rng.random(shape, np.float32)
        report("Cross entropy", z, cross_entropy(z, y / y.sum(1, keepdims=True)), target)
        classes = rng.integers(shape[1], size=shape[0])
        report("Sparse cross entropy", z, cross_entropy(z, classes), target)
    for shape, target in [((4096, 1024), 2), ((100_000, 128), 2), ((1_000_000, 8), 1.5)]:
        x = rng.lognormal(size=shape).astype(np.float32)
        lambda1 = rng.choice(np.float32([-1, -0.5, 0, 0.3, 0.5, 1.5]), shape[1])
        report("Box-Cox", x, box_cox(x, lambda1), target)
