"""While a transform runs, each of the user's functions that it meets has its rewritten code.

The function stays the same object, so a method, a property, an operator and a callback are all reached
however they are called. Outside a run the hooks do nothing, so other threads notice no change.
"""

import functools
import threading
from types import CodeType, FunctionType
from typing import Any

from workbench.tracing.lines import author_of, is_rewritten, names_in
from workbench.tracing.runs import Run
from workbench.tracing.source.rewriting import Rewritten, rewritten

MOST_CODE = 4096

_LOCK = threading.Lock()
# For each function that has its rewritten code: its own, and the number of runs that follow it.
_SWAPPED: dict[FunctionType, tuple[CodeType, int]] = {}
# By the id of the original code, which is held so that the id stays its own.
_CACHE: dict[int, tuple[CodeType, Rewritten | None]] = {}


def follow(run: Run, function: FunctionType) -> None:
    # The methods that a dataclass generates have no source, and only set and compare its fields.
    is_generated = "__create_fn__" in function.__code__.co_qualname
    if is_generated or author_of(function.__code__.co_filename) != "user":
        return
    with _LOCK:
        own, count = _SWAPPED.get(function, (function.__code__, 0))
        # It was defined by code that was rewritten.
        if is_rewritten(own):
            run.attributes |= names_in(own)
            return
        if (found := _CACHE.get(id(own))) is None:
            if len(_CACHE) >= MOST_CODE:
                del _CACHE[next(iter(_CACHE))]
            found = _CACHE[id(own)] = own, rewritten(own, function.__globals__)
        if (new := found[1]) is None:
            run.blind = True
            run.snapshots.recall()
            return
        _SWAPPED[function], function.__code__ = (own, count + 1), new.code
    run.swapped.append(function)
    run.attributes |= new.attributes
    for name in new.outer_names:
        cells = dict(zip(own.co_freevars, function.__closure__ or (), strict=True))
        run.note_store(
            *((cells[name], "cell_contents") if name in cells else (function.__globals__, name))
        )


def restore(run: Run) -> None:
    with _LOCK:
        for function in run.swapped:
            own, count = _SWAPPED.pop(function)
            if count > 1:
                _SWAPPED[function] = own, count - 1
            else:
                function.__code__ = own


def unnamed_methods(kind: type) -> list[Any]:
    """The functions of a class that Python calls though no line names them."""
    found = []
    for name, member in (item for base in kind.__mro__[:-1] for item in vars(base).items()):
        if isinstance(member, property):
            found += [member.fget, member.fset]
        elif isinstance(member, functools.cached_property):
            found.append(member.func)
        elif name.startswith("__") and name.endswith("__"):
            found.append(member)
    return [f for f in found if isinstance(f, FunctionType)]
