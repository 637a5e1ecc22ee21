"""A loss in PyTorch, of a tree of tensors or of a module. Arrays and tensors share their memory."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import numpy as np
import torch

from workbench.arrays.devices import Array, has_gpu, on_gpu
from workbench.arrays.trees import Tree, named_leaves, tree_flatten, tree_leaves, tree_map
from workbench.checks.engines import Torch
from workbench.studies.frameworks.plain import Loss
from workbench.tracing.transforms.derivatives import Function

NO_GRADIENT = (
    "The loss has no gradient: it does not use the parameters that it is given, or uses them only "
    "through .item(), .detach(), .numpy(), torch.no_grad() or a comparison."
)


class TensorLoss(Loss):
    def _taken(self, params: Tree, name: str) -> Tree:
        for path, x in named_leaves(params, name):
            if not _is_float(x):
                kind = getattr(x, "dtype", type(x).__name__)
                raise ValueError(
                    f"{path} is {kind}, but beside tensors each parameter must be a tensor of floats. "
                    "Put several modules in one torch.nn.ModuleDict."
                )
        self._theirs = tree_leaves(params)
        self._devices = [x.device for x in self._theirs]
        return tree_map(self._array, params)

    def _array(self, x: Any) -> Array:
        if not isinstance(x, torch.Tensor):
            return x
        x = x.detach().to_dense()
        if x.is_cuda and has_gpu():
            import cupy

            return cupy.from_dlpack(x)
        if x.dtype == torch.bfloat16:  # PyTorch cannot hand NumPy one directly.
            return x.cpu().view(torch.int16).numpy().view("bfloat16")
        return x.numpy(force=True)

    def _tensors(self, point: Tree) -> list[torch.Tensor]:
        pairs = zip(tree_leaves(point), self._devices, strict=True)
        return [_tensor(x).to(device) for x, device in pairs]

    def _native(self, point: Tree) -> Tree:
        return tree_flatten(point)[1].unflatten(self._tensors(point))

    def _trained(self, native: Tree) -> list[torch.Tensor]:
        return [x.requires_grad_() for x in tree_leaves(native)]

    def _batch(self, batch: Sequence[Any], point: Tree) -> Sequence[Any]:
        if self.is_widened(point):
            return tree_map(lambda x: x.double() if _is_float(x) else x, batch)
        return batch

    def call(self, f: Function, point: Tree, batch: Sequence[Any], *, testing: bool = False) -> Any:
        # Not under no_grad, since a loss may take derivatives of its own.
        with _recording():
            self._trained(native := self._native(point))
            return f(native, *self._batch(batch, point))

    def _slopes(self, point: Tree, batch: Sequence[Any], **options: Any) -> tuple[Any, Any, Any]:
        with _recording():
            inputs = self._trained(native := self._native(point))
            value = self.f(native, *self._batch(batch, point))
            self.number(value, "The loss")
            if not getattr(value, "requires_grad", False):
                raise ValueError(NO_GRADIENT)
            self._refuse_theirs(value)
            slopes = torch.autograd.grad(value, inputs, materialize_grads=True, **options)
        return value, inputs, slopes

    def _refuse_theirs(self, value: torch.Tensor) -> None:
        """Training moves a copy. A term that is computed from the original would have no effect."""
        theirs, self._theirs = [x for x in self._theirs if x.requires_grad], []
        found = theirs and torch.autograd.grad(value, theirs, allow_unused=True, retain_graph=True)
        if any(x is not None for x in found):
            raise ValueError(
                "The loss uses your own module or tensors, by their name outside it. They are never "
                "changed, so it must use its first argument, as in lambda net, X, y: …net(X)…"
            )

    def _differentiated(self, point: Tree, batch: Sequence[Any]) -> tuple[Any, Tree]:
        value, _, slopes = self._slopes(point, batch)
        return value, tree_flatten(point)[1].unflatten(map(self._array, slopes))

    def _pullback(self, point: Tree, batch: Sequence[Any]) -> Callable[[Tree], Tree]:
        _, inputs, slopes = self._slopes(point, batch, create_graph=True)
        curved = [k for k, slope in enumerate(slopes) if slope.requires_grad]

        def pullback(direction: Tree) -> Tree:
            if not curved:
                return tree_map(np.zeros_like, direction)
            weights, options = self._tensors(direction), {"materialize_grads": True}
            outputs, cotangents = ([x[k] for k in curved] for x in (slopes, weights))
            found = torch.autograd.grad(outputs, inputs, cotangents, retain_graph=True, **options)
            return list(map(self._array, found))

        with suppress(RuntimeError):  # Some kernels, such as attention's, have one derivative only.
            pullback(point)
            return pullback
        return self._differences(point, batch)


class ModuleLoss(TensorLoss):
    """The loss gets a twin of the module, which takes on each point in turn."""

    def _taken(self, params: Any, name: str) -> Tree:
        self._twin = _copied(params)
        trained = ((key, p) for key, p in params.named_parameters() if p.requires_grad)
        return super()._taken(OrderedDict(trained), name)

    def __init__(self, f: Function, params: Any, name: str, gradient: Function | None) -> None:
        super().__init__(f, params, name, gradient)
        self._modes = [part.training for part in params.modules()]
        self.buffers = self.buffers_now()
        frozen = ((key, p) for key, p in self._twin.named_parameters() if not p.requires_grad)
        self._frozen = {key: p.data for key, p in frozen}

    def fork(self) -> Self:
        other = copy.copy(self)
        other._twin = _copied(self._twin)
        return other

    def buffers_now(self) -> dict[str, Any]:
        return {key: x.detach() for key, x in self._twin.named_buffers()}

    def _native(self, point: Tree) -> Any:
        held = dict(zip(self.names, self._tensors(point), strict=True))
        fixed = self._frozen | {key: x.clone() for key, x in self.buffers.items()}
        held |= dict(zip(fixed, self._batch(list(fixed.values()), point), strict=True))
        for key, tensor in (*self._twin.named_parameters(), *self._twin.named_buffers()):
            tensor.data = held.get(key, tensor.data)
        return self._twin

    def _trained(self, native: Any) -> list[torch.Tensor]:
        tensors = dict(native.named_parameters())
        return [tensors[name] for name in self.names]

    def call(self, f: Function, point: Tree, batch: Sequence[Any], *, testing: bool = False) -> Any:
        if testing:
            self._twin.eval()
        try:
            return super().call(f, point, batch)
        finally:
            for part, mode in zip(self._twin.modules(), self._modes, strict=False):
                part.training = mode

    def as_given(self, point: Tree) -> Any:
        return _copied(super().as_given(point))


def _tensor(x: Array) -> torch.Tensor:
    if on_gpu(x):
        return torch.from_dlpack(x)
    x = np.asarray(x)
    x = x if x.flags.writeable else x.copy()
    if x.dtype.name == "bfloat16":
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def _is_float(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def _copied(module: Any) -> Any:
    with _recording():
        return Torch().copied(module)


@contextmanager
def _recording() -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad():
        yield
