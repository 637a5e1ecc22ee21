"""Built-in data sets, a reader of tables, and the schemas that turn a table into rows of bounded norm."""

from workbench.data.built_in import Dataset, load, names
from workbench.data.schema import Schema
from workbench.data.tables import read_table

__all__ = ["Dataset", "Schema", "load", "names", "read_table"]
