"""``wb.function``: trace once for each kind of call, remember the graph, and replay it."""

import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from workbench.arrays.arguments import check_choice
from workbench.arrays.backends import BACKENDS, Backend
from workbench.arrays.trees import Tree, tree_leaves, tree_structure
from workbench.functions.concrete import ConcreteFunction
from workbench.functions.copies import contents, replaced
from workbench.functions.guards import Guard, objects_of, state_of
from workbench.functions.signatures import ATOMS, Call, differences, glance
from workbench.functions.specs import TensorSpec
from workbench.tracing.graph import Graph
from workbench.tracing.refusals import warn
from workbench.tracing.runs import RUN
from workbench.tracing.source import calling

MOST_TRACES = 128  # For each function or instance. The one unused for longest goes first.


def function(
    f: Callable[..., Any] | None = None, *, input_signature: Any = None, backend: Backend = "auto"
) -> Any:
    """Trace ``f`` into a graph at its first call with each signature, and replay it after that.

    Arrays and variables become inputs, and Python values are frozen. ``input_signature`` gives a
    `TensorSpec` for each positional argument but ``self``; there is then one trace for all calls.
    ``backend`` "fused" compiles the graph into kernels, "reference" replays it in NumPy, and "auto"
    compiles it if its arrays are large.

    >>> @function
    ... def fn(a, b):
    ...     return a + b, a * b
    >>> fn.get_concrete_function(TensorSpec((None,)), TensorSpec((), name="rate"))
    fn(a: float32[?], rate: float32[]) → (float32[?], float32[?])
    """
    check_choice("backend", backend, BACKENDS)
    if f is None:
        return functools.partial(function, input_signature=input_signature, backend=backend)
    if not callable(f):
        raise TypeError("wb.function takes a function. Pass specs as input_signature=[...].")
    if input_signature is not None and not (
        isinstance(input_signature, list | tuple)
        and all(isinstance(x, TensorSpec) for x in tree_leaves(input_signature))
    ):
        raise ValueError("input_signature must be a list with a TensorSpec for each argument.")
    return TracedFunction(f, input_signature, backend, Traces())


class Traces:
    """The traces of one function, or of one instance's method, and why each was made."""

    def __init__(self) -> None:
        self.log: list[str] = []
        self._made: dict[Any, tuple[ConcreteFunction, Guard]] = {}
        self._glanced: dict[Any, tuple[Any, dict[str, Any]]] = {}
        self._lock = threading.Lock()

    def remember(self, seen: Any, call: Call) -> None:
        """Note the key and the frozen values of calls that look like this one at a `glance`."""
        if len(self._glanced) >= MOST_TRACES:
            self._glanced.clear()
        self._glanced[seen] = call.key, call.objects

    def recalled(self, seen: Any, f: Callable[..., Any]) -> ConcreteFunction | None:
        key, objects = self._glanced.get(seen, (None, {}))
        found = key is not None and self._used(key)
        return found[0] if found and not found[1].changes(objects_of(f) | objects) else None

    def _used(self, key: Any) -> Any:
        with self._lock:
            if found := self._made.pop(key, None):
                self._made[key] = found
        return found

    def get(
        self, call: Call, objects: dict[str, Any], make: Callable[[], ConcreteFunction]
    ) -> ConcreteFunction:
        """The trace for this call. It is made again if one of the objects has changed."""
        found = self._used(call.key)
        if found and not (changes := found[1].changes(objects)):
            found[0].graph._tell_run()
            return found[0]
        before = state_of(objects)
        made = make()  # Outside the lock, since the body may call this function again.
        guard = Guard(made.graph, objects, before)
        with self._lock:
            self._made.pop(call.key, None)
            others = sorted(
                (differences(dict(k), call.parts) for k in reversed(self._made)), key=len
            )
            self.log.append(
                "; ".join(changes if found else others[0] if others else ["first call"])
            )
            del self.log[:-1000]
            if made.graph._reusable:
                self._made[call.key] = made, guard
            if len(self._made) > MOST_TRACES:
                del self._made[next(iter(self._made))]
        return made


