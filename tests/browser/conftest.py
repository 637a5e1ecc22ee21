import socket
from pathlib import Path

import pytest

from tests.support.servers import running
from tests.support.tools import program

FLAGS = [
    # The browser has no internet. Intercepting its requests instead would turn its cache off.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    # A page lives for seconds, too briefly to repay an emulated GPU or an optimising compiler.
    "--disable-gpu",
    "--js-flags=--max-optimized-bytecode-size=0 --no-maglev",
]


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    """One profile for all the tests, whose cache keeps the pages' scripts compiled."""
    path = program("chromium", "chromium-browser", "google-chrome")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        context = playwright.chromium.launch_persistent_context(
            tmp_path_factory.mktemp("profile"),
            executable_path=path,
            args=FLAGS,
            ignore_https_errors=True,
            viewport={"width": 1280, "height": 720},
        )
        context.set_default_timeout(120_000)
        yield context
        context.close()


@pytest.fixture(scope="package")
def site(browser):
    options = "--port", "0", "--no-browser", "--workers", "1"
    with running(
        "workbench.cli", "serve", Path(__file__).parents[2] / "apps/valley.py", *options
    ) as address:
        yield address


@pytest.fixture
def page(browser):
    """A visitor. Asking an outside host for anything fails the test."""
    asked, before = [], list(browser.pages)

    def note(request):
        asked.append(request.url)

    browser.on("request", note)
    faults = []
    (opened := browser.new_page()).on("pageerror", faults.append)
    yield opened
    for opened in browser.pages:
        if opened not in before:
            opened.close()
    browser.remove_listener("request", note)
    browser.clear_cookies()
    local = ("http://127.0.0.", "https://127.0.0.", "file:", "blob:", "data:")
    assert not [url for url in asked if not url.startswith(local)]
    assert not faults


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
