"""What every dashboard is: values in, a result out, and a screen that is a function of the two.

The values have one owner, and a change replaces them whole. The controls, plots, words, code, downloads
and link are all derived from them, and nothing else is remembered. So a page cannot depend on the way
in which it came to its values. The one exception is marked: beside a failure, the last result is "older".
"""

import copy
import inspect
import json
import re
import threading
import weakref
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

from workbench.arrays.arguments import check_choice
from workbench.dashboards.parts import hosts, text
from workbench.dashboards.parts.background import Lane, explain, give_way, in_turn
from workbench.dashboards.parts.downloads import as_html
from workbench.dashboards.parts.fields import Source, Tabs
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.outputs import result_of
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import OWN, Setting, Values, is_same, menu
from workbench.dashboards.parts.uploads import File, Upload


class Preset(dict[str, Any]):
    """Settings that teach one thing, and the sentence that says what."""

    def __init__(self, lesson: str, **settings: Any) -> None:
        super().__init__(settings)
        self.lesson = lesson


class Outcome(NamedTuple):
    values: Values | None = None
    problem: str = ""
    result: Result | None = None  # Beside a problem, it is an older one.


class Dashboard:
    """The base of all pages. Declare controls and ``presets`` in the class, and give it ``compute``.

    In Python a bad setting raises. On the page it gives a sentence.

    >>> from workbench.dashboards import Slider
    >>> class Square(Dashboard):
    ...     x = Slider(0, 9)
    ...     @classmethod
    ...     def compute(cls, settings):
    ...         return f"Its square is {settings.x**2}."
    >>> Square(x=3)
    Square(x=3)
    """

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    _route: ClassVar[str]
    _title: ClassVar[str]
    _summary: ClassVar[str]
    _introduction: ClassVar[str] = ""  # Words above the plots.
    _sketch: ClassVar[str] = ""  # For its card on the home page: SVG, 240 wide and 110 high.
    _formula: ClassVar[str] = ""  # In TeX.
    _with_f: ClassVar[Mapping[str, str]] = {}  # What a typed ``f`` implies, unless told otherwise.
    _settings: ClassVar[dict[str, Setting]] = {}

    def __init_subclass__(cls) -> None:
        own = {name: x for name, x in vars(cls).items() if isinstance(x, Setting)}
        for name, setting in own.items():
            if name in ("presets", "compute", "theme", "own") or name.startswith("_"):
                raise ValueError(f"The page itself needs the name {name!r}. Rename that setting.")
            own[name] = copy.copy(setting)  # It may serve other pages too, under other names.
            own[name].name = name
            setattr(cls, name, own[name])
        if inspect.isfunction(vars(cls).get("compute")):
            raise ValueError(
                "Put @classmethod above compute(cls, settings): visitors share its results."
            )
        cls._settings = cls._settings | own
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", " ", cls.__name__).strip()
        cls._route = vars(cls).get("_route", words.lower().replace(" ", "-"))
        cls._title = vars(cls).get("_title", words.capitalize())
        if "_summary" not in vars(cls):
            paragraphs = [" ".join(x.split()) for x in (cls.__doc__ or "").split("\n\n")]
            cls._summary, cls._introduction = paragraphs[0], "\n".join(paragraphs).strip()
            cls._preset_links()  # A mistake in one is then reported at the teacher's own line.

    def __init__(self, **settings: Any) -> None:
        self._values, self._outcome = self._defaults(), Outcome()
        self._chosen: set[str] = set()  # An upload may suit only the other settings to itself.
        self._remarks: list[str] = []  # On the last action.
        self._refused: dict[str, str] = {}  # The text that it could not use.
        self._changing, self._computing = threading.RLock(), threading.Lock()
        self._actions, self._work, self._extras = Lane(), Lane(), Lane()
        self._connections: weakref.WeakSet[Any] = weakref.WeakSet()
        self._is_served = hosts.is_served()
        self._set({**self._with_f, **settings} if "f" in settings else settings)
        if not self._is_served:
            self._begin()

    def __repr__(self) -> str:
        defaults, link = self._link(self._defaults()), self._link(self._values)
        changed = [name for name in link if link[name] not in (defaults[name], OWN)]
        settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in changed)
        return f"{type(self).__name__}({settings})"

    def __panel__(self) -> Any:
        return hosts.Component(self)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return hosts.in_notebook(self)

    # For subclasses.

    @classmethod
    def compute(cls, settings: Any) -> Any:
        """What to show for these settings, as a `page` function returns it. It runs in a thread."""
        raise ValueError(f"{cls.__name__} needs a classmethod compute(cls, settings).")

    @classmethod
    def _implied(cls, name: str, v: Values) -> Mapping[str, Any]:
        """The settings that follow when this one changes."""
        return {}

    def _unused(self, v: Values) -> set[str]:
        """The settings that mean nothing beside the others' present values. Their controls hide."""
        return set()

    def _buttons(self) -> Mapping[str, str]:
        """Markup to go under some settings' controls. ``data-do="x"`` calls ``_on_x(value)``."""
        return {}

    def _form(self, v: Values) -> str:
        """Further controls, above the result. They do not wait for it."""
        return ""

    def _begin(self) -> None:
        self._outcome = Outcome(self._values, "", self._result_for(self._values))

    # Values.

    @classmethod
    def _names(cls) -> list[str]:
        return [name for name, setting in cls._settings.items() if setting.is_linked]

    @classmethod
    def _defaults(cls) -> Values:
        return Values(**{name: setting.default for name, setting in cls._settings.items()})

    @classmethod
    def _changed(cls, before: Values, settings: Mapping[str, Any]) -> Values:
        """They are set in the order of their declaration, since one may decide another's options."""
        for name in settings.keys() - cls._settings.keys():
            check_choice("A setting", name, cls._names())
        v = copy.copy(before)
        for name in filter(settings.__contains__, cls._settings):
            old, new = getattr(v, name), cls._settings[name].checked(settings[name], v)
            setattr(v, name, new)
            # A table that is handed over again may have been changed in the meantime.
            if not is_same(old, new) or isinstance(
                settings[name], getattr(cls._settings[name], "own", ())
            ):
                v = cls._changed(v, cls._implied(name, v))
        return v

    def _set(self, settings: Mapping[str, Any]) -> None:
        """All of them, or none."""
        with self._changing:
            self._values = self._changed(self._values, settings)
            self._chosen |= settings.keys()
            self._remarks, self._refused = [], {}

    @classmethod
    def _link(cls, v: Values) -> dict[str, str]:
        """Every setting, so that a link outlives a change of defaults."""
        return {name: cls._settings[name].text(getattr(v, name)) for name in cls._names()}

    @classmethod
    @cache
    def _preset_links(cls) -> dict[str, dict[str, str]]:
        presets = cls.presets
        if not (
            isinstance(presets, Mapping) and all(isinstance(x, Mapping) for x in presets.values())
        ):
            raise ValueError(
                'Give each preset a name and its settings, as in {"Fast": dict(rate=2)}.'
            )
        return {name: cls._link(cls._changed(cls._defaults(), x)) for name, x in presets.items()}

    def _kept(self, v: Values) -> dict[str, str]:
        kept = {name: x for name, x in self._settings.items() if not x.is_linked}
        return {n: x.text(getattr(v, n)) for n, x in kept.items() if getattr(v, n) is not x.default}

    def _open_link(self, query: Mapping[str, str]) -> None:
        """Take the good settings of a link, and name the bad ones on the page."""
        refusals, query = [], {**self._with_f, **query} if "f" in query else query
        for name in filter(query.__contains__, self._names()):
            setting = self._settings[name]
            try:
                self._set({name: setting.parse(query[name])})
            except ValueError as error:
                refusals.append(f"In this link, {error} The default is used.")
                if isinstance(setting, Source) and query[name] == OWN:
                    whose = f"This link was made with someone's own {name}, which no link holds."
                    refusals.insert(0, f"{whose} Load it again.")
        # Other refusals follow from that of someone's own table, such as that of a column's name.
        self._remarks = refusals[:1] if refusals and refusals[0].startswith("This") else refusals

    # Actions.

    def _choose(self, name: str, typed: str) -> None:
        try:
            self._set({name: self._settings[name].chosen(typed)})
        except ValueError as error:
            self._remarks, self._refused = [str(error)], {name: typed}

    def _on_preset(self, name: str) -> None:
        if name in self.presets:
            self._set(
                {n: self._settings[n].default for n in self._names()} | {**self.presets[name]}
            )

    def _take(self, name: str, file: File) -> None:
        if isinstance(self._settings.get(name), Upload):
            self._set({name: file})

    def _on_override(self, typed: str, about: str) -> None:
        name, _, key = about.partition(".")
        if file := getattr(self._values, name):
            boxes = {**file.typed, key: typed.strip()}
            self._set({name: replace(file, typed={k: x for k, x in boxes.items() if x})})

    # Results.

    def _result_for(self, v: Values) -> Result:
        if self._is_served and OWN not in self._link(v).values() and not self._kept(v):
            return self._for_everyone(v)
        result = result_of(lambda: self.compute(copy.copy(v)))
        return result if self._is_served else result.with_check()

    @classmethod
    def _for_everyone(cls, v: Values) -> Result:
        """When a whole class moves to the same link, it is computed once."""
        return _shared(json.dumps(cls._link(v)), cls)

    def _wake(self) -> None:
        if self._connections:
            self._actions.submit(self._publish)
            self._work.submit(self._catch_up)

    def _catch_up(self) -> Outcome:
        """Compute for the present values. Any that came and went meanwhile are skipped."""
        with self._computing:
            if self._outcome.values is not self._values:
                try:
                    with in_turn():
                        self._outcome = Outcome(v := self._values, "", self._result_for(v))
                except (Exception, SystemExit) as error:
                    self._outcome = Outcome(v, explain(error), self._outcome.result)
                self._publish()
            outcome = self._outcome
        if (result := outcome.result) and (result.later or callable(result.check)):
            self._extras.submit(partial(self._complete, outcome))
        return outcome

    def _complete(self, outcome: Outcome, *, waits: bool = True) -> None:
        """Add what no control waits for, unless the page has moved on."""
        if waits:
            give_way()
        if self._outcome is not outcome or outcome.problem or not (result := outcome.result):
            return
        try:
            with in_turn():
                completed = outcome._replace(
                    result=result.later() if result.later else result.with_check()
                )
        except Exception as error:
            completed = outcome._replace(problem=explain(error))
        with self._computing:
            if self._outcome is outcome:
                self._outcome = completed
                self._publish()

    def _publish(self) -> None:
        for connection in list(self._connections):
            connection.publish()

    def _screen(self) -> dict[str, str]:
        """All that the browser shows, part by part."""
        with self._changing:
            v, remarks, refused = self._values, self._remarks, self._refused
        (computed, problem, result), link = self._outcome, self._link(v)
        preset = next((name for name, x in self._preset_links().items() if x == link), "")
        is_older, parts = bool(problem or refused), dict(result.parts) if result else {}
        sentences = [*remarks, *([problem] if problem else [])]
        if result and is_older:
            sentences[-1] += "\nWhat is below is older, from the last good settings."
            parts["verdict"] = text.verdict_line("not run", "") if parts["verdict"] else ""
        elif result:
            files = {name: label for name, (label, _) in result.tables(self._route).items()}
            files |= {f"{self._route}.html": "Plots as HTML"} if result.is_handout else {}
            parts["downloads"] = text.row(*(text.download(x, name) for name, x in files.items()))
        lesson = getattr(self.presets.get(preset), "lesson", "") or self._introduction
        labels = result.labels if result and not problem else {}
        tabs, controls, unused, buttons = list[str](), [], self._unused(v), self._buttons()
        if self.presets:
            options = {"": "choose one…"} | {name: name for name in self.presets}
            presets = menu('data-do="preset"', options, preset)
            controls.append(f'<label class="setting-preset"><span>Presets</span>{presets}</label>')
        for name in (name for name in link if name not in unused):
            setting = self._settings[name]
            label = labels.get(name) or setting.label or name.replace("_", " ")
            markup = setting.control(v, label, refused.get(name)) + buttons.get(name, "")
            (tabs if isinstance(setting, Tabs) else controls).append(markup)
        return parts | {
            "state": "busy" if computed is not v else "older" if is_older else "",
            "controls": "".join(controls),
            "tabs": "".join(tabs),
            "remarks": text.errors(sentences) + text.paragraph(lesson, "lesson"),
            "form": self._form(v),
            "formula": self._formula,
            "link": json.dumps(link),
            "kept": json.dumps(self._kept(v)),
        }

    def _file(self, name: str, step: int | None = None) -> bytes:
        """A download, for the present values. ``step`` is where the browser's player stands."""
        self._complete(self._catch_up(), waits=False)
        _, problem, result = self._outcome
        makers = {}
        if result and not (problem or self._refused):
            makers = {n: make for n, (_, make) in result.tables(self._route).items()} | {
                **result.files
            }
            if result.is_handout:
                makers[f"{self._route}.html"] = lambda: as_html(self._title, self._screen(), step)
        if name not in makers:
            raise ValueError(f"The present settings give no {name:.80}.")
        return makers[name]()


@remember
def _shared(link: str, kind: type[Dashboard]) -> Result:
    settings = {name: kind._settings[name].parse(x) for name, x in json.loads(link).items()}
    return result_of(lambda: kind.compute(kind._changed(kind._defaults(), settings)))
