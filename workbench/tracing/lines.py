"""Whose code is this? The user's is rewritten and blamed for each node. A library's is neither."""

import sys
import sysconfig
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

_EMPTY = CellType()
_PACKAGE = Path(__file__).parent.parent
# The other folders call the user's functions through wrappers of their own, so they count as the user's.
_ENGINE = (
    "arrays",
    "tracing",
    "compiler",
    "functions",
    "ops",
    "optim",
    "checks/precision",
    "studies/formulas.py",
)


class Line(NamedTuple):
    """Where the user asked for a step. A step of a backward pass has the line that it differentiates."""

    file: str
    number: int
    stage: Literal["value", "gradient"] = "value"


class BackwardLine(Line):
    """It also knows which op of that line is being differentiated."""

    op: str

    @classmethod
    def of(cls, line: Line, op: str) -> "BackwardLine":
        found = cls(line.file, line.number, "gradient")
        found.op = op
        return found


# The line of the recorded step that is being replayed or differentiated.
BLAMED: ContextVar[Line | None] = ContextVar("blamed", default=None)


@cache
def author_of(file: str) -> Literal["user", "library", "engine"]:
    path = Path(file)
    if path.is_relative_to(_PACKAGE):
        return "engine" if any(path.is_relative_to(_PACKAGE / x) for x in _ENGINE) else "user"
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    standard = file.startswith("<frozen") or path.is_relative_to(sysconfig.get_path("stdlib"))
    return "library" if installed or standard else "user"


def author_of_class(kind: type) -> str:
    name = str(kind.__module__)
    if name.partition(".")[0] in sys.stdlib_module_names:
        return "library"
    file = getattr(sys.modules.get(name), "__file__", None)
    # A notebook's classes have no file. Nor may a compiled library's, but Python did not make those.
    return (
        author_of(file)
        if file
        else "user"
        if hasattr(kind, "__weakref__") or hasattr(kind, "__slots__")
        else "library"
    )


def frame_outside(*authors: str) -> FrameType | None:
    """The innermost running frame that none of these wrote."""
    frame: FrameType | None = sys._getframe()
    while frame and author_of(frame.f_code.co_filename) in authors:
        frame = frame.f_back
    return frame


def current_line() -> Line | None:
    if line := BLAMED.get():
        return line
    frame = frame_outside("engine", "library")
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else None


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that it names, in the functions and comprehensions inside it too."""
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(code.co_names).union(*inner)


def named_by(f: FunctionType) -> dict[str, Any]:
    """The globals that it names, and what it closes over."""
    known = f.__globals__
    named = {name: known[name] for name in names_in(f.__code__) if name in known}
    for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
        if cell != _EMPTY:  # It is empty until its name is set.
            named[name] = cell.cell_contents
    return named


def is_rewritten(code: CodeType) -> bool:
    """Rewritten code holds the module of hooks as a constant, which no other code can."""
    return ModuleType in map(type, code.co_consts)
