"""Use an installed wheel: its data files are there, every dashboard computes, and every command runs."""

import re
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil

import workbench as wb
from workbench.dashboards.site import DASHBOARDS

package = Path(wb.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert len(list(package.rglob("*.cu"))) == 1
for kind in DASHBOARDS:
    kind()

command = Path(sys.executable).with_name("workbench")
subprocess.run([command, "check"], check=True, stdout=subprocess.DEVNULL)
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
for arguments, route, expected in [
    ("serve --port 0 --no-browser --password trial", "privacy", "password"),
    (
        "lab course -- --no-browser --allow-root --ip 127.0.0.1 --IdentityProvider.token=t",
        "api/contents?token=t",
        "10-precision",
    ),
]:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen([command, *arguments.split()], **pipes) as server:
        try:
            links = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stdout)
            address = next(filter(None, links))[0]
            while not any(
                c.status == "LISTEN" for c in psutil.Process(server.pid).net_connections()
            ):
                assert server.poll() is None, arguments
                time.sleep(0.1)  # JupyterLab prints its link before it listens.
            with direct.open(address + route, timeout=120) as answer:
                assert expected in answer.read().decode(), arguments
        finally:
            server.terminate()
            time.sleep(2)
            server.kill()  # JupyterLab does not exit if the signal finds it in the middle of a request.
print("The installed package works.")
