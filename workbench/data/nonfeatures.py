"""Columns that say which row this is, or when it was written, and not what it is like.

No new row will repeat their values. As features they only take a part of each row's norm, and as
categories they would put single people's cells into a schema. Each test takes a column that has
no missing cells.
"""

import datetime as dt
import re

import numpy as np
import pandas as pd

MANY = 50
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|rownames?)$|^unnamed|^index$)|[a-z]I[Dd]$")
COUNTER_NAME = re.compile(
    r"(^| )(no|nr|number|serial|seq|sequence|idx)$|#$|^(sample|row|record|case|obs|observation|run)$"
)
PROSE_NAME = re.compile(r"(^| )(comment|note|remark|free text)s?$")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"""( \d{{4}} [-/.] \d\d? [-/.] \d\d? | (19|20)\d\d - (0[1-9]|1[0-2])
         | \d\d? [-/.] \d\d? [-/.] \d{{4}} | \d\d?/\d\d?/\d\d
         | \d\d? [-\ ] {_MONTH} [-\ ] \d\d(\d\d)? | {_MONTH} \ \d\d?,? \ \d{{4}}
         ) ([T,\ ]+ \d\d?:\d\d .*)?""",
    re.IGNORECASE | re.VERBOSE,
)


def is_date(column: pd.Series) -> bool:
    """Dates or durations, by their dtype or in most of the cells."""
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.PeriodDtype):
        return column.dtype.kind in "mMO"
    counts = column.value_counts()
    dated = [
        isinstance(cell, dt.date | np.datetime64) or bool(DATE.fullmatch(str(cell).strip()))
        for cell in counts.index
    ]
    # A word such as "never" may fill most of the rows, so the distinct values have a say too.
    return bool(counts[dated].sum() > len(column) / 2 or sum(dated) > max(len(dated) / 2, 10))


def is_free_text(name: str, column: pd.Series) -> bool:
    """Text under a name such as "comment", or sentences that mostly occur once."""
    if column.dtype.kind not in "OU":
        return False
    counts = column.value_counts()
    counts = counts[counts > 0]
    once = counts.index[counts == 1]
    if PROSE_NAME.search(_words(name)):
        # Two single words, such as yes and no, only say whether there was a comment.
        return sum(len(str(cell).split()) for cell in counts.index) > 2
    if len(once) <= max(len(counts) / 2, 4):
        return False
    return bool(np.median([len(str(cell).split()) for cell in once]) >= 4)


def is_identifier(name: str, column: pd.Series) -> bool:
    """Many values under an ID's name, text that hardly repeats, or a running number."""
    counts = column.value_counts()
    rows, distinct = len(column), int((counts > 0).sum())
    if ID_NAME.search(name) and distinct > min(rows - 1, MANY):
        return True
    if column.dtype.kind not in "iuf":
        rare = distinct > MANY and counts.max() <= 5
        return bool(rare or distinct > max(rows / 2, 10) or distinct == rows > 4)
    x = column.dropna().to_numpy(float)
    if distinct <= 4 or not np.isfinite(x).all() or (x % 1 != 0).any():
        return False
    steps = np.diff(x)
    rising = (steps > 0).sum() >= 0.9 * (steps != 0).sum()
    if COUNTER_NAME.search(_words(name)):
        fewest = min(0.9 * rows, 20) if rising else max(0.9 * rows, 20)
        if distinct >= fewest:
            return True
    span = x.max() - x.min()
    # Counting from the start, with as many rows for each: 1, 1, 2, 2, …
    in_turn = rising and x.min() in (0, 1) and distinct == span + 1
    if in_turn and distinct > MANY and counts.median() == counts.max():
        return True
    if distinct == rows:
        # Measurements this dense would have about rows²/(2·span) ties.
        return bool(rows > 10 and rows * max(rows / 20, 1.5) > span)
    # A row entered twice makes a tie, but far fewer than chance would.
    by_chance = len(x) + span * np.expm1(-len(x) / span)
    return bool(by_chance > 10 * (len(x) - distinct + 1))


def _words(name: str) -> str:
    """A name as words in lower case: "sampleNo." and "Sample_no" both give "sample no"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced)).lower()
