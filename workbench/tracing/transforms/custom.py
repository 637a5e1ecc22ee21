"""A function with a gradient of its own is just one more primitive."""

import functools
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, is_array, to_host
from workbench.arrays.dtypes import dtype_of
from workbench.arrays.trees import tree_flatten, tree_is_leaf, tree_leaves, tree_map
from workbench.tracing.core import Primitive
from workbench.tracing.inference import shape_of
from workbench.tracing.lines import named_by, names_in
from workbench.tracing.operands import Holder, as_operand
from workbench.tracing.source.calling import call, running
from workbench.tracing.source.hooks import seen
from workbench.tracing.tracer import Tracer, innermost
from workbench.tracing.writing.handles import Handle, current, exposed, read

_MATHEMATICS = ("math", "ml_dtypes", "numpy", "scipy", "workbench")


def custom_gradient(f: Callable[..., tuple[Array, Callable[..., Any]]]) -> Callable[..., Array]:
    """Give a function its own derivative. ``f`` returns one array and a pullback, as `vjp` does.

    For first derivatives ``f`` gets plain arrays, so it may be any code. A second derivative, or an
    export, traces ``f`` and its pullback. A gradient of None counts as zero.

    >>> from workbench import grad
    >>> @custom_gradient
    ... def straight_through(x):
    ...     return np.round(x), lambda g: (g,)
    >>> grad(lambda x: straight_through(x) ** 2)(2.7)
    np.float64(6.0)
    """
    name = getattr(f, "__name__", "custom_gradient")

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Array:
        leaves, structure = tree_flatten(args)
        leaves = list(map(seen, leaves))
        traced = [k for k, x in enumerate(leaves) if isinstance(x, Tracer | Holder)]
        if any(isinstance(x, Tracer) for x in tree_leaves(kwargs)):
            raise TypeError(
                f"Pass traced values to {name} by position, as its pullback counts them."
            )
        if not traced:
            return _pair(name, call(f, *args, **kwargs), ())[0]
        running().snapshots.recall()  # The pullback may write to any array.
        # The body gets copies, since it may write to them, and its pullback reads them much later.
        kept = [None if k in traced else _copied(x) for k, x in enumerate(leaves)]
        named, callers = tree_map(_copied, kwargs), [leaves]
        probes: list[Array] = []

        def forward(*operands: Array) -> tuple[Array, Callable[..., list[Array]]]:
            before = list(kept)
            for k, x in zip(traced, operands, strict=True):
                before[k] = x
            given = list(map(_copied, before))
            value, pullback = _pair(
                name, call(f, *structure.unflatten(given), **tree_map(_copied, named)), operands
            )
            if callers:
                _pass_on_writes(name, callers.pop(), before, given)

            def rules(wanted: Sequence[int], g: Array, out: Array, *operands: Array) -> list[Array]:
                gradients = _gradients(name, call(pullback, _copied(g)), structure)
                return [_fitted(name, gradients[traced[k]], operands[k]) for k in wanted]

            return current(_copied(value)), rules

        def again(wanted: Sequence[int], g: Array, out: Array, *operands: Array) -> list[Array]:
            """Where the first call saw no plain arrays, there is no pullback to keep."""
            run = running()
            draws, (second, rules) = run.draws, forward(*operands)
            # A graph has no values to compare, but for those of the samples.
            pair = (
                (probes[0], probe(operands, 2))
                if probes and isinstance(innermost(out), Tracer)
                else (out, second)
            )
            if run.draws > draws or _differ(*map(innermost, pair)):
                raise RuntimeError(
                    f"{name} has to be run twice here. But it draws random numbers, or reads something "
                    "that has changed since, so its gradient would not be its value's. Pass those in."
                )
            return rules(wanted, g, out, *operands)

        def value(*operands: Array) -> Array:
            return forward(*map(current, operands))[0]

        @np.errstate(all="ignore")
        def probe(operands: Sequence[Array], guess: int) -> Array:
            return value(*(_sample(x, guess) for x in operands))

        def infer(*operands: Array) -> tuple[Any, np.dtype]:
            # Its body may be any code, so try it, with two guesses at each unknown size.
            a, b = probe(operands, 2), probe(operands, 3)
            probes.append(a)
            sizes = zip(np.shape(a), np.shape(b), strict=True)
            return tuple(m if m == n else None for m, n in sizes), dtype_of(a)

        value.is_pure = lambda: _is_pure(f, [*kept, *tree_leaves(named)])  # type: ignore[attr-defined]
        primitive = Primitive(name, value, infer, again, forward=forward, formula=value)
        result = primitive(*(as_operand(leaves[k]) for k in traced))
        callers.clear()
        return result

    return wrapped


