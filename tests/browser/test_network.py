"""A class behind a real nginx, with TLS, a path prefix, a password and two workers."""

import contextlib
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import workbench as wb
from tests.support.cases import further
from tests.support.pages import download, nudge, plotted, press, settled, upload
from tests.support.servers import running
from tests.support.tools import program

MANUAL = Path(__file__).parents[2] / "docs/teaching.md"
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen 127.0.0.1:{port} ssl; ssl_certificate cert; ssl_certificate_key key; {location} }}
}}"""


class Classroom(contextlib.ExitStack):
    def __init__(self, folder, keeps_prefix=True):
        super().__init__()
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            self.outer, self.inner = a.getsockname()[1], b.getsockname()[1]
        self.address, self.folder = f"https://127.0.0.1:{self.outer}/class/", folder
        location = re.search(r"```nginx\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]
        location = location.replace("5006", f"{self.inner}{'' if keeps_prefix else '/'}")
        (folder / "nginx.conf").write_text(CONFIGURATION.format(port=self.outer, location=location))
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=class"
        command = [program("openssl"), *request.split(), "-keyout", "key", "-out", "cert"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        self.server = self.enter_context(contextlib.ExitStack())

    def start_proxy(self):
        command = [
            program("nginx", "/usr/sbin/nginx"),
            "-p",
            self.folder,
            "-c",
            "nginx.conf",
            "-e",
            "stderr",
        ]
        self.proxy = self.enter_context(subprocess.Popen(command))
        self.callback(self.proxy.kill)
        while not psutil.Process(self.proxy.pid).net_connections():
            assert self.proxy.poll() is None
            time.sleep(0.05)

    def start_server(self, workers=1):
        self.server.close()
        options = ["--port", self.inner, "--public-url", self.address, "--workers", workers]
        self.server.enter_context(
            running("workbench.cli", "serve", "--no-browser", "--password", "sésame", *options)
        )


def sign_in(page, password="sésame"):
    page.get_by_label("password").fill(password)
    page.keyboard.press("Enter")


@pytest.fixture(scope="module")
def classroom(browser, tmp_path_factory):
    with Classroom(tmp_path_factory.mktemp("proxy")) as room:
        room.start_proxy()
        room.start_server()
        yield room


def test_each_tabs_link_survives_the_password_and_a_slip(page, classroom):
    page.goto(f"{classroom.address}gradient-check?f=x^2%2By&dx=2*x&dy=1&x=2&theme=dark")
    (other := page.context.new_page()).goto(f"{classroom.address}cross-entropy?temperature=3")
    sign_in(page, "sesame")
    assert "not the password" in page.get_by_role("alert").inner_text()
    for route in ("", "privacy", "box-cox", "optimizers", "tracing"):
        assert "/class/login" in page.request.get(classroom.address + route).url
    sign_in(page)
    page.get_by_text("At x: 2").wait_for()
    assert page.locator(".setting-f input").input_value() == "x^2+y"
    assert nudge(page, "x", "good", "analytic") == ([4, 1], pytest.approx([4.2, 1]))
    page.locator(".formula svg").first.wait_for()
    sign_in(other)
    other.get_by_text("Temperature T: 3").wait_for()

    page.get_by_role("link", name="Gradient Workbench").click()
    page.wait_for_url(f"{classroom.address}?theme=dark")
    page.goto(f"{classroom.address}logout")
    page.get_by_label("password").wait_for()


def test_a_visit_comes_back_whole_after_a_silence_and_after_a_restart(page, classroom):
    page.goto(f"{classroom.address}privacy?view=table&epsilon=2")
    sign_in(page)
    frame = wb.data.load("blobs", n=500).frame
    upload(settled(page), frame.to_csv(index=False))
    page.get_by_text("It predicts “blob”").wait_for()
    press(page, "Declare all of this public")
    press(page, "Release")
    press(page, "Release a model")
    model = download(page, "model-1.json").read_bytes()
    lost, shown = page.get_by_text("The connection is lost"), page.locator("main").last.inner_text()

    classroom.proxy.send_signal(signal.SIGSTOP)  # As when Wi-Fi drops, nothing closes.
    lost.wait_for()
    classroom.proxy.send_signal(signal.SIGCONT)
    lost.wait_for(state="hidden")

    classroom.server.close()
    lost.wait_for()
    classroom.start_server()
    lost.wait_for(state="hidden")
    assert settled(page).locator("main").last.inner_text() == shown
    assert download(page, "model-1.json").read_bytes() == model
    page.locator(".setting-epsilon input").press("ArrowRight")
    page.get_by_text("At ε = 3").wait_for()
    press(page, "Release a model")
    page.get_by_text("2, with ε = 5").wait_for()


@pytest.mark.parametrize("keeps_prefix", further(True, False))
def test_with_two_workers_each_visitor_has_their_own_table_and_total(page, tmp_path, keeps_prefix):
    with Classroom(tmp_path, keeps_prefix) as room:
        room.start_proxy()
        room.start_server(workers=2)
        (first,) = (x for x in psutil.Process().children() if room.address in x.cmdline())
        (second,) = (x for x in first.children() if "spawn_main" in " ".join(x.cmdline()))
        page.goto(room.address.rstrip("/"))
        sign_in(page)
        page.get_by_role("heading", name="Private SGD").wait_for()
        visitors = [page, page.context.new_page()]
        # A worker that is stopped takes no connection, so the page and its socket go to the other.
        for visitor, resting, rows in zip(visitors, (first, second), (300, 400), strict=True):
            resting.suspend()
            try:
                visitor.goto(f"{room.address}privacy?view=table&epsilon={rows // 100}")
                upload(settled(visitor), wb.data.load("blobs", n=rows).frame.to_csv(index=False))
                press(visitor, "Release")
                visitor.get_by_text(f"with {rows} rows").wait_for()
                press(visitor, "Release a model")
                visitor.get_by_text(f"1, with ε = {rows // 100} ").wait_for()
            finally:
                resting.resume()

        with page.expect_websocket():
            second.kill()  # Its visitor goes over to the first, perhaps before a frame is drawn.
        press(page, "Trade-off")
        assert plotted(page, "curve", "mean")[-1] > 0.7
        for visitor, rows in zip(visitors, (300, 400), strict=True):
            press(visitor, "Release")
            visitor.get_by_text(f"1, with ε = {rows // 100} ").wait_for()
            visitor.get_by_text(f"with {rows} rows").wait_for()


@pytest.mark.exhaustive
def test_workers_end_with_the_first_however_it_ends():
    with running("workbench.cli", "serve", "--port", "0", "--no-browser", "--workers", "3"):
        (first,) = (
            x for x in psutil.Process().children() if x.cmdline()[-2:] == ["--workers", "3"]
        )
        others = first.children()
        assert len(others) >= 2
        first.kill()
    _, left = psutil.wait_procs(others, timeout=60)
    assert {x.status() for x in left} <= {psutil.STATUS_ZOMBIE}
