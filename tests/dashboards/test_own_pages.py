"""A teacher's pages: their controls, what they may return, and each mistake's sentence."""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from bokeh.plotting import figure

import workbench as wb
from workbench.cli import main
from workbench.dashboards import Choice, Dashboard, Formula, Number, Plots, Slider, Toggle, page
from workbench.dashboards.serving.loading import pages_in
from workbench.dashboards.site import DASHBOARDS

HEAD = "from workbench.dashboards import *\n"


def shown(dashboard):
    dashboard._catch_up()
    return dashboard._screen()


def table(dashboard, name):
    return pd.read_csv(io.BytesIO(dashboard._file(name)))


def test_each_control_gives_its_kind_of_value_from_python_and_from_a_link():
    @page(
        name=Choice({"Smooth": np.tanh, "Kinked": np.abs}),
        size=Choice([1, 2.5, None, (3, 4)]),
        steps=Number(-5, 500, value=30),
        rate=Slider(0.0, 1),
        show=Toggle(),
        formula=Formula("x^2"),
    )
    def every(name, size, steps, rate, show, formula):
        return repr((name.__name__, size, steps, rate, show, float(formula(3.0))))

    first = every(name=np.abs, size=(3, 4), steps=-2, rate=1, show=True, formula="2*x")
    assert "absolute&#x27;, (3, 4), -2, 1.0, True, 6.0)" in shown(first)["body"]
    (second := every())._open_link(json.loads(shown(first)["link"]))
    assert shown(second) == shown(first)
    assert every._for_everyone(first._values).parts["body"] == shown(first)["body"]
    assert (first.formula, first.name, every(size=None).size) == ("2*x", np.abs, None)
    for bad in (
        {"steps": 2.5},
        {"steps": 10**400},
        {"rate": 2},
        {"show": "no"},
        {"size": 7},
        {"formula": "x y"},
    ):
        with pytest.raises(ValueError, match=next(iter(bad))):
            every(**bad)


@pytest.mark.parametrize(
    "slider",
    [
        Slider(0, 5),
        Slider(1, 10**6, log=True),
        Slider(-1e-9, 3.3e-9, value=1.234e-9),
        Slider(0, 10**9, value=7),
        Slider(0.0123, 0.0124, log=True),
        Slider(0, 1, step=0.3),
    ],
)
def test_a_slider_stops_at_its_ends_and_its_value_and_can_be_walked(slider):
    assert (slider.stops[0], slider.stops[-1]) == (slider.low, slider.high)
    assert slider.default in slider.stops
    assert 5 <= len(slider.stops) <= 330
    assert {type(x) for x in slider.stops} == {type(slider.default)}


def test_one_control_may_serve_two_names():
    unit = Slider(0, 9)
    both = page(a=unit, b=unit)(lambda a, b: f"{a} {b}")
    assert ">1 2<" in shown(both(a=1, b=2))["body"]


def test_everything_that_a_page_may_return_is_shown_as_text_and_handed_out():
    frame = pd.DataFrame({"<b>": ["=1+1", *"x" * 299]}, pd.RangeIndex(300, name="step"))

    @page
    def everything():
        """Notice <this>."""
        _, axes = plt.subplots(1, 2)
        axes[0].plot([1, 2], [3, 4], label="line")
        axes[1].bar([5], [6], width=2)
        (plot := figure(title="dots")).scatter([7], [8])
        return "<i>", axes, plot, frame, wb.check_gradient(np.sin, 1.0, gradient=np.sin), 1.5

    open_before, screen = plt.get_fignums(), shown(dashboard := everything())
    assert plt.get_fignums() == open_before
    assert [
        screen["body"].count(x)
        for x in ("<img", "data-plots", "<tr>", "verdict wrong", "<i>", "<b>")
    ] == [1, 1, 201 + 2, 1, 0, 0]
    assert "Notice &lt;this&gt;." in screen["remarks"]
    assert table(dashboard, "table-1.csv").iloc[[0, -1]].values.tolist() == [
        [0, "'=1+1"],
        [299, "x"],
    ]
    plotted = table(dashboard, "everything-plots.csv")
    assert plotted[["x", "y"]].values.tolist() == [[1, 3], [2, 4], [4, 0], [7, 8]]
    assert b"data:image/png" in dashboard._file("everything.html")


