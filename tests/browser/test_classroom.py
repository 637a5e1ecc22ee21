import pytest

from tests.support.cases import further
from tests.support.pages import choose, nudge, plotted, press, settled

expect = pytest.importorskip("playwright.sync_api").expect
ROUTES = [
    "cross-entropy",
    "privacy",
    "box-cox",
    "optimizers",
    "gradient-check",
    "tracing",
    "training",
    "precision",
]


@pytest.mark.parametrize("route", [ROUTES[0], *further(*ROUTES[1:], "optimizers?view=3d")])
def test_the_saved_page_draws_offline_and_the_code_is_copied(page, site, route, tmp_path):
    page.context.grant_permissions(["clipboard-read"])
    page.goto(site + route)
    with page.expect_download() as started:
        page.get_by_role("button", name="Plots as HTML").click()
    started.value.save_as(saved := tmp_path / "plots.html")
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("pre").last.inner_text()
    notice = page.locator(".notice").inner_text()

    page.goto(saved.as_uri())
    assert page.locator(".notice").inner_text() == notice
    page.locator("main svg" if route == "tracing" else "main canvas").first.wait_for()


@pytest.mark.exhaustive
def test_a_plot_follows_its_data_after_its_tab_was_hidden(page, site):
    page.goto(f"{site}box-cox")
    plotted(page, "before", "right")
    page.get_by_role("button", name="Table", exact=True).click()
    choose(page, "data", "wine")
    page.get_by_text("for “malic_acid”").wait_for()
    page.get_by_role("button", name="Plots", exact=True).click()
    page.wait_for_function(
        """() => [...Bokeh.documents.at(-1).all_models].find(
            model => model.title?.text?.startsWith("Before"))?.x_range.end < 7"""
    )


@pytest.mark.parametrize(
    ("route", "plots"),
    [
        ("box-cox", {"Table": 0, "Plots": 9}),
        *further(
            (
                "privacy",
                {"Neighbours": 2, "Audit": 2, "Table and schema": 0, "Release": 0, "Trade-off": 4},
            ),
            ("optimizers", {"Stability": 1, "Network": 2, "3-D": 0, "Race": 3}),
        ),
    ],
)
def test_only_the_open_tab_is_shown(page, site, route, plots):
    page.goto(site + route)
    page.locator(".verdict").wait_for()
    for tab, count in plots.items():
        page.get_by_role("button", name=tab, exact=True).click()
        expect(page.locator(".bk-Figure:visible")).to_have_count(count, timeout=120_000)


@pytest.mark.exhaustive
def test_a_huge_formula_gets_a_sentence_and_the_server_keeps_serving(page, site):
    for formula in ["x*" * 3000 + "y", "9^9^9^9^9^9 %2B x", "(" * 90 + "x"]:
        page.goto(f"{site}optimizers?problem=typed&steps=1e9&f={formula}")
        assert settled(page).get_by_role("alert").count() == 2
    page.goto(f"{site}optimizers")
    before, after = nudge(page, "relative_rate", "paths", "x")
    assert before != after


FIVE = "optimizers?racers=descent,momentum,nesterov,adam,rmsprop"
VIEWS = [
    "privacy?view=audit",
    "privacy?view=neighbours",
    "tracing?view=kernels",
    "valley",
    "tangent",
]
VIEWS += [f"optimizers?view={view}" for view in ("3d", "stability", "network")]
VIEWS += [f"training?view={view}" for view in ("rates", "surface", "sharpness")]


@pytest.mark.parametrize("route", ["privacy", FIVE, *further(*ROUTES[2:], ROUTES[0], *VIEWS)])
def test_the_main_plots_fit_a_projector_with_every_preset(page, site, route, request):
    page.goto(site + route)
    presets = settled(page).locator(".setting-preset option").all_inner_texts()[1:]
    for preset in [
        None,
        *(presets if "?" not in route and request.config.option.exhaustive else []),
    ]:
        if preset:
            choose(page, "preset", preset)
            page.locator(".lesson").first.wait_for()
        plots = settled(page).locator(".bk-Figure, [data-relief], .pictures img, .tall")
        plots.first.wait_for()
        # Not view.ready: Bokeh drops that promise when a paint overtakes one that was waiting.
        page.wait_for_function("Bokeh.index.roots.every(view => view.is_idle)")
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done, 100)))")
        # Box-Cox has a third row, of derivatives.
        boxes = [plot.bounding_box() for plot in plots.all()[:6]]
        assert max(box["y"] + box["height"] for box in boxes) <= 720, preset
        assert max(box["x"] + box["width"] for box in boxes) <= 1280, preset


def test_every_tab_can_be_reached_on_a_phone(page, site):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{site}privacy?view=release")
    press(settled(page), "Table and schema")
    page.get_by_text("Column to predict").wait_for()
    places = page.locator(".tabs button, header a").all()
    assert len(places) == 6 + 11
    assert max((box := place.bounding_box())["x"] + box["width"] for place in places) <= 390
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
