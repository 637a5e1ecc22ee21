"""From a graph to a whole ONNX model, with names for its inputs, outputs and unknown sizes."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import helper

from workbench.arrays.trees import tree_flatten_with_path
from workbench.functions.export.forms import FORMS
from workbench.functions.export.writer import Wire, Writer
from workbench.functions.specs import TensorSpec
from workbench.tracing.graph import Graph
from workbench.tracing.source.calling import observe, running

OPSET = helper.make_opsetid("", 18)  # The newest opsets are refused by onnxruntime.


def export(name: str, inputs: Sequence[TensorSpec], graph: Graph) -> onnx.ModelProto:
    for spec in inputs:
        if spec.shape is None:
            raise ValueError(
                f"ONNX needs the rank of the input {spec.name!r}. Give its TensorSpec a shape, "
                "with None for any size."
            )
    if not graph._outputs or any(isinstance(x, str | bytes | complex) for x in graph._outputs):
        raise ValueError(f"To be exported, {name} must return arrays or real numbers, and no text.")
    taken = [str(spec.name) for spec in inputs]
    for path in tree_flatten_with_path(graph.structured_outputs)[0]:
        keys = path if path and isinstance(path[0], str) else ("output", *path)
        taken.append(_free("_".join(map(str, keys)), taken))

    writer = Writer(FORMS, taken)
    wires = [Wire(writer, spec.shape, spec.dtype) for spec in inputs]
    for wire, label in zip(wires, taken, strict=False):
        wire.name = label
    # The body of a custom_gradient is traced here, so it has to be followed.
    results = list(
        map(writer.wire, observe(running(), writer, lambda: graph._results(wires)[0]).leaves)
    )
    outputs = list(zip(taken[len(inputs) :], results, strict=True))
    writer.nodes += [helper.make_node("Identity", [wire.name], [label]) for label, wire in outputs]

    read = {source for node in writer.nodes for source in node.input}
    body = helper.make_graph(
        writer.nodes,
        name,
        [_declared(wire.name, wire) for wire in wires],
        [_declared(label, wire) for label, wire in outputs],
        [constant for constant in writer.constants if constant.name in read],
    )
    model = helper.make_model_gen_version(
        body, opset_imports=[OPSET], producer_name="gradient-workbench"
    )
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"ONNX's checker refuses the model of {name}: {error}") from None
    return model


def _free(name: str, taken: Sequence[str]) -> str:
    """An ONNX value has one name, so an output cannot keep one that an input has."""
    return name if name and name not in taken else _free(f"{name}_out", taken)


def _declared(name: str, wire: Wire) -> Any:
    sizes = [f"{name}_{axis}" if n is None else n for axis, n in enumerate(wire.shape)]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(wire.dtype), sizes)
