"""The hook on each call. It acts only where a traced value is handed to code that has no hook of its own.

It also counts draws, and tells `Snapshots` of each call that might write to a borrowed array.
"""

import builtins
import itertools
import math
import operator
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from workbench.arrays.devices import is_array
from workbench.tracing.lines import author_of, author_of_class
from workbench.tracing.operands import Holder, holds, is_implemented
from workbench.tracing.refusals import unsupported
from workbench.tracing.runs import RUN, Run
from workbench.tracing.source.chance import MAKERS, is_a_draw, made_in
from workbench.tracing.source.seeing import INERT, NUMPY_FUNCTION, entries, seen
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer, dispatch
from workbench.tracing.writing.handles import Handle
from workbench.tracing.writing.labels import Labelled
from workbench.tracing.writing.snapshots import BORROWED_FROM

# What may hold a traced value once it is stored.
HOLDERS = Tracer, list, tuple, dict
# Python's functions that read nothing inside their arguments.
_LOOK_AT_THE_OUTSIDE = frozenset({"hasattr", "id", "isinstance", "len", "range", "super", "type"})
# With at most two arguments, NumPy's functions and methods of these names write to neither.
_ONLY_READ = frozenset({
    "asarray", "astype", "copy", "reshape", "ravel", "transpose", "zeros_like",
    "sum", "mean", "std", "var", "max", "min", "dot",
})  # fmt: skip


def bind(f: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """The call to make: the user's own, or ours if it hands a traced value to code with no hook."""
    if (run := RUN.get()) is None:
        return partial(f, *args, **kwargs)
    # NumPy's hook will do.
    if (type(f) is np.ufunc and Handle in map(type, args)) or (
        type(f) in (np.ufunc, NUMPY_FUNCTION) and Labelled in map(type, args)
    ):
        return partial(f, *args, **kwargs)
    if type(f) is NUMPY_FUNCTION and args and type(args[0]) is Handle and not run.shadows.active:
        return partial(dispatch, f, args, kwargs)
    if f is operator.getitem:
        x, index = args
        if type(x) not in INERT and type(index) is not int and holds(index) and is_array(x):
            return partial(IMPLEMENTATIONS[f], x, index)
        if (x is np.r_ or x is np.c_) and holds(list(map(_ends, np.index_exp[index]))):
            return partial(IMPLEMENTATIONS[x], index)
        return partial(f, x, index)
    if f is operator.matmul and not (_is_table(args[0]) or _is_table(args[1])):
        return partial(f, *args)
    if type(f) is partial:
        return bind(f.func, *f.args, *args, **f.keywords | kwargs)
    if f is map and args and _is_a_key(args[0]) and is_implemented(args[0]):
        return partial(map, lambda *items: bind(args[0], *items)(), *args[1:], **kwargs)
    function = f.__func__ if isinstance(f, MethodType) and not is_array(f.__self__) else f
    if isinstance(function, FunctionType) and author_of(function.__code__.co_filename) != "library":
        return partial(f, *args, **kwargs)
    return _bind_library(run, f, args, kwargs)


def _ends(item: Any) -> Any:
    return (item.start, item.stop, item.step) if isinstance(item, slice) else item


def _bind_library(
    run: Run, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[], Any]:
    if not callable(f):
        return f  # The user's line raises Python's own error.
    owner = f.__self__ if isinstance(f, BuiltinFunctionType | MethodType) else None
    name = f.__name__ if isinstance(f, BuiltinFunctionType | type) else ""
    if name in _LOOK_AT_THE_OUTSIDE and (type(f) is type or owner is builtins):
        is_about_a_tracer = args and isinstance(args[0], Tracer) and not (f is type and args[1:])
        return partial(IMPLEMENTATIONS.get(f, f) if is_about_a_tracer else f, *args, **kwargs)
    if isinstance(owner, list | dict | deque):
        if name == "append" and args and isinstance(args[0], HOLDERS):
            run.note_store(owner, len(owner))
        if name in ("values", "items") and run.shadows.active:
            run.shadows.put_into(owner, run.note_store)
        return partial(f, *args, **kwargs)
    if f is enumerate or f is zip:
        args = tuple(map(entries, args))
    elif (f is math.fsum or f is np.fromiter) and args and isinstance(args[0], Iterator):
        # To see whether its items are traced.
        args = (list(itertools.islice(args[0], _count(*args, **kwargs))), *args[1:])
    if run.shadows.active:
        args, kwargs = run.shadows.put_into((args, kwargs), run.note_store)
    given = (*args, *kwargs.values())
    run.draws += is_a_draw(run, f, owner, given, kwargs)
    if (ours := _our_version(f, owner)) and any_traced(given):
        return partial(ours, args, kwargs)
    if any(f is maker for maker in MAKERS):
        return partial(made_in, run, f, args, kwargs)
    run.reads_all |= any(author_of_class(type(x)) == "user" for x in given)
    few = (part for x in given if type(x) in (list, tuple) for part in x[:16])
    count = len(args) + is_array(owner)
    if any(map(may_be_borrowed, (owner, *given, *few))) and not _only_reads(f, count, kwargs):
        run.snapshots.recall()
    return partial(f, *args, **kwargs)


def _our_version(f: Any, owner: Any) -> Callable[[Any, Any], Any] | None:
    """What to call with the arguments if one of them is traced."""
    if is_array(owner):
        method = getattr(Tracer, f.__name__, None)
        return method and (lambda args, kwargs: method(owner, *args, **kwargs))
    if _is_a_key(f) and is_implemented(f):
        return partial(dispatch, f)
    if isinstance(f, FunctionType) and (
        choose := vars(f).get("dispatch")
    ):  # It is functools.singledispatch.
        return lambda args, kwargs: bind(seen(choose(bind(type, args[0])())), *args, **kwargs)()
    first, name = (f, "__call__") if owner is None else (owner, f.__name__)
    if _is_a_key(method := getattr(type(first), name, None)) and is_implemented(method):
        return lambda args, kwargs: dispatch(method, (first, *args), kwargs)
    return None


def _count(items: Any, dtype: Any = None, count: int = -1) -> int | None:
    return None if count < 0 else count


def _only_reads(f: Any, count: int, kwargs: dict[str, Any]) -> bool:
    most = f.nin if type(f) is np.ufunc else 2 if getattr(f, "__name__", "") in _ONLY_READ else -1
    return count <= most and "out" not in kwargs


def _is_a_key(f: Any) -> bool:
    """Whether it can be looked up without running any code of its own."""
    return type(f).__hash__ is object.__hash__ or isinstance(f, MethodType | BuiltinFunctionType)


def any_traced(given: tuple[Any, ...]) -> bool:
    for x in given:
        if isinstance(x, Tracer) or (type(x) in (list, tuple, deque) and holds(x)):
            return True
        if isinstance(x, Holder) and isinstance(x.value, Tracer):
            return True
    return False


def may_be_borrowed(x: Any) -> bool:
    return is_array(x) and max(x.size, getattr(x.base, "size", 0)) >= BORROWED_FROM


def _is_table(x: Any) -> bool:
    return type(x).__module__.startswith(("pandas", "scipy.sparse"))


def shown(x: Any) -> Any:
    """The right side of ``"%f" % x``. Text has no gradient to lose."""
    return (
        tuple(map(shown, x)) if type(x) is tuple else x.known_now() if isinstance(x, Tracer) else x
    )


def matched(x: Any) -> Any:
    """The subject of a ``match`` with a pattern for a class."""
    if isinstance(x, Tracer):
        unsupported("a match on a traced value's class, though isinstance works")
    return x
