"""Gaussian steps compose exactly: their μ² add up (Dong, Roth and Su, 2019).

A step that adds noise of size σ to numbers which one row can move by Δ has μ = Δ/σ. Any run of such
steps, each chosen from the results of those before, is as private as one step with the root of their
summed μ². So an allowance of μ² is cut into shares, and noise can only be had by using one up.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from workbench.privacy.noise import gaussian_sigma, rounded


class Draw(NamedTuple):
    """One step that was really taken."""

    name: str
    sensitivity: float
    sigma: float


@dataclass
class Allowance:
    """A share of μ², which can be spent once. An infinite one adds no noise."""

    squared_mu: float
    rng: np.random.Generator
    name: str = ""
    draws: list[Draw] = field(default_factory=list)  # All parts of one allowance write to one list.

    @classmethod
    def of(cls, epsilon: float, delta: float, rng: np.random.Generator) -> Self:
        return cls(math.inf if epsilon == math.inf else gaussian_sigma(epsilon, delta) ** -2, rng)

    def split(self, *weights: float, **named: float) -> list["Allowance"]:
        """Parts in these proportions. One with no name of its own keeps this one's.

        >>> [part.squared_mu for part in Allowance(1.0, None).split(1, steps=3)]
        [0.25, 0.75]
        """
        parts = [*((self.name, weight) for weight in weights), *named.items()]
        each = self._take() / (sum(weight for _, weight in parts) or 1)
        return [Allowance(each * weight, self.rng, name, self.draws) for name, weight in parts]

    def evenly(self, count: int) -> list["Allowance"]:
        return self.split(*[1] * count)

    def for_other_rows(self, name: str) -> "Allowance":
        """The same again, for rows that this one never sees. A replaced row is among only one of the two."""
        return Allowance(self.squared_mu, self.rng, name, self.draws)

    def sigma(self, sensitivity: float) -> float:
        return sensitivity / math.sqrt(self.squared_mu)

    def noised(self, values: Any, sensitivity: float) -> np.ndarray:
        """The values with noise. ``sensitivity`` is how far one replaced row can move them, in length."""
        sigma = sensitivity / math.sqrt(self._take())
        self.draws.append(Draw(self.name, sensitivity, sigma))
        return rounded(values + sigma * self.rng.standard_normal(np.shape(values)), sigma)

    def _take(self) -> float:
        if not self.squared_mu:
            raise RuntimeError(f"The allowance of {self.name!r} has been spent already.")
        whole, self.squared_mu = self.squared_mu, 0.0
        return whole
