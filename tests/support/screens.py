"""A dashboard without a browser. `Screen` does what ``browser/page.js`` and ``line.js`` do."""

import base64
import io
import itertools
import json
import queue
import re
from html.parser import HTMLParser
from types import SimpleNamespace
from unittest import mock
from xml.etree.ElementTree import TreeBuilder

import pandas as pd
from bokeh.core.serialization import Deserializer

from workbench.dashboards.parts import hosts
from workbench.dashboards.parts.connection import Connection
from workbench.dashboards.parts.drawing import Plots
from workbench.dashboards.parts.settings import Slider

PARTS = ("controls", "tabs", "verdict", "remarks", "notice", "form", "body", "downloads", "below")
PIECE = 500_000
PATIENCE = 120  # Seconds, so that a page that never answers fails its test.


class Screen:
    """All that it knows of ``dashboard`` has come in messages. Each action waits for its result."""

    def __init__(self, dashboard, link=None, before=None):
        self.dashboard, self._heard, self._ids = dashboard, queue.SimpleQueue(), itertools.count()
        self._connection, self._trees = Connection(dashboard, self._heard.put), {}
        self.parts, self.files = (dict(before.parts), dict(before.files)) if before else ({}, {})
        kept = json.loads(self.parts.get("kept", "{}"))
        for name in kept:
            self._send_bytes(name, self.files.get(name, b""))
        self.act("open", link=link or {}, kept=kept, held=list(self.parts))

    @classmethod
    def served(cls, kind, link=None, before=None):
        """A visitor's page, where a dashboard that is made in Python is a notebook's."""
        with mock.patch.object(hosts, "is_served", return_value=True):
            dashboard = kind()
        return cls(dashboard, link, before)

    def drop(self):
        """The page as it comes back from a server that knows nothing of it."""
        return self.served(type(self.dashboard), self.link, before=self)

    # Messages.

    def ask(self, kind, **message):
        """Wait until the action is done, but not for its result."""
        id = str(next(self._ids))
        self._connection.receive(json.dumps({"kind": kind, "id": id, **message}))
        while (heard := self._hear()).get("done") != id:
            pass
        return heard.get("answer")

    def act(self, kind, **message):
        answer = self.ask(kind, **message)
        self.until(lambda: self.state != "busy" and "running" not in self.parts.get("verdict", ""))
        return answer

    def until(self, condition):
        while not condition():
            self._hear()

    def _hear(self):
        heard = json.loads(self._heard.get(timeout=PATIENCE))
        changed = self.parts | heard.get("changes", {})
        self.parts = {key: text for key, text in changed.items() if text is not None}
        return heard

    def _send_bytes(self, name, content):
        for start in range(0, len(content), PIECE):
            data = base64.b64encode(content[start : start + PIECE]).decode()
            self.ask("piece", name=name, start=start, data=data)

    # Actions.

    def message(self, control, value=None):
        """What the browser sends when this control is used."""
        value = control.get("value", "") if value is None else value
        if name := control.get("data-set"):
            return {"kind": "set", "name": name, "value": value}
        about = {"about": control.get("data-about")} if "data-about" in control.attrib else {}
        return {"kind": "do", "name": control.get("data-do"), "value": value, **about}

    def use(self, control, value=None):
        assert "disabled" not in control.attrib
        assert control not in self.inert
        self.act(**self.message(control, value))

    def set(self, **settings):
        """Move the controls, which must be on view. A list ticks boxes."""
        for name, value in settings.items():
            if isinstance(setting := self.dashboard._settings[name], Slider):
                value = setting.stops.index(value)
            typed = json.dumps(value) if isinstance(value, list | bool) else str(value)
            self.use(self.find(f"*[@data-set='{name}']")[0], typed)

    def assign(self, **settings):
        """Set them in Python, as another cell would."""
        for name, value in settings.items():
            setattr(self.dashboard, name, value)
        self.act("set", name="", value="")

    def fill(self, label, value):
        """Type in the box, choose from the menu or tick the box that has this label."""
        self.use(self.field(label), json.dumps(value) if isinstance(value, bool) else value)

    def press(self, label):
        self.use(self.button(label))

    def tap(self, action, x, y):
        self.act("do", name=action, value=f"{x}, {y}")

    def upload(self, content, name="upload", filename="t.csv", size=None):
        """Give text, bytes or a table. ``size`` is that of a file too large to be sent."""
        assert self.find(f"input[@data-upload='{name}']")
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        content = content.encode() if isinstance(content, str) else content
        self._send_bytes(name, content)
        self.act("upload", name=name, filename=filename, size=size or len(content), error="")
        self.files[name] = content

    def save(self, filename):
        """The file, or None if it is refused. No button need offer it."""
        data = self.act("save", name=filename, step=None)
        return data and base64.b64decode(data)

    def download(self, label):
        return self.save(self.button(label).get("data-save"))

    def table(self, label="Data as CSV"):
        return pd.read_csv(io.BytesIO(self.download(label)))

    # Reading.

    @property
    def state(self):
        return self.parts["state"]

    @property
    def inert(self):
        """The elements of an older result, which take no clicks."""
        return set(self._tree("body").iter() if self.state == "older" else ())

    @property
    def link(self):
        return json.loads(self.parts["link"])

    @property
    def errors(self):
        """The sentences above the result."""
        return [words(x) for x in self._tree("remarks").iterfind("p[@class='error']")]

    @property
    def notice(self):
        return self.text("notice")

    @property
    def code(self):
        return self._tree("below").findtext("pre")

    @property
    def downloads(self):
        """The names of the files that have a button."""
        return [x.get("data-save") for x in self.find("button[@data-save]")]

    def printed(self, **names):
        exec(self.code, names)
        return names

    def text(self, *parts):
        return "\n".join(words(self._tree(part)) for part in parts or PARTS)

    def find(self, path):
        return [x for part in PARTS for x in self._tree(part).iterfind(f".//{path}")]

    def button(self, label):
        (found,) = (x for x in self.find("button") if words(x) == label)
        return found

    def field(self, label):
        (found,) = (x for x in self.find("label") if (x.findtext("span") or words(x)) == label)
        return found[-1]

    def rows(self):
        """The cells of the body's tables, without their headings."""
        rows = ([words(x) for x in row.iter("td")] for row in self._tree("body").iter("tr"))
        return [row for row in rows if row]

    @property
    def plotted(self):
        """The columns of each source that has a name."""
        found = {}
        for key in (x.get("data-plots") for x in self.find("div[@data-plots]")):
            for id, source in _sources(json.loads(self.parts[key])):
                new = self.parts.get(f"{key} {id}.data")
                data = json.loads(new) if new else source["data"]
                found[source["name"]] = Deserializer().deserialize(data)
        return found

    def drawn(self, attribute):
        """What the drawing has given this attribute of any of its models."""
        return [json.loads(x) for key, x in self.parts.items() if key.endswith(f".{attribute}")]

    def _tree(self, part):
        markup, trees = self.parts.get(part, ""), self._trees
        if trees.get(part, [None])[0] != markup:
            trees[part] = markup, _Parser().parse(markup)
        return trees[part][1]


