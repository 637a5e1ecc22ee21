"""A hundred visitors on loopback, beside thirty on the last release. They arrive over ten seconds.

Then all move the main slider at the same moment. Each has settings of their own, so nobody gets another's
result. So many browsers do not fit beside the server, and these visitors only wait for its answer.
"""

import asyncio
import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from benchmarks import paint, timing
from benchmarks.visitor import ReleasedVisitor, Visitor
from tests.support.servers import running

RELEASE, ARRIVAL, ROUNDS = "f2e4b3e", 10, 3
# Each page's slider, the stops that it is moved to, and a setting in which the visitors differ.
PAGES = {
    "privacy": ("epsilon", range(25), "wanted"),
    "optimizers": ("relative_rate", range(40), "f"),
    "box-cox": ("lambda1", range(40, 80), "lambda2"),
    "cross-entropy": ("temperature", range(25), "label_smoothing"),
    "gradient-check?subject=typed": ("x", range(10, 50), "y"),
}


class Lesson(NamedTuple):
    work: float  # The server's processor time for one opened page.
    opening: float
    slowest: float
    checked: float
    lost: int
    megabytes: float


def servers() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def processor_time() -> float:
    return sum(sum(server.cpu_times()[:2]) for server in servers())


def wait_until_idle() -> None:
    before = -1.0
    while (now := processor_time()) - before > 0.1:
        before = now
        time.sleep(2)


@contextlib.contextmanager
def warm_server(folder: str | None) -> Iterator[str]:
    with running("workbench.cli", "serve", "--port", "0", "--no-browser", cwd=folder) as address:
        wait_until_idle()
        yield address


async def lesson(address: str, route: str, kind: type[Visitor], count: int) -> Lesson:
    slider, stops, own = PAGES[route]

    async def arrive(k: int) -> Visitor:
        await asyncio.sleep(ARRIVAL * k / count)
        return await kind().open(
            address, f"{route}{'&' if '?' in route else '?'}{own}={0.2 + k / 200:g}"
        )

    (await kind().open(address, route)).leave()

    async def all_checked() -> float:
        await asyncio.gather(*(visitor.checked() for visitor in visitors))
        return time.perf_counter() - began

    before, began = processor_time(), time.perf_counter()
    visitors = await asyncio.gather(*map(arrive, range(count)))
    opening, work = await all_checked(), (processor_time() - before) / count
    slowest, checked, lost = [], [], 0
    await asyncio.gather(*(visitor.move(slider, stops[-1]) for visitor in visitors))
    for turn in range(ROUNDS):
        await all_checked()
        await asyncio.sleep(1)
        began = time.perf_counter()
        moves = [
            x.move(slider, stops[(k + 7 * turn) % (len(stops) - 1)]) for k, x in enumerate(visitors)
        ]
        answers = await asyncio.gather(*moves, return_exceptions=True)
        slowest.append(max(times := [x for x in answers if isinstance(x, float)]))
        lost += count - len(times)
        checked.append(await all_checked())
    megabytes = sum(server.memory_info().rss for server in servers()) / 1e6
    for visitor in visitors:
        visitor.leave()
    return Lesson(
        work, opening, statistics.median(slowest), statistics.median(checked), lost, megabytes
    )


async def beside_a_sweep(address: str) -> None:
    async def rested(stop: int) -> float:
        await asyncio.sleep(0.3)
        return await other.move("lambda1", stop)

    sweeper = await Visitor().open(address, "privacy?metric=auc&batch_size=5")
    other = await Visitor().open(address, "box-cox")
    alone = [await rested(stop) for stop in range(40, 50)]
    sweep, beside = asyncio.ensure_future(sweeper.move("epochs", 5)), []
    while not sweep.done():
        beside.append(await rested(50 + len(beside) % 40))
    print(
        f"\nDuring a sweep of {sweep.result():.1f} s, another visitor's slider is answered in "
        f"{timing.milliseconds(statistics.median(beside))} (at worst {timing.milliseconds(max(beside))}), "
        f"against {timing.milliseconds(statistics.median(alone))} without it.\n"
    )
    sweeper.leave()
    other.leave()


def main() -> None:
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.check_output(["git", "archive", RELEASE, "workbench"])
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
        print(f"Each cell is: now, with 100 visitors / {RELEASE}, with 30.\n")
        figures = (
            "Processor time for a page",
            "Until all have a result",
            "Slowest answer",
            "With its check",
            "Lost",
            "Memory",
        )
        timing.heading("Page", *figures)
        for route in PAGES:
            lessons = []
            for folder, kind, count in [(None, Visitor, 100), (released, ReleasedVisitor, 30)]:
                with warm_server(folder) as address:
                    lessons.append(asyncio.run(lesson(address, route, kind, count)))
            forms = "{:.3f} s", "{:.1f} s", "{:.2f} s", "{:.2f} s", "{}", "{:,.0f} MB"
            cells = (
                " / ".join(map(x.format, pair)) for x, *pair in zip(forms, *lessons, strict=True)
            )
            timing.row([f"/{route.partition('?')[0]}", *cells])
        with running(
            "workbench.cli", "serve", "--port", "0", "--no-browser", "--workers", "1"
        ) as address:
            wait_until_idle()
            asyncio.run(beside_a_sweep(address))
        timing.heading("First page", "Its bytes", "Those of /box-cox or /privacy next")
        with warm_server(None) as ours, warm_server(released) as theirs:
            for first in [*PAGES, "optimizers?view=3d"]:
                routes = first, "privacy" if first == "box-cox" else "box-cox"
                pairs = zip(
                    paint.megabytes(ours, routes), paint.megabytes(theirs, routes), strict=True
                )
                timing.row([f"/{first}", *(f"{a:.2f} / {b:.2f} MB" for a, b in pairs)])
