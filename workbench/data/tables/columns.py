"""A column is numbers or text as a whole, and one cell can be the evidence for all the others.

1,234 alone could be about one or about a thousand; a 2,5 elsewhere settles it. Where nothing
does, or where numbers and text are mixed, the reader asks instead of guessing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.data.tables.grid import shorten
from workbench.data.tables.options import Options
from workbench.data.tables.spelling import (
    AMOUNT,
    MISSING,
    NUMBER,
    WHOLE,
    is_number,
    shapes_of,
    to_plain,
)


@dataclass(frozen=True)
class Column:
    """A column's cells, and what the file's format already says about them."""

    name: str
    cells: np.ndarray  # Text, or floats that need no reading.
    decimal: str | None = None
    is_text: bool = False


class _Survey:
    """A column's distinct cells and their shapes, so that each is examined once."""

    def __init__(self, column: Column, lines: np.ndarray, options: Options) -> None:
        self.name, self.lines = column.name, lines
        kept = column.name in options.text
        marks = {"", *options.missing, *(() if kept else MISSING)}
        codes, values = pd.factorize(column.cells)
        absent = np.fromiter(map(marks.__contains__, values), bool)
        self.marks = set(values[absent]) - {""}
        self.values = values[~absent]
        self.codes = np.where(absent, -1, np.cumsum(~absent) - 1)[codes]  # −1 for a missing cell.
        self.is_text = kept or column.is_text
        self.share = 0.0  # Of the cells that are present, how many are numbers.
        self.decimals: list[str] = []  # The decimal marks with which all those numbers can be read.
        if not self.is_text and len(self.values):
            self.shape_codes, self.shapes = pd.factorize(shapes_of(self.values))
            fits = {mark: self._by_shape(pattern) for mark, pattern in NUMBER.items()}
            numbers = fits["."] | fits[","]
            self.share = self._by_row(numbers)[self.codes >= 0].mean()
            self.decimals = [mark for mark in fits if (fits[mark] == numbers).all()]

    def _by_shape(self, pattern: re.Pattern[str]) -> np.ndarray:
        return np.fromiter(map(pattern.fullmatch, self.shapes), bool)

    def _by_row(self, by_shape: np.ndarray) -> np.ndarray:
        return np.append(by_shape[self.shape_codes], False)[self.codes]

    def first(self, pattern: re.Pattern[str] | str, *, matching: bool = True) -> int | None:
        """The first row whose shape matches the pattern, or does not."""
        found = self._by_shape(re.compile(pattern)) == matching
        return int(self._by_row(found).argmax()) if found.any() else None

    def cell(self, row: int) -> str:
        return self.values[self.codes[row]]

    def where(self, row: int) -> str:
        return f"Row {self.lines[row]}, column {self.name!r} holds {shorten(self.cell(row))}"

    def as_text(self) -> pd.Series:
        cells = np.append(self.values, np.array([np.nan], object))[self.codes]
        return pd.Series(cells, dtype=pd.Series([""]).dtype)  # Object in pandas 2, str in 3.


def name_columns(found: Sequence[str], options: Options, notes: list[str]) -> list[str]:
    """Distinct names: the given ones, or else those found, with column1 and so on for the blank."""
    if options.names and len(options.names) != len(found):
        raise ValueError(
            f"names has {len(options.names)} names, but the table has {len(found)} columns. "
            "Give one for each."
        )
    given = [" ".join(name.split()) for name in options.names or found]
    names = [name or f"column{i}" for i, name in enumerate(given, 1)]
    if any(given) and (blank := [n for n, g in zip(names, given, strict=True) if not g]):
        notes.append(f"Columns with no name are called {_listed(blank)}.")
    places: dict[str, int] = {}
    for i, name in enumerate(names, 1):
        if places.setdefault(name, i) != i:
            raise ValueError(
                f"Columns {places[name]} and {i} are both named {shorten(name)}. Rename one, or "
                "give names=[...]. If the first row is not the header, give header or skip_rows."
            )
    for name in options.text:
        if name not in places:
            raise ValueError(f"text names {name!r}, but the columns are {_listed(names)}.")
    return names


