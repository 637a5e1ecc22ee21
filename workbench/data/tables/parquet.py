"""Parquet declares its names, types and sizes, so little is guessed and much is known in advance."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from workbench.data.tables.columns import Column, name_columns, to_frame
from workbench.data.tables.reader import Reader
from workbench.data.tables.spelling import TEXT


def read_parquet(content: bytes, reader: Reader) -> tuple[pd.DataFrame, pa.Table]:
    """The table in a Parquet file, as numbers and text, and with the file's own types."""
    try:
        if reader.is_limited:
            _measure(pa.BufferReader(content), reader)
        table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ValueError("The Parquet file is damaged or cut short. Save it again.") from error
    try:
        table = _as_pandas_had_it(table)
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise ValueError("What pandas noted in the file is damaged. Save it again.") from error
    table = table[: max(len(table) - (reader.skip_footer or 0), 0)]
    if not len(table):
        raise ValueError("The table has no rows. Choose another file, or a smaller skip_footer.")
    names, lines = name_columns(table.column_names, reader), np.arange(len(table)) + 1
    columns: dict[str, Column | np.ndarray] = {}
    for name, chunks in zip(names, table.columns, strict=True):
        cells = chunks.combine_chunks()
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        if pa.types.is_nested(cells.type):
            raise ValueError(f"Column {name!r} holds a {cells.type} in each cell. Flatten it.")
        if pa.types.is_duration(cells.type):
            reader.note(f"The durations in {name!r} are numbers, in the unit {cells.type.unit}.")
        if pa.types.is_floating(cells.type) and name not in reader.text:
            columns[name] = np.array(cells, float)
        else:  # Whole numbers travel as text, so that the rule for long identifiers applies.
            texts = _as_text(cells).fill_null("")
            columns[name] = column = Column(name, texts, lines, reader)
            column.decimal = "."
            column.is_text |= not str(cells.type).startswith(("int", "uint", "dec", "dur"))
    # Widened for a download, 0.78 in float32 would gain digits that nobody wrote.
    written = [_as_text(c.combine_chunks()) if c.type == "float" else c for c in table.columns]
    return to_frame(columns, reader)[0], pa.table(written, table.column_names)


def _as_pandas_had_it(table: pa.Table) -> pa.Table:
    """pandas saves a month as a count, and an index of even steps as no column at all."""
    noted = table.schema.pandas_metadata or {"columns": [], "index_columns": []}
    kinds = {column.get("field_name"): str(column["numpy_type"]) for column in noted["columns"]}
    for i, name in enumerate(table.column_names):
        if kinds.get(name, "").startswith("period["):
            counts = table[i].cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
            periods = pd.PeriodIndex.from_ordinals(counts, freq=kinds[name][7:-1])
            spelt = pa.array(np.array(periods.astype(str), object), TEXT, mask=periods.isna())
            table = table.set_column(i, name, spelt)
    for index in noted["index_columns"]:
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == len(table):
                table = table.append_column(str(index["name"]), pa.array(ids, pa.int64()))
    return table


def _measure(source: pa.BufferReader, reader: Reader) -> None:
    metadata = pq.read_metadata(source)
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    reader.limit(rows=sum(group.num_rows for group in groups), columns=metadata.num_columns)
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    reader.limit(cells=sum(chunk.num_values for chunk in chunks))
    reader.limit(unpacked=sum(chunk.total_uncompressed_size for chunk in chunks))
    # A dictionary stores a long text once for a million rows, and the metadata hides that.
    # Adding up lengths shows it without making the copies.
    names = {c.path_in_schema for c in chunks if c.physical_type == "BYTE_ARRAY"}
    names -= {c.path_in_schema for c in chunks if "DELTA" in str(c.encodings)}
    table = pq.ParquetFile(source, read_dictionary=names).read(names, use_threads=False)
    packed = [c for column in table.columns for c in column.chunks if hasattr(c, "dictionary")]
    sizes = [pc.sum(pc.binary_length(c.dictionary).take(c.indices)).as_py() for c in packed]
    reader.limit(unpacked=sum(filter(None, sizes)))


def _as_text(cells: pa.Array) -> pa.Array:
    kind = str(cells.type)
    if kind.startswith("time"):
        # In UTC, wherever the file is read, and with no zeros at the end of the seconds.
        zone = "+00" if "tz=" in kind else ""
        cells = cells.cast(pa.timestamp(cells.type.unit)) if zone else cells
        return pc.replace_substring_regex(
            cells.cast(TEXT), r"(?:\.0*|(\.\d*[1-9])0*)?$", rf"\1{zone}", max_replacements=1
        )
    if kind.startswith(("int", "uint", "dur", "null", "bool", "date")) or "string" in kind:
        return cells.cast(TEXT)
    if pa.types.is_floating(cells.type):
        return pa.array(np.array(cells).astype(str), TEXT, mask=np.array(cells.is_null()))
    values = cells.to_pylist()
    values = [v.decode(errors="backslashreplace") if isinstance(v, bytes) else v for v in values]
    form = "f" if kind.startswith("decimal") else ""
    return pa.array([None if value is None else format(value, form) for value in values], TEXT)
