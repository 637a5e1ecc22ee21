"""Run a scheduled graph as straight-line Python: a line for each kernel or call, and no loop to pay for.

An array is let go right after its last use, so that the next one can take its memory.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.arrays.devices import Array, beside, on_gpu
from workbench.compiler.kernels import Kernel
from workbench.compiler.lowering import lowered
from workbench.compiler.scheduling import scheduled
from workbench.compiler.simplifying import simplified
from workbench.compiler.values import Value, ordered
from workbench.tracing.programs import Program
from workbench.tracing.recording import Symbol
from workbench.tracing.transforms.unused import has_nan


class Plan:
    """A program, compiled for inputs of these shapes and dtypes."""

    def __init__(
        self,
        program: Program,
        symbols: Sequence[Symbol],
        kinds: Sequence[Any],
        watched: frozenset[int] = frozenset(),
    ) -> None:
        with np.errstate(all="ignore"):
            ends = scheduled(simplified(lowered(program, symbols, kinds, watched)))
        self.values, self._count, remaining = ordered(ends), len(symbols), iter(ends)
        self._outputs = [next(remaining) if isinstance(x, Symbol) else x for x in program.outputs]
        self._constants = [x.detail for x in self.values if x.op == "array"]
        self.kernels: list[Kernel] = [x.detail for x in self.values if x.op == "kernel"]
        places = {node: k for k, node in enumerate(program.nodes)}
        for kernel in self.kernels:
            kernel._nodes.sort(key=places.__getitem__)
        self._functions: dict[Any, Callable[..., Any]] = {}

    def run(self, arrays: Sequence[Array]) -> list[Array] | None:
        """The outputs, or None at a watched NaN or a call whose result is not what its primitive promised."""
        device = (
            next(filter(on_gpu, (*arrays, *self._constants)), None)
            if "cupy" in sys.modules
            else None
        )
        key = None if device is None else device.device.id
        if key not in self._functions:
            self._functions[key] = self._written(None if device is None else beside(0, device))
        return self._functions[key](
            *(arrays if device is None else (beside(x, device) for x in arrays))
        )

    def _written(self, device: Array | None) -> Callable[..., Any]:
        names = {
            x: f"x{x.detail}" if x.op == "input" else f"v{k}" for k, x in enumerate(self.values)
        }
        returned = {x for x in self._outputs if isinstance(x, Value)}
        last_use = {operand: x for x in self.values for operand in x.operands}
        scope: dict[str, Any] = {"has_nan": has_nan, "array": partial(beside, like=device)}
        if device is None:
            scope["array"] = np.asarray
        lines = [f"def run({', '.join(f'x{k}' for k in range(self._count))}):"]
        for x in self.values:
            name, operands = names[x], ", ".join(names[operand] for operand in x.operands)
            if x.op in ("array", "number"):
                constant = scope["array"](x.detail)
                scope[name] = np.broadcast_to(constant, x.shape)
            elif x.op == "input":
                lines += [f"{name} = array({name})"] if x.shape == () else []
            elif x.op == "item":
                lines += [f"{name} = {operands}[{x.detail}]"]
            elif x.op == "watch":
                lines += [f"if has_nan({operands}): return None"]
            else:
                scope[f"make_{name}"] = _launcher(x, device) if x.op == "kernel" else _maker(x)
                lines += _checked(x, name, f"make_{name}({operands})", scope)
            dead = {y for y in x.operands if last_use[y] is x and y.operands and y not in returned}
            lines += [f"del {names[y]}" for y in dead]
        ends = []
        for k, x in enumerate(self._outputs):
            if isinstance(x, Value):
                # NumPy gives a number where CuPy gives an array with no axes.
                ends.append(names[x] + ("[()]" if x.shape == () and device is None else ""))
            else:
                ends.append(f"fixed{k}")
                scope[ends[-1]] = (
                    beside(x, device) if device is not None and hasattr(x, "dtype") else x
                )
        exec("\n    ".join([*lines, f"return [{', '.join(ends)}]"]), scope)
        return scope["run"]


def _checked(x: Value, name: str, call: str, scope: dict[str, Any]) -> list[str]:
    """A kernel trusts the shapes that it was printed for, and would read past the end of a smaller array."""
    if x.op == "kernel":
        return [f"{name} = {call}", f"if {name} is None: return None"]
    if x.op == "view" or x.shape is None or None in x.shape:
        return [f"{name} = {call}"]
    scope[f"kind_{name}"] = tuple(x.shape), x.dtype
    return [
        f"{name} = array({call})",
        f"if ({name}.shape, {name}.dtype) != kind_{name}: return None",
    ]


def _launcher(x: Value, device: Array | None) -> Callable[..., Any]:
    """A kernel is printed for each layout of its arrays that it meets, so no view has to be copied."""
    launchers: dict[Any, Callable[..., Any]] = {}

    def launch(*arrays: Array) -> list[Array] | None:
        strides = tuple([array.strides for array in arrays])
        if strides not in launchers:
            launchers[strides] = x.detail.launcher(arrays, device)
        return launchers[strides](*arrays)

    return launch


def _maker(x: Value) -> Callable[..., Array]:
    if x.op == "view":
        order = np.argsort([-1 if axis is None else axis for axis in x.detail]).tolist()
        shape = tuple(n if axis in x.detail else 1 for axis, n in enumerate(x.shape))
        if shape == x.shape:
            return lambda array: array.transpose(order).reshape(shape)
        return lambda array: np.broadcast_to(array.transpose(order).reshape(shape), x.shape)
    primitive, arguments, options = x.detail
    if len(arguments) == len(x.operands):
        return partial(primitive.value, **options)

    def call(*arrays: Array) -> Array:
        remaining = iter(arrays)
        return primitive.value(*(next(remaining) if a is None else a for a in arguments), **options)

    return call
