"""Built-in data sets, and the schemas that turn a table into rows of bounded norm."""

from workbench.data.built_in import Dataset, load, names
from workbench.data.schema import Schema

__all__ = ["Dataset", "Schema", "load", "names"]
