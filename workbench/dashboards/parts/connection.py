"""The Python half of ``browser/page.js``. It takes actions in order, and sends what they change."""

import base64
import json
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.dashboards.parts import scripts
from workbench.dashboards.parts.background import explain
from workbench.dashboards.parts.uploads import TOO_LARGE, File, Upload
from workbench.data.tables import MOST_BYTES

MOST_FILES = 4


class Connection:
    def __init__(self, dashboard: Any, send: Callable[[str], None]) -> None:
        self._dashboard, self._send = dashboard, send
        self._sent, self._lock = dict[str, str](), threading.Lock()
        self._arriving: dict[str, bytearray] = {}

    def receive(self, text: str) -> None:
        if (message := json.loads(text))["kind"] == "ping":
            self._send("{}")
        else:
            self._dashboard._actions.submit(partial(self._answer, **message))

    def publish(self, **more: Any) -> None:
        with self._lock:
            screen = self._dashboard._screen()
            gone = dict.fromkeys(self._sent.keys() - screen.keys())
            changes = gone | {key: x for key, x in screen.items() if self._sent.get(key) != x}
            self._sent = screen
            if changes or more:
                self._send(json.dumps({"changes": changes, **more}, ensure_ascii=False))

    def _answer(self, kind: str, id: str, **arguments: Any) -> None:
        dashboard, answer = self._dashboard, None
        try:
            answer = getattr(self, f"_on_{kind}")(**arguments)
        except Exception as error:
            dashboard._remarks = [explain(error)]
        if self not in dashboard._connections:  # The files come first, and then it is opened.
            return self._send(json.dumps({"done": id}))
        self.publish(done=id, answer=answer)
        dashboard._work.submit(dashboard._catch_up)

    def _on_open(self, link: dict[str, str], kept: dict[str, str], held: list[str]) -> None:
        """After a drop, the browser gives back all that it was told to keep, and its files."""
        dashboard = self._dashboard
        for name, setting in dashboard._settings.items():
            if name in kept and not setting.is_linked:
                value = setting.parse(kept[name])
                if isinstance(setting, Upload):
                    value = File(content=bytes(self._arriving.pop(name, b"")), **value)
                dashboard._set({name: value})
        if link:
            dashboard._open_link(link)
        if held:  # The old screen stays until the new one is whole.
            dashboard._catch_up()
        with self._lock:
            self._sent = dict.fromkeys([*self._sent, *held], "\0")
        dashboard._connections.add(self)

    def _on_set(self, name: str, value: str) -> None:
        if name in self._dashboard._names():
            self._dashboard._choose(name, value)

    def _on_do(self, name: str, **arguments: Any) -> None:
        about = [arguments["about"]] if "about" in arguments else []
        getattr(self._dashboard, f"_on_{name}")(arguments["value"], *about)

    def _on_piece(self, name: str, start: int, data: str) -> None:
        """The browser sends nothing of a file past the limit. The server does not count on that."""
        if name in self._arriving or len(self._arriving) < MOST_FILES:
            held = self._arriving.setdefault(name, bytearray())
            held[start:] = base64.b64decode(data)
            del held[MOST_BYTES + 1 :]

    def _on_upload(self, name: str, filename: str, size: int, error: str = "") -> None:
        content = bytes(self._arriving.pop(name, b""))[: None if size else 0]
        if max(size, len(content)) > MOST_BYTES:
            file = File(filename, b"", TOO_LARGE)
        elif error or len(content) != size:
            file = File(filename, b"", f"The browser could not read the file. {error} Try again.")
        else:
            file = File(filename, content)
        self._dashboard._take(name, file)

    def _on_save(self, name: str, step: int | None = None) -> str:
        return base64.b64encode(self._dashboard._file(name, step)).decode()

    def _on_script(self, name: str) -> str:
        """A notebook gets its scripts from the kernel, so that its file holds none of them."""
        return scripts.library(name)
