"""Parquet declares its names, types and sizes, so little is guessed and much is known in advance."""

import duckdb
import numpy as np
import pandas as pd

from workbench.data.tables.columns import Column, name_columns, to_frame
from workbench.data.tables.database import FILE, connect
from workbench.data.tables.limits import Limits
from workbench.data.tables.options import Options

TABLE = f"read_parquet({FILE})"


def read_parquet(
    content: bytes, options: Options, limits: Limits, notes: list[str]
) -> pd.DataFrame:
    """The table in a Parquet file."""
    with connect(content) as database:
        try:
            if limits.enforced:
                database.execute("SET memory_limit = '1GB'")
            types = _inspect(database, limits)
            names = name_columns(list(types), options, notes)
            floats = [
                kind in ("float", "double") and name not in options.text
                for name, kind in zip(names, types.values(), strict=True)
            ]
            # Whole numbers travel as text, so that the rule for long identifiers applies to them.
            casts = [f"#{i}::{'DOUBLE' if f else 'VARCHAR'} c{i}" for i, f in enumerate(floats, 1)]
            arrays = database.execute(f"SELECT {', '.join(casts)} FROM {TABLE}").fetchnumpy()
        except duckdb.OutOfMemoryException as error:
            raise ValueError("The file is too large once unpacked. Save a part of it.") from error
        except (duckdb.Error, UnicodeError, RuntimeError) as error:  # The last two: broken names.
            raise ValueError("The Parquet file is damaged or cut short. Save it again.") from error
    rows = len(arrays["c1"]) - (options.skip_footer or 0)
    if rows < 1:
        raise ValueError("The table has no rows. Choose another file, or a smaller skip_footer.")
    columns = []
    for name, kind, is_float, array in zip(
        names, types.values(), floats, arrays.values(), strict=True
    ):
        cells = np.ma.filled(np.ma.asarray(array), np.nan if is_float else "")[:rows]
        is_number = is_float or kind.endswith(("int", "integer", "decimal"))
        columns.append(Column(name, cells, decimal=".", is_text=not is_number))
    return to_frame(columns, np.arange(1, rows + 1), options, notes)


def _inspect(database: duckdb.DuckDBPyConnection, limits: Limits) -> dict[str, str]:
    """Each column's type, once the file is known to be flat and within the limits."""
    table = database.sql(f"FROM {TABLE}")
    types = {name: str(kind.id) for name, kind in zip(table.columns, table.types, strict=True)}
    for name, kind in types.items():
        if kind in ("list", "array", "struct", "map", "union", "variant"):
            raise ValueError(f"Column {name!r} holds a {kind} in each cell. Save it flattened.")
    if limits.enforced:
        [(cells, size)] = database.execute(
            f"SELECT sum(num_values), sum(total_uncompressed_size) FROM parquet_metadata({FILE})"
        ).fetchall()
        limits.check_shape((cells or 0) // len(types), len(types))
        limits.check_bytes(size or 0, unpacked=True)
        # A dictionary stores a long text once for a million rows, and the metadata hides that.
        # Adding up lengths shows it without making the copies.
        lengths = [
            f"coalesce(sum({'strlen' if kind == 'varchar' else 'octet_length'}(#{i})), 0)"
            for i, kind in enumerate(types.values(), 1)
            if kind in ("varchar", "blob")
        ]
        if lengths:
            [sizes] = database.execute(f"SELECT {', '.join(lengths)} FROM {TABLE}").fetchall()
            limits.check_bytes(sum(sizes), unpacked=True)
    return types
