"""What a precision check found, for programs and for people."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from workbench.arrays.dtypes import is_float
from workbench.checks.precision.blame import SOLVING, Cause, Fault
from workbench.checks.precision.digits import digits_of, floor_of, measured
from workbench.checks.precision.entries import data_of
from workbench.checks.precision.repairs import Repair, best_repair
from workbench.checks.precision.spelling import source_at
from workbench.checks.precision.verdict import Judgment, Standard, Verdict
from workbench.checks.precision.words import HINTS
from workbench.tracing.transforms.witness import Operation, Testimony

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = [
    "op",
    "file",
    "line",
    "source",
    "stage",
    "dtype",
    "smallest",
    "largest",
    "digits",
    "lost",
]


@dataclass(frozen=True)
class Culprit:
    """The step that does the harm. A step of the backward pass has the line that it differentiates."""

    op: str
    file: str
    line: int
    source: str
    stage: Literal["value", "gradient"]
    cause: Cause

    def __str__(self) -> str:
        place = f"{Path(self.file).name}, line {self.line}"
        what = f"{self.cause} in {self.op}" + (
            ", in the gradient" if self.stage == "gradient" else ""
        )
        return f"{place}: {what}" + (f"\n    {self.source}" if self.source else "")


@dataclass(frozen=True)
class Evidence:
    """The runs behind a report, from which its advice and its table are made when asked for."""

    run: Testimony
    moving: Sequence[int]
    judgment: Judgment
    standard: Standard


@dataclass(frozen=True, repr=False, eq=False)
class PrecisionReport:
    """It is true only if the verdict is "accurate". Where nothing was measured, digits are NaN."""

    verdict: Verdict
    diagnosis: str
    digits: float = math.nan  # Those that are right in the worst entry,
    possible: float = math.nan  # and the most that the dtype holds.
    culprit: Culprit | None = None
    method: str = ""  # What it was compared with.
    _explanation: str = ""
    _evidence: Evidence | None = field(default=None)

    def __bool__(self) -> bool:
        return self.verdict == "accurate"

    @cached_property
    def _repair(self) -> Repair | None:
        if not (self.culprit and (found := self._evidence) and found.judgment.fault):
            return None
        return best_repair(found.run, found.moving, found.judgment, found.standard)

    @property
    def advice(self) -> str:
        """What to do. A repair is offered only after it has been run on these inputs."""
        if repair := self._repair:
            gain = (
                "" if math.isnan(self.digits) else f", a gain of {repair.digits - self.digits:.1f}"
            )
            return f"{repair.words}. On these inputs that gives {repair.digits:.1f} digits{gain}."
        if culprit := self.culprit:
            is_at_rest = (culprit.stage, culprit.cause) == ("gradient", "cancellation")
            kind = "matrix" if culprit.op in SOLVING else "minimum" if is_at_rest else culprit.cause
            return f"No known repair helps on these inputs. {HINTS[kind]}"
        return (
            "Nothing needs mending at these inputs."
            if self
            else self._explanation or self.diagnosis
        )

    @cached_property
    def nodes(self) -> "pd.DataFrame":
        """A row for each step: its line, the range of its exact sizes, its digits, and those that it lost."""
        import pandas as pd

        return pd.DataFrame(
            [] if self._evidence is None else _rows(self._evidence), columns=COLUMNS
        )

    def _pointer(self) -> str:
        """A sentence for another report to end with."""
        culprit = self.culprit
        assert culprit
        step = f"the slope of {culprit.op}" if culprit.stage == "gradient" else culprit.op
        kind = "an invalid step" if culprit.cause == "invalid" else culprit.cause
        line = f"line {culprit.line} of {Path(culprit.file).name}" + (
            f", `{culprit.source}`" if culprit.source else ""
        )
        return f"The cause is {kind} in {step}, on {line}: {self._explanation}"

    def _lines(self) -> list[str]:
        told = (
            [str(self.culprit), self._explanation, self.advice]
            if self.culprit
            else [self._explanation]
        )
        return [x for x in (*told, self.method and f"Compared with {self.method}.") if x]

    def __repr__(self) -> str:
        return "\n  ".join([f"{self.verdict}: {self.diagnosis}", *self._lines()])

    def _repr_html_(self) -> str:
        rest = "".join(
            f'<div style="white-space: pre-wrap">{html.escape(x)}</div>' for x in self._lines()
        )
        return f"<p><b>{self.verdict}</b>: {html.escape(self.diagnosis)}</p>{rest}"


def culprit_of(fault: Fault) -> Culprit | None:
    """None if the fault came in with an argument or a constant."""
    step = fault.entry.step
    if not data_of(step):
        return None
    file, line, stage = step.line or ("", 0, "value")
    return Culprit(step.asked, file, line, source_at(step), stage, fault.cause)


def shown_steps(run: Testimony) -> list[Operation]:
    return [
        x for x in run.steps if (x.primitive or x.name) and is_float(x.dtype) and x.op != "result"
    ]


@np.errstate(all="ignore")
def _rows(evidence: Evidence) -> list[tuple]:
    """Along the way to the worst entry the digits are that entry's. Elsewhere chance is allowed for."""
    judgment, standard = evidence.judgment, evidence.standard
    path, digits, rows = judgment.fault.path if judgment.fault else {}, dict[Operation, float](), []
    for step in shown_steps(evidence.run):
        errors = measured(step, judgment.reference, floor_of(step.dtype), standard.tolerance)
        error = max(errors.overall.error, errors.beyond_chance, path.get(step, 0))
        digits[step] = digits_of(error, standard.possible)
        before = min(
            (digits.get(x, standard.possible) for x in data_of(step)), default=digits[step]
        )
        sizes = np.abs(judgment.reference.at(step, slice(None))[0])
        sizes = sizes[sizes > 0] if (sizes > 0).any() else sizes[:1] if sizes.size else np.zeros(1)
        file, line, stage = step.line or ("", 0, "value")
        about = step.op or step.name, file, line, source_at(step), stage, step.dtype.name
        rows.append((*about, sizes.min(), sizes.max(), digits[step], max(before - digits[step], 0)))
    return rows
