"""What a gradient check found, for programs and for people."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

Verdict: TypeAlias = Literal["right", "kink", "inconclusive", "wrong"]
SEVERITY: tuple[Verdict, ...] = ("right", "kink", "inconclusive", "wrong")


@dataclass(frozen=True)
class Entry:
    """One compared derivative. ``index`` is None for a slope along a random direction."""

    argument: str
    index: tuple[int, ...] | None
    analytic: float
    numeric: float

    def __str__(self) -> str:
        if self.index is None:
            return f"{self.argument} along a random direction"
        return (
            f"{self.argument}[{', '.join(map(str, self.index))}]" if self.index else self.argument
        )


@dataclass(frozen=True)
class Finding:
    """The outcome for one array."""

    verdict: Verdict
    max_error: float  # The largest gap between an analytic and a numeric derivative.
    worst: Entry | None  # The entry behind the verdict, if anything could be compared.
    diagnosis: str


@dataclass(frozen=True, repr=False)
class Report(Finding):
    """The outcome of a check: that of its worst array, with all of them in ``leaves``."""

    leaves: dict[str, Finding]

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.diagnosis}"]
        if len(self.leaves) > 1:
            lines += [f"  {name}: {leaf.verdict}" for name, leaf in self.leaves.items()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{html.escape(name)}</td><td>{leaf.verdict}</td>"
            f"<td>{leaf.max_error:.1e}</td></tr>"
            for name, leaf in self.leaves.items()
        )
        return (
            f"<p><b>{self.verdict}</b>: {html.escape(self.diagnosis)}</p><table>"
            f"<tr><th>Argument</th><th>Verdict</th><th>Largest gap</th></tr>{rows}</table>"
        )


def gravest(findings: Iterable[Finding]) -> Finding:
    """The finding with the gravest verdict, carrying the largest error of them all."""
    findings = list(findings)
    first = max(findings, key=lambda f: (SEVERITY.index(f.verdict), f.max_error))
    errors = [f.max_error for f in findings if f.worst is not None] or [first.max_error]
    return Finding(first.verdict, max(errors), first.worst, first.diagnosis)
