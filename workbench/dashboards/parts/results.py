"""What a page shows for one set of values. It is made once and never changed, so visitors may share it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from workbench.dashboards.parts import text
from workbench.dashboards.parts.drawing import Drawing, numbers
from workbench.data.tables.writing import as_csv


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    notice: str = ""  # What to see in this result.
    check: Any = None  # A report, or a function that makes it once the rest has been sent.
    checked: str = ""  # What the check was of. If that is not said, neither is its diagnosis.
    ran: str = ""  # Which code ran, and for how long.
    body: Sequence[Any] = ()  # Markup and drawings.
    footnote: str = ""
    code: str = ""  # Public calls that give the same numbers.
    table: Callable[[], pd.DataFrame] | None = None
    table_label: str = "Data as CSV"
    is_handout: bool = True  # Whether it can be saved as HTML.
    files: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)  # The body has buttons.
    labels: Mapping[str, str] = field(default_factory=dict)  # For controls whose label it decides.
    later: Callable[[], Sequence[Any]] | None = (
        None  # The body, with a part that no control waits for.
    )

    def completed(self) -> "Result":
        return (replace(self, body=self.later(), later=None) if self.later else self).with_check()

    def with_check(self) -> "Result":
        return replace(self, check=self.check()) if callable(self.check) else self

    @cached_property
    def parts(self) -> dict[str, str]:
        """The markup of each part of the screen, and each drawing's JSON."""
        parts, body = {}, []
        for k, item in enumerate(self.body):
            if isinstance(item, Drawing):
                parts[f"plots {k}"] = item.empty
                parts |= {f"plots {k} {key}": new for key, new in item.changes.items()}
                item = f'<div class="plots {item.layout}" data-plots="plots {k}"></div>'
            body.append(getattr(item, "markup", item))
        return parts | {
            "notice": text.paragraph(self.notice, "notice"),
            "verdict": self._verdict(),
            "body": "".join(body),
            "below": text.paragraph(self.footnote, "quiet") + text.code_block(self.code),
        }

    def tables(self, route: str) -> dict[str, tuple[str, Callable[[], bytes]]]:
        """Each CSV's name, with its button's label and its maker."""
        found: dict[str, Any] = {}
        if table := self.table:
            found[f"{route}.csv"] = self.table_label, lambda: as_csv(table())
        if drawn := [item for item in self.body if getattr(item, "series", ())]:
            found[f"{route}-plots.csv"] = "Plotted numbers as CSV", lambda: as_csv(numbers(drawn))
        return found

    def _verdict(self) -> str:
        if (report := self.check) is None:
            return ""
        if callable(report):
            return text.verdict_line("running", self.ran)
        how = f"is within about {report.max_error:.0e} of" if report.max_error else "equals its"
        agreed = f"{self.checked} {how} finite differences."
        # The line behind any rounding is too long for a badge, and /precision shows it in full.
        brief = report.diagnosis.partition(" The cause is ")[0]
        detail = agreed if report.verdict == "right" else brief
        return text.verdict_line(report.verdict, f"{detail if self.checked else ''} {self.ran}")
