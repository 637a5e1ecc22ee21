"""A text file does not say how it was written, so libraries work that out from its content.

charset-normalizer finds the encoding and DuckDB the separator. Python's csv module then splits the
rows, because it hands over the uneven ones too, with their line numbers.
"""

import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import islice

import charset_normalizer
import duckdb

from workbench.data.tables.database import FILE, connect
from workbench.data.tables.grid import Grid, collect
from workbench.data.tables.limits import Limits
from workbench.data.tables.options import Options
from workbench.data.tables.spelling import is_number

# Strictest first. A table has too few words to tell one 8-bit code page from the next.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_ONE_NUMBER = re.compile(r"\s*([-+−]?[\d.]+(,\d+)?|[A-Za-z/?]+)\s*")


def decode(content: bytes, encoding: str | None, notes: list[str]) -> str:
    """The text that ``content`` spells."""
    if encoding is None:
        matches = charset_normalizer.from_bytes(
            content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        match = min(matches, key=lambda m: ENCODINGS.index(m.encoding), default=None)
        if match is None or (match.encoding == "cp1252" and match.chaos > 0.5):
            raise ValueError(
                "The file is not xlsx, Parquet, or text in UTF-8, UTF-16 or Windows-1252. Save it "
                "as 'CSV UTF-8', or give its encoding, such as encoding='cp1251'."
            )
        encoding = match.encoding.replace("_", "-")
        if encoding != "utf-8":
            notes.append(f"The text was read as {encoding}. If letters look wrong, give encoding.")
    try:
        return content.decode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f"encoding={encoding!r} is unknown. Try 'utf-8' or 'cp1252'.") from None
    except UnicodeDecodeError as error:
        row = content[: error.start].count(b"\n") + 1
        raise ValueError(f"Row {row} is not {encoding} text. Give another encoding.") from None


def read_delimited(
    text: str, options: Options, limits: Limits, notes: list[str]
) -> tuple[Grid, str]:
    """The cells of a CSV or TSV file, and its separator."""
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if re.search(r"[\x00-\x08]", text):
        raise ValueError(
            "The file holds binary data, and is not CSV, xlsx or Parquet. Save it as one of those. "
            "If it is UTF-16 text, give encoding='utf-16-le' or 'utf-16-be'."
        )
    if re.match(r'\s*(<[?!a-z][^\n]*>\s*[<\n]|[\[{]\s*["\[{]|%PDF)', text[:1000]):
        raise ValueError("The file holds HTML, XML, JSON or PDF. Save the table as CSV or xlsx.")
    declared = re.match(r'"?sep=(.)"?[,;\t ]*\n', text, re.IGNORECASE)  # Excel's convention.
    skipped = max(options.skip_rows or 0, bool(declared))
    parts = text.split("\n", min(skipped, len(text)))
    text = parts[-1] if len(parts) > skipped else ""
    separator = options.separator or (declared[1] if declared else _sniff(text, options.decimal))
    grid = collect(_split(text, separator, skipped), limits)
    if options.separator is None:
        _check_separator(grid, separator, options.decimal)
        if grid.cells.shape[1] > 1:
            notes.append(f"Cells are separated by {SEPARATORS.get(separator, repr(separator))}.")
    return grid, separator


def _sniff(text: str, decimal: str | None) -> str:
    """DuckDB's choice of separator, from a sample without the marks that would mislead it."""
    sample = re.sub(r'"[^"]*"', "x", text[:200_000])
    lines = list(islice(filter(str.strip, sample.split("\n")), 500))
    if not lines:
        return ","
    one_name = decimal == "," or not re.search(r"[,;\t|]", lines[0])
    if one_name and all(map(_ONE_NUMBER.fullmatch, lines[1:])):
        return ";"  # Any mark but the comma keeps 1,5 in one piece.
    sample, lower = "\n".join(lines), lines[len(lines) // 2 :]
    for mark in ";\t|":
        if 2 * sum(mark in line for line in lower) < len(lower):  # A stray one in a cell or title.
            sample = sample.replace(mark, "x")
    if re.search(r"[;\t|]", sample):  # Then a comma between digits may be a decimal mark.
        sample = re.sub(r"(?<=\d),(?=\d)", ".", sample)
    with connect(sample.encode(errors="replace")) as database:
        try:
            found = database.execute(
                f"SELECT Delimiter FROM sniff_csv({FILE}, quote='', comment='', "
                "null_padding=true, all_varchar=true)"
            ).fetchall()
        except duckdb.Error:
            raise ValueError("The separator is unclear. Give one, such as separator=';'.") from None
    return found[0][0]


def _split(text: str, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    mark = re.escape(separator)
    if separator == " ":
        text = re.sub(r"(?m)(?<! ) ++$", "", text)
    elif re.search(rf'" ++({mark}|\n|$)', text):  # The csv module allows no space after a quote.
        text = re.sub(rf'(?<![^{mark}\n]) *+("(?:[^"]++|"")*+") *', r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"Row {line} has a quote that is not closed, text after a closing quote, or a huge cell "
            f'({error}). Write a quote inside a cell as "", or give another separator.'
        ) from None


def _check_separator(grid: Grid, separator: str, decimal: str | None) -> None:
    """Ask if the separator leaves the first row whole, while another splits all rows evenly."""
    if len(grid) < 2 or grid.widths[0] > 1:
        return
    rows = [separator.join(cells).rstrip(separator) for cells in grid.cells[:100]]
    others = [mark for mark in ",;\t|" if mark not in (separator, decimal) and mark in rows[0]]
    words = [row.split() for row in rows]
    if grid.cells.shape[1] == 1 and all(len(w) > 1 and any(map(is_number, w)) for w in words[1:]):
        others.append(" ")
    for other in others:
        if len({len(row.split(None if other == " " else other)) for row in rows}) == 1:
            raise ValueError(
                f"Row {grid.quote(0)} is a single cell, but {SEPARATORS[other]} would split every "
                f"row evenly. Give separator={other!r} for that, or else separator={separator!r}."
            )