def _is_pure(f: Any, arguments: list[Any]) -> bool:
    """Whether it reads only numbers that it is given, and mathematics that it has imported.

    Anything else may change, or be bound to another value, between two runs of a graph.
    """

    def is_imported(name: str, x: Any) -> bool:
        if isinstance(x, ModuleType):
            return x.__name__.partition(".")[0] in _MATHEMATICS
        package = "numpy" if isinstance(x, np.ufunc) else str(getattr(x, "__module__", ""))
        return getattr(x, "__name__", "") == name and package.partition(".")[0] in _MATHEMATICS

    if not isinstance(f, FunctionType) or "print" in names_in(f.__code__):
        return False
    defaults = [*(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).values()]
    given = [*defaults, *(x for x in arguments if not is_array(x))]
    return all(x is None or np.isscalar(x) for x in given) and all(
        is_imported(name, x) for name, x in named_by(f).items()
    )


def _copied(x: Any) -> Any:
    return x.copy("K") if is_array(x) else exposed(current(x)) if isinstance(x, Tracer) else x


def _differ(a: Array, b: Array) -> bool:
    """Whether two values are known, and are further apart than rounding could put them."""
    if isinstance(a, Tracer) or isinstance(b, Tracer) or np.shape(a) != np.shape(b):
        return False
    a, b = to_host(a).astype(float), to_host(b).astype(float)
    return not np.allclose(a, b, 0, 1e-3 * np.abs(a[np.isfinite(a)]).max(initial=0), equal_nan=True)


def _pass_on_writes(name: str, leaves: list[Any], before: list[Any], after: list[Any]) -> None:
    """Let the caller see what the body wrote into its arguments, where that needs no derivative."""
    for leaf, old, new in zip(leaves, before, after, strict=True):
        if isinstance(new, Handle):
            changed = bool(new.memory.version)
        else:
            changed = is_array(new) and to_host(old).tobytes() != to_host(new).tobytes()
        if changed and isinstance(leaf, Handle):
            leaf.memory.lose(
                f"{name} wrote into this array, and its pullback does not cover that. Pass it a .copy()."
            )
        elif changed and is_array(leaf):
            leaf[...] = new


def _pair(name: str, result: Any, operands: tuple[Array, ...]) -> tuple[Array, Callable[..., Any]]:
    if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
        raise TypeError(f"{name} must return a pair: its value and a pullback function.")
    if not tree_is_leaf(result[0]):
        raise TypeError(f"The value of {name} must be one array. Join several with np.stack.")
    if isinstance(current(result[0]), Tracer) and not any(isinstance(x, Tracer) for x in operands):
        raise TypeError(
            f"{name} uses a traced value that is not one of its arguments, so its pullback cannot "
            "give that gradient. Pass the value in."
        )
    return result


def _gradients(name: str, returned: Any, structure: Any) -> list[Any]:
    """A gradient for each leaf of the arguments. None stands for a whole argument too."""
    parts = structure.children()
    if not isinstance(returned, tuple) or len(returned) != len(parts):
        raise TypeError(
            f"The pullback of {name} must return a tuple of {len(parts)}: a gradient for each "
            "argument, or None. For one argument, write (gradient,)."
        )
    return [
        leaf
        for part, gradient in zip(parts, returned, strict=True)
        for leaf in ([None] * part.num_leaves if gradient is None else part.flatten_up_to(gradient))
    ]


def _fitted(name: str, gradient: Any, x: Array) -> Array:
    if gradient is None:
        return np.zeros_like(x)
    found, wanted = shape_of(gradient := read(gradient)), shape_of(x)
    if found is not None and wanted is not None:
        pairs = zip(found[::-1], wanted[::-1], strict=False)
        if len(found) < len(wanted) or any(
            None not in (m, n) and n not in (m, 1) for m, n in pairs
        ):
            raise ValueError(
                f"The pullback of {name} gave shape {found} for an argument of shape {wanted}."
            )
    return gradient


def _sample(x: Array, guess: int) -> Array:
    if not isinstance(x, Tracer):
        return x
    shape = [guess if x.shape[i] is None else x.shape[i] for i in range(x.ndim)]
    return np.ones(shape, x.dtype) if x.dtype.kind not in "iu" else np.zeros(shape, x.dtype)
