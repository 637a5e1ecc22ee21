"""A function's graphs side by side, with their files."""

import importlib.util
from collections.abc import Callable
from functools import partial

import pandas as pd

from workbench.dashboards.parts import text
from workbench.functions.concrete import ConcreteFunction
from workbench.functions.drawing import svg

GRAPHS = {"function": "Function", "gradient": "Gradient", "second": "Second derivative"}
FOOTNOTE = (
    "Blue boxes are inputs and green ones outputs. A ? is a size that is left open. "
    "Some lines carry only a shape, as into broadcast_like."
)


def files(graphs: dict[str, ConcreteFunction]) -> dict[str, Callable[[], bytes]]:
    return {_filename(name): partial(_onnx, x) for name, x in graphs.items()}


def pictures(graphs: dict[str, ConcreteFunction]) -> str:
    cells, has_onnx = "", bool(importlib.util.find_spec("onnx"))
    for name, concrete in graphs.items():
        picture = svg(concrete.graph, [str(spec.name) for spec in concrete.inputs])
        file = text.row(text.download(f"{name} as ONNX", _filename(name))) if has_onnx else ""
        cells += f'<div class="graph"><h3>{name}</h3><div class="tall">{picture}</div>{file}</div>'
    return f'<div class="columns graphs">{cells}</div>'


def _filename(name: str) -> str:
    return f"{name.lower().replace(' ', '-')}.onnx"


def _onnx(concrete: ConcreteFunction) -> bytes:
    return concrete.to_onnx().SerializeToString()


def table(graphs: dict[str, ConcreteFunction]) -> pd.DataFrame:
    rows = [
        (name, place, node.op, str(node.output))
        for name, concrete in graphs.items()
        for place, node in enumerate(concrete.graph.nodes, start=1)
    ]
    return pd.DataFrame(rows, columns=["graph", "node", "op", "output"])
