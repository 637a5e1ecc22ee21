"""What the dashboards of the ops share: where and in which dtype an op runs, and what it loses."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from workbench.arrays.devices import Array, has_gpu, to_gpu, to_host
from workbench.dashboards.parts import charts
from workbench.dashboards.parts.settings import Choice, Values
from workbench.plots.palette import BLUE, RED

BACKENDS = {"fused": "fused CPU kernel", "reference": "NumPy reference", "gpu": "fused GPU kernel"}


def backend_choice() -> Choice:
    return Choice({x: k for k, x in BACKENDS.items() if k != "gpu" or has_gpu()}, label="Backend")


def dtype_choice() -> Choice:
    return Choice(["float64", "float32", "float16", "bfloat16"], label="Dtype")


def backend_of(v: Values) -> Any:
    """The op's ``backend=``. The device follows the arrays."""
    return "fused" if v.backend == "gpu" else v.backend


def place(x: Any, v: Values) -> Array:
    """``x`` in the chosen dtype, on the chosen device."""
    with np.errstate(over="ignore"):
        x = np.asarray(x, v.dtype)
    return to_gpu(x) if v.backend == "gpu" else x


def imports(v: Values) -> str:
    """The first lines of printed code that uses `placing`."""
    needed = {"cupy": v.backend == "gpu", "ml_dtypes": v.dtype == "bfloat16"}
    names = [name for name in needed if needed[name]] + ["numpy as np", "workbench as wb"]
    return "\n".join(f"import {name}" for name in names)


def placing(expression: str, v: Values) -> str:
    """`place`, as printed code."""
    return f"{'cupy' if v.backend == 'gpu' else 'np'}.asarray({expression}, {v.dtype!r})"


def fetch(x: Array) -> np.ndarray:
    return to_host(x).astype(float)


def timed(op: Callable[[], Array], v: Values) -> tuple[np.ndarray, str]:
    """An op's result, and a sentence on what ran."""
    op()  # The first call may have to compile.
    began = time.perf_counter()
    result = fetch(op())
    return result, f"The {BACKENDS[v.backend]} took {1000 * (time.perf_counter() - began):.2f} ms."


class DigitsPlot:
    """The correct digits of the textbook formula beside ours."""

    def __init__(self, x: str, height: int) -> None:
        self.source = charts.source("digits", "x textbook workbench")
        self.plot = plot = charts.chart(
            "", x, "digits", log="x", height=height, y_range=charts.fixed()
        )
        lines = {
            name: plot.line("x", name, color=colour, width=2, source=self.source)
            for name, colour in (("textbook", RED), ("workbench", BLUE))
        }
        charts.add_legend(plot, lines)

    def draw(self, digits: xr.Dataset) -> None:
        charts.fill(self.source, x=digits.x, **{str(name): digits[name] for name in digits})
        charts.set_range(self.plot.y_range, -0.04 * digits.possible, 1.08 * digits.possible)
        self.plot.title.text = f"Correct digits, in {digits['dtype'].item()}"
