"""A Keras-style shell: it keeps the state that the transformations hand back, and assigns variables."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from workbench.arrays.arguments import check_choice, check_number
from workbench.arrays.devices import Array
from workbench.functions.variables import Variable
from workbench.optim.adaptive import adagrad, adam, adamw, rmsprop, sgd
from workbench.optim.leaves import map_updates
from workbench.optim.schedules import Schedule
from workbench.optim.transformations import apply_updates
from workbench.tracing.operands import as_operand
from workbench.tracing.source.calling import call
from workbench.tracing.transforms.derivatives import value_and_grad

RECIPES: dict[str, Any] = {f.__name__: f for f in (sgd, adam, adamw, adagrad, rmsprop)}


class Optimizer:
    """ "sgd", "adam", "adamw", "adagrad" or "rmsprop", with its options, acting on a list of `Variable`s.

    A ``loss`` takes their values, one argument each. ``learning_rate`` is a number or a schedule,
    and may be set between steps. ``iterations`` counts them.

    >>> w = Variable(3.0)
    >>> Optimizer("sgd", learning_rate=0.25).minimize(lambda w: w**2, [w]), w
    (np.float64(9.0), Variable(array(1.5)))
    """

    def __init__(
        self, name: str = "sgd", learning_rate: float | Schedule = 0.1, **options: Any
    ) -> None:
        check_choice("name", name, RECIPES)
        for option in options:
            check_choice(
                f"An option of {name}",
                option,
                list(inspect.signature(RECIPES[name]).parameters)[1:],
            )
        RECIPES[name](1.0, **options)  # It refuses bad values.
        self._name, self._options = name, options
        self._states: dict[int, tuple[Variable, Any]] = {}
        self.learning_rate, self.iterations = learning_rate, 0

    @property
    def learning_rate(self) -> float | Schedule:
        return self._learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float | Schedule) -> None:
        self._learning_rate = (
            rate if callable(rate) else check_number("learning_rate", rate, at_least=0)
        )

    def get_gradients(
        self, loss: Callable[..., Array], variables: Sequence[Variable]
    ) -> list[Array]:
        """The gradient for each variable."""
        return _differentiate(loss, list_variables(variables))[1]

    def get_updates(self, loss: Callable[..., Array], variables: Sequence[Variable]) -> list[Array]:
        """What the next step would add to each variable. Nothing changes."""
        steps = self._plan(self.get_gradients(loss, variables), list_variables(variables))
        return [update for update, _ in steps]

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Array, Variable]]) -> int:
        """Take one step, or on an error none of it, and return ``iterations``. None skips a variable."""
        pairs = list(grads_and_vars)
        variables = list_variables([variable for _, variable in pairs])
        steps = self._plan([gradient for gradient, _ in pairs], variables)
        for variable, (update, state) in zip(variables, steps, strict=True):
            variable.assign(apply_updates(variable.value, update))
            self._states[id(variable)] = variable, state
        self.iterations += 1
        return self.iterations

    def minimize(self, loss: Callable[..., Array], variables: Sequence[Variable]) -> Array:
        """Take one step downhill, and return the loss from before it."""
        value, gradients = _differentiate(loss, variables := list_variables(variables))
        self.apply_gradients(zip(gradients, variables, strict=True))
        return value

    def get_config(self) -> dict[str, Any]:
        """The arguments that make an optimizer like this one, without its state."""
        return {"name": self._name, "learning_rate": self.learning_rate, **self._options}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Optimizer":
        return cls(**config)

    def _plan(
        self, gradients: Sequence[Array], variables: Sequence[Variable]
    ) -> list[tuple[Array, Any]]:
        rate = self.learning_rate
        rate = float(rate(self.iterations)) if callable(rate) else rate
        transformation, values = (
            RECIPES[self._name](rate, **self._options),
            [v.value for v in variables],
        )
        gradients = [g if g is None else as_operand(g) for g in gradients]
        map_updates(lambda value, gradient: value, values, gradients, "variables")
        steps = []
        for gradient, variable, value in zip(gradients, variables, values, strict=True):
            known = self._states.get(id(variable))
            state = known[1] if known else transformation.init(value)
            steps.append(
                (None, state) if gradient is None else transformation.update(gradient, state, value)
            )
        return steps

    def __repr__(self) -> str:
        return f"Optimizer({', '.join(f'{k}={v!r}' for k, v in self.get_config().items())})"


def list_variables(variables: Any) -> list[Variable]:
    listed = list(variables) if isinstance(variables, list | tuple) else [variables]
    if not listed or not all(isinstance(variable, Variable) for variable in listed):
        raise ValueError(
            "variables must be a list of wb.Variable. Wrap each array: wb.Variable(w)."
        )
    if len(set(map(id, listed))) < len(listed):
        raise ValueError("variables holds one variable twice. List each once.")
    return listed


def _differentiate(
    loss: Callable[..., Array], variables: list[Variable]
) -> tuple[Array, list[Array]]:
    return value_and_grad(lambda values: call(loss, *values))(
        [variable.value for variable in variables]
    )
