"""The time of an import, in a new interpreter."""

import subprocess
import sys
from functools import partial

from benchmarks import timing


def main() -> None:
    statements = ("import numpy", "import workbench", "from workbench import box_cox")
    runs = {
        code: partial(subprocess.check_call, [sys.executable, "-c", code]) for code in statements
    }
    timing.heading("Statement", "Time, with the interpreter's start")
    for code, seconds in timing.medians(runs, rounds=5, calls=1).items():
        timing.row([f"`{code}`", timing.milliseconds(seconds)])
