import re
from pathlib import Path

import numpy as np
import pytest

from tests.support.cases import further
from tests.support.pages import PLOTTED, choose, download, nudge, plotted, press, settled
from tests.support.servers import running

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("title", "setting", "source", "column", "link"),
    [
        ("Cross entropy", "temperature", "classes", "gradient", "temperature=1.5"),
        *further(
            ("Private SGD", "epsilon", "map", "score", "epsilon=1.5"),
            ("Box-Cox", "lambda1", "curves", "value", "lambda1=0.05"),
            ("Optimizers", "relative_rate", "paths", "x", "relative_rate=1.75"),
        ),
    ],
)
def test_from_home_to_a_slider_that_changes_the_plot(
    page, site, title, setting, source, column, link
):
    page.goto(site)
    page.get_by_role("heading", name=title, exact=True).click()
    page.locator(".verdict.right").wait_for()
    before, after = nudge(page, setting, source, column)
    assert np.nanmax(np.abs(np.subtract(before, after))) > 1e-4
    page.wait_for_url(f"**{link}**")
    page.reload()
    assert plotted(page, source, column) == pytest.approx(after, nan_ok=True)


def test_a_bad_link_gives_a_sentence_and_keeps_its_good_values(page, site):
    page.goto(f"{site}box-cox?lambda1=<b>7</b>&lambda2=3")
    assert "'<b>7</b>'" in page.get_by_role("alert").inner_text()
    assert page.get_by_text("Shift λ₂: 3").is_visible()
    assert len(plotted(page, "after", "density")) > 10


@pytest.mark.exhaustive
def test_visitors_share_no_state(page, site):
    other = page.context.new_page()
    for visitor in (other, page):
        visitor.goto(f"{site}box-cox")
    before, _ = nudge(page, "lambda1", "curves", "value")
    assert plotted(other, "curves", "value") == before


@pytest.mark.parametrize("pattern", ["tracing", *further("*")])
def test_panel_serve_runs_the_apps(page, free_port, pattern):
    options = ["--address", "127.0.0.1", "--port", free_port]
    options += ["--allow-websocket-origin", f"127.0.0.1:{free_port}"]
    apps = [app for app in sorted(ROOT.glob(f"apps/{pattern}.py")) if app.stem != "valley"]
    with running("panel", "serve", *apps, *options) as address:
        for app in apps:
            page.goto(address + app.stem + "?view=check" * (app.stem == "training"))
            assert "Gradient check" in page.locator(".verdict").inner_text()


def test_a_preset_and_a_typed_row_reach_the_plots(page, site):
    page.goto(f"{site}cross-entropy")
    page.locator(".verdict.right").wait_for()
    choose(page, "preset", "The shortcut p − y goes wrong")
    page.locator(".verdict.wrong").wait_for()
    assert "sum to 2" in page.locator(".lesson").inner_text()
    page.locator(".setting-labels input").fill("0.5, 0.5, 0, 0")
    page.keyboard.press("Enter")
    page.locator(".verdict.right").wait_for()
    assert plotted(page, "classes", "label") == [0.5, 0.5, 0, 0]


def test_a_typed_shape_changes_the_graph_and_its_download_runs(page, site):
    page.goto(f"{site}tracing")
    page.locator(".verdict.right").wait_for()
    page.locator(".setting-shape2 input").fill("None, 3")
    page.keyboard.press("Enter")
    page.get_by_text("float32[?, 3]").first.wait_for()
    with page.expect_download() as download:
        page.get_by_role("button", name="Gradient as ONNX").click()
    model = pytest.importorskip("onnxruntime").InferenceSession(download.value.path())
    inputs = {"w": np.zeros(3, "float32"), "x": np.full((5, 3), 2, "float32")}
    assert model.run(None, inputs)[0] == pytest.approx([2, 2, 2])


def test_a_typed_gradient_is_judged_and_a_slider_moves_the_point(page, site):
    page.goto(f"{site}gradient-check?subject=typed")
    page.locator(".verdict.right").wait_for()
    before, after = nudge(page, "x", "good", "numeric")
    assert after == pytest.approx(np.array(before) * np.exp(0.1))
    page.locator(".setting-dy input").fill("exp(x) * cos(3*y)")
    page.keyboard.press("Enter")
    page.locator(".verdict.wrong").wait_for()
    assert "too small by a factor of 3" in page.locator(".notice").inner_text()


