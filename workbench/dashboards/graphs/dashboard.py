"""/tracing: what a function's graph looks like, why it retraces, and the kernels that it becomes."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any, ClassVar, Self

import numpy as np

import workbench as wb
from workbench.dashboards.graphs import fusion, own
from workbench.dashboards.graphs.examples import BY_NAME, EXAMPLES, derivative
from workbench.dashboards.graphs.pictures import FOOTNOTE, GRAPHS, files, pictures, table
from workbench.dashboards.parts import text
from workbench.dashboards.parts.calls import Call, source_of
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.fields import (
    Source,
    Tabs,
    Text,
    worded,
)
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Choice, Values
from workbench.dashboards.parts.state import Preset
from workbench.functions.concrete import ConcreteFunction
from workbench.plots.palette import BLUE, GREEN, GREY

DTYPES = "float32", "float64", "float16"


class Tracing(Dashboard):
    """The graphs of an example ``function`` of two arguments, and of its derivatives in the first.

    The other settings are shape1, dtype1, name1, shape2, dtype2 and name2. A shape is text, such as
    "None, 3", and an empty one is a scalar's. The ``view`` "kernels" compiles one ``graph`` ("function",
    "gradient" or "second") for large inputs, and shows its source for a ``device``, "cuda" or "cpu".
    """

    _route, _title = "tracing", "Tracing"
    _summary = (
        "See a NumPy function and its derivatives become graphs, and then fused kernels. Learn "
        "which calls would trace it again, and take it away as ONNX."
    )
    _formula = (
        r"\bar{x} = \sum_{y \text{ that reads } x} \bar{y}\,\frac{\partial y}{\partial x}, \qquad "
        r"H v = \nabla\,(\nabla f \cdot v)"
    )
    _sketch = f"""
        <path d="M70 24L120 44M170 24L120 44M120 64V86" stroke="{GREY}"/>
        <g fill-opacity=".25"><g fill="{BLUE}" stroke="{BLUE}">
        <rect x="40" y="4" width="60" height="20" rx="5"/><rect x="140" y="4" width="60" height="20" rx="5"/>
        </g><rect x="90" y="44" width="60" height="20" rx="5" fill="{GREY}" stroke="{GREY}"/>
        <rect x="90" y="86" width="60" height="20" rx="5" fill="{GREEN}" stroke="{GREEN}"/></g>"""
    presets: ClassVar = {
        "A gradient is one kernel": Preset(
            "The gradient of a sum along a row is a broadcast along it. So layer norm's whole "
            "gradient fits one kernel, which finishes each row while it is in the cache.",
            view="kernels",
            function="layer_norm",
            graph="gradient",
            shape1="8, 4",
            shape2="4",
        ),
        "A matrix product splits kernels": Preset(
            "NumPy's matrix product is hard to beat, so it stays a call. The work before it is one "
            "kernel, and the work after it another.",
            view="kernels",
            function="dense_layer",
            shape1="3, 2",
        ),
        "Any batch size": Preset(
            "A size of None is left open, so the concrete function and its ONNX file take any "
            "batch, though wb.function itself still traces each exact shape. The gradient gains a "
            "sum_like node, because an open size may turn out to be 1, and so be broadcast.",
            function="distance",
            shape1="None, 3",
            shape2="None, 3",
        ),
        "An op is one node": Preset(
            "Cross entropy stays whole, and so does its gradient. Second-order work, the node "
            "softmax_cross_entropy_hvp, appears only in the third graph.",
            function="classifier",
            shape1="8, 3",
            shape2="8, 3",
        ),
        "Unused work is dropped": Preset(
            "The function computes np.exp(a), but no output needs it, so it is not in the graph.",
            function="distance",
            shape2="3",
        ),
        "Names are part of the signature": Preset(
            "An input takes its spec's name, else its parameter's. A new name makes a new trace.",
            name1="weights",
        ),
    }

    function = Source({name: name for name in BY_NAME}, own=(Call,), label="Function")
    shape1 = Text("3", label="First argument: shape")
    dtype1, name1 = Choice(DTYPES, label="dtype"), Text("", label="name (optional)")
    shape2 = Text("32, 3", label="Second argument: shape")
    dtype2, name2 = Choice(DTYPES, label="dtype"), Text("", label="name (optional)")
    view = Tabs({"Graphs": "graphs", "Kernels": "kernels"})
    graph = Choice(worded(GRAPHS), label="Graph")
    device = Choice(worded(fusion.LANGUAGES), label="Source")

    @classmethod
    def of(cls, f: Any, *args: Any) -> Self:
        """The graphs and kernels of your own ``f(*args)``."""
        return cls(function=Call(f, args))

    def _unused(self, v: Values) -> set[str]:
        of_specs = {"shape1", "dtype1", "name1", "shape2", "dtype2", "name2"}
        of_kernels = {"graph", "device"} | (set() if v.function in BY_NAME else of_specs)
        return of_specs if v.view == "kernels" else of_kernels

    @classmethod
    def _implied(cls, name: str, v: Values) -> Mapping[str, Any]:
        if name != "function" or v.function not in BY_NAME:
            return {}
        return dict(zip(("shape1", "shape2"), EXAMPLES[BY_NAME[v.function]], strict=True))

    @classmethod
    def compute(cls, v: Values) -> Result:
        if isinstance(v.function, Call):
            return own.compute(v)
        f = BY_NAME[v.function]
        if v.view == "kernels":
            return fusion.compute(v)
        specs = [
            wb.TensorSpec(_shape("shape1", v.shape1), v.dtype1, v.name1.strip() or None),
            wb.TensorSpec(_shape("shape2", v.shape2), v.dtype2, v.name2.strip() or None),
        ]
        functions = {name: wb.function(derivative(f, key)) for key, name in GRAPHS.items()}
        traced, began = functions["Function"], time.perf_counter()
        graphs = {name: g.get_concrete_function(*specs) for name, g in functions.items()}
        seconds = time.perf_counter() - began

        rng, sizes = np.random.default_rng(0), _example_sizes(specs)
        calls = _next_calls(specs, sizes)
        # At the largest sizes, a check of a matrix product would hold up a server.
        sizes = [tuple(min(n, 8) for n in shape) for shape in sizes]
        point = [rng.uniform(0.5, 1.5, shape) for shape in sizes]
        counts = [len(concrete.graph.nodes) for concrete in graphs.values()]
        names = " and ".join(f"“{spec.name}”" for spec in graphs["Function"].inputs)
        retraces = {how: _why_it_traces(traced, call) for how, call in calls.items()}
        return Result(
            body=[pictures(graphs), _about(source_of(f), graphs["Function"], retraces)],
            table=partial(table, graphs),
            files=files(graphs),
            notice=(
                f"The inputs are named {names}. The function has {counts[0]} nodes, its gradient "
                f"{counts[1]}, and its Hessian times a vector of ones {counts[2]}: a derivative is "
                "just another function to trace."
            ),
            check=wb.check_gradient(wb.function(f), *point, argnums=0, order=2),
            checked="The gradient of a replay in float64, to second order,",
            ran=f"Tracing took {1000 * seconds:.1f} ms.",
            footnote=FOOTNOTE,
            code=_code(f, specs, calls, sizes),
        )


def _about(source: str, concrete: ConcreteFunction, retraces: dict[str, str]) -> str:
    source += f"\n\n# Your call is traced as\n# {repr(concrete).rpartition(' → ')[0]}"
    rows = [
        (how, f"trace again. {why}" if why else "reuse your graph") for how, why in retraces.items()
    ]
    log = text.table(["A next call with", "would"], rows)
    return text.columns(
        f"<h3>The code</h3><pre>{escape(source)}</pre>",
        f'<h3>When it traces again</h3><div class="wrapped">{log}</div>',
    )


def _shape(name: str, typed: str) -> tuple[int | None, ...]:
    words = typed.strip("()[] ").replace(",", " ").split()
    unknown = [word.lower() in ("none", "?") for word in words]
    good = [u or (w.isdecimal() and 1 <= int(w) <= 40) for u, w in zip(unknown, words, strict=True)]
    if len(words) > 3 or not all(good):
        raise ValueError(
            f"{name} must be up to 3 sizes, each from 1 to 40 or None, such as None, 3. It is {typed!r}."
        )
    return tuple(None if u else int(w) for u, w in zip(unknown, words, strict=True))


def _example_sizes(specs: list[Any]) -> list[tuple[int, ...]]:
    """Sizes to run the check on. An unknown one takes the other argument's, counting from the end."""
    known = {k: n for s in specs for k, n in enumerate(s.shape[::-1]) if n not in (None, 1)}
    return [tuple(n or known.get(k, 4) for k, n in enumerate(s.shape[::-1]))[::-1] for s in specs]


