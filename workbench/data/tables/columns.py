"""A column is numbers or text as a whole, and one cell can be the evidence for all the others.

1,234 alone could be about one or about a thousand; a 2,5 elsewhere settles it. Where nothing
does, or where a few words stand among numbers, the reader asks instead of guessing.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from workbench.data.tables import spelling
from workbench.data.tables.reader import Reader, shorten
from workbench.data.tables.spelling import NUMBER, TEXT, is_number, matches, to_plain


class Column:
    """A column's cells, null where they are missing, and what their shapes say about them."""

    def __init__(self, name: str, cells: pa.Array, lines: np.ndarray, reader: Reader) -> None:
        self.name, self.lines, self.decimal = name, lines, reader.decimal
        self.is_text = name in reader.text
        # A mark of the user's may have digits, so its shape does not tell it from a number.
        given = pc.is_in(cells, pa.array(reader.missing, TEXT)) if reader.missing else None
        shapes = spelling.shapes_of(cells if given is None else pc.if_else(given, "", cells))
        marks = pa.array([""] if self.is_text else spelling.MISSING, TEXT)
        absent = np.asarray(pc.is_in(shapes.dictionary, marks))
        self.shapes, self.codes = shapes.dictionary.filter(~absent), np.asarray(shapes.indices)
        self.cells, self.marks = cells, set()
        if absent.any():
            self.codes = np.where(absent, -1, np.cumsum(~absent) - 1)[self.codes]
            self.marks = set(cells.filter(self.codes < 0).unique().to_pylist()) - {""}
            self.cells = pc.if_else(self.codes < 0, None, cells)
        self.fits = {mark: matches(self.shapes, pattern) for mark, pattern in NUMBER.items()}
        self.numbers = self.fits["."] | self.fits[","]
        # The decimal marks with which all of those numbers can be read.
        self.decimals = [mark for mark in NUMBER if (self.fits[mark] == self.numbers).all()]

    def rows(self, by_shape: np.ndarray) -> np.ndarray:
        """For each row, what holds of its shape. Nothing holds of a missing cell."""
        return np.append(by_shape, False).take(self.codes)

    def first(self, pattern: str, *, matching: bool = True) -> int | None:
        """The first row whose shape fits the pattern, or does not."""
        found = matches(self.shapes, pattern) == matching
        return int(self.rows(found).argmax()) if found.any() else None

    def cell(self, row: int) -> str:
        return self.cells[row].as_py()

    def where(self, row: int) -> str:
        return f"Row {self.lines[row]}, column {self.name!r} holds {shorten(self.cell(row))}"


def name_columns(found: Sequence[str], reader: Reader) -> list[str]:
    """Distinct names: the given ones, or else those found, with column1 and so on for the blank."""
    if reader.names and len(reader.names) != len(found):
        raise ValueError(
            f"names has {len(reader.names)} names, but the table has {len(found)} columns. "
            "Give one for each."
        )
    given = [" ".join(name.split()) for name in reader.names or found]
    names = [name or f"column{i}" for i, name in enumerate(given, 1)]
    if any(given) and (blank := [n for n, g in zip(names, given, strict=True) if not g]):
        reader.note(f"Columns with no name are called {_listed(blank)}.")
    places: dict[str, int] = {}
    for i, name in enumerate(names, 1):
        if places.setdefault(name, i) != i:
            raise ValueError(
                f"Columns {places[name]} and {i} are both named {shorten(name)}. Rename one, or "
                "give names=[...]. If the first row is not the header, give header or skip_rows."
            )
    if unknown := [name for name in reader.text if name not in places]:
        raise ValueError(f"text names {unknown[0]!r}, but the columns are {_listed(names)}.")
    return names


def to_frame(
    columns: dict[str, Column | np.ndarray], reader: Reader, separator: str = ""
) -> tuple[pd.DataFrame, set[str]]:
    """Each column as int64, float64 or text, and the decimal marks that its numbers show."""
    spelt = [column for column in columns.values() if isinstance(column, Column)]
    telling = [c for c in spelt if not c.is_text and c.numbers.all() and len(c.decimals) == 1]
    evidence = {column.decimals[0] for column in telling if column.decimal is None}
    result, commas = dict(columns), []
    for column in spelt:
        if column.is_text or _is_text(column, reader):
            result[column.name] = column.cells.to_pandas()
            continue
        mark = column.decimal or _decimal(column, evidence, separator, reader)
        result[column.name] = values = _numbers(column, mark, reader)
        if mark == "," and values.dtype == float and "." not in column.decimals:
            commas.append(column.name)
    # So that −999 also stands for −999.0.
    for text in filter(is_number, reader.missing):
        cell, mark = pa.array([text], TEXT), "." if is_number(text, NUMBER["."]) else ","
        placeholder = float(to_plain(cell, mark, cell)[0].as_py())
        for name, values in result.items():
            if isinstance(values, np.ndarray) and placeholder in values:
                result[name] = np.where(values == placeholder, np.nan, values)
    if commas and reader.decimal is None:
        reader.note(f"A comma is the decimal mark in {_listed(commas)}.")
    if marks := sorted(set().union(*(column.marks for column in spelt))):
        reader.note(f"Cells that hold {_listed(marks)} are missing values.")
    return pd.DataFrame(result, copy=False), evidence


