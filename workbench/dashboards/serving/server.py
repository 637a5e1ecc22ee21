"""Serve the site to this computer, or to a class.

Python answers on one core, so several processes take visitors from one socket. They share nothing else. A
visit lives in the process that holds its connection, and its browser can hand all of it to another.
"""

import asyncio
import contextlib
import errno
import gc
import ipaddress
import multiprocessing
import os
import socket
import sys
import threading
import warnings
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import panel as pn
import psutil
from bokeh.server.server import BaseServer
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.iostream import IOStream

from workbench.arrays.threads import thread_count
from workbench.dashboards import site
from workbench.dashboards.serving.loading import CannotServeError, pages_in
from workbench.dashboards.serving.routes import Site

OPEN_TO_ALL = (
    "Warning: there is no password, so anyone who can reach this address can use the dashboards. "
    "Add --password."
)
CAN_SHARE = sys.platform != "win32"


def serve(
    files: Sequence[Path],
    *,
    address: str,
    port: int,
    password: str | None,
    public_url: str | None,
    workers: int | None,
    open_browser: bool,
) -> None:
    """Serve until interrupted. Port 0 picks a free one."""
    pages, listener = pages_in(files), _listening(address, port)
    bound, port = listener.getsockname()
    hosts = hosts_of(address, bound)
    origins, prefix = [f"{host}:{port}" for host in (*hosts, *_other_names(bound))], ""
    if public_url:
        public = urlsplit(public_url)
        # Bokeh takes an origin that names no port to be on 80, even under https.
        origins += [
            f"{public.hostname}:{public.port or 80}",
            f"{public.hostname}:{public.port or 443}",
        ]
        prefix = public.path.rstrip("/")
    if (workers or 1) > 1 and not CAN_SHARE:
        print(
            "Processes cannot share a port on this system, so there is one worker.", file=sys.stderr
        )
    for _ in range((workers or min(thread_count(), 4)) - 1 if CAN_SHARE else 0):
        # A fork would copy the threads' locks, but not the threads.
        arguments = files, listener, password, origins, prefix
        multiprocessing.get_context("spawn").Process(
            target=_assist, args=arguments, daemon=True
        ).start()

    links = [f"http://{host}:{port}/" for host in hosts]
    print(f"Gradient Workbench is at {links[0]} (Ctrl-C stops it)")
    for kind in pages[: -len(site.DASHBOARDS)]:
        print(f"{kind._title} is at {links[0]}{kind._route}")
    if public_url or bound != "127.0.0.1":
        others = [public_url] if public_url else [x for x in links if "//127.0.0.1:" not in x]
        print(
            f"Students open {' or '.join(others)}" if others else "This computer is on no network."
        )
        if not password:
            print(OPEN_TO_ALL, file=sys.stderr)
    sys.stdout.flush()
    if open_browser:
        threading.Thread(target=webbrowser.open, args=[links[0]], daemon=True).start()
    threading.Thread(target=_warm_up, daemon=True).start()
    with contextlib.closing(listener):
        _run(pages, listener, password, origins, prefix)


def _assist(files: Sequence[Path], *arguments: Any) -> None:
    """A further worker. It joins in once it is warm, and ends when the first does, however that ends."""
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=lambda: os._exit(parent.join() or 0), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        pages = pages_in(files)
        _warm_up()
        _run(pages, *arguments)


def _run(*arguments: Any) -> None:
    with asyncio.Runner(
        loop_factory=asyncio.SelectorEventLoop
    ) as runner:  # Windows' own has no readers.
        runner.run(_answer(*arguments))


async def _answer(pages: Any, listener: socket.socket, *options: Any) -> None:
    # These quote a visitor's cells, which belong on the page and not in the log.
    warnings.filterwarnings("ignore", ".*If they differ, rename one")
    pn.config.browser_info = False
    http = HTTPServer(application := Site(pages, *options))
    BaseServer(IOLoop.current(), application, http).start()
    listener.setblocking(False)
    loop, knocked = asyncio.get_running_loop(), asyncio.Event()
    while True:
        loop.add_reader(listener, knocked.set)
        await knocked.wait()
        loop.remove_reader(listener)
        knocked.clear()
        # The worker with the fewest visitors gets to the door first. The system would favour one of them.
        await asyncio.sleep(min(application.visitors, 100) / 4000)
        with contextlib.suppress(OSError):  # Another was quicker, or the visitor has gone.
            for _ in range(4):
                connection, address = listener.accept()
                http.handle_stream(IOStream(connection), address)


def _warm_up() -> None:
    """Compile the kernels and fill the caches while the first visitor is still on the home page."""
    for kind in site.DASHBOARDS:
        kind._for_everyone(kind._defaults())
    gc.freeze()  # Bokeh collects garbage whenever a visitor leaves. It need not search the libraries.


def _listening(address: str, port: int) -> socket.socket:
    try:
        return socket.create_server((address, port), backlog=1024)
    except (OSError, TypeError) as error:  # A name that cannot be encoded gives the second.
        if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            message = f"Port {port} is taken or reserved. Choose another with --port."
        else:
            message = (
                f"Cannot serve on {address!r}: {error}. Give --address one of this computer's "
                "IPv4 addresses, or 0.0.0.0 for all of them."
            )
        raise CannotServeError(message) from None


def hosts_of(address: str, bound: str) -> list[str]:
    """What to put in a link. 0.0.0.0 is no place to go to: it stands for every interface's address."""
    if not ipaddress.ip_address(bound).is_unspecified:
        return list(dict.fromkeys([address.lower(), bound]))
    cards = (each for card in psutil.net_if_addrs().values() for each in card)
    found = [each.address for each in cards if each.family == socket.AF_INET]
    return ["127.0.0.1", *(host for host in found if not ipaddress.ip_address(host).is_loopback)]


def _other_names(bound: str) -> list[str]:
    """Further names that a browser may have used for this computer."""
    own = socket.gethostname().lower()
    return ["localhost"] if bound == "127.0.0.1" else ["localhost", own, f"{own}.local"]
