"""Work off the event loop, so that one visitor's sweep never freezes another's page."""

import logging
import sysconfig
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

# Enough for a class. In a small pool, a few long sweeps would leave the others queuing.
THREADS = ThreadPoolExecutor(256, thread_name_prefix="dashboard")
TURN = 0.4  # Seconds. Ordinary jobs must fit on a slow machine too, or they overlap and pile up.
_QUEUE, _turn = threading.Lock(), (threading.Event(), 0.0)
_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib")), str(Path(__file__).parents[2]), "<")


class Lane:
    """Runs its jobs one at a time, in the order in which they came."""

    def __init__(self) -> None:
        self._jobs, self._lock = deque[Callable[[], object]](), threading.Lock()

    def submit(self, job: Callable[[], object]) -> None:
        with self._lock:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                THREADS.submit(self._run)

    def _run(self) -> None:
        try:
            self._jobs[0]()
        except Exception as error:
            explain(error)
        with self._lock:
            self._jobs.popleft()
            if self._jobs:
                THREADS.submit(self._run)


@contextmanager
def in_turn() -> Iterator[None]:
    """Short jobs take turns, since thirty threads that fight over the GIL take twice as long in all.

    A job that runs on past its turn is a long one, and no longer holds up the rest.
    """
    global _turn
    with _QUEUE:
        over, deadline = _turn
        over.wait(deadline - time.monotonic())
        _turn = (done := threading.Event()), time.monotonic() + TURN
    try:
        yield
    finally:
        done.set()


def give_way() -> None:
    """Wait until nobody wants a turn, or for some seconds. What can come later calls this first."""
    deadline = time.monotonic() + 5
    while _QUEUE.locked() and time.monotonic() < deadline:
        time.sleep(0.1)


def explain(error: BaseException) -> str:
    """The sentence for the page. A fault of the workbench's own is logged too."""
    places = [(x.filename, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    words = error.msg if isinstance(error, SyntaxError) else str(error)
    if theirs := [place for place in places if not place[0].startswith(_LIBRARIES)]:
        path, line = theirs[-1]
        name = "the cell" if "ipykernel" in path else Path(path).name
        return f"{type(error).__name__} in {name}, line {line}: {words:.1000}"
    if isinstance(error, ValueError):
        return words
    logging.getLogger(__name__).error("A dashboard failed", exc_info=error)
    return f"The workbench failed with {type(error).__name__}: {words}."