def _is_text(column: Column, reader: Reader) -> bool:
    """Whether most cells are not numbers, or so many are codes that they cannot be slips."""
    if column.numbers.all():
        return False
    if not column.numbers.any():
        if column.first(spelling.AMOUNT, matching=False) is None:
            where = column.where(column.first(spelling.AMOUNT) or 0)
            reader.note(f"{where}. The column is text until its units are removed.")
        return True
    words, count = column.rows(~column.numbers), np.count_nonzero(column.codes >= 0)
    # A code has both letters and digits, as in B/7 4410. One with a unit, as in 12 kg, is no code.
    coded = matches(column.shapes, r".*\pL.*\d.*") & ~column.numbers
    codes = column.cells.filter(column.rows(coded)).unique()
    are_codes = len(codes) > np.clip(count / 10, 1, 10) and column.first(r"[^\pL]*[.,]\d+") is None
    if is_text := 2 * words.sum() > count or are_codes:
        where = column.where(int(words.argmax()))
        reader.note(f"{where}. The column is text, though it has some numbers.")
    return bool(is_text)


def _decimal(column: Column, evidence: set[str], separator: str, reader: Reader) -> str:
    """The column's decimal mark: from its own cells if they tell, or else from the other columns."""
    if len(column.decimals) < 2:
        return (column.decimals or ["."])[0]
    if (row := column.first(r"[-+−]?\d+[.,]\d+(?i:e.*)?")) is None:
        return "."
    if len(evidence) == 1:
        [mark] = evidence
        if mark == "," or "," in column.cell(row):
            reader.note(f"{column.where(row)}, read with decimal={mark!r} like other columns.")
        return mark
    if separator == ";" or evidence or column.first(r"[-+−]?\d+,\d+") is not None:
        raise ValueError(
            f"{column.where(row)}, where the mark may stand before decimals or between thousands. "
            "Give decimal='.' or decimal=','."
        )
    if separator != ",":
        reader.note(f"{column.where(row)}, read with decimal='.'.")
    return "."


def _numbers(column: Column, decimal: str, reader: Reader) -> np.ndarray | pd.Series:
    """The column's numbers, or its text if they are identifiers that a number would change."""
    keep = f"text=[{column.name!r}] to keep the column as text"
    if not column.fits[decimal].all():
        row = int(column.rows(~column.fits[decimal]).argmax())
        if is_number(column.cell(row)):
            raise ValueError(
                f"{column.where(row)}, but the column's decimal mark is {decimal!r}. Write its "
                f"numbers one way and give that mark as decimal, or give {keep}."
            )
        if reader.keeps_strays:
            strays = column.rows(~column.fits[decimal])
            numbers = to_plain(pc.if_else(strays, None, column.cells), decimal, column.shapes)
            return pd.Series(np.array(numbers.cast("float64")), dtype=object).mask(
                strays, column.cells.to_pandas()
            )
        repair = f"missing=[{column.cell(row)[:100]!r}] if that marks a missing value, or {keep}"
        if row == len(column.cells) - 1:
            repair += ", or skip_footer=1 to leave the row out"
        elif row == 0:
            repair += f", or skip_rows={column.lines[0] - 1} if the header is in that row"
        raise ValueError(f"{column.where(row)} among numbers. Correct it, or give {repair}.")
    plain, complete = to_plain(column.cells, decimal, column.shapes), not column.cells.null_count
    floats = np.array(plain.cast("float64"))
    whole = not spelling.occurring(column.shapes, decimal + "eEfF")
    changed = column.first(r"0\d.*" if whole else r"0\d.*|[-+]?\d{18,}")  # As 007 would be.
    if whole and (abs(floats) >= (2**63 if complete else 2**53)).any():
        changed = int(np.nanargmax(abs(floats)))
    if changed is not None:
        reader.note(f"{column.where(changed)}, which a number would change: the column is text.")
        return column.cells.to_pandas()
    if (code := column.first(r"\+\d{8,}|\d+E\d+|\d+(\.\d+){2,}")) is not None:
        reader.note(f"{column.where(code)}, read as a number. If it is a code, give {keep}.")
    for row in np.flatnonzero(np.isinf(floats)).tolist():
        if column.cell(row)[-1].isdigit():
            raise ValueError(f"{column.where(row)}, which is too large for a number. Give {keep}.")
    return np.array(plain.cast("int64")) if whole and complete else floats


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return ", ".join(map(shorten, names[:20])) + more
