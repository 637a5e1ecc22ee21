"""Remember what is slow to compute, for as long as it can be of use and no longer.

A result from built-in data serves the whole class. One from a visitor's own table must go when that
table does, so it is filed under the table's identity, and never keeps the table alive.
"""

import threading
import weakref
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_of_own_tables: dict[int, dict[Callable[..., Any], Callable[..., Any]]] = {}


def _slots(count: int) -> Callable[..., tuple[threading.Lock, list[Any]]]:
    return lru_cache(count)(lambda *key: (threading.Lock(), []))


def remember(function: Function) -> Function:
    """Cache ``function(data, *settings)``. Visitors who ask at the same time wait for one result."""
    shared = _slots(128)

    @wraps(function)
    def remembering(data: Any, *settings: Any) -> Any:
        if isinstance(data, str):
            lock, found = shared(data, *settings)
        else:
            if id(data) not in _of_own_tables:
                weakref.finalize(data, _of_own_tables.pop, id(data), None)
            caches = _of_own_tables.setdefault(id(data), {})
            lock, found = caches.setdefault(function, _slots(3))(*settings)
        with lock:
            if not found:
                found.append(function(data, *settings))
        return found[0]

    return remembering  # type: ignore[return-value]


def forget(data: Any) -> None:
    """A table that is handed over again may have been changed in the meantime."""
    _of_own_tables.get(id(data), {}).clear()
