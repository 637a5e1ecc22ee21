"""What holds for every test, doctest and notebook."""


def pytest_addoption(parser):
    parser.addoption(
        "--exhaustive", action="store_true", help="Also run every combination of options."
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("exhaustive"):
        config.hook.pytest_deselected(
            items=[i for i in items if i.get_closest_marker("exhaustive")]
        )
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]
