"""A loss in JAX. It is jitted where it can be, once for all the runs of a model."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from workbench.arrays.devices import Array, has_gpu, is_cuda, on_gpu
from workbench.arrays.dtypes import is_float
from workbench.arrays.trees import Tree, tree_flatten, tree_leaves, tree_map
from workbench.studies.frameworks.plain import Loss
from workbench.tracing.transforms.derivatives import Function


class JaxLoss(Loss):
    def _taken(self, params: Tree, name: str) -> Tree:
        self._structure = None
        if all(_is_float(x) or isinstance(x, float) for x in tree_leaves(params)):
            self._places = [getattr(x, "sharding", None) for x in tree_leaves(params)]
            return tree_map(lambda x: self._array(jax.numpy.asarray(x)), params)
        # A library's own container, which may also hold keys, counts and functions.
        pairs, self._structure = jax.tree.flatten_with_path(params)
        self._held = [None if _is_float(x) else x for _, x in pairs]
        trained = {jax.tree_util.keystr(k, simple=True, separator="."): x for k, x in pairs}
        trained = {key: x for key, x in trained.items() if _is_float(x)}
        self._places = [getattr(x, "sharding", None) for x in trained.values()]
        return OrderedDict((key, self._array(x)) for key, x in trained.items())

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_places": [None] * len(self._places)}

    def _array(self, x: Any) -> Array:
        if not isinstance(x, jax.Array):
            return x
        if is_cuda(x) and has_gpu():
            import cupy

            return cupy.from_dlpack(x)
        return np.asarray(x)

    def _tree(self, leaves: Sequence[Any]) -> Tree:
        if self._structure is None:
            return tree_flatten(self.start)[1].unflatten(leaves)
        floats = iter(leaves)
        return self._structure.unflatten([next(floats) if x is None else x for x in self._held])

    def _leaves(self, point: Tree) -> list[Any]:
        leaves = [jax.numpy.from_dlpack(x) if on_gpu(x) else x for x in tree_leaves(point)]
        return jax.device_put(leaves, self._places)

    def _native(self, point: Tree) -> Tree:
        return self._tree(self._leaves(point))

    def _precision(self, point: Tree) -> Any:
        return jax.enable_x64(any(x.dtype == np.float64 for x in tree_leaves(point)))

    def _run(self, f: Function, kind: Any, point: Tree, batch: Sequence[Any], *more: Tree) -> Any:
        """``kind(f)`` of the point's leaves."""
        with self._precision(point):
            leaves = [self._leaves(x) for x in (point, *more)]
            plain = kind(lambda leaves, batch: f(self._tree(leaves), *batch))
            return self._quickly(
                (id(f), kind), jax.jit, plain, leaves[0], tuple(batch), *leaves[1:]
            )

    def as_given(self, point: Tree) -> Tree:
        with self._precision(point):
            return super().as_given(point)

    def call(self, f: Function, point: Tree, batch: Sequence[Any], *, testing: bool = False) -> Any:
        return self._run(f, _itself, point, batch)

    def _differentiated(self, point: Tree, batch: Sequence[Any]) -> tuple[Any, Tree]:
        value, slopes = self._run(self.f, _with_gradient, point, batch)
        return value, tree_flatten(point)[1].unflatten(map(self._array, slopes))

    def _pullback(self, point: Tree, batch: Sequence[Any]) -> Callable[[Tree], Tree]:
        return lambda v: list(map(self._array, self._run(self.f, _with_hessian, point, batch, v)))


def _itself(f: Function) -> Function:
    return f


def _with_gradient(f: Function) -> Function:
    return jax.value_and_grad(lambda leaves, batch: f(leaves, batch).reshape(()))


def _with_hessian(f: Function) -> Function:
    def times(leaves: Any, batch: Any, direction: Any) -> Any:
        return jax.vjp(lambda x: _with_gradient(f)(x, batch)[1], leaves)[1](direction)[0]

    return times


def _is_float(x: Any) -> bool:
    return isinstance(getattr(x, "dtype", None), np.dtype) and is_float(x.dtype)
