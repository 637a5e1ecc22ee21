"""A setting is declared once, and that gives its check, its control and its form in a link."""

import math
import numbers
from collections.abc import Iterable, Mapping
from html import escape
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.arguments import check_choice, check_count, check_number
from workbench.studies import formulas

Values: TypeAlias = SimpleNamespace  # Every setting of a page. A change makes a new one.
OWN = "your own"
MOST_STOPS = 100_000


def decades(first: int, last: int, digits: Iterable[float] = (1, 3)) -> tuple[float, ...]:
    """Round numbers from 10^first to 10^last, for a logarithmic slider.

    >>> decades(-1, 1)
    (0.1, 0.3, 1.0, 3.0, 10.0)
    """
    inner = [float(f"{digit}e{power}") for power in range(first, last) for digit in digits]
    return (*inner, float(f"1e{last}"))


def evenly(first: float, last: float, step: float) -> tuple[float, ...]:
    """Round numbers a step apart, with both ends."""
    digits, count = 9 - math.floor(math.log10(step)), math.ceil((last - first) / step - 1e-9)
    return (*(round(first + i * step, digits) + 0.0 for i in range(count)), float(last))


class Setting:
    """An attribute of a dashboard. It refuses a bad value with a sentence, wherever that came from."""

    name, is_linked = "value", True
    has_value = True  # Whether its start was given. If not, a page's function may have a default.

    def __init__(self, value: Any = None, *, label: str = "") -> None:
        self.default, self.label = value, label

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, dashboard: Any, owner: type | None = None) -> Any:
        return self if dashboard is None else getattr(dashboard._values, self.name)

    def __set__(self, dashboard: Any, value: Any) -> None:
        dashboard._set({self.name: value})
        dashboard._wake()

    def checked(self, value: Any, v: Values) -> Any:
        """The value to keep. ``v`` holds the other settings."""
        return value

    def text(self, value: Any) -> str:
        return str(value)

    def parse(self, text: str) -> Any:
        """The value that this text in a link stands for. It is checked when it is set."""
        return text

    def chosen(self, text: str) -> Any:
        """The value that the control means by this text."""
        return self.parse(text)

    def control(self, v: Values, label: str, typed: str | None = None) -> str:
        """The markup. ``typed`` is text that was refused, and stays in its box to be mended."""
        shown = escape(self.text(getattr(v, self.name)) if typed is None else typed)
        box = f'<input data-set="{self.name}" value="{shown}" spellcheck="false">'
        return self._labelled(label, box)

    def _labelled(self, label: str, markup: str) -> str:
        return f'<label class="setting-{self.name}"><span>{escape(label)}</span>{markup}</label>'


class Number(Setting):
    """A typed number from ``low`` to ``high``. It is whole if they and ``value`` are ints.

    >>> Number(1, 500, value=30).default
    30
    """

    def __init__(self, low: float, high: float, *, value: Any = None, label: str = "") -> None:
        check_number("high", high, above=check_number("low", low))
        given = low, high, low if value is None else value
        self.kind = int if all(isinstance(x, numbers.Integral) for x in given) else float
        self.low, self.high, self.has_value = low, high, value is not None
        super().__init__(self.checked(given[-1], Values()), label=label)

    def checked(self, value: Any, v: Values) -> Any:
        if self.kind is int:
            check_count(self.name, value, at_least=int(self.low))
        within = min(value, 1e308) if isinstance(value, int) else value
        check_number(self.name, within, at_least=self.low, at_most=self.high)
        return self.kind(value)

    def parse(self, text: str) -> Any:
        try:
            number = float(text.replace("−", "-"))
        except ValueError:
            return text
        return int(number) if self.kind is int and number.is_integer() else number


class Slider(Number):
    """A number from ``low`` to ``high``, or one of a list of stops. Python may go between stops.

    >>> Slider(0.01, 2.0, value=0.5, log=True).stops[:3], Slider([1, 2, 5]).stops
    ((0.01, 0.011, 0.012), (1, 2, 5))
    """

    def __init__(
        self,
        low: Any,
        high: float | None = None,
        *,
        value: float | None = None,
        step: float | None = None,
        log: bool = False,
        label: str = "",
    ) -> None:
        if high is None and np.ndim(low) != 1:
            raise ValueError("A slider needs both ends, as in Slider(0, 10), or a list of stops.")
        stops = sorted(low) if high is None else [low, high]
        is_whole = all(isinstance(x, numbers.Integral) for x in (*stops, step or 1))
        first, last = stops[0] if is_whole else float(stops[0]), stops[-1]
        super().__init__(first, last, value=value, label=label)
        if high is not None and log:
            check_number("With log=True, low", low, above=0)
            digits = max(2, math.ceil(1 - math.log10(math.log10(high / low))))
            stops += [float(f"{x:.{digits}g}") for x in np.geomspace(low, high, 50)]
        elif high is not None:
            step = step or max(10 ** round(math.log10((high - low) / 100)), self.kind is int)
            stops += evenly(low, high, check_number("step", step, above=(high - low) / MOST_STOPS))
        self.stops = tuple(
            sorted({self.kind(x) for x in (*stops, self.default) if first <= x <= last})
        )

    def chosen(self, text: str) -> Any:
        return self.stops[min(max(int(text), 0), len(self.stops) - 1)]

    def nearest(self, value: float) -> int:
        return int(np.argmin(np.abs(np.array(self.stops) - value)))

    def control(self, v: Values, label: str, typed: str | None = None) -> str:
        value = getattr(v, self.name)
        return self._labelled(
            f"{label}: {value:.7g}",
            f'<input type="range" data-set="{self.name}" max="{len(self.stops) - 1}" '
            f'value="{self.nearest(value)}" aria-valuetext="{value:.7g}">',
        )


