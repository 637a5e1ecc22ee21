"""What nested transforms share, from the call of the outermost until it returns."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Run:
    """Each thread has its own, and none outside a transform."""

    snapshots: Any  # Keeps the plain arrays that traces hold from changing under them.
    shadows: Any  # The plain arrays that took a traced value.
    # The user's functions and classes that have been met, by id.
    followed: dict[tuple[int, bool], Any] = field(default_factory=dict)
    swapped: list[Any] = field(default_factory=list)
    # Whether one of them had no source to read.
    blind: bool = False
    # The names of the attributes that their source reads.
    attributes: set[str] = field(default_factory=set)
    # Whether a library was given one of the user's objects, and so may have read any of its attributes.
    reads_all: bool = False
    # Each place outside a function's own variables that may have been given a traced value.
    stores: dict[Any, tuple[Any, Any]] = field(default_factory=dict)
    # The number of random draws, apart from those of generators seeded in this run.
    draws: int = 0
    seeded: list[Any] = field(default_factory=list)
    # The errors of the tracer's that have been raised in the innermost transform.
    refusals: list[Exception] = field(default_factory=list)
    # In a graph: the memory on either side of each reshape, with its count of writes until then.
    reshaped: list[tuple[Any, int]] = field(default_factory=list)
    # Whether each step is noted with its line, though no graph is being recorded.
    is_witnessed: bool = False
    # Whether Python's math gives NumPy's NaN or infinity where it would raise.
    is_lenient: bool = False

    def note_store(self, holder: Any, key: Any) -> None:
        """``key`` is an index of a dict or a list, and an attribute's name for anything else."""
        self.stores[id(holder), key] = holder, key


RUN: ContextVar[Run | None] = ContextVar("run", default=None)
# The graph that this thread is recording, if any.
RECORDING: ContextVar[Any] = ContextVar("recording", default=None)


def needs_lines() -> bool:
    """Whether some trace will ask which of the user's lines each step belongs to."""
    return RECORDING.get() is not None or bool((run := RUN.get()) and run.is_witnessed)
