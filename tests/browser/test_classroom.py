import pytest

from tests.support.cases import further
from tests.support.pages import nudge, plotted
from tests.support.servers import running

expect = pytest.importorskip("playwright.sync_api").expect
ROUTES = ["cross-entropy", "privacy", "box-cox", "optimizers", "gradient-check", "tracing"]


def test_a_class_gets_in_by_its_password_on_another_address(page):
    options = ["--address", "127.0.0.2", "--password", "sésame", "--port", "0", "--no-browser"]
    with running("workbench.cli", "serve", *options) as address:
        page.goto(f"{address}box-cox?lambda1=1")
        page.get_by_label("password").fill("sésame")
        page.keyboard.press("Enter")
        page.get_by_text("Power λ₁: 1").wait_for()
        before, after = nudge(page, "lambda1", "curves", "value")
        assert after > before

        page.goto(f"{address}logout")
        page.goto(f"{address}box-cox")
        page.get_by_label("password").fill("sesame")
        page.keyboard.press("Enter")
        assert "not the password" in page.get_by_role("alert").inner_text()
        for route in ["", *ROUTES]:
            assert "/login" in page.request.get(address + route).url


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
    page.locator(".setting-data").get_by_role("combobox").click()
    page.get_by_text("wine", exact=True).click()
    page.get_by_text("for “malic_acid”").wait_for()
    page.get_by_role("button", name="Plots", exact=True).click()
    page.wait_for_function(
        """() => [...Bokeh.documents[0].all_models].find(
            model => model.title?.text?.startsWith("Before")).x_range.end < 7"""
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
        page.locator(".verdict").wait_for()
        assert page.get_by_role("alert").count() == 2
    page.goto(f"{site}optimizers")
    before, after = nudge(page, "relative_rate", "paths", "x")
    assert before != after
