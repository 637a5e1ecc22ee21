"""How a transform runs the user's function, and leaves the user's objects as plain NumPy would."""

from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.arrays.devices import is_array
from workbench.arrays.trees import tree_flatten
from workbench.tracing.core import Trace
from workbench.tracing.operands import Holder
from workbench.tracing.refusals import warn
from workbench.tracing.runs import RUN, Run
from workbench.tracing.source import hooks
from workbench.tracing.source.following import restore
from workbench.tracing.tracer import Tracer
from workbench.tracing.writing.handles import Handle, current, exposed, read
from workbench.tracing.writing.shadows import Shadows
from workbench.tracing.writing.snapshots import Snapshots

DEEPEST = 4  # Containers in containers that are searched for a stored traced value.


def call(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call as rewritten code would."""
    return hooks.bind(hooks.seen(f), *args, **kwargs)()


def running() -> Run:
    """The run that this thread is in, or a new one."""
    return RUN.get() or Run(Snapshots(), Shadows())


class Result(NamedTuple):
    leaves: list[Any]
    structure: Any
    drew: bool  # Whether the function drew random numbers.


def observe(run: Run, trace: Trace, f: Callable[[], Any]) -> Result:
    """Run ``f`` under a trace, and read its result."""
    is_outermost, token = RUN.get() is None, RUN.set(run)
    draws, older = run.draws, set(run.shadows.active)
    try:
        with trace:
            try:
                leaves, structure = tree_flatten(f())
                leaves = [
                    read(x) if is_array(x) or isinstance(x, Tracer | Holder) else x for x in leaves
                ]
                for x in leaves:
                    if isinstance(x, Tracer):
                        x.check_alive()
            finally:
                _settle_stores(run, trace)
                _settle_shadows(run, trace, older)
        run.shadows.check(leaves)
    finally:
        RUN.reset(token)
        if is_outermost:
            restore(run)
    return Result(leaves, structure, run.draws > draws)


def _settle_shadows(run: Run, trace: Trace, older: set[int]) -> None:
    """A buffer that outlives the trace gets its values, if they are known, and else its old ones."""
    errors = []
    for key, shadow in list(run.shadows.active.items()):
        if shadow.owner() is None:
            del run.shadows.active[key]
            continue
        memory = shadow.memory
        if any(map(trace.owns, (memory.value, *memory.pieces))):
            values = trace.lowered(memory.whole())
            if values is None:
                warn(
                    f"The function wrote traced values into a plain array of shape {memory.value.shape} "
                    "that outlives the call. Under wb.function and wb.vmap that array keeps its old "
                    "values. Pass it as an argument, or return the new values."
                )
            memory.replace(shadow.before if values is None else values)
        if key not in older and not isinstance(contents := memory.whole(), Tracer):
            try:
                run.shadows.lift(key, contents)
            except RuntimeError as error:
                errors.append(error)
    if errors:
        raise errors[0]


def _settle_stores(run: Run, trace: Trace) -> None:
    """What was stored in an attribute or a container, such as a running mean, becomes its value."""

    def settled(x: Any, depth: int) -> Any:
        if isinstance(x, Handle):
            if x.memory.is_lost or not any(map(trace.owns, (x.memory.value, *x.memory.pieces))):
                return x
            if (original := hooks.stored(x)) is not x:
                return original
            return x if (values := trace.lowered(current(x))) is None else exposed(values)
        if type(x) is tuple and depth:
            parts = [settled(part, depth - 1) for part in x]
            return x if all(new is old for new, old in zip(parts, x, strict=True)) else tuple(parts)
        if type(x) in (list, dict) and depth:
            for key in list(x) if isinstance(x, dict) else range(len(x)):
                x[key] = settled(x[key], depth - 1)
        return x

    for holder, key in run.stores.values():
        by_index = isinstance(holder, dict | list)
        try:
            old = holder[key] if by_index else getattr(holder, key)
        except (LookupError, AttributeError, ValueError):  # It has been deleted since.
            continue
        if (new := settled(old, DEEPEST)) is not old:
            (type(holder).__setitem__ if by_index else setattr)(holder, key, new)
