"""An op is a formula. On small arrays it simply runs, and on large ones it is compiled."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_choice
from workbench.arrays.backends import BACKENDS, FUSED_FROM, Backend
from workbench.arrays.devices import Array, beside, device_of
from workbench.compiler.lowering import is_plain
from workbench.compiler.running import Plan
from workbench.tracing.core import Primitive
from workbench.tracing.programs import Program
from workbench.tracing.recording import Node, Recorder, Symbol


def with_kernels(primitive: Primitive, backend_of: Callable[..., Backend]) -> Primitive:
    """The primitive, whose value is array code, with kernels and an ONNX form made from that code.

    ``backend_of`` finds the backend among its options. It runs where its first operand is.
    """
    formula = primitive.value

    @lru_cache(maxsize=64)
    def plan(kinds: tuple[Any, ...], options: tuple[Any, ...]) -> Plan:
        recorder = Recorder()
        symbols = tuple(Symbol(recorder, *kind) for kind in kinds)
        out = Symbol(recorder, *primitive.shape(*symbols, **dict(options)))
        return Plan(
            Program([Node(fused, symbols, dict(options), out, None)], [out]), symbols, kinds
        )

    def value(*operands: Array, **options: Any) -> Array:
        backend = backend_of(**options)
        check_choice("backend", backend, BACKENDS)
        arrays = [beside(x, operands[0]) for x in operands]
        shape, _ = primitive.shape(*arrays, **options)  # It checks the operands, too.
        is_large = max(math.prod(shape), arrays[0].size) >= FUSED_FROM
        is_wanted = backend == "fused" or (backend == "auto" and is_large)
        with np.errstate(all="ignore"), device_of(*arrays):
            if is_wanted and all(map(is_plain, arrays)):
                found = plan(tuple((x.shape, x.dtype) for x in arrays), tuple(options.items()))
                if outputs := found.run(arrays):
                    return outputs[0]
            result = formula(*arrays, **options)
        return result if result.ndim else result[()]

    value.backend_of = backend_of  # type: ignore[attr-defined]
    fused = replace(primitive, value=value, formula=formula)
    return fused