def to_frame(
    columns: list[Column],
    lines: np.ndarray,
    options: Options,
    notes: list[str],
    *,
    separator: str | None = None,
) -> pd.DataFrame:
    """Each column as int64, float64 or text."""
    surveys = {c.name: _Survey(c, lines, options) for c in columns if c.cells.dtype == object}
    evidence = {
        survey.decimals[0]
        for column in columns
        if column.decimal is None and (survey := surveys[column.name]).share == 1
        if len(survey.decimals) == 1
    }
    placeholders = [
        float(to_plain(np.array([mark], object), "." if NUMBER["."].fullmatch(mark) else ",")[0])
        for mark in filter(is_number, options.missing)
    ]
    result, commas = {}, []
    for column in columns:
        values: np.ndarray | pd.Series = column.cells
        if column.name in surveys:
            survey = surveys[column.name]
            if not survey.is_text and not len(survey.values):
                values = np.full(len(lines), np.nan)
            elif survey.share < 0.5:
                _note_numbers_in_text(survey, notes)
                values = survey.as_text()
            else:
                mark = column.decimal or _decimal(survey, evidence, separator, notes)
                values = _numbers(survey, mark, notes)
                if mark == "," and values.dtype == float and "." not in survey.decimals:
                    commas.append(column.name)
        if values.dtype.kind in "if" and (absent := np.isin(values, placeholders)).any():
            values = np.where(absent, np.nan, values)  # So −999 also stands for −999.0.
        result[column.name] = values
    if commas and options.decimal is None:
        notes.append(f"A comma is the decimal mark in {_listed(commas)}.")
    if marks := sorted(set().union(*(survey.marks for survey in surveys.values()))):
        notes.append(f"Cells that hold {_listed(marks)} are missing values.")
    return pd.DataFrame(result, copy=False)


def _decimal(survey: _Survey, evidence: set[str], separator: str | None, notes: list[str]) -> str:
    """The column's decimal mark: from its own cells if they tell, or else from the other columns."""
    if len(survey.decimals) < 2:
        return (survey.decimals or ["."])[0]
    row = survey.first(r"[-+−]?\d+[.,]\d+(?i:e.*)?")
    if row is None:
        return "."
    cell = survey.cell(row)
    if len(evidence) == 1:
        [mark] = evidence
        if mark == "," or "," in cell:
            notes.append(f"{survey.where(row)}, read with decimal={mark!r} like other columns.")
        return mark
    if separator == ";" or evidence or survey.first(r"[-+−]?\d+,\d+") is not None:
        raise ValueError(
            f"{survey.where(row)}, where the mark may stand before decimals or between thousands. "
            "Give decimal='.' or decimal=','."
        )
    if separator != ",":
        notes.append(f"{survey.where(row)}, read with decimal='.'.")
    return "."


def _numbers(survey: _Survey, decimal: str, notes: list[str]) -> np.ndarray | pd.Series:
    """The column's numbers, or its text if they are identifiers that a number would change."""
    keep = f"text=[{survey.name!r}] to keep the column as text"
    if (row := survey.first(NUMBER[decimal], matching=False)) is not None:
        if is_number(survey.cell(row)):
            raise ValueError(
                f"{survey.where(row)}, but the column's decimal mark is {decimal!r}. Write its "
                f"numbers one way and give that mark as decimal, or give {keep}."
            )
        repair = f"missing=[{survey.cell(row)[:100]!r}] if that marks a missing value, or {keep}"
        if row == len(survey.codes) - 1:
            repair += ", or skip_footer=1 to leave the row out"
        elif row == 0:
            repair += f", or skip_rows={survey.lines[0] - 1} if the header is in that row"
        raise ValueError(f"{survey.where(row)} among numbers. Correct it, or give {repair}.")
    plain = to_plain(survey.values, decimal)
    floats = np.fromiter(map(float, plain), float)
    whole = all(map(WHOLE.fullmatch, to_plain(survey.shapes, decimal)))
    complete = (survey.codes >= 0).all()
    changed = survey.first(r"0\d.*" if whole else r"0\d.*|[-+]?\d{18,}")  # As 007 would be.
    if whole and (largest := abs(floats).max()) >= (2**63 if complete else 2**53):
        changed = int((survey.codes == (abs(floats) == largest).argmax()).argmax())
    if changed is not None:
        notes.append(f"{survey.where(changed)}, which a number would change: the column is text.")
        return survey.as_text()
    for code in np.flatnonzero(np.isinf(floats)):
        if "inf" not in plain[code].lower():
            row = int((survey.codes == code).argmax())
            raise ValueError(f"{survey.where(row)}, which is too large for a number. Give {keep}.")
    if whole and complete:
        return np.fromiter(map(int, plain), np.int64)[survey.codes]
    return np.append(floats, np.nan)[survey.codes]


def _note_numbers_in_text(survey: _Survey, notes: list[str]) -> None:
    if survey.is_text:
        return
    if survey.share:
        row = survey.first("|".join(f"(?i:{p.pattern})" for p in NUMBER.values()), matching=False)
        notes.append(f"{survey.where(row or 0)}. The column is text, though it has some numbers.")
    elif survey.first(AMOUNT, matching=False) is None:
        row = survey.first(AMOUNT)
        notes.append(f"{survey.where(row or 0)}. The column is text until its units are removed.")


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return ", ".join(map(shorten, names[:20])) + more
