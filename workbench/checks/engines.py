"""Whose autodiff is under check: the workbench's, PyTorch's or JAX's. The arguments decide.

The checker thinks in NumPy. An engine turns arrays into its own kind and back, and differentiates.
Neither framework is imported unless an argument is already one of its arrays.
"""

import contextlib
import copy
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import optree

from workbench.arrays.devices import Array, beside, to_host
from workbench.arrays.dtypes import as_floats, dtype_of, is_float
from workbench.tracing.derivatives import vjp
from workbench.tracing.tracer import as_operand

Flat: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]


class Engine:
    """The workbench's own, on NumPy and CuPy."""

    def has_gradient(self, x: Any) -> bool:
        return is_float(dtype_of(as_operand(x)))

    def to_numpy(self, x: Any) -> np.ndarray:
        return to_host(as_floats(as_operand(x), "A result of f, or its gradient,"))

    def from_numpy(self, x: np.ndarray, like: Any) -> Array:
        """A copy on the device of ``like``, since the code under check may write to its arguments."""
        return beside(x.copy(), as_operand(like))

    def pullback(
        self, f: Flat, arrays: Sequence[Array], weights: Sequence[Array]
    ) -> Sequence[Array]:
        return vjp(f, list(arrays))[1](list(weights))[0]

    def scope(self) -> contextlib.AbstractContextManager:
        return contextlib.nullcontext()


class Torch(Engine):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]

    def has_gradient(self, x: Any) -> bool:
        return isinstance(x, self.torch.Tensor) and x.is_floating_point()

    def to_numpy(self, x: Any) -> np.ndarray:
        if not self.has_gradient(x):
            return super().to_numpy(x)
        dtype = str(x.dtype).removeprefix("torch.")
        return x.detach().cpu().double().numpy().astype(dtype)

    def from_numpy(self, x: np.ndarray, like: Any) -> Array:
        dtype, device = getattr(self.torch, x.dtype.name), getattr(like, "device", None)
        return self.torch.from_numpy(x.astype(np.float64)).to(device, dtype)

    def pullback(
        self, f: Flat, arrays: Sequence[Array], weights: Sequence[Array]
    ) -> Sequence[Array]:
        nested = any(x.requires_grad for x in arrays)
        inputs = [x if x.requires_grad else x.requires_grad_() for x in arrays]
        pairs = zip(f([x.clone() for x in inputs]), weights, strict=True)
        live = [(y, w) for y, w in pairs if getattr(y, "requires_grad", False)]
        if not live:
            return list(map(self.torch.zeros_like, inputs))
        results, cotangents = zip(*live, strict=True)
        options = {"create_graph": nested, "materialize_grads": True}
        return self.torch.autograd.grad(results, inputs, cotangents, **options)

    def scope(self) -> contextlib.AbstractContextManager:
        return self.torch.enable_grad()

    def unpack(
        self, module: Any, args: Sequence[Any]
    ) -> tuple[Callable, dict[str, Any], list[Any]]:
        """A float64 copy of a module as a function of its parameters, with those and its inputs."""
        inputs = optree.tree_map(
            lambda x: x.detach().double() if self.has_gradient(x) else x, list(args)
        )
        try:
            (wide := copy.deepcopy(module).double())(*copy.deepcopy(inputs))
            module = wide
        except RuntimeError:  # It makes narrower tensors of its own.
            module, inputs = copy.deepcopy(module), list(args)
        parameters = {name: p for name, p in module.named_parameters() if p.requires_grad}

        def call(*arguments: Any) -> Any:
            named = dict(zip(parameters, arguments[len(args) :], strict=True))
            return self.torch.func.functional_call(module, named, arguments[: len(args)])

        return call, parameters, inputs


class Jax(Engine):
    def __init__(self) -> None:
        self.jax = sys.modules["jax"]

    def from_numpy(self, x: np.ndarray, like: Any) -> Array:
        return self.jax.device_put(
            x.copy(), like.sharding if isinstance(like, self.jax.Array) else None
        )

    def has_gradient(self, x: Any) -> bool:
        return is_float(x.dtype) if isinstance(x, self.jax.Array) else super().has_gradient(x)

    def to_numpy(self, x: Any) -> np.ndarray:
        return super().to_numpy(np.asarray(x))

    def pullback(
        self, f: Flat, arrays: Sequence[Array], weights: Sequence[Array]
    ) -> Sequence[Array]:
        results, pullback = self.jax.vjp(
            lambda x: list(map(self.jax.numpy.asarray, f(x))), list(arrays)
        )
        return pullback([w.astype(y.dtype) for w, y in zip(weights, results, strict=True)])[0]

    def scope(self) -> contextlib.AbstractContextManager:
        return self.jax.enable_x64(True)


def engine_for(f: Any, args: Sequence[Any]) -> Engine:
    things, torch, jax = (
        [f, *optree.tree_leaves(args)],
        sys.modules.get("torch"),
        sys.modules.get("jax"),
    )
    if torch and any(isinstance(x, torch.Tensor | torch.nn.Module) for x in things):
        return Torch()
    return Jax() if jax and any(isinstance(x, jax.Array) for x in things) else Engine()
