"""A graph freezes what its function read of an object. So note that, and trace again when it differs."""

import argparse
import functools
import weakref
import zlib
from collections import deque
from collections.abc import Iterator
from types import (
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.devices import is_array, to_host
from workbench.tracing.graph import Graph
from workbench.tracing.lines import author_of_class, named_by
from workbench.tracing.source.chance import GENERATORS, state_of_generator
from workbench.tracing.tracer import Tracer

# By a path such as "self.layers[0].weights".
State: TypeAlias = dict[str, Any]

# Most of what a function names is of these types, and is passed over quickly.
_COMMON = {FunctionType, ModuleType, np.ndarray, float, int, str, dict, list, tuple}


class Guard:
    """What must be the same for a graph to serve another call."""

    def __init__(self, graph: Graph, objects: dict[str, Any], before: State) -> None:
        after = state_of(objects)
        generators = (place for place, x in after.items() if isinstance(x, Drawn))
        graph._drew |= any(before.get(place, after[place]) != after[place] for place in generators)
        self._graph = graph
        self._state = self._state_now(objects)
        # If the body changes what it reads, such as a count of steps, the next call is traced too.
        if graph._attributes is not None:
            self._state |= {place: before[place] for place in self._state.keys() & before.keys()}

    def _state_now(self, objects: dict[str, Any]) -> State:
        named = {k: x for helper in self._graph._helpers for k, x in objects_of(helper).items()}
        state = state_of(named | objects, self._graph._attributes)
        return {place: x for place, x in state.items() if not isinstance(x, Drawn)}

    def changes(self, objects: dict[str, Any]) -> list[str]:
        if self._graph._drew:
            return ["it draws random numbers"]
        if self._graph._is_stale:
            return ["a variable that another thread read has changed"]
        if (new := self._state_now(objects)) == (old := self._state):
            return []
        return [f"{at}: has changed" for at in new | old if new.get(at) != old.get(at)][:3]


class Drawn(str):
    """The state of a generator."""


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
    return _only_objects(named_by(f))


def _only_objects(named: dict[Any, Any]) -> dict[str, Any]:
    kinds = (MethodType, *GENERATORS)
    rare = [(k, x) for k, x in named.items() if type(x) not in _COMMON]
    return {str(k): x for k, x in rare if isinstance(x, kinds) or _has_attributes(x)}


def _is_users(kind: type) -> bool:
    return author_of_class(kind) == "user"


def _has_attributes(x: Any) -> bool:
    is_namespace = isinstance(x, SimpleNamespace | argparse.Namespace)
    return is_namespace or _is_users(x if isinstance(x, type) else type(x))


def state_of(objects: dict[str, Any], names: set[str] | None = None) -> State:
    """Something to compare for all that the objects hold, under these attributes or under any."""
    state: State = {}
    waiting, met = list(objects.items()), {}
    while waiting:
        place, x = waiting.pop()
        if (summary := _summary(x)) is not None:
            state[place] = summary
        # An earlier trace may have left a tracer there.
        elif not isinstance(x, Tracer) and id(x) not in met:
            met[id(x)], parts = x, list(_parts(place, x, names))
            state[place] = (
                (type(x), len(x)) if isinstance(x, list | tuple | deque | dict) else type(x)
            )
            waiting += parts
    return state


def _summary(x: Any) -> Any:
    """None for what has parts to look at."""
    if x is None or isinstance(x, int | float | complex | str | bytes | np.generic):
        return type(x), repr(x)
    if is_array(x) or hasattr(type(x), "iloc"):
        array = to_host(x)
        return array.shape, array.dtype, zlib.crc32(array.tobytes())
    if hasattr(type(x), "tocoo"):
        return tuple(map(_summary, (x.tocoo().data, *x.tocoo().coords)))
    if isinstance(x, set):
        return frozenset(x)
    if isinstance(x, GENERATORS):
        return Drawn(state_of_generator(x))
    has_parts = isinstance(x, list | tuple | deque | dict | MethodType | Tracer) or _has_attributes(
        x
    )
    return None if has_parts else _Identity(x)


def _parts(place: str, x: Any, names: set[str] | None) -> Iterator[tuple[str, Any]]:
    if isinstance(x, MethodType):
        yield f"{place}.__func__", x.__func__
        yield f"{place}.__self__", x.__self__
    if isinstance(x, list | tuple | deque | dict):
        for key, part in x.items() if isinstance(x, dict) else enumerate(x):
            yield f"{place}[{key!r}]", part
    if _has_attributes(x):
        for name, part in _attributes(x).items():
            # In the source, a private name lacks its class's.
            if names is None or name in names or "__" + name.partition("__")[2] in names:
                yield f"{place}.{name}", part


def _attributes(x: Any) -> dict[str, Any]:
    """Its own, in slots too, and the plain values that its classes hold."""
    found, is_class = {}, isinstance(x, type)
    for kind in filter(_is_users, reversed((x if is_class else type(x)).__mro__)):
        for name, value in vars(kind).items():
            is_plain = isinstance(value, MemberDescriptorType) or not hasattr(
                type(value), "__get__"
            )
            if is_plain and not name.startswith(("__", "_abc_")):
                found[name] = getattr(x, name, None)
    return found if is_class else found | getattr(x, "__dict__", {})


class _Identity:
    """Equal for the same object. It is held weakly where it can be, so that it keeps no instance alive."""

    def __init__(self, x: Any) -> None:
        self.get = weakref.ref(x) if type(x).__weakrefoffset__ else lambda: x

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.get() is other.get()
