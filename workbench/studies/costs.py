"""What a call costs in time and in memory.

Python counts memory for a whole process, so a server would count its other visitors' arrays too, and
slow them all down. A script that measures is therefore run in a process of its own.
"""

import ast
import os
import subprocess
import sys
import threading
import timeit
import tracemalloc
from typing import Any

# Two at once would spoil each other's times.
_ONE_AT_A_TIME = threading.Lock()


def cost(f: Any, args: Any) -> Any:
    """Milliseconds at best, and megabytes at the peak. The first call may have to compile."""
    f(*args)
    seconds = min(timeit.repeat(lambda: f(*args), number=1, repeat=7))
    tracemalloc.start()
    f(*args)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return 1000 * seconds, peak / 1e6


def printed_by(script: str) -> Any:
    """The Python literal that a trusted script prints, in a new process with this one's packages."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with _ONE_AT_A_TIME:
        printed = subprocess.check_output(
            [sys.executable, "-P", "-c", script], env=environment, text=True, timeout=60
        )
    return ast.literal_eval(printed)
