"""A visitor without a browser: it speaks Bokeh's protocol, so a hundred fit beside the server."""

import asyncio
import json
import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from tornado.httpclient import AsyncHTTPClient, HTTPRequest
from tornado.websocket import websocket_connect

PATIENCE = 120


def _models(tree: Any) -> Iterator[dict]:
    if isinstance(tree, dict) and "attributes" in tree:
        yield tree
    for child in (
        tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    ):
        yield from _models(child)


class Visitor:
    """It does what ``browser/line.js`` does, with its pings."""

    async def open(self, address: str, route: str) -> "Visitor":
        """Load the page, and wait for its first result."""
        client = AsyncHTTPClient(max_clients=128)
        page = await client.fetch(address + route, request_timeout=PATIENCE)
        token = re.findall(r'"token":\s*"([^"]+)"', page.body.decode())[0]
        path, _, query = route.partition("?")
        url = f"{address.replace('http', 'ws')}{path}/ws"
        request = HTTPRequest(url, request_timeout=PATIENCE, connect_timeout=PATIENCE)
        self._socket = await websocket_connect(request, subprotocols=["bokeh", token])
        self._socket.protocol.set_nodelay(True)  # As browsers do.
        await self._wait_for('"ACK"')
        self._send("PULL-DOC-REQ", {})
        self._models = [*_models(json.loads(await self._wait_for('"roots"')))]
        self._component = next((x["id"] for x in self._models if "esm" in x["attributes"]), "")
        self._event("document_ready")
        self._pings = asyncio.ensure_future(self._begin(dict(parse_qsl(query))))
        await self._wait_for("Gradient check: ")
        return self

    async def checked(self) -> None:
        """A gradient check may follow its result."""
        if "Gradient check: running" in self._last:
            await self._wait_for("Gradient check: right")

    async def move(self, slider: str, stop: int) -> float:
        """Seconds until the result has come, which always changes the printed code."""
        began = time.perf_counter()
        self._set(slider, stop)
        await self._wait_for("The same in Python")
        return time.perf_counter() - began

    def leave(self) -> None:
        self._pings.cancel()
        self._socket.close()

    async def _begin(self, link: dict[str, str]) -> None:
        self._tell(kind="open", id="0", link=link, kept={}, held=[])
        while True:
            await asyncio.sleep(2.5)
            self._tell(kind="ping")

    def _set(self, slider: str, stop: int) -> None:
        self._tell(kind="set", id="1", name=slider, value=str(stop))

    def _tell(self, **message: Any) -> None:
        self._event("data_event", model={"id": self._component}, data=json.dumps(message))

    def _event(self, name: str, **values: Any) -> None:
        event = {
            "type": "event",
            "name": name,
            "values": {"type": "map", "entries": [*values.items()]},
        }
        self._patch(kind="MessageSent", msg_type="bokeh_event", msg_data=event)

    def _patch(self, **event: Any) -> None:
        self._send("PATCH-DOC", {"events": [event]})

    def _send(self, kind: str, content: dict) -> None:
        for part in ({"msgid": str(time.time_ns()), "msgtype": kind}, {}, content):
            self._socket.write_message(json.dumps(part))

    async def _wait_for(self, words: str) -> str:
        async with asyncio.timeout(PATIENCE):
            while (frame := await self._socket.read_message()) is not None:
                if isinstance(frame, str) and words in frame:
                    self._last = frame
                    return frame
        raise ConnectionError("The server closed the connection.")


class ReleasedVisitor(Visitor):
    """For the last release, where each control is a model."""

    async def _begin(self, link: dict[str, str]) -> None:
        pass

    def _set(self, slider: str, stop: int) -> None:
        each = (model["attributes"] for model in self._models)
        (found,) = (x for x in each if f"setting-{slider}" in x.get("css_classes", ()))
        self._patch(kind="ModelChanged", model={"id": found["data"]["id"]}, attr="value", new=stop)
