import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.pages import nudge
from tests.support.servers import running

TOUR = Path(__file__).parents[2] / "notebooks" / "00-tour.ipynb"


@pytest.fixture
def lab(browser, tmp_path, free_port):
    shutil.copy(TOUR, tmp_path)
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": free_port,
        "ServerApp.root_dir": tmp_path,
        "ServerApp.allow_root": True,
        "LabApp.open_browser": False,
        "LabApp.expose_app_in_browser": True,
        "LabApp.extension_manager": "readonly",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "IdentityProvider.token": "test",
    }
    homes = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    flags = [f"--{name}={value}" for name, value in options.items()]
    with running("jupyterlab", *flags, env=os.environ | homes) as address:
        yield f"{address}lab/tree/{TOUR.name}?token=test"


def test_the_tour_has_live_dashboards_and_widgets_offline(page, lab):
    page.set_viewport_size({"width": 1500, "height": 9000})  # Cells out of view are not drawn.
    page.goto(lab)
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
