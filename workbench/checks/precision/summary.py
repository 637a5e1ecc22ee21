"""A report's first sentences: which entry is off, or what an accurate result leaves unsaid."""

import math
from collections.abc import Sequence

import numpy as np

from workbench.checks.precision.digits import digits_of
from workbench.checks.precision.verdict import Judgment, Standard
from workbench.checks.precision.words import apart, number
from workbench.tracing.transforms.witness import Testimony, on_host


def summary(
    run: Testimony, moving: Sequence[int], judgment: Judgment, standard: Standard, dtype: np.dtype
) -> list[str]:
    digits = standard.digits(judgment)
    kept = f"{digits:.1f} of {dtype}'s {standard.possible:.1f} digits are right"
    if judgment.verdict == "accurate":
        whole = " of the value and the gradient" if moving else ""
        sentences = [f"In the worst entry{whole}, {kept}."]
        if (least := digits_of(judgment.excused, standard.possible)) < digits - 0.5:
            sentences.append(
                "That holds entries which are near zero by chance to the size of those around them. "
                f"Beside its own size, the worst of them has {least:.1f}."
            )
        return sentences + _vanished(run, judgment) + _masked(run)
    assert judgment.entry
    (step, place), value = judgment.entry, judgment.entry.value
    exact = (
        judgment.reference.at(step, np.array([place]))[0][0]
        if judgment.exact is None
        else judgment.exact
    )
    got, true = apart(value, float(exact))
    should = f", and should be {true}" if math.isfinite(exact) else ""
    if judgment.reference.is_estimate and judgment.exact is None and math.isfinite(value):
        should = f", but rounding could move it by about {abs(exact - value):.0e}"
    more = {
        "inaccurate": [f"{'In the worst entry, ' if step.size > 1 else ''}{kept}."],
        "inconclusive": ["float64 cannot settle that. Check it on fewer entries."],
    }
    index = f"[{', '.join(map(str, np.unravel_index(place, step.shape)))}]" if step.shape else ""
    if step in run.values:
        name = "The result" if len(run.values) == 1 else f"Result {run.values.index(step)}"
    else:
        name = f"The gradient by {run.inputs[moving[run.gradients.index(step)]].name}"
    return [f"{name}{index} is {got}{should}.", *more.get(judgment.verdict, [])]


def _vanished(run: Testimony, judgment: Judgment) -> list[str]:
    for step in (x for x in run.values if x.size and not on_host(x).any()):
        if size := np.abs(judgment.reference.at(step, slice(None))[0]).max():
            return [f"The result is 0 for {number(size)}, which is too small for {step.dtype}."]
    return []


def _masked(run: Testimony) -> list[str]:
    for step in run.steps:
        if step.op == "cleared" and step.line and np.isnan(on_host(step.operands[0])).any():
            return [
                f"The {step.asked} on line {step.line.number} has no finite slope at entries that go "
                "unused. wb.grad leaves them out, where PyTorch and JAX would give NaN."
            ]
    return []
