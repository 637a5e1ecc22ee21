"""Compute off the event loop, so that one visitor's sweep never freezes another's page."""

import asyncio
from collections.abc import Callable
from functools import partial

import panel as pn

PATIENCE = 0.25  # Seconds before a progress bar shows. Each change of it costs the page a layout.


class Background:
    """Runs one job at a time. Of the jobs that arrive meanwhile, only the newest is kept.

    A job runs in a thread and must not touch the page. It returns a function that does, which is
    called on the page's own thread.
    """

    def __init__(self, on_busy: Callable[[bool], None]) -> None:
        self._on_busy = on_busy
        self._waiting: Callable[[], Callable[[], None]] | None = None
        self._running = False

    def submit(self, job: Callable[[], Callable[[], None]]) -> None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:  # A plain script has no page to keep alive, and expects the result.
            return self._apply(job())
        self._waiting = job
        if not self._running:
            self._running = True
            pn.state.execute(self._drain)

    async def _drain(self) -> None:
        try:
            while job := self._waiting:
                self._waiting = None
                work = asyncio.ensure_future(asyncio.to_thread(job))
                if not (await asyncio.wait([work], timeout=PATIENCE))[0]:
                    pn.state.execute(partial(self._on_busy, True), schedule=True)
                pn.state.execute(partial(self._apply, await work), schedule=True)
        finally:
            self._running = False

    def _apply(self, finish: Callable[[], None]) -> None:
        with pn.io.hold():
            finish()
            self._on_busy(self._running and self._waiting is not None)
