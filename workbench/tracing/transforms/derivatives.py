"""Derivatives of ordinary NumPy functions. All of them are a few lines on top of `Linearized`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.arrays.trees import Tree, tree_flatten, tree_map
from workbench.tracing.cards import follows_device
from workbench.tracing.inference import shape_of
from workbench.tracing.operands import constant
from workbench.tracing.primitives import elementwise
from workbench.tracing.source.calling import call
from workbench.tracing.tracer import innermost, known
from workbench.tracing.transforms.batching import vmap
from workbench.tracing.transforms.linearized import Linearized
from workbench.tracing.writing.handles import current, exposed, read

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]

# Entries in the largest array of a Jacobian's backward pass. More rows than fit take several passes.
ROOM = 2**21
_NOT_LINEAR = {
    "absolute",
    "max",
    "maximum",
    "min",
    "minimum",
    "norm",
    "power",
    "sqrt",
    "square",
    "tanh",
}


@follows_device
def vjp(f: Function, *args: Tree) -> tuple[Tree, Callable[[Tree], tuple[Tree, ...]]]:
    """Run ``f`` and return its result with a pullback, the vector-Jacobian product.

    The pullback takes a cotangent shaped like the result and gives a gradient for each argument.

    >>> out, pullback = vjp(np.multiply, np.array([1.0, 2.0]), np.array([3.0, 4.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 3., 40.]), array([ 1., 20.]))
    """
    linear = Linearized(f, args)
    linear.snapshots.recall()  # The caller may write to any array before the pullback runs.
    return linear.result(), linear.warn_if_unused().pullback


@follows_device
def jvp(f: Function, primals: Sequence[Tree], tangents: Sequence[Tree]) -> tuple[Tree, Tree]:
    """The result of ``f``, and its slope along a direction: the Jacobian-vector product.

    ``primals`` and ``tangents`` are tuples, with an entry for each argument. A pullback is linear, so
    its own pullback goes forwards, and no primitive needs a second rule.

    >>> jvp(np.multiply, (2.0, 3.0), (1.0, 10.0))
    (np.float64(6.0), np.float64(23.0))
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise ValueError("primals and tangents must be tuples. For one argument, write (x,), (v,).")
    leaves, structure = tree_flatten(tuple(primals))
    try:
        directions = structure.flatten_up_to(tuple(tangents))
    except ValueError as error:
        raise ValueError(f"tangents must have the structure of primals: {error}") from None
    for x, v in zip(map(read, leaves), map(read, directions), strict=True):
        if shape_of(x) != shape_of(v):
            raise ValueError(
                f"A tangent has shape {shape_of(v)}, but its primal has shape {shape_of(x)}."
            )
    linear = Linearized(f, primals).warn_if_unused()
    result = linear.result()
    ones = tree_map(lambda y: np.ones_like(y, None if is_float(dtype_of(y)) else float)[()], result)
    transposed = Linearized(linear.pullback, [ones])
    transposed.tape.holds_slopes = True
    if bent := _NOT_LINEAR & transposed.names_of_steps():
        raise ValueError(
            f"A pullback applies {min(bent)} to its cotangent, as when it clips it. So it is not linear, and "
            "is no function's derivative in a direction. Use wb.grad or wb.vjp."
        )
    return result, transposed.pullback(tuple(tangents))[0]


