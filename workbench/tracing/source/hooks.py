"""What rewritten code calls. A hook acts only where a traced value meets a plain array.

It also tells `Snapshots` of each step that might write to an array that a trace has borrowed.
"""

import functools
import math
import operator
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, TracebackType
from typing import Any

import numpy as np

from workbench.tracing.lines import author_of, author_of_class
from workbench.tracing.operands import Holder, holds, is_implemented
from workbench.tracing.runs import RUN, Run
from workbench.tracing.source.following import follow, unnamed_methods
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer, dispatch
from workbench.tracing.writing.assignment import assign
from workbench.tracing.writing.handles import Flat, Handle
from workbench.tracing.writing.labels import Labelled
from workbench.tracing.writing.snapshots import BORROWED_FROM

GENERATORS = np.random.Generator, np.random.RandomState, random.Random

_NUMPY_FUNCTION = type(np.sum)
# Objects of these types run none of the user's code, and hold no array's memory themselves.
_INERT = frozenset({
    Handle, ModuleType, np.ufunc, _NUMPY_FUNCTION, BuiltinFunctionType, type(None), type(...), bool, int,
    float, complex, str, bytes, slice, range, tuple, list, dict, set, frozenset,
    *np.sctypeDict.values(), *(type(np.dtype(kind)) for kind in np.sctypeDict.values()),
})  # fmt: skip
_HOLDERS = Tracer, list, tuple, dict
_ONLY_READ = frozenset(
    {"len", "isinstance", "asarray", "reshape", "ravel", "transpose", "zeros_like"}
)


def seen(x: Any) -> Any:
    """``x``, or its shadow. If it holds code of the user's, that is followed from now on."""
    if type(x) in _INERT or (run := RUN.get()) is None:
        return x
    if type(x) is np.ndarray:
        return run.shadows.find(x) if run.shadows.active else x
    if isinstance(x, MethodType):
        if not _is_plain_array(x.__self__):
            seen(x.__func__), seen(x.__self__)
    elif isinstance(x, partial):
        seen(x.func)
    elif isinstance(x, np.flatiter) and isinstance(base := seen(x.base), Handle):
        return Flat(base)
    elif _is_plain_array(x):
        return run.shadows.find(x)
    else:
        code = x if isinstance(x, FunctionType | type) or _is_cached(x) else type(x)
        if id(code) not in run.followed:
            run.followed[id(code)] = code
            _meet(run, code, is_instance=code is not x)
    return x


def _is_plain_array(x: Any) -> bool:
    """Asked of its type, since asking the object would run a user's ``__getattr__``."""
    return isinstance(x, np.ndarray) or hasattr(type(x), "__cuda_array_interface__")


def _is_table(x: Any) -> bool:
    return type(x).__module__.startswith(("pandas", "scipy.sparse"))


def _is_cached(x: Any) -> bool:
    return isinstance(x, functools._lru_cache_wrapper)


def _meet(run: Run, code: Any, is_instance: bool) -> None:
    if not isinstance(code, type):
        if isinstance(code, FunctionType):
            follow(run, code, sys.modules[__name__])
        seen(vars(code).get("__wrapped__"))
        return
    author = author_of_class(code)
    if author == "user" and not hasattr(code, "__cuda_array_interface__"):
        for method in unnamed_methods(code):
            seen(method)
    elif author == "library" and is_instance:
        run.snapshots.recall()


