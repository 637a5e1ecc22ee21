"""A setting is declared once, and that gives its Python check, its control and its form in a link."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import panel_material_ui as mui
import param

from workbench.arrays.arguments import check_choice, check_count, check_number

OWN = "your own"
COMPACT = {
    "& .MuiCheckbox-root": {"padding": "2px 4px 2px 9px"},
    "& label": {"marginRight": "10px"},
}
BUTTON: dict[str, Any] = {
    "variant": "outlined",
    "size": "small",
    "margin": (6, 8, 6, 0),
    "sx": {"textTransform": "none"},
}


def decades(first: int, last: int, digits: Iterable[float] = (1, 3)) -> tuple[float, ...]:
    """Round numbers from 10^first to 10^last, for a logarithmic slider.

    >>> decades(-1, 1)
    (0.1, 0.3, 1.0, 3.0, 10.0)
    """
    inner = [float(f"{digit}e{power}") for power in range(first, last) for digit in digits]
    return (*inner, float(f"1e{last}"))


def evenly(first: float, last: float, step: float) -> tuple[float, ...]:
    """Round numbers a step apart, with both ends."""
    return tuple(round(first + i * step, 9) + 0.0 for i in range(round((last - first) / step) + 1))


def split_names(line: str) -> list[str]:
    """Names with commas between them. One that holds a comma is in double quotes, as in CSV."""
    try:
        return [
            name for row in csv.reader(io.StringIO(line), skipinitialspace=True) for name in row
        ]
    except csv.Error:
        return [line]


def join_names(names: Iterable[Any]) -> str:
    """The line that `split_names` reads.

    >>> join_names(["age", "town, country"])
    'age,"town, country"'
    """
    return ",".join(
        name if name.isidentifier() else '"' + name.replace('"', '""') + '"'
        for name in map(str, names)
    )


class Setting(param.Parameter):
    """A dashboard's parameter. It refuses a bad value with a sentence, wherever that came from."""

    __slots__ = ()

    def parse(self, text: str) -> Any:
        """The value that this text in a link stands for. It is checked when it is set."""
        return text

    def _look(self) -> dict[str, Any]:
        place = {"sizing_mode": "stretch_width", "margin": (8, 14, 8, 14)}
        return {
            "label": self.label,
            "size": "small",
            "css_classes": [f"setting-{self.name}"],
            **place,
        }

    def control(self, choose: Callable[[Any], None]) -> tuple[Any, Callable[[Any], None]]:
        """A widget that calls ``choose`` with the user's value, and a function that shows a value."""
        raise NotImplementedError


class Slider(Setting):
    """A number between the first and last stop. The slider visits the stops; Python may go between."""

    __slots__ = ("stops",)

    def __init__(self, default: float, label: str, stops: Iterable[float]) -> None:
        super().__init__(default, label=label)
        self.stops = tuple(stops)

    def _validate_value(self, value: Any, allow_None: bool) -> None:
        if isinstance(self.stops[0], int):
            check_count(self.name, value, at_least=int(self.stops[0]))
        check_number(self.name, value, at_least=self.stops[0], at_most=self.stops[-1])

    def parse(self, text: str) -> Any:
        try:
            return type(self.stops[0])(text)
        except ValueError:
            return text

    def control(self, choose: Callable[[Any], None]) -> tuple[Any, Callable[[Any], None]]:
        slider = mui.IntSlider(
            start=0,
            end=len(self.stops) - 1,
            show_value=False,
            tooltips=False,
            size="small",
            sizing_mode="stretch_width",
            margin=(2, 14, 0, 14),
            css_classes=[f"setting-{self.name}"],
        )
        # Panel would wait 50 ms. `Background` skips old moves.
        slider._debounce = 0  # type: ignore[misc]
        shown = self.default

        def nearest(value: float) -> int:
            return int(np.argmin(np.abs(np.array(self.stops) - value)))

        def moved(event: Any) -> None:
            if event.new != nearest(shown):  # Otherwise `show` moved it, perhaps between stops.
                choose(self.stops[int(np.clip(event.new, 0, len(self.stops) - 1))])

        def show(value: float) -> None:
            nonlocal shown
            shown = value
            slider.param.update(value=nearest(value), label=f"{self.label}: {value:g}")

        slider.param.watch(moved, "value")
        return slider, show


