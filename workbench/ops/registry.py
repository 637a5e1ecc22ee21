"""The list of ops. An entry here is gradient-checked, and its backends are held to agree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.arrays.backends import Backend
from workbench.arrays.devices import Array
from workbench.functions.traced import function
from workbench.ops.boxcox import box_cox
from workbench.ops.cross_entropy.op import (
    log_softmax,
    softmax,
    softmax_cross_entropy,
    sparse_softmax_cross_entropy,
)
from workbench.ops.inverse_boxcox import inverse_box_cox
from workbench.ops.log_sum_exp import logsumexp


@dataclass(frozen=True)
class Op:
    """A function, whose derivative rules come with its primitive, and what it takes to try it."""

    function: Callable[..., Array]
    formula: str  # In TeX.
    example: Callable[[np.random.Generator], tuple[np.ndarray, ...]]
    source: str = ""  # Python that defines it as ``op``, unless it is ``wb.<name>``.

    def on(self, backend: Backend) -> Callable[..., Array]:
        """An op takes ``backend=``. Other code, such as an optimizer's step, is compiled by `function`."""
        if not self.source:
            return partial(self.function, backend=backend)
        return self.function if backend == "reference" else function(self.function, backend=backend)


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
        ),
        Op(
            sparse_softmax_cross_entropy,
            r"\ell = -\log p_k, \qquad \nabla_z \ell = p - e_k",
            lambda rng: (_logits(rng), rng.integers(4, size=3)),
        ),
        Op(softmax, r"p_j = e^{z_j} \big/ \sum_i e^{z_i}", lambda rng: (_logits(rng),)),
        Op(log_softmax, r"\log p_j = z_j - \log \sum_i e^{z_i}", lambda rng: (_logits(rng),)),
        Op(logsumexp, r"y = \log \sum_i e^{x_i}", lambda rng: (_logits(rng),)),
        Op(
            box_cox,
            r"y = \frac{(x + \lambda_2)^{\lambda_1} - 1}{\lambda_1}"
            r"\;\xrightarrow{\lambda_1 \to 0}\; \log(x + \lambda_2)",
            lambda rng: (rng.lognormal(size=(3, 4)), *_lambdas(rng)),
        ),
        Op(
            inverse_box_cox,
            r"x = (1 + \lambda_1 y)^{1 / \lambda_1} - \lambda_2",
            lambda rng: (rng.uniform(-0.5, 1.5, size=(3, 4)), *_lambdas(rng)),
        ),
    )
}
