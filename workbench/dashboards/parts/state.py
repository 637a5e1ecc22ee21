"""The one owner of a page's values. A change, from Python, a link or a control, replaces them whole."""

import copy
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from workbench.arrays.arguments import check_choice
from workbench.dashboards.parts.fields import Source
from workbench.dashboards.parts.settings import OWN, Choice, Setting, Values, is_same
from workbench.dashboards.parts.uploads import File, Upload

WRITABLE = np.ndarray, pd.DataFrame, pd.Series, list, tuple, dict, set


class Preset(dict[str, Any]):
    """Settings that teach one thing, and the sentence that says what."""

    def __init__(self, lesson: str, **settings: Any) -> None:
        super().__init__(settings)
        self.lesson = lesson


class State:
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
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
        cls._settings = cls._settings | own

    def __init__(self, **settings: Any) -> None:
        self._values, self._changing = self._defaults(), threading.RLock()
        self._chosen: set[str] = set()  # An upload may suit only the other settings to itself.
        self._remarks: list[str] = []  # On the last action.
        self._refused: dict[str, str] = {}  # The text that it could not use.
        self._set({**self._with_f, **settings} if "f" in settings else settings)

    def __repr__(self) -> str:
        defaults, link = self._link(self._defaults()), self._link(self._values)
        changed = [name for name in link if link[name] not in (defaults[name], OWN)]
        settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in changed)
        return f"{type(self).__name__}({settings})"

    @classmethod
    def _implied(cls, name: str, v: Values) -> Mapping[str, Any]:
        """The settings that follow when this one changes."""
        return {}

    @classmethod
    def _names(cls) -> list[str]:
        return [name for name, setting in cls._settings.items() if setting.is_linked]

    @classmethod
    def _defaults(cls) -> Values:
        return Values(**{name: setting.default for name, setting in cls._settings.items()})

    @classmethod
    def _lent(cls, v: Values) -> Values:
        """A copy for ``compute``, which may write into an option such as an array."""
        menus = [name for name, x in cls._settings.items() if type(x) is Choice]
        data = {name: x for name in menus if isinstance(x := getattr(v, name), WRITABLE)}
        return Values(**vars(v) | copy.deepcopy(data))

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
            is_own = isinstance(settings[name], getattr(cls._settings[name], "own", ()))
            if is_own or not is_same(old, new):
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
    @lru_cache(64)
    def _preset_links(cls) -> dict[str, dict[str, str]]:
        presets = cls.presets
        if not (
            isinstance(presets, Mapping) and all(isinstance(x, Mapping) for x in presets.values())
        ):
            raise ValueError(
                'Give each preset a name and its settings, as in {"Fast": dict(rate=2)}.'
            )
        links = {}
        for name, settings in presets.items():
            try:
                links[name] = cls._link(cls._changed(cls._defaults(), settings))
            except ValueError as error:
                raise ValueError(f"In the preset {name!r}: {error}") from None
        return links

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