def value_and_grad(f: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Function:
    """Like `grad`, but the new function returns ``(value, gradient)``, or ``((value, aux), gradient)``.

    >>> value_and_grad(lambda x: x**3)(2.0)
    (np.float64(8.0), np.float64(12.0))
    """
    _check_arguments(f, argnums)

    @functools.wraps(f, updated=())
    @follows_device
    def differentiated(*args: Tree, **kwargs: Any) -> tuple[Array, Tree]:
        linear = _linearized_at(f, argnums, args, kwargs)
        aux = linear.split_off_aux() if has_aux else None
        value = linear.result()
        if getattr(value, "shape", ()) != () or not linear.is_one_array:
            what = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            repair = "its np.sum or np.mean, or use wb.jacobian"
            raise ValueError(
                f"A gradient needs a function that returns one number, but this one returned {what}. "
                f"Return {'the number alone, or pass has_aux=True' if what == 'tuple' else repair}."
            )
        one = value.dtype.type(1) if isinstance(value, np.generic) else np.ones_like(current(value))
        gradients = linear.pullback(one)
        return (value, aux) if has_aux else value, _chosen(gradients, argnums)

    return differentiated


def grad(f: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Function:
    """Turn a function that returns one number into a function that returns its gradient.

    The gradient has the structure, shape and dtype of argument ``argnums``. A sequence of
    positions gives a tuple of gradients. With ``has_aux``, ``f`` returns ``(number, aux)``, and the
    new function returns ``(gradient, aux)``.

    >>> grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    both = value_and_grad(f, argnums, has_aux=has_aux)

    @functools.wraps(f, updated=())
    def differentiated(*args: Tree, **kwargs: Any) -> Tree:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Every derivative of ``f``, with shape ``result.shape + argument.shape``.

    For trees, each leaf of the result holds a tree like the argument.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    _check_arguments(f, argnums)

    @functools.wraps(f, updated=())
    @follows_device
    def differentiated(*args: Tree, **kwargs: Any) -> Tree:
        linear = _linearized_at(f, argnums, args, kwargs)
        outputs, structure = tree_flatten(linear.result())
        zeros = [np.zeros_like(current(output)) for output in outputs]
        held = (shape_of(innermost(x)) or () for step in linear.tape.steps for x in step.values[:2])
        at_once = max(
            ROOM // max((math.prod(n or 1 for n in shape) for shape in held), default=1), 1
        )

        def block(k: int) -> Tree:
            size = math.prod(shape := known(np.shape(outputs[k])))

            def row(unit: Array) -> Tree:
                cotangent = structure.unflatten([*zeros[:k], unit, *zeros[k + 1 :]])
                return _chosen(linear.pullback(cotangent), argnums)

            def rows(start: int) -> Tree:
                # An empty result still needs one row, for its shape.
                count = min(at_once, size - start) or 1
                units = np.eye(count, size, start, dtype_of(outputs[k])).reshape(count, *shape)
                return vmap(row)(constant(units, outputs[k]))

            def joined(*parts: Array) -> Array:
                return np.concatenate(parts)[:size].reshape(shape + parts[0].shape[1:])

            return tree_map(joined, *map(rows, range(0, size or 1, at_once)))

        return structure.unflatten(map(block, range(len(outputs))))

    return differentiated


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of a function that returns one number: shape ``x.shape + x.shape``.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(grad(f, argnums), argnums)


@follows_device
def hvp(f: Function, x: Tree, v: Tree) -> Tree:
    """The Hessian of ``f`` at ``x`` times ``v``, shaped like ``x``, without forming the Hessian.

    >>> hvp(lambda x: np.sum(x**3), np.array([1.0, 2.0]), np.array([1.0, 0.0]))
    array([6., 0.])
    """
    return Linearized(grad(f), [x]).pullback(v)[0]


@follows_device
def stop_gradient(x: Tree) -> Tree:
    """A copy of the same values, which every derivative treats as constants.

    >>> grad(lambda x: x * stop_gradient(x))(3.0)
    np.float64(3.0)
    """
    return tree_map(lambda leaf: exposed(elementwise.stop_gradient(read(leaf))), x)


def hold_others(f: Function, positions: Sequence[int], args: Sequence[Tree]) -> Function:
    """``f`` as a function of the arguments at ``positions`` alone."""
    if not all(-len(args) <= i < len(args) for i in positions):
        raise ValueError(
            f"argnums is {tuple(positions)}, but the call has {len(args)} positional argument(s). "
            "Count from 0, and pass the arguments to differentiate by position."
        )
    if len({i % len(args) for i in positions}) < len(positions):
        raise ValueError(f"argnums is {tuple(positions)}. Name each argument only once.")

    def partial(*chosen: Tree) -> Tree:
        merged = list(args)
        for position, value in zip(positions, chosen, strict=True):
            merged[position] = value
        return call(f, *merged)

    return partial


def _check_arguments(f: Function, argnums: Argnums) -> None:
    positions = argnums if isinstance(argnums, Sequence) else [argnums]
    if not callable(f) or not all(isinstance(i, int | np.integer) for i in positions):
        raise ValueError(
            "A derivative takes a function, and the positions of its arguments, and gives a function. "
            "For the gradient at x, write wb.grad(f)(x)."
        )


def _linearized_at(f: Function, argnums: Argnums, args: Sequence[Tree], kwargs: dict) -> Linearized:
    positions = argnums if isinstance(argnums, Sequence) else [argnums]
    partial = hold_others(functools.partial(f, **kwargs) if kwargs else f, positions, args)
    return Linearized(partial, [args[i] for i in positions]).warn_if_unused()


def _chosen(gradients: tuple[Tree, ...], argnums: Argnums) -> Tree:
    return gradients if isinstance(argnums, Sequence) else gradients[0]
