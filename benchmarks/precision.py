"""The precision check on formulas written with no sight of it, and its cost beside a plain call."""

import time
from typing import Any

import numpy as np

import workbench as wb
from benchmarks import timing
from tests.support.formulas import FAILING
from tests.support.unseen_formulas import FAULTY, HEALTHY


def softplus(x: Any) -> Any:
    return np.log(1 + np.exp(x))


def variance(x: Any) -> Any:
    return np.mean(x * x) - np.mean(x) ** 2


def layer_norm(x: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, -1, keepdims=True) + 1e-5)


def softmax(z: Any) -> Any:
    e = np.exp(z - z.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def unseen() -> None:
    reports = [wb.check_precision(f, *args, gradient=g) for _, f, _, args, g, _ in FAULTY]
    sound = [(row[2:5]) for row in FAULTY] + [row[1:] for row in HEALTHY]
    counts = {
        "Right verdict": [x.verdict == row[-1] for x, row in zip(reports, FAULTY, strict=True)],
        "The marked line": [bool(x.culprit and "# culprit" in x.culprit.source) for x in reports],
        "A repair that makes it accurate": [
            bool(x._repair and x._repair.is_whole) for x in reports
        ],
        "No alarm on sound code": [
            bool(wb.check_precision(f, *args, gradient=g)) for f, args, g in sound
        ],
    }
    timing.heading("Unseen formulas", "Count")
    for name, hits in counts.items():
        timing.row([name, f"{sum(hits)} of {len(hits)}"])


@np.errstate(all="ignore")
def speed() -> None:
    x = np.random.default_rng(0).normal(size=(1000, 1000))
    timing.heading(
        "A million entries", "dtype", "Verdict", "Plain call", "Check", "With its advice"
    )
    for name, f, data in [
        ("Softplus", softplus, x),
        ("Softplus, spread 8", softplus, 8 * x),
        ("Softplus near −50", softplus, x - 50),
        ("One-pass variance near 1,000", variance, x + 1000),
        ("Layer norm", layer_norm, x),
        ("Softmax", softmax, x),
        ("Matrix product", lambda a: a @ a, x),
    ]:
        for a in (data.astype(np.float32), data):
            runs = {
                "plain": lambda f=f, a=a: f(a),
                "check": lambda f=f, a=a: wb.check_precision(f, a),
                "advice": lambda f=f, a=a: wb.check_precision(f, a).advice,
            }
            plain, *others = timing.medians(runs, rounds=5).values()
            cells = [
                name,
                a.dtype.name,
                wb.check_precision(f, a).verdict,
                timing.milliseconds(plain),
            ]
            timing.row([*cells, *(f"{seconds / plain:.0f}×" for seconds in others)])
    seconds = []
    for f, args, gradient, *_ in FAILING.values():
        if all(np.ndim(x) == 0 for x in args):
            began = time.perf_counter()
            str(wb.check_precision(f, *args, gradient=gradient))
            seconds.append(time.perf_counter() - began)
    median, most = map(timing.milliseconds, (np.median(seconds), max(seconds)))
    print(
        f"\n{len(seconds)} scalar formulas, with advice: a median of {median}, and at most {most}."
    )


def main() -> None:
    unseen()
    print()
    speed()
