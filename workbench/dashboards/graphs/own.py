"""/tracing for the user's own function, at the user's own arguments."""

import functools
from html import escape
from typing import Any

import numpy as np

import workbench as wb
from workbench.arrays.devices import is_array
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.arrays.trees import named_leaves, tree_leaves, tree_structure
from workbench.checks.subject import argument_names
from workbench.dashboards.graphs import fusion
from workbench.dashboards.graphs.examples import derivative
from workbench.dashboards.graphs.pictures import FOOTNOTE, GRAPHS, files, pictures, table
from workbench.dashboards.parts.calls import name_of, source_of
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Values
from workbench.studies.costs import cost

MOST_NODES = 400  # A picture of more cannot be read.


def compute(v: Values) -> Result:
    f, args, name = v.function.f, v.function.args, name_of(v.function.f)
    source, leaves = source_of(f), tree_leaves(args[:1])
    has_slope = bool(leaves) and all(is_float(dtype_of(x)) for x in leaves)

    specs = list(map(_described, args, argument_names(f, len(args))))

    @functools.wraps(f)
    def total(*args: Any) -> Any:
        result = f(*args)
        return (
            result
            if getattr(result, "shape", None) == ()
            else sum(map(np.sum, tree_leaves(result)))
        )

    functions = {"function": f} | {
        key: derivative(total, key) for key in [*GRAPHS][1:] if has_slope
    }
    code = f"import workbench as wb\n\n{source}\n\n"
    check = (lambda: wb.check_gradient(wb.function(f), *args, argnums=0)) if has_slope else None
    common: dict[str, Any] = {"check": check, "checked": "The gradient of a replay"}
    if v.view == "kernels":
        if v.graph not in functions:
            raise ValueError(
                "The first argument holds no floats, so only the function has a graph."
            )
        both = {x: wb.function(functions[v.graph], backend=x) for x in ("reference", "fused")}
        code += f"""fused = wb.function({name}, backend="fused")  # Or of wb.grad({name}).
for kernel in fused.get_concrete_function(*args).kernels:
    print(kernel.ops, kernel.source({v.device!r}))"""

        def measure() -> dict[str, Any]:
            return {backend: cost(g, args) for backend, g in both.items()}

        concrete = _drawable(both["fused"].get_concrete_function(*specs))
        return fusion.shown(concrete, source, v.device, measure, code=code, **common)

    traced = {
        GRAPHS[key]: wb.function(g).get_concrete_function(*specs) for key, g in functions.items()
    }
    _drawable(traced["Function"])
    graphs = {title: x for title, x in traced.items() if len(x.graph.nodes) <= MOST_NODES}
    counts = ", ".join(f"{title.lower()} {len(x.graph.nodes)}" for title, x in traced.items())
    about = "Derivatives are of the results' sum, in the first argument"
    about = about if has_slope else "The first argument holds no floats, so there is no derivative"
    return Result(
        body=[pictures(graphs), f"<h3>The code</h3><pre>{escape(source)}</pre>"],
        table=functools.partial(table, traced),
        files=files(graphs),
        notice=f"It is traced as {traced['Function']!r:.300}. Nodes: {counts}. {about}.",
        footnote=FOOTNOTE,
        code=f"{code}concrete = wb.function({name}).get_concrete_function(*args)\nprint(concrete.graph)",
        **common,
    )


def _described(tree: Any, name: str) -> Any:
    """Each array of a tree needs a name of its own in a picture."""
    leaves = (
        wb.TensorSpec(x.shape, x.dtype, path) if is_array(x) else x
        for path, x in named_leaves(tree, name)
    )
    return tree if is_array(tree) else tree_structure(tree).unflatten(leaves)


def _drawable(concrete: Any) -> Any:
    if (count := len(concrete.graph.nodes)) > MOST_NODES:
        raise ValueError(
            f"The graph has {count:,} nodes, and a page draws at most {MOST_NODES}. A Python loop is "
            "unrolled, so give it fewer turns, or print the graph of wb.function(f)."
        )
    return concrete
