"""Split a call into the inputs of a graph, with their names, and the Python values to freeze.

Two calls share a trace exactly when their `Call.key`s are equal.
"""

import dataclasses
import functools
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, is_cuda
from workbench.arrays.missing import has_masked
from workbench.arrays.pairing import labels_of
from workbench.arrays.trees import named_leaves, tree_is_leaf, tree_leaves, tree_map, tree_structure
from workbench.functions.specs import TensorSpec
from workbench.functions.variables import Variable
from workbench.tracing.operands import as_operand
from workbench.tracing.tracer import Tracer
from workbench.tracing.writing.handles import Number, as_number, steps_of
from workbench.tracing.writing.labels import kinds_of, with_labels

ATOMS = (float, int, bool, str, type(None))


@dataclass(frozen=True)
class Input:
    """A leaf that the graph takes at each call."""

    spec: TensorSpec
    is_variable: bool


@dataclass(frozen=True)
class Frozen:
    """A leaf that is fixed in the trace. 1, 1.0 and True are equal in Python, and so are ±0.0."""

    kind: type
    bits: Any
    shown: str


class Key(tuple):
    """It finds its hash just once."""

    @functools.cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


class Call:
    """One call's arguments, in the order of the signature and with ``**kwargs`` sorted."""

    def __init__(self, bound: inspect.BoundArguments) -> None:
        self._given = set(bound.arguments)
        bound.apply_defaults()
        self.bound = bound
        self.specs: list[TensorSpec] = []
        self.paths: list[str] = []
        self.arrays: list[Any] = []
        self.layouts: list[Any] = []
        self.objects: dict[str, Any] = {}  # The frozen leaves that may have attributes.
        self.parts: dict[str, Any] = {}  # What the trace depends on, by path.
        for path, name, tree in self._arguments():
            if not tree_is_leaf(
                tree, is_leaf=is_constant
            ):  # The body may depend on the order of a dict, too.
                self.parts[f"the structure of {path}"] = _outline(tree)
            for leaf_path, leaf in (
                [(path, tree)] if _is_input(tree) else named_leaves(tree, path, is_constant)
            ):
                self.parts[leaf_path] = self._describe(leaf_path, name, leaf)
        self.key = Key(self.parts.items())

    def _arguments(self) -> Iterator[tuple[str, str, Any]]:
        """Each argument's path, the name that its inputs take, and its value."""
        for name, value in self.bound.arguments.items():
            kind = self.bound.signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                yield from ((f"{name}[{i}]", f"{name}_{i}", x) for i, x in enumerate(value))
            elif kind is inspect.Parameter.VAR_KEYWORD:
                yield from ((f"{name}[{key!r}]", key, value[key]) for key in sorted(value))
            else:
                yield name, name, value

    def _describe(self, path: str, name: str, leaf: Any) -> Input | Frozen:
        if not _is_input(leaf):
            try:
                hash(leaf)
            except TypeError:
                raise TypeError(
                    f"{path} is a {type(leaf).__name__}, which can change, so it cannot be frozen "
                    "into a trace. Pass a tuple, a dict or a frozen dataclass."
                ) from None
            self.objects[path] = leaf
            bits = repr(leaf) if isinstance(leaf, float | complex) else leaf
            return Frozen(
                type(leaf), bits, repr(leaf) if np.isscalar(leaf) else type(leaf).__name__
            )
        x = (
            leaf
            if isinstance(leaf, TensorSpec | Variable) or has_masked(leaf)
            else as_operand(leaf)
        )
        try:
            spec = TensorSpec(x.shape, x.dtype, (isinstance(x, TensorSpec) and x.name) or name)
        except ValueError as error:
            raise ValueError(f"{path} cannot be an input: its {error}") from None
        if axes := labels_of(leaf):
            self.parts[f"the labels of {path}"] = Frozen(
                type(leaf), tuple(map(_key_of, axes)), "others"
            )
        if isinstance(leaf, Number):
            self.parts[f"the type of {path}"] = "a Python number"
        if kinds := kinds_of(leaf):
            self.parts[f"the dtypes of {path}"] = ", ".join(map(str, kinds))
        self.specs.append(spec)
        self.paths.append(path)
        self.arrays.append(x)
        return Input(spec, isinstance(x, Variable))

    def note_layouts(self, arrays: Sequence[Array]) -> None:
        """Make these inputs' strides a part of the key."""
        self.layouts = list(map(steps_of, arrays))
        for path, steps in zip(self.paths, self.layouts, strict=True):
            self.parts |= {f"the layout of {path}": f"strides {steps}"} if steps != () else {}
        self.key = Key(self.parts.items())

    def with_inputs(self, symbols: Sequence[Array]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same arguments, with these in the place of the inputs."""
        remaining = iter(symbols)

        def swap(leaf: Any) -> Any:
            if isinstance(leaf, Variable):
                return Variable._standing_for(next(remaining))
            if not _is_input(leaf):
                return leaf
            if isinstance(leaf, Number):
                return as_number(next(remaining))
            return with_labels(next(remaining), labels_of(leaf), kinds_of(leaf))

        signature = self.bound.signature
        arguments = {
            name: tree_map(swap, x, is_leaf=is_constant) for name, x in self.bound.arguments.items()
        }
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments[name] = dict(sorted(arguments[name].items()))
        # Other defaults are left out again, as a NumPy function's may not be passed.
        for name in arguments.keys() - self._given:
            parameter = signature.parameters[name]
            if (
                arguments[name] is parameter.default
                and parameter.kind is not parameter.POSITIONAL_ONLY
            ):
                del arguments[name]
        swapped = inspect.BoundArguments(signature, arguments)
        return swapped.args, swapped.kwargs

    def check_names(self, function: str) -> None:
        """Inputs that are fed by name need a name each."""
        seen: dict[Any, str] = {}
        for spec, path in zip(self.specs, self.paths, strict=True):
            if spec.name in seen:
                raise ValueError(
                    f"{function} has two arguments named {spec.name!r}: {seen[spec.name]} and "
                    f"{path}. Give each its own, with TensorSpec(..., name=...)."
                )
            seen[spec.name] = path


def glance(x: Any, arrays: list[Any]) -> Any:
    """A far quicker key, for NumPy's arrays and Python's values in plain containers, or else a TypeError.

    Calls that are alike at a glance have equal keys. The inputs are added to ``arrays``, in their order.
    """
    kind = type(x)
    if kind is np.ndarray or isinstance(x, np.number):
        arrays.append(x)
        return x.shape, x.dtype
    if kind is tuple or kind is list or (isinstance(x, tuple) and hasattr(kind, "_fields")):
        return kind, *[glance(item, arrays) for item in x]
    if kind is dict and set(map(type, x)) <= {str}:
        return kind, tuple(x), *[glance(x[name], arrays) for name in sorted(x)]
    if kind in ATOMS:
        return kind, repr(x)
    raise TypeError(kind)


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Why a trace made for the parts ``old`` does not serve ``new``."""
    reasons = []
    for path in {**new, **old}:
        before, after = old.get(path), new.get(path)
        if before is None or after is None:
            reasons += [f"{path}: {'is new' if before is None else 'is gone'}"]
        elif isinstance(before, Input) and isinstance(after, Input):
            if before.is_variable != after.is_variable:
                reasons += [f"{path}: {_shown(before)} became {_shown(after)}"]
            for what in ("shape", "dtype", "name"):
                if (a := getattr(before.spec, what)) != (b := getattr(after.spec, what)):
                    reasons += [f"{path}: {what} {a} became {b}"]
        elif before != after and path.startswith("the labels"):
            reasons += [f"{path}: have changed"]
        elif before != after:
            reasons += [f"{path}: {_shown(before)} became {_shown(after)}"]
    return reasons


def is_constant(x: Any) -> bool:
    """Whether it is a dataclass of settings, which is frozen whole, with any NumPy scalars."""
    if not dataclasses.is_dataclass(x) or type(x).__hash__ is None or tree_is_leaf(x):
        return False
    return not any(_is_input(leaf) and not np.isscalar(leaf) for leaf in tree_leaves(x))


def _key_of(index: Any) -> Any:
    """A pandas index as something to hash. The usual one is a range."""
    if hasattr(index, "step"):
        return range(index.start, index.stop, index.step)
    return None if index is None else tuple(index)


def _outline(tree: Any) -> str:
    """A tree without its leaves. A dataclass's own repr might leave out a setting."""
    structure, shown = (
        tree_structure(tree, is_leaf=is_constant),
        repr(tree_map(lambda _: 0, tree, is_leaf=is_constant)),
    )
    return f"{shown} with {structure}" if structure.namespace else shown


def _shown(part: Any) -> str:
    if isinstance(part, Input):
        return "a variable" if part.is_variable else "an array"
    return part.shown if isinstance(part, Frozen) else part


def _is_input(leaf: Any) -> bool:
    arrays = np.ndarray | np.number | np.bool_ | Tracer | TensorSpec | Variable
    is_scalar = isinstance(leaf, np.generic) and leaf.dtype.kind == "V"  # bfloat16
    return isinstance(leaf, arrays) or is_scalar or is_cuda(leaf) or hasattr(leaf, "to_numpy")
