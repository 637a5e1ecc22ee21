"""What went wrong at a step, in a sentence with its own numbers."""

import math

import ml_dtypes
import numpy as np

from workbench.arrays.dtypes import is_float
from workbench.checks.precision.blame import SOLVING, Entry, Fault
from workbench.checks.precision.digits import floor_of
from workbench.checks.precision.entries import SUMS, data_of, kind_of
from workbench.checks.precision.wider import LARGEST, SMALLEST, Reference, flat
from workbench.tracing.transforms.witness import Operation, on_host

# What to try where no repair is known, or none helped.
HINTS = {
    "matrix": "The matrix is close to singular. Scale its columns, or add a little to its diagonal.",
    "minimum": "Near a minimum a gradient's terms do cancel, and no formula helps. Check it elsewhere.",
    "cancellation": "Rearrange it so that the near equals cancel on paper, before any rounding.",
    "absorption": "Keep the small part apart from the large one, as log1p and expm1 do.",
    "overflow": "Work with logarithms, or divide by the largest entry first.",
    "underflow": "Work with logarithms, or scale the numbers up first.",
    "invalid": "Keep its operand inside the domain, with np.where, np.maximum or a small term.",
}


def number(x: float, digits: int = 4) -> str:
    if abs(x) in (SMALLEST, LARGEST):
        return f"{'under' if abs(x) < 1 else 'over'} {abs(x):.0e} in size"
    return "NaN" if math.isnan(x) else f"{x:z.{digits}g}"


def apart(x: float, y: float) -> tuple[str, str]:
    """Both, with enough digits to show that they differ."""
    digits = next(
        (n for n in range(4, 17) if number(x, n - 1) != number(y, n - 1)), 17 if x != y else 4
    )
    return number(x, digits), number(y, digits)


def explained(fault: Fault, reference: Reference) -> str:
    entry, step = fault.entry, fault.entry.step
    if not data_of(step):
        return f"{step.name or 'A constant that it reads'} holds {number(entry.value)}."
    exact = float(reference.at(step, np.array([entry.place]))[0][0])
    got = (
        " for ".join(apart(entry.value, exact))
        if math.isfinite(entry.value)
        else number(entry.value)
    )
    if reference.is_estimate and math.isfinite(entry.value):
        got = f"{number(entry.value)}, give or take {abs(entry.value - exact):.0e}"
    sentence = f"{_call(entry)} is {got}, {_reason(fault, reference)}"
    if later := fault.later:
        sentence += f" Then {_call(later)}{_on_line(later.step)} is {number(later.value)}."
    return sentence


def _reason(fault: Fault, reference: Reference) -> str:
    step = fault.entry.step
    if earlier := fault.earlier:
        before = earlier.entry.step
        return f"because of the {before.asked}{_on_line(before)}: {explained(earlier, reference)}"
    if fault.cause == "invalid":
        return "however many digits it has."
    if fault.cause == "overflow":
        return f"since {step.dtype} ends at {float(ml_dtypes.finfo(step.dtype).max):.5g}."
    if fault.cause == "underflow":
        return f"since {step.dtype} loses digits below {floor_of(step.dtype):.2g}."
    if step.op in SOLVING:
        return "since it magnifies errors by the matrix's condition number."
    if fault.cause == "cancellation":
        return "since near equals cancel and leave only their rounding."
    if step.op in SUMS or kind_of(step) == "matmul":
        return "since a large total rounds away part of each small term."
    rounded = [x for x in data_of(step) if x.primitive]
    if step.op == "astype" or not rounded:
        return f"since it is rounded to {step.dtype}."
    source = next((x for x in rounded if x in fault.path), rounded[0])
    return f"since the {source.op}{_on_line(source)} rounded off digits that it needs."


def _on_line(step: Operation) -> str:
    return f" on line {step.line.number}" if step.line else ""


def _call(entry: Entry) -> str:
    step = entry.step
    within = f" in the slope of {step.asked}" if step.asked != step.op else ""
    if kind_of(step) != "entrywise":
        return f"{step.op}(…){within}"
    digits = {2: 4, 4: 8}.get(step.dtype.itemsize, 16)
    numbers = (x for x in entry.reads() if is_float(x[0].dtype) or not x[0].shape)
    given = [number(float(flat(on_host(x), at)[0]), digits) for x, at in numbers]
    return f"{step.op}({', '.join(given)}){within}"
