"""An op is a formula. On small arrays it simply runs, and on large ones it is compiled."""

import math
from collections.abc import Callable, Sequence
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
from workbench.tracing.recording import Recorder, Symbol


def with_kernels(primitive: Primitive, backend_of: Callable[..., Backend]) -> Primitive:
    """The primitive, whose value is array code, with kernels and an ONNX form made from that code.

    ``backend_of`` finds the backend among its options. It runs where its first operand is.
    """

    def value(*operands: Array, **options: Any) -> Array:
        arrays = [beside(x, operands[0]) for x in operands]
        shape, _ = primitive.shape(*arrays, **options)  # It checks the operands, too.
        if is_fused(backend_of(**options), arrays, shape):
            return run_fused(fused, arrays, options)[0]
        with np.errstate(all="ignore"), device_of(*arrays):
            result = primitive.value(*arrays, **options)
        return result if result.ndim else result[()]

    value.backend_of = backend_of  # type: ignore[attr-defined]
    fused = replace(primitive, value=value, formula=primitive.value)
    return fused


def is_fused(backend: Backend, arrays: Sequence[Array], shape: tuple[int, ...] = ()) -> bool:
    check_choice("backend", backend, BACKENDS)
    is_large = max(math.prod(shape), arrays[0].size) >= FUSED_FROM
    return (backend == "fused" or (backend == "auto" and is_large)) and all(map(is_plain, arrays))


def run_fused(f: Callable[..., Any], arrays: Sequence[Array], options: dict[str, Any]) -> Any:
    """The results of a primitive, or of a function that gives a tuple from several."""
    with np.errstate(all="ignore"), device_of(*arrays):
        return _plan(f, tuple((x.shape, x.dtype) for x in arrays), *options.items()).run(arrays)


@lru_cache(maxsize=256)
def _plan(f: Callable[..., Any], kinds: tuple[Any, ...], *options: Any) -> Plan:
    with Recorder() as recorder:
        symbols = [Symbol(recorder, *kind) for kind in kinds]
        results = f(*symbols, **dict(options))
    return Plan(
        Program(recorder.nodes, results if isinstance(results, tuple) else [results]),
        symbols,
        kinds,
    )
