"""Arrow splits text into cells in compiled code, but expects even rows and trusts every quote.

So the quotes are checked first, and uneven rows are padded and split on their own.
"""

import csv
import io
import re
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from workbench.data.tables.grid import Grid, collect
from workbench.data.tables.reader import Reader
from workbench.data.tables.spelling import TEXT, matches

QUOTED = r'"(?:[^"]++|"")*+"'


def split(text: str, separator: str, skipped: int, reader: Reader) -> Grid:
    """The cells of ``text``, which ends with a line break and lacks the first ``skipped`` lines."""
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    if data.min() < ord("\t"):
        raise ValueError(
            "The file holds binary data, and is not CSV, xlsx or Parquet. Save it as one of those. "
            "If it is UTF-16 text, give encoding='utf-16-le' or 'utf-16-be'."
        )
    count = int(np.count_nonzero(data == ord("\n")))
    reader.limit(lines=skipped + count)
    if separator == " " or not separator.isascii():  # Arrow splits at a single byte.
        text = re.sub(r"(?m)^ +|(?<! ) ++$", "", text)
        pattern = rf"(?<![^{separator} \n])({QUOTED})|{' +' if separator == ' ' else separator}"
        text, separator = re.sub(pattern, lambda found: found[1] or "\1", text), "\1"
    if '"' in text:
        text = _with_sound_quotes(text, separator, skipped)
    sample = csv.reader(io.StringIO(text[:30_000]), delimiter=separator)
    width = mode([len(row) for row in sample if row] or [1])
    reader.limit(columns=width, cells=count * width)
    table, uneven = _parse(text, separator, width)
    widths = np.full(len(table) + len(uneven), width)
    if uneven:
        widths[[row.number - 1 for row in uneven]] = [row.actual_columns for row in uneven]
        reader.limit(columns=(widest := widths.max()), cells=count * widest)
        padded = "".join(f"{r.text}{separator * (widest - r.actual_columns)}\n" for r in uneven)
        parts = table, _parse(padded, separator, widest)[0]
        order = np.argsort(np.argsort(widths != width, kind="stable"), kind="stable")
        table = pa.concat_tables(parts, promote_options="default").take(order)
    columns = [cells.fill_null("").chunk(0) for cells in table.combine_chunks().columns]
    lines = skipped + 1 + np.arange(len(table))
    if len(table) < count:
        breaks = sum(np.asarray(pc.count_substring(cells, "\n")) for cells in columns)
        lines += np.cumsum(breaks) - breaks
    return collect(columns, lines, widths)


def _parse(text: str, separator: str, width: int) -> tuple[pa.Table, list[pa.csv.InvalidRow]]:
    """The rows of ``width`` cells, and the others."""
    data, names, uneven = text.encode(errors="replace"), [str(i) for i in range(width)], []

    def set_aside(row: pa.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    table = pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(use_threads=False, block_size=min(len(data), 2**30), column_names=names),
        pa.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
    return table, uneven


def _with_sound_quotes(text: str, separator: str, skipped: int) -> str:
    """The text without spaces around quoted cells. An open quote would swallow rows, and is refused."""
    ends = rf"\x{ord(separator):02x}\n"
    cell = rf'"([^"]|"")*"| *([^" {ends}][^{ends}]*)?'
    if matches(pa.array([text.encode(errors="replace")], TEXT), f"(({cell})[{ends}])*")[0]:
        return text

    def closed(found: re.Match[str]) -> str:
        if found[1]:
            return found[1]
        line = skipped + text.count("\n", 0, found.start()) + 1
        raise ValueError(
            f"Row {line} has a quote that is not closed, or text after a closing quote. "
            'Write a quote inside a cell as "", or give another separator.'
        )

    return re.sub(rf'(?<![^{ends}]) *+(?:({QUOTED}) *(?=[{ends}])|")', closed, text)
