"""Bolt-on privacy by hand: limit the step, project, and add noise once on the way out."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_choice, check_number
from workbench.arrays.devices import Array, beside, device_of
from workbench.functions.variables import Variable
from workbench.optim.projections import projection_l2_ball
from workbench.optim.stateful import Optimizer, list_variables
from workbench.privacy.budget import PrivacyWarning
from workbench.privacy.losses import ClassWeight, StrongConvexLoss
from workbench.privacy.noise import generator, noise_size, sample_noise
from workbench.privacy.plan import Plan, check_loss, make_plan


@dataclass
class _Block:
    """What is known inside one ``with`` block."""

    variables: list[Variable]
    epsilon: float
    delta: float
    plan: Plan
    rng: np.random.Generator
    steps: list[float] = field(default_factory=list)


class BoltOn:
    """Makes the steps of a plain SGD `Optimizer` (ε, δ)-private (Wu et al., SIGMOD 2017).

    `BoltOnClassifier` is the safe way. Here **you** must ensure that

    - no row is longer than the loss's ``data_norm``;
    - the starting weights and the number of steps do not depend on the data;
    - every epoch takes the same batches in the same order, chosen without looking at the data;
    - an epoch is exactly ⌈n_samples/batch_size⌉ steps, so ``n_samples`` leaves out rows that you drop;
    - each batch's loss is its sum divided by ``batch_size``, even in a short last batch;
    - ``loss.kernel_regularizer()`` is added once to each batch, undivided;
    - nothing from inside the block is published: neither weights nor losses.

    Any attribute that is not defined here, read or set, is the wrapped optimizer's.

    >>> from workbench import Variable, privacy
    >>> X, y, w = np.eye(2), np.array([0, 1]), Variable(np.zeros(2))
    >>> loss = privacy.LogisticLoss(0.1)
    >>> private = BoltOn(Optimizer("sgd"), loss)
    >>> with private([w], epsilon=1.0, n_samples=2, batch_size=2):
    ...     _ = private.minimize(lambda w: loss(X @ w, y).sum() / 2 + loss.kernel_regularizer()(w), [w])
    >>> private.iterations
    1
    """

    def __init__(self, optimizer: Any, loss: StrongConvexLoss, dtype: Any = "float64") -> None:
        check_loss(loss)
        check_choice("dtype", dtype, ("float64", "float32", np.float64, np.float32))
        if not hasattr(optimizer, "apply_gradients"):
            raise ValueError(
                f"optimizer must be like wb.optim.Optimizer('sgd'), not {optimizer!r:.60}."
            )
        self.__optimizer, self.__loss, self.__dtype = optimizer, loss, np.dtype(dtype)
        self.__block: _Block | None = None
        config = optimizer.get_config() if type(optimizer) is Optimizer else {}
        self.__is_plain = config.get("name") == "sgd" and not config.get("momentum")
        if not self.__is_plain:
            message = "No guarantee holds: the bound is only for Optimizer('sgd') without momentum."
            warnings.warn(message, PrivacyWarning, stacklevel=2)

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the variables and of the noise."""
        return self.__dtype

    def __call__(
        self,
        variables: Sequence[Variable],
        *,
        epsilon: float,
        delta: float = 0.0,
        n_samples: int,
        batch_size: int,
        class_weight: ClassWeight = None,
        rng: int | np.random.Generator | None = None,
    ) -> AbstractContextManager["BoltOn"]:
        """A block to train in. Leaving it adds noise to the variables, which count as one vector.

        It does so after an exception too, though no guarantee then holds. ε > 0, and 0 ≤ δ < 1.
        """
        variables = list_variables(variables)
        if others := {str(v.dtype) for v in variables if v.dtype != self.dtype}:
            raise ValueError(
                f"The variables must be {self.dtype}, but one is {others.pop()}. Convert it, or "
                "give BoltOn that dtype."
            )
        plan = make_plan(self.__loss, n_samples, batch_size, 1, None, class_weight)
        noise_size(plan.sensitivity(), epsilon, delta)
        return self.__opened(_Block(variables, epsilon, delta, plan, generator(rng)))

    @contextmanager
    def __opened(self, block: _Block) -> Iterator["BoltOn"]:
        if self.__block is not None:
            raise RuntimeError("This BoltOn is already in a `with` block. Leave that one first.")
        self.__block = block = replace(block, steps=[])
        try:
            yield self
        finally:
            sizes = [math.prod(variable.shape) for variable in block.variables]
            noise = np.split(self.get_noise(sum(sizes)), np.cumsum(sizes)[:-1])
            self.__block = None
            for variable, part in zip(block.variables, noise, strict=True):
                with device_of(value := variable.value):
                    variable.assign(value + beside(part.reshape(variable.shape), value))

    def limit_learning_rate(self, beta: float, gamma: float) -> None:
        """Set the wrapped optimizer's rate to min(1/β, 1/(γt)), for the block's coming step t."""
        t = 1 + (len(self.__block.steps) if self.__block else 0)
        beta, gamma = check_number("beta", beta, above=0), check_number("gamma", gamma, at_least=0)
        self.__optimizer.learning_rate = 1 / max(beta, gamma * t)

    def project_weights_to_r(self) -> None:
        """Shorten the variables, as one vector, to the loss's radius. They are never lengthened."""
        variables, radius = self.__inside("Projection").variables, self.__loss.radius()
        if math.isfinite(radius):
            projected = projection_l2_ball([variable.value for variable in variables], radius)
            for variable, value in zip(variables, projected, strict=True):
                variable.assign(value)

    def get_noise(self, shape: int | tuple[int, ...]) -> np.ndarray:
        """One draw of the noise that the steps taken so far call for."""
        block = self.__inside("Noise")
        bound = replace(block.plan, steps=np.array(block.steps)).sensitivity()
        guarantee: Any = {"epsilon": block.epsilon, "delta": block.delta}
        return sample_noise(shape, sensitivity=bound, rng=block.rng, **guarantee).astype(self.dtype)

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Array, Variable]]) -> Any:
        """Limit the rate, call the wrapped optimizer, project, and return what it returned."""
        if self.__is_plain:
            grads_and_vars = list(grads_and_vars)
            self.__check_all_move([v for gradient, v in grads_and_vars if gradient is not None])
        return self.__step(self.__optimizer.apply_gradients, grads_and_vars)

    def minimize(self, loss: Callable[..., Array], variables: Sequence[Variable]) -> Any:
        """Limit the rate, call the wrapped optimizer, project, and return what it returned."""
        if self.__is_plain:
            self.__check_all_move(list_variables(variables))
        return self.__step(self.__optimizer.minimize, loss, variables)

    def __step(self, method: Callable[..., Any], *arguments: Any) -> Any:
        block = self.__inside("A step")
        self.limit_learning_rate(self.__loss.beta(block.plan.class_weight), self.__loss.gamma())
        rate = self.__optimizer.learning_rate
        result = method(*arguments)
        block.steps.append(rate)
        self.project_weights_to_r()
        return result

    def __check_all_move(self, moved: Sequence[Variable]) -> None:
        """One that is not in the block would get no noise, and in one that rests no gap would fade."""
        if set(map(id, moved)) != set(map(id, self.__inside("A step").variables)):
            raise ValueError(
                "A step must move exactly the variables that the `with` block was given. Pass the "
                "same list to both."
            )

    def __inside(self, what: str) -> _Block:
        if self.__block is None:
            raise RuntimeError(
                f"{what} needs a block: `with private(variables, epsilon=…, n_samples=…, batch_size=…):`"
            )
        return self.__block

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_BoltOn__", "__")):  # Python asks for these of a half-made copy.
            raise AttributeError(name)
        return getattr(self.__optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_BoltOn__") or hasattr(type(self), name):
            super().__setattr__(name, value)
        else:
            setattr(self.__optimizer, name, value)

    def __repr__(self) -> str:
        return f"BoltOn({self.__optimizer!r}, {self.__loss!r}, dtype='{self.dtype}')"