@pytest.mark.parametrize(
    ("returned", "lines"),
    [
        (pd.Series({1: 1.5, 3: 0.5, 5: np.nan}), ["index,0", "1,1.5", "3,0.5", "5,"]),
        (pd.DataFrame({"v": [1, 2, 3]}).query("v > 1"), ["index,v", "1,2", "2,3"]),
        (pd.DataFrame({"v": [1, 2]}, [0, 1]), ["v", "1", "2"]),
        (pd.DataFrame({"a": [1], "v": [2]}).groupby("a").agg(["max"]), ["a,v max", "1,2"]),
        ({"error": 0.1}, ["name,value", "error,0.1"]),
    ],
)
def test_a_table_keeps_its_labels(returned, lines):
    dashboard = page(lambda: returned)()
    assert dashboard._file("table-1.csv").decode("utf-8-sig").splitlines() == lines
    assert shown(dashboard)["body"].count("NaN") == ("5," in lines)


def test_plotted_numbers_say_whose_they_are():
    @page
    def three():
        _, (left, right) = plt.subplots(1, 2)
        left.scatter([1, 2], [3, 4], c=[7, 8])
        right.bar(["euler", "rk4"], [5, 6])
        (plot := figure(title="t")).line([0], [1], legend_label="Euler")
        return left, plot

    plotted = table(three(), "three-plots.csv").astype(object).fillna("")
    assert plotted[["plot", "series", "value", "x label"]].values.tolist() == [
        ["1", "1", 7, ""],
        ["1", "1", 8, ""],
        ["2", "1", "", "euler"],
        ["2", "1", "", "rk4"],
        ["t", "Euler", "", ""],
    ]


def test_a_control_with_no_value_starts_at_the_functions_default():
    @page(a=Slider(1, 50), b=Slider(1, 50, value=2), c=Toggle(), d=Choice(["x", "y"]), f=Formula())
    def defaults(a=10, b=10, c=True, d="y", f="x^2"):
        return f"{a} {b} {c} {d} {f(3.0)}"

    assert ">10 2 True y 9.0<" in shown(defaults())["body"]


def test_a_page_may_write_into_an_option():
    @page(a=Choice({"A": np.ones(1)}), k=Slider(0, 9))
    def doubling(a, k):
        a *= 2
        return a

    bodies = [shown(doubling(k=k))["body"] for k in (0, 1)]
    bodies.append(doubling._for_everyone(doubling._defaults()).parts["body"])
    assert all(">[2.]<" in x for x in bodies)


def test_the_docstring_is_markdown_with_a_title_and_mathematics():
    @page(f=Formula("x"))
    def quiz(f):
        r"""# Euler and RK4

        **Find** $\frac{d}{dx} x^2$, [here](https://example.edu), not $\nonsense<b>$.

        1. <script>alert(1)</script>
        2. [A trap](javascript:alert(1))
        """
        return wb.Exercise(lambda x: 2 * x, [(3.0,)]).check(f), np.True_

    words = shown(quiz())["remarks"]
    assert quiz._title == "Euler and RK4"
    counts = [words.count(x) for x in ("<strong>", "<svg", "<a ", "<li>", "<script", "<b>")]
    assert counts == [1, 1, 1, 2, 0, 0]
    assert "<svg" in quiz._summary
    assert "<a " not in quiz._summary
    assert "too small by a factor of 2" in shown(quiz())["body"]
    assert "verdict right" in shown(quiz(f="2*x"))["body"]


def test_two_visitors_at_once_do_not_draw_on_each_others_figure():
    both = threading.Barrier(2, timeout=60)

    @page(y=Slider(0, 9))
    def line(y):
        plt.plot([y])
        both.wait()
        plt.plot([y])

    with ThreadPoolExecutor(2) as threads:
        results = threads.map(
            lambda y: line._for_everyone(line._changed(line._defaults(), {"y": y})), (3, 4)
        )
    assert [[x["y"][0] for *_, x in r.body[0].series] for r in results] == [[3, 3], [4, 4]]


def test_plots_are_as_they_were_built_whatever_was_drawn_before():
    class Marks(Plots):
        def __init__(self):
            self.view, self.calls = figure(title="Empty"), 0
            self.source = self.view.line([0], [0]).data_source

        def draw(self, how):
            self.calls += 1
            self.source.stream({"x": [self.calls], "y": [len(self.view.renderers)]})
            if how != "plain":
                self.source.data["y"] = [5, 6]
                self.source.patch({"x": [(0, 9)]})
                self.view.title.text, self.view.x_range.start = how, 1
                self.view.scatter([1], [2])
            if how == "failed":
                raise ValueError(how)

    first = Marks.of("plain")
    assert len(Marks.of("much").changes) == 4
    with pytest.raises(ValueError, match="failed"):
        Marks.of("failed")
    assert Marks.of("plain") == first
    assert first.series == [("Empty", "1", {"x": [0, 1], "y": [0, 1]})]


