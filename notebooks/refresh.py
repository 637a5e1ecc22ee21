"""Run lessons and save their outputs: ``uv run python notebooks/refresh.py [NOTEBOOK ...]``.

Only text and pictures are kept. A dashboard's scripts are many megabytes, and a widget is dead
without its kernel, so those come back when the reader runs the cell.
"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

KEPT = ("text/plain", "text/latex", "image/png")


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=300, record_timing=False, store_widget_state=False)
    client.comm_open_handlers.clear()  # A widget's first figure is then saved, as nbval sees it.
    client.execute()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "data" in output:
                output.data = {kind: output.data[kind] for kind in KEPT if kind in output.data}
                output.metadata = {}
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("data", True)]
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        refresh(path)
        print("refreshed", path)
