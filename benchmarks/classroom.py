"""Thirty visitors on loopback, who all move the main slider at the same moment.

Each has settings of their own, so nobody gets another's result. Thirty browsers do not fit beside the
server, so these visitors only wait for its answer. What a laptop then adds, by painting it, is measured
for one visitor in Chromium.
"""

import asyncio
import statistics
import time

import psutil

from benchmarks import paint, timing
from benchmarks.visitor import Visitor
from tests.support.servers import running

CLASS, ROUNDS = 30, 3
# Each page's slider, the stops that it is moved to, and a setting in which the visitors differ.
PAGES = {
    "privacy": ("epsilon", range(25), "wanted"),
    "optimizers": ("relative_rate", range(40), "f"),
    "box-cox": ("lambda1", range(40, 80), "lambda2"),
    "cross-entropy": ("temperature", range(25), "label_smoothing"),
    "gradient-check?subject=typed": ("x", range(10, 50), "y"),
}


def megabytes() -> float:
    return sum(child.memory_info().rss for child in psutil.Process().children()) / 1e6


async def rested(visitor: Visitor, slider: str, stop: int) -> float:
    """Moves that follow at once wait 40 ms for TCP's delayed acknowledgement, and would flatter a ratio."""
    await asyncio.sleep(0.3)
    return await visitor.move(slider, stop)


async def lesson(address: str, route: str, painted: float) -> list[str]:
    slider, stops, own = PAGES[route]
    lone = await Visitor().open(address, route)
    for stop in stops[:3]:
        await lone.move(slider, stop)
    alone = statistics.median([await rested(lone, slider, stop) for stop in stops[3:12]])
    before, began = megabytes(), time.perf_counter()
    links = [f"{route}{'&' if '?' in route else '?'}{own}={k / 100}" for k in range(11, 10 + CLASS)]
    visitors = [lone, *await asyncio.gather(*(Visitor().open(address, link) for link in links))]
    opening, slowest, lost = time.perf_counter() - began, [], 0
    for visitor in visitors:
        await visitor.move(slider, stops[-1])
    for turn in range(ROUNDS):
        await asyncio.sleep(1)
        moves = [
            v.move(slider, stops[(k + 7 * turn) % (len(stops) - 1)]) for k, v in enumerate(visitors)
        ]
        times = [
            t for t in await asyncio.gather(*moves, return_exceptions=True) if isinstance(t, float)
        ]
        slowest.append(max(times))
        lost += CLASS - len(times)
    added, worst = (megabytes() - before) / (CLASS - 1), statistics.median(slowest)
    for visitor in visitors:
        visitor.leave()
    return [
        f"/{route.partition('?')[0]}",
        *map(timing.milliseconds, (alone, worst)),
        f"**{worst / alone:.0f}×**",
        f"{(worst + max(0, painted - alone)) / max(painted, alone):.1f}×",
        str(lost),
        f"{added:.1f} MB",
        f"{opening:.0f} s",
    ]


async def beside_a_sweep(address: str) -> None:
    sweeper = await Visitor().open(address, "privacy?metric=auc&batch_size=5")
    other = await Visitor().open(address, "box-cox")
    alone = [await rested(other, "lambda1", stop) for stop in range(40, 50)]
    sweep, beside = asyncio.ensure_future(sweeper.move("epochs", 5)), []
    while not sweep.done():
        beside.append(await rested(other, "lambda1", 50 + len(beside) % 40))
    print(
        f"\nDuring a sweep of {sweep.result():.1f} s, another visitor's slider is answered in "
        f"{timing.milliseconds(statistics.median(beside))} (at worst {timing.milliseconds(max(beside))}), "
        f"against {timing.milliseconds(statistics.median(alone))} without it."
    )
    sweeper.leave()
    other.leave()


async def one_class_after_another(address: str) -> None:
    """An allocator keeps freed memory for reuse. So it is freed if the next class needs no more."""
    sizes = []
    for _ in range(4):
        await asyncio.sleep(40)  # A visit ends about half a minute after its page closes.
        empty = megabytes()
        visitors = await asyncio.gather(*(Visitor().open(address, "box-cox") for _ in range(CLASS)))
        sizes.append(f"{empty:.0f} → {megabytes():.0f}")
        for visitor in visitors:
            visitor.leave()
    print(f"\nThe server's MB before and during four classes in a row: {', '.join(sizes)}.")


def main() -> None:
    serve = "workbench.cli", "serve", "--port", "0", "--no-browser"
    painted = paint.measure()
    answers = "Answer, alone", f"Slowest of {CLASS}", "Ratio (target: 15×)", "With painting"
    timing.heading("Page", *answers, "Lost", "Memory each", "All have opened it")
    for route in PAGES:
        with running(*serve) as address:
            asyncio.run(warm(address))
            timing.row(asyncio.run(lesson(address, route, painted[route])))
    with running(*serve) as address:
        asyncio.run(warm(address))
        asyncio.run(beside_a_sweep(address))
        asyncio.run(one_class_after_another(address))


async def warm(address: str) -> None:
    """Let the server finish compiling and filling its caches."""
    for route in PAGES:
        (await Visitor().open(address, route)).leave()
