"""The code with each line shaded by the digits that it loses, and the graph with its culprit marked."""

import contextlib
import inspect
import re
import textwrap
from html import escape
from typing import Any

from workbench.checks.precision.entries import MOVES, data_of
from workbench.checks.precision.report import PrecisionReport, shown_steps
from workbench.checks.precision.spelling import written
from workbench.dashboards.parts import text
from workbench.functions.drawing import Box, picture
from workbench.plots.palette import RED

FEW_BOXES, MOST_BOXES, MOST_LINES = 12, 60, 200
IDLE = MOVES | {"cleared", "watched"}


def beside_graph(report: PrecisionReport, f: Any) -> str:
    """With no function the formula was typed, and each of its steps is a line."""
    said = [report._explanation, report.advice] if report.culprit else [report._explanation]
    said = said if f else [re.sub(r" on line \d+", "", x) for x in said]
    words = text.paragraph(said[0], "why") + "".join(text.paragraph(x, "lesson") for x in said[1:])
    rows = "".join(
        _row(*row, report.possible)
        for row in (_lines(report, f) if f else _steps(report))[:MOST_LINES]
    )
    code = f'<h3>Digits lost on each line</h3><div class="listing">{rows}</div>{words}'
    return f'<div class="columns blame"><div>{code}</div><div class="graph">{_graph(report)}</div></div>'


def _steps(report: PrecisionReport) -> list[tuple[str, str, float, str]]:
    evidence = report._evidence
    assert evidence
    culprit = evidence.judgment.fault and evidence.judgment.fault.entry.step
    pairs = list(zip(shown_steps(evidence.run), report.nodes.itertuples(), strict=True))
    rows = [
        ("", written(step, {}), row.lost, _label(report) if step is culprit else "")
        for step, row in pairs
        if step.primitive and row.stage == "value"
    ]
    if backward := [(step, row.lost) for step, row in pairs if row.stage == "gradient"]:
        is_there = any(step is culprit for step, _ in backward)
        rows.append(
            ("", "# its gradient", sum(x for _, x in backward), _label(report) if is_there else "")
        )
    return rows


def _lines(report: PrecisionReport, f: Any) -> list[tuple[str, str, float, str]]:
    """All those of the function itself, and then any others that took a step."""
    steps = report.nodes[report.nodes.line > 0].groupby(["file", "line"])
    lost, lines = steps.lost.sum(), dict[tuple[str, int], str]()
    with contextlib.suppress(OSError, TypeError):
        own, first = inspect.getsourcelines(f := inspect.unwrap(f))
        source = textwrap.dedent("".join(own))
        if f.__module__.startswith("workbench."):
            source = re.sub(r": Any| -> Any", "", source)
        lines = {(inspect.getfile(f), first + k): x for k, x in enumerate(source.splitlines())}
    lines |= {place: x for place, x in steps.source.first().items() if place not in lines}
    blamed = report.culprit and (report.culprit.file, report.culprit.line)
    return [
        (str(place[1]), x, lost.get(place, 0), _label(report) if place == blamed else "")
        for place, x in lines.items()
    ]


def _label(report: PrecisionReport) -> str:
    return f"{report.culprit.cause} in {report.culprit.op}" if report.culprit else ""


def _row(number: str, code: str, lost: float, label: str, possible: float) -> str:
    lost = min(lost, possible)
    shade = max(lost / possible, 0.6 * bool(label))
    note = " ".join([f"<b>{label}</b>" if label else "", f"−{lost:.1f}" if lost >= 0.05 else ""])
    cells = f"<i>{number}</i><code>{escape(code)}</code><span>{note}</span>"
    return f'<div style="background: {RED}{round(110 * shade):02x}">{cells}</div>'


def _graph(report: PrecisionReport) -> str:
    evidence = report._evidence
    assert evidence
    fault, digits = (
        evidence.judgment.fault,
        dict(zip(shown_steps(evidence.run), report.nodes.digits, strict=True)),
    )
    steps, title = [x for x in digits if x.op not in IDLE], "Digits after each step"
    if fault and len(steps) > FEW_BOXES:
        near = [y for x in data_of(fault.entry.step) for y in (x, *data_of(x))]
        steps = [x for x in steps if x in fault.path or x in near]
        title = "Digits on the way to the worst entry"
    if len(steps) > MOST_BOXES:
        return text.paragraph(
            f"{len(digits):,} steps are too many to draw. The CSV has them.", "quiet"
        )
    # A step that is not drawn hands on its parents.
    boxes: dict[Any, list[Box]] = {}
    for step in digits:
        boxes[step] = list(dict.fromkeys(box for x in data_of(step) for box in boxes.get(x, ())))
        if step in steps:
            kind = "spoiled" if digits[step] < evidence.standard.needed else "node"
            kind = "culprit" if fault and step is fault.entry.step else kind if step.op else "input"
            boxes[step] = [
                Box(step.op or step.name, f"{digits[step]:.1f} digits", kind, boxes[step])
            ]
        elif step.op not in IDLE:
            boxes[step] = []
    return f'<h3>{title}</h3><div class="tall">{picture([boxes[x][0] for x in steps])}</div>'
