"""Both ops on a GPU with 1 GB of input, as a share of the bandwidth that a device copy reaches."""

import importlib.util
from collections.abc import Callable
from typing import Any

import workbench as wb
from benchmarks import timing
from workbench.arrays.devices import has_gpu, to_host


def main() -> None:
    if not has_gpu():
        return print("There is no GPU here, so nothing was measured.")
    cupy = importlib.import_module("cupy")
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "\n")
    timing.heading("Work", "Workbench", "Of a copy's bandwidth", "PyTorch", "Compiled PyTorch")
    rng = cupy.random.default_rng(0)
    for width in (10, 1000, 32768):
        z = rng.standard_normal((2**28 // width, width), dtype="float32")
        y = wb.softmax(z[::-1])

        def ours(z: Any, y: Any) -> Any:
            return wb.grad(lambda z: wb.softmax_cross_entropy(z, y).sum())(z)

        # On a GPU the loss reads both arrays. The gradient reads them again, and writes one.
        report("Cross entropy", ours, torch_cross_entropy, (z, y), passes=5)
    for width in (8, 1024):
        x = cupy.exp(rng.standard_normal((2**28 // width, width), dtype="float32"))
        lambda1 = cupy.linspace(0.1, 1.5, width, dtype="float32")
        report("Box-Cox", wb.box_cox, torch_box_cox, (x, lambda1), passes=2)


def torch_cross_entropy(z: Any, y: Any) -> Any:
    torch = importlib.import_module("torch")
    return torch.func.grad(lambda z: torch.nn.functional.cross_entropy(z, y, reduction="sum"))(z)


def torch_box_cox(x: Any, lambda1: Any) -> Any:
    return ((lambda1 * x.clamp(min=1e-6).log()).exp() - 1) / lambda1


def report(work: str, ours: Callable, theirs: Callable, arrays: tuple, passes: int) -> None:
    contenders = {"workbench": lambda: ours(*arrays)}
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch and torch.cuda.is_available():
        tensors, compiled = list(map(torch.from_dlpack, arrays)), torch.compile(theirs)
        contenders |= {"eager": lambda: theirs(*tensors), "compiled": lambda: compiled(*tensors)}
    cupy = importlib.import_module("cupy")
    samples = {
        name: lambda run=run: to_host(cupy.asarray(run()[-100:]))
        for name, run in contenders.items()
    }
    samples["host"] = lambda: ours(*(to_host(x[-100:] if x.ndim == 2 else x) for x in arrays))
    timing.agree(samples, 1e-4)

    contenders["copy"], wait = arrays[0].copy, cupy.cuda.Device().synchronize
    times = timing.medians(
        {name: lambda run=run: (run(), wait()) for name, run in contenders.items()}
    )
    reached = passes / times["workbench"] / (2 / times["copy"])
    shape = " × ".join(f"{n:,}" for n in arrays[0].shape)
    ms = {name: timing.milliseconds(times.get(name)) for name in ("workbench", "eager", "compiled")}
    timing.row(
        [f"{work}, {shape}", ms["workbench"], f"**{reached:.0%}**", ms["eager"], ms["compiled"]]
    )
