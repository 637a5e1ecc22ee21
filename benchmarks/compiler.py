"""Formulas under ``wb.function``, beside jitted JAX and compiled PyTorch, in float32."""

import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optree

import workbench as wb
from benchmarks import formulas, timing
from workbench.arrays.threads import thread_count

SHAPES = [(4096, 1024), (200_000, 16)]
LIBRARIES = ["workbench", "JAX", *["PyTorch"] * bool(importlib.util.find_spec("torch"))]


class Work(NamedTuple):
    """``build(library)`` gives a function of the arguments, which is not compiled yet."""

    build: Callable[[str], Callable[..., Any]]
    example: Callable[[], list[Any]]
    target: float | None


def module_of(library: str) -> Any:
    return importlib.import_module({"JAX": "jax.numpy", "PyTorch": "torch"}.get(library, "numpy"))


def value_and_grad(library: str, loss: Callable[..., Any], argnums: Any) -> Callable[..., Any]:
    if library == "PyTorch":
        both = module_of(library).func.grad_and_value(loss, argnums)
        return lambda *arguments: both(*arguments)[::-1]
    return (importlib.import_module("jax") if library == "JAX" else wb).value_and_grad(
        loss, argnums
    )


def of_formula(formula: formulas.Formula, shape: tuple[int, int], target: float | None) -> Work:
    def build(library: str) -> Callable[..., Any]:
        return value_and_grad(library, formula.loss(module_of(library)), formula.argnums)

    return Work(build, partial(formula.example, shape), target)


def adam_update() -> Work:
    def example() -> list[Any]:
        w, g, mu, nu = np.random.default_rng(0).standard_normal((4, 4_000_000), np.float32)
        return [w.copy(), g.copy(), mu.copy(), nu**2, np.array(3, np.float32)]

    return Work(lambda library: partial(formulas.adam, module_of(library)), example, 1.5)


def adam_step(sizes: tuple[int, int, int], batch: int) -> Work:
    """The loss of a network with one hidden layer, its gradient, and the update of each array."""

    def build(library: str) -> Callable[..., Any]:
        xp = module_of(library)

        def loss(params: list[Any], x: Any, labels: Any) -> Any:
            z = xp.tanh(x @ params[0] + params[1]) @ params[2] + params[3]
            z = z - xp.amax(z, **formulas.ROWS)
            return (xp.log(xp.exp(z).sum(axis=-1)) - (z * labels).sum(axis=-1)).mean()

        both = value_and_grad(library, loss, 0)

        def step(params: Any, mu: Any, nu: Any, count: Any, x: Any, labels: Any) -> Any:
            value, gradients = both(params, x, labels)
            leaves = zip(params, gradients, mu, nu, strict=True)
            return value, [formulas.adam(xp, *leaf, count + 1) for leaf in leaves], count + 1

        return step

    def example() -> list[Any]:
        rng = np.random.default_rng(0)
        shapes = sizes[:2], sizes[1:2], sizes[1:], sizes[2:]
        params, mu, nu = ([rng.random(shape, np.float32) / 9 for shape in shapes] for _ in range(3))
        labels = np.eye(sizes[2], dtype=np.float32)[rng.integers(sizes[2], size=batch)]
        x = rng.standard_normal((batch, sizes[0]), np.float32)
        return [params, mu, nu, np.array(3, np.float32), x, labels]

    return Work(build, example, 1)


def at_both_shapes(group: dict[str, formulas.Formula], target: float | None) -> dict[str, Work]:
    return {
        f"{name}, {rows:,} × {width:,}": of_formula(formula, (rows, width), target)
        for name, formula in group.items()
        for rows, width in SHAPES
    }


GROUPS = {
    "norms and activations": at_both_shapes(formulas.TUNED, 1),
    "Adam": {
        "Adam update, 4 million": adam_update(),
        "Adam step, 64-32-10, batch 32": adam_step((64, 32, 10), 32),
        "Adam step, 784-256-10, batch 256": adam_step((784, 256, 10), 256),
    },
    "not tuned on": at_both_shapes(formulas.UNTUNED, None),
}


def contender(library: str, work: Work, arguments: list[Any]) -> Callable[[], Any]:
    function = work.build(library)
    if library == "JAX":
        jax = importlib.import_module("jax")
        jitted, placed = jax.jit(function), jax.block_until_ready(jax.device_put(arguments))
        return lambda: jax.block_until_ready(jitted(*placed))
    if library == "PyTorch":
        (torch := module_of(library)).set_num_threads(thread_count())
        torch.compiler.reset()
        compiled = torch.compile(function, fullgraph=True, dynamic=False)
        return partial(compiled, *optree.tree_map(torch.from_numpy, arguments))
    return partial(wb.function(function), *arguments)


def first_call(library: str, group: str, name: str) -> float:
    """In a new process with an empty cache. Ours includes loading LLVM, and JAX's has loaded its own."""
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-m", "benchmarks.compiler", empty, library, group, name]
        return float(subprocess.check_output(command))


def report(group: str, name: str, work: Work) -> float:
    arguments = work.example()
    contenders = {library: contender(library, work, arguments) for library in LIBRARIES}
    timing.agree(contenders, 1e-4)
    is_quick = sum(x.size for x in optree.tree_leaves(arguments)) < 10**6
    times = timing.medians(contenders, calls=50 if is_quick else 3)
    ratio = min(times[library] for library in LIBRARIES[1:]) / times["workbench"]
    results = sum(x.nbytes for x in optree.tree_leaves(contenders["workbench"]()))
    firsts = [min(first_call(library, group, name) for _ in range(2)) for library in LIBRARIES[:2]]
    timing.row(
        [
            name,
            *(
                timing.milliseconds(times.get(library))
                for library in ("workbench", "JAX", "PyTorch")
            ),
            f"**{ratio:.1f}×**",
            f"{work.target:g}×" if work.target else "",
            " / ".join(f"{seconds:.2f}" for seconds in firsts) + " s",
            f"{timing.peak_megabytes(contenders['workbench']):.1f} / {results / 1e6:.1f} MB",
        ]
    )
    return ratio


def main() -> None:
    for group, works in GROUPS.items():
        peers = "JAX", "PyTorch", "Speed-up", "Target"
        timing.heading("Work", "Workbench", *peers, "First call / JAX's", "Peak / output")
        ratios = [report(group, name, work) for name, work in works.items()]
        print(f"\nGeometric mean, {group}: {statistics.geometric_mean(ratios):.1f}×\n")


if __name__ == "__main__":
    import platformdirs

    folder, library, group, name = sys.argv[1:]
    platformdirs.user_cache_path = lambda _: Path(folder)
    run = contender(library, GROUPS[group][name], GROUPS[group][name].example())
    began = time.perf_counter()
    run()
    print(time.perf_counter() - began)
