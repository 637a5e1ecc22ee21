import os
import re

import nbformat
import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.support.networks import framework
from tests.support.pages import choose, download, nudge, plotted, press, upload
from tests.support.servers import running


@pytest.fixture
def lab(browser, tmp_path, free_port):
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": free_port,
        "ServerApp.allow_root": True,
        "LabApp.open_browser": False,
        "LabApp.expose_app_in_browser": True,
        "IdentityProvider.token": "test",
    }
    homes = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    flags = [f"--{name}={value}" for name, value in options.items()]
    with running(
        "workbench.cli", "lab", tmp_path / "course", "--", *flags, env=os.environ | homes
    ) as address:
        yield lambda name: f"{address}lab/tree/{name}?token=test"


@pytest.mark.exhaustive
def test_the_tour_has_live_dashboards_and_widgets_offline(page, lab, tmp_path):
    page.set_viewport_size({"width": 1500, "height": 9000})  # Cells out of view are not drawn.
    page.goto(lab("00-tour.ipynb"))
    page.get_by_text("| Idle").wait_for()
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    page.locator(".verdict.right").nth(2).wait_for()
    for setting, source, column in [
        ("lambda1", "curves", "value"),
        ("relative_rate", "paths", "x"),
        ("epsilon", "map", "score"),
    ]:
        before, after = nudge(page, setting, source, column)
        assert np.nanmax(np.abs(np.subtract(before, after))) > 1e-4

    figure = page.locator(".widget-interact img")
    first = figure.get_attribute("src")
    page.locator(".widget-interact .noUi-handle").first.press("ArrowRight")
    page.wait_for_function(
        "first => (document.querySelector('.widget-interact img')?.src ?? first) != first",
        arg=first,
    )
    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    assert "widget-view" in (saved := (tmp_path / "course/00-tour.ipynb").read_text("utf-8"))
    assert len(saved) < 1e6


def run_cell(page, lab, folder, code):
    cell = nbformat.v4.new_code_cell(f"import workbench as wb\n{code}")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[cell], metadata=kernel)
    nbformat.write(notebook, folder / "course" / "mine.ipynb")
    page.set_viewport_size({"width": 1500, "height": 2000})
    page.goto(lab("mine.ipynb"))
    page.get_by_text("| Idle").wait_for()
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    page.locator(".verdict.right").wait_for()


@pytest.mark.exhaustive
def test_a_model_is_released_from_controls_that_join_a_notebook_later(page, lab, tmp_path):
    frame = wb.data.load("blobs", n=2000).frame
    run_cell(page, lab, tmp_path, "wb.dashboards.Privacy()")
    upload(page, frame.to_csv(index=False))
    page.get_by_text("it predicts “blob”").wait_for()
    press(page, "Table and schema")
    press(page, "Declare all of this public")
    page.get_by_text("is declared public").wait_for()
    press(page, "Release")
    press(page, "Release a model")
    model = wb.privacy.load_model(download(page, "model-1.json"))
    assert model.private
    assert np.mean(model.predict(frame) == frame.blob) > 0.8


def test_a_table_goes_in_and_comes_out_of_a_notebooks_dashboard(page, lab, tmp_path):
    sockets = []
    page.on("websocket", lambda socket: "/kernels/" in socket.url and sockets.append(socket))
    run_cell(page, lab, tmp_path, "wb.dashboards.BoxCox()")
    opened = [socket for socket in sockets if not socket.is_closed()]
    upload(page, "size\n1\n2\n4\n16\n")
    page.get_by_text("for “size”").wait_for()
    for _ in range(2):
        with page.expect_download() as started:
            page.get_by_role("button", name="Transformed table").click()
        np.testing.assert_allclose(
            pd.read_csv(started.value.path()).iloc[:, 1], np.log([1, 2, 4, 16])
        )
    assert opened
    assert not any(socket.is_closed() for socket in opened)
    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    assert (tmp_path / "course" / "mine.ipynb").stat().st_size < 1e4


@pytest.mark.exhaustive
def test_the_gain_reaches_a_notebook_and_the_tabs_switch(page, lab, tmp_path):
    run_cell(page, lab, tmp_path, 'wb.dashboards.Tracing(view="kernels", function="dense_layer")')
    page.get_by_text("times as fast").wait_for()
    page.locator("summary").first.click()
    assert page.locator("details[open] summary").inner_text().startswith("Kernel 1")
    press(page, "Graphs")
    page.get_by_text("When it traces again").wait_for()
    press(page, "Kernels")
    choose(page, "graph", "Gradient")
    page.get_by_text("f = wb.grad(dense_layer)").first.wait_for()
    page.get_by_text("times as fast").wait_for()


@pytest.mark.exhaustive
def test_a_pytorch_module_trains_live_in_a_notebook(page, lab, tmp_path):
    framework("torch")
    code = """import torch
X = torch.randn(64, 3)
net = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
model = wb.Model(lambda net, X: (net(X) - X[:, :1]).square().mean(), net, X)
wb.dashboards.Training(model, view="check", steps=5)"""
    run_cell(page, lab, tmp_path, code)
    press(page, "Run")
    page.get_by_text("By step 5 ").wait_for()
    press(page, "Play")
    page.get_by_text(re.compile(r"By step \d\d+ ")).wait_for()
    press(page, "Pause")
    losses = plotted(page, "loss", "value")
    assert losses[-1] < losses[0]


def test_a_dashboard_is_saved_by_the_keyboard_outlives_a_reload_and_tells_of_a_restart(
    page, lab, tmp_path
):
    run_cell(page, lab, tmp_path, 'wb.dashboards.Privacy(data="blobs", view="neighbours")')
    _, moved = nudge(page, "epsilon", "weights 0", "x")
    with page.expect_response(
        lambda r: r.request.method == "PUT" and "mine.ipynb" in r.url and "contents" in r.url
    ):
        page.keyboard.press("Control+s")
    press(page, "Release")
    press(page, "Release a model")
    page.get_by_text("1, with ε = 1.5").wait_for()

    page.reload()
    page.get_by_text("Privacy budget ε: 1.5").wait_for()
    page.get_by_text("1, with ε = 1.5").wait_for()
    press(page, "Neighbours")
    assert plotted(page, "weights 0", "x") == moved
    nudge(page, "epsilon", "weights 0", "x")

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.locator(".setting-epsilon input").press("ArrowRight")
    page.get_by_role("alert").get_by_text("run this cell again").wait_for()
    note = page.get_by_text("If no dashboard shows")
    assert note.is_hidden()
    page.reload()
    note.wait_for()


@pytest.mark.exhaustive
def test_several_lessons_in_one_tab_are_all_drawn_after_a_reload(page, lab, tmp_path):
    page.set_viewport_size({"width": 1500, "height": 12000})
    lessons = {path.name[:2]: path.name for path in (tmp_path / "course").glob("*.ipynb")}
    page.goto(lab(lessons["06"]))
    for number in ("06", "07", "01", "02", "03", "08"):
        page.get_by_text("| Idle").wait_for()
        page.evaluate(
            """async path => {
                const panel = await jupyterapp.commands.execute("docmanager:open", {path})
                await panel.sessionContext.ready
                await jupyterapp.commands.execute("notebook:run-all-cells")
                await jupyterapp.commands.execute("docmanager:save")
            }""",
            lessons[number],
        )
        if number == "06":
            page.reload()
        drawn = "table" if number == "07" else "svg" if number == "08" else "canvas"
        page.locator(f".workbench {drawn}:visible").first.wait_for()
        assert (tmp_path / "course" / lessons[number]).stat().st_size < 1e6
