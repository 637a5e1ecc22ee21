from tests.support.pages import plotted, press, settled


def test_it_trains_while_play_is_down_and_stops_at_pause_and_reset(page, site):
    page.goto(f"{site}training?steps=0&depth=1")
    press(settled(page), "Play")
    page.wait_for_function("new URLSearchParams(location.search).get('steps') > 30")
    press(page, "Pause")
    page.get_by_role("button", name="Play", exact=True).wait_for()
    page.wait_for_timeout(500)
    paused = plotted(settled(page), "loss", "step")
    page.wait_for_timeout(700)
    assert plotted(page, "loss", "step") == paused
    press(page, "Play")
    press(page, "Reset")
    page.get_by_text("By step 0 ").wait_for()
    page.wait_for_timeout(500)
    assert plotted(page, "loss", "step") == [0]
