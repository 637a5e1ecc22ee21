"""The page /tracing draws the numbers that the public functions give."""

import asyncio
import threading
from html import escape

import numpy as np
import pytest

import workbench as wb
from tests.support.cases import further
from workbench.dashboards.graphs import fusion
from workbench.dashboards.graphs.examples import BY_NAME
from workbench.dashboards.graphs.page import GRAPHS
from workbench.functions.drawing import kernel_colour
from workbench.plots.palette import BLUE, GREEN


def preset(name):
    kind = wb.dashboards.Tracing
    return kind(**kind._presets[name].settings)


def printed(dashboard, **names):
    exec(dashboard._result.code, names)
    return names


def test_tracing_keeps_names_as_text():
    view = wb.dashboards.Tracing(shape2="None, 3", name1="<i>'w\"")
    shown = [view._log, view._notice, view._code, *view._pictures.values()]
    assert all("<i>" not in pane.object and "&lt;i&gt;" in pane.object for pane in shown)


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
        wb.dashboards.Tracing(**settings)


def ops(view):
    return [[node.op for node in concrete.graph.nodes] for concrete in view._result.graphs.values()]


@pytest.mark.parametrize("function", [*list(BY_NAME)[:5], *further(*list(BY_NAME)[5:])])
def test_each_function_opens_from_a_link_from_the_menu_and_from_python(function):
    linked, chosen = wb.dashboards.Tracing(), wb.dashboards.Tracing(function="hinge", shape2="")
    linked._open_link({"function": function})
    linked._refresh()
    chosen._choose("function", "classifier")
    chosen._choose("function", function)
    for view in (linked, chosen, wb.dashboards.Tracing(function=function)):
        assert not view._errors.object
        assert view._values() == linked._values()
        assert f"def {function}(" in view._source.object
        assert view._result.check.verdict == "right"


def test_a_link_that_gives_shapes_keeps_them():
    view = wb.dashboards.Tracing()
    view._open_link({"shape1": "5", "shape2": "None, 5", "function": "classifier"})
    assert (view.shape1, view.shape2) == ("5", "None, 5")


def test_beside_an_error_the_older_graphs_are_faded_and_have_no_verdict_or_files():
    view = wb.dashboards.Tracing()
    for shape, fits in (("4", False), ("3", True)):
        view.shape1 = shape
        assert bool(view._errors.object) != fits
        assert ("check: right" in view._check.object) == fits
        assert ("older" in view._notice.object) != fits
        assert (view._plots.styles["opacity"] == "1") == fits
        assert all(button.visible == fits for button in [view._downloads, *view._files])


def test_every_reason_to_trace_is_a_difference_from_the_visitors_own_call():
    view = wb.dashboards.Tracing(shape2="5, 3", dtype1="float16")
    assert "neuron(w: float16[3], x: float32[5, 3])" in view._source.object
    assert view._result.retraces == {
        "the same specs": "",
        "other sizes": "x: shape (5, 3) became (10, 3)",
        "another dtype": "w: dtype float16 became float64",
        "another name": "w: name w became u",
    }
    assert printed(view)["traced"].trace_log[1:] == list(view._result.retraces.values())[1:]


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
    view = wb.dashboards.Tracing(function=function, shape1=shape1, shape2=shape2, name2="u")
    assert view._result.check.verdict == "right"
    assert [how for how, why in view._result.retraces.items() if not why] == ["the same specs"]


def test_any_batch_size_gains_its_node_and_takes_any_batch():
    view = preset("Any batch size")
    fixed = wb.dashboards.Tracing(function=view.function, shape1="8, 3", shape2="8, 3")
    assert (ops(fixed)[1].count("sum_like"), ops(view)[1].count("sum_like")) == (0, 1)
    assert "(None, 3) became (8, 3)" in view._result.retraces["other sizes"]
    gradient = view._result.graphs["Gradient"]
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
    view = preset("Unused work is dropped")
    assert "np.exp(a)" in view._source.object
    assert not any("exp" in graph for graph in ops(view))


