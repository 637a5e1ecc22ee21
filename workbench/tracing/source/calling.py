"""How a transform runs the user's function, and leaves the user's objects as plain NumPy would."""

import gc
import operator
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.arrays.devices import is_array
from workbench.arrays.trees import tree_flatten
from workbench.tracing.core import Trace
from workbench.tracing.lines import author_of
from workbench.tracing.operands import Holder
from workbench.tracing.refusals import warn
from workbench.tracing.runs import RUN, Run
from workbench.tracing.source import hooks
from workbench.tracing.source.chance import global_state
from workbench.tracing.source.following import restore
from workbench.tracing.tracer import Tracer
from workbench.tracing.writing.handles import Handle, current, exposed, read
from workbench.tracing.writing.shadows import Shadows
from workbench.tracing.writing.snapshots import Snapshots

MOST_CONTAINERS = 256  # Those in one stored value that are searched for traced values.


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


def observe(
    run: Run, trace: Trace, f: Callable[[], Any], complain: Callable[[str], None] = warn
) -> Result:
    """Run ``f`` under a trace, and read its result."""
    is_outermost, token = RUN.get() is None, RUN.set(run)
    draws, shadows, stores, refusals = run.draws, set(run.shadows.active), run.stores, run.refusals
    chance = None if trace.differentiates else global_state()
    run.stores, run.refusals, trace.snapshots = {}, [], run.snapshots
    try:
        with trace:
            try:
                leaves, structure = _read_tree(f())
                complaints = _caught(run.refusals)
                if not trace.differentiates:
                    _release_buffers(run, shadows)
            finally:
                _settle_stores(run, trace)
                outliving = _settle_shadows(run, trace, shadows)
        run.shadows.check(leaves)
    except Exception as error:
        # Compiled code, NumPy's too, may put words of its own in the place of ours.
        if run.refusals and error not in run.refusals:
            error.add_note(str(run.refusals[-1]))
        raise
    finally:
        run.stores, run.refusals = stores | run.stores, refusals
        RUN.reset(token)
        if is_outermost:
            restore(run)
    for complaint in complaints + outliving:
        complain(complaint)
    return Result(leaves, structure, run.draws > draws or bool(chance and chance != global_state()))


def _caught(refusals: list[Exception]) -> list[str]:
    """An ``except`` of the user's that takes an error of ours runs code that plain NumPy would not."""
    complaints = [
        f"The function caught this error, so its result may not be plain NumPy's: {error}"
        for error in refusals
        if error.__traceback__
        and author_of(error.__traceback__.tb_frame.f_code.co_filename) == "user"
    ]
    refusals.clear()
    return complaints[:1]


def _read_tree(result: Any) -> tuple[list[Any], Any]:
    leaves, structure = tree_flatten(result)
    leaves = [read(x) if isinstance(x, (Tracer, Holder)) or is_array(x) else x for x in leaves]
    for x in leaves:
        if isinstance(x, Tracer):
            x.check_alive()
    return leaves, structure


def _release_buffers(run: Run, older: set[int]) -> None:
    """Let go of the function's own buffers, so that those which outlive it can be told."""
    run.stores = {}
    if any(s.owner() is not None for key, s in run.shadows.active.items() if key not in older):
        gc.collect()


def _settle_shadows(run: Run, trace: Trace, older: set[int]) -> list[str]:
    """A buffer that outlives the trace gets its values, if they are known, and else its old ones."""
    complaints, active = [], run.shadows.active
    for key, shadow in list(active.items()):
        if shadow.owner() is None:
            del active[key]
            continue
        memory = shadow.memory
        if any(map(trace.owns, (memory.value, *memory.pieces))):
            if (values := trace.lowered(memory.whole())) is None:
                values = shadow.before
                complaints.append(
                    f"The function wrote traced values into a plain array of shape {values.shape} that "
                    "outlives the call. Under wb.function and wb.vmap that array keeps its old values. "
                    "Make it inside the function, or return the new values."
                )
            memory.replace(values)
        if key not in older and not isinstance(contents := memory.whole(), Tracer):
            run.shadows.lift(key, contents)
    return complaints


def _settle_stores(run: Run, trace: Trace) -> None:
    """What was stored in an attribute or a container, such as a running mean, becomes its value."""

    for holder, key in run.stores.values():
        by_index = isinstance(holder, dict | list | deque)
        try:
            old = holder[key] if by_index else getattr(holder, key)
        except (LookupError, AttributeError, ValueError):  # It has been deleted since.
            continue
        if (new := _settled(old, trace, set())) is not old:
            (type(holder).__setitem__ if by_index else setattr)(holder, key, new)


def _settled(x: Any, trace: Trace, met: set[int]) -> Any:
    if isinstance(x, Handle):
        if (original := hooks.stored(x)) is not x:
            return original
        if x.memory.is_lost or not any(map(trace.owns, (x.memory.value, *x.memory.pieces))):
            return x
        return x if (values := trace.lowered(current(x))) is None else exposed(values)
    if type(x) is tuple:
        parts = [_settled(part, trace, met) for part in x]
        return x if all(map(operator.is_, parts, x)) else tuple(parts)
    if type(x) in (list, dict) and id(x) not in met and len(met) < MOST_CONTAINERS:
        met.add(id(x))
        for key in list(x) if isinstance(x, dict) else range(len(x)):
            x[key] = _settled(x[key], trace, met)
    return x
