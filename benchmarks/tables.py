"""Reading a CSV file of four number and two text columns, each time in a fresh process."""

import io
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import psutil

import workbench as wb
from benchmarks import timing


def measure(content: bytes) -> tuple[float, float]:
    wb.data.read_table(io.BytesIO(content[: content.index(b"\n", 1000)]))
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    began = time.perf_counter()
    wb.data.read_table(io.BytesIO(content))
    done.set()
    return time.perf_counter() - began, (max(sizes) - sizes[0]) / 1e6


def main() -> None:
    timing.heading("Rows", "File", "Time", "Added peak memory")
    for rows in (100_000, 300_000, 1_000_000):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.lognormal(size=(rows, 4)).round(2), columns=[*"abcd"])
        frame = frame.assign(
            job=rng.choice(["cook", "pilot"], rows), town=rng.choice(["Ayr", "Ely"], rows)
        )
        content = frame.to_csv(index=False).encode()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, added = pool.submit(measure, content).result()
        timing.row(
            [f"{rows:,}", f"{len(content) / 1e6:.0f} MB", f"{seconds:.1f} s", f"{added:.0f} MB"]
        )
