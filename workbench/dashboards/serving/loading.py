"""A teacher's files: run each once, and find the pages in it."""

import ast
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

import matplotlib

from workbench.dashboards.parts.background import explain
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.site import DASHBOARDS

RESERVED = "login", "logout", "static", "ws", "metadata"


class CannotServeError(Exception):
    """The message says why, and what to do instead."""


def pages_in(paths: Sequence[Path]) -> list[type[Dashboard]]:
    """The teacher's pages, and then the workbench's."""
    matplotlib.use("agg")  # Figures are drawn in threads, and never in a window.
    pages = list(dict.fromkeys(kind for path in paths for kind in _pages_in(path)))
    taken = [*RESERVED, *(kind._route for kind in DASHBOARDS)]
    for kind in pages:
        if kind._route in taken:
            raise CannotServeError(
                f"The address /{kind._route} is taken. Rename the page {kind.__name__}."
            )
        taken.append(kind._route)
    return [*pages, *DASHBOARDS]


def _pages_in(path: Path) -> list[type[Dashboard]]:
    if not path.is_file() or path.suffix == ".ipynb":
        raise CannotServeError(
            f"{path} is not a Python file. Give the .py file that holds your pages."
        )
    name = f"pages of {path.stem}"
    spec: Any = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(path.resolve())))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(
        0, str(path.resolve().parent)
    )  # As for any script, its neighbours can be imported.
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise CannotServeError(explain(error)) from None
    kinds = [x for x in vars(module).values() if isinstance(x, type) and issubclass(x, Dashboard)]
    if not (
        pages := [
            x for x in kinds if x is not Dashboard and x not in DASHBOARDS and x.__name__[0] != "_"
        ]
    ):
        raise CannotServeError(
            f"{path} has no page. Put @page(…) above a function at its top level."
        )
    names = [getattr(x, "name", "") for x in ast.parse(path.read_bytes()).body]
    if twice := [x.__name__ for x in pages if names.count(x.__name__) > 1]:
        raise CannotServeError(f"{path} defines {twice[0]} twice, so one is lost. Rename it.")
    return pages
