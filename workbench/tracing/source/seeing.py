"""The hook on each value that rewritten code reads: find its shadow, and follow the code that it holds."""

import functools
from functools import partial
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from workbench.arrays.devices import is_array
from workbench.tracing.lines import author_of, author_of_class, is_rewritten
from workbench.tracing.runs import RUN, Run
from workbench.tracing.source.following import follow, unnamed_methods
from workbench.tracing.writing.handles import Flat, Handle

NUMPY_FUNCTION = type(np.sum)
# Objects of these types run none of the user's code, and hold no array's memory themselves.
INERT = frozenset({
    Handle, ModuleType, np.ufunc, NUMPY_FUNCTION, BuiltinFunctionType, type(None), type(...), bool, int,
    float, complex, str, bytes, slice, range, tuple, list, dict, set, frozenset, enumerate, zip, reversed,
    type({}.items()), type({}.values()), type({}.keys()),
    *np.sctypeDict.values(), *(type(np.dtype(kind)) for kind in np.sctypeDict.values()),
})  # fmt: skip


def seen(x: Any) -> Any:
    """``x``, or its shadow. If it holds code of the user's, that is followed from now on."""
    if type(x) in INERT or (run := RUN.get()) is None:
        return x
    if type(x) is np.ndarray:
        return run.shadows.find(x) if run.shadows.active else x
    if type(x) is FunctionType and author_of(x.__code__.co_filename) == "engine" and not x.__dict__:
        return x
    if isinstance(x, MethodType):
        if not is_array(x.__self__):
            seen(x.__func__), seen(x.__self__)
    elif isinstance(x, partial):
        seen(x.func)
    elif isinstance(x, np.flatiter) and isinstance(base := seen(x.base), Handle):
        return Flat(base)
    elif is_array(x):
        return run.shadows.find(x)
    elif not (isinstance(x, GeneratorType) and is_rewritten(x.gi_code)):
        code = x if isinstance(x, FunctionType | type) or _is_cached(x) else type(x)
        if (key := (id(code), code is x)) not in run.followed:
            run.followed[key] = code
            _meet(run, code, is_instance=code is not x)
    return x


def entries(x: Any) -> Any:
    """What a loop goes through. A vector may get a shadow on the way, so look for one at each step."""
    if type(x) is np.ndarray and x.ndim == 1 and x.flags.writeable and RUN.get():
        return (seen(x)[i] for i in range(len(x)))
    return x


def _is_cached(x: Any) -> bool:
    return isinstance(x, functools._lru_cache_wrapper)


def _meet(run: Run, code: Any, is_instance: bool) -> None:
    if not isinstance(code, type):
        if isinstance(code, FunctionType):
            follow(run, code)
        seen(vars(code).get("__wrapped__"))
        return
    author = author_of_class(code)
    if author == "user" and not hasattr(code, "__cuda_array_interface__"):
        for method in unnamed_methods(code):
            seen(method)
    elif author == "library" and is_instance:
        run.snapshots.recall()
