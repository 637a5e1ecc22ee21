"""Dropout and shuffling draw from the user's generators. A run borrows them, and gives them back.

So the user's own random numbers are as they would have been without the run, and two runs with one
seed see the same batches and the same masks.
"""

import functools
import inspect
import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from workbench.arrays.trees import tree_leaves

_LENT = threading.RLock()  # Some generators are the whole process's, so threads take turns.


class Source(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], object]
    seed: Callable[[int], object] | None = None  # One that the user made keeps their seed.


class Draws:
    """A stream of random numbers of its own, which flows only inside `borrowed`."""

    def __init__(self, sources: Sequence[Source], seed: int) -> None:
        self._sources, self._seed, self._states = sources, seed, list[Any]()
        self.has_drawn = False

    @contextmanager
    def borrowed(self, *, advances: bool = True) -> Iterator[None]:
        """Unless it ``advances``, the next block gets the same numbers, and ``has_drawn`` is kept up."""
        if not self._sources:
            yield
            return
        with _LENT:
            theirs = self._read()
            try:
                self._write(self._states)
                for source in () if self._states else self._sources:
                    if source.seed:
                        source.seed(self._seed)
                self._states = self._states or self._read()
                yield
                if advances:
                    self._states = self._read()
                elif not self.has_drawn:
                    self.has_drawn = not all(map(_is_same, self._states, self._read()))
            finally:
                self._write(theirs)

    def _read(self) -> list[Any]:
        return [source.read() for source in self._sources]

    def _write(self, states: Sequence[Any]) -> None:
        for source, state in zip(self._sources, states, strict=False):
            source.write(state)


def sources_of(*things: Any) -> list[Source]:
    """The global generators, and those that these functions and objects refer to."""
    sources = [
        Source(np.random.get_state, np.random.set_state, np.random.seed),
        Source(random.getstate, random.setstate, random.seed),
    ]
    if torch := sys.modules.get("torch"):
        for x in (torch.default_generator, *torch.cuda.default_generators):
            sources.append(Source(x.get_state, x.set_state, x.manual_seed))
    kinds: Any = np.random.RandomState, getattr(torch, "Generator", ())
    for x in _reached(things):
        if isinstance(x, np.random.Generator):
            bits = x.bit_generator
            read, write = (functools.partial(f, bits, "state") for f in (getattr, setattr))
            sources.append(Source(read, write))
        elif isinstance(x, kinds):
            sources.append(Source(x.get_state, x.set_state))
        elif type(x) is random.Random:
            sources.append(Source(x.getstate, x.setstate))
    return sources


def held_by(*things: Any) -> list[Any]:
    """All that these functions and objects refer to. If one of them keeps a count, the list changes."""
    return [inner for x in _reached(things) for inner in _inside(x)]


def _reached(things: Sequence[Any]) -> list[Any]:
    seen: dict[int, Any] = {}
    for _ in range(6):
        things = list({id(x): x for x in things if id(x) not in seen}.values())
        seen |= {id(x): x for x in things}
        things = [inner for x in things for inner in _inside(x)]
    return list(seen.values())


def _inside(x: Any) -> list[Any]:
    if inspect.isfunction(x):
        found = [*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
        for cell in x.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                found.append(cell.cell_contents)
        codes = [x.__code__]
        for code in codes:
            codes += filter(inspect.iscode, code.co_consts)
            found += [x.__globals__.get(name) for name in code.co_names]
        return [] if x.__module__ and x.__module__.startswith("workbench.") else found
    if inspect.ismethod(x):
        return [x.__self__, x.__func__]
    if isinstance(x, functools.partial):
        return [x.func, *x.args, *x.keywords.values()]
    if isinstance(x, list | tuple | dict):
        return list(x.values() if isinstance(x, dict) else x) if len(x) <= 100 else []
    if inspect.ismodule(x) or inspect.isclass(x):
        return []
    methods = (vars(type(x)).get(name) for name in ("__call__", "__iter__", "forward"))
    return [*getattr(x, "__dict__", {}).values(), *methods]


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, tuple) and isinstance(first[1], tuple):  # Python's own.
        return first == second
    return all(map(np.array_equal, tree_leaves(first), tree_leaves(second)))
