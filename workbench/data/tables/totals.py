"""A total looks just like data, so it is never dropped on a guess: the reader asks.

A label alone proves little, since a film may be called Total Recall. The arithmetic is the evidence.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from workbench.data.tables.columns import Column
from workbench.data.tables.grid import SAMPLE, Grid
from workbench.data.tables.reader import Reader
from workbench.data.tables.spelling import MISSING, is_number, matches

TOTAL = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|average|mean)( \(.*\))?:?", re.IGNORECASE
)
_SUM = r"(sub-?|zwischen)?(totals?|totale|totaal|sum|summe|gesamt|ergebnis)"
SUBTOTAL = rf"(?i:{_SUM}([ :].*)?|.* {_SUM}:?)"  # As in "North Total".


def check_footer(body: Grid, reader: Reader) -> None:
    """Ask about last rows that are labelled as a total, or hold a lone remark."""
    body = body[-SAMPLE - 10 :]
    count, gaps = 0, body.gaps()
    if body.cells[-1, 0] == "All" and "All" not in body.cells[:-1, 0]:  # As in pandas' margins.
        reader.note(f"Row {body.quote(-1)} was kept. If it is a total, give skip_footer=1.")
    for row in range(len(body) - 1, max(len(body) - 11, 0), -1):
        word, *others = filter(None, body.cells[row])
        total = TOTAL.fullmatch(word) and word not in body.cells[:row]
        usual = np.median(body.filled[:row].sum(axis=1))
        lone = not (others or is_number(word) or word in MISSING) and usual + gaps[row - 1] > 2
        if not (total or lone):
            break
        # A lone word may be a row whose other cells are missing. A sentence, or a gap, says more.
        if total or gaps[row - 1] or re.search(r": |^[*#©]|( .*){3}", word):
            count = len(body) - row
        elif row == len(body) - 1:
            reader.note(f"Row {body.quote(row)} was kept. If it is a remark, give skip_footer=1.")
    if count:
        raise _footer_error(body.quote(-count), count)


def check_sums(frame: pd.DataFrame, body: Grid, reader: Reader) -> None:
    """Ask about a last row whose numbers are each the sum of those above, unless by chance."""
    terms, exact = [], True
    for column in _numbers(frame):
        if not np.isnan(column[-1]):
            parts = column[:-1][~np.isnan(column[:-1])]
            terms.append(np.count_nonzero(parts))
            with np.errstate(all="ignore"):
                gap = abs(parts.sum() / column[-1] - 1)
            # Cells that were saved as they are shown, rounded, add up only roughly.
            if terms[-1] < 3 or not gap < 1e-3:
                return
            exact &= gap <= 1e-9
    unlabelled = (body.filled[:-1].all(axis=0) & ~body.filled[-1]).any()
    if exact and (len(terms) > 1 or (terms and (terms[0] >= 10 or unlabelled))):
        raise _footer_error(body.quote(-1), 1)
    if terms:
        reader.note(f"Row {body.quote(-1)} was kept. If it is a total, give skip_footer=1.")


def _footer_error(row: str, count: int) -> ValueError:
    return ValueError(
        f"Row {row} looks like a total or a remark below the table. Give skip_footer={count} to "
        "end the table above it, or skip_footer=0 if it is data."
    )


def without_subtotals(body: Grid, reader: Reader) -> Grid:
    labelled = np.any([matches(cells, SUBTOTAL) for cells in body.trimmed], axis=0)[body.rows]
    if labelled.all():
        raise ValueError("Every row is labelled as a total. Leave skip_subtotals out.")
    if labelled.any():
        reader.note(f"Rows labelled as totals were left out: {_some(body, labelled)}.")
    return body[~labelled]


def check_subtotals(frame: pd.DataFrame, columns: list[Column], body: Grid, reader: Reader) -> None:
    """Ask about a labelled row that sums the rows back to the label before, or on to the next."""
    labelled = np.zeros(len(body), bool)
    for text in columns:
        if not text.numbers.all() and (labels := matches(text.shapes, SUBTOTAL)).any():
            labelled |= text.rows(labels)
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
    reader.note(
        f"Rows labelled like totals were kept as data: {_some(body, labelled)}. "
        "To leave them out, give skip_subtotals=True."
    )


def _some(body: Grid, chosen: np.ndarray) -> str:
    more = f" and {chosen.sum() - 1} more" if chosen.sum() > 1 else ""
    return f"row {body.quote(int(chosen.argmax()))}{more}"


def _numbers(frame: pd.DataFrame) -> Iterator[np.ndarray]:
    return (column.to_numpy(float) for _, column in frame.select_dtypes("number").items())
