"""The tab Kernels of /tracing: which nodes fused, the text of each kernel, and what that gains."""

from functools import partial
from html import escape
from typing import Any

import numpy as np
import pandas as pd

import workbench as wb
from workbench.compiler.kernels import Kernel
from workbench.compiler.running import Plan
from workbench.dashboards.graphs.examples import BY_NAME, EXAMPLES, LARGE, derivative
from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import explain
from workbench.dashboards.parts.calls import source_of
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Values
from workbench.functions.concrete import ConcreteFunction
from workbench.functions.drawing import kernel_colour, kernels_of, legend, svg
from workbench.studies.costs import cost, printed_by

LANGUAGES: dict[str, str] = {"cuda": "CUDA C, for a GPU", "cpu": "LLVM, for the CPU"}

_measured = remember(printed_by)


@remember
def _compiled(function: str, graph: str) -> tuple[ConcreteFunction, list[Any], Any]:
    """The graph at its large shapes, and the check of the fused function at small ones."""
    f, rng = BY_NAME[function], np.random.default_rng(0)
    sizes = [tuple(map(int, typed.split(","))) for typed in EXAMPLES[f]]
    point = [rng.uniform(0.5, 1.5, shape) for shape in sizes]
    check = wb.check_gradient(wb.function(f, backend="fused"), *point, argnums=0)
    fused = wb.function(derivative(f, graph), backend="fused")
    return fused.get_concrete_function(*map(wb.TensorSpec, LARGE[f])), sizes, check


def compute(v: Values) -> Result:
    f, name = BY_NAME[v.function], v.function
    concrete, sizes, check = _compiled(name, v.graph)
    derived = {
        "function": name,
        "gradient": f"wb.grad({name})",
        "second": f"lambda a, b: wb.hvp(lambda a: {name}(a, b), a, np.ones_like(a))",
    }[v.graph]
    source = f"{source_of(f)}\n\nf = {derived}"
    script = f"""import timeit
import tracemalloc
import numpy as np
import workbench as wb

{source}
reference, fused = wb.function(f, backend="reference"), wb.function(f, backend="fused")

{source_of(cost)}

rng = np.random.default_rng(0)
args = [rng.uniform(0.5, 1.5, shape).astype("float32") for shape in {LARGE[f]}]
print({{"reference": cost(reference, args), "fused": cost(fused, args)}})"""
    code = f"""{script}

for kernel in fused.get_concrete_function(*args).kernels:
    print(kernel.ops, kernel.source({v.device!r}))

rng = np.random.default_rng(0)
point = [rng.uniform(0.5, 1.5, shape) for shape in {sizes}]
check = wb.check_gradient(wb.function({name}, backend="fused"), *point, argnums=0)
print(check)"""
    checked = "On small inputs, the gradient of the fused function"
    return shown(
        concrete,
        source,
        v.device,
        partial(_measured, script),
        check=check,
        checked=checked,
        code=code,
    )


def shown(
    concrete: ConcreteFunction, source: str, device: str, measure: Any, **more: Any
) -> Result:
    """``measure`` gives each backend's costs, once the rest has been sent."""
    where, count = table(concrete)["where"], len(concrete.kernels)
    calls, gone = (sum(where == words) for words in ("NumPy", "simplified away"))
    plan = plan_of(concrete)
    picture = svg(concrete.graph, [str(spec.name) for spec in concrete.inputs], plan)
    fused = f'<h3>What fused</h3>{legend(plan)}<div class="tall fusion">{picture}</div>'
    lower = text.columns(fused, _sources(plan.kernels, device))

    def body(markup: str) -> list[str]:
        code = f"<h3>The code</h3><pre>{escape(source)}</pre>"
        return [text.columns(code, f"<h3>The gain on this CPU</h3>{markup}"), lower]

    def measured() -> list[str]:
        try:
            return body(gain(measure()))
        except Exception as error:
            return body(text.errors([explain(error)]))

    return Result(
        body=body(text.paragraph("Measuring…", "quiet")),
        later=measured,
        table=partial(table, concrete),
        notice=(
            f"Of this graph's {len(where)} nodes, {len(where) - calls - gone} fused into "
            f"{'one kernel' if count == 1 else f'{count} kernels'}, with {calls or 'none'} left to "
            f"NumPy and {gone or 'none'} simplified away. A kernel writes to memory only what is "
            "needed outside it."
        ),
        **more,
        footnote=(
            "A node is simplified away if it is constant, repeats another, changes no entry, or only "
            "lends its shape. A node with two numbers has work in both kernels. Times are the best "
            "of seven, and memory leaves out the inputs. The CUDA C is shown here, and not run."
        ),
    )


def plan_of(concrete: ConcreteFunction) -> Plan:
    return concrete._compiled.plan_for(concrete.graph._symbols)


def table(concrete: ConcreteFunction) -> pd.DataFrame:
    """Where each node runs."""
    found, rows = kernels_of(plan_of(concrete)), []
    for place, node in enumerate(concrete.graph.nodes, start=1):
        kernels = text.listed([f"kernel {k}" for k in found.get(node, [])])
        where = kernels or ("NumPy" if node in found else "simplified away")
        rows.append((place, node.op, str(node.output), where))
    return pd.DataFrame(rows, columns=["node", "op", "output", "where"])


def gain(costs: dict[str, tuple[float, float]]) -> str:
    """A sentence, and a bar for each backend's milliseconds and megabytes."""
    (slow, large), (quick, small) = costs["reference"], costs["fused"]
    sentence = (
        f"Fused, it runs {slow / quick:.1f} times as fast as the reference, which makes a NumPy call "
        f"for each node. It needs {small / large:.1%} of the memory."
    )
    bars = ""
    for k, (title, unit) in enumerate([("Time", "ms"), ("Peak memory", "MB")]):
        most = max(pair[k] for pair in costs.values())
        for backend, pair in costs.items():
            bar = f'<i class="{backend}" style="width: calc(1px + {70 * pair[k] / most:.1f}%)"></i>'
            bars += f"<b>{title if backend == 'reference' else ''}</b><span>{backend}</span>"
            bars += f"<span>{bar}{pair[k]:.3g} {unit}</span>"
    return f'<p>{sentence}</p><div class="bars">{bars}</div>'


def _sources(kernels: list[Kernel], device: str) -> str:
    """A fold for each kernel. The largest is open, and opening another closes it."""
    largest, folds = max(kernels, key=lambda kernel: len(kernel.ops), default=None), ""
    for k, kernel in enumerate(kernels, start=1):
        # CUDA's prelude is the same for every kernel, so it goes last.
        prelude, start, rest = kernel.source(device).rpartition('extern "C"')  # type: ignore[arg-type]
        folds += (
            f'<details name="kernel"{" open" if kernel is largest else ""}>'
            f'<summary style="border-color: {kernel_colour(k)}; background: {kernel_colour(k)}26">'
            f"<b>Kernel {k}</b>: {escape(', '.join(kernel.ops))}</summary>"
            f"<pre>{escape(start + rest)}\n{escape(prelude)}</pre></details>"
        )
    return f"<h3>The generated {LANGUAGES[device]}</h3>{folds}"
