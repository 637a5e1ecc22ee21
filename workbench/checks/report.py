"""What a gradient check found, for programs and for people."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

Verdict: TypeAlias = Literal["right", "kink", "inconclusive", "wrong"]
SEVERITY: tuple[Verdict, ...] = ("right", "kink", "inconclusive", "wrong")


@dataclass(frozen=True)
class Entry:
    """One compared derivative. ``index`` is None for a slope along a direction."""

    argument: str
    index: tuple[int, ...] | None
    analytic: float
    numeric: float
    verdict: Verdict
    tolerance: float  # The largest gap that rounding and the differences' own error explain.
    kink: float  # At a kink, the slopes on the two sides are ``numeric ± kink``.
    # Rows of a step, and the gap between the analytic slope and a central difference with that step.
    curve: np.ndarray = field(compare=False, repr=False)
    direction: str = ""  # Which one, if it is not random.

    @property
    def error(self) -> float:
        gap = abs(self.analytic - self.numeric)
        return np.inf if np.isnan(gap) else gap

    def __str__(self) -> str:
        if self.index is None:
            return self.direction or f"{self.argument} along a random direction"
        return self.argument + (f"[{', '.join(map(str, self.index))}]" if self.index else "")


@dataclass(frozen=True)
class Finding:
    """The outcome for one array."""

    verdict: Verdict
    diagnosis: str
    worst: Entry | None = None  # The entry behind the verdict, if anything could be compared.
    max_error: float = np.nan  # The largest gap between an analytic and a numeric derivative.
    detectable: float = np.inf  # An error of this size in any one entry would have been seen.
    entries: tuple[Entry, ...] = field(default=(), repr=False)  # All that were compared.

    def __bool__(self) -> bool:
        """True where `assert_gradient` would pass, so that ``assert report`` can fail."""
        return self.verdict in ("right", "kink")


@dataclass(frozen=True, repr=False)
class Report(Finding):
    """The outcome of a check: that of its worst array, with all of them in ``leaves``."""

    leaves: dict[str, Finding] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.diagnosis}"]
        for name, leaf in self.leaves.items() if len(self.leaves) > 1 else ():
            more = leaf.verdict != "right" and leaf.diagnosis not in self.diagnosis
            lines.append(f"  {name}: {leaf.verdict}" + (f". {leaf.diagnosis}" if more else ""))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<p><b>{self.verdict}</b>: {html.escape(self.diagnosis)}</p>{self._table()}"

    def _table(self) -> str:
        def row(tag: str, *cells: str) -> str:
            opened = f'<{tag} style="text-align: left; padding: 2px 12px 2px 0">'
            return f"<tr>{''.join(f'{opened}{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        rows = [row("th", "Argument", "Verdict", "Largest gap", "Would see", "")]
        for name, leaf in self.leaves.items():
            numbers = (
                f"{x:.0e}" if np.isfinite(x) else "" for x in (leaf.max_error, leaf.detectable)
            )
            note = (
                ""
                if leaf.verdict == "right" or leaf.diagnosis in self.diagnosis
                else leaf.diagnosis
            )
            rows.append(row("td", name, leaf.verdict, *numbers, note))
        return f"<table>{''.join(rows)}</table>"


def gravest(findings: Iterable[Finding]) -> Finding:
    """The finding with the gravest verdict, carrying the entries and the largest figures of all."""
    findings = list(findings)
    first = max(findings, key=lambda f: (SEVERITY.index(f.verdict), np.nan_to_num(f.max_error)))
    errors = [f.max_error for f in findings if f.worst is not None] or [first.max_error]
    entries = tuple(entry for f in findings for entry in f.entries)
    detectable = max(f.detectable for f in findings)
    return Finding(first.verdict, first.diagnosis, first.worst, max(errors), detectable, entries)
