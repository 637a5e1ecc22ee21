import socket

import pytest

from tests.support.servers import running
from tests.support.tools import program


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    quiet = ["--disable-background-networking", "--disable-component-update"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture(scope="module")
def site(browser):
    with running("workbench.cli", "serve", "--port", "0", "--no-browser") as address:
        yield address


@pytest.fixture
def page(browser):
    """A visitor with no internet. Asking an outside host for anything fails the test."""
    context, outside = browser.new_context(viewport={"width": 1280, "height": 720}), []
    context.route(
        lambda url: not url.startswith(("http://127.0.0.", "file:")),
        lambda route: (outside.append(route.request.url), route.abort()),
    )
    context.set_default_timeout(120_000)
    yield context.new_page()
    context.close()
    assert not outside


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