@pytest.mark.parametrize(
    ("fault", "sentence"),
    [
        (lambda: 1 / 0, "ZeroDivisionError in test_own_pages.py, line "),
        (lambda: wb.optim.sgd(-1), "ValueError in test_own_pages.py, line "),
        (lambda: __import__("sys").exit(), "SystemExit in test_own_pages.py"),
        (lambda: None, "returned nothing"),
        (lambda: {1, 2}, "cannot show the type set"),
    ],
)
def test_a_fault_is_a_sentence_and_the_last_result_is_older(fault, sentence):
    kind = page(bad=Toggle())(lambda bad: fault() if bad else "Good.")
    assert sentence in shown(kind(bad=True))["remarks"]
    (dashboard := kind()).bad = True
    screen = shown(dashboard)
    assert (screen["state"], "Good." in screen["body"], "downloads" in screen) == (
        "older",
        True,
        False,
    )
    dashboard.bad = False
    assert shown(dashboard) == shown(kind())


def test_a_class_is_a_page_with_its_own_name(tmp_path):
    (path := tmp_path / "my pages.py").write_text(
        f"""{HEAD}
class MyBoxCox(BoxCox):
    "Mine."
@page(x=Slider(0, 9))
def learning_rate(x): return x
_helper = page(lambda: 1); _helper.__name__ = "_helper"
"""
    )
    first, second, *rest = pages_in([path])
    assert (first._route, first._summary, second._route, second._title) == (
        "my-box-cox",
        "<p>Mine.</p>\n",
        "learning-rate",
        "Learning rate",
    )
    assert rest == DASHBOARDS
    assert issubclass(second, Dashboard)


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("def f(:\n", "SyntaxError in mine.py, line 2"),
        ("\nimport nowhere", "ModuleNotFoundError in mine.py, line 3"),
        ("x = 1", "mine.py has no page"),
        ("@page(x=3)\ndef f(x): pass", "line 2: x must be a Slider"),
        ("@page(Slider(0, 1))\ndef f(x): pass", "line 2: Name each control"),
        (
            "@page(y=Slider(0, 1))\ndef f(x): pass",
            "line 2: The controls of @page must be the arguments .* 'y'",
        ),
        ("@page(x=Slider(1, 0))\ndef f(x): pass", "line 2: high must be .* above 1"),
        ("@page(x=Slider(0, 1, value=2))\ndef f(x): pass", "line 2: value must be .* at most 1"),
        ("@page(x=Slider(0, 1, log=True))\ndef f(x): pass", "line 2: With log=True, low must be"),
        ("@page(x=Slider(5))\ndef f(x): pass", "line 2: A slider needs both ends"),
        ("@page(x=Choice([]))\ndef f(x): pass", "line 2: A choice needs options"),
        (
            "@page(x=Slider(0, 1), presets={'A': dict(x=5)})\ndef f(x): pass",
            "line 2: In the preset 'A': x must be",
        ),
        (
            "@page(x=Slider(0, 1), presets={'A': dict(z=1)})\ndef f(x): pass",
            "line 2: In the preset 'A': A setting must be",
        ),
        ("@page(x=Slider(0, 1), presets={'x': 1})\ndef f(x): pass", "line 2: Give each preset"),
        ("@page(theme=Toggle())\ndef f(theme): pass", "line 2: .* Rename that setting"),
        ("@page(x=Slider(0, 1))\ndef f(x=5): pass", "line 2: x must be"),
        ("@page\ndef f(): pass\n@page\ndef f(): pass", "defines f twice"),
        ("@page\ndef privacy(): pass", "/privacy is taken"),
        ("class A(Dashboard):\n    def compute(self): pass", "line 2: Put @classmethod"),
        (None, "is not a Python file"),
    ],
)
def test_a_mistake_in_the_file_is_a_message_with_its_line(source, sentence, tmp_path):
    if source:
        (tmp_path / "mine.py").write_text(HEAD + source)
    with pytest.raises(SystemExit, match=sentence):
        main(["serve", str(tmp_path / "mine.py"), "--no-browser", "--port", "0"])
