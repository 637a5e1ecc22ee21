"""A graph freezes what its function read of an object. So note that, and trace again when it differs."""

import functools
import random
import weakref
import zlib
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from workbench.arrays.devices import is_array, to_host
from workbench.tracing.graph import Graph
from workbench.tracing.lines import author_of_class
from workbench.tracing.source.binding import GENERATORS
from workbench.tracing.tracer import Tracer


class Guard:
    """What must be the same for a graph to serve another call."""

    def __init__(
        self, graph: Graph, before: dict[str, Any], after: dict[str, Any], drew: bool
    ) -> None:
        moved = {path for path in before | after if before.get(path) != after.get(path)}
        graph._drew |= drew or any(isinstance(after.get(path), Drawn) for path in moved)
        # The body itself changed these. A count of calls, or a log, makes no difference to the graph.
        # A count of steps that the body reads does, and then each call is traced.
        self._ignored = {path for path in moved if not _is_read(path, before, graph._attributes)}
        self._lists = tuple(
            path.removeprefix("len(")[:-1] + "["
            for path in self._ignored
            if path.startswith("len(")
        )
        self._graph, self._state = graph, before
        self._of_helpers = self._state_of_helpers(after)

    def _state_of_helpers(self, known: dict[str, Any]) -> dict[str, Any]:
        """That of the further objects which are named by the functions that the body called."""
        named = (item for helper in self._graph._helpers for item in objects_of(helper).items())
        return state_of(
            {name: x for name, x in named if name not in known and not isinstance(x, GENERATORS)}
        )

    def changes(self, state: dict[str, Any]) -> list[str]:
        if self._graph._drew:
            return ["it draws random numbers"]
        if self._graph._is_stale:
            return ["a variable that another thread read has changed"]
        new, old = state | self._state_of_helpers(state), self._state | self._of_helpers
        if new == old:
            return []
        paths = (p for p in new | old if p not in self._ignored and not p.startswith(self._lists))
        return [f"{path}: has changed" for path in paths if new.get(path) != old.get(path)]


def _is_read(path: str, before: dict[str, Any], attributes: set[str] | None) -> bool:
    name = path.rpartition(".")[2].partition("[")[0]
    return path in before and not path.startswith("len(") and name in (attributes or ())


class Drawn(str):
    """The state of a generator."""


def global_draws() -> tuple[Any, ...]:
    """The state of NumPy's and Python's own generators."""
    return _drawn(np.random.mtrand.get_bit_generator()), random.getstate()


def _drawn(generator: Any) -> Drawn:
    if isinstance(generator, random.Random):
        return Drawn(hash(generator.getstate()))
    bits = getattr(generator, "bit_generator", getattr(generator, "_bit_generator", generator))
    parts = bits.state["state"].values()
    return Drawn([part.tobytes() if isinstance(part, np.ndarray) else part for part in parts])


def objects_of(f: Any) -> dict[str, Any]:
    """The objects that a function has at hand without being given them."""
    if isinstance(f, MethodType):
        return objects_of(f.__func__) | {"self": f.__self__}
    if isinstance(f, functools.partial):
        return objects_of(f.func) | _only_objects(dict(enumerate(f.args)) | f.keywords)
    if wrapped := getattr(f, "__wrapped__", None):
        return objects_of(wrapped)
    if not isinstance(f, FunctionType):
        return {"self": f}
    named = {name: f.__globals__.get(name) for name in f.__code__.co_names}
    for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
        if cell != type(cell)():  # It is empty until its name is set.
            named[name] = cell.cell_contents
    return _only_objects(named)


def _only_objects(named: dict[Any, Any]) -> dict[str, Any]:
    return {
        str(name): x for name, x in named.items() if _has_attributes(x) or isinstance(x, GENERATORS)
    }


def _is_users(kind: type) -> bool:
    return author_of_class(kind) == "user"


def _has_attributes(x: Any) -> bool:
    return isinstance(x, SimpleNamespace) or _is_users(x if isinstance(x, type) else type(x))


def state_of(objects: dict[str, Any]) -> dict[str, Any]:
    """Something to compare for each number, array and other thing that the objects hold, by its path."""
    state: dict[str, Any] = {}
    waiting, met = list(objects.items()), set()
    while waiting:
        path, x = waiting.pop()
        if isinstance(x, Tracer):  # An earlier trace left it there.
            continue
        if x is None or isinstance(x, int | float | complex | str | bytes | np.generic):
            state[path] = type(x), repr(x)
        elif is_array(x) or hasattr(type(x), "to_numpy"):
            array = np.ascontiguousarray(to_host(x))
            state[path] = (
                x.shape,
                array.dtype,
                zlib.crc32(array.tobytes()),
            )
        elif isinstance(x, GENERATORS):
            state[path] = _drawn(x)
        elif id(x) in met:
            continue
        elif isinstance(x, list | tuple | dict):
            met.add(id(x))
            state[f"len({path})"] = len(x)
            waiting += [
                (f"{path}[{k!r}]", v)
                for k, v in (x.items() if isinstance(x, dict) else enumerate(x))
            ]
        elif _has_attributes(x):
            met.add(id(x))
            state[path] = type(x)
            waiting += [(f"{path}.{name}", value) for name, value in _attributes(x).items()]
        else:
            state[path] = _Identity(x)
    return state


def _attributes(x: Any) -> dict[str, Any]:
    """Its own, in slots too, and the plain values that its classes hold."""
    found, is_class = {}, isinstance(x, type)
    for kind in filter(_is_users, reversed((x if is_class else type(x)).__mro__)):
        for name, value in vars(kind).items():
            is_slot = type(value).__name__ == "member_descriptor"
            if not name.startswith(("__", "_abc_")) and (
                is_slot or not hasattr(type(value), "__get__")
            ):
                found[name] = getattr(x, name, None)
    return found if is_class else found | getattr(x, "__dict__", {})


class _Identity:
    """Equal for the same object. It is held weakly where it can be, so that it keeps no instance alive."""

    def __init__(self, x: Any) -> None:
        x = x.__func__ if isinstance(x, MethodType) else x
        self.get = weakref.ref(x) if type(x).__weakrefoffset__ else lambda: x

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.get() is other.get()
