"""Print a kernel as CUDA C.

The threads of a block stand in rows. Those of one row take its entries in turn, so that neighbours read
neighbouring memory, and they fold their sums together at its end. ``prelude.cu`` has the sums and casts.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from workbench.compiler.staging import Form, Stage, Walk, neutral
from workbench.compiler.values import REDUCTIONS, Value

THREADS, MOST_ACROSS = 256, 512
# With totals down the rows, each row of threads leaves its own part of them. These bound that memory.
MOST_BLOCKS, MOST_PARTS = 1024, 1 << 22

_SIGNS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==",
    "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
}  # fmt: skip
_TYPES = {
    "bool": "bool",
    "float16": "Half",
    "bfloat16": "BFloat",
    "float32": "float",
    "float64": "double",
}
_WHOLE_TYPES = {1: "char", 2: "short", 4: "int", 8: "long long"}


def _type(dtype: np.dtype) -> str:
    sign = "unsigned " if dtype.kind == "u" else "signed " if dtype.itemsize == 1 else ""
    return _TYPES.get(dtype.name) or sign + _WHOLE_TYPES[dtype.itemsize]


def _literal(x: Any) -> str:
    kind, bits = _type(x.dtype), x.view(f"u{x.dtype.itemsize}")
    if kind in ("Half", "BFloat"):
        return f"{kind}{{{bits}}}"
    if x.dtype.kind != "f":
        return f"({kind}){bits}ull" if bits >= 2**31 or x < 0 else str(x).lower()
    special = {"inf": "INF", "-inf": "-INF", "nan": "NOT_A_NUMBER"}
    return special.get(str(x)) or f"{x!s}{'f' if kind == 'float' else ''}"


def _start(op: str, dtype: np.dtype) -> str:
    return f"{{{_literal(neutral(op, dtype))}}}"


def _offset(index: str, walk: Walk) -> list[str]:
    terms = []
    for k, (n, stride) in enumerate(walk):
        inner = math.prod(m for m, _ in walk[k + 1 :])
        term = (f"{index} / {inner}" if inner > 1 else index) + (f" % {n}" if k else "")
        terms += [term if stride == 1 else f"{term} * {stride}"] if stride and n > 1 else []
    return terms


class Printer:
    """``text`` defines ``kernel(rows, *numbers, *arrays)``, for this many ``blocks`` of ``threads``."""

    def __init__(self, form: Form) -> None:
        self.form, width, downs = form, form.width, form.steps("down")
        # A warp shares a row, or less than one if it is short. A long one gives each thread eight entries.
        across = min(1 << (max(min(width, 32), width // 8) - 1).bit_length(), MOST_ACROSS)
        self.threads, self.turns = (
            (across, 1 if across > 32 else THREADS // across),
            -(-width // across),
        )
        most = min(MOST_BLOCKS, MOST_PARTS // (width * self.threads[1])) if downs else 1 << 16
        self.blocks = max(1, min(-(-form.rows // self.threads[1]), most))
        self.names = {x: f"v{k}" for k, x in enumerate(form.steps())}

        written = len(form.dtypes) - len(form.steps("store", "down"))
        arrays = (
            [f"double number{k}" for k in range(len(form.numbers))]
            + [
                f"{'const ' if k < written else ''}{_type(dtype)}* __restrict__ array{k}"
                for k, dtype in enumerate(form.dtypes)
            ]
            + ["int* saw_nan"] * bool(form.steps("watch"))
        )
        head = f'extern "C" __global__ void __launch_bounds__({math.prod(self.threads)}) kernel('
        lines = [
            head + ",\n        ".join(["\n        Index rows", *arrays]) + ") {",
            *self._statements(form.once),
            *(line for x in downs for line in self._declared(x)),
            "Index step = (Index)gridDim.x * blockDim.y;",
            "for (Index first = (Index)blockIdx.x * blockDim.y; first < rows; first += step) {",
            "// Threads past the end repeat the last row, since all must take part in its sums.",
            "Index row = first + threadIdx.y < rows ? first + threadIdx.y : rows - 1;",
            "[[maybe_unused]] bool is_fresh = row == first + threadIdx.y;",
            *(line for stage in form.stages for line in self._stage(stage)),
            "}",
            *(line for x in downs for line in self._hand_over(x)),
            "}",
        ]
        prelude = Path(__file__).with_name("prelude.cu").read_text(encoding="ascii")
        self.text = "\n".join([prelude, *_indented(lines), ""])

    def _declared(self, step: Value) -> list[str]:
        """A total down the rows, or one for each of this thread's columns."""
        op, name = step.detail[0], self.names[step]
        return [
            f"{op.title()}<{_type(step.dtype)}> {name}[{self.turns if step.shape[1] > 1 else 1}];",
            f"for (auto& total : {name}) total = {_start(op, step.dtype)};",
        ]

    def _along_row(self, lines: list[str]) -> list[str]:
        return [
            f"#pragma unroll {min(self.turns, 16)}",
            f"for (Index turn = 0; turn < {self.turns}; turn++) {{",
            f"Index column = turn * {self.threads[0]} + threadIdx.x;",
            f"if (column >= {self.form.width}) continue;",
            *lines,
            "}",
        ]

    def _stage(self, stage: Stage) -> list[str]:
        names, totals = self.names, [x for x in stage.per_entry if x.op in REDUCTIONS]
        body = [
            *(f"{_type(x.dtype)} {names[x]} = kept_{names[x]}[turn];" for x in stage.fetched),
            *self._statements(stage.per_entry),
            *(f"kept_{names[x]}[turn] = {names[x]};" for x in stage.kept),
        ]
        return [
            *self._statements(stage.per_row),
            *(f"{_type(x.dtype)} kept_{names[x]}[{self.turns}];" for x in stage.kept),
            *(
                f"{x.op.title()}<{_type(x.dtype)}> total_{names[x]} = {_start(x.op, x.dtype)};"
                for x in totals
            ),
            *(self._along_row(body) if body else []),
            *(
                f"{_type(x.dtype)} {names[x]} = across<{self.threads[0]}>(total_{names[x]});"
                for x in totals
            ),
        ]

    def _hand_over(self, step: Value) -> list[str]:
        array, part = f"array{step.detail[1]}", "(Index)blockIdx.x * blockDim.y + threadIdx.y"
        if step.shape[1] == 1:
            return [f"if (threadIdx.x == 0) {array}[{part}] = {self.names[step]}[0].result();"]
        place = f"{array}[({part}) * {step.shape[1]} + column]"
        return self._along_row([f"{place} = {self.names[step]}[turn].result();"])

    def _statements(self, steps: list[Value]) -> list[str]:
        lines = []
        for step in steps:
            name, operands = self.names[step], [self.names[x] for x in step.operands]
            if step.op == "store":
                only_one = "if (threadIdx.x == 0) " if step.shape[1] < self.form.width else ""
                lines.append(f"{only_one}{self._entry(step)} = {operands[0]};")
            elif step.op == "argument":
                shown = step.dtype.type(self.form.numbers[step.detail])
                lines.append(f"{_type(step.dtype)} {name} = number{step.detail};  // {shown!s}")
            elif step.op == "watch":
                lines.append("if ({0} != {0}) *saw_nan = 1;".format(*operands))
            elif step.op == "down":
                lines.append(
                    f"if (is_fresh) {name}[{'turn' if step.shape[1] > 1 else 0}].add({operands[0]});"
                )
            elif step.op in REDUCTIONS:
                lines.append(f"total_{name}.add({operands[0]});")
            else:
                lines.append(f"{_type(step.dtype)} {name} = {self._expression(step, operands)};")
        return lines

    def _entry(self, step: Value) -> str:
        array, rows, columns = step.detail
        return f"array{array}[{' + '.join(_offset('row', rows) + _offset('column', columns)) or 0}]"

    def _expression(self, step: Value, operands: list[str]) -> str:
        op, dtype = step.op, step.dtype
        if op in ("number", "load"):
            return _literal(step.detail) if op == "number" else self._entry(step)
        if op in ("cast", "round"):
            return f"cast<{_type(dtype)}>({operands[0]})"
        if op == "where":
            return "{} ? {} : {}".format(*operands)
        # In C only unsigned numbers may wrap around, as all of NumPy's do.
        if op in ("add", "subtract", "multiply", "negative") and dtype.kind in "iu":
            operands = [f"(unsigned long long){x}" for x in operands]
        if op in ("negative", "invert"):
            return ("-" if op == "negative" else "!" if dtype.kind == "b" else "~") + operands[0]
        if op in _SIGNS:
            return f" {_SIGNS[op]} ".join(operands)
        return f"{ {'absolute': 'fabs', 'power': 'pow'}.get(op, op) }({', '.join(operands)})"


def _indented(lines: list[str]) -> list[str]:
    depth, indented = 0, []
    for line in lines:
        depth -= line == "}"
        indented.append("    " * depth + line)
        depth += line.endswith("{")
    return indented
