"""Reading four number and two text columns, beside pandas, which checks nothing and takes no notes."""

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

import workbench as wb
from benchmarks import timing

Read = Callable[[io.BytesIO], pd.DataFrame]


def table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(rows, 4)), columns=[*"abcd"])
    jobs, towns = rng.choice(["cook", "pilot"], rows), rng.choice(["Ayr", "Ely"], rows)
    return frame.assign(job=jobs, town=towns)


def files() -> Iterator[tuple[str, bytes, Read]]:
    """Each file's description, its content, and how pandas reads it."""
    for rows in (10_000, 100_000, 1_000_000):
        yield "CSV", table(rows).round(2).to_csv(index=False).encode(), pd.read_csv
    yield "CSV, 17 digits", table(300_000).to_csv(index=False).encode(), pd.read_csv
    marks = {"sep": ";", "decimal": ","}
    content = table(300_000).round(2).to_csv(index=False, **marks).encode()
    yield "CSV, decimal commas", content, partial(pd.read_csv, **marks)
    table(100_000).round(2).to_excel(file := io.BytesIO(), index=False)
    yield "xlsx", file.getvalue(), partial(pd.read_excel, engine="calamine")


def from_bytes(read: Read, content: bytes) -> pd.DataFrame:
    return read(io.BytesIO(content))


def main() -> None:
    timing.heading("File", "Rows", "Size", "Ours", "pandas", "Ratio")
    for name, content, theirs in files():
        readers = {"ours": wb.data.read_table, "pandas": theirs}
        runs = {side: partial(from_bytes, read, content) for side, read in readers.items()}
        pd.testing.assert_frame_equal(frame := runs["ours"](), runs["pandas"](), rtol=1e-12)
        ours, peer = timing.medians(runs, rounds=3, calls=1).values()
        sizes = f"{len(frame):,}", f"{len(content) / 1e6:.1f} MB"
        timing.row([name, *sizes, *map(timing.milliseconds, (ours, peer)), f"{ours / peer:.1f}"])