class Choice(Setting):
    """One of a list of options, or of a dict from the words on the menu to the options.

    >>> Choice({"Plain descent": "sgd", "Adam": "adam"}).default
    'sgd'
    """

    def __init__(self, options: Iterable[Any], *, value: Any = None, label: str = "") -> None:
        if isinstance(options, str) or not isinstance(options, Iterable):
            raise ValueError("Give the options as a list, as in Choice(['sgd', 'adam']).")
        named = isinstance(options, Mapping)
        pairs = options.items() if named else ((getattr(x, "__name__", x), x) for x in options)  # type: ignore[attr-defined]
        # Each option's text in a link, with its words and its value.
        listed = [(x if isinstance(x, str) else str(words), (str(words), x)) for words, x in pairs]
        self.options = dict(listed)
        if not listed or len(self.options) < len(listed):
            raise ValueError(
                "A choice needs options, each with a name of its own. A dict gives them."
            )
        first, self.has_value = listed[0][1][1], value is not None
        super().__init__(first if value is None else self.checked(value, Values()), label=label)

    def offered(self, v: Values) -> Mapping[str, tuple[str, Any]]:
        return self.options

    def text(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        return next((key for key, (_, x) in self.options.items() if is_same(x, value)), OWN)

    def checked(self, value: Any, v: Values) -> Any:
        offered, key = self.offered(v), self.text(value)
        check_choice(self.name, value if key == OWN else key, offered)
        return offered[key][1]

    def control(self, v: Values, label: str, typed: str | None = None) -> str:
        words = {key: words for key, (words, _) in self.offered(v).items()}
        chosen = self.text(getattr(v, self.name))
        return self._labelled(label, menu(f'data-set="{self.name}"', words, chosen))


class Toggle(Setting):
    """True or False.

    >>> Toggle(True).default
    True
    """

    def __init__(self, value: bool | None = None, *, label: str = "") -> None:
        self.has_value = value is not None
        super().__init__(self.has_value and self.checked(value, Values()), label=label)

    def checked(self, value: Any, v: Values) -> bool:
        check_choice(self.name, value, (True, False))
        return bool(value)

    def parse(self, text: str) -> Any:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)

    def control(self, v: Values, label: str, typed: str | None = None) -> str:
        box = tick(f'data-set="{self.name}"', label, getattr(v, self.name))
        return f'<div class="setting-{self.name}">{box}</div>'


class Formula(Setting):
    """A typed formula. A page gets it as a function ``f(x)`` or ``f(x, y)``, with its ``text``.

    >>> print(Formula("x^2 + 1").default(3.0, 0.0))
    10.0
    """

    def __init__(self, value: str | None = None, *, label: str = "") -> None:
        self.has_value = value is not None
        super().__init__(self.checked(value if self.has_value else "x", Values()), label=label)

    def __get__(self, dashboard: Any, owner: type | None = None) -> Any:
        return self if dashboard is None else super().__get__(dashboard).text

    def checked(self, value: Any, v: Values) -> formulas.Formula:
        if not isinstance(text := getattr(value, "text", value), str):
            raise ValueError(f"{self.name} must be text, such as 'x^2', but it is {value!r:.60}.")
        return formulas.parse(text, self.name)

    def text(self, value: Any) -> str:
        return value.text


def is_same(first: Any, second: Any) -> bool:
    """Equal, for plain values. A table or an array is only ever itself."""
    plain = str | numbers.Number | formulas.Formula
    are_plain = isinstance(first, plain) and isinstance(second, plain)
    if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        return all(map(is_same, first, second))
    return bool(first == second) if are_plain else first is second


def menu(attribute: str, words: Mapping[str, str], chosen: str) -> str:
    options = (
        f'<option value="{escape(key)}"{" selected" if key == chosen else ""}>{escape(shown)}</option>'
        for key, shown in words.items()
    )
    return f"<select {attribute}>{''.join(options)}</select>"


def tick(attribute: str, label: str, is_on: bool) -> str:
    box = f'<input type="checkbox" {attribute}{" checked" if is_on else ""}>'
    return f'<label class="tick">{box}{escape(label)}</label>'
