"""The user's call, taken apart: a function from one flat list of arrays to another, with names."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.trees import Tree, named_leaves, tree_flatten, tree_leaves, tree_map
from workbench.checks.engines import Engine, Torch
from workbench.checks.given import readings
from workbench.checks.integers import is_number, with_weights_as_floats
from workbench.checks.wrappers import gaps, is_wrapped, unwrapped, wrapped
from workbench.tracing.transforms.derivatives import Argnums, Function, hold_others


class Subject:
    """``point`` holds the arrays to check, on the host. Every other leaf stays as it was given."""

    def __init__(
        self, engine: Engine, f: Any, args: Sequence[Tree], argnums: Argnums | None, gradient: Any
    ) -> None:
        self.engine, self.batch_sizes = engine, {x.shape[0] for x in arrays_seen_by(f, args)}
        # model.forward stands for its module, unless a hand-written gradient says what is meant.
        owner = getattr(f, "__self__", f)
        module = owner if gradient is None else f
        is_module = isinstance(engine, Torch) and isinstance(module, engine.torch.nn.Module)
        labels = argument_names(f.forward if is_module and module is f else f, len(args))
        offered = range(len(args)) if argnums is None else None
        if argnums is None:
            argnums = [
                i for i, x in enumerate(args) if any(map(engine.has_gradient, tree_leaves(x)))
            ]
        positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
        # It refuses bad positions.
        hold_others(f, positions, args)
        positions = [i % len(args) for i in positions]
        if gradient is not None and not is_module:
            choices = [positions, list(offered or positions)]
            args, positions = with_weights_as_floats(engine, f, args, choices, gradient)
        # What the user may take for checked, though it is not.
        self.skipped = [
            path
            for i in offered or positions
            for path, x in named_leaves(args[i], labels[i])
            if is_number(x) and not engine.has_gradient(x)
        ]
        self.held = [] if is_module else _held_by(engine, owner)
        if isinstance(engine, Torch) and is_module:
            method = "__call__" if module is f else f.__name__
            f, parameters, inputs = engine.unpack(module, method, args)
            positions += range(len(args), len(args) + len(parameters))
            labels, args = [*labels, *parameters], [*inputs, *parameters.values()]

        self._f, self._args, self._positions = f, args, positions
        self._labels = [labels[i] for i in positions]
        self._leaves, self._structure = tree_flatten(tuple(args[i] for i in positions))
        self._checked = [k for k, x in enumerate(self._leaves) if engine.has_gradient(x)]
        if not self._checked:
            raise ValueError(
                "No argument holds floats to check. Write 3.0 for 3, or use .astype(float)."
            )
        paths = [path for i in positions for path, _ in named_leaves(args[i], labels[i])]
        self.names = [paths[k] for k in self._checked]
        self._likes, self._traced = [self._leaves[k] for k in self._checked], gradient is None
        for name, x in zip(self.names, self._likes, strict=True):
            if self._traced and is_wrapped(x) and gaps(x).any():
                raise ValueError(
                    f"{name} has masked or missing entries, which autodiff cannot follow. Fill them "
                    "or leave them out, or pass your own gradient."
                )
        self._any_wrapped = any(map(is_wrapped, self._likes))
        self.point = [engine.to_numpy(unwrapped(x, x)) for x in self._likes]
        floats = (x for x in tree_leaves(list(args)) if self._is_float_array(x))
        self.dtypes = {np.dtype(str(x.dtype).removeprefix("torch.")) for x in floats}

    def _is_float_array(self, x: Any) -> bool:
        return hasattr(x, "dtype") and not hasattr(x, "to_numpy") and self.engine.has_gradient(x)

    @functools.cached_property
    def _wide_args(self) -> list[Tree]:
        def widened(x: Any) -> Any:
            return self.engine.in_float64(x) if self._is_float_array(x) else x

        return tree_map(widened, list(self._args))

    def native(self, arrays: Sequence[np.ndarray]) -> list[Array]:
        """Host arrays as the kind of array that f takes."""
        convert = self._native if self._any_wrapped else self.engine.from_numpy
        return list(map(convert, arrays, self._likes))

    def _native(self, x: np.ndarray, like: Any) -> Array:
        if not is_wrapped(like):
            return self.engine.from_numpy(x, like)
        # Autodiff hands f plain arrays, so the differences must too.
        return x.copy() if self._traced else wrapped(x.copy(), like)

    def _call(self, function: Function, arrays: Sequence[Array], wide: bool) -> Tree:
        moved = dict(zip(self._checked, arrays, strict=True))
        trees = self._structure.unflatten(moved.get(k, x) for k, x in enumerate(self._leaves))
        args = self._wide_args if wide else self._args
        return hold_others(function, self._positions, args)(*trees)

    def results(self, arrays: Sequence[Array], *, wide: bool) -> list[Array]:
        """f's arrays. With ``wide``, the arguments that are not checked are in float64 too."""
        return tree_leaves(self._call(self._f, arrays, wide))

    def hand_written(self, gradient: Any, arrays: Sequence[Array], *, wide: bool) -> list[Array]:
        """The user's gradient, as a function or as values, in the order of ``point``."""
        given = self._call(gradient, arrays, wide) if callable(gradient) else gradient
        for found in readings(given, self._structure):
            if not any(found[k] is None or _is_ragged(found[k]) for k in self._checked):
                return [unwrapped(found[k], self._leaves[k]) for k in self._checked]
        raise ValueError(
            f"gradient must give one gradient for each checked argument ({', '.join(self._labels)}), "
            "and nothing else, in a tuple if there are several, each with its argument's structure: "
            f"{', '.join(self.names):.200}. To check fewer arguments, pass argnums."
        )


@contextlib.contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Keep the user's own exception, and say where it happened."""
    try:
        yield
    except Exception as error:
        error.add_note(f"{culprit} raised this at the given point, so nothing could be checked.")
        raise


def _is_ragged(x: Any) -> bool:
    """Whether this is several things, such as a loss and its gradient."""
    return isinstance(x, tuple) and len({tuple(getattr(item, "shape", ())) for item in x}) > 1


def argument_names(f: Function, count: int) -> list[str]:
    if inspect.isfunction(f) and hasattr(
        f, "argument_names"
    ):  # A model's layers have dots in theirs.
        return f.argument_names
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        parameters = []
    positional = itertools.takewhile(lambda p: p.kind <= p.POSITIONAL_OR_KEYWORD, parameters)
    names = [p.name for p in positional]
    return [names[i] if i < len(names) else f"args[{i}]" for i in range(count)]


def _held_by(engine: Engine, owner: Any) -> list[str]:
    """The float arrays of the object whose method is under check."""
    if hasattr(owner, "named_parameters"):
        return [name for name, _ in owner.named_parameters()]
    return [
        name
        for name, x in getattr(owner, "__dict__", {}).items()
        if not name.startswith("_")
        and any(is_number(a) and np.ndim(a) and engine.has_gradient(a) for a in tree_leaves(x))
    ]


def arrays_seen_by(f: Any, args: Sequence[Tree] = ()) -> list[Array]:
    """The arrays that f is given or refers to."""
    seen = list(args)
    with contextlib.suppress(TypeError, ValueError):  # Only a Python function has variables.
        variables = inspect.getclosurevars(f)
        seen += [*variables.nonlocals.values(), *variables.globals.values()]
    leaves = tree_leaves(seen)
    return [x for x in leaves if isinstance(getattr(x, "shape", None), tuple) and x.shape]
