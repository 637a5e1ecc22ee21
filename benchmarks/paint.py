"""From a key press on each dashboard's main slider to the next painted frame, in Chromium.

The floor is a bare Panel page whose slider swaps one 200 × 200 image.
"""

import shutil
import socket
import statistics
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
    "box-cox": ("lambda1", "curves", "value"),
    "cross-entropy": ("temperature", "classes", "gradient"),
    "gradient-check?subject=typed": ("x", "good", "numeric"),
}
WATCH = """name => {
    const source = Bokeh.documents[0].get_model_by_name(name)
    let pressed
    addEventListener("keydown", () => pressed = performance.now(), {capture: true, once: true})
    window.painted = new Promise(done => source.properties.data.change.connect(
        () => requestAnimationFrame(() => setTimeout(() => done(performance.now() - pressed)))))
}"""


def repaint(page: Any, slider: str, source: str, column: str) -> float:
    plotted(page, source, column)
    times = []
    for k in range(16):
        page.wait_for_timeout(400)
        page.evaluate(WATCH, source)
        page.locator(f".setting-{slider} input").press("ArrowRight" if k % 8 < 4 else "ArrowLeft")
        times.append(page.evaluate("painted") / 1000)
    return statistics.median(times[1:])


def main() -> None:
    if not (chromium := shutil.which("chromium")):
        return print("There is no Chromium on the PATH, so nothing was measured.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    bare = [Path(__file__).with_name("bare_page.py"), "--address", "127.0.0.1", "--port", port]
    bare += ["--allow-websocket-origin", f"127.0.0.1:{port}"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(120_000)
        with running("panel", "serve", *bare) as address:
            page.goto(f"{address}bare_page")
            floor = repaint(page, "shift", "image", "x")
        timing.heading("Page", "Slider to paint", "Times the bare page (target: 2)")
        timing.row(["A bare Panel page", timing.milliseconds(floor), ""])
        with running("workbench.cli", "serve", "--port", "0", "--no-browser") as address:
            for route, where in PAGES.items():
                page.goto(address + route)
                seconds = repaint(page, *where)
                timing.row(
                    [
                        f"/{route.partition('?')[0]}",
                        timing.milliseconds(seconds),
                        f"{seconds / floor:.1f}",
                    ]
                )
