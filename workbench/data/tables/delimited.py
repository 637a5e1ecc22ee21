"""A text file does not say how it was written, so libraries work that out from its content.

charset-normalizer finds the encoding, and Python's sniffer the separator.
"""

import csv
import math
import re
from itertools import islice

import charset_normalizer

from workbench.data.tables.grid import Grid
from workbench.data.tables.reader import Reader
from workbench.data.tables.spelling import is_number
from workbench.data.tables.splitting import split

# Strictest first. A table has too few words to tell one 8-bit code page from the next.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_ONE_NUMBER = re.compile(r"\s*([-+−]?[\d.]+(,\d+)?|[A-Za-z/?]+)\s*")


def _decode(content: bytes, reader: Reader) -> str:
    if (encoding := reader.encoding) is None:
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
            reader.note(f"The text was read as {encoding}. If letters look wrong, give encoding.")
    try:
        return content.decode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f"encoding={encoding!r} is unknown. Try 'utf-8' or 'cp1252'.") from None
    except UnicodeDecodeError as error:
        row = content[: error.start].count(b"\n") + 1
        raise ValueError(f"Row {row} is not {encoding} text. Give another encoding.") from None


def read_delimited(content: bytes | str, reader: Reader) -> tuple[Grid, str]:
    """The cells of a CSV or TSV file, and its separator."""
    text = content if isinstance(content, str) else _decode(content, reader)
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if re.match(r'\s*(<[?!a-z][^\n]*>\s*[<\n]|[\[{]\s*["\[{]|%PDF)', text[:1000]):
        raise ValueError("The file holds HTML, XML, JSON or PDF. Save the table as CSV or xlsx.")
    declared = re.match(r'"?sep=(.)"?[,;\t ]*\n', text, re.IGNORECASE)  # Excel's convention.
    skipped = max(reader.skip_rows or 0, bool(declared))
    parts = text.split("\n", min(skipped, len(text)))
    text = parts[-1] if len(parts) > skipped else ""
    text = text if text.endswith("\n") else text + "\n"
    separator = reader.separator or (declared[1] if declared else _sniff(text, reader.decimal))
    grid = split(text, separator, skipped, reader)
    if reader.separator is None:
        _check_separator(grid, separator, reader.decimal)
        if grid.widths.max() > 1:
            reader.note(f"Cells are separated by {SEPARATORS.get(separator, repr(separator))}.")
    return grid, separator


def _sniff(text: str, decimal: str | None) -> str:
    """The sniffer's choice of separator, from a sample without the marks that would mislead it."""
    sample = re.sub(r'"[^"]*"', "x", text[:200_000])
    lines = list(islice(filter(str.strip, sample.split("\n")), 500)) or [""]
    one_name = decimal == "," or not re.search(r"[,;\t|]", lines[0])
    if one_name and all(map(_ONE_NUMBER.fullmatch, lines[1:])):
        return ";"  # Any mark but the comma keeps 1,5 in one piece.
    lower = lines[len(lines) // 2 :]  # Where no title is.
    marks = "".join(mark for mark in ";\t|" if 2 * sum(mark in x for x in lower) >= len(lower))
    if not marks:
        return ","
    # Beside another separator, a comma between digits may be a decimal mark.
    sample = re.sub(rf"(?<=\d),(?=\d)|[^\n,{marks}]", "", "\n".join(lines))
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted("," + marks, key=sample.count, reverse=True)
    try:
        return sniffer.sniff(sample).delimiter
    except csv.Error:  # The rows are uneven, which is for the layout to explain.
        return max(marks + ",", key=lambda mark: sum(mark in x for x in sample.split("\n")))


def _check_separator(grid: Grid, separator: str, decimal: str | None) -> None:
    """Ask if the separator leaves the first row whole, while another splits all rows evenly."""
    if len(grid) < 2 or grid.widths[0] > 1:
        return
    rows = [separator.join(cells).rstrip(separator) for cells in grid[:100].cells]
    others = [mark for mark in ",;\t|" if mark not in (separator, decimal) and mark in rows[0]]
    words = [row.split() for row in rows]
    if grid.widths.max() == 1 and all(len(w) > 1 and any(map(is_number, w)) for w in words[1:]):
        others.append(" ")
    for other in others:
        if len({len(row.split(None if other == " " else other)) for row in rows}) == 1:
            raise ValueError(
                f"Row {grid.quote(0)} is a single cell, but {SEPARATORS[other]} would split every "
                f"row evenly. Give separator={other!r} for that, or else separator={separator!r}."
            )