def words(element):
    return "".join(element.itertext())


def computed(kind, preset=None, **settings):
    """A result's fields and ``values``, without the cost of plots. ``drawn`` is what those were given."""
    values = kind._changed(kind._defaults(), {**kind.presets.get(preset, {}), **settings})
    with mock.patch.object(Plots, "of") as draw:
        result = kind.compute(values).with_check()
    return SimpleNamespace(**vars(result), values=values, drawn=draw.called and draw.call_args.args)


def printed(result, **names):
    exec(result.code, names)
    return names


def _sources(item):
    if isinstance(item, dict):
        if item.get("name") == "ColumnDataSource" and "name" in item.get("attributes", {}):
            yield item["id"], item["attributes"]
        item = list(item.values())
    for inner in item if isinstance(item, list) else ():
        yield from _sources(inner)


class _Parser(HTMLParser):
    def parse(self, markup):
        self._builder = TreeBuilder()
        # HTML drops a line break that follows one of these tags.
        self.feed(re.sub(r"(<(?:pre|textarea)\b[^>]*>)\n", r"\1", f"<div>{markup}</div>"))
        return self._builder.close()

    def handle_starttag(self, tag, attributes):
        self._builder.start(tag, {name: value or "" for name, value in attributes})
        if tag in ("input", "img", "br"):
            self._builder.end(tag)

    def handle_endtag(self, tag):
        self._builder.end(tag)

    def handle_data(self, data):
        self._builder.data(data)