class Choice(Setting):
    """One of a few named options or, where ``own`` gives a type, the user's own object."""

    __slots__ = ("options", "own")

    def __init__(self, label: str, options: Mapping[str, str], *, own: type | None = None) -> None:
        super().__init__(next(iter(options)), label=label)
        self.options, self.own = dict(options), own  # Each value, with the words that show it.

    def _validate_value(self, value: Any, allow_None: bool) -> None:
        if self.own is None or not isinstance(value, self.own):
            name = f"{self.name}, unless it is a {self.own.__name__}," if self.own else self.name
            check_choice(name, value if isinstance(value, str) else type(value), self.options)

    def _widget(self) -> Any:
        return mui.Select(**self._look())

    def control(self, choose: Callable[[Any], None]) -> tuple[Any, Callable[[Any], None]]:
        select = self._widget()
        theirs: dict[str, Any] = {}
        showing = False

        def picked(event: Any) -> None:
            if not showing:
                choose(theirs.get(event.new, event.new))

        def show(value: Any) -> None:
            nonlocal showing
            if not isinstance(value, str):
                theirs[OWN], value = value, OWN
            options = {words: key for key, words in self.options.items()} | {k: k for k in theirs}
            showing = True
            try:
                select.param.update(options=options, value=value)
            finally:
                showing = False

        select.param.watch(picked, "value")
        return select, show


class Tabs(Choice):
    """Which plots are shown. Its control goes above them."""

    __slots__ = ()

    def _widget(self) -> Any:
        return mui.RadioButtonGroup(
            size="small",
            margin=(4, 0),
            css_classes=[f"setting-{self.name}"],
            sx={
                "& button": {"whiteSpace": "nowrap", "textTransform": "none", "padding": "3px 14px"}
            },
        )


class Several(Setting):
    """One or more of a few names, with commas between them. Python may give a list."""

    __slots__ = ("options",)

    def __init__(self, default: str, label: str, options: Iterable[str]) -> None:
        super().__init__(default, label=label)
        self.options = list(options)

    def __set__(self, owner: Any, value: Any) -> None:
        super().__set__(
            owner, ",".join(map(str, value)) if isinstance(value, list | tuple) else value
        )

    def _validate_value(self, value: Any, allow_None: bool) -> None:
        names = value.split(",") if isinstance(value, str) else [value]
        for name in names:
            check_choice(f"each of {self.name}", name, self.options)
        if len(set(names)) < len(names):
            raise ValueError(f"{self.name} holds a name twice. Give each once.")

    def control(self, choose: Callable[[Any], None]) -> tuple[Any, Callable[[Any], None]]:
        box = mui.CheckBoxGroup(
            options=self.options,
            inline=True,
            sizing_mode="stretch_width",
            margin=(0, 6, 0, 14),
            sx=COMPACT,
        )
        box.param.watch(lambda event: choose(event.new), "value")
        return box, lambda value: box.param.update(value=value.split(","))


class Columns(Setting):
    """Any of a table's columns, or none, with commas between them. Python may give a list."""

    __slots__ = ("options",)

    def __init__(self, label: str) -> None:
        super().__init__("", label=label)
        self.options: list[str] = []

    def __set__(self, owner: Any, value: Any) -> None:
        super().__set__(owner, join_names(value) if isinstance(value, list | tuple) else value)

    def _validate_value(self, value: Any, allow_None: bool) -> None:
        for name in split_names(value) if isinstance(value, str) else [value]:
            check_choice(f"each column of {self.name}", name, self.options)

    def control(self, choose: Callable[[Any], None]) -> tuple[Any, Callable[[Any], None]]:
        look = self._look() | {
            "margin": (8, 6, 6, 14),
            "styles": {"max-height": "150px", "overflow": "auto"},
        }
        del look["size"]
        box = mui.CheckBoxGroup(inline=False, sx=COMPACT, **look)

        def show(value: str) -> None:
            box.param.update(options=self.options, value=split_names(value))

        box.param.watch(lambda event: choose(event.new), "value")
        return box, show


class Text(Setting):
    """One line that the user types. It takes effect on Enter, or on leaving the box."""

    __slots__ = ()
    LONGEST = 200

    def __init__(self, default: str, label: str) -> None:
        super().__init__(default, label=label)

    def _validate_value(self, value: Any, allow_None: bool) -> None:
        if not isinstance(value, str) or len(value) > self.LONGEST:
            raise ValueError(f"{self.name} must be text of at most {self.LONGEST} characters.")

    def control(self, choose: Callable[[Any], None]) -> tuple[Any, Callable[[Any], None]]:
        box = mui.TextInput(**self._look())
        box.param.watch(lambda event: choose(event.new), "value")
        return box, lambda value: box.param.update(value=value)


class Numbers(Text):
    """A few numbers with commas or spaces between them. Python may give a list."""

    __slots__ = ("counts", "infinite")

    def __init__(
        self,
        default: str,
        label: str,
        *,
        counts: Sequence[int] = range(2, 13),
        infinite: bool = False,
    ) -> None:
        super().__init__(default, label)
        self.counts, self.infinite = counts, infinite

    @staticmethod
    def read(text: str) -> np.ndarray:
        return np.array(text.replace("−", "-").strip("[] ").replace(",", " ").split(), float)

    def __set__(self, owner: Any, value: Any) -> None:
        listed = isinstance(value, list | tuple | np.ndarray) and np.ndim(value) == 1
        super().__set__(owner, ", ".join(map(str, value)) if listed else value)

    def _validate_value(self, value: Any, allow_None: bool) -> None:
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