class TracedFunction:
    """What `function` returns."""

    def __init__(
        self, f: Callable[..., Any], input_signature: Any, backend: Backend, traces: Traces
    ) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f, self._input_signature, self._traces = f, input_signature, traces
        self._name, self._signature = getattr(f, "__name__", "function"), inspect.signature(f)
        self._of_instances: dict[int, Traces] = {}
        self._is_method, self._backend = False, backend

    @property
    def trace_log(self) -> list[str]:
        """Why each trace happened, in order."""
        return list(self._traces.log)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tree:
        if self._is_method and args:
            return self.__get__(args[0])(*args[1:], **kwargs)
        arrays: list[Any] = []
        try:
            # Inside a transform, a plain array may stand for a traced one.
            seen = None if RUN.get() else (glance(args, arrays), glance(kwargs, arrays))
        except TypeError:
            seen = None
        if (concrete := self._traces.recalled(seen, self._f)) and concrete.graph._fits(arrays):
            return concrete.graph._run(arrays, concrete._compiled)
        bound = self._signature.bind(*args, **kwargs)
        if self._input_signature is not None:
            return self._call_declared(bound)
        call = Call(bound)
        if any(isinstance(x, TensorSpec) for x in call.arrays):
            raise TypeError(
                "A TensorSpec has no value to run on. Pass it to get_concrete_function."
            )
        concrete = self._concrete(call)
        # An array that goes by keyword may take another place, and a default may be a list that changes.
        defaults = [
            x.default for x in self._signature.parameters.values() if x.default is not x.empty
        ]
        if seen and all(type(x) in ATOMS for x in (*kwargs.values(), *defaults)):
            self._traces.remember(seen, call)
        return concrete.graph._run(call.arrays, concrete._compiled)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, any of which may be a `TensorSpec`."""
        if self._is_method and args:
            return self.__get__(args[0]).get_concrete_function(*args[1:], **kwargs)
        if self._input_signature is not None and (args or kwargs):
            raise TypeError(f"{self._name} has an input_signature, so pass no arguments here.")
        declared = self._input_signature is not None
        call = self._declared() if declared else Call(self._signature.bind(*args, **kwargs))
        call.check_names(self._name)
        concrete = self._concrete(call)
        if concrete.graph._drew:
            warn(
                f"{self._name} draws random numbers, and a concrete function keeps one draw for ever. "
                "Draw them outside, and pass them as an argument."
            )
        return concrete

    def _concrete(self, call: Call, arrays: Sequence[Any] = ()) -> ConcreteFunction:
        def body(*symbols: Any) -> Tree:
            args, kwargs = call.with_inputs(symbols)
            given = contents([*args, *kwargs.values()])
            result = calling.call(self._f, *args, **kwargs)
            if lost := replaced(given, result):
                warn(
                    f"{self._name} sets {lost!r} in a container that it was given. That is a copy, so the "
                    "caller will not see it. Return the container, or write into the array with [...] =."
                )
            return result

        def make() -> ConcreteFunction:
            graph = Graph(body, call.specs, call.layouts)
            return ConcreteFunction(self._name, call.specs, graph, call.paths, self._backend)

        objects, arrays = objects_of(self._f) | call.objects, arrays or call.arrays
        if (concrete := self._traces.get(call, objects, make)).graph._fits(arrays):
            return concrete
        call.note_layouts(arrays)
        return self._traces.get(call, objects, make)

    def _declared(self) -> Call:
        try:
            return Call(self._signature.bind(*self._input_signature))
        except TypeError as error:
            raise ValueError(
                f"input_signature does not fit {self._name}{self._signature}: {error}."
            ) from None

    def _call_declared(self, bound: inspect.BoundArguments) -> Tree:
        declared, count = self._declared(), len(self._input_signature)
        bound.apply_defaults()
        try:
            structure = tree_structure(tuple(self._input_signature))
            values = structure.flatten_up_to(bound.args[:count])
        except ValueError as error:
            raise ValueError(
                f"This call does not fit {self._name}'s input_signature: {error}"
            ) from None
        rest = Call(
            self._signature.bind(*self._input_signature, *bound.args[count:], **bound.kwargs)
        )
        changed = differences(declared.parts, rest.parts)
        if changed or any(a is not b for a, b in zip(declared.arrays, rest.arrays, strict=True)):
            raise ValueError(
                f"{self._name}'s input_signature fixes every other argument at its default "
                f"({'; '.join(changed) or 'an array differs'}). Add a TensorSpec for it."
            )
        values += declared.arrays[len(values) :]
        return self._concrete(declared, values)._fit_and_run(values)

    # Methods.

    def __set_name__(self, owner: type, name: str) -> None:
        self._is_method = not inspect.ismethod(self._f)

    def __get__(self, instance: Any, owner: type | None = None) -> "TracedFunction":
        if instance is None or inspect.ismethod(self._f):
            return self
        if id(instance) not in self._of_instances:
            try:
                weakref.finalize(instance, self._of_instances.pop, id(instance), None)
            except TypeError:
                raise TypeError(
                    f"Add '__weakref__' to the __slots__ of {type(instance).__name__}, so that its "
                    "traces can go when it does."
                ) from None
        traces = self._of_instances.setdefault(id(instance), Traces())
        return TracedFunction(
            MethodType(self._f, instance), self._input_signature, self._backend, traces
        )
