"""Derivatives of ordinary NumPy functions. All of them are a few lines on top of `vjp`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import optree

from workbench.arrays.devices import Array, beside, on_gpu
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.arrays.trees import Tree
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like
from workbench.tracing.reverse import Tape, TapeTracer
from workbench.tracing.tracer import Tracer, as_operand, known

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]

_stop_gradient = Primitive("stop_gradient", lambda x: x, like(0))


def vjp(f: Function, *args: Tree) -> tuple[Tree, Callable[[Tree], tuple[Tree, ...]]]:
    """Run ``f`` and return its result with a pullback, the vector-Jacobian product.

    The pullback takes a cotangent shaped like the result and gives a gradient for each argument.

    >>> out, pullback = vjp(np.multiply, np.array([1.0, 2.0]), np.array([3.0, 4.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 3., 40.]), array([ 1., 20.]))
    """
    leaves, structure = optree.tree_flatten(args)
    with Tape() as tape:
        inputs = [TapeTracer(tape, tape.snapshots.keep(_differentiable(leaf))) for leaf in leaves]
        outputs, out_structure = optree.tree_flatten(f(*structure.unflatten(inputs)))
        for x in outputs:
            if isinstance(x, Tracer):
                x.check_usable()
    values = [tape.snapshots.keep(x.value) if tape.owns(x) else _numeric(x) for x in outputs]

    def pullback(cotangent: Tree) -> tuple[Tree, ...]:
        cotangents = list(map(as_operand, out_structure.flatten_up_to(cotangent)))
        for given, value in zip(cotangents, values, strict=True):
            if np.shape(given) != np.shape(value):
                raise ValueError(
                    f"The cotangent has shape {np.shape(given)}, but it must have the shape of "
                    f"the result, {np.shape(value)}."
                )
        gradients = tape.backward(outputs, cotangents, inputs)
        return tuple(structure.unflatten(_independent(gradients, inputs, cotangents)))

    return out_structure.unflatten(values), pullback


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but the new function returns ``(value, gradient)``.

    >>> value_and_grad(lambda x: x**3)(2.0)
    (np.float64(8.0), np.float64(12.0))
    """

    @functools.wraps(f, updated=())
    def differentiated(*args: Tree, **kwargs: Any) -> tuple[Array, Tree]:
        value, pullback = _vjp_at(f, argnums, args, kwargs)
        if getattr(value, "shape", ()) != () or not optree.tree_is_leaf(value):
            what = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            raise ValueError(
                f"A gradient needs a function that returns one number, but this one returned "
                f"{what}. Return its np.sum or np.mean, or use wb.jacobian."
            )
        return value, pullback(np.ones_like(value))

    return differentiated


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """Turn a function that returns one number into a function that returns its gradient.

    The gradient has the structure, shape and dtype of argument ``argnums``. A sequence of
    positions gives a tuple of gradients.

    >>> grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    both = value_and_grad(f, argnums)
    return functools.wraps(f, updated=())(lambda *args, **kwargs: both(*args, **kwargs)[1])


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Every derivative of ``f``, with shape ``result.shape + argument.shape``.

    For trees, each leaf of the result holds a tree like the argument.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    @functools.wraps(f, updated=())
    def differentiated(*args: Tree, **kwargs: Any) -> Tree:
        result, pullback = _vjp_at(f, argnums, args, kwargs)
        outputs, structure = optree.tree_flatten(result)
        zeros = [np.zeros_like(output) for output in outputs]

        def block(k: int) -> Tree:
            shape, rows = known(np.shape(outputs[k])), []
            size = math.prod(shape)
            for i in range(max(size, 1)):  # An empty result still needs one row, for its shape.
                unit = zeros[k] + beside(np.arange(size).reshape(shape) == i, zeros[k])
                rows.append(pullback(structure.unflatten([*zeros[:k], unit, *zeros[k + 1 :]])))
            return optree.tree_map(
                lambda *row: np.stack(row)[:size].reshape(shape + np.shape(row[0])), *rows
            )

        return structure.unflatten(map(block, range(len(outputs))))

    return differentiated


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of a function that returns one number: shape ``x.shape + x.shape``.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(grad(f, argnums), argnums)


def hvp(f: Function, x: Tree, v: Tree) -> Tree:
    """The Hessian of ``f`` at ``x`` times ``v``, shaped like ``x``, without forming the Hessian.

    >>> hvp(lambda x: np.sum(x**3), np.array([1.0, 2.0]), np.array([1.0, 0.0]))
    array([6., 0.])
    """
    return vjp(grad(f), x)[1](v)[0]


def stop_gradient(x: Tree) -> Tree:
    """The same values, which every derivative treats as constants.

    >>> grad(lambda x: x * stop_gradient(x))(3.0)
    np.float64(3.0)
    """
    return optree.tree_map(lambda leaf: _stop_gradient(as_operand(leaf)), x)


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
        return f(*merged)

    return partial


def _vjp_at(f: Function, argnums: Argnums, args: Sequence[Tree], kwargs: dict) -> tuple[Tree, Any]:
    positions = argnums if isinstance(argnums, Sequence) else [argnums]
    partial = hold_others(functools.partial(f, **kwargs), positions, args)
    result, pullback = vjp(partial, *(args[i] for i in positions))
    return result, pullback if isinstance(argnums, Sequence) else lambda g: pullback(g)[0]


def _differentiable(leaf: Any) -> Array:
    leaf = as_operand(leaf)
    if not is_float(dtype := dtype_of(leaf)):
        raise ValueError(
            f"Only floats have gradients, but an argument holds {dtype}. Write 3.0 for 3, use "
            ".astype(float), or leave that argument out of argnums."
        )
    return leaf


def _numeric(output: Any) -> Array:
    """A result that the tape never saw must be a true constant, not tracers in a wrapper."""
    if not is_float(dtype := dtype_of(output)) and dtype.kind not in "biu":
        raise TypeError(
            f"The function returned {type(output).__name__}, but it must return real numbers or "
            "arrays, or tuples, lists and dicts of them."
        )
    return output


def _independent(
    gradients: Sequence[Array], inputs: Sequence[TapeTracer], cotangents: Sequence[Array]
) -> list[Array]:
    """Rules pass on views and shared arrays for speed. The caller gets arrays of their own."""
    seen, results = set(map(id, cotangents)), []
    for gradient, x in zip(gradients, inputs, strict=True):
        if isinstance(gradient, np.ndarray) and isinstance(x.value, float | np.generic):
            gradient = gradient[()]
        elif isinstance(gradient, np.ndarray) or on_gpu(gradient):
            if gradient.base is not None or id(gradient) in seen:
                gradient = gradient.copy()
            seen.add(id(gradient))
        results.append(gradient)
    return results
