"""The list of ops. An entry here is gradient-checked, and its backends are held to agree."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.arrays.devices import Array
from workbench.ops.boxcox.op import box_cox, inverse_box_cox
from workbench.ops.cross_entropy.op import (
    log_softmax,
    softmax,
    softmax_cross_entropy,
    sparse_softmax_cross_entropy,
)
from workbench.ops.log_sum_exp import logsumexp


@dataclass(frozen=True)
class Op:
    """A function, whose derivative rules come with its primitive, and what it takes to try it."""

    function: Callable[..., Array]
    formula: str  # In TeX.
    example: Callable[[np.random.Generator], tuple[np.ndarray, ...]]
    fused: bool = False  # Whether it has kernels, and so takes ``backend=``.
    source: str = ""  # Python that defines it as ``op``, unless it is ``wb.<name>``.


def _logits(rng: np.random.Generator) -> np.ndarray:
    return rng.normal(scale=2, size=(3, 4))


def _lambdas(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return np.array([-0.5, 0.0, 1e-7, 1.5]), rng.uniform(0, 1, size=4)


OPS = {
    op.function.__name__: op
    for op in (
        Op(
            softmax_cross_entropy,
            r"\ell = -\sum_j y_j \log p_j, \qquad \nabla_z \ell = p \sum_j y_j - y",
            lambda rng: (_logits(rng), rng.dirichlet(np.ones(4), size=3)),
            fused=True,
        ),
        Op(
            sparse_softmax_cross_entropy,
            r"\ell = -\log p_k, \qquad \nabla_z \ell = p - e_k",
            lambda rng: (_logits(rng), rng.integers(4, size=3)),
            fused=True,
        ),
        Op(softmax, r"p_j = e^{z_j} \big/ \sum_i e^{z_i}", lambda rng: (_logits(rng),)),
        Op(log_softmax, r"\log p_j = z_j - \log \sum_i e^{z_i}", lambda rng: (_logits(rng),)),
        Op(logsumexp, r"y = \log \sum_i e^{x_i}", lambda rng: (_logits(rng),)),
        Op(
            box_cox,
            r"y = \frac{(x + \lambda_2)^{\lambda_1} - 1}{\lambda_1}"
            r"\;\xrightarrow{\lambda_1 \to 0}\; \log(x + \lambda_2)",
            lambda rng: (rng.lognormal(size=(3, 4)), *_lambdas(rng)),
            fused=True,
        ),
        Op(
            inverse_box_cox,
            r"x = (1 + \lambda_1 y)^{1 / \lambda_1} - \lambda_2",
            lambda rng: (rng.uniform(-0.5, 1.5, size=(3, 4)), *_lambdas(rng)),
        ),
    )
}
