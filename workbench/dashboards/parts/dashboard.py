"""What every dashboard is: settings in, a study in a background thread, plots updated in place.

A subclass declares its settings and gives four methods. ``_compute`` turns a snapshot of the
settings into a `Result` and touches nothing else. ``_build`` makes empty plots. ``_draw`` fills them.
``_table`` gives a result's numbers for a download.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from html import escape
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias

import pandas as pd
import panel as pn
from IPython.display import display

from workbench.arrays.arguments import check_choice
from workbench.checks.report import Report
from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import Background, explain
from workbench.dashboards.parts.downloads import as_csv, as_html, download
from workbench.dashboards.parts.layout import Shelf
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.settings import OWN, Choice, Setting, Tabs

Values: TypeAlias = SimpleNamespace
NO_PRESET = "none"


@dataclass(frozen=True, kw_only=True)
class Result:
    """What every dashboard shows. A subclass adds the data of its plots."""

    notice: str  # What to see in this result.
    check: Report
    checked: str  # What the check was of.
    ran: str  # Which code ran, and for how long.
    footnote: str
    code: str  # Public calls that give the same numbers.
    downloads: tuple[str, ...] = ("csv", "html")


class Preset:
    """Settings that teach one thing, and the sentence that says what."""

    def __init__(self, lesson: str, **settings: Any) -> None:
        self.lesson, self.settings = lesson, settings


class Dashboard(pn.viewable.Viewer):
    """The base of all dashboards. In Python a bad setting raises; on the page it gives a sentence."""

    _route: ClassVar[str]
    _title: ClassVar[str]
    _summary: ClassVar[str]
    _formula: ClassVar[str]  # In TeX.
    _extensions: ClassVar[tuple[str, ...]] = ()  # Panel's, for the scripts that its plots need.
    _presets: ClassVar[Mapping[str, Preset]]
    _table_label: ClassVar[str] = "Data as CSV"
    _with_f: ClassVar[Mapping[str, str]] = {}  # What a typed ``f`` implies, unless told otherwise.

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        for name in settings:
            check_choice("A setting", name, self._names())
        self._set({**self._with_f, **settings} if "f" in settings else settings)

        self._result: Result | None = None
        self._choosing = False  # While it is True, changes to settings and controls start nothing.
        self._refusals: list[str] = []
        self._notice, self._check, self._footnote, self._code = (text.pane() for _ in range(4))
        self._errors, self._progress = text.pane(margin=0), text.pane(height=3, margin=0)
        self._background = Background(self._show_busy)
        self._lesson = text.pane(margin=0)
        menu = Choice(
            "Presets", {NO_PRESET: "choose one…"} | {name: name for name in self._presets}
        )
        menu.name = "preset"
        presets, self._show_preset = menu.control(self._choose_preset)
        self._controls, self._showers = pn.Column(presets, sizing_mode="stretch_width"), {}
        self._widgets, tabs = {}, pn.Column(margin=0)
        for name in self._names():
            widget, self._showers[name] = self.param[name].control(partial(self._choose, name))
            self._widgets[name] = widget
            (tabs if isinstance(self.param[name], Tabs) else self._controls).append(widget)
        self._formula_place = pn.Column(margin=(8, 0), sizing_mode="stretch_width")
        self._notice.object = text.paragraph("Computing the first result…", "notice")
        self._plots = self._build()
        self._downloads = pn.Row(
            download(self._table_label, f"{self._route}.csv", self._csv),
            download("Plots as HTML", f"{self._route}.html", self._html, threaded=False),
            visible=False,
        )
        self._main = pn.Column(
            self._progress,
            self._errors,
            self._lesson,
            self._notice,
            self._check,
            tabs,
            self._plots,
            self._downloads,
            self._formula_place,
            self._footnote,
            self._code,
            sizing_mode="stretch_width",
        )

        self._show_settings()
        self.param.watch(self._changed, self._names())
        # A server must not wait for one visitor's first result, so there it comes once the page is up.
        self._live = not (pn.state.curdoc and pn.state.curdoc.session_context)
        if self._live:
            self._show(self._compute(self._values()), [])
        else:
            pn.state.onload(self._refresh)

    def __panel__(self) -> pn.viewable.Viewable:
        controls = pn.Column(self._controls, width=250, margin=(8, 8, 0, 0))
        return Shelf(pn.Row(controls, self._main, sizing_mode="stretch_width"))

    def __repr__(self) -> str:
        defaults, link = vars(self._defaults()), self._link()
        changed = [name for name in link if link[name] != str(defaults[name])]
        settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in changed)
        return f"{type(self).__name__}({settings})"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        # Panel's scripts go with the cell, so it needs neither a set-up cell nor the internet.
        pn.extension(*self._extensions, inline=True)
        # A notebook has a MathJax of its own, and a second one would stop those scripts.
        display({"text/latex": f"$${self._formula}$$"}, raw=True)
        bundle, metadata = super()._repr_mimebundle_(include, exclude)
        return bundle | {"text/plain": repr(self)}, metadata

    # For subclasses.

    @classmethod
    def _compute(cls, values: Values) -> Any:
        raise NotImplementedError

    def _build(self) -> pn.viewable.Viewable:
        raise NotImplementedError

    def _draw(self, result: Any) -> None:
        raise NotImplementedError

    def _table(self, result: Any) -> pd.DataFrame:
        raise NotImplementedError

    def _unused(self) -> set[str]:
        """The settings that mean nothing beside the others' present values. Their controls hide."""
        return set()

    def _add_control(self, widget: Any, *, after: str) -> None:
        """Put a button under a setting's control. It hides with it."""
        above = self._widgets[after]
        widget.param.update(margin=(0, 14, 6, 14), sizing_mode="stretch_width")
        above.param.watch(lambda event: widget.param.update(visible=event.new), "visible")
        self._controls.insert(self._controls.index(above) + 1, widget)

    def _verdict_line(self, result: Result) -> str:
        report = result.check
        how = f"is within about {report.max_error:.0e} of" if report.max_error else "equals its"
        agreed = f"{result.checked} {how} finite differences."
        detail = agreed if report.verdict == "right" else report.diagnosis
        return text.verdict_line(report.verdict, f"{detail} {result.ran}")

    # Settings.

    @classmethod
    def _names(cls) -> list[str]:
        return [
            name for name, setting in cls.param.objects().items() if isinstance(setting, Setting)
        ]

    @classmethod
    def _defaults(cls) -> Values:
        return SimpleNamespace(**{name: cls.param[name].default for name in cls._names()})

    def _values(self) -> Values:
        return SimpleNamespace(**{name: getattr(self, name) for name in self._names()})

    def _set(self, settings: Mapping[str, Any]) -> None:
        """Set them in the order of their declaration, since one may decide another's options."""
        for name in self._names():
            if name in settings:
                setattr(self, name, settings[name])

    def _choose(self, name: str, value: Any) -> None:
        try:
            if not self._choosing:
                self._choose_all({name: value})
        except ValueError as error:
            self._errors.object = text.errors([str(error)])

    def _choose_preset(self, name: str) -> None:
        if name != NO_PRESET:
            self._choose_all(self._preset_values(name))

    def _choose_all(self, settings: Mapping[str, Any]) -> None:
        """One result for all the settings, not one for each."""
        self._choosing = True
        try:
            self._set(settings)
        finally:
            self._choosing = False
        self._changed()

    def _preset_values(self, name: str) -> dict[str, Any]:
        return vars(self._defaults()) | self._presets[name].settings

    def _open_link(self, query: Mapping[str, str]) -> None:
        """Take the good settings of a link, and name the bad ones on the page."""
        refusals, query = [], {**self._with_f, **query} if "f" in query else query
        for name in self._names():
            try:
                if name in query:
                    setattr(self, name, self.param[name].parse(query[name]))
            except ValueError as error:
                refusals.append(f"In this link, {error} The default is used.")
        if own := [
            n for n in self._names() if query.get(n) == OWN and hasattr(self.param[n], "own")
        ]:
            # The other refusals follow from this one, such as that of a column's name.
            refusals = [
                f"This link was made with someone's own {own[0]}, which no link holds. Load it again."
            ]
        self._refusals = refusals

    def _link(self, values: Values | None = None) -> dict[str, str]:
        """Every setting that text can stand for, so that a link outlives a change of defaults."""
        pairs = vars(values or self._values()).items()
        return {name: str(value) for name, value in pairs if isinstance(value, str | int | float)}

    def _changed(self, *_: Any) -> None:
        if not self._choosing:
            self._refusals = []
            with pn.io.hold():
                self._show_settings()
                if self._live:
                    self._refresh()

    def _show_settings(self) -> None:
        self._choosing, unused = True, self._unused()
        try:
            for name, show in self._showers.items():
                show(getattr(self, name))
                self._widgets[name].visible = name not in unused
        finally:
            self._choosing = False
        link = self._link()
        matching = (
            name
            for name in self._presets
            if link == {key: str(value) for key, value in self._preset_values(name).items()}
        )
        self._show_preset(name := next(matching, NO_PRESET))
        self._lesson.object = text.paragraph(
            "" if name == NO_PRESET else self._presets[name].lesson, "lesson"
        )

    # Results.

    def _refresh(self) -> None:
        self._live = True
        self._background.submit(partial(self._attempt, self._values()))

    def _attempt(self, values: Values) -> Callable[[], None]:
        try:
            if len(self._link(values)) < len(vars(values)):  # The visitor's own data or function.
                return partial(self._show, self._compute(values), [])
            return partial(
                self._show, _for_everyone(self._route, type(self), *vars(values).items()), []
            )
        except Exception as error:
            sentence = explain(error)
        if self._result is None:
            fallback = self._compute(self._defaults())
            return partial(self._show, fallback, [f"{sentence} The plots show the defaults."])
        return partial(self._show, None, [f"{sentence} The plots show the last good settings."])

    def _show(self, result: Result | None, problems: list[str]) -> None:
        self._errors.object = text.errors(self._refusals + problems)
        # Beside a problem, the downloads would hold the data of other settings than those shown.
        offered = result.downloads if result and not problems else ()
        self._downloads.visible = bool(offered)
        for button, kind in zip(self._downloads, ("csv", "html"), strict=True):
            button.visible = kind in offered
        if result is not None:
            self._draw(result)
            self._result = result
            self._notice.object = text.paragraph(result.notice, "notice")
            self._check.object = self._verdict_line(result)
            self._footnote.object = text.paragraph(result.footnote, "quiet")
            self._code.object = text.code_block(result.code)
        if problems and self._result:
            self._notice.object = text.paragraph(self._result.notice, "notice older")
            self._check.object = text.verdict_line("not run", "These settings give no result.")

    def _csv(self) -> bytes:
        return as_csv(self._table(self._result))

    def _html(self) -> bytes:
        above = [f"<h1>{escape(self._title)}</h1>", self._notice.object, self._check.object]
        return as_html(
            self._title, "".join(above), self._plots, self._footnote.object + self._code.object
        )

    def _show_busy(self, busy: bool) -> None:
        self._progress.object = '<div class="busy" role="progressbar"></div>' if busy else ""


@remember
def _for_everyone(route: str, kind: type[Dashboard], *settings: tuple[str, Any]) -> Result:
    """When a whole class moves to the same setting, it is computed once."""
    return kind._compute(Values(**dict(settings)))
