"""``vmap``: many examples in one pass, from a function that is written for one.

Handing the function all the examples would be fast and wrong: its ``np.sum`` would add up all of
them. So it gets stand-ins with the shape of one example, which hide a first axis with an entry for
each. A primitive's batching rule leaves that axis alone.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import as_array
from workbench.arrays.trees import Tree, tree_flatten, tree_map
from workbench.tracing.cards import follows_device
from workbench.tracing.core import Primitive, Trace
from workbench.tracing.primitives.shapes import Shared, spread
from workbench.tracing.refusals import Untraceable, warn
from workbench.tracing.source.calling import call, observe, running
from workbench.tracing.tracer import Tracer
from workbench.tracing.transforms.foreign import for_many
from workbench.tracing.writing.handles import exposed, laid_out, read, steps_of


class Batched(Tracer):
    """It looks like the array of one example. ``value`` holds that of each, along a first axis."""

    def __init__(self, batch: "Batch", value: Array) -> None:
        self.owner, self.value, self.dtype = batch, value, value.dtype
        self.shape = tuple(value.shape[1:])

    def known_now(self) -> NoReturn:
        raise Untraceable(
            "Under vmap, each example has its own value here, so Python cannot branch on it or count "
            "with it. Write np.where(condition, a, b), or give this argument the axis None."
        )

    def __repr__(self) -> str:
        return f"batched({self.value!r})"


class Batch(Trace):
    """The trace that keeps examples apart."""

    def apply(self, primitive: Primitive, operands: Sequence[Array], options: dict) -> Array:
        mapped = [self.owns(x) for x in operands]
        values = [x.value if has_axis else x for x, has_axis in zip(operands, mapped, strict=True)]
        if primitive.batch is None:
            return Batched(self, for_many(primitive, mapped, operands, options, vmap)(*values))
        if isinstance(result := primitive.batch(primitive, mapped, *values, **options), Shared):
            return result.value
        result = Batched(self, result)
        if primitive.view and id(values[0]) in self.snapshots.borrowed:
            self.snapshots.keep(vars(result), "value")
        return result


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Turn a function of one example into a function of many, in one pass and with no loop.

    ``in_axes`` gives the axis of examples in each positional argument, or None for one that all
    examples share. It may be one axis for all, or a tree as deep as needed. ``out_axes`` does the same
    for the result. Keyword arguments are shared.

    >>> from workbench import grad
    >>> loss = lambda w, x: np.dot(w, x) ** 2
    >>> vmap(grad(loss), in_axes=(None, 0))(np.ones(2), np.array([[1.0, 0.0], [1.0, 2.0]]))
    array([[ 2.,  0.],
           [ 6., 12.]])
    """
    return vmap_strictly(f, in_axes, out_axes, warn)


def vmap_strictly(
    f: Callable[..., Any], in_axes: Any, out_axes: Any, complain: Callable[[str], None]
) -> Callable[..., Any]:
    """`vmap`, which tells ``complain`` where its result is not that of a loop."""

    @functools.wraps(f, updated=())
    @follows_device
    def mapped(*args: Tree, **kwargs: Any) -> Tree:
        given = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        axes, parts, outline = _axes_and_parts(given, args, "in_axes", "arguments")
        run = running()
        batch = Batch()
        first: list[Array] = []  # The mapped arguments, with their examples first.

        def examples(part: Tree, axis: int) -> Tree:
            leaves, structure = tree_flatten(part, is_leaf=_is_numbers)
            tracers = [Batched(batch, _examples_first(leaf, axis)) for leaf in leaves]
            handles = list(map(_handle_for, tracers))
            for tracer in tracers:
                run.snapshots.keep(vars(tracer), "value")
            first.extend(tracer.value for tracer in tracers)
            return structure.unflatten(handles)

        inputs = [
            part if axis is None else examples(part, axis)
            for part, axis in zip(parts, axes, strict=True)
        ]
        _check_sizes(first)
        result = observe(
            run, batch, lambda: call(f, *outline.unflatten(inputs), **kwargs), complain
        )
        if result.drew:
            complain(
                "The function draws random numbers, and under vmap all examples get the same ones. "
                "Draw them outside, and pass them as an argument."
            )

        def gathered(x: Array, axis: int | None) -> Array:
            if axis is None:
                if batch.owns(x):
                    raise ValueError("out_axes is None for a result that differs between examples.")
                return exposed(x)
            x = x.value if batch.owns(x) else spread([True, False], [first[0], _numbers(x)])[1]
            return exposed(np.moveaxis(x, 0, axis) if axis else x)

        outputs = result.structure.unflatten(result.leaves)
        axes, parts, outline = _axes_and_parts(out_axes, outputs, "out_axes", "result")
        return outline.unflatten(
            tree_map(functools.partial(gathered, axis=axis), part)
            for part, axis in zip(parts, axes, strict=True)
        )

    return mapped


def _handle_for(x: Batched) -> Array:
    """It is laid out as one example is."""
    has_example = type(x.value) is np.ndarray and x.value.size
    return laid_out(x, steps_of(x.value[0])) if has_example else exposed(x)


def _axes_and_parts(
    axes: Any, tree: Tree, name: str, what: str
) -> tuple[list[Any], list[Tree], Any]:
    """Each axis, the part of the tree that it is for, and the structure that holds the parts."""
    leaves, outline = tree_flatten(axes, is_leaf=lambda x: x is None)
    if not all(axis is None or isinstance(axis, int | np.integer) for axis in leaves):
        raise ValueError(f"{name} must hold whole numbers and None, but it is {axes!r}.")
    try:
        return leaves, outline.flatten_up_to(tree), outline
    except ValueError:
        raise ValueError(
            f"{name} is {axes!r}, which does not fit the {what}. Give one axis for all, or one for each."
        ) from None


def _is_numbers(part: Tree) -> bool:
    """A list of plain numbers is one array."""
    return isinstance(part, list) and all(isinstance(x, int | float) for x in tree_flatten(part)[0])


def _numbers(x: Any) -> Array:
    return x if isinstance(x, Tracer) else as_array(x, "A result of the function")


def _examples_first(leaf: Any, axis: int) -> Array:
    x = _numbers(read(leaf))
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"An argument of shape {x.shape} has no axis {axis} of examples. If all examples share "
            "it, give it None in in_axes."
        )
    return np.moveaxis(x, axis, 0) if axis else x


def _check_sizes(arrays: Sequence[Array]) -> None:
    if not arrays:
        raise ValueError("vmap needs a positional argument with an axis of examples in in_axes.")
    if len(sizes := {x.shape[0] for x in arrays} - {None}) > 1:
        raise ValueError(
            f"The arguments hold {' and '.join(map(str, sorted(sizes)))} examples, but they must hold "
            "the same number. Give None in in_axes for an argument that all examples share."
        )
