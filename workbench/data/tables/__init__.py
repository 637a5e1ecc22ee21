"""Read a table as people really save it, or say what is in doubt and how to settle it.

Arrow splits a text file, and calamine a sheet, into a grid of text cells. ``layout`` finds the table
in that grid, and ``columns`` turns its text into numbers. Parquet declares its own layout and types.
"""

from workbench.data.tables.reader import MOST_BYTES
from workbench.data.tables.reading import read_table, read_upload
from workbench.data.tables.returning import beside

__all__ = ["MOST_BYTES", "beside", "read_table", "read_upload"]
