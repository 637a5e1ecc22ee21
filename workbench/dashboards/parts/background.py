"""Compute off the event loop, so that one visitor's sweep never freezes another's page."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import panel as pn

PATIENCE = 0.25  # Seconds before a progress bar shows. Each change of it costs the page a layout.

# Enough for a class. In asyncio's own small pool, a few long sweeps would leave the others queuing.
_THREADS = ThreadPoolExecutor(128, thread_name_prefix="dashboard")
TURN = 0.4  # Seconds. Ordinary jobs must fit on a slow machine too, or they overlap and pile up.
_QUEUE, _turn = threading.Lock(), (threading.Event(), 0.0)


def in_thread(job: Callable[[], Any]) -> asyncio.Future[Any]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, job)


def _in_turn(job: Callable[[], Any]) -> Any:
    """Short jobs take turns, since thirty threads that fight over the GIL take twice as long in all.

    A job that runs on past its turn is a long one, and no longer holds up the rest.
    """
    global _turn
    with _QUEUE:
        over, deadline = _turn
        over.wait(deadline - time.monotonic())
        _turn = (done := threading.Event()), time.monotonic() + TURN
    try:
        return job()
    finally:
        done.set()


def explain(error: Exception) -> str:
    """The sentence for the page. Anything but a refusal of bad input is a fault, so it is logged too."""
    if isinstance(error, ValueError):
        return str(error)
    logging.getLogger(__name__).error("A dashboard failed", exc_info=error)
    return f"The workbench failed with {type(error).__name__}: {error}."


class Background:
    """Runs one job at a time. Of the jobs that arrive meanwhile, only the newest is kept.

    A job runs in a thread and must not touch the page. It returns a function that does, which is
    called on the page's own thread.
    """

    def __init__(self, on_busy: Callable[[bool], None]) -> None:
        self._on_busy = on_busy
        self._waiting: Callable[[], Callable[[], None]] | None = None
        self._running, self._cancels = False, 0

    def cancel(self) -> None:
        """No job that was submitted so far will touch the page."""
        self._waiting = None
        self._cancels += 1

    def submit(self, job: Callable[[], Callable[[], None]]) -> None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:  # A plain script has no page to keep alive, and expects the result.
            return self._apply(job(), self._cancels)
        self._waiting = job
        if not self._running:
            self._running = True
            pn.state.execute(self._drain)

    async def _drain(self) -> None:
        try:
            while job := self._waiting:
                self._waiting, cancels = None, self._cancels
                work = in_thread(partial(_in_turn, job))
                if not (await asyncio.wait([work], timeout=PATIENCE))[0]:
                    pn.state.execute(partial(self._on_busy, True), schedule=True)
                pn.state.execute(partial(self._apply, await work, cancels), schedule=True)
        finally:
            self._running = False

    def _apply(self, finish: Callable[[], None], cancels: int) -> None:
        with pn.io.hold():
            if cancels == self._cancels:
                finish()
            self._on_busy(self._running and self._waiting is not None)
