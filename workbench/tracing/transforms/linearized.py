"""One run of a user's function on a tape: trees of arguments in, and trees of gradients out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, is_array
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.arrays.pairing import labels_of
from workbench.arrays.trees import Tree, derived_leaves, tree_flatten
from workbench.tracing.cards import follows_device
from workbench.tracing.inference import shape_of
from workbench.tracing.refusals import warn
from workbench.tracing.source.calling import call, observe, running
from workbench.tracing.tracer import Tracer
from workbench.tracing.transforms.reverse import Tape, TapeTracer
from workbench.tracing.writing.handles import exposed, read
from workbench.tracing.writing.labels import kinds_of, with_labels


class Linearized:
    """One run of ``f`` on a tape. It holds the ``result``, and takes gradients back through the run."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Tree]) -> None:
        leaves, self._structure = tree_flatten(tuple(args))
        if self._structure.namespace and (derived := derived_leaves(args)):
            warn(
                f"A dataclass holds {derived[0]!r}, which is no argument of its __init__. It gets a gradient "
                "of its own, which does not reach the fields that it came from. Make it a property."
            )
        run = running()
        self.snapshots = run.snapshots
        self.tape = tape = Tape()
        self._inputs = [TapeTracer(tape, _differentiable(leaf)) for leaf in leaves]
        for x in self._inputs:
            run.snapshots.keep(vars(x), "value")
        pairs = zip(self._inputs, leaves, strict=True)
        given = self._structure.unflatten(
            with_labels(exposed(x), labels_of(leaf), kinds_of(leaf)) for x, leaf in pairs
        )
        self._outputs, self._out_structure, _ = observe(run, tape, lambda: call(f, *given))

    @property
    def is_one_array(self) -> bool:
        return self._out_structure.is_leaf()

    def result(self, numbers_only: bool = True) -> Tree:
        check = _numeric if numbers_only else lambda x: x
        values = (x.value if self.tape.owns(x) else check(x) for x in self._outputs)
        return self._out_structure.unflatten(map(exposed, values))

    @follows_device
    def pullback(self, cotangent: Tree) -> tuple[Tree, ...]:
        cotangents = list(map(read, self._out_structure.flatten_up_to(cotangent)))
        for given, output in zip(cotangents, self._outputs, strict=True):
            if shape_of(given) != shape_of(output):
                raise ValueError(
                    f"The cotangent has shape {np.shape(given)}, but it must have the shape of "
                    f"the result, {np.shape(output)}."
                )
        gradients = self.tape.backward(self._outputs, cotangents, self._inputs)
        return tuple(self._structure.unflatten(_independent(gradients, self._inputs, cotangents)))

    def names_of_steps(self) -> set[str]:
        """Those of the steps that a gradient would pass through."""
        reached, names = {x.slot for x in self._outputs if self.tape.owns(x)}, set()
        for step in reversed(self.tape.steps):
            if step.slot in reached:
                reached.update(step.parents)
                names.add(step.primitive.name)
        return names

    def split_off_aux(self) -> Tree:
        """Keep the first of a pair as the result, and give the second."""
        parts = self._out_structure.children()
        if self._out_structure.type not in (tuple, list) or len(parts) != 2:
            raise ValueError("With has_aux=True, the function must return a pair: (value, aux).")
        aux = self.result(numbers_only=False)[1]
        self._outputs, self._out_structure = self._outputs[: parts[0].num_leaves], parts[0]
        return aux

    def warn_if_unused(self) -> "Linearized":
        # Inside another derivative, a partial derivative that is zero is no sign of a slip.
        moves = any(isinstance(x, TapeTracer) for x in self._outputs)
        if self._inputs and not (self.tape.was_used or moves):
            warn(
                "The function never uses the argument that it is differentiated by, so the derivative "
                "is zero. If it reads those numbers from elsewhere, as in lambda W: net.loss(x), make "
                "it use the argument: pass W in, or set net.W = W first."
            )
        return self


def _differentiable(leaf: Any) -> Array:
    leaf = read(leaf)
    if not is_float(dtype := dtype_of(leaf)):
        if dtype.kind == "O" and not is_array(leaf):
            raise ValueError(
                f"An argument is a {type(leaf).__name__}, in which a derivative cannot find the arrays. "
                "Pass them in a dict, a list or a dataclass, or leave that argument out of argnums."
            )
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
            "arrays, or tuples, lists, dicts and dataclasses of them."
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
        elif is_array(gradient):
            if gradient.base is not None or id(gradient) in seen:
                gradient = gradient.copy()
            seen.add(id(gradient))
        results.append(exposed(gradient) if isinstance(gradient, Tracer) else gradient)
    return results
