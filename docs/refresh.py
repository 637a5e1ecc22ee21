"""Write the table of covered functions into tracing.md: ``uv run python docs/refresh.py``."""

import importlib
import re
from pathlib import Path

from workbench.tracing.operands import is_implemented

PAGE = Path(__file__).with_name("tracing.md")
MODULES = [
    "numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks", "numpy.polynomial.polynomial",
    "scipy.special", "scipy.linalg", "scipy.signal", "scipy.integrate", "scipy.spatial.distance",
    "scipy.stats", "math",
]  # fmt: skip
# All that our versions of these do is to name eigh.
ONLY_ADVICE = {"eig", "eigvals"}
METHODS = "logpdf", "logpmf"


def covered(module_name: str) -> list[str]:
    """The module's traced functions, and the distributions with a traced method."""
    module = importlib.import_module(module_name)
    found = []
    for name in sorted({*getattr(module, "__all__", dir(module))} - ONLY_ADVICE):
        x = vars(module).get(name)
        parts = [x, *(getattr(x, method, None) for method in METHODS)]
        is_function = not name.startswith("_") and type(x).__hash__ is not None and x is not None
        if is_function and any(part is not None and is_implemented(part) for part in parts):
            found.append(name)
    return found


def refreshed() -> str:
    rows = "".join(f"| `{name}` | {', '.join(covered(name))} |\n" for name in MODULES)
    table = f"| Module | Functions |\n|---|---|\n{rows}".replace("_,", "\\_,")
    return re.sub(r"\| Module \| Functions \|\n(\|.*\n)*", lambda _: table, PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(refreshed(), "utf-8")
