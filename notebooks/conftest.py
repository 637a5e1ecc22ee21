"""Strict nbval compares every text output. Panel's scripts and ids differ from run to run."""

PANEL_TYPES = (
    "text/html",
    "application/javascript",
    "application/vnd.holoviews_load.v0+json",
    "application/vnd.holoviews_exec.v0+json",
)


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += PANEL_TYPES
