"""Steps written out as code again, in the names that hold on a given line. What has no short form is "…"."""

import linecache
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.special

from workbench.tracing.transforms.witness import Operation, on_host

# Each operator, with how tightly it binds.
_SIGNS = {
    "add": (" + ", 1), "subtract": (" - ", 1), "multiply": (" * ", 2), "divide": (" / ", 2),
    "matmul": (" @ ", 2), "power": ("**", 4),
}  # fmt: skip
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
LONGEST, DEEPEST = 70, 6


def source_at(step: Operation) -> str:
    return linecache.getline(step.line.file, step.line.number).strip() if step.line else ""


def spelled(
    step: Operation, names: Mapping[Operation, str], beside: int = 0, depth: int = DEEPEST
) -> str:
    """``beside`` is the rank of the operator next to it."""
    if step in names or (step.name and not names):
        return names.get(step, step.name)
    if step.primitive:
        return written(step, names, beside, depth)
    if step.shape or step.name:
        return "…"
    number = str(on_host(step)[()]).removesuffix(".0")
    return f"({number})" if beside > 2 and number.startswith("-") else number


def written(
    step: Operation, names: Mapping[Operation, str], beside: int = 0, depth: int = DEEPEST
) -> str:
    """The step's own formula, even if its result has a name."""
    if not depth:
        return "…"

    def of(x: Operation, rank: int = 0) -> str:
        return spelled(x, names, rank, depth - 1)

    first, rank = step.operands[0], 9
    if step.op in _SIGNS:
        (sign, rank), second = _SIGNS[step.op], step.operands[1]
        # A library's function may take steps that do nothing, as a normal's cdf takes off a mean of 0.
        if of(second) == str(_NEUTRAL.get(step.op)) or (step.op, of(first)) == ("multiply", "1"):
            return spelled(first if of(first) != "1" else second, names, beside, depth)
        text = f"{of(first, rank + (rank == 4))}{sign}{of(second, 3 if rank == 4 else rank + 1)}"
    elif step.op == "negative":
        text, rank = f"-{of(first, 3)}", 3
    elif step.op == "gather":
        text = f"{of(first, 9)}[{index_of(step)}]"
    elif step.op in ("astype", "result"):
        return spelled(first, names, beside, depth)
    elif (home := _home_of(step.op)) and (not step.options or "axis" in step.options):
        text = f"{home}.{step.op}({', '.join(map(of, step.operands))}{''.join(axis_of(step))})"
    else:
        return "…"
    return "…" if len(text) > LONGEST else f"({text})" if rank < beside else text


def _home_of(op: str) -> str:
    homes = {"np": np, "np.linalg": np.linalg, "scipy.special": scipy.special}
    return next((name for name, module in homes.items() if hasattr(module, op)), "")


def axis_of(step: Operation) -> tuple[str, str]:
    """A reduction's axis, and whether it is kept, as further arguments."""
    axis = getattr(step.options.get("how"), "axis", step.options.get("axis"))
    is_all = axis is None or (step.op == "prod" and len(step.operands[0].shape) == 1)
    keep = ", keepdims=True" if step.options.get("keepdims") else ""
    return "" if is_all else f", axis={axis}", keep


def index_of(step: Operation) -> str:
    def part(x: Any) -> str:
        if isinstance(x, slice):
            ends = ":".join("" if n is None else str(n) for n in (x.start, x.stop, x.step))
            return ends.removesuffix(":")
        return "..." if x is ... else "…" if isinstance(x, str) else str(x)

    return ", ".join(map(part, step.options.get("pattern", ["…"])))
