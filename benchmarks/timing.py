"""Contenders must agree before they are timed, and take turns, so that noise falls on all alike."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import optree

Contenders = Mapping[str, Callable[[], Any]]


def agree(contenders: Contenders, tolerance: float) -> None:
    """Raise unless each contender gives the arrays of the first."""
    (_, first), *others = contenders.items()
    expected = optree.tree_leaves(first())
    for name, run in others:
        for ours, theirs in zip(expected, optree.tree_leaves(run()), strict=True):
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=name)


def medians(contenders: Contenders, rounds: int = 21, calls: int = 3) -> dict[str, float]:
    """Seconds for a call. Each turn begins with an untimed one, which wakes that side's threads."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            gc.collect()
            time.sleep(0.05)  # The last contender's threads spin for a while before they sleep.
            run()
            for _ in range(calls):
                began = time.perf_counter()
                run()
                times[name].append(time.perf_counter() - began)
    return {name: statistics.median(values) for name, values in times.items()}


def peak_megabytes(run: Callable[[], Any]) -> float:
    """The most that NumPy and Numba held at once during a call, its result included."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{1000 * seconds:,.0f} ms" if seconds > 0.1 else f"{1000 * seconds:.3g} ms"


def heading(*cells: str) -> None:
    row(cells)
    print("|---" * len(cells) + "|")


def row(cells: Sequence[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
