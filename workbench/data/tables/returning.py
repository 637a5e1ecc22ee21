"""Reading loses how a cell was spelt: 1.10 becomes 1.1. So what is handed back comes from the file.

An upload remembers its bytes, which cost nothing to copy, and they are read again on demand.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from workbench.data.tables.reader import Reader
from workbench.data.tables.reading import read


def beside(frame: pd.DataFrame, columns: Mapping[str, ArrayLike]) -> pd.DataFrame:
    r"""The user's table as it was written, with ``columns`` at its right, under free names.

    Each of ``columns`` has a value for each of the frame's rows, and is blank in the rows that the
    reader left out. A frame that is not an upload, or has changed since, gives its own values.
    ``attrs`` has the ``separator`` and the ``decimal`` mark with which to write the result.

    >>> from workbench.data.tables import read_upload
    >>> table = beside(read_upload(b"id;x\n+7;1,10\n;\nNA;2\n"), {"x": [0.5, 1.5]})
    >>> print(table.to_csv(sep=";", decimal=table.attrs["decimal"], index=False))
    id;x;x_2
    +7;1,10;0,5
    ;;
    NA;2;1,5
    <BLANKLINE>
    """
    table, rows = frame.reset_index(drop=True), np.arange(len(frame))
    table.attrs = {"separator": ",", "decimal": "."}
    if "upload" in frame.attrs:
        content, overrides = frame.attrs["upload"]
        again, written = read(content, Reader(limited=False, **overrides))
        if again.equals(frame):
            cells = map(pd.arrays.ArrowExtensionArray, written.table.columns)
            table, rows = pd.DataFrame(dict(enumerate(cells))), written.kept
            table.columns = written.table.column_names
            table.attrs = {"separator": written.separator, "decimal": written.decimal}
    for wanted, values in columns.items():
        column = pd.Series(np.asarray(values), index=rows)
        if column.dtype.kind in "iub":  # A blank would turn these into floats.
            column = column.convert_dtypes()
        taken = {str(heading).strip().casefold() for heading in table.columns}
        names = [wanted, *(f"{wanted}_{count}" for count in range(2, len(taken) + 2))]
        table[next(name for name in names if name.casefold() not in taken)] = column
    return table
