"""Which tests run, and in which of the processes."""

import os
from importlib.util import find_spec

import pytest

# The processes that run the tests fill the cores, so BLAS threads would only spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Looking for doctests imports each module, and these two import a framework that is optional.
collect_ignore = [
    f"workbench/studies/frameworks/{module}.py"
    for module, needed in {"pytorch": "torch", "jitted": "jax"}.items()
    if not find_spec(needed)
]


def pytest_addoption(parser):
    parser.addoption(
        "--exhaustive", action="store_true", help="Also run every combination of options."
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("exhaustive"):
        further = [item for item in items if item.get_closest_marker("exhaustive")]
        config.hook.pytest_deselected(items=further)
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]
    # A lesson's cells need one kernel. A folder's tests reuse compiled code, caches or a browser.
    for item in items:
        group = item.path.stem if item.path.suffix == ".ipynb" else item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(group))
