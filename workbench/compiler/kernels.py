"""A kernel: its text for each device, and how it is launched.

The rows are cut into pieces, for threads or for CUDA's blocks. A total down the rows is found piece by
piece, and joined afterwards. The pieces depend on the shape alone, so the bits do not depend on how many
threads there are.
"""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from workbench.arrays.arguments import check_choice
from workbench.arrays.devices import Array
from workbench.arrays.launching import launch
from workbench.arrays.threads import ELEMENTS_PER_PIECE, run_in_threads
from workbench.compiler import cpu, cuda
from workbench.compiler.cpu import printing
from workbench.compiler.cpu.memory import LINE
from workbench.compiler.cpu.totals import RUN
from workbench.compiler.staging import Form, staged
from workbench.compiler.values import Value, ordered

MOST_PIECES = 64


def _for_cpu(form: Form) -> printing.Printer:
    return printing.Printer(form, cpu.machine.register_bytes())


class Kernel:
    """One pass over memory."""

    def __init__(self, shape: tuple[int, ...], split: int | None, ends: list[Value]) -> None:
        self._loops, self._ends, steps = (shape, split), ends, ordered(ends)
        self._results = [x for x in ends if x.op != "watch"]
        self.inputs = list(dict.fromkeys(x.detail[0] for x in steps if x.op == "load"))
        self._nodes = list({x.node for x in steps if x.node and x.op != "number"})

    @property
    def ops(self) -> list[str]:
        """The names of the traced nodes that it fuses, in their order."""
        return [node.op for node in self._nodes]

    def __repr__(self) -> str:
        return f"Kernel({', '.join(self.ops)})"

    def source(self, device: Literal["cpu", "cuda"] = "cpu") -> str:
        """The text for arrays in C order: LLVM's assembly language, or CUDA C."""
        check_choice("device", device, ("cpu", "cuda"))
        strides = [[math.prod(x.shape[k + 1 :]) for k in range(len(x.shape))] for x in self.inputs]
        return (_for_cpu if device == "cpu" else cuda.Printer)(self._form(strides)).text

    def _form(self, strides: Sequence[Sequence[int]], may_turn: bool = False) -> Form:
        given = dict(zip(self.inputs, strides, strict=True))
        return staged(*self._loops, self._ends, given, may_turn)

    def launcher(self, arrays: Sequence[Array], device: Array | None) -> Callable[..., Any]:
        """A function of arrays with these strides. It gives the results, or None if it saw a watched NaN."""
        pairs = [(x.strides, x.itemsize) for x in arrays]
        # A field of a record array can have strides that are no whole number of entries.
        if any(stride % size for strides, size in pairs for stride in strides):
            return lambda *given: self.launcher(copies := [x.copy() for x in given], device)(
                *copies
            )
        steps = [[stride // size for stride in strides] for strides, size in pairs]
        form = self._form(steps, may_turn=device is None)
        return self._on_cpu(form) if device is None else self._on_gpu(form, device)

    def _kinds(self, form: Form, pieces: int) -> list[tuple[Any, np.dtype, Any]]:
        """Each result's shape, dtype and order. A total down the rows has a part for each piece."""
        in_parts = {x.detail[1] for x in form.steps("down") if pieces > 1}
        return [
            ((pieces, x.size), x.dtype, "C") if k in in_parts else (x.shape, x.dtype, form.order)
            for k, x in enumerate(self._results, len(self.inputs))
        ]

    def _joined(self, results: list[Array]) -> list[Array]:
        for k, step in enumerate(self._results):
            if results[k].size > step.size:
                # Along the last axis, NumPy adds up pairwise.
                wide = np.float64 if step.dtype.kind == "f" else step.dtype
                parts = np.ascontiguousarray(results[k].T, wide, like=results[k])
                joined = getattr(parts, step.detail[0])(-1)
                results[k] = joined.reshape(step.shape).astype(step.dtype)
        return results

    def _on_cpu(self, form: Form) -> Callable[..., Any]:
        printed = _for_cpu(form)
        numbers, empty = form.numbers, np.empty
        function = cpu.machine.function_of(
            re.sub(" *; .*", "", printed.text), len(numbers), 1 + len(form.dtypes)
        )
        room, rows = printed.memory.scratch_bytes + LINE, form.rows
        step = printed.memory.row_step
        tiles = rows // (RUN * step if form.steps("down") else step)
        wanted = 1 << (rows * form.width // ELEMENTS_PER_PIECE).bit_length()
        pieces = max(1, min(wanted, MOST_PIECES, tiles))
        starts = [rows * k // pieces // step * step for k in range(pieces)]
        kinds, bounds = self._kinds(form, pieces), list(itertools.pairwise([*starts, rows]))

        def alone(*arrays: Array) -> list[Array] | None:
            results = [empty(*kind) for kind in kinds]
            return (
                None
                if function(0, rows, 0, *numbers, empty(room, "u1"), *arrays, *results)
                else results
            )

        def in_pieces(*arrays: Array) -> list[Array] | None:
            results, nans = [empty(*kind) for kind in kinds], []
            run_in_threads(
                lambda k: nans.append(
                    function(*bounds[k], k, *numbers, empty(room, "u1"), *arrays, *results)
                ),
                range(pieces),
            )
            return None if any(nans) else self._joined(results)

        return alone if pieces == 1 else in_pieces

    def _on_gpu(self, form: Form, device: Array) -> Callable[..., Any]:
        printed, watches = cuda.Printer(form), bool(form.steps("watch"))
        pieces = printed.blocks * printed.threads[1]
        kinds, text = self._kinds(form, pieces), re.sub(" *// .*", "", printed.text)

        def launched(*arrays: Array) -> list[Array] | None:
            like = arrays[0] if arrays else device
            results = [np.empty(shape, dtype, like=like) for shape, dtype, _ in kinds]
            nans = [np.zeros((), np.int32, like=like)] if watches else []
            arguments = [form.rows, *form.numbers, *arrays, *results, *nans]
            launch(text, "kernel", printed.blocks, printed.threads, arguments)
            return None if any(nans) else self._joined(results) if pieces > 1 else results

        return launched