def test_a_race_starts_at_a_click_plays_and_turns_into_three_dimensions(page, site):
    page.goto(f"{site}optimizers?problem=several_minima")
    before = plotted(page, "start", "x")
    page.mouse.click(420, 350)
    page.wait_for_url(re.compile(r"start=-\d"))
    page.wait_for_function(f"before => ({PLOTTED})(['start', 'x']) != before", arg=f"{before[0]:g}")
    assert plotted(page, "paths", "x")[0] == plotted(page, "start", "x")[0] < -1

    clock = "Bokeh.documents.at(-1).get_model_by_name('clock').end"
    page.get_by_role("button", name="Step", exact=True).click()
    page.wait_for_function(f"{clock} == 0")
    page.get_by_role("button", name="Play").click()
    page.wait_for_function(f"{clock} > 5")
    page.get_by_role("button", name="Pause").click()
    choose(page, "preset", "Just past the limit")
    page.wait_for_function(f"{clock} == 100")

    page.get_by_role("button", name="3-D").click()
    page.locator(".gl-container canvas").wait_for()
    page.get_by_role("button", name="Stability").click()
    assert len(plotted(page, "stability", "rate")) == 1600


def test_the_address_follows_the_page_in_one_entry_and_keeps_the_theme(page, site):
    page.goto(site)
    page.get_by_role("button", name="Dark theme").click()
    page.get_by_role("heading", name="Cross entropy").click()
    for _ in range(3):
        nudge(page, "temperature", "classes", "gradient")
    page.wait_for_url("**temperature=3.0**theme=dark")
    page.go_back()
    page.get_by_role("heading", name="Cross entropy").wait_for()
    page.go_forward()
    page.get_by_text("Temperature T: 3").wait_for()
    before, after = nudge(page, "temperature", "classes", "gradient")
    assert before != after


def test_refused_text_stays_in_its_box_and_the_result_is_marked_older(page, site):
    page.goto(f"{site}cross-entropy")
    box = settled(page).locator(".setting-logits input")
    for typed, state, buttons in [("2, 1, O, 1", "older", 0), ("2, 1, 0, 1", "", 3)]:
        box.fill(typed)
        box.press("Enter")
        page.locator(f".workbench[data-state='{state}']").wait_for()
        assert (box.input_value(), page.locator("[data-save]").count()) == (typed, buttons)


def test_the_saved_race_stands_at_its_step_in_readable_ink(page, site, tmp_path):
    page.goto(f"{site}optimizers?theme=dark")
    plotted(page, "paths", "x")
    for _ in range(4):
        press(page, "Step")
    (saved := tmp_path / "race.html").write_bytes(download(page, "Plots as HTML").read_bytes())
    page.goto(saved.as_uri())
    page.get_by_text("Step 3").wait_for()
    assert page.evaluate("Bokeh.documents[0].get_model_by_name('clock').end") == 3
    assert page.locator(".notice").evaluate("x => getComputedStyle(x).color") == "rgb(0, 0, 0)"


def test_a_teachers_pages_are_listed_and_live(page, site):
    page.goto(site)
    page.get_by_role("heading", name="Valley").click()
    picture = page.locator(".pictures img").get_attribute("src")
    choose(page, "preset", "Too fast")
    page.wait_for_url("**rate=1.9**")
    assert settled(page).locator(".pictures img").get_attribute("src") != picture
    assert float(page.locator(".said").inner_text().split()[-1][:-1]) > 1e6

    page.get_by_role("link", name="Tangent").click()
    page.locator("canvas").first.wait_for()
    figure = page.evaluate_handle("Bokeh.documents.at(-1).roots()[0]")
    page.locator(".setting-f input").fill("x^2")
    page.keyboard.press("Enter")
    page.wait_for_function("figure => figure.renderers[0].data_source.data.y[0] == 9", arg=figure)
