"""Whose autodiff is under check: the workbench's, PyTorch's or JAX's. The arguments decide.

The checker thinks in NumPy. An engine turns arrays into its own kind and back, and differentiates.
Neither framework is imported unless an argument is already one of its arrays.
"""

import contextlib
import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench.arrays.devices import Array, beside, to_host
from workbench.arrays.dtypes import accumulator, as_floats, dtype_of, is_float
from workbench.arrays.missing import masked_as_nan
from workbench.arrays.trees import tree_leaves, tree_map
from workbench.checks.wrappers import is_wrapped
from workbench.tracing.operands import Holder, as_operand
from workbench.tracing.transforms.linearized import Linearized

Flat: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]


class Engine:
    """The workbench's own, on NumPy and CuPy."""

    def has_gradient(self, x: Any) -> bool:
        if is_wrapped(x) and not isinstance(x, np.ndarray):
            # Nullable columns would read as objects.
            kinds = {dtype.kind for dtype in np.ravel(x.dtypes)}
            return "f" in kinds and kinds <= set("fiu")
        return is_float(dtype_of(x if isinstance(x, np.ndarray) else as_operand(x)))

    def to_numpy(self, x: Any) -> np.ndarray:
        return to_host(as_floats(as_operand(masked_as_nan(x)), "A result of f, or its gradient,"))

    def from_numpy(self, x: np.ndarray, like: Any) -> Array:
        """A copy on the device of ``like``, since the code under check may write to its arguments."""
        return beside(x.copy(), like.value if isinstance(like, Holder) else like)

    def in_float64(self, x: Array) -> Array:
        """The same kind of array, so that a mask or a sparse layout stays."""
        return x.astype(np.float64)

    def pullback(
        self, f: Flat, arrays: Sequence[Array], weights: Sequence[Array]
    ) -> Sequence[Array]:
        return Linearized(f, [list(arrays)]).pullback(list(weights))[0]

    def scope(self, *, wide: bool) -> contextlib.AbstractContextManager:
        """The framework's settings while f runs, with float64 or as the user had it."""
        return contextlib.nullcontext()

    def random_state(self) -> bytes:
        """That of the framework's global generator, if it has one."""
        return b""


class Torch(Engine):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self._inferring = self.torch.is_inference_mode_enabled()

    def has_gradient(self, x: Any) -> bool:
        return isinstance(x, self.torch.Tensor) and x.is_floating_point()

    def to_numpy(self, x: Any) -> np.ndarray:
        if not isinstance(x, self.torch.Tensor):
            return super().to_numpy(x)
        x = x.detach().cpu().to_dense()
        # PyTorch cannot hand NumPy a bfloat16 directly.
        if x.dtype == self.torch.bfloat16:
            return x.float().numpy().astype("bfloat16")
        return super().to_numpy(x.numpy(force=True).copy())

    def from_numpy(self, x: np.ndarray, like: Any) -> Array:
        host = self.torch.from_numpy(x.astype(accumulator(x.dtype)))
        return host.to(getattr(self.torch, x.dtype.name)).to(getattr(like, "device", None))

    def in_float64(self, x: Array) -> Array:
        return x.detach().to(self.torch.float64, copy=True)

    def pullback(
        self, f: Flat, arrays: Sequence[Array], weights: Sequence[Array]
    ) -> Sequence[Array]:
        nested = any(x.requires_grad for x in arrays)
        inputs = [x if x.requires_grad else x.requires_grad_() for x in arrays]
        with self._copying_inference_tensors() if self._inferring else contextlib.nullcontext():
            pairs = list(zip(f([x.clone() for x in inputs]), weights, strict=True))
        live = [(y.to_dense(), w) for y, w in pairs if getattr(y, "requires_grad", False)]
        if not live:
            if any(self.has_gradient(y) and y.is_inference() for y, _ in pairs):
                raise ValueError(
                    "f turns on torch.inference_mode(), where PyTorch records no gradient. Check "
                    "the function without it."
                )
            return list(map(self.torch.zeros_like, inputs))
        results, cotangents = zip(*live, strict=True)
        options = {"create_graph": nested, "materialize_grads": True}
        return self.torch.autograd.grad(results, inputs, cotangents, **options)

    def _copying_inference_tensors(self) -> Any:
        """Autograd refuses a tensor that was made in inference mode, but takes a copy of it."""
        torch = self.torch

        def usable(x: Any) -> Any:
            return x.clone() if isinstance(x, torch.Tensor) and x.is_inference() else x

        class Copying(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
            def __torch_function__(
                self, function: Callable, types: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                args, kwargs = tree_map(usable, (args, kwargs or {}))
                return function(*args, **kwargs)

        return Copying()

    @contextlib.contextmanager
    def scope(self, *, wide: bool) -> Iterator[None]:
        with self.torch.inference_mode(False), self.torch.enable_grad():
            yield

    def random_state(self) -> bytes:
        return self.torch.get_rng_state().numpy().tobytes()

    def unpack(
        self, module: Any, method: str, args: Sequence[Any]
    ) -> tuple[Callable, dict[str, Any], list[Any]]:
        """A float64 copy of a module as a function of its parameters, with those and its inputs."""
        try:
            inputs = tree_map(
                lambda x: x.detach().double() if self.has_gradient(x) else x, list(args)
            )
            getattr(twin := self.copied(module).double(), method)(*copy.deepcopy(inputs))
        # It makes narrower tensors of its own, or its device has no float64.
        except (RuntimeError, TypeError):
            twin, inputs = self.copied(module), list(args)
        trained = {name for name, p in module.named_parameters() if p.requires_grad}
        parameters = {name: p for name, p in twin.named_parameters() if name in trained}
        # Layers may be tied, so that one parameter has several places.
        places = [
            [
                (part, key)
                for part in twin.modules()
                for key, q in part._parameters.items()
                if q is p
            ]
            for p in parameters.values()
        ]

        def call(*arguments: Any) -> Any:
            # torch.func.functional_call does the same, but refuses scripted modules.
            for tensor, homes in zip(arguments[len(args) :], places, strict=True):
                for part, key in homes:
                    part._parameters[key] = tensor
            return getattr(twin, method)(*arguments[: len(args)])

        return call, parameters, inputs

    def copied(self, module: Any) -> Any:
        """deepcopy refuses a computed tensor, like the weight that weight_norm keeps."""
        kept = tree_leaves([vars(part) for part in module.modules()])
        computed = (x for x in kept if self.has_gradient(x) and not x.is_leaf)
        # A scripted module clones its parameters, which autograd must not record.
        with self.torch.no_grad():
            return copy.deepcopy(module, {id(x): x.clone() for x in computed})


class Jax(Engine):
    def __init__(self) -> None:
        self.jax = sys.modules["jax"]
        self._x64 = self.jax.config.jax_enable_x64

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

    def scope(self, *, wide: bool) -> contextlib.AbstractContextManager:
        return self.jax.enable_x64(wide or self._x64)


def engine_for(f: Any, args: Sequence[Any]) -> Engine:
    things = [getattr(f, "__self__", f), *tree_leaves(args)]
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and any(isinstance(x, torch.Tensor | torch.nn.Module) for x in things):
        return Torch()
    return Jax() if jax and any(isinstance(x, jax.Array) for x in things) else Engine()
