"""Nodes in order, and running them: each calls its primitive, on whatever values it is given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, beside, on_gpu
from workbench.tracing.lines import BLAMED
from workbench.tracing.recording import Node
from workbench.tracing.runs import needs_lines
from workbench.tracing.tracer import Tracer, innermost
from workbench.tracing.transforms.unused import cleared, has_nan, watched


class Program:
    """The nodes that some outputs need, in order, and the values that each is the last to use."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Any]) -> None:
        self.outputs, self.needed = outputs, set(map(id, outputs))
        self.nodes, self._last_uses = [], []
        for node in reversed(nodes):
            if id(node.output) in self.needed:
                fresh = {id(x) for x in node.inputs if node.output.owner.owns(x)} - self.needed
                self.needed |= fresh
                self.nodes.append(node)
                self._last_uses.append(fresh)
        self.nodes.reverse()
        self._last_uses.reverse()
        used = (*outputs, *(x for node in self.nodes for x in node.inputs))
        self._constants = {id(x): x for x in used if isinstance(x, np.ndarray | np.generic)}

    def run(
        self, values: dict[int, Array], watching: frozenset[int] = frozenset()
    ) -> list[Array] | None:
        """The outputs, or None as soon as a watched value holds a NaN."""
        values = dict(values)
        if (device := next(filter(on_gpu, map(innermost, values.values())), None)) is not None:
            everything = (values | self._constants).items()
            values = {k: x if isinstance(x, Tracer) else beside(x, device) for k, x in everything}
        blames = needs_lines() and BLAMED.set(None)
        try:
            for node, finished in zip(self.nodes, self._last_uses, strict=True):
                if blames:
                    BLAMED.set(node.line)
                operands = [values.get(id(x), x) for x in node.inputs]
                out = values[id(node.output)] = node.primitive(*operands, **node.options)
                if id(node.output) in watching and has_nan(innermost(out)):
                    return None
                for key in finished:
                    del values[key]
        finally:
            if blames:
                BLAMED.reset(blames)
        return [values.get(id(x), x) for x in self.outputs]


def without_guards(
    nodes: Sequence[Node], outputs: Sequence[Any]
) -> tuple[Program, frozenset[int] | None]:
    """The program for when there is no NaN, and the values to watch. See ``transforms/unused``."""
    same: dict[int, Any] = {}
    kept, watching = [], set()
    for node in nodes:
        if node.primitive is cleared or node.primitive is watched:
            source = same[id(node.output)] = same.get(id(node.inputs[0]), node.inputs[0])
            watching |= {id(source)} if node.primitive is watched else set()
        elif same:
            kept.append(replace(node, inputs=tuple(same.get(id(x), x) for x in node.inputs)))
        else:
            kept.append(node)
    program = Program(kept, [same.get(id(x), x) for x in outputs])
    return program, frozenset(watching) if same else None
