"""The hooks on each assignment to an item or an attribute."""

import operator
from types import TracebackType
from typing import Any

import numpy as np

from workbench.arrays.devices import is_array
from workbench.tracing.inference import shape_of
from workbench.tracing.operands import holds
from workbench.tracing.primitives.indexing import is_mask
from workbench.tracing.refusals import unsupported
from workbench.tracing.runs import RUN, Run
from workbench.tracing.source.binding import HOLDERS, any_traced, bind, may_be_borrowed
from workbench.tracing.source.seeing import seen
from workbench.tracing.tracer import Tracer, innermost
from workbench.tracing.writing.assignment import assign
from workbench.tracing.writing.handles import Flat, Handle


def stored(x: Any) -> Any:
    """What an assignment keeps: the plain array itself, and not its shadow, which will end."""
    original = x.original() if type(x) is Handle and x.original else None
    return x if original is None else original


class _Unseen:
    """Takes the frame of its ``with`` block out of a traceback."""

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: Any, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error and traceback:
            error.__traceback__ = traceback.tb_next


_UNSEEN = _Unseen()


def _before_write(run: Run, x: Any) -> Any:
    if may_be_borrowed(x := seen(x)):
        run.snapshots.recall()
    return x


class _Items:
    """The target of ``x[i] = v`` and ``x[i] += v``."""

    def __init__(self, run: Run, x: Any) -> None:
        self._run, self._x = run, x

    def __getitem__(self, index: Any) -> Any:
        with _UNSEEN:
            return _before_write(self._run, bind(operator.getitem, seen(self._x), index)())

    def __setitem__(self, index: Any, value: Any) -> None:
        x = _before_write(self._run, self._x)
        with _UNSEEN:
            if isinstance(x, np.flatiter):
                self._run.snapshots.recall()
                x = Flat(x.base) if holds(value) else x
            if is_plain := is_array(x):
                value = self._run.shadows.find_all(value) if self._run.shadows.active else value
            if is_plain and x.dtype != object and any_traced((value, index)):
                assign(x, index, value)
            elif isinstance(x, dict | list):
                x[index] = stored(value)
                if isinstance(value, HOLDERS) and not isinstance(index, slice):
                    self._run.note_store(x, index)
            else:
                x[index] = value


class _Attributes:
    """The target of ``x.name = v`` and ``x.name += v``."""

    def __init__(self, run: Run, x: Any) -> None:
        object.__setattr__(self, "target", (run, x))

    def __getattribute__(self, name: str) -> Any:
        run, x = object.__getattribute__(self, "target")
        with _UNSEEN:
            return _before_write(run, getattr(x, name))

    def __setattr__(self, name: str, value: Any) -> None:
        run, x = object.__getattribute__(self, "target")
        if isinstance(x, Tracer):
            unsupported(f"setting an array's {name}")
        _before_write(run, x)
        with _UNSEEN:
            setattr(x, name, stored(value))
        if isinstance(value, HOLDERS):
            run.note_store(vars(x) if type(getattr(x, "__dict__", None)) is dict else x, name)


def items(x: Any) -> Any:
    return x if type(x) is Handle or (run := RUN.get()) is None else _Items(run, x)


def attributes(x: Any) -> Any:
    return x if (run := RUN.get()) is None else _Attributes(run, x)


class _Updated:
    """The target of ``x[mask] += c``. Under vmap a mask cannot pick, so update all and then choose."""

    def __init__(self, x: Handle) -> None:
        self._x = x

    def _is_ragged(self, index: Any) -> bool:
        has_examples = isinstance(index, Tracer) and shape_of(innermost(index)) != index.shape
        return has_examples and is_mask(index) and index.shape == self._x.shape

    def __getitem__(self, index: Any) -> Any:
        return self._x.copy() if self._is_ragged(index) else self._x[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if self._is_ragged(index):
            index, value = ..., np.where(index, value, self._x)
        self._x[index] = value


def updated(x: Any) -> Any:
    return _Updated(x) if type(x) is Handle else x