def bind(f: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """The call to make: the user's own, or ours if it hands a traced value to code with no hook."""
    if (run := RUN.get()) is None:
        return partial(f, *args, **kwargs)
    # NumPy's hook will do.
    if type(f) is np.ufunc and not {Handle, Labelled}.isdisjoint(map(type, args)):
        return partial(f, *args, **kwargs)
    if type(f) is _NUMPY_FUNCTION and args and type(args[0]) is Handle and not run.shadows.active:
        return partial(dispatch, f, args, kwargs)
    if f is operator.getitem:
        x, index = args
        if type(x) not in _INERT and type(index) is not int and holds(index) and _is_plain_array(x):
            return partial(IMPLEMENTATIONS[f], x, index)
        if (x is np.r_ or x is np.c_) and holds(list(map(_ends, np.index_exp[index]))):
            return partial(IMPLEMENTATIONS[x], index)
        return partial(f, x, index)
    if f is operator.matmul and not (_is_table(args[0]) or _is_table(args[1])):
        return partial(f, *args)
    function = f.__func__ if isinstance(f, MethodType) and not _is_plain_array(f.__self__) else f
    if isinstance(function, FunctionType) and author_of(function.__code__.co_filename) != "library":
        return partial(f, *args, **kwargs)
    return _bind_library(run, f, args, kwargs)


def _ends(item: Any) -> Any:
    return (item.start, item.stop, item.step) if isinstance(item, slice) else item


def _bind_library(
    run: Run, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[], Any]:
    owner = f.__self__ if isinstance(f, BuiltinFunctionType | MethodType) else None
    is_method = _is_plain_array(owner)
    if f is math.fsum and args and isinstance(args[0], Iterator):
        args = (list(args[0]), *args[1:])  # To see whether its items are traced.
    if isinstance(f, MethodType) and is_implemented(f.__func__):
        f, args = f.__func__, (owner, *args)
    is_ours = _is_a_key(f) and is_implemented(f)
    if run.shadows.active and (is_ours or is_method or f is sum):
        args, kwargs = (
            run.shadows.find_all(args),
            {k: run.shadows.find_all(v) for k, v in kwargs.items()},
        )
    given = (*args, *kwargs.values())
    if (is_ours or is_method) and _any_traced(given[:1] if f is isinstance else given):
        if not is_method:
            return partial(dispatch, f, args, kwargs)
        if hasattr(Tracer, f.__name__):
            return partial(getattr(Tracer, f.__name__), owner, *args, **kwargs)
    if any(isinstance(x, GENERATORS) and x not in run.seeded for x in (owner, *given)):
        run.draws += 1
    if f is np.random.default_rng or f is np.random.RandomState or f is random.Random:
        return partial(_generator, run, f, args, kwargs)
    if isinstance(owner, list) and f.__name__ == "append" and holds(args):
        run.note_store(owner, len(owner))
    if any(map(_may_be_borrowed, (owner, *given))) and getattr(f, "__name__", "") not in _ONLY_READ:
        run.snapshots.recall()
    return partial(f, *args, **kwargs)


def _is_a_key(f: Any) -> bool:
    """Whether it can be looked up without running any code of its own."""
    return type(f).__hash__ is object.__hash__ or isinstance(f, MethodType | BuiltinFunctionType)


def _any_traced(given: tuple[Any, ...]) -> bool:
    for x in given:
        if isinstance(x, Tracer) or (type(x) in (list, tuple) and holds(x)):
            return True
        if isinstance(x, Holder) and isinstance(x.value, Tracer):
            return True
    return False


def _may_be_borrowed(x: Any) -> bool:
    return _is_plain_array(x) and max(x.size, getattr(x.base, "size", 0)) >= BORROWED_FROM


def _generator(run: Run, make: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """One that is seeded here draws the same numbers at every call, so its draws are constants."""
    made = make(*args, **kwargs)
    if any(isinstance(seed, int | np.integer | list | tuple) for seed in (*args, *kwargs.values())):
        run.seeded.append(made)
    return made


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
    if _may_be_borrowed(x := seen(x)):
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
            if is_plain := _is_plain_array(x):
                value = self._run.shadows.find_all(value) if self._run.shadows.active else value
            if is_plain and _any_traced((value, index)):
                assign(x, index, value)
            elif isinstance(x, dict | list):
                x[index] = stored(value)
                if isinstance(value, _HOLDERS) and not isinstance(index, slice):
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
        with _UNSEEN:
            setattr(x, name, stored(value))
        if isinstance(value, _HOLDERS):
            run.note_store(vars(x) if type(getattr(x, "__dict__", None)) is dict else x, name)


def items(x: Any) -> Any:
    return x if type(x) is Handle or (run := RUN.get()) is None else _Items(run, x)


def attributes(x: Any) -> Any:
    return x if (run := RUN.get()) is None else _Attributes(run, x)
