"""The gradient checker as a classifier, and its speed. Peers run with their default settings."""

import importlib.util
import warnings
from collections import Counter
from typing import Any

import jax
import jax.test_util
import numpy as np

import workbench as wb
from benchmarks import timing
from benchmarks.gradients import Case, cases

PAIRS = 560
torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None


def ours(case: Case) -> str:
    verdict = wb.check_gradient(case.f, case.x, gradient=case.gradient).verdict
    return "right" if verdict == "kink" else verdict


def pytorch(case: Case) -> str:
    class Given(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Any) -> Any:
            return torch.tensor(np.asarray(case.f(x.numpy()), case.x.dtype))

        @staticmethod
        def backward(context: Any, g: Any) -> Any:
            return g * torch.from_numpy(case.gradient(case.x))

    x = torch.tensor(case.x, requires_grad=True)
    return "right" if torch.autograd.gradcheck(Given.apply, x, raise_exception=False) else "wrong"


def in_jax(case: Case) -> str:
    given = jax.custom_vjp(lambda x: np.asarray(case.f(np.asarray(x)), case.x.dtype))
    given.defvjp(lambda x: (given.fun(x), None), lambda _, g: (g * case.gradient(case.x),))
    try:
        with jax.enable_x64(True):
            jax.test_util.check_grads(given, (case.x,), 1, modes=["rev"])
    except AssertionError:
        return "wrong"
    return "right"


def main() -> None:
    checkers = {"`wb.check_gradient`": ours, "`jax.test_util.check_grads`": in_jax}
    checkers |= {"`torch.autograd.gradcheck`": pytorch} if torch else {}
    everything = list(cases(PAIRS, seed=1))
    timing.heading(
        "Checker", "Gradients", "Right called wrong", "Wrong called right", "Inconclusive"
    )
    for name, checker in checkers.items():
        with warnings.catch_warnings(action="ignore"):
            outcomes = [(case, checker(case)) for case in everything]
        for dtypes in ("float64", "float32 float16"):
            counts = Counter((c.right, v) for c, v in outcomes if c.x.dtype.name in dtypes)
            pairs, unsure = (
                counts.total() // 2,
                counts[True, "inconclusive"] + counts[False, "inconclusive"],
            )
            figures = counts[True, "wrong"], counts[False, "right"], unsure
            timing.row(
                [name, f"{pairs} + {pairs} in {dtypes.replace(' ', ', ')}", *map(str, figures)]
            )
    print()
    speed()


def speed() -> None:
    rng = np.random.default_rng(0)
    z, y, x = rng.normal(size=(64, 100)), rng.dirichlet(np.ones(100), 64), rng.normal(size=10**6)
    spoiled = np.cos(x) + (np.arange(len(x)) == 765_432)

    def sines(gradient: np.ndarray) -> Any:
        return wb.check_gradient(lambda x: np.sin(x).sum(), x, gradient=gradient)

    def in_torch(**options: Any) -> bool:
        labels, loss = torch.tensor(y), torch.nn.functional.cross_entropy
        logits = torch.tensor(z, requires_grad=True)
        return torch.autograd.gradcheck(
            lambda z: loss(z, labels, reduction="none"), logits, **options
        )

    work = {
        "Cross entropy, 64 × 100": lambda: (
            wb.check_gradient(wb.softmax_cross_entropy, z, y, argnums=0).verdict == "right"
        ),
        "A million entries, all right": lambda: sines(np.cos(x)).verdict == "right",
        "A million entries, one wrong and found": lambda: sines(spoiled).worst.index == (765_432,),
    }
    if torch:
        work["Cross entropy in `gradcheck` (target: twice ours)"] = in_torch
        work["The same with `fast_mode=True`"] = lambda: in_torch(fast_mode=True)
    assert all(run() for run in work.values())
    timing.heading("Check", "Time")
    for name, seconds in timing.medians(work, rounds=1, calls=1).items():
        timing.row([name, timing.milliseconds(seconds)])
