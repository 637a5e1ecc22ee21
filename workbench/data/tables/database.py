"""DuckDB reads files, so bytes in memory are shown to it as a file system with one file.

fsspec's own memory file system is one store for the whole process. This one belongs to a single
connection, so no visitor's table is ever within reach of another's.
"""

import io
from datetime import UTC, datetime
from typing import Any

import duckdb
from fsspec import AbstractFileSystem

FILE = "'table://content'"  # As it is written in SQL.


class _OneFile(AbstractFileSystem):
    protocol = "table"
    cachable = False  # Or fsspec would keep every instance, and its bytes.

    def __init__(self, content: bytes) -> None:
        super().__init__()
        self.content = content

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": len(self.content), "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, *_: Any, **__: Any) -> io.BytesIO:
        return io.BytesIO(self.content)


def connect(content: bytes) -> duckdb.DuckDBPyConnection:
    """A private database that sees ``content`` as ``FILE``, and neither the disk nor the network."""
    connection = duckdb.connect(
        config={
            "temp_directory": "",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "threads": 1,
        }
    )
    connection.register_filesystem(_OneFile(content))
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET disabled_filesystems = 'LocalFileSystem'")
    return connection
