"""The page /tracing draws the numbers that the public functions give."""

import threading
from xml.etree.ElementTree import tostring

import numpy as np
import pytest

from tests.support.cases import further
from tests.support.screens import Screen, words
from workbench.dashboards import Tracing
from workbench.dashboards.graphs import fusion
from workbench.dashboards.graphs.dashboard import GRAPHS
from workbench.dashboards.graphs.examples import BY_NAME
from workbench.functions.drawing import kernel_colour
from workbench.plots.palette import BLUE, GREEN


def preset(name):
    return Screen(Tracing(**Tracing.presets[name]))


def retraces(page):
    """Why each next call would trace again, or "" if it would not."""
    return {how: would.partition("trace again. ")[2] for how, would in page.rows()}


def is_right(page):
    return "Gradient check: right" in page.text("verdict")


def measured(page):
    page.until(lambda: "Measuring" not in page.parts["body"])
    return page


def test_tracing_keeps_names_as_text():
    page = Screen(Tracing(shape2="None, 3", name1="<i>'w\""))
    assert not page.find("i")
    shown = [str(page.rows()), page.notice, page.code, *map(words, page.find("svg"))]
    assert ["<i>" in text for text in shown] == [True] * 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape1": "4"}, "inner sizes"),
        ({"shape1": "10**9"}, "shape1 must be"),
        ({"name1": "x"}, "two arguments named 'x'"),
    ],
)
def test_tracing_names_a_signature_that_does_not_fit(settings, message):
    with pytest.raises(ValueError, match=message):
        Tracing(**settings)


def ops(page):
    return [nodes.op.tolist() for _, nodes in page.table().groupby("graph", sort=False)]


@pytest.mark.parametrize(
    "function", ["distance", *further(*(x for x in BY_NAME if x != "distance"))]
)
def test_each_function_opens_from_a_link_from_the_menu_and_from_python(function):
    linked = Screen.served(Tracing, {"function": function})
    chosen = Screen(Tracing(function="hinge", shape2=""))
    chosen.set(function="classifier")
    chosen.set(function=function)
    for page in (linked, chosen, Screen(Tracing(function=function))):
        assert not page.errors
        assert page.link == linked.link
        assert f"def {function}(" in page.text("body")
        assert is_right(page)


def test_a_link_that_gives_shapes_keeps_them():
    link = {"shape1": "5", "shape2": "None, 5", "function": "classifier"}
    assert Screen.served(Tracing, link).link.items() > link.items()


def test_beside_an_error_the_older_graphs_are_faded_and_have_no_verdict_or_files():
    page = Screen(Tracing())
    files = page.downloads
    for shape, fits in (("4", False), ("3", True)):
        page.set(shape1=shape)
        assert ("older" in page.text("remarks")) != fits
        assert is_right(page) == fits
        assert page.state == ("" if fits else "older")
        assert bool(page.parts.get("downloads")) == fits
        assert {bool(page.save(name)) for name in files} == {fits}


def test_every_reason_to_trace_is_a_difference_from_the_visitors_own_call():
    page = Screen(Tracing(shape2="5, 3", dtype1="float16"))
    assert "neuron(w: float16[3], x: float32[5, 3])" in page.text("body")
    assert retraces(page) == {
        "the same specs": "",
        "other sizes": "x: shape (5, 3) became (10, 3)",
        "another dtype": "w: dtype float16 became float64",
        "another name": "w: name w became u",
    }
    assert page.printed()["traced"].trace_log[1:] == list(retraces(page).values())[1:]


@pytest.mark.parametrize(
    ("function", "shape1", "shape2"),
    [
        ("hinge", "", ""),
        ("hinge", "1", "1, 1"),
        ("neuron", "None", "None, None"),
        ("neuron", "3, 2", "3, 3"),
        ("classifier", "None, 5", "1, None"),
    ],
)
def test_the_next_calls_fit_wherever_the_visitors_own_does(function, shape1, shape2):
    page = Screen(Tracing(function=function, shape1=shape1, shape2=shape2, name2="u"))
    assert is_right(page)
    assert [how for how, why in retraces(page).items() if not why] == ["the same specs"]


def test_any_batch_size_gains_its_node_and_takes_any_batch():
    page = preset("Any batch size")
    fixed = Screen(Tracing(function="distance", shape1="8, 3", shape2="8, 3"))
    assert (ops(fixed)[1].count("sum_like"), ops(page)[1].count("sum_like")) == (0, 1)
    assert "(None, 3) became (8, 3)" in retraces(page)["other sizes"]
    gradient = page.printed()["gradient"]
    for rows in (1, 7):
        a, b = np.ones((rows, 3), "float32"), np.zeros((7, 3), "float32")
        np.testing.assert_array_equal(gradient(a, b), np.full((rows, 3), 14 / rows))


