"""The user's call: which leaves of its arguments are followed, and its two runs, witnessed and plain."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.arrays.devices import is_array, to_host
from workbench.arrays.dtypes import FLOATS, is_float
from workbench.arrays.trees import Tree, named_leaves, tree_flatten
from workbench.checks.engines import Engine
from workbench.checks.subject import argument_names, arrays_seen_by
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like
from workbench.tracing.operands import Holder
from workbench.tracing.primitives.shapes import batch_entries
from workbench.tracing.refusals import Untraceable
from workbench.tracing.transforms.derivatives import Argnums, Function, hold_others
from workbench.tracing.transforms.witness import (
    Operation,
    Testimony,
    needed_for,
    on_host,
    outcome,
    witness,
)

# The number that a plain call gives, as a last step. A few of NumPy's functions round unlike ours.
_RESULT = Primitive("result", lambda x: x, like(0), batch=batch_entries)


def float_named(dtype: Any) -> np.dtype:
    names = {x.name: x for x in FLOATS}
    try:
        return names[np.dtype(dtype).name]
    except (TypeError, KeyError):
        raise ValueError(f"dtype must be one of {', '.join(names)}, but it is {dtype!r}.") from None


def holds_floats(x: Any) -> bool:
    if hasattr(x, "columns"):
        return any(dtype.kind == "f" for dtype in x.dtypes)
    is_numeric = isinstance(x, float | Holder) or (hasattr(x, "shape") and not hasattr(x, "tocoo"))
    return is_numeric and Engine().has_gradient(x)


class Given:
    """``floats`` and ``moving`` are positions among the leaves. ``notes`` qualify any verdict."""

    def __init__(
        self, f: Function, args: Sequence[Tree], dtype: Any, gradient: bool, argnums: Argnums | None
    ) -> None:
        names = enumerate(argument_names(f, len(args)))
        named = [(k, path) for k, name in names for path, _ in named_leaves(args[k], name)]
        self.f, self.names, self.notes = f, [path for _, path in named], list[str]()
        leaves, self.structure = tree_flatten(tuple(args))
        self.floats = [k for k, x in enumerate(leaves) if holds_floats(x)]
        if not self.floats:
            raise ValueError(
                "No argument holds floats to follow. Write 3.0 for 3, or use .astype(float)."
            )
        self.leaves = [x.value if isinstance(x, Holder) else x for x in leaves]
        self.has_overflowed = False
        for k in self.floats if dtype is not None else ():
            self.leaves[k] = self._cast(self.names[k], self.leaves[k], float_named(dtype))
        # Beside arrays, a Python number is taken for a setting.
        self.arrays = [k for k in self.floats if type(self.leaves[k]) is not float]
        self.moving = (self.arrays or self.floats) if gradient else []
        if argnums is not None:
            wanted = list(argnums) if isinstance(argnums, Sequence) else [argnums]
            hold_others(f, wanted, args)  # It refuses bad positions.
            self.moving = [
                k for k in self.floats if {named[k][0], named[k][0] - len(args)} & {*wanted}
            ]
            if not self.moving:
                raise ValueError(f"argnums is {argnums}, but no float is there. Write 3.0 for 3.")

    def _cast(self, name: str, x: Any, dtype: np.dtype) -> Any:
        if hasattr(x, "columns"):
            return x.astype({column: dtype for column, own in x.dtypes.items() if own.kind == "f"})
        cast = dtype.type(x) if isinstance(x, float) else x.astype(dtype)
        before, after = to_host(x), to_host(cast)
        if (np.isinf(after) & np.isfinite(before)).any():
            self.has_overflowed = True
            self.notes.append(f"The cast to {dtype} made some of {name} infinite.")
        elif before.any() and not after.any():
            self.notes.append(f"The cast to {dtype} made all of {name} 0.")
        return cast

    def plainly(self, *, with_gradient: bool = True) -> list[Any]:
        """The floats of a plain call, which gets copies to write to."""
        copies = (
            x.copy("K") if is_array(x) else x.copy() if hasattr(x, "iloc") else x
            for x in self.leaves
        )
        values, gradients = outcome(
            self.f, self.structure.unflatten(copies), self.moving if with_gradient else []
        )
        return [*values, *gradients]

    def witnessed(self) -> Testimony:
        """Raise `Untraceable` if only the witness is at fault, and else the function's own error."""
        whole = [
            k for k, x in enumerate(self.leaves) if is_array(x) and x.ndim and x.dtype.kind in "iu"
        ]
        with contextlib.suppress(Exception):
            return self._with_results(self._run([*self.floats, *whole]))
        try:
            run = self._run(self.floats)
        except Exception as refusal:
            try:
                self.plainly(with_gradient=False)
            except (OverflowError, ValueError) as error:
                return self._past(error)
            raise Untraceable(str(refusal)) from None
        if whole:
            self.notes.append(
                f"What is made from {self.names[whole[0]]} alone, which holds integers, was not checked."
            )
        return self._with_results(run)

    def _past(self, error: Exception) -> Testimony:
        """Python's math raises where NumPy gives a NaN or an infinity, and the cause is the same."""
        with contextlib.suppress(Exception):
            run = self._run(self.floats, is_lenient=True)
            if not all(np.isfinite(on_host(x)).all() for x in run.values):
                self.notes.append(f"Python raises {type(error).__name__} there.")
                return run
        raise error

    def _run(self, followed: list[int], *, is_lenient: bool = False) -> Testimony:
        # Of a table with text, the numbers are followed. Code that reads the rest then fails.
        leaves = [
            x.select_dtypes("number") if k in followed and hasattr(x, "columns") else x
            for k, x in enumerate(self.leaves)
        ]
        run = witness(
            self.f, self.structure.unflatten(leaves), followed, self.moving, is_lenient=is_lenient
        )
        for step, k in zip(run.inputs, followed, strict=True):
            step.name = self.names[k]
        return run

    def _with_results(self, run: Testimony) -> Testimony:
        try:
            plain = [] if run.drew else self.plainly()
        except (OverflowError, ZeroDivisionError):  # Python's own floats raise where NumPy's go on.
            return run
        ends, count = [*run.values, *run.gradients], len(run.values)
        for k, (step, x) in enumerate(zip(ends, map(to_host, plain), strict=False)):
            ours = on_host(step)
            if ours.shape != x.shape:
                raise Untraceable("Step by step its result has another shape.")
            if not (
                (ours == x).all()
                or np.array_equal(ours.astype(float), x.astype(float), equal_nan=True)
            ):
                ends[k] = Operation(x, _RESULT, [step], line=step.line)
        return run._replace(values=ends[:count], gradients=ends[count:], steps=needed_for(ends))

    def unseen(self, run: Testimony) -> list[str]:
        """A note if the function computes with arrays that it was not given."""
        outside = [x for x in arrays_seen_by(self.f) if is_array(x) and x.dtype.kind != "b"]
        for step in run.steps if outside else ():
            is_made = (
                not (step.primitive or step.name)
                and hasattr(step.value, "dtype")
                and is_float(step.dtype)
            )
            is_read = any(
                x.shape == step.shape and (to_host(x) == on_host(step)).all() for x in outside
            )
            if (
                is_made
                and not is_read
                and any(
                    step in x.operands and x.line and x.line.stage == "value" for x in run.steps
                )
            ):
                return [
                    "What it makes from globals alone was not checked. Pass those as arguments."
                ]
        return []
