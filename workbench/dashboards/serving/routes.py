"""What one process answers: the pages, their scripts, and the password's form."""

import gzip
import hashlib
import hmac
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bokeh.server.auth_provider import AuthProvider
from bokeh.server.tornado import BokehTornado
from panel.io.application import build_applications
from tornado.web import RequestHandler, authenticated

from workbench.dashboards import site
from workbench.dashboards.parts import scripts
from workbench.dashboards.parts.dashboard import Dashboard

SCRIPTS = {f"js/{path.name}": path for path in scripts.BOKEH.glob("*.min.js")} | {
    f"extensions/panel/{path.relative_to(scripts.PANEL).as_posix()}": path
    for path in (
        scripts.PANEL / "panel.min.js",
        scripts.PLOTLY,
        *scripts.PANEL.glob("bundled/reactiveesm/**/*.js"),
    )
}


class Site(BokehTornado):
    """Every address that it gives out is relative, so a proxy may keep its path prefix or drop it."""

    def __init__(
        self,
        pages: Sequence[type[Dashboard]],
        password: str | None,
        origins: list[str],
        prefix: str,
    ) -> None:
        routes: dict[str, Any] = {}
        for kind in pages:
            for route in {kind._route, kind._route.replace("-", "_")}:
                routes[f"/{quote(route)}"] = lambda kind=kind: site.page(kind, pages)
        self.pages, self.lock, self.public_prefix = pages, _Lock(password), prefix
        super().__init__(
            build_applications(routes, location=False),
            extra_websocket_origins=origins,
            auth_provider=self.lock,
            include_headers=[],
            include_cookies=[],
            compress_response=True,
        )
        known = "|".join(map(re.escape, SCRIPTS))
        handlers = {"/": _Home, "/(login|logout)": _Door, f"/static/({known})": _Script}
        self.add_handlers(".*", [*handlers.items(), (f"({re.escape(prefix)}|/[^/]+/)", _Slash)])

    @property
    def visitors(self) -> int:
        return len(self._clients)

    def find_handler(self, request: Any, **options: Any) -> Any:
        if request.path.startswith(f"{self.public_prefix}/"):
            request.path = request.path.removeprefix(self.public_prefix)
        return super().find_handler(request, **options)


class _Lock(AuthProvider):
    """The cookie comes from the password alone, so it holds for every worker, and after a restart."""

    def __init__(self, password: str | None) -> None:
        super().__init__()
        self.password = (password or "").encode()
        key = hashlib.pbkdf2_hmac(
            "sha512", self.password, b"Gradient Workbench", 200_000 if password else 1
        )
        # Cookies ignore the port, and two classes on one computer must not sign each other out.
        self.cookie, self.key = f"workbench-{key[:4].hex()}", key[4:].hex()

    def get_user(self, handler: RequestHandler) -> str | None:
        is_in = hmac.compare_digest(handler.get_cookie(self.cookie, "").encode(), self.key.encode())
        return "class" if is_in or not self.password else None

    def get_login_url(self, handler: RequestHandler) -> str:
        """Each tab's link travels in its own address. Panel puts a dot before this."""
        link = f"{handler.request.path[1:]}?{handler.request.query}".rstrip("?")
        return f"/login?next={quote(link, safe='')}"


class _Home(RequestHandler):
    application: Site

    def get_current_user(self) -> str | None:
        return self.application.lock.get_user(self)

    def get_login_url(self) -> str:
        return f".{self.application.lock.get_login_url(self)}"

    @authenticated
    def get(self) -> None:
        self.write(site.SHELL.render(menu=self.application.pages))


class _Door(_Home):
    def get(self, which: str) -> None:
        if which == "logout":
            self.clear_cookie(self.application.lock.cookie)
            return self.redirect("./")
        self._enter() if self.current_user else self.write(site.SHELL.render())

    def post(self, which: str) -> None:
        lock = self.application.lock
        if not hmac.compare_digest(self.get_argument("password", "").encode(), lock.password):
            return self.write(site.SHELL.render(is_wrong=True))
        self.set_cookie(lock.cookie, lock.key, httponly=True, samesite="Lax", expires_days=1)
        self._enter()

    def _enter(self) -> None:
        self.redirect(f"./{quote(self.get_argument('next', '').lstrip('/'), safe='?&=%+')}")


class _Slash(RequestHandler):
    """Relative addresses need a slash after the prefix, and none after a page."""

    def get(self, path: str) -> None:
        name, query = path.strip("/").rpartition("/")[2], self.request.query
        place = f"../{quote(name)}" if path.endswith("/") else f"./{quote(name)}/"
        self.redirect(f"{place}?{query}".rstrip("?"))


class _Script(RequestHandler):
    """It is compressed once for the whole class. Its address names its version, so browsers keep it."""

    def get(self, name: str) -> None:
        self.set_header("Content-Type", "text/javascript; charset=utf-8")
        self.set_header("Cache-Control", "max-age=31536000, immutable")
        if is_packed := "gzip" in self.request.headers.get("Accept-Encoding", ""):
            self.set_header("Content-Encoding", "gzip")
        self.write(packed(SCRIPTS[name]) if is_packed else SCRIPTS[name].read_bytes())

    def compute_etag(self) -> None:
        return None


@cache
def packed(path: Path) -> bytes:
    return gzip.compress(path.read_bytes(), 6)
