"""Serve the site to this computer, or to a class."""

import errno
import gc
import ipaddress
import secrets
import socket
import sys
import threading
import warnings
import webbrowser
from pathlib import Path
from typing import Any

import panel as pn
import psutil

from workbench.dashboards import site
from workbench.dashboards.parts import shell

LOGIN = str(Path(__file__).with_name("parts") / "login.html")
OPEN_TO_ALL = (
    "Warning: there is no password, so anyone who can reach this address can use the dashboards. "
    "Add --password."
)


class CannotListenError(OSError):
    """The address or the port cannot be used. The message says which, and what to give instead."""


def serve(*, address: str, port: int, password: str | None, open_browser: bool) -> None:
    """Serve until interrupted. Port 0 picks a free one."""
    bound, port = _try_listening(address, port)
    hosts = hosts_of(address, bound)
    # These quote a visitor's cells, which belong on the page and not in the log.
    warnings.filterwarnings("ignore", ".*If they differ, rename one")
    routes: dict[str, Any] = {"/": site.home_page}
    for kind in site.DASHBOARDS:
        routes[f"/{kind._route}"] = lambda kind=kind: site.page(kind)
    lock: dict[str, Any] = {
        "basic_auth": {"class": password},
        "cookie_secret": secrets.token_hex(32),
        "login_template": LOGIN,
        "logout_template": LOGIN,
    }
    server: Any = pn.serve(
        routes,
        address=bound,
        port=port,
        websocket_origin=[f"{host}:{port}" for host in (*hosts, *_other_names(bound))],
        title=shell.NAME,
        show=False,
        start=False,
        verbose=False,
        **(lock if password else {}),
    )
    gc.freeze()  # Bokeh collects garbage whenever a visitor leaves. It need not search the libraries.
    threading.Thread(target=site.warm_up, daemon=True).start()
    server.start()
    links = [f"http://{host}:{port}/" for host in hosts]
    print(f"Gradient Workbench is at {links[0]} (Ctrl-C stops it)", flush=True)
    if bound != "127.0.0.1":
        others = [link for link in links if "//127.0.0.1:" not in link]
        print(
            f"Students open {' or '.join(others)}" if others else "This computer is on no network."
        )
        if not password:
            print(OPEN_TO_ALL, file=sys.stderr)
        sys.stdout.flush()
    if open_browser:
        threading.Thread(target=webbrowser.open, args=[links[0]], daemon=True).start()
    server.io_loop.start()


def _try_listening(address: str, port: int) -> tuple[str, int]:
    """The numeric address and the port that a server would get."""
    try:
        with socket.create_server((address, port)) as probe:
            return probe.getsockname()
    except (OSError, TypeError) as error:  # A name that cannot be encoded gives the second.
        if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            message = f"Port {port} is taken or reserved. Choose another with --port."
        else:
            message = (
                f"Cannot serve on {address!r}: {error}. Give --address one of this computer's "
                "IPv4 addresses, or 0.0.0.0 for all of them."
            )
        raise CannotListenError(message) from None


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