def test_names_are_part_of_the_signature():
    view = preset("Names are part of the signature")
    assert "named “weights” and “x”" in view._result.notice
    assert view._result.retraces["another name"] == "w: name weights became u"


def test_the_footnote_gives_the_colours_of_the_two_inputs_and_the_output():
    picture = wb.dashboards.Tracing()._pictures["Function"].object
    assert picture.count(BLUE) == 2 * picture.count(GREEN) > 0


def places(view):
    table = view._table(view._result)
    return list(zip(table["op"], table["where"], strict=True))


def test_a_gradient_is_one_kernel_that_needs_little_memory_but_for_its_output(capsys):
    view = preset("A gradient is one kernel")
    assert {where for _, where in places(view)} == {"kernel 1", "simplified away"}
    gone = [where for _, where in places(view)].count("simplified away")
    assert view._kernels.picture.object.count("stroke-dasharray") == gone
    assert f"one kernel, with none left to NumPy and {gone} simplified" in view._result.notice

    shown = fusion._measured(view._result.script)
    printed(view)
    again = eval(capsys.readouterr().out.splitlines()[0])
    output = 4096 * 256 * 4 / 1e6
    assert output < shown["fused"][1] < 1.1 * output < shown["reference"][1] / 3
    for backend, (_, megabytes) in shown.items():
        assert f"{megabytes:.3g} MB" in view._kernels.gain.object
        assert again[backend][1] == pytest.approx(megabytes, rel=0.02)


def test_a_matrix_product_splits_kernels_and_each_has_its_colour_and_its_source():
    view = preset("A matrix product splits kernels")
    assert {("sqrt", "kernel 1"), ("matmul", "NumPy"), ("exp", "kernel 2")} <= set(places(view))
    boxes = view._kernels.picture.object.split("<rect")
    for op, k in (("sqrt", 1), ("exp", 2)):
        (box,) = (box for box in boxes if f">{op}<" in box)
        assert f'stroke="{kernel_colour(k)}"' in box
    for device, start in (("cuda", 'extern "C"'), ("cpu", "define")):
        view.device = device
        folds = view._kernels.sources.object.split("<pre>")[1:]
        for fold, kernel in zip(folds, view._result.concrete.kernels, strict=True):
            assert fold.startswith(escape(start))
            assert set(escape(kernel.source(device)).splitlines()) <= set(fold.splitlines())


@pytest.mark.parametrize(
    ("function", "graph"), further(*((name, graph) for name in BY_NAME for graph in GRAPHS))
)
def test_every_graph_prints_the_kernels_that_it_shows(function, graph, capsys):
    view = wb.dashboards.Tracing(view="kernels", function=function, graph=graph)
    assert printed(view)["check"].verdict == view._result.check.verdict == "right"
    out = capsys.readouterr().out
    assert all(kernel.source("cuda") in out for kernel in view._result.concrete.kernels)
    assert "times as fast" in view._kernels.gain.object


def test_no_control_waits_for_the_gain_and_an_older_gain_is_never_shown(monkeypatch):
    started, may_end = threading.Semaphore(0), threading.Semaphore(0)

    def measured(script):
        started.release()
        assert may_end.acquire(timeout=60)
        return {"reference": (7 if "wb.grad" in script else 2, 1), "fused": (1, 1)}

    async def until(condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.01)

    async def visit():
        view = wb.dashboards.Tracing()
        tab, view.view = view._kernels, "kernels"
        await until(lambda: started.acquire(blocking=False))
        view.graph = "gradient"
        await until(lambda: "wb.grad" in tab.formula.object)
        may_end.release()
        await until(lambda: started.acquire(blocking=False))
        assert "Measuring" in tab.gain.object
        may_end.release()
        await until(lambda: "7.0 times as fast" in tab.gain.object)

    monkeypatch.setattr(fusion, "_measured", measured)
    asyncio.run(visit())
