"""The user's own function as a page's subject, and its name and source for the page to show."""

import inspect
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Call:
    f: Any
    args: tuple[Any, ...]
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not callable(self.f):
            raise ValueError("Give the function first, and then its arguments: of(f, *args).")


def name_of(f: Any) -> str:
    name = getattr(f, "__name__", "")
    return name if name.isidentifier() else "f"


def source_of(f: Any) -> str:
    """The source of a ``def``. A lambda's is the whole statement around it, so it is a comment."""
    try:
        source = textwrap.dedent(inspect.getsource(f)).strip()
    except (OSError, TypeError):
        return f"# {name_of(f)} is your {type(f).__name__}."
    if getattr(f, "__name__", "") == "<lambda>":
        return textwrap.indent(source, "# ")
    is_ours = getattr(f, "__module__", "").startswith("workbench.")
    return re.sub(r": Any| -> Any|  # noqa.*", "", source) if is_ours else source
