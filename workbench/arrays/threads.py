"""Share independent pieces of work over one pool of threads.

Kernels release the GIL, so plain threads run them in parallel. Numba's own ``parallel=True`` is
not used: its fallback threading layer aborts the process when two threads enter it, as a server's
do. Pieces never share a sum, so results do not depend on the number of threads.
"""

import concurrent.futures
import os
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

Piece = TypeVar("Piece")

# Large enough to hide the cost of a Python call, and small enough for a copy to stay in cache.
ELEMENTS_PER_PIECE = 1 << 18


def thread_count() -> int:
    """The number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool() -> concurrent.futures.Executor:
    workers = max(1, thread_count() - 1)
    return concurrent.futures.ThreadPoolExecutor(workers, thread_name_prefix="workbench")


if hasattr(os, "register_at_fork"):  # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _submit(task: Callable[[int], None], number: int) -> concurrent.futures.Future | None:
    """None once the main thread has ended: Python then closes every pool, and allows no new one."""
    try:
        return _pool().submit(task, number)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return None


def run_in_threads(work: Callable[[Piece], object], pieces: Iterable[Piece]) -> None:
    """Call ``work`` on every piece. The caller works too, so a busy pool never blocks it."""
    pieces = list(pieces)
    count = min(thread_count(), len(pieces))
    # Each thread starts on a stretch of its own. Side by side, they would fault in the same pages.
    queues = [
        deque(pieces[k * len(pieces) // count : (k + 1) * len(pieces) // count])
        for k in range(count)
    ]

    def drain(own: int) -> None:
        for k, queue in enumerate(queues[own:] + queues[:own]):
            while True:
                try:
                    piece = queue.pop() if k else queue.popleft()
                except IndexError:
                    break
                work(piece)

    helpers = [helper for k in range(1, count) if (helper := _submit(drain, k))]
    try:
        drain(0)
    finally:
        for queue in queues:
            queue.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
