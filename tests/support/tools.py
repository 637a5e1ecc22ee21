"""Programs that some tests need. Elsewhere a missing one is a skip, but in CI it is a failure."""

import os
import shutil

import pytest


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    missing(f"Needs one of these on PATH: {', '.join(names)}.")
