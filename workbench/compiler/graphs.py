"""A traced graph with its plans: one for each set of shapes that it is called with."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from workbench.arrays.backends import FUSED_FROM, Backend
from workbench.arrays.devices import Array, on_gpu
from workbench.compiler.pullbacks import Derivative
from workbench.compiler.running import Plan
from workbench.tracing.graph import Graph
from workbench.tracing.transforms.reverse import TapeTracer

MOST_PLANS = 64  # The one unused for longest goes first.


class Compiled:
    def __init__(self, graph: Graph, backend: Backend) -> None:
        self._graph, self._made = graph, lru_cache(MOST_PLANS)(partial(_made, graph, backend))

    def plan_for(self, given: Sequence[Array], purpose: Any = "quick") -> Any:
        return self._made(tuple([(x.shape, x.dtype) for x in given]), purpose)

    def __call__(self, given: Sequence[Array]) -> list[Array] | None:
        """The graph's outputs, or None to leave them to the reference."""
        traced = {
            k: x for k, x in enumerate(given) if type(x) is not np.ndarray and not _is_plain(x)
        }
        if not traced:
            if not (plan := self.plan_for(given)):
                return None
            outputs = plan.run(given)
            return self.plan_for(given, "careful").run(given) if outputs is None else outputs
        # On one tape, the whole graph is a block. Any other transform replays it node by node.
        is_taped = all(isinstance(x, TapeTracer) and _is_plain(x.value) for x in traced.values())
        if not is_taped or len({x.owner for x in traced.values()}) > 1:
            return None
        derivative = self.plan_for(given, tuple(traced))
        return derivative and derivative.on_tape(given)


def _made(graph: Graph, backend: Backend, kinds: tuple[Any, ...], purpose: Any) -> Any:
    """The purpose is "quick" or "careful", as in ``transforms/unused``, or the inputs to differentiate by."""
    if (
        backend == "reference"
        or not graph._reusable
        or (backend == "auto" and _is_small(graph, kinds))
    ):
        return None
    if purpose == "quick":
        return Plan(graph._quick, graph._symbols, kinds, graph._watched or frozenset())
    if purpose == "careful":
        return Plan(graph._careful, graph._symbols, kinds)
    return Derivative(graph._careful, graph._symbols, kinds, purpose)


def _is_small(graph: Graph, kinds: tuple[Any, ...]) -> bool:
    """The gain grows with the size of each node, and the wait with their number."""
    largest = max((math.prod(shape) for shape, _ in kinds), default=0)
    shapes = [node.output.shape for node in graph.nodes]
    entries = sum(
        largest if shape is None or None in shape else math.prod(shape) for shape in shapes
    )
    return max(entries, largest) < max(FUSED_FROM, len(shapes) ** 2)


def _is_plain(x: Array) -> bool:
    return type(x) in (np.ndarray, float) or isinstance(x, np.generic) or on_gpu(x)
