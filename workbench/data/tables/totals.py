"""A total looks just like data, so it is never dropped on a guess: the reader asks.

A label alone proves little, since a film may be called Total Recall. The arithmetic is the evidence.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from workbench.data.tables.grid import SAMPLE, Grid
from workbench.data.tables.spelling import MISSING, is_number

TOTAL = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|average|mean)( \(.*\))?:?", re.IGNORECASE
)
_SUM = r"(sub-?|zwischen)?(totals?|totale|totaal|sum|summe|gesamt|ergebnis)"
SUBTOTAL = re.compile(rf"{_SUM}([ :].*)?|.* {_SUM}:?", re.IGNORECASE)  # As in "North Total".
_STEMS = "tota", "sum", "gesamt", "ergebnis"  # A column without these need not be searched.


def check_footer(body: Grid) -> None:
    """Ask about last rows that are labelled as a total, or hold a lone remark."""
    count, gaps = 0, body.gaps()
    for row in range(len(body) - 1, max(len(body) - 11, 0), -1):
        words = list(filter(None, body.cells[row]))
        before = body.cells[max(row - SAMPLE, 0) : row]
        total = TOTAL.fullmatch(words[0]) and words[0] not in before
        usual = np.median((before != "").sum(axis=1))
        remark = len(words) == 1 and not is_number(words[0]) and usual + gaps[row - 1] > 2
        if not total and not (remark and words[0] not in MISSING):
            break
        count += 1
    if count:
        raise _footer_error(body.quote(-count), count)


def check_sums(frame: pd.DataFrame, body: Grid) -> None:
    """Ask about a last row whose numbers are each the sum of those above."""
    with np.errstate(all="ignore"):
        sums = [
            np.count_nonzero(np.nan_to_num(column[:-1])) > 2
            and np.isclose(np.nansum(column[:-1]), column[-1], rtol=1e-9, atol=0)
            and column[-1] != 0
            for column in _numbers(frame)
            if not np.isnan(column[-1])
        ]
    if sums and all(sums):
        raise _footer_error(body.quote(-1), 1)


def _footer_error(row: str, count: int) -> ValueError:
    return ValueError(
        f"Row {row} looks like a total or a remark below the table. Give skip_footer={count} to "
        "end the table above it, or skip_footer=0 if it is data."
    )


def without_subtotals(body: Grid, notes: list[str]) -> Grid:
    labelled = _labelled(body)
    if labelled.all():
        raise ValueError("Every row is labelled as a total. Leave skip_subtotals out.")
    if labelled.any():
        notes.append(f"Rows labelled as totals were left out: {_some(body, labelled)}.")
    return body[~labelled]


def check_subtotals(frame: pd.DataFrame, body: Grid, notes: list[str]) -> None:
    """Ask about a labelled row that sums the rows back to the label before, or on to the next."""
    labelled = _labelled(body)
    if not labelled[:-1].any():  # The last row alone is a matter for skip_footer.
        return
    rows, groups = np.flatnonzero(labelled), np.cumsum(labelled)
    for column in _numbers(frame):
        parts = np.where(labelled | np.isnan(column), 0, column)
        sums, counts = np.bincount(groups, parts), np.bincount(groups, parts != 0)
        for side in (slice(None, -1), slice(1, None)):  # The groups above, then those below.
            adds_up = np.isclose(sums[side], column[rows], rtol=1e-9, atol=0) & (counts[side] > 1)
            if adds_up.any():
                raise ValueError(
                    f"Row {body.quote(rows[adds_up.argmax()])} is the total of the rows next to it. "
                    "Give skip_subtotals=True to leave out the rows that are labelled as totals, "
                    "or skip_subtotals=False if they are data."
                )
    notes.append(
        f"Rows labelled like totals were kept as data: {_some(body, labelled)}. "
        "To leave them out, give skip_subtotals=True."
    )


def _labelled(body: Grid) -> np.ndarray:
    """Whether each row has a cell that starts or ends with a word for a sum."""
    found = np.zeros(len(body), bool)
    for column in body.cells.T:
        if any(map(" ".join(column).lower().__contains__, _STEMS)):
            codes, cells = pd.factorize(column)
            found |= np.fromiter(map(SUBTOTAL.fullmatch, cells), bool)[codes]
    return found


def _some(body: Grid, chosen: np.ndarray) -> str:
    more = f" and {chosen.sum() - 1} more" if chosen.sum() > 1 else ""
    return f"row {body.quote(int(chosen.argmax()))}{more}"


def _numbers(frame: pd.DataFrame) -> Iterator[np.ndarray]:
    return (column.to_numpy(float) for _, column in frame.select_dtypes("number").items())
