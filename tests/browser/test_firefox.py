"""Each page once in Firefox, through the WebDriver BiDi socket that it has built in."""

import asyncio
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.tools import program

ROUTES = (
    "privacy box-cox optimizers cross-entropy gradient-check?subject=typed tracing valley tangent"
)
# It waits for the plots, moves a control, and waits for other plots.
VISIT = """(async () => {
    const all = (root) => [...root?.querySelectorAll("*") ?? []].flatMap(x => [x, ...all(x.shadowRoot)])
    const until = async (test) => { while (!test()) await new Promise(done => setTimeout(done, 100)) }
    const find = (selector) => all(document).find(x => x.matches(selector))
    await until(() => find(".workbench[data-state='']") && find("canvas, .graph svg, .pictures img"))
    const shown = () => Object.entries(workbenchLine.screen).filter(([k]) => /^(plots|body)/.test(k)).join()
    const before = shown(), slider = find("[data-set][type=range]")
    const control = slider ?? find("[data-set=function]")
    slider ? slider.stepUp() : control.selectedIndex++
    control.dispatchEvent(new Event(slider ? "input" : "change", {bubbles: true}))
    await until(() => shown() != before && find(".workbench[data-state='']"))
    return getComputedStyle(find(".workbench")).display + " " + find("[data-part=downloads]").innerText
})()"""


@pytest.mark.exhaustive
def test_each_page_draws_and_answers(site, tmp_path, free_port):
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')
    command = [program("firefox", "firefox-esr"), "--headless", "--profile", tmp_path]
    command += ["--remote-debugging-port", str(free_port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as firefox:
        try:
            address = next(filter(None, (re.search(r"ws://\S+", line) for line in firefox.stderr)))[
                0
            ]
            # Playwright keeps this thread's event loop to itself.
            with ThreadPoolExecutor(1) as thread:
                found = thread.submit(
                    asyncio.run, asyncio.wait_for(visit_all(site, address), 600)
                ).result()
        finally:
            firefox.terminate()
    assert len(found) == len(ROUTES.split())
    assert all(re.fullmatch("flex .*Plots as HTML", line) for line in found), found


async def visit_all(site, address):
    from tornado.websocket import websocket_connect

    socket = await websocket_connect(f"{address}/session")

    async def ask(method, **params):
        await socket.write_message(json.dumps({"id": 1, "method": method, "params": params}))
        return json.loads(await socket.read_message())["result"]

    await ask("session.new", capabilities={})
    context = (await ask("browsingContext.create", type="tab"))["context"]
    found = []
    for route in ROUTES.split():
        await ask("browsingContext.navigate", context=context, url=site + route, wait="complete")
        answer = await ask(
            "script.evaluate", expression=VISIT, target={"context": context}, awaitPromise=True
        )
        found.append(" ".join(answer["result"]["value"].split()))
    socket.close()
    return found
