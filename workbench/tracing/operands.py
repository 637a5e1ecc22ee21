"""From what users pass to what primitives take, and the decorator that stands in for NumPy."""

import contextlib
import functools
import inspect
import pkgutil
import sys
from collections import deque
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
import optree

from workbench.arrays.devices import Array, beside, is_array, refuse_foreign
from workbench.arrays.dtypes import as_array, as_floats
from workbench.arrays.missing import has_masked
from workbench.tracing.refusals import MATRIX, SPARSE, UNKNOWN_SIZE, Masked, Untraceable
from workbench.tracing.runs import RUN
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer

F = TypeVar("F", bound=Callable[..., Any])

# A parameter of this type gets an array or a tracer, for a number or a list too. None stays None.
Like: TypeAlias = Annotated[Array, "array"]
# The same, but a Python number stays one, and so does not widen the result's dtype.
Operand: TypeAlias = Annotated[Array, "operand"]

_BY_NAME: dict[str, dict[str, Any]] = {}


class Holder:
    """Not an array, but read as its ``value`` wherever it meets one."""

    value: Array


def implements(*functions: Any, view: bool = False) -> Callable[[F], F]:
    """Send these functions to the decorated one whenever an argument is traced.

    Its result shares memory with no argument, unless ``view`` says that NumPy's may. A function
    of a package that is slow to import goes by its name, such as "scipy.stats.norm.pdf".
    """

    def register(ours: F) -> F:
        parameters = inspect.signature(ours).parameters.values()
        # The name of each parameter to convert, the positions that it takes, and its type.
        typed = [
            (p.name, _positions_of(p, k), p.annotation)
            for k, p in enumerate(parameters)
            if p.annotation in (Like, Operand)
        ]

        @functools.wraps(ours)
        def converting(*given: Any, **kwargs: Any) -> Any:
            args = list(given)
            for name, positions, kind in typed:
                if name in kwargs:
                    kwargs[name] = _converted(kwargs[name], kind, given)
                elif positions:
                    for k in range(len(args))[positions]:
                        args[k] = _converted(args[k], kind, given)
            result = ours(*args, **kwargs)
            return result if view else _copied(result)

        for function in functions:
            if isinstance(function, str):
                package = ".".join(function.split(".")[:2])
                _BY_NAME.setdefault(package, {})[function] = converting
            else:
                IMPLEMENTATIONS[function] = converting
        return converting  # type: ignore[return-value]

    return register


def _positions_of(p: inspect.Parameter, k: int) -> slice | None:
    return (
        None
        if p.kind is p.KEYWORD_ONLY
        else slice(k, None if p.kind is p.VAR_POSITIONAL else k + 1)
    )


def is_implemented(function: Any) -> bool:
    """Whether we have a version. A name is looked up once the user has imported its package."""
    if function not in IMPLEMENTATIONS:
        for package in [name for name in list(_BY_NAME) if name in sys.modules]:
            for name, ours in _BY_NAME.get(package, {}).items():
                # Another version of the package may lack it.
                with contextlib.suppress(AttributeError):
                    IMPLEMENTATIONS[pkgutil.resolve_name(name)] = ours
            _BY_NAME.pop(package, None)
    return function in IMPLEMENTATIONS


def _converted(x: Any, kind: Any, neighbours: tuple[Any, ...]) -> Array:
    if isinstance(x, Tracer):
        return x if x.is_weak and kind is Operand else x.unlabelled()
    if x is None or (kind is Operand and isinstance(x, int | float)):
        return x
    made = as_operand(x)
    if is_array(x) or isinstance(made, Tracer):
        return made
    return constant(made, next((n for n in neighbours if isinstance(n, Tracer)), None))


def _copied(result: Any) -> Any:
    """A copy of a traced array costs nothing: it is a new name for a value that never changes."""
    if isinstance(result, Tracer):
        return result.copy("K")
    return type(result)(map(_copied, result)) if type(result) in (tuple, list) else result


def constant(x: Any, like: Array) -> Array:
    """A plain value as an array on the device of ``like``, which may be traced."""
    return (
        x
        if isinstance(x, Tracer)
        else beside(x, like.neighbour() if isinstance(like, Tracer) else like)
    )


def holds(x: Any, kinds: Any = Tracer) -> bool:
    """Whether ``x`` is a tracer, or a list or tuple with one at any depth."""
    if not isinstance(x, (list, tuple, deque)):
        return isinstance(x, kinds)
    # A long list has few types, and they are found without a loop in Python.
    return any(issubclass(kind, kinds) for kind in set(map(type, optree.tree_leaves(x))))


def as_operand(x: Any) -> Array:
    """Read lists, variables and pandas objects as arrays. A list may hold tracers."""
    if isinstance(x, (Tracer, float, int)):
        return x
    if type(x) is np.ndarray or is_array(x):
        if type(x) is not np.ndarray and (has_masked(x) or isinstance(x, np.matrix)):
            raise Masked() if has_masked(x) else Untraceable(MATRIX)
        run = RUN.get()
        return run.shadows.find(x) if run and run.shadows.active else x
    if x is None:
        raise TypeError(f"An operand is None. If it came from x.shape, that size {UNKNOWN_SIZE}.")
    if isinstance(x, list | tuple | range | deque):
        items = [as_operand(item) for item in x]
        return IMPLEMENTATIONS[np.stack](items) if holds(items) else np.asarray(items)
    if isinstance(x, Holder):
        return x.value
    if hasattr(type(x), "tocoo"):
        raise Untraceable(SPARSE)
    refuse_foreign(x, "An operand")
    if not hasattr(x, "to_numpy"):
        return x
    # Nullable columns come out of pandas as objects.
    return as_array(x, "A pandas object") if (array := x.to_numpy()).dtype == object else array


def operand(x: Any, name: str, *, floats: bool = True) -> Array:
    """An argument of a public op as an array or a tracer, or an error that gives its name."""
    if (run := RUN.get()) and run.shadows.active:
        x = run.shadows.find_all(x)
    if holds(x, (Tracer, Holder)):
        return as_operand(x)
    return as_floats(x, name) if floats else as_array(x, name)
