"""Privacy is spent: k results about the same rows are together (Σε, Σδ)-private.

A ledger is only true while there is one of it. So copies of an estimator share their budget, and a
budget that has been sent to another process refuses to spend.
"""

import math
import os
import threading
from typing import Any

from workbench.arrays.arguments import check_number

SLACK = 1e-9  # As a share of the budget, so that ten fits at 0.1 can spend a budget of 1.


class PrivacyWarning(UserWarning):
    """The result is not covered by the guarantee."""


class Budget:
    """The most ε > 0 and 0 ≤ δ < 1 that fits may spend together. Pass it as an estimator's ``budget``.

    >>> budget = Budget(1.0)
    >>> budget.spend(0.75)
    >>> budget.spent, budget.remaining
    ((0.75, 0.0), (0.25, 0.0))
    """

    def __init__(self, epsilon: float, delta: float = 0.0) -> None:
        self.epsilon = check_number("epsilon", epsilon, above=0)
        self.delta = check_number("delta", delta, at_least=0, below=1)
        self._ledger: list[tuple[float, float]] = []
        self._lock, self._process = threading.Lock(), os.getpid()

    @property
    def spent(self) -> tuple[float, float]:
        """The sums of ε and of δ so far."""
        return math.fsum(e for e, _ in self._ledger), math.fsum(d for _, d in self._ledger)

    @property
    def remaining(self) -> tuple[float, float]:
        """What is left of ε and of δ."""
        epsilon, delta = self.spent
        return max(0.0, self.epsilon - epsilon), max(0.0, self.delta - delta)

    def spend(self, epsilon: float, delta: float = 0.0) -> None:
        """Record a result, or raise and record nothing if that would overspend."""
        if epsilon != math.inf:
            check_number("epsilon", epsilon, above=0)
        check_number("delta", delta, at_least=0, below=1)
        if self._process != os.getpid():
            raise ValueError(
                "This Budget was pickled or is in another process, so its spending would not reach "
                "the original. Fit in the process that made it, with n_jobs=1."
            )
        with self._lock:
            asked = zip(self.spent, (epsilon, delta), (self.epsilon, self.delta), strict=True)
            if any(spent + more > limit * (1 + SLACK) for spent, more, limit in asked):
                raise ValueError(
                    f"This would spend ε = {epsilon:g} and δ = {delta:g}, but the budget has only "
                    f"ε = {self.remaining[0]:g} and δ = {self.remaining[1]:g} left. Ask for less."
                )
            self._ledger.append((float(epsilon), float(delta)))

    def __copy__(self) -> "Budget":
        return self

    def __deepcopy__(self, memo: Any) -> "Budget":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_process": None}

    def __repr__(self) -> str:
        return f"Budget({self.epsilon:g}, {self.delta:g}, spent={self.spent})"
