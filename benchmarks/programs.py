"""How many of thirty programs in plain NumPy each library differentiates as they are written.

A peer is given its own ``numpy`` and ``scipy`` in the place of the program's, and nothing else changes.
A gradient counts if the value is NumPy's and finite differences agree with it.
"""

import importlib
import importlib.util
import runpy
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import optree

import workbench as wb
from benchmarks import timing

FOLDER = Path(__file__).parent.parent / "tests" / "programs"
SCIPY = "special", "linalg", "stats", "signal", "integrate"


class Borrowing:
    """A peer's module, which falls back on the original for what it lacks, such as ``np.random``."""

    def __init__(self, peer: ModuleType, original: ModuleType) -> None:
        self._modules = peer, original

    def __getattr__(self, name: str) -> Any:
        peer, original = self._modules
        return getattr(peer if hasattr(peer, name) and name != "random" else original, name)


def for_peer(x: Any, peer: str) -> Any:
    """The peer's version of one of a program's globals."""
    for name in ("numpy", *(f"scipy.{part}" for part in SCIPY)):
        if importlib.util.find_spec(f"{peer}.{name}"):
            original, theirs = (
                importlib.import_module(name),
                importlib.import_module(f"{peer}.{name}"),
            )
            if x is original:
                return Borrowing(theirs, original)
            for key in dir(theirs):
                if callable(x) and getattr(original, key, None) is x:
                    return getattr(theirs, key)
    return x


def outcome(path: Path, library: str, value_and_grad: Callable[..., Any]) -> str:
    plain, loss = runpy.run_path(str(path)), runpy.run_path(str(path))["loss"]
    params = plain["params"]
    if library != "workbench":
        loss.__globals__.update({k: for_peer(x, library) for k, x in loss.__globals__.items()})
    try:
        with warnings.catch_warnings(action="ignore"):
            value, gradient = value_and_grad(loss)(params)
    except Exception as error:
        if library == "workbench":
            print(f"{path.stem}: {error}", file=sys.stderr)
        return "raises"
    report = wb.check_gradient(
        plain["loss"], params, gradient=optree.tree_map(np.asarray, gradient)
    )
    return "right" if report and np.isclose(value, plain["loss"](params), 1e-10) else "wrong"


def main(folder: Path = FOLDER) -> None:
    libraries = {"workbench": wb.value_and_grad}
    for peer in filter(importlib.util.find_spec, ("autograd", "jax")):
        libraries[peer] = importlib.import_module(peer).value_and_grad
    if "jax" in libraries:
        sys.modules["jax"].config.update("jax_enable_x64", True)
    timing.heading("Library", "Student's, of 20", "Scientist's, of 10", "Wrong")
    for library, value_and_grad in libraries.items():
        paths = sorted(folder.glob("*/*.py"))
        counts = Counter((p.parent.name, outcome(p, library, value_and_grad)) for p in paths)
        wrong = counts["student", "wrong"] + counts["scientist", "wrong"]
        timing.row(
            [library, *map(str, (counts["student", "right"], counts["scientist", "right"], wrong))]
        )
