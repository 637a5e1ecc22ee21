"""A table as CSV, which a spreadsheet opens without running any of it."""

import numpy as np
import pandas as pd

# How a formula starts. A lone sign before digits and their marks is harmless, as in -1,5 or +44 20 7946.
FORMULA = r"\s*[=+\-@]|[\t\r]"
SIGNED = r" *[+-][0-9.,'’ \xa0]*(?:[0-9.][eE][+-]?[0-9]+)?%? *"


def as_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8 with the mark that Excel needs. Text that looks like a formula gets a leading quote.

    Other cells stay as they are. ``frame.attrs`` may give the ``separator`` and ``decimal`` mark.

    >>> as_csv(pd.DataFrame({"=a": ["@b", "-1", None], "c": [-1, 2, 3]})).decode("utf-8-sig").split()
    ["'=a,c", "'@b,-1", '-1,2', ',3']
    """

    def inert(cells: pd.Series) -> pd.Series:
        if not (risky := _formulas(cells)).any():
            return cells
        words = cells.astype("string")
        return words.mask(risky, "'" + words)

    table = pd.concat([inert(cells) for _, cells in frame.items()], axis=1)
    return table.to_csv(
        index=False,
        header=inert(_headings(frame)).tolist(),
        sep=frame.attrs.get("separator", ","),
        decimal=frame.attrs.get("decimal", "."),
        lineterminator="\r\n",
    ).encode("utf-8-sig")


def guard_note(frame: pd.DataFrame) -> str:
    """A sentence on the cells that `as_csv` changes, or "" if it changes none.

    >>> print(guard_note(pd.DataFrame({"note": ["+3", "=A1"]})))
    The download puts a ' before 1 cell that looks like a formula: “=A1”, in its row 3, column “note”.
    """
    headings = _headings(frame)
    body = np.column_stack([_formulas(column) for _, column in frame.items()])
    risky = np.vstack([_formulas(headings), body])
    if not (count := risky.sum()):
        return ""
    row, column = np.unravel_index(risky.argmax(), risky.shape)
    first = frame.iat[row - 1, column] if row else headings[column]
    which = (
        "1 cell that looks like a formula:"
        if count == 1
        else f"{count:,} cells that look like formulas. The first is"
    )
    place = f"in its row {row + 1:,}, column “{headings[column]:.40}”"
    return f"The download puts a ' before {which} “{first!s:.40}”, {place}."


def _formulas(cells: pd.Series) -> np.ndarray:
    """Which cells a spreadsheet would run."""
    if cells.dtype.kind in "biuf":
        return np.zeros(len(cells), bool)
    words = cells.astype("string").fillna("")
    return (words.str.match(FORMULA) & ~words.str.fullmatch(SIGNED)).to_numpy(bool)


def _headings(frame: pd.DataFrame) -> pd.Series:
    return pd.Series([str(name) for name in frame.columns], dtype=object)
