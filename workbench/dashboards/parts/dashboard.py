"""What every dashboard is: values in, a result out, and a screen that is a function of the two.

The controls, plots, words, code, downloads and link are all derived from the values in `State`, and
nothing else is remembered. So a page cannot depend on the way in which it came to its values. The one
exception is marked: beside a failure, the last result is "older".
"""

import inspect
import json
import re
import threading
import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

from workbench.dashboards.parts import hosts, prose, text
from workbench.dashboards.parts.background import Lane, explain, give_way, in_turn
from workbench.dashboards.parts.downloads import as_html
from workbench.dashboards.parts.fields import Tabs
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.outputs import result_of
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import OWN, Values, menu
from workbench.dashboards.parts.state import State


class Outcome(NamedTuple):
    values: Values | None = None
    problem: str = ""
    result: Result | None = None  # Beside a problem, it is an older one.


class Dashboard(State):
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

    _route: ClassVar[str]
    _title: ClassVar[str]
    _summary: ClassVar[str]  # Markup for its card on the home page.
    _introduction: ClassVar[str] = ""  # Markup above the plots.
    _sketch: ClassVar[str] = ""  # For its card on the home page: SVG, 240 wide and 110 high.
    _formula: ClassVar[str] = ""  # In TeX.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if inspect.isfunction(vars(cls).get("compute")):
            raise ValueError(
                "Put @classmethod above compute(cls, settings): visitors share its results."
            )
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", " ", cls.__name__).strip()
        cls._route = vars(cls).get("_route", words.lower().replace(" ", "-"))
        cls._title = vars(cls).get("_title", words.capitalize())
        if "_summary" not in vars(cls):
            words = inspect.cleandoc(cls.__doc__ or "")
            if words.startswith("# "):
                cls._title, _, words = map(str.strip, words[2:].partition("\n"))
            cls._summary = prose.rendered(words.split("\n\n")[0], links=False)
            cls._introduction = words and f'<div class="lesson prose">{prose.rendered(words)}</div>'
            cls._preset_links()  # A mistake in one is then reported at the teacher's own line.

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._outcome, self._computing = Outcome(), threading.Lock()
        self._actions, self._work, self._extras = Lane(), Lane(), Lane()
        self._connections: weakref.WeakSet[Any] = weakref.WeakSet()
        self._is_served = hosts.is_served()
        if not self._is_served:
            self._begin()

    def __panel__(self) -> Any:
        return hosts.Component(self)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return hosts.in_notebook(self)

    # For subclasses.

    @classmethod
    def compute(cls, settings: Any) -> Any:
        """What to show for these settings, as a `page` function returns it. It runs in a thread."""
        raise ValueError(f"{cls.__name__} needs a classmethod compute(cls, settings).")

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

    # Results.

    def _result_for(self, v: Values) -> Result:
        if self._is_served and OWN not in self._link(v).values() and not self._kept(v):
            return self._for_everyone(v)
        result = result_of(lambda: self.compute(self._lent(v)))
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
                completed = outcome._replace(result=result.completed())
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
        lesson = text.paragraph(getattr(self.presets.get(preset), "lesson", ""), "lesson")
        labels = result.labels if result and not problem else {}
        tabs, controls, unused, buttons = list[str](), [], self._unused(v), self._buttons()
        if self.presets and "presets" not in unused:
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
            "remarks": text.errors(sentences) + (lesson or self._introduction),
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
            makers = {name: make for name, (_, make) in result.tables(self._route).items()}
            makers |= result.files
            if result.is_handout:
                makers[f"{self._route}.html"] = lambda: as_html(self._title, self._screen(), step)
        if name not in makers:
            raise ValueError(f"The present settings give no {name:.80}.")
        return makers[name]()


@remember
def _shared(link: str, kind: type[Dashboard]) -> Result:
    settings = {name: kind._settings[name].parse(x) for name, x in json.loads(link).items()}
    return result_of(lambda: kind.compute(kind._lent(kind._changed(kind._defaults(), settings))))