def test_an_op_is_one_node_and_second_order_work_is_in_the_third_graph_alone():
    function, gradient, second = ops(preset("An op is one node"))
    assert function == ["softmax_cross_entropy", "sum"]
    assert gradient.count("softmax_cross_entropy_gradient") == 1
    has_hvp = ["softmax_cross_entropy_hvp" in graph for graph in (function, gradient, second)]
    assert has_hvp == [False, False, True]


def test_unused_work_is_dropped():
    page = preset("Unused work is dropped")
    assert "np.exp(a)" in page.text("body")
    assert not any("exp" in graph for graph in ops(page))


def test_names_are_part_of_the_signature():
    page = preset("Names are part of the signature")
    assert "named “weights” and “x”" in page.notice
    assert retraces(page)["another name"] == "w: name weights became u"


def test_the_footnote_gives_the_colours_of_the_two_inputs_and_the_output():
    picture = tostring(Screen(Tracing()).find("svg")[0], "unicode")
    assert picture.count(BLUE) == 2 * picture.count(GREEN) > 0


def places(page):
    table = page.table()
    return list(zip(table["op"], table["where"], strict=True))


def test_a_gradient_is_one_kernel_that_needs_little_memory_but_for_its_output(capsys):
    page = preset("A gradient is one kernel")
    assert {where for _, where in places(page)} == {"kernel 1", "simplified away"}
    gone = [where for _, where in places(page)].count("simplified away")
    assert len(page.find("svg//*[@stroke-dasharray]")) == gone
    assert f"one kernel, with none left to NumPy and {gone} simplified" in page.notice

    shown = fusion._measured(page.code.partition("\n\nfor kernel")[0])
    page.printed()
    again = eval(capsys.readouterr().out.splitlines()[0])
    output = 4096 * 256 * 4 / 1e6
    assert output < shown["fused"][1] < 1.1 * output < shown["reference"][1] / 3
    for backend, (_, megabytes) in shown.items():
        assert f"{megabytes:.3g} MB" in measured(page).text("body")
        assert again[backend][1] == pytest.approx(megabytes, rel=0.02)


def test_a_matrix_product_splits_kernels_and_each_has_its_colour_and_its_source():
    page = preset("A matrix product splits kernels")
    assert {("sqrt", "kernel 1"), ("matmul", "NumPy"), ("exp", "kernel 2")} <= set(places(page))
    boxes = page.parts["body"].partition("<svg")[2].partition("</svg>")[0].split("<rect")
    for op, k in (("sqrt", 1), ("exp", 2)):
        (box,) = (box for box in boxes if f">{op}<" in box)
        assert f'stroke="{kernel_colour(k)}"' in box
    for device, start in (("cuda", 'extern "C"'), ("cpu", "define")):
        page.set(device=device)
        folds = map(words, page.find("details/pre"))
        for fold, kernel in zip(
            folds, fusion._compiled("dense_layer", "function")[0].kernels, strict=True
        ):
            assert fold.startswith(start)
            assert set(kernel.source(device).splitlines()) <= set(fold.splitlines())


@pytest.mark.parametrize(
    ("function", "graph"), further(*((name, graph) for name in BY_NAME for graph in GRAPHS))
)
def test_every_graph_prints_the_kernels_that_it_shows(function, graph, capsys):
    page = Screen(Tracing(view="kernels", function=function, graph=graph))
    assert page.printed()["check"].verdict == "right"
    assert is_right(page)
    out = capsys.readouterr().out
    assert all(
        kernel.source("cuda") in out for kernel in fusion._compiled(function, graph)[0].kernels
    )
    assert "times as fast" in measured(page).text("body")


def test_no_control_waits_for_the_gain_and_an_older_gain_is_never_shown(monkeypatch):
    first_may_end, second_may_end = threading.Event(), threading.Event()
    ended, complete = threading.Event(), Tracing._complete

    def gain(script):
        assert (second_may_end if "wb.grad" in script else first_may_end).wait(60)
        return {"reference": (7 if "wb.grad" in script else 2, 1), "fused": (1, 1)}

    monkeypatch.setattr(fusion, "_measured", gain)
    monkeypatch.setattr(Tracing, "_complete", lambda *args: (complete(*args), ended.set()))
    page = Screen(Tracing(view="kernels"))
    page.set(graph="gradient")
    assert "wb.grad" in page.text("body")
    first_may_end.set()
    assert ended.wait(60)
    page.assign()
    assert "Measuring" in page.text("body")
    second_may_end.set()
    assert "7.0 times as fast" in measured(page).text("body")