def _next_calls(specs: list[Any], sizes: list[tuple[int, ...]]) -> dict[str, list[Any]]:
    """Calls that differ from the visitor's own in one way each, and that fit if it does."""
    (first, second), calls = specs, {"the same specs": specs}
    if largest := max(max(shape, default=0) for shape in sizes):
        calls["other sizes"] = [
            replace(spec, shape=tuple(2 * n if n == largest else n for n in shape))
            for spec, shape in zip(specs, sizes, strict=True)
        ]
    dtype = "float32" if first.dtype == "float64" else "float64"
    name = next(name for name in ("u", "v", "t") if name not in (first.name, second.name))
    return calls | {
        "another dtype": [replace(first, dtype=dtype), second],
        "another name": [replace(first, name=name), second],
    }


def _why_it_traces(traced: Any, specs: list[Any]) -> str:
    count = len(traced.trace_log)
    traced.get_concrete_function(*specs)
    return "".join(traced.trace_log[count:])


def _code(f: Any, specs: list[Any], calls: dict[str, Any], sizes: list[tuple[int, ...]]) -> str:
    name, lines = f.__name__, "\n".join(f"    {call}," for call in calls.values())
    return f"""import numpy as np
import workbench as wb
from workbench import TensorSpec

{source_of(f)}

traced = wb.function({name})
specs = {specs}
concrete = traced.get_concrete_function(*specs)  # A notebook draws it. .to_onnx() exports it.
gradient = wb.function(wb.grad({name})).get_concrete_function(*specs)

next_calls = [
{lines}
]
for call in next_calls:
    traced.get_concrete_function(*call)

rng = np.random.default_rng(0)
point = [rng.uniform(0.5, 1.5, shape) for shape in {sizes}]
check = wb.check_gradient(wb.function({name}), *point, argnums=0, order=2)
print(concrete.inputs, gradient.graph, traced.trace_log, check)"""
