"""From a key press on each dashboard's main slider to the next painted frame, in Chromium.

The floor is a bare Panel page whose slider swaps one 200 × 200 image.
"""

import contextlib
import shutil
import socket
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

from benchmarks import timing
from tests.support.pages import plotted
from tests.support.servers import running

# Each page's slider, and a plotted column that it changes.
PAGES = {
    "optimizers": ("relative_rate", "paths", "x"),
    "privacy": ("epsilon", "map", "score"),
    "training?rate=0.0001": ("rate", "loss", "value"),
    "box-cox": ("lambda1", "curves", "value"),
    "cross-entropy": ("temperature", "classes", "gradient"),
    "gradient-check?subject=typed": ("x", "good", "numeric"),
}
WATCH = """name => {
    const source = Bokeh.documents.at(-1).get_model_by_name(name)
    let pressed
    addEventListener("keydown", () => pressed = performance.now(), {capture: true, once: true})
    window.painted = new Promise(done => source.properties.data.change.connect(
        () => requestAnimationFrame(() => setTimeout(() => done(performance.now() - pressed)))))
}"""
WATCH_GRAPH = """body => {
    let pressed
    addEventListener("keydown", () => pressed = performance.now(), {capture: true, once: true})
    window.painted = new Promise(done => new MutationObserver(
        () => requestAnimationFrame(() => setTimeout(() => done(performance.now() - pressed)))
    ).observe(body, {childList: true, subtree: true}))
}"""


@contextlib.contextmanager
def new_page() -> Iterator[Any]:
    if not (chromium := shutil.which("chromium")):
        raise SystemExit("This suite needs Chromium on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(120_000)
        yield page


def megabytes(address: str, routes: Sequence[str]) -> list[float]:
    """What each page in turn brings over the wire, its socket included. The cache starts empty."""
    sizes = []

    def add(size: float) -> None:
        sizes[-1] += size / 1e6

    with new_page() as page:
        (devtools := page.context.new_cdp_session(page)).send("Network.enable")
        devtools.on("Network.loadingFinished", lambda event: add(event["encodedDataLength"]))
        page.on("websocket", lambda opened: opened.on("framereceived", lambda x: add(len(x))))
        for route in routes:
            sizes.append(0.0)
            page.goto(address + route)
            page.locator("canvas:visible").first.wait_for()
            page.locator(".verdict").wait_for()
            page.wait_for_timeout(3000)
    return sizes


def repaint(page: Any, slider: str, source: str, column: str) -> float:
    plotted(page, source, column)
    times = []
    for _ in range(12):
        page.wait_for_timeout(400)
        page.evaluate(WATCH, source)
        page.locator(f".setting-{slider}").get_by_role("slider").press("ArrowRight")
        times.append(page.evaluate("painted") / 1000)
    return statistics.median(times[1:])


def redraw(page: Any) -> float:
    """/tracing has no slider. Its main control is a typed shape, and its plots are SVG."""
    page.locator(".graph svg").first.wait_for()
    times = []
    for rows in range(10, 22):
        (box := page.locator(".setting-shape2 input")).fill(f"{rows}, 3")
        page.wait_for_timeout(400)
        page.locator("[data-part=body]").evaluate(WATCH_GRAPH)
        box.press("Enter")
        times.append(page.evaluate("painted") / 1000)
    return statistics.median(times[1:])


def measure() -> dict[str, float]:
    """Seconds for the page "bare", and for each of `PAGES`. No stop is visited twice."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    bare = [Path(__file__).with_name("bare_page.py"), "--address", "127.0.0.1", "--port", port]
    bare += ["--allow-websocket-origin", f"127.0.0.1:{port}"]
    with new_page() as page:
        with running("panel", "serve", *bare) as address:
            page.goto(f"{address}bare_page")
            seconds = {"bare": repaint(page, "shift", "image", "x")}
        with running(
            "workbench.cli", "serve", "--port", "0", "--no-browser", "--workers", "1"
        ) as address:
            for route, where in PAGES.items():
                page.goto(address + route)
                seconds[route] = repaint(page, *where)
            page.goto(f"{address}tracing")
            seconds["tracing"] = redraw(page)
    return seconds


def main() -> None:
    seconds = measure()
    timing.heading("Page", "Control to paint", "Times the bare page (target: 1.2)")
    timing.row(["A bare Panel page", timing.milliseconds(floor := seconds.pop("bare")), ""])
    for route, time in seconds.items():
        timing.row(
            [f"/{route.partition('?')[0]}", timing.milliseconds(time), f"{time / floor:.1f}"]
        )
