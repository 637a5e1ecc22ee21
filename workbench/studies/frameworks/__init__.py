"""A study thinks in NumPy or CuPy arrays. The user's loss may be written in PyTorch or JAX.

Neither framework is imported unless the parameters are already its own.
"""

import inspect
import sys

from workbench.arrays.trees import Tree, tree_leaves
from workbench.studies.frameworks.plain import Loss
from workbench.tracing.transforms.derivatives import Function


def loss_of(f: Function, params: Tree, name: str, gradient: Function | None = None) -> Loss:
    """``f`` in the framework of ``params``, which is called ``name`` in messages."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if not callable(f) or inspect.isroutine(params) or inspect.isgenerator(params):
        raise ValueError(
            f"Give the loss, a function, and then {name}: arrays, or a module itself and not its "
            f"parameters(). They are of the types {type(f).__name__} and {type(params).__name__}."
        )
    if torch and isinstance(params, torch.nn.Module):
        from workbench.studies.frameworks.pytorch import ModuleLoss

        return ModuleLoss(f, params, name, gradient)
    if torch and any(isinstance(x, torch.Tensor | torch.nn.Module) for x in tree_leaves(params)):
        from workbench.studies.frameworks.pytorch import TensorLoss

        return TensorLoss(f, params, name, gradient)
    if jax and any(isinstance(x, jax.Array) for x in jax.tree.leaves(tree_leaves(params))):
        from workbench.studies.frameworks.jitted import JaxLoss

        return JaxLoss(f, params, name, gradient)
    return Loss(f, params, name, gradient)
