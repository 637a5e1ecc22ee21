"""The user's call, taken apart: a function from one flat list of arrays to another, with names."""

import contextlib
import inspect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optree

from workbench.arrays.devices import Array
from workbench.arrays.trees import Tree, named_leaves
from workbench.checks.engines import Torch, engine_for
from workbench.tracing.derivatives import Argnums, Function, hold_others


class Subject:
    """``point`` holds the arrays to check, on the host. Every other leaf stays as it was given."""

    def __init__(self, f: Any, args: Sequence[Tree], argnums: Argnums | None) -> None:
        self.engine = engine = engine_for(f, args)
        self.batch_sizes = _batch_sizes(f, args)
        is_module = isinstance(engine, Torch) and isinstance(f, engine.torch.nn.Module)
        labels = _argument_names(f.forward if is_module else f, len(args))
        if argnums is None:
            argnums = [
                i
                for i, x in enumerate(args)
                if any(map(engine.has_gradient, optree.tree_leaves(x)))
            ]
        positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
        hold_others(f, positions, args)  # It refuses bad positions.
        positions = [i % len(args) for i in positions]
        if isinstance(engine, Torch) and is_module:
            f, parameters, inputs = engine.unpack(f, args)
            positions += range(len(args), len(args) + len(parameters))
            labels, args = [*labels, *parameters], [*inputs, *parameters.values()]

        self._f, self._args, self._positions = f, args, positions
        self._labels = [labels[i] for i in positions]
        self._leaves, self._structure = optree.tree_flatten(tuple(args[i] for i in positions))
        self._checked = [k for k, x in enumerate(self._leaves) if engine.has_gradient(x)]
        if not self._checked:
            raise ValueError(
                "No argument holds floats to check. Write 3.0 for 3, or use .astype(float)."
            )
        paths = [path for i in positions for path, _ in named_leaves(args[i], labels[i])]
        self.names = [paths[k] for k in self._checked]
        self.point = [engine.to_numpy(self._leaves[k]) for k in self._checked]
        self._wide_args = optree.tree_map(self._widened, list(args))

    def _widened(self, x: Any) -> Any:
        if not (hasattr(x, "dtype") and self.engine.has_gradient(x)) or hasattr(x, "to_numpy"):
            return x
        return self.engine.from_numpy(self.engine.to_numpy(x).astype(np.float64), x)

    def native(self, arrays: Sequence[np.ndarray]) -> list[Array]:
        """Host arrays as the kind of array that f takes."""
        likes = (self._leaves[k] for k in self._checked)
        return list(map(self.engine.from_numpy, arrays, likes))

    def _call(self, function: Function, arrays: Sequence[Array], wide: bool) -> Tree:
        moved = dict(zip(self._checked, arrays, strict=True))
        trees = self._structure.unflatten(moved.get(k, x) for k, x in enumerate(self._leaves))
        return hold_others(function, self._positions, self._wide_args if wide else self._args)(
            *trees
        )

    def results(self, arrays: Sequence[Array], *, wide: bool) -> list[Array]:
        """f's arrays. With ``wide``, the arguments that are not checked are in float64 too."""
        return optree.tree_leaves(self._call(self._f, arrays, wide))

    def hand_written(self, gradient: Any, arrays: Sequence[Array], *, wide: bool) -> list[Array]:
        """The user's gradient, as a function or as values, in the order of ``point``."""
        given = self._call(gradient, arrays, wide) if callable(gradient) else gradient
        alone = len(self._positions) == 1
        candidates = (
            [(given,), given] if alone else [tuple(given) if isinstance(given, list) else given]
        )
        if alone and isinstance(given, tuple) and len(given) == 1:
            candidates.reverse()
        for candidate in candidates:
            with contextlib.suppress(ValueError):
                found = self._structure.flatten_up_to(candidate)
                if not any(found[k] is None for k in self._checked):
                    return [found[k] for k in self._checked]
        raise ValueError(
            f"gradient must give one gradient for each checked argument ({', '.join(self._labels)}), "
            "in a tuple if there are several, each with its argument's structure. To check fewer, "
            "pass argnums."
        )


@contextlib.contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Keep the user's own exception, and say where it happened."""
    try:
        yield
    except Exception as error:
        error.add_note(f"{culprit} raised this at the given point, so nothing could be checked.")
        raise


def _argument_names(f: Function, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        parameters = []
    positional = itertools.takewhile(lambda p: p.kind <= p.POSITIONAL_OR_KEYWORD, parameters)
    names = [p.name for p in positional]
    return [names[i] if i < len(names) else f"args[{i}]" for i in range(count)]


def _batch_sizes(f: Function, args: Sequence[Tree]) -> set[int]:
    """The first size of each array that f is given or refers to."""
    seen = list(args)
    with contextlib.suppress(TypeError, ValueError):  # Only a Python function has variables.
        variables = inspect.getclosurevars(f)
        seen += [*variables.nonlocals.values(), *variables.globals.values()]
    shapes = [getattr(x, "shape", None) for x in optree.tree_leaves(seen)]
    return {shape[0] for shape in shapes if isinstance(shape, tuple) and shape}
