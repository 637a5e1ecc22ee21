"""The further settings that the workbench's own pages need."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_choice
from workbench.dashboards.parts.settings import OWN, Choice, Setting, Values, tick
from workbench.data.tables.overrides import split_names

LONGEST = 200


def join_names(names: Iterable[Any]) -> str:
    """The line that `split_names` reads.

    >>> join_names(["age", "town, country"])
    'age,"town, country"'
    """
    return ",".join(
        name if name.isidentifier() else '"' + name.replace('"', '""') + '"'
        for name in map(str, names)
    )


def worded(words: Mapping[str, str]) -> dict[str, str]:
    """Options with their words, turned into the dict that `Choice` takes."""
    return {shown: option for option, shown in words.items()}


class Kept(Setting):
    """State that is in no link and has no control. The browser keeps it, to give back after a drop."""

    is_linked = False

    def text(self, value: Any) -> str:
        return json.dumps(value, default=lambda _: "")

    def parse(self, text: str) -> Any:
        return json.loads(text)


class Source(Choice):
    """A built-in option, or the user's own object. That stays on the menu, as the value ``own``."""

    def __init__(self, options: Mapping[str, str], *, own: tuple[type, ...], label: str) -> None:
        self.own = own
        super().__init__(options, label=label)

    def offered(self, v: Values) -> Mapping[str, tuple[str, Any]]:
        return self.options | ({OWN: (OWN, v.own)} if hasattr(v, "own") else {})

    def checked(self, value: Any, v: Values) -> Any:
        if isinstance(value, self.own):
            v.own = value
        else:
            name = f"{self.name}, unless it is a {self.own[0].__name__},"
            check_choice(name, value if isinstance(value, str) else type(value), self.offered(v))
        return self.offered(v)[self.text(value)][1]


class Column(Choice):
    """One of the names that ``names`` gives for the other settings."""

    def __init__(self, names: Callable[[Values], list[str]], *, value: str, label: str) -> None:
        self.names = names
        super().__init__([value], label=label)

    def offered(self, v: Values) -> Mapping[str, tuple[str, Any]]:
        return {name: (name, name) for name in self.names(v)}

    def checked(self, value: Any, v: Values) -> Any:
        return super().checked(value, v) if self.names(v) else str(value)


class Tabs(Choice):
    """Which plots are shown. Its control goes above them."""

    def control(self, v: Values, label: str, typed: str | None = None) -> str:
        buttons = (
            f'<button data-set="{self.name}" value="{key}" '
            f'aria-pressed="{str(key == getattr(v, self.name)).lower()}">{words}</button>'
            for key, (words, _) in self.options.items()
        )
        return f'<div class="tabs setting-{self.name}">{"".join(buttons)}</div>'


class Several(Setting):
    """Some of the names that ``names`` gives, with commas between them. Python may give a list."""

    def __init__(self, names: Callable[[Values], list[str]], *, value: str, label: str) -> None:
        super().__init__(value, label=label)
        self.names = names

    def checked(self, value: Any, v: Values) -> str:
        listed = value if isinstance(value, list | tuple) else [value]
        names = split_names(value) if isinstance(value, str) else [*map(str, listed)]
        offered = self.names(v) or names
        # Where there are some at first, there must be one.
        for name in names or split_names(self.default and '""'):
            check_choice(f"each of {self.name}", name, offered)
        if len(set(names)) < len(names):
            raise ValueError(f"{self.name} holds a name twice. Give each once.")
        return join_names(names)

    def chosen(self, text: str) -> Any:
        return json.loads(text)

    def control(self, v: Values, label: str, typed: str | None = None) -> str:
        chosen = split_names(getattr(v, self.name))
        boxes = (
            tick(f'data-set="{self.name}" value="{escape(name)}"', name, name in chosen)
            for name in self.names(v)
        )
        legend = f"<legend>{escape(label)}</legend>"
        return (
            f'<fieldset class="setting-{self.name}">{legend}<div>{"".join(boxes)}</div></fieldset>'
        )


class Text(Setting):
    """One line that the user types. It takes effect on Enter, or on leaving the box."""

    def checked(self, value: Any, v: Values) -> str:
        if not isinstance(value, str) or len(value) > LONGEST:
            raise ValueError(f"{self.name} must be text of at most {LONGEST} characters.")
        return value


class Numbers(Setting):
    """A few numbers with commas or spaces between them. Python may give a list."""

    def __init__(
        self,
        value: str,
        *,
        label: str,
        counts: Sequence[int] = range(2, 13),
        infinite: bool = False,
    ) -> None:
        super().__init__(value, label=label)
        self.counts, self.infinite = counts, infinite

    @staticmethod
    def read(text: str) -> np.ndarray:
        return np.array(text.replace("−", "-").strip("[] ").replace(",", " ").split(), float)

    def checked(self, value: Any, v: Values) -> str:
        if isinstance(value, list | tuple | np.ndarray) and np.ndim(value) == 1:
            value = ", ".join(map(str, value))
        fewest, most = self.counts[0], self.counts[-1]
        many = f"{fewest} to {most}" if len(self.counts) > 2 else most
        wanted = f"{self.name} must be {many} numbers of size up to 1e9, such as 2, -0.5"
        try:
            numbers = self.read(value if len(value) < 400 else "too long")
        except (ValueError, TypeError, AttributeError):
            raise ValueError(f"{wanted}, but it is {value!r:.60}.") from None
        usable = (np.abs(numbers) <= 1e9) | (np.isinf(numbers) & self.infinite)
        if not (len(numbers) in self.counts and usable.all()):
            raise ValueError(f"{wanted}, but it is {value!r:.60}.")
        return value
