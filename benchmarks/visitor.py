"""A visitor without a browser: it speaks Bokeh's protocol, so thirty fit beside the server."""

import asyncio
import json
import re
import time
from collections.abc import Iterator
from typing import Any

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
    async def open(self, address: str, route: str) -> "Visitor":
        """Load the page, and wait for its first result."""
        page = await AsyncHTTPClient(max_clients=64).fetch(
            address + route, request_timeout=PATIENCE
        )
        token = re.findall(r'"token":\s*"([^"]+)"', page.body.decode())[0]
        url = f"{address.replace('http', 'ws')}{route.partition('?')[0]}/ws"
        request = HTTPRequest(url, request_timeout=PATIENCE, connect_timeout=PATIENCE)
        self._socket = await websocket_connect(request, subprotocols=["bokeh", token])
        self._socket.protocol.set_nodelay(True)  # As browsers do.
        await self._wait_for('"ACK"')
        self._send("PULL-DOC-REQ", {})
        self._models = [*_models(json.loads(await self._wait_for('"roots"')))]
        ready = {
            "type": "event",
            "name": "document_ready",
            "values": {"type": "map", "entries": []},
        }
        self._patch(kind="MessageSent", msg_type="bokeh_event", msg_data=ready)
        await self._wait_for("Gradient check: ")
        return self

    async def move(self, slider: str, stop: int) -> float:
        """Seconds until the result has come, which always changes the printed code."""
        (model,) = (
            m for m in self._models if f"setting-{slider}" in m["attributes"].get("css_classes", ())
        )
        began = time.perf_counter()
        self._patch(
            kind="ModelChanged",
            model={"id": model["attributes"]["data"]["id"]},
            attr="value",
            new=stop,
        )
        await self._wait_for("The same in Python")
        return time.perf_counter() - began

    def leave(self) -> None:
        self._socket.close()

    def _patch(self, **event: Any) -> None:
        self._send("PATCH-DOC", {"events": [event]})

    def _send(self, kind: str, content: dict) -> None:
        for part in ({"msgid": str(time.time_ns()), "msgtype": kind}, {}, content):
            self._socket.write_message(json.dumps(part))

    async def _wait_for(self, words: str) -> str:
        async with asyncio.timeout(PATIENCE):
            while (frame := await self._socket.read_message()) is not None:
                if isinstance(frame, str) and words in frame:
                    return frame
        raise ConnectionError("The server closed the connection.")
